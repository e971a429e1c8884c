"""The probit: P(y = 1) = Phi(x'b), for outcomes between 0 and 1."""

import math

import numpy as np

from fastmc_kernels.compiler.jit import Floats, inlined, kernel, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, splat, store, total
from fastmc_kernels.families.family import Family, Sample
from fastmc_kernels.families.single_index import clip_to_unit, index_search, judge_concave, refactor
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import weighted_cross
from fastmc_kernels.numerics.newton import Search, Workspace
from fastmc_kernels.numerics.special import INVERSE_SQRT_2PI, log_normal_cdf
from fastmc_kernels.status import OK


@routine
def probit_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    """From the linear predictor in row 0 to the expected curvature, the score and the observed curvature."""
    value = splat(0.0)
    for i in range(0, n, WIDTH):
        eta, w = load(rows, 0, i), load(weight, i)
        ones = w * load(y, i)
        zeros = w - ones
        log_p, up = log_normal_cdf(eta)
        log_q, down = log_normal_cdf(-eta)
        value += ones * log_p + zeros * log_q
        store(rows, 0, i, w * up * down)
        store(rows, 1, i, ones * up - zeros * down)
        store(rows, 2, i, ones * up * (up + eta) + zeros * down * (down - eta))
    return total(value)


@inlined
def _terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    return probit_terms(y[0], weight, n, rows)


_search, scores = index_search(_terms)


@routine
def fit(sample: Sample, work: Workspace) -> Search:
    clip_to_unit(sample)
    search = judge_concave(_search(sample, work))
    if search.status != OK:
        return search
    expected_curvature = work.rows[0]
    weighted_cross(sample.x, sample.x, expected_curvature, sample.n, work.information, 0, 0)
    return refactor(search, work, len(sample.x))


@routine
def log_density(y: Floats, eta: Floats, further: Floats, n: int, out: Floats) -> None:
    for i in range(0, n, WIDTH):
        index, ones = load(eta, i), load(y, 0, i)
        own = ones * log_normal_cdf(index)[0] + (1.0 - ones) * log_normal_cdf(-index)[0]
        store(out, i, load(out, i) + own)


def mean(eta: Floats) -> tuple[Floats, Floats]:
    return _normal_cdf(eta), np.exp(-0.5 * eta**2) * INVERSE_SQRT_2PI


@kernel
def _normal_cdf(eta: Floats) -> Floats:
    out = np.empty(eta.shape)
    for i, value in enumerate(eta.flat):
        out.flat[i] = 0.5 * math.erfc(-value / math.sqrt(2.0))
    return out


PROBIT = Family(
    "probit",
    fit,
    log_density,
    outcome=(Kind.BINARY,),
    scores=scores,
    takes_offset=True,
    suits_plain_imputation=True,
    mean=mean,
)
