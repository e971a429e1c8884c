"""Columns that do not depend on earlier ones."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.frames import describe, to_batch
from fastmc.core.options import Correlation, Names, Options, Positive, Share
from fastmc.errors import InputError, whole_number
from fastmc.populations.source import Context, Distribution, Source, shape_of, standard_normal
from fastmc_kernels.compiler.jit import Floats, Generator

MOST_LEVELS = 100
_MOST_CORRELATED = 2000
Labels = Annotated[tuple[int | float | str, ...], Field(min_length=2, max_length=MOST_LEVELS)]
Correlations = Correlation | tuple[tuple[Correlation, ...], ...]  # one for every pair, or the matrix


def check_labels(labels: Labels) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"levels must differ from each other: {list(labels)}")


def labelled_column(name: str, labels: Labels) -> Column:
    """Numbers as labels make a numeric column."""
    check_labels(labels)
    return Column(name, labels, coded=any(isinstance(label, str) for label in labels))


def check_entries(key: str, entries: int, count: int, what: str) -> None:
    if entries != count:
        raise InputError(f"{key} needs one entry for each of the {count} {what}, not {entries}")


def read_shares(p: tuple[float, ...] | None, count: int, what: str) -> tuple[float, ...]:
    """The probabilities of `count` levels or components, which are equal by default."""
    p = p or (1 / count,) * count
    check_entries("p", len(p), count, what)
    if not math.isclose(sum(p), 1, abs_tol=1e-6):
        raise InputError(f"p must add up to 1, not {sum(p):g}")
    return p


def draw_positions(rng: Generator, p: tuple[float, ...], batch: Batch) -> Floats:
    return np.searchsorted(np.cumsum(p)[:-1], rng.random(shape_of(batch)), "right").astype(np.float64)


class Uniform(Distribution):
    low: float = 0.0
    high: float = 1.0

    def bind(self, context: Context) -> Source:
        if not self.low < self.high:
            raise InputError(f"low must be less than high, not {self.low:g} and {self.high:g}")
        return Source(
            (Column(context.name),),
            lambda rng, batch: rng.uniform(self.low, self.high, shape_of(batch)),
            means={context.name: (self.low + self.high) / 2},
        )


class Categorical(Distribution):
    levels: Labels
    p: tuple[Share, ...] | None = None
    ordered: bool = False

    def bind(self, context: Context) -> Source:
        check_labels(self.levels)
        p = read_shares(self.p, len(self.levels), "levels")
        return Source(
            (Column(context.name, self.levels, coded=True, ordered=self.ordered),),
            lambda rng, batch: draw_positions(rng, p, batch),
            shares=self.p or [1] * len(self.levels),
        )


class Strata(Distribution):
    """A fixed number of rows per level, which also fixes n. Numbers as levels make a numeric column."""

    levels: Labels
    counts: tuple[Annotated[int, Field(ge=0)], ...]

    def bind(self, context: Context) -> Source:
        column = labelled_column(context.name, self.levels)
        check_entries("counts", len(self.counts), len(self.levels), "levels")
        if not any(self.counts):
            raise InputError("counts must not all be zero")
        return Source(
            (column,),
            lambda rng, batch: np.broadcast_to(np.repeat(column.stored, self.counts), shape_of(batch)),
            means={context.name: float(np.average(column.stored, weights=self.counts))},
            shares=self.counts,
            rows=sum(self.counts),
        )


def correlation_root(correlation: Correlations | Floats, p: int) -> Floats:
    """The lower Cholesky factor."""
    try:
        shared = isinstance(correlation, float)
        matrix = np.where(np.eye(p), 1.0, correlation) if shared else np.reshape(correlation, (p, p))
    except ValueError:
        raise InputError(f"correlation needs one value, or {p} rows of {p}") from None
    if not (np.array_equal(matrix, matrix.T) and (np.diag(matrix) == 1).all()):
        raise InputError("correlation must be symmetric, with ones on its diagonal")
    if np.linalg.eigvalsh(matrix)[0] < 1e-12:
        raise InputError("correlation is not positive definite, so no such variables exist")
    return np.linalg.cholesky(matrix)


def normal_columns(columns: tuple[Column, ...], mean: Floats, root: Floats) -> Source:
    """Jointly normal, with the covariance root root'."""

    def draw(rng: Generator, batch: Batch) -> Floats:
        errors = standard_normal(rng, (len(batch), len(columns), shape_of(batch)[1]))
        # Not a BLAS product, whose rounding can depend on its number of threads.
        return mean[:, None] + np.einsum("jk,rkn->rjn", root, errors)

    means = {column.name: value for column, value in zip(columns, mean.tolist(), strict=True)}
    return Source(columns, draw, means=means, spread=root)


class _Named(Options):
    columns: Names


class CorrelatedNormal(Distribution):
    """`correlation` is one value for every pair, or the whole matrix.

    A number as `columns` makes so many, named after the entry: x1, x2, and so on.
    """

    columns: Any
    correlation: Correlations
    mean: float | tuple[float, ...] = 0.0
    sd: Positive | tuple[Positive, ...] = 1.0

    def _names(self, stem: str) -> tuple[str, ...]:
        if not isinstance(self.columns, int | float):
            return _Named.read({"columns": self.columns}).columns
        return tuple(
            f"{stem}{j + 1}" for j in range(whole_number("columns", self.columns, 1, _MOST_CORRELATED))
        )

    def bind(self, context: Context) -> Source:
        names = self._names(context.name)
        p = len(names)
        try:
            mean, sd = (np.broadcast_to(part, p) for part in (self.mean, self.sd))
        except ValueError:
            raise InputError(f"mean and sd need one value, or one for each of the {p} columns") from None
        root = sd[:, None] * correlation_root(self.correlation, p)
        return normal_columns(tuple(map(Column, names)), mean, root)


class Resample(Distribution):
    """Rows drawn with replacement from a data file, which is then the population."""

    file: str
    columns: Names | None = None

    def bind(self, context: Context) -> Source:
        frame = context.read_table(self.file).select(self.columns or None)
        names = self.columns or tuple(frame.columns)
        for name in names:
            if frame[name].isna().any():
                raise InputError(
                    f"column {name!r} of {self.file} has missing values; a population must be complete, "
                    "so remove those rows or leave the column out of `columns`"
                )
        columns = tuple(describe(name, frame[name]) for name in names)
        for column in columns:
            if column.coded and not 2 <= column.levels <= MOST_LEVELS:
                raise InputError(
                    f"column {column.name!r} of {self.file} has {column.levels} categories, and 2 to "
                    f"{MOST_LEVELS} are allowed; leave it out of `columns`"
                )
        table = to_batch(frame, columns).values[0]
        return Source(
            columns,
            lambda rng, batch: table[:, rng.integers(len(frame), size=shape_of(batch))].swapaxes(0, 1),
            means=dict(zip(names, table.mean(axis=1).tolist(), strict=True)),
            table=table,
        )
