"""Poisson regression: log E(y) = x'b + offset."""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, count, first_of, load, minimum, splat, store, total, where
from fastmc_kernels.families.family import Family, Sample, linear_predictor
from fastmc_kernels.families.single_index import index_search, judge_concave
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import dot
from fastmc_kernels.numerics.newton import Search, Workspace
from fastmc_kernels.numerics.special import exp, log, log_factorial
from fastmc_kernels.status import SINGULAR

_LEAST_EXCESS = 1e-8
_LARGEST_INDEX = 600.0  # past which `exp` would stop growing


@routine
def poisson_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    """From the linear predictor in row 0 to the residual and the curvature. The value lacks -log(y!)."""
    value = splat(0.0)
    for i in range(0, n, WIDTH):
        eta, counts, w = load(rows, 0, i), load(y, 0, i), load(weight, i)
        expected = where(w > 0.0, exp(eta), 0.0)
        value += w * (counts * eta - expected)
        store(rows, 1, i, w * (counts - expected))
        store(rows, 2, i, w * expected)
    return total(value)


_search, scores = index_search(poisson_terms)


@routine
def _start(sample: Sample, work: Workspace) -> None:
    """Least squares of log(y + 1/2). From zero, Newton's steps would each close a large gap by only 1."""
    target, n = work.rows[0], sample.n
    for i in range(0, n, WIDTH):
        offset = load(sample.offset, i) if len(sample.offset) else splat(0.0)
        store(target, i, first_of(log(load(sample.y, 0, i) + 0.5) - offset, n - i))
    for j in range(len(sample.x)):
        work.theta[j] = dot(sample.x[j], target, n) / n


@routine
def fit(sample: Sample, work: Workspace) -> Search:
    factorials, negative = splat(0.0), 0
    for i in range(0, sample.n, WIDTH):
        negative += count(load(sample.y, 0, i) < 0.0)
        factorials += load(sample.weight, i) * log_factorial(load(sample.y, 0, i))
    if negative:
        return Search(SINGULAR, math.nan, 0)
    if work.theta[0] == 0.0:
        _start(sample, work)
    search = judge_concave(_search(sample, work))
    return Search(search.status, search.value - total(factorials), search.evaluations)


@routine
def dispersion(sample: Sample, work: Workspace) -> float:
    """The scale is 1 + a, with the a by moments of a negative binomial, whose variance is mu + a mu^2."""
    linear_predictor(sample.x, work.theta, sample.offset, sample.n, work.rows[0])
    excess = means = squares = splat(0.0)
    for i in range(0, sample.n, WIDTH):
        weight, counts, mean = load(sample.weight, i), load(sample.y, 0, i), exp(load(work.rows, 0, i))
        mean = where(weight > 0.0, mean, 1.0)
        excess += weight * ((counts - mean) * (counts - mean) - counts) / mean
        means, squares = means + weight * mean, squares + weight * mean * mean
    a = max(total(excess) / total(means), 0.0)
    work.theta[len(sample.x)] = 1.0 + a
    return 1.0 + a * total(squares) / total(means)


@routine
def log_density(y: Floats, eta: Floats, further: Floats, n: int, out: Floats) -> None:
    """With a scale above 1 it is that of `dispersion`, less the part that has no eta."""
    a = further[0] - 1.0
    for i in range(0, n, WIDTH):
        index, counts = minimum(_LARGEST_INDEX, load(eta, i)), load(y, 0, i)
        if a > _LEAST_EXCESS:
            rest = (counts + 1.0 / a) * log(1.0 + a * exp(index))
        else:
            rest = exp(index) + log_factorial(counts)
        store(out, i, load(out, i) + (counts * index - rest))


def mean(eta: Floats) -> tuple[Floats, Floats]:
    return np.exp(eta), np.exp(eta)


POISSON = Family(
    "poisson",
    fit,
    log_density,
    outcome=(Kind.COUNT | Kind.BINARY,),
    scores=scores,
    dispersion=dispersion,
    imputer="poisson",
    not_negative=True,
    takes_offset=True,
    mean=mean,
    ratio="rate",
)
