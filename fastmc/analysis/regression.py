"""An analysis that is a formula and a family, fitted in compiled code."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.fits import Fits, pool_fits, set_variances
from fastmc.analysis.imputations import Imputations
from fastmc.core.batch import Batch
from fastmc.core.columns import Column, kind_name, locate
from fastmc.core.functions import Failure, compiling
from fastmc.errors import InputError, unknown
from fastmc.formulas.expressions import Design, Expression, indicator, translate, variable
from fastmc.formulas.formula import read_predictors, split_formula
from fastmc.formulas.syntax import Node, parse
from fastmc_kernels import FAMILIES, GAUSSIAN, Family, Kind
from fastmc_kernels.batches import analyse_batch, full_rank_batch
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.families.family import FIT

DEFAULT_FAMILY = FAMILIES.records[GAUSSIAN]


def find_family(given: object) -> Family:
    if isinstance(given, Family):
        return given
    if not isinstance(given, str) or given not in FAMILIES.named:
        raise unknown("family", given, FAMILIES.named)
    return FAMILIES.named[given]


def outcome_parts(left: Node, family: Family) -> tuple[Node, ...]:
    """The left side of a formula, as one expression for each column of the family's outcome."""
    if not family.wrapper:
        return (left,)
    if left.kind != "call" or left.value != family.wrapper or len(left.parts) != len(family.outcome):
        example = ", ".join(f"y{i + 1}" for i in range(len(family.outcome)))
        raise InputError(f"the family {family.name} needs an outcome such as {family.wrapper}({example})")
    return left.parts


def _read_outcome(node: Node, kinds: Kind, family: Family, columns: Sequence[Column]) -> Expression:
    if node.kind == "name":
        j = locate(node.value, columns)
        if columns[j].coded and columns[j].levels == 2 and Kind.BINARY in kinds:
            # Labels that are numbers count as those numbers, where the family can take them.
            as_number = translate(node, columns)
            if as_number.kind(columns) in kinds:
                return as_number
        if columns[j].kind in kinds:
            return variable(j)
        if (
            len(columns[j].labels) == 2 and Kind.BINARY in kinds
        ):  # two numbers, of which the later is the event
            return indicator(j, columns[j], 1)
    expression = translate(node, columns)
    if expression.kind(columns) not in kinds:
        suitable = [
            name for name, other in FAMILIES.named.items() if expression.kind(columns) in other.outcome[0]
        ]
        raise InputError(
            f"the family {family.name} needs a {kind_name(kinds)} outcome, and {node.source} is not one; "
            f"use {' or '.join(suitable)}"
        )
    return expression


class Regression(Analysis):
    """`outcome_column` is the outcome's position, if that is one plain column.

    `factors` are the numeric columns that the model takes as labels.
    """

    def __init__(
        self, formula: str, family: Family, columns: Sequence[Column], name: str | None = None
    ) -> None:
        left, right = split_formula(formula)
        parts = outcome_parts(parse(left), family)
        pairs = zip(parts, family.outcome, strict=True)
        self.formula, self.family, self.outcome_text = formula, family, left
        self.y = Design(_read_outcome(part, kinds, family, columns) for part, kinds in pairs)
        self.predictors = read_predictors(right, columns, self.y.inputs, family.intercept)
        self.x = self.predictors.design
        if set(self.y.expressions) & set(self.x.expressions):
            raise InputError(f"{left} is on both sides of {formula!r}")
        is_plain = len(parts) == 1 and parts[0].kind == "name"
        self.outcome_column = min(self.y.inputs) if is_plain else None
        self.transforms_outcome = any(part.kind != "name" for part in parts)
        self.has_binary_outcome = family.outcome == (Kind.BINARY,)
        self.factors = self.predictors.factors
        if is_plain and self.has_binary_outcome:
            self.factors |= self.y.inputs
        labels = () if self.outcome_column is None else columns[self.outcome_column].labels
        self._extra = tuple(family.extra_parameters(labels))
        super().__init__(formula, self.predictors.names + self._extra, self.x.inputs | self.y.inputs, name)
        if self.runs_user_code:
            with compiling(f"the family {family.name}"):
                FIT.load(FAMILIES.number(family))

    @property
    def identity(self) -> str:
        return repr((self.formula, FAMILIES.number(self.family)))

    @property
    def runs_user_code(self) -> bool:
        return not FAMILIES.is_built_in(self.family)

    def with_family(self, family: Family) -> "Regression":
        """The same outcome and terms, fitted in another way."""
        other = copy.copy(self)
        other.family = family
        return other

    def _fit(self, batch: Batch, left: Flags, keep: Flags, imputed: Floats, status: Integers) -> Fits:
        family, n_used = FAMILIES.number(self.family), keep.sum(axis=1)
        FIT.load(family)
        estimates, variances, covariance = analyse_batch(
            batch.values,
            left,
            keep,
            imputed,
            self.x.program,
            self.y.program,
            family,
            len(self._extra),
            status,
        )
        terms = len(self.terms)
        if len(estimates) > 1:
            df_complete = float(max(keep.shape[1] - terms, 1))
            return pool_fits(estimates, variances, covariance, df_complete, status, n_used)
        df = np.asarray(self.family.df(n_used, terms), np.float64)[:, None].repeat(terms, axis=1)
        set_variances(covariance, variances[0])
        return Fits(estimates[0], covariance, df, status, n_used)

    def complete_rows_suffice(self, batch: Batch) -> Flags:
        """For each replication, whether its complete rows alone give the design full rank."""
        return full_rank_batch(batch.values, batch.observed, batch.complete_rows(self.inputs), self.x.program)

    def _guarded(self, replications: int, fit: Callable[[slice], Fits]) -> Fits:
        """A user's family may raise, which must fail only its own replication."""
        if not self.runs_user_code:
            return fit(slice(None))
        parts = []
        for r in range(replications):
            try:
                parts.append(fit(slice(r, r + 1)))
            except Exception as error:
                failure = Failure.of(error, f"the family {self.family.name}")
                parts.append(Fits.failed(len(self.terms), failure=failure))
        return Fits.joined(parts)

    def fit_rows(self, batch: Batch, keep: Flags) -> Fits:
        nothing, status = np.empty((len(batch), 1, 0)), np.zeros(len(batch), np.int64)
        return self._guarded(
            len(batch), lambda r: self._fit(batch[r], batch.observed[r], keep[r], nothing[r], status[r])
        )

    def fit_imputed(self, imputations: Imputations) -> Fits:
        batch, left, values = imputations.batch, imputations.left, imputations.values
        every_row, status = batch.complete_rows([]), imputations.status.copy()
        return self._guarded(
            len(batch), lambda r: self._fit(batch[r], left[r], every_row[r], values[r], status[r])
        )
