"""Checking that the default for ordered categories, proportional odds, suits the observed values."""

import math
from collections.abc import Collection
from statistics import NormalDist

import numpy as np

from fastmc.core.batch import Batch
from fastmc.formulas.expressions import Design
from fastmc.methods.method import Setting
from fastmc.methods.mi.choices import Choices
from fastmc.methods.mi.coding import named_imputer
from fastmc_kernels import Kind
from fastmc_kernels.chained.helpers import standardised_rows
from fastmc_kernels.compiler.jit import Flags, Floats
from fastmc_kernels.imputers.proportionality import odds_misfit
from fastmc_kernels.numerics.thinning import sampled_rows

# The chance of any false alarm among an analysis's own columns, and among the others.
_FALSE_AMONG_OWN, _FALSE_ELSEWHERE = 0.02, 0.005
_MATERIAL = 0.015  # above the misfit of a logit to levels that were cut from a normal variable
_STRONG, _MOST_STRONG = 0.5, 2  # the correlation of a predictor that a row must have, and how many such
_MOST_ROWS = 40_000  # more are thinned


def ordered_by_default(setting: Setting, choices: Choices) -> frozenset[int]:
    """The incomplete ordered columns whose imputer nobody has named."""
    columns = setting.columns
    ordered = (j for j in setting.incomplete if columns[j].kind == Kind.ORDINAL)
    return frozenset(j for j in ordered if named_imputer(j, columns[j], choices, True) is None)


class OddsCheck:
    """Of the `targets`, given the `used` columns. An ordered predictor counts as a score."""

    def __init__(
        self, setting: Setting, choices: Choices, targets: Collection[int], used: Collection[int]
    ) -> None:
        columns, self._targets = setting.columns, sorted(targets)
        rows = [
            (j, level)
            for j in used
            for level in (range(1, columns[j].levels) if columns[j].kind == Kind.NOMINAL else [np.nan])
        ]
        self._owners = np.array([j for j, _ in rows], np.int64)
        self._levels = np.array([level for _, level in rows], float)
        predicts = self._owners != np.c_[self._targets]
        for own, j in zip(predicts, self._targets, strict=True):
            if j in choices.predictors:
                own &= np.isin(self._owners, list(Design(choices.predictors[j]).inputs))
        analysed = list(setting.analysed or used)
        is_own = np.outer(np.isin(self._targets, analysed), np.isin(self._owners, analysed))
        cuts = np.c_[[columns[j].levels - 1 for j in self._targets]]
        self._critical = np.full(predicts.shape, np.inf)
        for pairs, chance in ((predicts & is_own, _FALSE_AMONG_OWN), (predicts & ~is_own, _FALSE_ELSEWHERE)):
            if tests := (pairs * cuts).sum():
                self._critical[pairs] = -NormalDist().inv_cdf(chance / 2 / tests)

    def misfits(self, batch: Batch, r: int) -> dict[int, float]:
        """Each target's largest misfit that is beyond chance in replication r, or 0."""
        cases, found = sampled_rows(batch.values.shape[2], _MOST_ROWS), {}
        values, observed = batch.values[r].take(cases, axis=1), batch.observed[r].take(cases, axis=1)
        design = standardised_rows(values, observed, self._owners, self._levels)
        for j, critical in zip(self._targets, self._critical, strict=True):
            if not batch.observed[r, j].all():
                rows = self._rows_for(j, design, observed)
                found[j] = odds_misfit(design, values[j], rows, batch.columns[j].levels, critical)
        return found

    def _rows_for(self, j: int, design: Floats, observed: Flags) -> Flags:
        """Means stand in a predictor's holes, which for a strong one would look like a misfit."""
        is_own, rows = self._owners == j, observed[j].copy()
        products = np.where(is_own, 0.0, np.abs(design @ design[is_own.argmax()]))
        least = _STRONG * math.sqrt(np.count_nonzero(rows) * len(rows))
        for place in np.argsort(-products)[:_MOST_STRONG].tolist():
            if products[place] > least:
                rows &= observed[self._owners[place]]
        return rows

    def contradicted(self, batch: Batch, r: int) -> frozenset[int]:
        return frozenset(j for j, misfit in self.misfits(batch, r).items() if misfit > _MATERIAL)
