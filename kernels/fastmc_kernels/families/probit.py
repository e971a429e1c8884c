"""The probit: P(y = 1) = Phi(x'b), for outcomes between 0 and 1."""

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, highest, load, splat, store, total
from fastmc_kernels.families.family import Family, Sample
from fastmc_kernels.families.single_index import assemble, clip_to_unit, judge_concave, maximiser, refactor
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import predict, weighted_cross
from fastmc_kernels.numerics.newton import REPORTED, Search, Workspace
from fastmc_kernels.numerics.special import log_normal_cdf
from fastmc_kernels.status import OK


@routine
def _probit_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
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


@routine
def probit_likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """The log-likelihood at `work.theta`, with its gradient and observed information left in `work`."""
    predict(x, work.theta, n, work.rows[0])
    value = _probit_terms(y, weight, n, work.rows)
    assemble(x, n, work)
    return value


_maximise = maximiser(probit_likelihood)


@routine
def fit(sample: Sample, work: Workspace) -> Search:
    clip_to_unit(sample)
    search = judge_concave(_maximise(sample.x, sample.y[0], sample.weight, sample.n, work, REPORTED))
    if search.status != OK:
        return search
    expected_curvature = work.rows[0]
    weighted_cross(sample.x, sample.x, expected_curvature, sample.n, work.information, 0, 0)
    return refactor(search, work, len(sample.x))


@routine
def log_density(y: Floats, eta: float, further: Floats) -> float:
    return highest(y[0] * log_normal_cdf(splat(eta))[0] + (1.0 - y[0]) * log_normal_cdf(splat(-eta))[0])


PROBIT = Family("probit", fit, log_density, outcome=(Kind.BINARY,))
