"""Moving a logit's intercept, so that the noise of many slopes does not change how common a level is."""

import math

from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, first_of, load, maximum, splat, store, total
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


@inlined
def _whitened_length(x: Floats, i: int, factor: Floats, whitened: Floats) -> Lanes:
    """x' (R'R)^-1 x for a pack of cases, by forward substitution on four rows at a time."""
    last, reciprocals, length = len(x) - 1, factor[len(factor) - 1], splat(0.0)
    for t in range(0, len(x), 4):
        u, v, w = min(t + 1, last), min(t + 2, last), min(t + 3, last)
        a, b, c, d = load(x, t, i), load(x, u, i), load(x, v, i), load(x, w, i)
        for s in range(t):
            known, row = load(whitened, s, 0), factor[s]
            a, b, c, d = a - row[t] * known, b - row[u] * known, c - row[v] * known, d - row[w] * known
        a *= reciprocals[t]
        b = (b - factor[t, u] * a) * (reciprocals[u] if u > t else 0.0)
        c = (c - factor[t, v] * a - factor[u, v] * b) * (reciprocals[v] if v > u else 0.0)
        d = (d - factor[t, w] * a - factor[u, w] * b - factor[v, w] * c) * (reciprocals[w] if w > v else 0.0)
        store(whitened, t, 0, a)
        store(whitened, u, 0, b)
        store(whitened, v, 0, c)
        store(whitened, w, 0, d)
        length += a * a + b * b + c * c + d * d
    return length


@routine
def own_pulls(x: Floats, curvature: Floats, n: int, work: Workspace, out: Floats) -> None:
    """How far each case has moved its own linear predictor, for a unit of its score (Pregibon 1981).

    That is v / (1 - curvature v), with v = x' H^-1 x. It reads H's factor and overwrites `work.information`.
    """
    for i in range(0, n, WIDTH):
        variance = _whitened_length(x, i, work.factor, work.information)
        store(out, i, variance / maximum(1.0 - load(curvature, i) * variance, _LEAST_LEFT))
