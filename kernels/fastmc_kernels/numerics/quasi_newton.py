"""Limited-memory BFGS (Nocedal 1980), for a concave objective whose Hessian costs many gradients.

The caller owns the loop, as with Newton's method. It leaves the gradient g in `work.gradient`, and in
`work.step` B g, for a fixed guess B of the inverse information. The last `MEMORY_ROWS` of
`work.information` hold the latest steps, with what each took from g and from B g.
"""

from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, padded, store
from fastmc_kernels.numerics.linalg import copy, dot, fill
from fastmc_kernels.numerics.newton import RUNNING, Search, Workspace
from fastmc_kernels.status import NOT_CONVERGED, OK

LARGE = 100  # parameters, from which it pays
FAIRLY_LARGE = 64  # the same, where Newton's method would take several steps
_REMEMBERED = 8  # steps
MEMORY_ROWS = 3 * _REMEMBERED + 2
_MOST_STEPS = 150  # beyond which the objective is too far from the guess
_LEAST_STEP = 1e-20  # squared
# The decrement comes out too small along directions that no step has explored. Where no Newton step
# follows, a tolerance takes this factor.
CAUTION = 1e-3


@inlined
def before_newton(tolerance: float) -> float:
    """Where to stop, so that one step of Newton's method nearly always meets this tolerance."""
    return 0.1 * min(tolerance, 0.1)


@routine
def _add(share: float, row: Floats, k: int, out: Floats) -> None:
    for i in range(0, k, WIDTH):
        store(out, i, load(out, i) + share * load(row, i))


@inlined
def _remembered(work: Workspace, number: int) -> tuple[Floats, Floats, Floats]:
    first = len(work.information) - MEMORY_ROWS + 3 * (number % _REMEMBERED)
    return work.information[first], work.information[first + 1], work.information[first + 2]


@inlined
def _correct(work: Workspace, k: int, steps: int, rest: Floats) -> None:
    """The two-loop recursion: from B g in `work.step` to the next step. It uses up g, which is in `rest`."""
    oldest, shares = max(steps - _REMEMBERED + 1, 0), work.information[-1]
    for number in range(steps - 1, oldest - 1, -1):
        step, fall, scaled_fall = _remembered(work, number)
        shares[number - oldest] = share = dot(step, rest, k) / dot(step, fall, k)
        _add(-share, fall, k, rest)
        _add(-share, scaled_fall, k, work.step)
    step, fall, scaled_fall = _remembered(work, steps - 1)
    scale = dot(step, fall, k) / dot(fall, scaled_fall, k)
    for t in range(k):
        work.step[t] *= scale
    for number in range(oldest, steps):
        step, fall, _ = _remembered(work, number)
        share = shares[number - oldest] - dot(fall, work.step, k) / dot(step, fall, k)
        _add(share, step, k, work.step)


@routine
def climb(search: Search, value: float, work: Workspace, k: int, tolerance: float) -> Search:
    """Move the first k of `work.theta`, given the objective there. `search.evaluations` counts the steps."""
    steps, theta, gradient, rest = search.evaluations, work.theta, work.gradient, work.information[-2]
    fill(gradient, k, padded(k), 0.0)
    fill(work.step, k, padded(k), 0.0)
    step, fall, scaled_fall = _remembered(work, steps - 1)
    if not value >= search.value:
        if steps == 0 or not dot(step, step, k) > _LEAST_STEP:
            return Search(NOT_CONVERGED, search.value, steps)
        for t in range(k):
            step[t] *= 0.5
            theta[t] -= step[t]
        return Search(RUNNING, search.value, steps)

    next_step, last_gradient, last_scaled = _remembered(work, steps)
    for t in range(padded(k)):
        rest[t], last_gradient[t], last_scaled[t] = gradient[t], gradient[t], work.step[t]
    if steps:
        _add(-1.0, gradient, k, fall)
        _add(-1.0, work.step, k, scaled_fall)
        _correct(work, k, steps, rest)
    decrement = dot(gradient, work.step, k)
    if not decrement >= 0.0 or steps == _MOST_STEPS:
        return Search(NOT_CONVERGED, value, steps)
    if steps > 1 and decrement < tolerance:
        return Search(OK, value, steps)
    copy(work.step, next_step, padded(k))
    _add(1.0, next_step, k, theta)
    return Search(RUNNING, value, steps + 1)
