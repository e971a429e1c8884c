"""One cell of a study, resolved to objects that work on arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fastmc.analysis.regression import Analysis
from fastmc.core.functions import wanted_factors
from fastmc.core.options import Options, at, read_kind
from fastmc.errors import InputError, unknown
from fastmc.methods import custom
from fastmc.methods.method import Handler, Setting
from fastmc.methods.registry import METHODS
from fastmc.missingness import mechanisms
from fastmc.missingness.mechanisms import MECHANISMS, Remover
from fastmc.populations.population import DescribedPopulation, FunctionPopulation, Population
from fastmc.study.grid import substitute
from fastmc.study.truth import COMPLETE_DATA, LARGE_SAMPLE, exact_truth, large_sample_truth, stated_truth
from fastmc_kernels.compiler.jit import Floats

# Replications that share a stream, by the largest data set (rows times columns) that gets so many.
_BLOCKS = ((5_000, 50), (100_000, 10))


class AnalysisOptions(Options):
    formula: str
    family: str = "gaussian"
    name: str | None = None
    truth: Any = None


@dataclass(frozen=True)
class Scenario:
    population: Population
    removers: tuple[Remover, ...]
    setting: Setting
    truths: tuple[Callable[[], Floats] | None, ...]  # per analysis; None: each replication's complete data
    handlers: Mapping[str, Handler]
    factors_used: frozenset[str]

    @property
    def compiled(self) -> bool:
        """Whether data are made without a user's function."""
        return bool(self.population.sources) and all(remover.compiled for remover in self.removers)

    @property
    def block(self) -> int:
        """It depends on the data alone, so that no choice of methods can move a stream."""
        size = self.population.n * len(self.population.columns)
        return next((block for largest, block in _BLOCKS if self.compiled and size <= largest), 1)

    @property
    def terms(self) -> list[str]:
        return [term for analysis in self.setting.analyses for term in analysis.terms]

    @property
    def sample_truth(self) -> list[str]:
        pairs = zip(self.setting.analyses, self.truths, strict=True)
        return [term for analysis, truth in pairs if truth is None for term in analysis.terms]


class _Resolver:
    """Fills in the parts of a study for one cell, and keeps track of the factors that they use."""

    def __init__(self, factors: Mapping[str, Any]) -> None:
        self.factors, self.used = factors, set[str]()

    def __call__(self, template: Any) -> Any:
        part = substitute(template, self.factors, self.used)
        if callable(part):
            self.used |= wanted_factors(part, self.factors).keys()
        return part


def _population(template: Any, resolve: _Resolver, read_table: Callable[[str], pd.DataFrame]) -> Population:
    with at("population"):
        entries = resolve(template)
        if not (callable(entries) or isinstance(entries, Mapping)):
            raise InputError(f"must be a table of columns, not {entries!r}")
    return (
        FunctionPopulation(entries, resolve.factors)
        if callable(entries)
        else DescribedPopulation(entries, read_table)
    )


def _remover(template: Any, resolve: _Resolver, population: Population) -> Remover:
    entry = resolve(template)
    if callable(entry):
        return mechanisms.bind_function(entry, resolve.factors, population.columns)
    with_errors = frozenset(source.columns[0].name for source in population.sources if source.has_error)
    return read_kind(MECHANISMS, entry, "type", "logistic").bind(population.columns, with_errors)


class _StatedTruth(Options):
    truth: dict[str, float]


def _truth(
    stated: Any, population: Population, analysis: Analysis, known: dict[str, Floats]
) -> Callable[[], Floats] | None:
    if stated == COMPLETE_DATA:
        return None
    if stated == LARGE_SAMPLE:
        key = repr((population.identity, analysis.formula, analysis.family))
        return lambda: (
            known[key] if key in known else known.setdefault(key, large_sample_truth(population, analysis))
        )
    if stated is None:
        values = exact_truth(population, analysis)
    elif isinstance(stated, str):
        raise unknown("truth", stated, [COMPLETE_DATA, LARGE_SAMPLE, "a table of terms and values"])
    else:
        table = _StatedTruth.read({"truth": stated}).truth
        with at("truth"):
            values = stated_truth(table, analysis)
    return lambda: values


def _handler(label: str, template: Any, resolve: _Resolver, setting: Setting) -> Handler:
    entry = resolve(template)
    if callable(entry):
        return custom.bind_function(entry, resolve.factors, setting)
    if isinstance(entry, Mapping) and "method" not in entry and label not in METHODS:
        raise InputError(f'{unknown("method", label, METHODS)}; or keep the label and add method = "mice"')
    return read_kind(METHODS, entry, "method", label).bind(setting)


def resolve_cell(
    parts: Mapping[str, Any],
    factors: Mapping[str, Any],
    read_table: Callable[[str], pd.DataFrame],
    known_truths: dict[str, Floats],
) -> Scenario:
    """`parts` holds the study's population, missing, analysis and methods."""
    resolve = _Resolver(factors)
    population = _population(parts["population"], resolve, read_table)
    removers, analyses, truths, handlers = [], [], [], {}
    for i, template in enumerate(parts["missing"]):
        with at(f"missing[{i}]"):
            removers.append(_remover(template, resolve, population))
    for i, template in enumerate(parts["analysis"]):
        with at(f"analysis[{i}]"):
            options = AnalysisOptions.read(resolve(template))
            analyses.append(Analysis(options.formula, options.family, population.columns, options.name))
            if any(set(analyses[-1].terms) & set(other.terms) for other in analyses[:-1]):
                raise InputError(
                    'its terms repeat those of an earlier analysis; tell them apart with name = "..."'
                )
            truths.append(_truth(options.truth, population, analyses[-1], known_truths))
    incomplete = frozenset(j for remover in removers for j in remover.targets)
    setting = Setting(population.columns, incomplete, tuple(analyses))
    for label, template in parts["methods"].items():
        with at(f"methods.{label}"):
            handlers[label] = _handler(label, template, resolve, setting)
    return Scenario(population, tuple(removers), setting, tuple(truths), handlers, frozenset(resolve.used))
