"""What a trial has: arms of fixed sizes, and an outcome that is measured at several visits."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fastmc.core.batch import Batch
from fastmc.core.columns import Column, in_level_order, locate
from fastmc.core.options import Names, Options, Positive, at
from fastmc.errors import InputError
from fastmc.formulas.expressions import Expression, LinearPredictor, indicator, read_expression, variable
from fastmc.populations.covariates import (
    Correlations,
    Labels,
    check_entries,
    correlation_root,
    labelled_column,
)
from fastmc.populations.random_effects import Predicted
from fastmc.populations.source import Context, Distribution, Source, shape_of, standard_normal
from fastmc_kernels.compiler.jit import Floats, Generator

_MOST_VISITS = 100
_ROUNDING = 1e-12


class Arms(Distribution):
    """Rows are assigned at random, in the ratio `allocation`.

    Where n does not divide so, a size is rounded up or down at random, and is right on average.
    """

    levels: Labels = (0, 1)
    allocation: tuple[Positive, ...] | None = None

    def bind(self, context: Context) -> Source:
        column = labelled_column(context.name, self.levels)
        allocation = self.allocation or (1.0,) * len(self.levels)
        check_entries("allocation", len(allocation), len(self.levels), "levels")
        ends, stored = np.cumsum(allocation)[:-1] / sum(allocation), np.array(column.stored)

        def draw(rng: Generator, batch: Batch) -> Floats:
            replications, n = shape_of(batch)
            points = (np.arange(n) + rng.random((replications, 1))) / n
            return rng.permuted(stored[np.searchsorted(ends, points, "right")], axis=1)

        means = {context.name: float(np.average(stored, weights=allocation))}
        return Source((column,), draw, means=means, shares=allocation)


class _ByVisit(Options):
    values: float | tuple[float, ...]


def _by_visit(key: str, given: Any, count: int) -> Floats:
    try:
        return np.broadcast_to(_ByVisit.read({"values": given}).values, count)
    except ValueError:
        raise InputError(
            f"{key} needs one number, or one for each of the {count} columns, not {given!r}"
        ) from None


def _visit(name: str, predictor: LinearPredictor, sd: float) -> Source:
    def draw(rng: Generator, batch: Batch) -> Floats:
        return predictor(batch.values) + sd * standard_normal(rng, shape_of(batch))

    return Source(
        (Column(name),), draw, predictor.inputs, "gaussian", predictor.coefficients, spread=np.array([[sd]])
    )


class Repeated(Predicted):
    """Multivariate normal columns, one for each visit: y1, y2, ... for the entry y, and y0 with `baseline`.

    `mean` is by visit, or with `by` a table of such by level. `coef` adds terms, each with slopes by visit.
    """

    visits: Annotated[int, Field(ge=1, le=_MOST_VISITS)] | None = None
    baseline: bool = False
    columns: Annotated[Names, Field(max_length=_MOST_VISITS)] | None = None
    by: str | None = None
    mean: Any = 0.0
    coef: dict[str, Any] = Field(default_factory=dict)
    sd: Positive | tuple[Positive, ...] = 1.0
    structure: Literal["ar1", "exchangeable"] | None = None
    correlation: Correlations | None = None
    covariance: tuple[tuple[float, ...], ...] | None = None

    def _names(self, stem: str) -> tuple[str, ...]:
        if self.columns is not None and self.visits is None and not self.baseline:
            return self.columns
        if self.columns is not None or self.visits is None:
            raise InputError("give either visits, their number, with any baseline; or columns, their names")
        return tuple(f"{stem}{k}" for k in range(0 if self.baseline else 1, self.visits + 1))

    def _root(self, count: int) -> Floats:
        """The lower Cholesky factor of the covariance matrix."""
        if self.covariance is not None:
            if others := sorted(self.model_fields_set & {"sd", "structure", "correlation"}):
                raise InputError(f"covariance leaves nothing for {others[0]} to say")
            return _covariance_root(self.covariance, count)
        correlation: Any = self.correlation
        if correlation is None or isinstance(correlation, float) != bool(self.structure):
            raise InputError(
                'give one correlation with structure = "ar1" or "exchangeable"; '
                "or, without structure, a matrix as correlation or covariance"
            )
        if self.structure == "ar1":
            correlation = correlation ** np.abs(np.subtract.outer(range(count), range(count)))
        return _by_visit("sd", self.sd, count)[:, None] * correlation_root(correlation, count)

    def _slopes(self, context: Context, count: int) -> Iterator[tuple[Expression, Floats]]:
        """The terms of the mean, each with its coefficient at every visit."""
        if self.by is None:
            if isinstance(self.mean, Mapping):
                raise InputError('a table of means needs by, as in by = "arm"')
            yield Expression(), _by_visit("mean", self.mean, count)
        else:
            with at("by"):
                j = locate(self.by, context.earlier)
            with at("mean"):
                by_level = in_level_order(self.mean, context.earlier[j])
            first, *others = (_by_visit("mean", means, count) for means in by_level)
            yield Expression(), first
            for level, means in enumerate(others, 1):
                yield indicator(j, context.earlier[j], level), means - first
        for text, slopes in self.coef.items():
            with at("coef (which may use the columns above it)"):
                yield read_expression(text, context.earlier), _by_visit(text, slopes, count)
        yield from ((product, np.ones(count)) for product in context.effects)

    def _bind_all(self, context: Context) -> Iterator[Source]:
        """Each visit is drawn given those before it, so it is a normal column like any other."""
        names, first = self._names(context.name), len(context.earlier)
        root = self._root(len(names))
        # Row k turns the columns' deviations from their means into visit k's own error.
        to_errors = np.diag(root)[:, None] * np.tril(np.linalg.inv(root))
        to_errors[np.abs(to_errors) * np.diag(root) < _ROUNDING * np.diag(root)[:, None]] = 0.0
        np.fill_diagonal(to_errors, 1.0)
        slopes = list(self._slopes(context, len(names)))
        for k, name in enumerate(names):
            coef: dict[Expression, float] = {variable(first + i): -to_errors[k, i] for i in range(k)}
            for term, by_visit in slopes:
                parts = to_errors[k] * by_visit
                if abs(parts.sum()) > _ROUNDING * np.abs(parts).sum():
                    coef[term] = coef.get(term, 0.0) + float(parts.sum())
            predictor = LinearPredictor(coef.pop(Expression(), 0.0), coef, context.earlier)
            yield _visit(name, predictor, root[k, k])


def _covariance_root(covariance: tuple[tuple[float, ...], ...], count: int) -> Floats:
    if {len(covariance), *map(len, covariance)} != {count}:
        raise InputError(f"covariance needs {count} rows of {count} numbers, one for each column")
    matrix = np.array(covariance)
    if not np.array_equal(matrix, matrix.T) or np.diag(matrix).min() <= 0:
        raise InputError("covariance must be symmetric, with positive variances on its diagonal")
    sd = np.sqrt(np.diag(matrix))
    correlation = np.where(np.eye(count), 1.0, matrix / np.outer(sd, sd))
    with at("covariance"):
        return sd[:, None] * correlation_root(correlation, count)
