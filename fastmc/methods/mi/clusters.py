"""The rows' clusters, and the columns that have one value for each."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.functions import Failure
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.mi.apart import Draw
from fastmc_kernels.compiler.jit import Flags, Floats, Indices
from fastmc_kernels.status import ERROR, OK

_BY_CHANCE = 0.01


class Clusters(NamedTuple):
    """Of one replication."""

    of: Indices  # each row's cluster, counted from 0
    cluster_level: frozenset[int]  # the columns that are constant within them


def _by_cluster(values: Floats, seen: Flags, of: Indices) -> Floats:
    """For each row, the last value that its cluster shows, or NaN."""
    last = np.full(int(of.max()) + 1, np.nan)
    last[of[seen]] = values[seen]
    return last[of]


def _is_constant_within(values: Floats, seen: Flags, of: Indices) -> bool:
    return bool((_by_cluster(values, seen, of) == values)[seen].all())


def _log_chance_of_agreeing(values: Floats, sizes: np.ndarray) -> float:
    """That no cluster would show two values, had these observed ones been scattered over all rows."""
    rows = sizes.sum()
    counts, ties = np.unique(np.unique(values, return_counts=True)[1], return_counts=True)
    sizes, clusters = np.unique(sizes, return_counts=True)
    lacking = 1 - len(values) / rows
    only_one = (lacking + counts / rows) ** sizes[:, None] - lacking ** sizes[:, None]
    return float(clusters @ np.log((lacking**sizes + only_one @ ties).clip(1e-300)))


def _is_cluster_level(values: Floats, seen: Flags, of: Indices) -> bool:
    """An incomplete column counts only if chance cannot explain that its rows agree."""
    return _is_constant_within(values, seen, of) and bool(
        seen.all() or _log_chance_of_agreeing(values[seen], np.bincount(of)) < math.log(_BY_CHANCE)
    )


def find_clusters(batch: Batch, r: int, cluster: int) -> Clusters:
    """Those of replication r. If some row lacks its cluster, no column is taken to be a cluster's."""
    values, observed = batch.values[r], batch.observed[r]
    of = np.unique(values[cluster], return_inverse=True)[1].astype(np.uint32)
    among = range(len(values)) if observed[cluster].all() else ()
    return Clusters(
        of, frozenset(j for j in among if j == cluster or _is_cluster_level(values[j], observed[j], of))
    )


def _incomplete_at_cluster_level(batch: Batch, r: int, clusters: Clusters) -> list[int]:
    return [j for j in sorted(clusters.cluster_level) if not batch.observed[r, j].all()]


def _with_known_values(drawn: Imputations, batch: Batch) -> Imputations:
    """From imputations of a batch's filled copy to those of the batch."""
    is_known = drawn.batch.observed & ~batch.observed
    left, values = drawn.left & ~is_known, np.empty((len(batch), drawn.m, batch.most_missing()))
    for r in np.flatnonzero(drawn.status == OK).tolist():
        was_known = is_known[r][~left[r]]
        values[r][:, np.flatnonzero(was_known)] = drawn.batch.values[r][is_known[r]]
        values[r][:, np.flatnonzero(~was_known)] = drawn.values[r, :, : np.count_nonzero(~was_known)]
    return dataclasses.replace(drawn, batch=batch, left=left, values=values)


def fill_and_draw(
    draw: Callable[[Batch], Imputations], batch: Batch, clusters: Sequence[Clusters]
) -> Imputations:
    """A cluster's column is first filled from its other rows, so that only whole clusters lack it."""
    filled = batch
    for r, own in enumerate(clusters):
        for j in _incomplete_at_cluster_level(batch, r, own):
            known = _by_cluster(batch.values[r, j], batch.observed[r, j], own.of)
            if (is_known := ~np.isnan(known) & ~batch.observed[r, j]).any():
                filled = batch.concealed() if filled is batch else filled
                filled.values[r, j, is_known], filled.observed[r, j, is_known] = known[is_known], True
    drawn = draw(filled)
    return drawn if filled is batch else _with_known_values(drawn, batch)


def keeping_clusters_whole(draw: Draw, cluster: int | None, by: Sequence[int]) -> Draw:
    """Groups that are imputed apart would each give a cluster another value, so that is refused."""
    if cluster is None or not by:
        return draw

    def checked(execution: Execution, batch: Batch) -> Imputations:
        drawn = draw(execution, batch)
        for r in np.flatnonzero(drawn.status != ERROR).tolist():
            clusters = find_clusters(batch, r, cluster)
            columns = _incomplete_at_cluster_level(batch, r, clusters)
            if columns and not clusters.cluster_level.issuperset(by):
                error = InputError(
                    f"by: its groups cut across the clusters, which must each get one value of "
                    f"{batch.columns[columns[0]].name!r}; impute that first, or do without by"
                )
                drawn.status[r], drawn.failures[r] = ERROR, Failure.of(error)
        return drawn

    return checked
