"""An entry of a study's analyses: what is estimated, and what it is judged against."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.definitions import Definitions
from fastmc.analysis.fits import CONFIDENCE, Fits
from fastmc.analysis.function import FunctionAnalysis
from fastmc.analysis.regression import Regression, default_family, find_family
from fastmc.analysis.sampling import Sampling
from fastmc.core.batch import Batch
from fastmc.core.columns import Column, locate
from fastmc.core.functions import Factors
from fastmc.core.options import Names, Options, at
from fastmc.errors import InputError, unknown
from fastmc.formulas.expressions import Design, Expression
from fastmc.formulas.rewriting import substitute
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler
from fastmc.populations.population import Population
from fastmc.study.estimands import EstimandOptions, with_estimand_truths
from fastmc.study.truth import (
    COMPLETE_DATA,
    LARGE_SAMPLE,
    TrueValues,
    exact_truth,
    large_sample_truth,
    stated_truth,
)
from fastmc_kernels import SINGULAR

Truth = Callable[[], TrueValues] | None  # None stands for each replication's complete-data estimate


class _StatedTruth(Options):
    truth: dict[str, float]


class _FormulaOptions(Sampling, EstimandOptions):
    formula: str
    family: Any = None
    name: str | None = None
    truth: Any = None

    def build(self, columns: Sequence[Column], factors: Factors) -> Analysis:
        family = find_family(self.family or default_family(self.formula))
        return Regression(self.formula, family, columns, self.name, self)


class _FunctionOptions(EstimandOptions):
    """`columns` are those that the function gets, and that listwise deletion goes by."""

    function: Callable[..., Any]
    truth: Any
    terms: Names | None = None
    columns: Names | None = None
    name: str | None = None

    def build(self, columns: Sequence[Column], factors: Factors) -> Analysis:
        terms = self.terms or (tuple(self.truth) if isinstance(self.truth, Mapping) else ())
        if not terms or len(set(terms)) < len(terms):
            raise InputError(
                'name each term to keep once: in a table of true values, as in truth = {"x": 0.5}, '
                "or in terms"
            )
        with at("columns"):
            inputs = [locate(name, columns) for name in self.columns] if self.columns else range(len(columns))
        return FunctionAnalysis(self.function, factors, terms, frozenset(inputs), self.name)


def _truth(
    options: _FormulaOptions | _FunctionOptions,
    population: Population,
    analysis: Analysis,
    known: dict[str, TrueValues],
) -> Truth:
    def remembered(compute: Callable[[Population, str], TrueValues], *key: object) -> Truth:
        sampled = population.for_large_samples()
        text = repr((sampled.identity, analysis.identity, options.estimands_identity, *key))
        return lambda: known[text] if text in known else known.setdefault(text, compute(sampled, text))

    stated, of_estimands = options.truth, {}
    if stated == COMPLETE_DATA:
        return None
    if stated == LARGE_SAMPLE:
        return remembered(lambda sampled, text: large_sample_truth(sampled, analysis, (id(known), text)))
    if isinstance(stated, str) or (stated is None and not isinstance(analysis, Regression)):
        raise unknown("truth", stated, [COMPLETE_DATA, LARGE_SAMPLE, "a table of terms and values"])
    table = {} if stated is None else dict(_StatedTruth.read({"truth": stated}).truth)
    for name in (name for estimand in analysis.estimands for name in estimand.names if name in table):
        of_estimands[name] = table.pop(name)
    if isinstance(analysis, Regression) and (stated is None or (of_estimands and not table)):
        values = exact_truth(population, analysis)
    else:
        with at("truth"):
            values = stated_truth(table, analysis)
    if not analysis.estimands:
        return lambda: TrueValues(values)
    return remembered(
        lambda sampled, _: with_estimand_truths(values, of_estimands, sampled, analysis),
        values.tolist(),
        of_estimands,
    )


def _definitions(population: Population) -> Definitions:
    """A column with a hidden random part, as a mediator has, is to the analyst a column like any other."""
    stated, hidden = dict[int, Expression](), dict[int, Expression]()
    for j, source in enumerate(population.sources):
        if source.definition is not None:
            expression = substitute(source.definition, hidden)
            if j not in population.shown:
                hidden[j] = expression
            elif expression.inputs and expression.inputs <= set(population.shown):
                stated[j] = expression
    return Definitions.of(stated, population.generated, population.columns)


def read_analysis(
    entry: Any,
    factors: Factors,
    population: Population,
    earlier: Sequence[Analysis],
    known: dict[str, TrueValues],
) -> tuple[Analysis, Truth]:
    """`known` keeps the true values that take long to compute."""
    if callable(entry):
        raise InputError('a function needs its true values, as in {"function": mine, "truth": {"x": 0.5}}')
    is_function = isinstance(entry, Mapping) and "function" in entry
    options = _FunctionOptions.read(entry) if is_function else _FormulaOptions.read(entry)
    analysis = options.build(population.columns, factors)
    if isinstance(analysis, Regression):
        analysis.definitions = _definitions(population)
    options.add_to(analysis, population.columns)
    if any(set(analysis.reported) & set(other.reported) for other in earlier):
        raise InputError('its terms repeat those of an earlier analysis; tell them apart with name = "..."')
    return analysis, _truth(options, population, analysis, known)


def _not_negative(analysis: Analysis) -> dict[str, Expression]:
    if not isinstance(analysis, Regression):
        return {}
    parts = {"a weight": analysis.weights} if analysis.weights else {}
    if analysis.family.not_negative and analysis.family.has_event:  # counts are so by their kind
        parts["a time"] = analysis.y.expressions[0]
    return parts


def _fail_negative(fits: Fits, parts: Mapping[str, Expression], batch: Batch) -> Fits:
    """What is an error on a user's table fails its replication here, though a fit might go through."""
    for what, expression in parts.items():
        for r in np.flatnonzero((Design([expression])(batch.values) < 0).any(axis=(1, 2))).tolist():
            fits.withhold(r, np.ones(fits.estimate.shape[1], bool), SINGULAR, f"{what} is negative")
    return fits


def reporting(handler: Handler, analyses: Sequence[Analysis]) -> Handler:
    """A method fits coefficients alone. Estimands and other levels follow from those, whatever the method."""
    signs = [_not_negative(analysis) for analysis in analyses]
    if not any(signs) and not any(
        one.estimands or one.components or one.level != CONFIDENCE for one in analyses
    ):
        return handler

    def fit(execution: Execution, batch: Batch) -> list[Fits]:
        results = zip(analyses, handler.fit(execution, batch), signs, strict=True)
        return [
            analysis.report(_fail_negative(fits, parts, batch), batch) for analysis, fits, parts in results
        ]

    levels = [
        f"the intervals of {analysis.title} are at {100 * analysis.level:g}%, which is their nominal coverage"
        for analysis in analyses
        if analysis.level != CONFIDENCE
    ]
    return dataclasses.replace(handler, fit=fit, notes=(*handler.notes, *levels))
