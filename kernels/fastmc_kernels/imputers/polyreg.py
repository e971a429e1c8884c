"""The multinomial logit, for a column of any number of levels.

The information has a Gram matrix for each pair of levels. So a large model climbs to its mode on gradients,
and needs the information only there, or for a bootstrap not at all.
"""

from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Floats, inlined, routine, unsigned
from fastmc_kernels.compiler.lanes import WIDTH, load, splat, store, total
from fastmc_kernels.imputers.categorical import (
    categorical_imputer,
    categorical_room,
    is_large,
    level_probabilities,
)
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import (
    cholesky,
    copy,
    dot,
    project,
    solve_lower,
    solve_upper,
    weighted_cross,
)
from fastmc_kernels.numerics.newton import INTERMEDIATE_DRAW, RUNNING, Search, Workspace, advance, begin
from fastmc_kernels.numerics.quasi_newton import CAUTION, FAIRLY_LARGE, before_newton, climb
from fastmc_kernels.numerics.special import log
from fastmc_kernels.status import OK


@routine
def _log_likelihood(x: Floats, y: Floats, weight: Floats, n: int, theta: Floats, rows: Floats) -> float:
    """Leaves the `level_probabilities` in `rows`."""
    classes, value = len(y), splat(0.0)
    level_probabilities(x, theta, classes, n, rows)
    for i in range(0, n, WIDTH):
        first_level = splat(1.0)
        for c in range(classes):
            value += load(weight, i) * load(y, c, i) * log(load(rows, c, i))
            first_level -= load(y, c, i)
        value += load(weight, i) * first_level * log(load(rows, classes, i))
    return total(value)


@inlined
def _move_block(information: Floats, k: int, top: int, left: int) -> None:
    """Fill the block at (top, left) from the upper triangle of that at (left, left)."""
    for a in range(k):
        source, row, column = information[left + a][left:], information[top + a][left:], unsigned(left + a)
        for b in range(a, k):
            row[unsigned(b)] = information[unsigned(top + b), column] = source[unsigned(b)]


@routine
def multinomial_likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """y has a row for each level but the first; theta holds their coefficients one after another."""
    k, classes, rows = len(x), len(y), work.rows
    value, per_case = _log_likelihood(x, y, weight, n, work.theta, rows), rows[classes + 1]
    for c in range(classes):
        for i in range(0, n, WIDTH):
            store(per_case, i, load(weight, i) * (load(y, c, i) - load(rows, c, i)))
        project(x, per_case, n, work.gradient[c * k :])
        for d in range(c, classes):
            for i in range(0, n, WIDTH):
                store(per_case, i, load(weight, i) * load(rows, c, i) * (1.0 * (c == d) - load(rows, d, i)))
            # Each block is symmetric, so half of it is worked out, in a place that is still free.
            weighted_cross(x, x, per_case, n, work.information, d * k, d * k)
            if d > c:
                _move_block(work.information, k, c * k, d * k)
    return value


@inlined
def _gradient_and_guess(
    x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, shares: Floats
) -> None:
    """From the probabilities in `work.rows`: the gradient, and the step if all cases had the `shares`.

    The information would then be (diag(shares) - shares shares') (x) x W x', whose factor is in `work`.
    """
    k, classes, scores = len(x), len(y), work.information[1:]
    for c in range(classes):
        for i in range(0, n, WIDTH):
            store(work.rows, c, i, load(y, c, i) - load(work.rows, c, i))
    weighted_cross(work.rows[:classes], x, weight, n, work.information, 1, 0)
    for c in range(classes):
        copy(scores[c], work.gradient[c * k :], k)
        solve_lower(work.factor, k, scores[c])
        solve_upper(work.factor, k, scores[c])
    for t in range(k):
        common = 0.0
        for c in range(classes):
            common += scores[c, t]
        for c in range(classes):
            work.step[c * k + t] = scores[c, t] / shares[c] + common / shares[classes]


@routine
def approach_mode(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float) -> Search:
    """Climb from `work.theta` without the information. The model must be large."""
    k, classes, search = len(x), len(y), begin()
    weighted_cross(x, x, weight, n, work.information, 0, 0)
    cholesky(work.information, k, 0.0, 0.0, work.factor)
    shares = work.factor[k]  # a row that this factor leaves free
    shares[classes] = 1.0
    for c in range(classes):
        shares[c] = dot(weight, y[c], n) / work.information[0, 0]
        shares[classes] -= shares[c]
    while search.status == RUNNING:
        value = _log_likelihood(x, y, weight, n, work.theta, work.rows)
        _gradient_and_guess(x, y, weight, n, work, shares)
        search = climb(search, value, work, k * classes, tolerance)
    return search


@routine
def _newton(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float) -> Search:
    search = begin()
    while search.status == RUNNING:
        search = advance(
            search, multinomial_likelihood(x, y, weight, n, work), work, len(x) * len(y), tolerance
        )
    return search


@inlined
def _maximise(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float) -> Search:
    is_far = tolerance < INTERMEDIATE_DRAW and len(x) > 1 and len(x) * len(y) >= FAIRLY_LARGE
    if is_far or is_large(len(x), len(y)):
        approach_mode(x, y, weight, n, work, before_newton(tolerance))
    return _newton(x, y, weight, n, work, tolerance)


@inlined
def _find_mode(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float) -> Search:
    if is_large(len(x), len(y)):
        search = approach_mode(x, y, weight, n, work, CAUTION * tolerance)
        if search.status == OK:
            return search
    return _newton(x, y, weight, n, work, tolerance)


draw, fit = categorical_imputer(_maximise, _find_mode)
POLYREG = Imputer(
    "polyreg",
    Kind.CATEGORIES,
    draw,
    fit,
    categorical_room,
    shifts=Kind.BINARY,
    most_coefficients=1000,  # the cost grows with their square
)
