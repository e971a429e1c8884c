"""Moving a logit's intercept, so that the noise of many slopes does not change how common a level is."""

import math

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, maximum, splat, store, total
from fastmc_kernels.numerics.linalg import fill, predict, solve_upper
from fastmc_kernels.numerics.newton import Workspace
from fastmc_kernels.numerics.special import expit

_MOST_STEPS = 50
_SETTLED = 0.03  # a step in log-odds, which leaves an error of about its square
_LEAST_LEFT = 1e-6  # of 1 - leverage


@routine
def cut_with_count(wanted: float, cut: float, eta: Floats, weight: Floats, n: int) -> float:
    """Solve sum(weight expit(cut - eta)) = wanted, by Newton's method on its log-odds from `cut`."""
    longest, last = 2.0, 0.0
    for _ in range(_MOST_STEPS):
        belows = aboves = slopes = splat(0.0)
        for i in range(0, n, WIDTH):
            w, (p, q) = first_of(load(weight, i), n - i), expit(cut - load(eta, i))
            belows, aboves, slopes = belows + w * p, aboves + w * q, slopes + w * p * q
        below, above = total(belows), total(aboves)
        if not 0.0 < wanted < below + above:
            break
        gap = math.log(wanted / (below + above - wanted)) - math.log(below) + math.log(above)
        if gap * last < 0.0:
            longest = 0.5 * abs(last)
        last = min(max(gap * below * above / ((below + above) * total(slopes)), -longest), longest)
        cut += last
        if abs(last) < _SETTLED:
            break
    return cut


@routine
def own_pulls(x: Floats, curvature: Floats, n: int, work: Workspace, scratch: Floats, out: Floats) -> None:
    """How far each case has moved its own linear predictor, for a unit of its score (Pregibon 1981).

    That is v / (1 - curvature v), with v = x' H^-1 x. H's factor is in `work`, whose gradient is overwritten.
    """
    for i in range(0, n, WIDTH):
        store(out, i, 0.0)
    for t in range(len(x)):
        fill(work.gradient, 0, t, 0.0)
        work.gradient[t] = 1.0
        solve_upper(work.factor, t + 1, work.gradient)
        predict(x[: t + 1], work.gradient, n, scratch)
        for i in range(0, n, WIDTH):
            store(out, i, load(out, i) + load(scratch, i) * load(scratch, i))
    for i in range(0, n, WIDTH):
        store(out, i, load(out, i) / maximum(1.0 - load(curvature, i) * load(out, i), _LEAST_LEFT))
