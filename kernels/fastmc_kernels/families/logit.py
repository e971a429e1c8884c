"""The logit: P(y = 1) = expit(x'b), for outcomes between 0 and 1."""

import math

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, count, load, maximum, splat, store, total, where
from fastmc_kernels.families.family import Family, Sample
from fastmc_kernels.families.single_index import assemble, clip_to_unit, judge_concave, maximiser
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import predict
from fastmc_kernels.numerics.newton import REPORTED, Search, Workspace
from fastmc_kernels.numerics.special import expit, log

_CASES_PER_LOG = 512 * WIDTH  # so many factors of at least 1/2 a lane can be multiplied without underflow


@routine
def logit_terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
    """From the linear predictor in row 0 to p, the residual and the curvature in rows 0 to 2."""
    value, product = splat(0.0), splat(1.0)
    for i in range(0, n, WIDTH):
        eta, outcome, w = load(rows, 0, i), load(y, i), load(weight, i)
        p, q = expit(eta)
        value += w * eta * where(eta > 0.0, outcome - 1.0, outcome)
        if count(w == 1.0) == WIDTH and (i + WIDTH) % _CASES_PER_LOG:
            product *= maximum(p, q)
        else:
            value += w * log(maximum(p, q))
            if (i + WIDTH) % _CASES_PER_LOG == 0:
                value, product = value + log(product), splat(1.0)
        store(rows, 0, i, p)
        store(rows, 1, i, w * (outcome * q - (1.0 - outcome) * p))
        store(rows, 2, i, w * p * q)
    return total(value + log(product))


@routine
def logit_likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """The log-likelihood at `work.theta`, with its gradient and information left in `work`."""
    predict(x, work.theta, n, work.rows[0])
    value = logit_terms(y, weight, n, work.rows)
    assemble(x, n, work)
    return value


maximise_logit = maximiser(logit_likelihood)


@routine
def fit(sample: Sample, work: Workspace) -> Search:
    clip_to_unit(sample)
    return judge_concave(maximise_logit(sample.x, sample.y[0], sample.weight, sample.n, work, REPORTED))


@routine
def log_density(y: Floats, eta: float, further: Floats) -> float:
    return y[0] * eta - max(eta, 0.0) - math.log1p(math.exp(-abs(eta)))


LOGIT = Family("logit", fit, log_density, outcome=(Kind.BINARY,))
