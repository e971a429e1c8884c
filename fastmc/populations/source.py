"""One entry of a population: it adds one or more columns, and may use the earlier ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.options import Options, at
from fastmc.errors import InputError
from fastmc.files.file_table import FileTable
from fastmc.formulas.expressions import Expression, LinearPredictor
from fastmc_kernels.compiler.jit import Floats, Generator
from fastmc_kernels.sampling.normals import fill_standard_normal

_MANY_DRAWS = 8_000  # fewer do not repay the handing of a generator to compiled code

Draw = Callable[[Generator, Batch], Floats]
Coefficients = Mapping[Expression, float]


@dataclass(frozen=True)
class Source:
    """`draw` returns (replications, rows) or (replications, its columns, rows).

    The remaining fields say what is known exactly, from which the true coefficients follow.
    """

    columns: tuple[Column, ...]
    draw: Draw
    inputs: frozenset[int] = frozenset()
    family: str | None = None  # whose regression has `coefficients`; "gaussian" for any linear mean
    coefficients: Coefficients | None = None  # an offset is a term with the coefficient 1
    has_error: bool = False  # whether it leaves a standard normal error in `Batch.errors`
    means: Mapping[str, float] = field(default_factory=dict)
    spread: Floats | None = None  # a root of the covariance of its columns about the predictor, if constant
    shares: Sequence[float] | None = None  # of its labels, in any unit, if they depend on no other column
    rows: int | None = None  # if it fixes the sample size
    table: Floats | None = None  # (its columns, rows), if it draws from a finite population
    cuts: tuple[float, ...] = ()  # of an ordinal model
    hazards: tuple[Coefficients, ...] = ()  # each cause's log hazard ratios, if it is a time and a status
    definition: Expression | None = None  # if it is nothing but a function of earlier columns
    same_holes: bool = False  # whether it is missing wherever one of its inputs is
    notes: tuple[str, ...] = ()  # what fastmc decided by itself
    clusters: int = 0  # their number, if it is the column of clusters
    per_cluster: bool = False  # whether the rows of a cluster share its values
    latent: bool = False  # whether it is always hidden, as random effects are

    def linear_mean(self, name: str) -> Coefficients | None:
        """A column's mean given all earlier entries, where that is linear in known terms."""
        if self.family == "gaussian":
            return self.coefficients
        return {Expression(): self.means[name]} if name in self.means else None


@dataclass(frozen=True)
class Context:
    """`read` reads an entry within this one.

    `calibrate(draw, solve)` is `solve` of a large sample from `draw`, which is the same in every run.
    """

    name: str
    earlier: Sequence[Column]
    sources: Sequence[Source]  # one for each earlier column
    read_table: Callable[[str], FileTable]
    read: Callable[[Any], "Distribution"]
    calibrate: Callable[[Draw, Callable[[Floats], float]], float]
    effects: Coefficients = field(default_factory=dict)  # the random part of the entry's linear predictor

    @property
    def cluster(self) -> int | None:
        return cluster_column(self.sources)

    def needed_cluster(self, what: str) -> int:
        if self.cluster is None:
            example = 'school = { dist = "clusters", count = 20, size = 10 }'
            raise InputError(f"{what} needs clusters above it, such as {example}")
        return self.cluster

    def after(self, source: Source) -> "Context":
        sources = (*self.sources, *[source] * len(source.columns))
        return replace(self, earlier=(*self.earlier, *source.columns), sources=sources)

    def predictor(self, intercept: float, coef: Mapping[str, float]) -> LinearPredictor:
        with at("coef (which may use the columns above it)"):
            return LinearPredictor(intercept, dict[Any, float](coef) | dict(self.effects), self.earlier)


class Distribution(Options):
    """`hidden` keeps all of the entry's columns from the analyst, or those that it names.

    `per` names the column of clusters, if the entry is drawn once for each of them.
    """

    hidden: bool | tuple[str, ...] = False
    per: str | None = None

    def bind(self, context: Context) -> Source:
        raise NotImplementedError

    def _bind_all(self, context: Context) -> Iterator[Source]:
        yield self.bind(context)

    def sources(self, context: Context) -> Iterator[Source]:
        """All that the entry adds, in the order of drawing."""
        return self._bind_all(context)


def cluster_column(sources: Sequence[Source]) -> int | None:
    return next((j for j, source in enumerate(sources) if source.clusters), None)


def shape_of(batch: Batch) -> tuple[int, int]:
    return len(batch), batch.values.shape[2]


def standard_normal(rng: Generator, shape: tuple[int, ...]) -> Floats:
    """The numbers of `rng.standard_normal(shape)`."""
    draws = np.empty(shape)
    if draws.size < _MANY_DRAWS:
        return rng.standard_normal(out=draws)
    fill_standard_normal(rng, draws.ravel())
    return draws
