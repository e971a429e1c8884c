"""An entry of a study's analyses: what is estimated, and what it is judged against."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.function import FunctionAnalysis
from fastmc.analysis.regression import Regression, default_family, find_family
from fastmc.analysis.sampling import Sampling
from fastmc.core.columns import Column, locate
from fastmc.core.functions import Factors
from fastmc.core.options import Names, Options, at
from fastmc.errors import InputError, unknown
from fastmc.populations.population import Population
from fastmc.study.truth import (
    COMPLETE_DATA,
    LARGE_SAMPLE,
    TrueValues,
    exact_truth,
    large_sample_truth,
    stated_truth,
)

Truth = Callable[[], TrueValues] | None  # None stands for each replication's complete-data estimate


class _StatedTruth(Options):
    truth: dict[str, float]


class _FormulaOptions(Sampling):
    formula: str
    family: Any = None
    name: str | None = None
    truth: Any = None

    def build(self, columns: Sequence[Column], factors: Factors) -> Analysis:
        family = find_family(self.family or default_family(self.formula))
        return Regression(self.formula, family, columns, self.name, self)


class _FunctionOptions(Options):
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


def _truth(stated: Any, population: Population, analysis: Analysis, known: dict[str, TrueValues]) -> Truth:
    if stated == COMPLETE_DATA:
        return None
    if stated == LARGE_SAMPLE:
        population = population.for_large_samples()
        key = repr((population.identity, analysis.identity))
        return lambda: (
            known[key] if key in known else known.setdefault(key, large_sample_truth(population, analysis))
        )
    if stated is None and isinstance(analysis, Regression):
        values = exact_truth(population, analysis)
    elif isinstance(stated, str | None):
        raise unknown("truth", stated, [COMPLETE_DATA, LARGE_SAMPLE, "a table of terms and values"])
    else:
        table = _StatedTruth.read({"truth": stated}).truth
        with at("truth"):
            values = stated_truth(table, analysis)
    return lambda: TrueValues(values)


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
    if any(set(analysis.terms) & set(other.terms) for other in earlier):
        raise InputError('its terms repeat those of an earlier analysis; tell them apart with name = "..."')
    return analysis, _truth(options.truth, population, analysis, known)
