"""Sums of squares of categorical effects, without a dense design: a grid may have 20,000 cells."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf

from fastmc.errors import InputError

Effect = tuple[int, ...]  # its factors

MOST_COEFFICIENTS = 3000  # on an incomplete grid, besides those of the largest effect
_DEPENDENT = 1e-9  # the share of a column's sum of squares below which the others span it


class Squares(NamedTuple):
    df: int
    total: float


def sums_of_squares(codes: np.ndarray, response: np.ndarray, effects: Sequence[Effect]) -> list[Squares]:
    """Those of type II for each effect, then the residual's.

    `codes` (factors, values) numbers the levels from 0, and no combination occurs twice.
    """
    shape, centred = tuple(int(row.max()) + 1 for row in codes), response - response.mean()
    if not effects:
        return [Squares(len(response) - 1, float(centred @ centred))]
    if math.prod(shape) == len(response):
        cube = np.empty(shape)
        cube[tuple(codes)] = centred
        return _on_complete_grid(cube, effects)
    grid, squares = _IncompleteGrid(codes, shape, centred, effects), []
    whole = grid.residual(effects)
    for effect in effects:
        others = [other for other in effects if not set(effect) <= set(other)]
        before = grid.residual(others)
        after = whole if len(others) + 1 == len(effects) else grid.residual([*others, effect])
        squares.append(Squares(before.df - after.df, max(before.total - after.total, 0.0)))
    return [*squares, whole]


def _df(effect: Effect, shape: tuple[int, ...]) -> int:
    return math.prod(shape[factor] - 1 for factor in effect)


def _on_complete_grid(cube: np.ndarray, effects: Sequence[Effect]) -> list[Squares]:
    """Effects are orthogonal here: each is its table of means, centred along every factor."""
    squares, residual = [], cube.copy()
    for effect in effects:
        means = cube.mean(tuple(axis for axis in range(cube.ndim) if axis not in effect), keepdims=True)
        for axis in effect:
            means = means - means.mean(axis, keepdims=True)
        residual -= means
        squares.append(Squares(_df(effect, cube.shape), float(np.mean(means**2)) * cube.size))
    return [*squares, Squares(cube.size - 1 - sum(df for df, _ in squares), float(np.sum(residual**2)))]


class _IncompleteGrid:
    """Least squares on sparse dummies. A model's largest effect is taken out as group means."""

    def __init__(
        self, codes: np.ndarray, shape: tuple[int, ...], response: np.ndarray, effects: Sequence[Effect]
    ) -> None:
        self._codes, self._shape, self._response = codes, shape, response
        width = sum(_df(effect, shape) for effect in self._split(effects)[1])
        if width > MOST_COEFFICIENTS:
            raise InputError(
                f"the grid is incomplete, and its ANOVA needs {width:,} coefficients besides those of the "
                f"largest effect, where the limit is {MOST_COEFFICIENTS:,}; lower `order`, or use `where`"
            )
        blocks = [self._dummies(effect) for effect in effects]
        ends = np.cumsum([0, *(block.shape[1] for block in blocks)])
        self._columns = {effect: range(ends[i], ends[i + 1]) for i, effect in enumerate(effects)}
        self._x = sparse.hstack(blocks, format="csr")
        self._gram = (self._x.T @ self._x).tocsr()
        self._groups = functools.cache(self._group_sums)

    def _split(self, effects: Sequence[Effect]) -> tuple[Effect, list[Effect]]:
        """The largest effect, and those that its group means do not span."""
        largest = max(effects, key=lambda effect: math.prod(self._shape[f] for f in effect), default=())
        return largest, [effect for effect in effects if not set(effect) <= set(largest)]

    def _combinations(self, effect: Effect, rows: np.ndarray) -> np.ndarray:
        """Numbers the combinations of levels that these rows have."""
        number = np.zeros(len(rows), np.int64)
        for factor in effect:
            number = np.unique(number * self._shape[factor] + self._codes[factor, rows], return_inverse=True)[
                1
            ]
        return number

    def _dummies(self, effect: Effect) -> sparse.csr_array:
        rows = np.flatnonzero((self._codes[list(effect)] > 0).all(axis=0))
        column = self._combinations(effect, rows)
        shape = len(self._response), column.max(initial=-1) + 1
        return sparse.csr_array((np.ones(len(rows)), (rows, column)), shape)

    def _group_sums(self, effect: Effect) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Indicators of the effect's groups, each of length 1, and their products with all dummies."""
        rows = np.arange(len(self._response))
        group = self._combinations(effect, rows)
        units = sparse.csr_array((np.bincount(group)[group] ** -0.5, (group, rows)))
        return units, units @ self._x

    def residual(self, effects: Sequence[Effect]) -> Squares:
        largest, rest = self._split(effects)
        units, sums = self._groups(largest)

        def within_groups(values: np.ndarray) -> np.ndarray:
            return values - units.T @ (units @ values)

        residual, rank = within_groups(self._response), 0
        columns = np.array([column for effect in rest for column in self._columns[effect]], int)
        if len(columns):
            sums, scale = sums[:, columns], self._gram.diagonal()[columns] ** -0.5
            gram = (self._gram[columns][:, columns] - sums.T @ sums).toarray() * scale * scale[:, None]
            if gram.diagonal().max() > _DEPENDENT:  # LAPACK takes the first pivot however small it is
                factor, pivots, rank, _ = dpstrf(gram, tol=_DEPENDENT)
                kept, coefficients = pivots[:rank] - 1, np.zeros(self._x.shape[1])
                products = (self._x.T @ residual)[columns[kept]] * scale[kept]
                coefficients[columns[kept]] = cho_solve((factor[:rank, :rank], False), products) * scale[kept]
                residual = residual - within_groups(self._x @ coefficients)
        return Squares(len(residual) - units.shape[0] - rank, float(residual @ residual))
