"""A population: described entry by entry, or a user's function."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.drafts import Draft, where_valid
from fastmc.core.frames import describe, to_batch
from fastmc.core.functions import Factors, Failure
from fastmc.core.options import at, read_kind
from fastmc.errors import InputError, RunError
from fastmc.files.file_table import FileTable
from fastmc.populations.covariates import Categorical, CorrelatedNormal, Resample, Strata, Uniform
from fastmc.populations.regressions import Bernoulli, Lognormal, Normal, Poisson, Skewed, TruncatedNormal
from fastmc.populations.source import Context, Distribution, Source
from fastmc_kernels.compiler.jit import Generator

MOST_VALUES = 200_000_000  # rows times columns
_VAST = 1e150  # its square is still finite

DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "normal": Normal,
    "correlated-normal": CorrelatedNormal,
    "truncated-normal": TruncatedNormal,
    "skewed": Skewed,
    "lognormal": Lognormal,
    "uniform": Uniform,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
    "categorical": Categorical,
    "strata": Strata,
    "resample": Resample,
}


class Population(Protocol):
    columns: tuple[Column, ...]
    sources: tuple[Source, ...]  # one for each column, or none if nothing is known of them
    n: int
    identity: str  # equal for the cells of a study that have the same population

    def draw(self, rng: Generator, replications: int, spoiled: dict[int, str] | None = None) -> Batch:
        """With `spoiled`, a value that is not a number need not raise: its replication is listed there."""


def _with_shares(distribution: Distribution, source: Source) -> Source:
    if isinstance(distribution, Strata):
        return dataclasses.replace(source, shares=distribution.counts)
    if isinstance(distribution, Categorical):
        return dataclasses.replace(source, shares=distribution.p or [1] * len(distribution.levels))
    return source


class DescribedPopulation:
    def __init__(self, entries: Mapping[str, Any], read_table: Callable[[str], FileTable]) -> None:
        self.identity = repr(entries)
        self.columns: tuple[Column, ...] = ()
        self.sources: tuple[Source, ...] = ()
        for name, options in entries.items():
            if name == "n":
                continue
            with at(f"population.{name}"):
                distribution = read_kind(DISTRIBUTIONS, options, "dist")
                source = _with_shares(
                    distribution, distribution.bind(Context(name, self.columns, read_table))
                )
                self.columns += source.columns
                self.sources += (source,) * len(source.columns)
                if len({column.name for column in self.columns}) < len(self.columns):
                    raise InputError("a column of this name exists already")
        if not self.columns:
            raise InputError('population: it needs a column, such as x = { dist = "normal" }')
        with at("population.n"):
            self.n = self._size(entries.get("n"))

    def _size(self, n: Any) -> int:
        fixed = [source.rows for source in self.sources if source.rows]
        if len(fixed) > 1:
            raise InputError("only one column may be strata; give the combinations as its levels")
        if fixed and n not in (None, *fixed):
            raise InputError(f"the strata's counts add up to {fixed[0]}, not {n!r}; leave n out")
        n = fixed[0] if fixed else n
        if n is None:
            raise InputError("the number of rows is required")
        if isinstance(n, bool) or not isinstance(n, int | float) or n % 1 or not n >= 2:
            hint = f'; a factor is written "${n}"' if isinstance(n, str) and n.isidentifier() else ""
            raise InputError(f"must be a whole number of at least 2, not {n!r}{hint}")
        if n * len(self.columns) > MOST_VALUES:
            raise InputError(f"a data set may hold at most {MOST_VALUES:,} values, rows times columns")
        return int(n)

    def draw(self, rng: Generator, replications: int, spoiled: dict[int, str] | None = None) -> Batch:
        batch, j = Batch.complete(self.columns, np.zeros((replications, len(self.columns), self.n))), 0
        if spoiled is not None:
            batch = Draft(batch.columns, batch.values, batch.observed, spoiled=spoiled)
        while j < len(self.columns):
            source = self.sources[j]
            drawn = source.draw(rng, batch)
            if not -_VAST < drawn.min() <= drawn.max() < _VAST:
                cause = f"population.{self.columns[j].name}: some of its values are vast or not numbers"
                drawn = where_valid(batch, drawn, np.abs(drawn) < _VAST, cause)
            batch.values[:, j : j + len(source.columns)] = drawn.reshape(replications, -1, self.n)
            j += len(source.columns)
        return batch


class FunctionPopulation:
    """`function(rng, **factors)` returns a DataFrame. Trial calls show its columns and their levels."""

    _TRIAL_ROWS = 1000
    _MOST_TRIALS = 50

    def __init__(self, function: Callable[..., Any], factors: Factors) -> None:
        with at("population"):
            self._call = factors.fill(function, ["rng"])
        self.identity = repr((function, self._call.keywords))
        rng, trials = np.random.default_rng(0), list[pd.DataFrame]()
        for _ in range(self._MOST_TRIALS):
            try:
                trials.append(self._frame(rng))
            except Exception as error:
                failure = Failure.of(error)
            if sum(map(len, trials)) >= self._TRIAL_ROWS:
                break
        if not trials:
            raise RunError(f"the population function failed in each of its trials:\n{failure.traceback}")
        self.columns = tuple(describe(str(name), series) for name, series in pd.concat(trials).items())
        self.sources: tuple[Source, ...] = ()
        self.n = len(trials[0])

    def _frame(self, rng: Generator) -> pd.DataFrame:
        data = self._call(rng)
        if not isinstance(data, pd.DataFrame | Mapping) or (frame := pd.DataFrame(data)).empty:
            raise InputError(f"a population function must return a DataFrame with rows, not {data!r:.60}")
        return frame.rename(columns=str)

    def draw(self, rng: Generator, replications: int, spoiled: dict[int, str] | None = None) -> Batch:
        """One replication, whatever is asked: the number of rows may differ from call to call."""
        batch = to_batch(self._frame(rng), self.columns)
        for column, values in zip(self.columns, batch.values[0], strict=True):
            if not np.abs(values).max() < _VAST:
                raise InputError(f"column {column.name!r} of the population has missing or vast values")
            if column.labels and not np.isin(values, column.stored).all():
                raise InputError(
                    f"column {column.name!r} of the population was 0/1 in the trial calls, and now is not"
                )
        return batch
