"""The values that estimates are judged against."""

from collections.abc import Mapping

import numpy as np

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.errors import InputError, RunError, unknown
from fastmc.formulas.expressions import Expression, variable
from fastmc.populations.population import Population
from fastmc.populations.source import Source
from fastmc.study.moments import Moments, UnknownMomentsError, add_up, ancestors
from fastmc_kernels import BOUNDARY, STATUS_NAMES
from fastmc_kernels.compiler.jit import Floats, Generator

COMPLETE_DATA, LARGE_SAMPLE = "complete-data", "large-sample"
_LARGE_SAMPLES, _LARGE_SAMPLE_ROWS = 10, 1_000_000
_MOST_VALUES_AT_ONCE = 20_000_000
_ZERO_MISSED = 0.001  # the chance that a large sample takes a true zero for something else


def _averaged_out(source: Source, name: str) -> dict[Expression, float] | None:
    """A column's mean given all earlier ones, where that is linear in known terms."""
    if source.family and source.family.least_squares and source.predictor:
        return source.predictor.coefficients
    return {Expression(): source.means[name]} if name in source.means else None


def _generating_coefficients(population: Population, analysis: Regression) -> Floats | None:
    """The coefficients, if the analysis holds the outcome's model and nothing caused by it.

    In a linear analysis, columns that cause none of its terms are first replaced by their own models.
    """
    terms, j = analysis.x.expressions, analysis.y.expressions[0].column
    causes = ancestors(population, analysis.x.inputs)
    if j is None or j in causes:
        return None
    source = population.sources[j]
    if analysis.family.least_squares:
        coefficients = {variable(j): 1.0}
        for k in reversed(range(j + 1)):
            if variable(k) in coefficients and k not in causes:
                model = _averaged_out(population.sources[k], population.columns[k].name)
                if model is None:
                    return None
                slope = coefficients.pop(variable(k))
                coefficients = add_up([*coefficients.items(), *((t, slope * b) for t, b in model.items())])
    elif source.predictor and source.family == analysis.family:
        coefficients = add_up(source.predictor.coefficients.items())
    else:
        return None
    if not coefficients.keys() <= set(terms):
        return None
    return np.array([coefficients.get(term, 0.0) for term in terms])


def _projection(population: Population, analysis: Regression) -> Floats | None:
    """The least-squares coefficients, where the variables' means and covariances are known."""
    if not analysis.family.least_squares:
        return None
    try:
        rows = Moments(population, analysis.inputs).matrix([*analysis.x.expressions, *analysis.y.expressions])
    except UnknownMomentsError:
        return None
    x, y = rows[:-1], rows[-1]
    lengths = np.linalg.norm(x, axis=1)
    if not (np.isfinite(rows).all() and lengths.all()):
        return None
    shares, _, rank, _ = np.linalg.lstsq((x / lengths[:, None]).T, y, rcond=1e-13)
    if rank < len(x):
        return None
    # A true zero must be exact, or relative measures would divide by rounding error.
    return np.where(
        np.abs(shares) < 1e-13 * (np.linalg.norm(y) + np.abs(shares).sum()), 0.0, shares / lengths
    )


def _fit_whole(analysis: Analysis, batch: Batch, what: str) -> Fits:
    fits = analysis.fit_rows(batch, batch.complete_rows([]))
    if fits.status[0] > BOUNDARY:
        cause = fits.failures[0].message if fits.failures else STATUS_NAMES[fits.status[0]]
        raise InputError(f"the fit to {what}, which gives the true values, failed: {cause}")
    return fits


def exact_truth(population: Population, analysis: Regression) -> Floats:
    """The population's coefficients, where they follow from its description."""
    if population.sources:
        source = population.sources[min(analysis.inputs, default=0)]
        members = [j for j, other in enumerate(population.sources) if other is source]
        if source.table is not None and analysis.inputs <= set(members):
            values = np.zeros((1, len(population.columns), source.table.shape[1]))
            values[0, members] = source.table
            fits = _fit_whole(analysis, Batch.complete(population.columns, values), "the whole file")
            # A balanced file has true zeros, which come out as rounding error.
            return np.where(np.abs(fits.estimate[0]) < 1e-10 * fits.se[0], 0.0, fits.estimate[0])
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


def _large_sample(population: Population, rng: Generator, size: int) -> Batch:
    """At least `size` rows. Replications whose data fail are left out, as they are from the measures."""
    parts, rows = [], 0
    while rows < size:
        spoiled: dict[int, str] = {}
        try:
            drawn = population.draw(rng, -(-size // population.n), spoiled)
        except Exception as error:
            raise RunError(f"drawing the large sample for the true values failed: {error!r}") from error
        if 2 * len(spoiled) > len(drawn):
            raise RunError(f"drawing the large sample for the true values failed: {spoiled[min(spoiled)]}")
        parts.append(np.concatenate(np.delete(drawn.values, list(spoiled), axis=0), axis=1))
        rows += parts[-1].shape[1]
        if spoiled:  # half as many rows will do, where a second draw would double them
            break
    return Batch.complete(population.columns, np.concatenate(parts, axis=1)[None])


def large_sample_truth(population: Population, analysis: Analysis) -> Floats:
    """The mean of fits to ten million rows in all. The stream is fixed, whatever the study's seed.

    A mean that its own error cannot tell from zero is zero, or relative measures would divide by that error.
    """
    from scipy.special import stdtrit

    rng, width = np.random.default_rng(0), max(len(population.columns), len(analysis.terms))
    size = min(_LARGE_SAMPLE_ROWS, _MOST_VALUES_AT_ONCE // width)
    samples = _LARGE_SAMPLES * _LARGE_SAMPLE_ROWS // size
    estimates = [
        _fit_whole(analysis, _large_sample(population, rng, size), "a large sample").estimate[0]
        for _ in range(samples)
    ]
    mean, error = np.mean(estimates, axis=0), np.std(estimates, axis=0, ddof=1) / np.sqrt(samples)
    return np.where(np.abs(mean) < stdtrit(samples - 1, 1 - _ZERO_MISSED / 2) * error, 0.0, mean)
