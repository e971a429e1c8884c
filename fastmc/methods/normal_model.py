"""What the methods share that take the incomplete columns as multivariate normal."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression, indicator, variable
from fastmc.formulas.rewriting import is_linear
from fastmc.methods.method import Setting
from fastmc_kernels import NOT_CONVERGED, OK, SINGULAR, TOO_FEW_ROWS
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.normal.coordinates import AT_FAULT, DETERMINED, LEFT_OUT

Named = tuple[str, Expression]

_MOST_SKEWNESS, _MOST_KURTOSIS = 1.0, 3.0
_NO_MAXIMUM = (
    "the normal model has no proper maximum: some of its columns are collinear, or too seldom observed "
    "together for their number; name fewer auxiliary columns, or use mice"
)


def is_dummy(expression: Expression, columns: Sequence[Column]) -> bool:
    if len(expression.inputs) != 1:
        return False
    (j,) = expression.inputs
    return any(expression == indicator(j, columns[j], level) for level in range(len(columns[j].labels)))


def refuse_non_linear(terms: Iterable[Named], setting: Setting) -> None:
    for name, term in terms:
        incomplete = sorted(term.inputs & setting.incomplete)
        if incomplete and not is_linear(term) and not is_dummy(term, setting.columns):
            raise InputError(
                f"{name} is not linear in the incomplete column {setting.columns[incomplete[0]].name!r}, "
                "so a normal model would bias it; use mice"
            )


def as_numbers(positions: Iterable[int], columns: Sequence[Column]) -> list[Named]:
    """Each numeric column itself, and a categorical one's dummies."""
    named = []
    for j in sorted(positions):
        column = columns[j]
        if column.coded:
            levels = range(1, column.levels)
            named += [(f"{column.name}[{column.labels[i]}]", indicator(j, column, i)) for i in levels]
        else:
            named.append((column.name, variable(j)))
    return named


def labels_note(setting: Setting, treatment: str) -> tuple[str, ...]:
    """On the analyses' incomplete columns that are not normal by any stretch."""
    factors = frozenset().union(*(analysis.factors for analysis in setting.regressions))
    incomplete = sorted(setting.analysed & setting.incomplete)
    names = [setting.columns[j].name for j in incomplete if setting.columns[j].levels or j in factors]
    if not names:
        return ()
    return (
        f"{quoted(names)}: the 0/1 values are {treatment}, which is approximate unless they are missing "
        "completely at random; mice models them as categories",
    )


def _derived_note(setting: Setting) -> tuple[str, ...]:
    """On the predictors that would be refused if they were written out, and which a study may mean to try."""
    names = [
        setting.columns[j].name
        for analysis in setting.regressions
        for j, expression in analysis.definitions.written_out().items()
        if j in analysis.covariates and expression.inputs & setting.incomplete and not is_linear(expression)
    ]
    if not names:
        return ()
    return (
        f"{quoted(dict.fromkeys(names))}: derived from an incomplete column and not linear in it, but taken "
        "as just another normal variable, which is biased under MAR; mice with derived computes it",
    )


def _is_far_from_normal(values: Floats) -> bool:
    """Whether the skewness or the kurtosis is large, and beyond chance."""
    n, sd = len(values), values.std()
    if not sd > 0:
        return False
    scores = (values - values.mean()) / sd
    skewness, kurtosis = abs((scores**3).mean()), (scores**4).mean() - 3
    return bool(
        skewness > max(_MOST_SKEWNESS, 4 * (6 / n) ** 0.5)
        or kurtosis > max(_MOST_KURTOSIS, 4 * (24 / n) ** 0.5)
    )


def shape_note(setting: Setting, batch: Batch, r: int) -> list[str]:
    """On the incomplete covariates that are far from normal. The outcome's shape does little harm."""
    covariates = frozenset().union(*(analysis.x.inputs for analysis in setting.regressions))
    names = [
        setting.columns[j].name
        for j in sorted(covariates & setting.incomplete)
        if not setting.columns[j].levels and _is_far_from_normal(batch.values[r, j, batch.observed[r, j]])
    ]
    if not names:
        return []
    return [
        f"{quoted(names)}: incomplete, and too skewed or heavy-tailed for a normal model, which can bias "
        "the slopes and understate their standard errors; compare with ipw and mice"
    ]


class NormalVariables:
    """The first `needed` are those of the analysis. An auxiliary one that repeats another is skipped."""

    def __init__(self, needed: Sequence[Named], auxiliary: Iterable[Named], setting: Setting) -> None:
        known = {term for _, term in needed}
        further = {term: name for name, term in auxiliary if term not in known}
        self.needed, self.auxiliary = len(needed), list(further.values())
        self.names = [name for name, _ in needed] + self.auxiliary
        self._design = Design([*(term for _, term in needed), *further])
        self._holes = [term.inputs & setting.incomplete for term in self._design.expressions]
        self.incomplete = sum(map(bool, self._holes))
        self._on_derived = _derived_note(setting)

    def __call__(self, batch: Batch) -> tuple[Floats, Flags]:
        """The values, and where they are observed, as (replications, variables, rows)."""
        values = self._design(batch.values)
        observed = np.ones(values.shape, bool)
        for v, columns in enumerate(self._holes):
            for j in columns:
                observed[:, v] &= batch.observed[:, j]
        return values, observed

    def notes(self, roles: Integers, status: Integers) -> dict[int, list[str]]:
        """By replication: what the kernel decided, and why it failed."""
        unusual = np.flatnonzero(roles.any(axis=1) | (status != OK) | bool(self._on_derived)).tolist()
        return {r: self._explain(roles[r, : len(self.names)], int(status[r])) for r in unusual}

    def _explain(self, roles: Integers, status: int) -> list[str]:
        names: Mapping[int, str] = {
            role: quoted(self.names[v] for v in np.flatnonzero(roles == role)) for role in set(roles.tolist())
        }
        notes = list(self._on_derived)
        if AT_FAULT in names and status == TOO_FEW_ROWS:
            notes.append(f"{names[AT_FAULT]} is observed in too few rows for a model with so many columns")
        elif AT_FAULT in names:
            notes.append(
                f"the data cannot relate {names[AT_FAULT]}: they are never observed together, "
                "or one is constant or collinear wherever the other is observed"
            )
        elif status in (SINGULAR, NOT_CONVERGED):
            notes.append(_NO_MAXIMUM)
        if LEFT_OUT in names:
            notes.append(
                f"left out of the normal model, as the data cannot tell their part: {names[LEFT_OUT]}"
            )
        if DETERMINED in names:
            notes.append(f"taken as exact linear functions of the complete columns: {names[DETERMINED]}")
        return notes

    def helpers_note(self) -> list[str]:
        if not self.auxiliary:
            return []
        return [f"auxiliary columns of the normal model: {quoted(self.auxiliary, 50)}"]
