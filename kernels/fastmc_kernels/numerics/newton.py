"""Newton's method for every likelihood here.

The caller owns the loop, so that no function is passed around:

    search = begin()
    while search.status == RUNNING:
        search = advance(search, likelihood(..., work), work, k, tolerance)
"""

import math
from typing import NamedTuple

from fastmc_kernels.compiler.jit import Floats, Generator, Matrix, inlined, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, splat, total, zero_rows
from fastmc_kernels.numerics.linalg import cholesky, copy, fill, solve_lower, solve_upper
from fastmc_kernels.status import NOT_CONVERGED, OK, SEPARATED

RUNNING = -1

# Tolerances on the Newton decrement, the squared length of the step in standard errors. The step
# that meets one is still taken, so the result is much closer than that.
REPORTED = 1e-14
FINAL_DRAW = 1e-4
INTERMEDIATE_DRAW = 10.0

# What a step leaves undone grows with its length in both standard errors and standardised units, so
# the looser tolerances suffice in large samples only.
_NEARLY_QUADRATIC = 0.25
_FLAT = 1e-22
_MOST_EVALUATIONS = 500


class Workspace(NamedTuple):
    theta: Floats
    gradient: Floats
    step: Floats
    information: Matrix  # minus the Hessian, upper triangle
    factor: Matrix  # its Cholesky factor
    rows: Matrix  # scratch with one value per case


class Search(NamedTuple):
    status: int
    value: float  # the objective before the last step
    evaluations: int


@setup
def new_workspace(k: int, rows: int, n: int) -> Workspace:
    small = zero_rows(2 * k + 4, k)
    return Workspace(small[0], small[1], small[2], small[3 : k + 3], small[k + 3 :], zero_rows(rows, n))


@inlined
def begin() -> Search:
    return Search(RUNNING, -math.inf, 0)


@routine
def advance(search: Search, value: float, work: Workspace, k: int, tolerance: float) -> Search:
    """Move the first k of `work.theta`, given the objective, gradient and information there.

    Ends SEPARATED when the objective has stopped rising but theta has not stopped moving.
    """
    theta, step = work.theta, work.step
    evaluations = search.evaluations + 1
    if evaluations > _MOST_EVALUATIONS or (evaluations == 1 and not math.isfinite(value)):
        return Search(NOT_CONVERGED, search.value, evaluations)
    if not value >= search.value - 1e-11 * (1.0 + abs(search.value)):
        for j in range(k):
            step[j] *= 0.5
            theta[j] -= step[j]
        return Search(RUNNING, search.value, evaluations)

    ridge = 0.0
    while cholesky(work.information, k, ridge, 0.0, work.factor) < k:
        if not ridge < 1e30:
            return Search(NOT_CONVERGED, value, evaluations)
        ridge = max(8.0 * ridge, 1e-7)
    if ridge:  # doubled, because the first that works may leave the matrix nearly singular
        cholesky(work.information, k, 2.0 * ridge, 0.0, work.factor)

    copy(work.gradient, step, k)
    decrement = solve_lower(work.factor, k, step)
    solve_upper(work.factor, k, step)
    longest = largest = length = 0.0
    for j in range(k):
        length += step[j] * step[j]
        longest, largest = max(longest, abs(step[j])), max(largest, abs(theta[j]))
    shrink = min(1.0, (2.0 + largest) / longest)
    for j in range(k):
        step[j] *= shrink
        theta[j] += step[j]

    settled = decrement < tolerance and longest * longest < 1e4 * tolerance
    if settled and decrement * length < _NEARLY_QUADRATIC and ridge == 0.0 and shrink == 1.0:
        return Search(OK, value, evaluations)
    return Search(SEPARATED if decrement < (REPORTED if ridge else _FLAT) else RUNNING, value, evaluations)


@inlined
def draw_parameters(rng: Generator, work: Workspace, k: int, sd: float) -> None:
    """Put a draw from N(theta, sd^2 information^-1) in `work.step`."""
    draw = work.step
    for j in range(k):
        draw[j] = sd * rng.standard_normal()
    solve_upper(work.factor, k, draw)
    for j in range(k):
        draw[j] += work.theta[j]


@routine
def to_original_units(
    work: Workspace, k: int, basis: Floats, first: int, estimate: Floats, variance: Floats, root: Floats
) -> None:
    """Coefficients and variances of a design whose orthonormal form has theta[first:] as coefficients.

    `root` (coefficients, k, padded with zeros) takes a matrix whose rows' products are the covariances.
    """
    for j in range(len(basis)):
        fill(root[j], 0, k, 0.0)
        estimate[j] = 0.0
        for t in range(len(basis)):
            root[j, first + t] = basis[t, j]
            estimate[j] += basis[t, j] * work.theta[first + t]
        variance[j] = solve_lower(work.factor, k, root[j])


@routine
def add_covariance(root: Floats, k: int, share: float, covariance: Floats) -> None:
    """covariance += share root root', with the `root` of `to_original_units`."""
    for a in range(len(covariance)):
        for b in range(a, len(covariance)):
            products = splat(0.0)
            for t in range(0, k, WIDTH):
                products += load(root, a, t) * load(root, b, t)
            covariance[a, b] = covariance[b, a] = covariance[a, b] + share * total(products)


@routine
def variance_of(work: Workspace, k: int, j: int) -> float:
    """The variance of theta[j]."""
    fill(work.step, 0, k, 0.0)
    work.step[j] = 1.0
    return solve_lower(work.factor, k, work.step)
