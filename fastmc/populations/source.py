"""One entry of a population: it adds one or more columns, and may use the earlier ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.options import Options
from fastmc.files.file_table import FileTable
from fastmc.formulas.expressions import LinearPredictor
from fastmc_kernels import Family
from fastmc_kernels.compiler.jit import Floats, Generator


@dataclass(frozen=True)
class Source:
    """`draw` returns (replications, rows) or (replications, its columns, rows).

    The remaining fields say what is known exactly, from which the true coefficients follow.
    """

    columns: tuple[Column, ...]
    draw: Callable[[Generator, Batch], Floats]
    inputs: frozenset[int] = frozenset()
    family: Family | None = None  # of the regression on `predictor` that generates it
    predictor: LinearPredictor | None = None
    has_error: bool = False  # whether it leaves a standard normal error in `Batch.errors`
    means: Mapping[str, float] = field(default_factory=dict)
    spread: Floats | None = None  # a root of the covariance of its columns about the predictor, if constant
    shares: Sequence[float] | None = None  # of its labels, in any unit, if they depend on no other column
    rows: int | None = None  # if it fixes the sample size
    table: Floats | None = None  # (its columns, rows), if it draws from a finite population


@dataclass(frozen=True)
class Context:
    name: str
    earlier: Sequence[Column]
    read_table: Callable[[str], FileTable]


class Distribution(Options):
    def bind(self, context: Context) -> Source:
        raise NotImplementedError


def shape_of(batch: Batch) -> tuple[int, int]:
    return len(batch), batch.values.shape[2]
