"""Methods that fill in the missing values."""

import dataclasses
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fastmc.analysis.fits import Fits
from fastmc.core.batch import Batch, locate
from fastmc.core.options import at
from fastmc.errors import InputError
from fastmc.formulas.expressions import Expression
from fastmc.formulas.formula import read_predictors
from fastmc.methods.method import Handler, Method, Setting
from fastmc.methods.mi.model import (
    DETERMINISTIC,
    ImputationModel,
    as_inputs,
    by_position,
    check_imputer_names,
    read_inputs,
)
from fastmc_kernels.compiler.jit import Generator

NO_EXCLUSION = (
    "the selection equation holds no variable beyond the outcome equation, "
    "so the result rests on normality alone"
)
_MOST_CELLS = 2**24  # imputed values held at once, unless one replication needs more

Equations = tuple[dict[int, str], dict[int, list[Expression]], dict[int, list[Expression]]]
Iterations = Annotated[int, Field(ge=1, le=10_000)]


def _impute_and_fit(
    model: ImputationModel, setting: Setting, m: int, iterations: int, rng: Generator, batch: Batch
) -> list[Fits]:
    """All analyses share one set of imputations."""
    half = len(batch) // 2
    if half and m * (batch.observed.size - np.count_nonzero(batch.observed)) > _MOST_CELLS:
        halves = [
            _impute_and_fit(model, setting, m, iterations, rng, part) for part in (batch[:half], batch[half:])
        ]
        return [Fits.joined(parts) for parts in zip(*halves, strict=True)]
    draws = model.draw(rng, batch, m, iterations)
    return [analysis.fit_imputed(batch, draws.cells, draws.status) for analysis in setting.analyses]


class Mice(Method):
    """Multiple imputation by chained equations."""

    m: Annotated[int, Field(ge=2, le=10_000)] = 20
    iterations: Iterations = 5
    donors: Annotated[int, Field(ge=1, le=2**30)] = 5
    imputers: dict[str, str] = Field(default_factory=dict)
    predictors: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    delta: dict[str, float] = Field(default_factory=dict)
    interval: Literal["t", "normal"] = "t"

    def equations(self, setting: Setting) -> Equations:
        """The imputers, predictors and selection equations that differ from the defaults."""
        with at("imputers"):
            check_imputer_names(self.imputers)
            imputers = by_position(self.imputers, setting.columns)
        with at("predictors"):
            named = by_position(self.predictors, setting.columns)
            return imputers, {j: read_inputs(texts, setting.columns) for j, texts in named.items()}, {}

    def model(self, setting: Setting) -> ImputationModel:
        with at("delta"):
            delta = by_position(self.delta, setting.columns)
            for j in delta.keys() - setting.incomplete:
                raise InputError(f"{setting.columns[j].name} has no missing values to shift")
        return ImputationModel(setting, *self.equations(setting), delta, self.donors)

    def bind(self, setting: Setting) -> Handler:
        model = self.model(setting)

        def fit(rng: Generator, batch: Batch) -> list[Fits]:
            fits = _impute_and_fit(model, setting, self.m, self.iterations, rng, batch)
            if self.interval == "t":
                return fits
            return [dataclasses.replace(one, df=np.full(one.df.shape, np.inf)) for one in fits]

        return Handler(fit, (NO_EXCLUSION,) if model.lacks_exclusion else ())


class Heckman(Mice):
    """Chained equations in which the outcome is imputed from a selection model.

    Its own equation is the analysis's, unless `predictors` names another.
    """

    outcome: str | None = None
    selection: str | None = None

    def equations(self, setting: Setting) -> Equations:
        imputers, predictors, selection = super().equations(setting)
        j = self._outcome(setting)
        imputers[j] = "heckman"
        terms = [term for a in setting.analyses if a.outcome.column == j for term in a.x.expressions]
        if terms:
            predictors.setdefault(j, as_inputs(terms, setting))
        if self.selection is not None:
            with at("selection"):
                design = read_predictors(self.selection, setting.columns, frozenset([j])).design
                if j in design.inputs:
                    raise InputError("it cannot hold the outcome itself")
            selection[j] = as_inputs(design.expressions, setting)
        return imputers, predictors, selection

    def _outcome(self, setting: Setting) -> int:
        if self.outcome is not None:
            return locate(self.outcome, setting.columns)
        outcome, *others = {analysis.outcome.column for analysis in setting.analyses}
        if outcome is None or others:
            raise InputError('the analyses have no single column as outcome; name it with outcome = "y"')
        return outcome


def _single_imputation(setting: Setting, predictors: dict[int, list[Expression]], iterations: int) -> Handler:
    imputers = dict.fromkeys(setting.incomplete, DETERMINISTIC)
    model = ImputationModel(setting, imputers, predictors, {}, {}, donors=1)
    return Handler(lambda rng, batch: _impute_and_fit(model, setting, 1, iterations, rng, batch))


class Mean(Method):
    """Fill in the observed mean."""

    def bind(self, setting: Setting) -> Handler:
        return _single_imputation(setting, {j: [] for j in setting.incomplete}, iterations=1)


class Regression(Method):
    """Fill in the least-squares prediction from the other columns, in sweeps if several are incomplete."""

    iterations: Iterations = 20

    def bind(self, setting: Setting) -> Handler:
        return _single_imputation(setting, {}, self.iterations)
