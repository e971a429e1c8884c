"""The values that estimates are judged against."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.estimands import JointTest
from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.errors import InputError, RunError, unknown
from fastmc.populations.population import Population
from fastmc.study.implied import implied_coefficients
from fastmc.study.sharing import map_together
from fastmc_kernels import BOUNDARY, STATUS_NAMES
from fastmc_kernels.compiler.jit import Floats, Generator, Integers

COMPLETE_DATA, LARGE_SAMPLE = "complete-data", "large-sample"
_LARGE_SAMPLES, _LARGE_SAMPLE_ROWS = 10, 1_000_000
_MOST_VALUES_AT_ONCE = 20_000_000
_ZERO_MISSED = 0.001  # the chance that a large sample takes a true zero for something else


class TrueValues(NamedTuple):
    """One for each term. `se` is their own Monte Carlo error, unless they are exact."""

    values: Floats
    se: Floats | None = None


def _fit_whole(analysis: Analysis, batch: Batch, what: str) -> Fits:
    fits = analysis.fit_rows(batch, batch.complete_rows([]))
    if fits.status[0] > BOUNDARY:
        cause = fits.failures[0].message if fits.failures else STATUS_NAMES[fits.status[0]]
        raise InputError(f"the fit to {what}, which gives the true values, failed: {cause}")
    return fits


def exact_truth(population: Population, analysis: Regression) -> Floats:
    """The population's coefficients, where they follow from its description."""
    if population.sources:
        inputs = {population.shown[j] for j in analysis.inputs}
        source = population.sources[min(inputs, default=0)]
        members = [j for j, other in enumerate(population.sources) if other is source]
        if source.table is not None and inputs <= set(members) and not analysis.random:
            values = np.zeros((1, len(population.generated), source.table.shape[1]))
            values[0, members] = source.table
            whole = Batch.complete(population.generated, values).with_columns(population.shown)
            fits = _fit_whole(analysis, whole, "the whole file")
            # A balanced file has true zeros, which come out as rounding error.
            return np.where(np.abs(fits.estimate[0]) < 1e-10 * fits.se[0], 0.0, fits.estimate[0])
        coefficients = implied_coefficients(population, analysis)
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


def _grouping_column(population: Population, analysis: Analysis) -> int | None:
    """That of a mixed model, or else the population's own, which any analysis may use."""
    cluster = population.shown.index(population.cluster) if population.cluster in population.shown else None
    if isinstance(analysis, Regression):
        cluster = analysis.random.cluster if analysis.random else cluster
        if cluster in analysis.covariates:
            raise InputError(
                "a large sample has other clusters, so their column cannot be a term; state the truth"
            )
    return cluster


def _numbered_apart(labels: Floats) -> Integers:
    """For (replications, rows), numbers such that no two replications share a cluster."""
    distinct, codes = np.unique(labels, return_inverse=True)
    return codes.reshape(labels.shape) + len(distinct) * np.arange(len(labels))[:, None]


def _large_sample(population: Population, rng: Generator, size: int, cluster: int | None) -> Batch:
    """At least `size` rows. Replications whose data fail are left out, as they are from the measures."""
    parts, rows = list[Floats](), 0
    while rows < size:
        spoiled: dict[int, str] = {}
        try:
            drawn = population.draw(rng, -(-size // population.n), spoiled)
        except Exception as error:
            raise RunError(f"drawing the large sample for the true values failed: {error!r}") from error
        if 2 * len(spoiled) > len(drawn):
            raise RunError(f"drawing the large sample for the true values failed: {spoiled[min(spoiled)]}")
        kept = np.delete(drawn.values, list(spoiled), axis=0) if spoiled else drawn.values
        if cluster is not None:
            first = parts[-1][cluster].max() + 1 if parts else 0
            kept[:, cluster] = first + _numbered_apart(kept[:, cluster])
        parts.append(kept.swapaxes(0, 1).reshape(len(drawn.columns), -1))
        rows += parts[-1].shape[1]
        if spoiled:  # half as many rows will do, where a second draw would double them
            break
    values = np.concatenate(parts, axis=1) if len(parts) > 1 else np.ascontiguousarray(parts[0])
    return Batch.complete(population.columns, values[None])


def large_samples(population: Population, analysis: Analysis, rows: int, count: int) -> Iterator[Batch]:
    """`count` times so many rows, in smaller samples if they are wide. No study's seed moves them."""
    rng, width = np.random.default_rng(0), max(len(population.generated), len(analysis.terms))
    size, cluster = min(rows, _MOST_VALUES_AT_ONCE // width), _grouping_column(population, analysis)
    return (_large_sample(population, rng, size, cluster) for _ in range(count * rows // size))


def averaged(estimates: Floats) -> TrueValues:
    """The mean of (samples, terms).

    A mean that its own error cannot tell from zero is zero, or relative measures would divide by that error.
    """
    from scipy.special import stdtrit

    samples = len(estimates)
    mean, error = np.mean(estimates, axis=0), np.std(estimates, axis=0, ddof=1) / np.sqrt(samples)
    values = np.where(np.abs(mean) < stdtrit(samples - 1, 1 - _ZERO_MISSED / 2) * error, 0.0, mean)
    return TrueValues(values, np.hypot(error, values - mean))  # what was rounded away may have been real


def large_sample_truth(population: Population, analysis: Analysis, key: Hashable) -> TrueValues:
    """The mean of fits to ten million rows in all. Threads that ask with one key share the fits out."""

    def fit(sample: Batch) -> Floats:
        return analysis.report(_fit_whole(analysis, sample, "a large sample"), sample).estimate[0]

    samples = large_samples(population, analysis, _LARGE_SAMPLE_ROWS, _LARGE_SAMPLES)
    estimates = np.array(map_together(key, fit, samples))
    truth, first = np.array(averaged(estimates)), len(analysis.terms)
    for estimand in analysis.estimands:
        if isinstance(estimand, JointTest):  # no sample's length is zero, though that of their mean may be
            parts = averaged(estimates[:, : len(analysis.terms)] @ estimand.weights.T)
            truth[:, first] = np.linalg.norm(np.array(parts), axis=1)
        first += len(estimand.names)
    return TrueValues(*truth)
