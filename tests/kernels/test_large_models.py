"""What only large tables reach: blocked factors and solves, the climb on gradients, and long columns."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import special

import fastmc_kernels as kernels
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.imputers.polyreg import approach_mode
from fastmc_kernels.numerics.linalg import cholesky, solve_lower, solve_upper
from fastmc_kernels.numerics.newton import new_workspace
from fastmc_kernels.numerics.quasi_newton import CAUTION
from fastmc_kernels.status import OK


@njit
def _solved(matrix, in_place, v):
    factor = matrix if in_place else np.full_like(matrix, np.nan)
    rank = cholesky(matrix, len(v), 0.0, 1e-9, factor)
    length = solve_lower(factor, len(v), v)
    solve_upper(factor, len(v), v)
    return rank, length


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("k", [7, 16, 17, 24, 30, 101])
def test_solves_agree_with_numpy_and_drop_a_dependent_variable(k, in_place):
    rng = np.random.default_rng(k)
    x, v, is_kept = rng.normal(size=(k, 3 * k)), rng.normal(size=k), np.arange(k) != k - 2
    x[k - 2] = x[0] - x[k - 3]
    matrix = np.full((k + 1, -(-k // 8) * 8), np.nan)  # nothing beyond the upper triangle may count
    matrix[np.triu_indices(k)] = (x @ x.T)[np.triu_indices(k)]
    expected, solution = np.zeros(k), v.copy()
    expected[is_kept] = np.linalg.solve(x[is_kept] @ x[is_kept].T, v[is_kept])
    rank, length = _solved(matrix, in_place, solution)
    assert rank == k - 1
    assert_allclose(solution, expected, atol=1e-13)
    assert length == pytest.approx(v @ expected)


@njit
def _mode(design, dummies, weight, tolerance):
    (k, n), classes = design.shape, len(dummies)
    rows, work = zero_rows(k + classes + 1, n), new_workspace(k * classes, classes + 2, n)
    for i in range(n):
        for t in range(k):
            rows[t, i] = design[t, i]
        for c in range(classes):
            rows[k + c, i] = dummies[c, i]
        rows[-1, i] = weight[i]
    return approach_mode(rows[:k], rows[k:-1], rows[-1], n, work, tolerance).status, work.theta


@pytest.mark.parametrize(
    ("k", "levels", "slope"), [(50, 3, 0.2), (25, 6, 0.5), (2, 51, 1.0), (2, 33, 1.0), (12, 11, 1.5)]
)
def test_the_climb_ends_within_its_tolerance_of_the_mode(k, levels, slope):
    rng, n, tolerance = np.random.default_rng(1), 1501, 0.1
    x = np.vstack([np.ones(n), np.exp(0.5 * (rng.normal(size=(k - 1, n)) + rng.normal(size=n))) - 1])
    codes = (slope * rng.normal(size=(levels, k)) @ x + rng.gumbel(size=(levels, n))).argmax(axis=0)
    y, weight = 0.98 * np.eye(levels)[1:, codes] + 0.02 / levels, rng.exponential(size=n)
    status, theta = _mode(x, np.ascontiguousarray(y), weight, CAUTION * tolerance)
    slopes = theta[: k * (levels - 1)].reshape(-1, k)
    p = special.softmax(np.vstack([np.zeros(n), slopes @ x]), axis=0)[1:]
    gradient = ((y - p) * weight @ x.T).ravel()
    blocks = [[x * (weight * a * ((c == d) - b)) @ x.T for d, b in enumerate(p)] for c, a in enumerate(p)]
    assert status == OK
    assert gradient @ np.linalg.solve(np.block(blocks), gradient) < tolerance


def test_lrd_on_a_long_column_still_adds_the_gap_and_takes_an_observed_value():
    """It keeps only some of the sorted values. Donors have x = -1 or 1, and recipients lie between."""
    rng, holes = np.random.default_rng(1), 2000
    x = np.r_[rng.uniform(-0.7, 0.7, holes), rng.choice([-1, 1], 100_000)]
    y, observed = x + rng.normal(size=len(x)), np.c_[np.ones(len(x), bool), np.arange(len(x)) >= holes]
    drawn = kernels.impute(rng, np.c_[x, y], observed, kernels.default_plan(np.zeros(2, int)), 20, 1).cells
    errors, shares = drawn - x[:holes], np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    assert np.isin(drawn, y[holes:]).all()
    assert abs(np.polyfit(x[:holes], errors.mean(axis=0), 1)[0]) < 0.05
    assert_allclose(np.quantile(errors, shares), special.ndtri(shares), atol=0.07)


def test_lrd_on_a_long_column_weighs_all_five_outermost_donors():
    """They are so near the recipients that no gap is added, so a value shows its donor."""
    rng, holes = np.random.default_rng(1), 50
    x = np.r_[np.full(holes, 10.0), 10 - np.arange(5) / 1000, rng.uniform(-9, 9, 6000)]
    y, observed = x + rng.normal(size=len(x)), np.c_[np.ones(len(x), bool), np.arange(len(x)) >= holes]
    drawn = kernels.impute(rng, np.c_[x, y], observed, kernels.default_plan(np.zeros(2, int)), 400, 1).cells
    shares = (drawn[..., None] == y[holes : holes + 5]).mean(axis=1)
    assert_allclose(shares.mean(axis=0), 0.2, atol=0.035)
    assert_allclose(shares.var(axis=0).mean(), 0.16 * (5 + holes) / (6 * holes), rtol=0.15)
