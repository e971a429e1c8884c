"""Chained equations: from named options to the kernels' plan, and from a plan to imputed cells."""

import copy
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmc.core.batch import Batch, Column, locate
from fastmc.errors import InputError, unknown
from fastmc.formulas.expressions import Design, Expression, read_expression, variable
from fastmc.methods.method import Setting
from fastmc_kernels import HECKMAN, LOGREG, NORM, PMM, POLYREG, REGRESSION, Plan
from fastmc_kernels.batches import impute_batch
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers

IMPUTERS = {"pmm": PMM, "norm": NORM, "logreg": LOGREG, "polyreg": POLYREG, "heckman": HECKMAN}
DETERMINISTIC = "regression"  # for the baselines only: pooling it would understate every variance


def default_imputer(column: Column) -> str:
    return {0: "pmm", 2: "logreg"}.get(column.levels, "polyreg")


def _check_imputer(imputer: str, column: Column, delta: float) -> None:
    if column.levels > 2:
        suitable = ["polyreg"]
    elif column.levels == 2:
        suitable = ["logreg", "pmm", "polyreg", "heckman", DETERMINISTIC] + ["norm"] * (not column.coded)
    else:
        suitable = ["pmm", "norm", "heckman", DETERMINISTIC]
    if imputer not in suitable:
        kind = {0: "numeric", 2: "binary"}.get(column.levels, "categorical")
        choices = ", ".join(name for name in suitable if name in IMPUTERS)
        raise InputError(f"{imputer} cannot impute the {kind} column {column.name!r}; choose from: {choices}")
    if delta and column.levels > 2:
        raise InputError(f"delta cannot shift {column.name!r}, which has more than two categories")


def check_imputer_names(imputers: Mapping[str, str]) -> None:
    for imputer in imputers.values():
        if imputer not in IMPUTERS:
            raise unknown("imputer", imputer, IMPUTERS)


def read_inputs(texts: Iterable[str], columns: tuple[Column, ...]) -> list[Expression]:
    """Predictors, each a column of any kind or an expression such as `x1:x2`."""
    names = {column.name: j for j, column in enumerate(columns)}
    return [variable(names[text]) if text in names else read_expression(text, columns) for text in texts]


def as_inputs(expressions: Iterable[Expression], setting: Setting) -> list[Expression]:
    """What an imputation model can take of an analysis's terms.

    A term of complete columns is taken as it is. One with an incomplete column changes from sweep
    to sweep, so its columns stand in for it; so does a categorical column for its dummies.
    """
    taken: list[Expression] = []
    for expression in expressions:
        is_dummy = len(expression.inputs) == 1 and setting.columns[min(expression.inputs)].levels > 0
        if is_dummy or expression.inputs & setting.incomplete:
            taken += [variable(j) for j in sorted(expression.inputs)]
        elif expression.inputs:
            taken.append(expression)
    return list(dict.fromkeys(taken))


def _union(sets: list[frozenset[int]], chosen: Flags) -> set[int]:
    return {member for j in np.flatnonzero(chosen) for member in sets[j]}


@dataclass(frozen=True)
class Draws:
    """`culprit` and `adjusted` are those of the last replication; see the kernels' `Imputations`."""

    cells: Floats  # (replications, m, room)
    status: Integers
    culprit: int
    adjusted: Flags


class ImputationModel:
    """An imputer and predictors for each column, all keyed by position.

    By default a column is predicted from all others, and from the analyses' further terms.
    """

    def __init__(
        self,
        setting: Setting,
        imputers: Mapping[int, str],
        predictors: Mapping[int, Collection[Expression]],
        selection: Mapping[int, Collection[Expression]],
        delta: Mapping[int, float],
        donors: int,
    ) -> None:
        columns, p = setting.columns, len(setting.columns)
        plain = [variable(j) for j in range(p)]
        terms = as_inputs((term for a in setting.analyses for term in a.x.expressions), setting)
        named = [e for chosen in (*predictors.values(), *selection.values()) for e in chosen]
        inputs = list(dict.fromkeys([*plain, *terms, *named]))
        for expression in inputs[p:]:
            for j in expression.inputs & setting.incomplete:
                raise InputError(
                    f"a predictor that is an expression needs complete columns, and {columns[j].name} is not"
                )
        self.inputs, self.derived = inputs, Design(inputs[p:])
        self.imputers = [imputers.get(j, default_imputer(column)) for j, column in enumerate(columns)]
        for j, column in enumerate(columns):
            _check_imputer(self.imputers[j], column, delta.get(j, 0.0))

        def matrix(chosen: Mapping[int, Collection[Expression]]) -> Flags:
            flags = np.zeros((len(inputs), len(inputs)), bool)
            flags[:p, : len({*plain, *terms})] = True
            for j, expressions in chosen.items():
                flags[j] = False
                flags[j, [position[expression] for expression in expressions]] = True
            np.fill_diagonal(flags, False)
            return flags

        position, extra = {expression: j for j, expression in enumerate(inputs)}, len(inputs) - p
        self.plan = Plan(
            np.array([IMPUTERS.get(name, REGRESSION) for name in self.imputers] + [PMM] * extra, np.int64),
            np.array([column.levels for column in columns] + [0] * extra, np.int64),
            matrix(predictors),
            matrix(selection),
            np.array([delta.get(j, 0.0) for j in range(len(inputs))], np.float64),
            donors,
        )
        plan, sources = self.plan, [expression.inputs for expression in inputs]
        self.lacks_exclusion = any(
            _union(sources, plan.selection[j]) <= _union(sources, plan.predictors[j])
            for j in setting.incomplete
            if plan.imputers[j] == HECKMAN
        )

    def without(self, stand_ins: Mapping[int, Collection[int]]) -> "ImputationModel":
        """A copy in which these columns predict nothing; their stand-ins take their places."""
        other = copy.copy(self)
        other.plan = copy.deepcopy(self.plan)
        for flags in (other.plan.predictors, other.plan.selection):
            for j, members in stand_ins.items():
                flags[:, list(members)] |= flags[:, [j]]
            flags[:, list(stand_ins)] = False
            np.fill_diagonal(flags, False)
        return other

    def draw(
        self, rng: Generator, batch: Batch, m: int, iterations: int, trace: Floats | None = None
    ) -> Draws:
        """m imputations of each replication.

        `trace` (m, iterations, columns, 2) takes the mean and SD of the cells after each sweep.
        """
        values, observed = batch.values, batch.observed
        if self.derived.expressions:
            derived = self.derived(values)
            if not np.isfinite(derived).all():
                raise InputError(
                    "a term of the model is not finite in some rows, such as the log of a value below 0"
                )
            values = np.concatenate([values, derived], axis=1)
            observed = np.concatenate([observed, np.ones(derived.shape, bool)], axis=1)
        cells = np.empty((len(batch), m, most_missing(batch)))
        trace = np.empty((m, iterations, 0, 2)) if trace is None else trace
        return Draws(cells, *impute_batch(rng, values, observed, self.plan, iterations, cells, trace))


def most_missing(batch: Batch) -> int:
    return batch.observed[0].size - int(min(map(np.count_nonzero, batch.observed)))


def by_position(named: Mapping[str, object], columns: tuple[Column, ...]) -> dict[int, Any]:
    return {locate(name, columns): value for name, value in named.items()}
