"""The logit with Firth's (1993) penalty, whose maximum is finite even under separation."""

import math

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, splat, store
from fastmc_kernels.families.family import Family, Sample
from fastmc_kernels.families.logit import log_density, logit_likelihood, logit_terms
from fastmc_kernels.families.single_index import assemble, clip_to_unit, maximiser, refactor
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import cholesky, fill, predict, solve_lower, weighted_cross
from fastmc_kernels.numerics.newton import Search, Workspace
from fastmc_kernels.status import OK


@routine
def _add_penalty(x: Floats, n: int, work: Workspace) -> float:
    """Half the log determinant of the information, as h / 2 more of each outcome.

    The curvature takes that extra weight too; without it steps overshoot where h is near 1.
    """
    k, rows, inverse = len(x), work.rows, work.information
    weighted_cross(x, x, rows[2], n, work.information, 0, 0)
    if cholesky(work.information, k, 0.0, 0.0, work.factor) < k:
        return -math.inf
    penalty = 0.0
    for j in range(k):
        penalty -= math.log(work.factor[len(work.factor) - 1, j])
        fill(inverse[j], 0, k, 0.0)
        inverse[j, j] = 1.0
        solve_lower(work.factor, k, inverse[j])
    for i in range(0, n, WIDTH):
        length = splat(0.0)
        for t in range(k):
            whitened = splat(0.0)
            for j in range(t + 1):
                whitened += inverse[j, t] * load(x, j, i)
            length += whitened * whitened
        p, curvature = load(rows, 0, i), load(rows, 2, i)
        hat = curvature * length
        store(rows, 1, i, load(rows, 1, i) + hat * (0.5 - p))
        store(rows, 2, i, curvature + hat * p * (1.0 - p))
    return penalty


@routine
def firth_likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """The penalised log-likelihood at `work.theta`, with its gradient and a curvature left in `work`."""
    predict(x, work.theta, n, work.rows[0])
    value = logit_terms(y, weight, n, work.rows)
    value += _add_penalty(x, n, work)
    assemble(x, n, work)
    return value


maximise_firth = maximiser(firth_likelihood)


@routine
def fit(sample: Sample, work: Workspace) -> Search:
    x, y, weight, n = sample.x, sample.y[0], sample.weight, sample.n
    clip_to_unit(sample)
    # The iteration converges linearly, so its last step says less about the distance left.
    search = maximise_firth(x, y, weight, n, work, sample.tolerance / 100)
    if search.status != OK:
        return search
    value = search.value
    for j in range(len(x)):  # the penalty was taken on the orthonormal design
        value -= math.log(sample.basis[j, j])
    logit_likelihood(x, y, weight, n, work)
    return refactor(Search(OK, value, search.evaluations), work, len(x))


FIRTH = Family("firth", fit, log_density, outcome=(Kind.BINARY,))
