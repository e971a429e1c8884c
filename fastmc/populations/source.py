"""One entry of a population: it adds one or more columns, and may use the earlier ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.options import Options
from fastmc.files.file_table import FileTable
from fastmc.formulas.expressions import Expression
from fastmc_kernels.compiler.jit import Floats, Generator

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
    read_table: Callable[[str], FileTable]
    read: Callable[[Any], "Distribution"]
    calibrate: Callable[[Draw, Callable[[Floats], float]], float]


class Distribution(Options):
    """`hidden` keeps all of the entry's columns from the analyst, or those that it names."""

    hidden: bool | tuple[str, ...] = False

    def bind(self, context: Context) -> Source:
        raise NotImplementedError


def shape_of(batch: Batch) -> tuple[int, int]:
    return len(batch), batch.values.shape[2]
