"""The values that estimates are judged against."""

from collections.abc import Mapping

import numpy as np

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.errors import InputError, RunError, unknown
from fastmc.formulas.expressions import Expression
from fastmc.populations.population import Population
from fastmc_kernels import BOUNDARY, STATUS_NAMES
from fastmc_kernels.compiler.jit import Floats

COMPLETE_DATA, LARGE_SAMPLE = "complete-data", "large-sample"
_LARGE_SAMPLES, _LARGE_SAMPLE_ROWS = 10, 1_000_000
_MOST_VALUES_AT_ONCE = 20_000_000


def _ancestors(population: Population, columns: frozenset[int]) -> set[int]:
    found = set(columns)
    for j in reversed(range(len(population.columns))):
        if j in found:
            found |= population.sources[j].inputs
    return found


def _mean(population: Population, expression: Expression) -> float:
    """NaN where no closed form is at hand."""
    j = expression.column
    if j is None:
        return np.nan
    source = population.sources[j]
    if source.family and source.family.least_squares and source.predictor:
        slopes = source.predictor.slopes.items()
        return source.predictor.intercept + sum(slope * _mean(population, term) for term, slope in slopes)
    return source.means.get(population.columns[j].name, np.nan)


def _generating_coefficients(population: Population, analysis: Regression) -> Floats | None:
    """The outcome's own coefficients, if the analysis holds its model and nothing caused by it."""
    j, terms = analysis.outcome_column, analysis.x.expressions
    if j is None:
        return None
    source = population.sources[j]
    if (
        source.predictor
        and source.family == analysis.family
        and j not in _ancestors(population, analysis.x.inputs)
    ):
        coefficients = {Expression(): source.predictor.intercept} | source.predictor.slopes
        if all(term in terms or value == 0 for term, value in coefficients.items()):
            return np.array([coefficients.get(term, 0.0) for term in terms])
    mean = _mean(population, analysis.y.expressions[0])
    is_mean = analysis.family.least_squares and terms == (Expression(),)
    return np.array([mean]) if is_mean and np.isfinite(mean) else None


def _loadings(population: Population, j: int | None) -> Floats:
    """A column less its mean, as weights on uncorrelated errors of variance 1; NaN if it is not so simple."""
    weights = np.zeros(len(population.columns))
    source = None if j is None else population.sources[j]
    if j is None or source is None or source.spread is None:
        return weights + np.nan
    first = population.columns.index(source.columns[0])
    weights[first : first + len(source.columns)] = source.spread[j - first]
    slopes = source.predictor.slopes if source.predictor else {}
    return weights + sum(slope * _loadings(population, term.column) for term, slope in slopes.items())


def _projection(population: Population, analysis: Regression) -> Floats | None:
    """The least-squares coefficients, where the variables' means and covariances are known."""
    moments = np.array(
        [
            [1.0, *np.zeros(len(population.columns))]
            if term == Expression()
            else [_mean(population, term), *_loadings(population, term.column)]
            for term in (*analysis.x.expressions, analysis.y.expressions[0])
        ]
    )
    if not analysis.family.least_squares or not np.isfinite(moments).all():
        return None
    coefficients = np.linalg.lstsq(moments[:-1].T, moments[-1], rcond=1e-300)[0]
    # A true zero must be exact, or relative measures would divide by rounding error.
    shares = np.abs(coefficients) * np.linalg.norm(moments[:-1], axis=1)
    return np.where(shares < 1e-13 * shares.sum(), 0.0, coefficients)


def _fit_whole(analysis: Analysis, batch: Batch, what: str) -> Floats:
    fits = analysis.fit_rows(batch, batch.complete_rows([]))
    if fits.status[0] > BOUNDARY:
        cause = fits.failures[0].message if fits.failures else STATUS_NAMES[fits.status[0]]
        raise InputError(f"the fit to {what}, which gives the true values, failed: {cause}")
    return fits.estimate[0]


def exact_truth(population: Population, analysis: Regression) -> Floats:
    """The population's coefficients, where they follow from its description."""
    if population.sources:
        source = population.sources[min(analysis.inputs, default=0)]
        members = [j for j, other in enumerate(population.sources) if other is source]
        if source.table is not None and analysis.inputs <= set(members):
            values = np.zeros((1, len(population.columns), source.table.shape[1]))
            values[0, members] = source.table
            return _fit_whole(analysis, Batch.complete(population.columns, values), "the whole file")
        for derive in (_generating_coefficients, _projection):
            coefficients = derive(population, analysis)
            if coefficients is not None:
                return coefficients
    example = ", ".join(f'"{term}" = ...' for term in analysis.coefficients[:4])
    raise InputError(
        f"the true coefficients of {analysis.formula!r} do not follow from the population; state them, as in "
        f'truth = {{ {example} }}, or set truth = "{LARGE_SAMPLE}" or "{COMPLETE_DATA}"'
    )


def stated_truth(stated: Mapping[str, float], analysis: Analysis) -> Floats:
    for term in stated:
        if term not in analysis.coefficients:
            raise unknown("term", term, analysis.coefficients)
    absent = [term for term in analysis.coefficients if term not in stated]
    if absent:
        raise InputError(f"it lacks the terms {absent}")
    return np.array([stated[term] for term in analysis.coefficients])


def large_sample_truth(population: Population, analysis: Analysis) -> Floats:
    """The mean of fits to ten million rows in all. The stream is fixed, whatever the study's seed."""
    rng, width = np.random.default_rng(0), max(len(population.columns), len(analysis.terms))
    size = min(_LARGE_SAMPLE_ROWS, _MOST_VALUES_AT_ONCE // width)
    estimates = []
    for _ in range(_LARGE_SAMPLES * _LARGE_SAMPLE_ROWS // size):
        parts, rows = [], 0
        while rows < size:
            try:
                drawn = population.draw(rng, -(-size // population.n))
            except Exception as error:
                raise RunError(f"drawing the large sample for the true values failed: {error!r}") from error
            parts.append(np.concatenate(drawn.values, axis=1))
            rows += parts[-1].shape[1]
        batch = Batch.complete(population.columns, np.concatenate(parts, axis=1)[None])
        estimates.append(_fit_whole(analysis, batch, "a large sample"))
    return np.mean(estimates, axis=0)
