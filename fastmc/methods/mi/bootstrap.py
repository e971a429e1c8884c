"""Bootstrap, then impute (von Hippel and Bartlett 2021).

The variance comes from the estimates alone, so it holds where Rubin's does not: when the imputation model
and the analysis disagree, or when imputations draw no parameters.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc.analysis.cases import Cases, CompletedRows, Piece
from fastmc.analysis.fits import Fits, set_variances
from fastmc.analysis.imputations import Imputations
from fastmc.analysis.pooling import Bootstrap
from fastmc.core.batch import Batch
from fastmc.errors import InputError
from fastmc.methods.execution import Chains, Execution
from fastmc.methods.method import Setting
from fastmc_kernels import BOUNDARY, OK, STATUS_NAMES
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers

DEFAULT_M, IMPUTATIONS_EACH = 200, 2
_LEAST_RESAMPLES = 10
_MOST_FAILED = 0.05  # the share of resamples; without more of them, the variance would be too small
_VALUES_AT_ONCE = 2**21
_QUICK_VALUES = 20_000  # of a resample, below which threads do not pay
_BYTES_PER_VALUE = 60


class Resamples(NamedTuple):
    """Some of one size, each as its rows of the data and, if clusters were drawn, those rows' new labels."""

    rows: np.ndarray
    cluster: int | None
    labels: Floats | None

    def of(self, batch: Batch) -> Batch:
        values, observed = (
            np.ascontiguousarray(part[0].take(self.rows, axis=1).swapaxes(0, 1))
            for part in (batch.values, batch.observed)
        )
        if self.cluster is not None:
            values[:, self.cluster] = self.labels
        return Batch(batch.columns, values, observed)


def _of_rows(rng: Generator, rows: int, count: int, at_once: int) -> Iterator[Resamples]:
    for start in range(0, count, at_once):
        yield Resamples(rng.integers(0, rows, (min(at_once, count - start), rows), np.int32), None, None)


def _of_clusters(rng: Generator, column: Floats, j: int, count: int, at_once: int) -> Iterator[Resamples]:
    """Each draw takes a label of its own, so a cluster that is drawn twice counts as two."""
    labels, sizes = np.unique(column, return_counts=True)
    order, starts = np.argsort(column, kind="stable").astype(np.int32), sizes.cumsum() - sizes

    def members(drawn: Integers) -> tuple[np.ndarray, Floats]:
        own = sizes[drawn]
        places = np.arange(own.sum()) + (starts[drawn] - (own.cumsum() - own)).repeat(own)
        return order[places], labels.repeat(own)

    draws = (members(rng.integers(0, len(labels), len(labels))) for _ in range(count))
    for _, alike in itertools.groupby(draws, lambda draw: len(draw[0])):
        while some := list(itertools.islice(alike, at_once)):
            rows, new_labels = map(np.array, zip(*some, strict=True))
            yield Resamples(rows, j, new_labels)


class _Imputed(NamedTuple):
    """Resamples with their imputations, and for each analysis the estimates and statuses of their fits."""

    resamples: Resamples
    left: Flags
    values: Floats
    estimates: list[Floats]  # (resamples, imputations, terms)
    statuses: list[Integers]


@dataclass
class _ResampledRows(Cases):
    """The completed resamples that were `kept`. They are put together again from the data when needed."""

    batch: Batch
    parts: Sequence[_Imputed]
    kept: Flags

    def pieces(self) -> Iterator[Piece]:
        places, start = self.kept.cumsum() - 1, 0
        for resamples, left, values, _, _ in self.parts:
            own = slice(start, start := start + len(values))
            kept, completed = self.kept[own], CompletedRows(resamples.of(self.batch), left, values)
            for i, piece in enumerate(completed.pieces() if kept.any() else ()):
                yield Piece(places[own][kept] * values.shape[1] + i, piece.values[kept], piece.weight[kept])


def _check_cluster(setting: Setting, j: int) -> None:
    name = setting.columns[j].name
    if j in setting.incomplete and setting.holes_known:
        raise InputError(f"bootstrap pooling resamples the clusters of {name!r}, which has missing values")
    if any(j in analysis.x.inputs for analysis in setting.regressions):
        raise InputError(f"bootstrap pooling resamples the clusters of {name!r}, so it cannot be a term too")


class BootstrapPooling:
    """`draw` imputes `each` times; with `in_blocks`, it takes many resamples at a time."""

    def __init__(
        self,
        setting: Setting,
        draw: Callable[[Execution, Batch], Imputations],
        each: int,
        in_blocks: bool,
        m: int,
        cluster: int | None,
    ) -> None:
        if cluster is not None:
            _check_cluster(setting, cluster)
        if m % each or m < _LEAST_RESAMPLES * each:
            multiple = f"a multiple of {each} and " if each > 1 else ""
            raise InputError(
                f"with bootstrap pooling, m counts the imputations of all resamples, so it must be {multiple}"
                f"at least {_LEAST_RESAMPLES * each}; {DEFAULT_M} is usual"
            )
        self._setting, self._draw, self._each, self._in_blocks = setting, draw, each, in_blocks
        self._count, self._cluster = m // each, cluster

    @property
    def title(self) -> str:
        units = "" if self._cluster is None else " of clusters"
        times = {1: "once", 2: "twice"}.get(self._each, f"{self._each} times")
        return f"{self._count} bootstrap samples{units} imputed {times}"

    def _impute(self, rng: Generator, batch: Batch, count: int) -> Iterator[_Imputed]:
        at_once = max(_VALUES_AT_ONCE // batch.values.size, 1) if self._in_blocks else 1
        if self._cluster is None:
            drawn = _of_rows(rng, batch.values.shape[2], count, at_once)
        else:
            drawn = _of_clusters(rng, batch.values[0, self._cluster], self._cluster, count, at_once)
        for resamples in drawn:
            imputations = self._draw(Execution(lambda: rng), resamples.of(batch))
            results = [analysis.fit_imputed(imputations) for analysis in self._setting.analyses]
            shape = (len(resamples.rows), self._each)
            estimates = [
                np.broadcast_to(fits.rule.estimates.swapaxes(0, 1), (*shape, fits.estimate.shape[1]))
                for fits in results
            ]
            statuses = [np.maximum(fits.status, fits.statuses.max(axis=1, initial=OK)) for fits in results]
            yield _Imputed(resamples, imputations.left, imputations.values, estimates, statuses)

    def _pool(self, own: Fits, parts: Sequence[_Imputed], a: int, batch: Batch) -> Fits:
        """Analysis `a`, whose fit to the data themselves is `own`."""
        status = np.concatenate([part.statuses[a] for part in parts])
        kept, terms = status <= BOUNDARY, own.estimate.shape[1]
        worst = OK if kept.all() else int(np.bincount(status[~kept]).argmax())
        if np.count_nonzero(~kept) > _MOST_FAILED * self._count:
            failed = Fits.failed(terms, worst)
            failed.n_used = own.n_used
            failed.notes[0] = [
                f"over {_MOST_FAILED:.0%} of the bootstrap samples failed ({STATUS_NAMES[worst]}), "
                "as when a level or an outcome is rare; merge it, or pool by Rubin's rules"
            ]
            return failed
        estimates = np.concatenate([part.estimates[a] for part in parts])[kept].reshape(-1, 1, terms)
        df = np.inf if self._cluster is None else len(np.unique(batch.values[0, self._cluster])) - 1.0
        rule = Bootstrap(estimates, np.zeros((1, terms, terms)), np.full((1, terms), df), each=self._each)
        estimate, se, pooled_df, _ = rule.combine(estimates, estimates, rule.df_complete)
        covariance, notes = rule.covariance(estimates), []
        if (covariance[0].diagonal() < 0).any():
            notes.append(
                "imputations differ more than bootstrap samples do, so some SEs are upper bounds; raise m"
            )
        if not kept.all():
            notes.append(
                f"a few bootstrap samples could not be fitted ({STATUS_NAMES[worst]}), and were left out"
            )
        set_variances(covariance, se**2)
        cases = _ResampledRows(batch, parts, kept)
        return Fits(
            estimate,
            covariance,
            pooled_df,
            own.status,
            own.n_used,
            notes={0: notes},
            pooling=rule,
            cases=cases,
        )

    def pool(self, execution: Execution, batch: Batch, results: list[Fits]) -> list[Fits]:
        """For one replication. An analysis that has failed on the data themselves keeps that result."""
        wanted = [fits.estimate.size > 0 and fits.status[0] <= BOUNDARY for fits in results]
        if not any(wanted):
            return results

        def work(rng: Generator, some: slice) -> list[_Imputed]:
            return list(self._impute(rng, batch, some.stop - some.start))

        is_serial = batch.values.size < _QUICK_VALUES or not self._in_blocks
        chains = Chains(self._count, 1, batch.values.size * _BYTES_PER_VALUE, is_serial)
        parts = [part for some in execution.each_chain(work, chains) for part in some]
        return [self._pool(fits, parts, a, batch) if wanted[a] else fits for a, fits in enumerate(results)]
