"""Exact means and covariances in a population, in one pass over its columns.

A column is written as a weighted sum of orthonormal products. Each product has at most one unit from each
independent origin: an error of mean 0 and variance 1, or one of the contrasts of a column with known shares.
The mean of a product of two columns is then the dot product of their weights.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from fastmc.formulas.expressions import Design, Expression, Steps
from fastmc.populations.population import Population
from fastmc_kernels.compiler.jit import Floats
from fastmc_kernels.numerics import expressions as machine

Product = frozenset[tuple[int, int]]  # of units: a column, and the number of its contrast or ERROR
Weights = dict[Product, float]
Key = TypeVar("Key", bound=Hashable)

ONE: Product = frozenset()
_ERROR = 0
_MOST_PRODUCTS = 100_000  # of one multiplication; chains of interactions can double them at each step
_ROUNDING = 1e-13


class UnknownMomentsError(Exception):
    """They do not follow from the population's description."""


def add_up(parts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """The sum for each key, without those that cancel, since a true zero must be exact."""
    sums: dict[Key, float] = defaultdict(float)
    sizes: dict[Key, float] = defaultdict(float)
    for key, value in parts:
        sums[key] += value
        sizes[key] += abs(value)
    return {key: value for key, value in sums.items() if not abs(value) < _ROUNDING * sizes[key] and value}


def ancestors(population: Population, columns: Iterable[int]) -> set[int]:
    """These columns, those drawn together with them, and all that they depend on."""
    found, sources = set(columns), population.sources
    drawn = {id(sources[j]) for j in found}
    for j in reversed(range(len(sources))):
        if id(sources[j]) in drawn:
            found.add(j)
            drawn |= {id(sources[earlier]) for earlier in sources[j].inputs}
    return found


class _Levels:
    """The orthonormal contrasts of a column that takes `values` in `shares`. Contrast 0 is the constant."""

    def __init__(self, values: Iterable[float], shares: Iterable[float]) -> None:
        self.values, self._shares = np.array([pair for pair in zip(values, shares, strict=True) if pair[1]]).T
        self._shares = self._shares / self._shares.sum()
        # Each level against those after it.
        rest = np.cumsum(self._shares[::-1])[::-1]
        self.contrasts = np.ones((len(rest), len(rest)))
        for level, share in enumerate(self._shares[:-1]):
            contrast = np.r_[np.zeros(level), -rest[level + 1], np.full(len(rest) - level - 1, share)]
            self.contrasts[level + 1] = contrast / math.sqrt(contrast**2 @ self._shares)

    def expand(self, j: int, function: Floats) -> Weights:
        """A function of column j, given at each of its values."""
        if not np.isfinite(function).all():
            raise UnknownMomentsError
        parts = self.contrasts * (function * self._shares)
        sums = parts.sum(axis=1)
        kept = np.flatnonzero(np.abs(sums) > _ROUNDING * np.abs(parts).sum(axis=1)).tolist()
        return {frozenset([(j, k)]) if k else ONE: float(sums[k]) for k in kept}


class Moments:
    def __init__(self, population: Population, needed: Iterable[int]) -> None:
        self._population = population
        self._columns: dict[int, Weights] = {}
        self._levels: dict[int, _Levels] = {}
        for j in sorted(ancestors(population, needed)):
            column, source = population.generated[j], population.sources[j]
            if source.shares is not None:
                self._levels[j] = _Levels(column.stored, source.shares)
            else:
                self._columns[j] = add_up(self._parts(j))

    def _parts(self, j: int) -> Iterator[tuple[Product, float]]:
        source, column = self._population.sources[j], self._population.generated[j]
        if source.definition is not None:
            yield from self.of(source.definition).items()
            return
        if source.spread is None:
            raise UnknownMomentsError
        row = source.columns.index(column)
        for k, weight in enumerate(source.spread[row].tolist()):
            yield frozenset([(j - row + k, _ERROR)]), weight
        if source.coefficients is None:
            yield ONE, source.means[column.name]
            return
        for term, slope in source.coefficients.items():
            yield from ((product, slope * weight) for product, weight in self.of(term).items())

    def of(self, expression: Expression) -> Weights:
        factors = [self._factor(steps) for steps in expression.factors] or [{ONE: 1.0}]
        weights = factors[0]
        for factor in factors[1:]:
            weights = add_up(self._multiplied(weights, factor))
        return weights

    def _factor(self, steps: Steps) -> Weights:
        """Sums, products and fractions of what `_simple` knows."""
        with suppress(UnknownMomentsError):
            return self._simple(steps)
        stack: list[tuple[int, Weights]] = []  # where each operand's steps begin
        for i, (operation, _) in enumerate(steps):
            count = 0 if operation <= machine.CONSTANT else 2 if operation <= machine.POWER else 1
            operands = [stack.pop() for _ in range(count)][::-1]
            start = operands[0][0] if operands else i
            weights = self._arithmetic(operation, operands[0][1], operands[1][1]) if count == 2 else None
            stack.append((start, self._simple(steps[start : i + 1]) if weights is None else weights))
        return stack[0][1]

    def _arithmetic(self, operation: int, left: Weights, right: Weights) -> Weights | None:
        if operation in (machine.ADD, machine.SUBTRACT):
            sign = 1 if operation == machine.ADD else -1
            return add_up([*left.items(), *((product, sign * weight) for product, weight in right.items())])
        if operation == machine.MULTIPLY:
            return add_up(self._multiplied(left, right))
        if operation == machine.DIVIDE and right.keys() == {ONE}:
            return {product: weight / right[ONE] for product, weight in left.items()}
        return None

    def _simple(self, steps: Steps) -> Weights:
        """A constant, a column, or any function of one column with levels."""
        expression = Expression((steps,))
        if expression.column in self._columns:
            return self._columns[expression.column]
        if len(expression.inputs) > 1 or not expression.inputs <= self._levels.keys():
            raise UnknownMomentsError
        j = min(expression.inputs, default=0)
        levels = self._levels[j] if expression.inputs else _Levels([0.0], [1.0])
        values = np.zeros((1, j + 1, len(levels.values)))
        values[0, j] = levels.values
        return levels.expand(j, Design([expression])(values)[0, 0])

    def _multiplied(self, left: Weights, right: Weights) -> Iterator[tuple[Product, float]]:
        if len(left) * len(right) > _MOST_PRODUCTS:
            raise UnknownMomentsError
        for (first, a), (second, b) in itertools.product(left.items(), right.items()):
            own, other = dict(first), dict(second)
            shared = own.keys() & other.keys()
            if not shared <= self._levels.keys():  # an error's square needs its higher moments
                raise UnknownMomentsError
            apart = frozenset(unit for unit in first | second if unit[0] not in shared)
            contrasts = {j: self._levels[j].contrasts for j in shared}
            squares = [
                self._levels[j].expand(j, rows[own[j]] * rows[other[j]]) for j, rows in contrasts.items()
            ]
            for choice in itertools.product(*(square.items() for square in squares)):
                units = apart.union(*(unit for unit, _ in choice))
                yield units, a * b * math.prod(weight for _, weight in choice)

    def matrix(self, expressions: Iterable[Expression]) -> Floats:
        """A row for each expression, whose dot products are the means of their products."""
        rows = [self.of(expression) for expression in expressions]
        places = {product: i for i, product in enumerate(dict.fromkeys(itertools.chain([ONE], *rows)))}
        matrix = np.zeros((len(rows), len(places)))
        for row, weights in zip(matrix, rows, strict=True):
            row[[places[product] for product in weights]] = list(weights.values())
        return matrix
