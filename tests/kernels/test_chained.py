import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fastmc_kernels as kernels
from fastmc_kernels import HECKMAN, NORM, OK, PMM, REGRESSION, TOO_FEW_ROWS, complete, default_plan, impute
from tests.kernels.samples import MECHANISMS, mnar_sample, selection_sample, with_intercept
from tests.reference import chained, heckman, regression

REPLICATIONS = 4000  # a coverage then has a Monte Carlo SE of 0.0034


def plan_of(imputers, levels):
    plan = default_plan(np.array(levels))
    plan.imputers[:] = [getattr(kernels, name.upper()) for name in imputers]
    return plan


def mixed_data(rng, n):
    """Two numeric columns, a binary one and one of three levels, all related and all incomplete."""
    data = rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))
    data[:, 2], data[:, 3] = data[:, 2] > 0.3, np.digitize(data[:, 3], [-0.6, 0.6])
    return data, rng.random((n, 4)) > [0.2, 0.55, 0.25, 0.2]


def assert_same_distribution(ours, theirs):
    """Each cell's mean and mean square, and the spread of their sum, which shows the parameter draw."""

    def features(cells):
        centred = cells - ours.mean(axis=0)
        return np.c_[cells, centred**2, centred.sum(axis=1), centred.sum(axis=1) ** 2]

    a, b = features(ours), features(theirs)
    error = np.sqrt(np.r_[a, b].var(axis=0) * (1 / len(a) + 1 / len(b)))
    # Of a few hundred z scores, one passes 4.5 less than once in a hundred.
    assert np.all(np.abs(a.mean(axis=0) - b.mean(axis=0)) <= 4.5 * error + 1e-12)


@pytest.mark.parametrize("matching", ["pmm", "lrd"])
def test_chains_agree_with_the_reference(matching):
    rng, imputers, levels = np.random.default_rng(1), [matching, "norm", "logreg", "polyreg"], [0, 0, 2, 3]
    data, observed = mixed_data(rng, 70)
    theirs = np.array([chained.impute_once(rng, data, observed, imputers, levels, 3) for _ in range(1000)])
    assert_same_distribution(impute(rng, data, observed, plan_of(imputers, levels), 10_000, 3).cells, theirs)


@pytest.mark.parametrize("binary", [True, False])
def test_heckman_draws_agree_with_the_reference(binary):
    rng = np.random.default_rng(2)
    _, z, y, seen = selection_sample(rng, 120, 0.6, binary)
    z[:, 1:] = (z[:, 1:] - z[:, 1:].mean(axis=0)) / z[:, 1:].std(axis=0, ddof=1)
    thetas = rng.multivariate_normal(*heckman.posterior(z[:, :3], z, y, seen, binary), 3000)
    theirs = [heckman.draw_unselected(rng, z[~seen, :3], z[~seen], binary, theta) for theta in thetas]
    plan = plan_of(["pmm"] * 3 + ["heckman"], [0, 0, 0, 2 * binary])
    plan.predictors[3, 2] = False
    ours = impute(rng, np.c_[z[:, 1:], y], np.c_[np.ones((120, 3), bool), seen], plan, 20_000, 1)
    assert_same_distribution(ours.cells, np.array(theirs, float))


@pytest.mark.parametrize("imputer", ["logreg", "heckman"])
def test_loose_intermediate_fits_change_nothing(imputer):
    rng = np.random.default_rng(3)
    (data, observed), plan = mixed_data(rng, 60), plan_of(["pmm", "norm", imputer, "polyreg"], [0, 0, 2, 3])
    chain, converged = kernels.new_chain(data, observed, plan), []
    for _ in range(3000):
        assert [kernels.start_chain(rng, chain)] + [kernels.sweep(rng, chain) for _ in range(3)] == [OK] * 4
        converged.append(chain.cells.copy())
    assert_same_distribution(impute(rng, data, observed, plan, 10_000, 3).cells, np.array(converged))


def pooled_slope(rng, data, observed, plan, family, m=10):
    """The estimate of the last column's slope on the first, and the half-width of its 95% interval."""
    completed = [complete(data, observed, cells) for cells in impute(rng, data, observed, plan, m, 5).cells]
    predictors = plan.predictors[-1]
    fits = [
        kernels.fit_regression(with_intercept(d[:, predictors]), d[:, -1].copy(), family) for d in completed
    ]
    pooled = kernels.rubin(np.array([f.estimate for f in fits]), np.array([f.se**2 for f in fits]), np.inf)
    return pooled.estimate[1], special.stdtrit(pooled.df[1], 0.975) * pooled.se[1]


def assert_calibrated(results, truth, allowed_bias):
    estimates, half_widths = np.transpose(results)
    assert abs(estimates.mean() - truth) < allowed_bias + 3.5 * estimates.std() / np.sqrt(len(results))
    assert 0.935 <= np.mean(np.abs(estimates - truth) < half_widths) <= 0.965


@pytest.mark.parametrize(
    ("imputer", "binary"),
    [("pmm", False), ("norm", False), ("logreg", True), ("heckman", False), ("heckman", True)],
)
def test_calibration_with_two_incomplete_columns(imputer, binary):
    rng, results = np.random.default_rng(4), []
    plan = plan_of(["norm"] * 3 + [imputer], [0, 0, 0, 2 * binary])
    plan.predictors[3, 2] = False
    for _ in range(REPLICATIONS):
        _, z, y, seen = selection_sample(rng, 500, 0.6 * (imputer == "heckman"), binary)
        observed = np.c_[np.ones(500, bool), rng.random(500) > 0.15, np.ones(500, bool), seen]
        family = kernels.PROBIT if binary else kernels.GAUSSIAN
        results.append(pooled_slope(rng, np.c_[z[:, 1:], y], observed, plan, family))
    assert_calibrated(results, 1, allowed_bias=0.025)  # the small-sample bias that Galimard et al. report


def test_pmm_is_calibrated_when_predictions_tie():
    rng, results = np.random.default_rng(5), []
    for _ in range(REPLICATIONS):
        x = 1.0 * (rng.random(1000) < 0.5)
        data, observed = np.c_[x, x + rng.normal(size=1000)], rng.random((1000, 2)) >= [0, 0.5]
        results.append(pooled_slope(rng, data, observed, default_plan(np.array([2, 0])), kernels.GAUSSIAN))
    assert_calibrated(results, 1, allowed_bias=0)
    assert np.std(results, axis=0)[0] < 0.10


@pytest.mark.parametrize("prop", [0.1, 0.4])
def test_small_samples_never_fail(prop):
    rng = np.random.default_rng(6)
    for i in range(100):
        x, _, y, seen = mnar_sample(rng, 50, prop, MECHANISMS[i % 4])
        data, observed = np.c_[x[:, 1:], y], np.c_[rng.random((50, 3)) > prop / 3, seen]
        for imputer in ("logreg", "heckman"):
            assert (
                impute(rng, data, observed, plan_of(["pmm"] * 3 + [imputer], [0, 0, 0, 2]), 10, 5).status
                == OK
            )


@pytest.mark.parametrize("imputer", ["pmm", "norm", "heckman"])
def test_units_and_offsets_do_not_matter(imputer):
    data, observed = mixed_data(np.random.default_rng(7), 200)
    plan = plan_of(["norm", imputer, "logreg", "polyreg"], [0, 0, 2, 3])

    def completed(units, offsets):
        moved = data * units + offsets
        cells = impute(np.random.default_rng(8), moved, observed, plan, 1, 2).cells[0]
        return (complete(moved, observed, cells) - offsets) / units

    assert_allclose(completed([1, 1e-6, 1, 1], [1.7e9, 0, 0, 0]), completed(1, 0), atol=1e-4)


def test_regression_is_least_squares_and_drops_only_dependent_predictors():
    rng = np.random.default_rng(9)
    x, noise, y = rng.normal(size=(3, 90))
    design, seen = with_intercept(np.c_[x, x + 1e-3 * noise]), rng.random(90) > 0.3
    data, observed = np.c_[design, 2 * x, y], np.c_[np.ones((90, 4), bool), seen]
    plan = default_plan(np.zeros(5, int))
    plan.imputers[4], plan.delta[4] = REGRESSION, 0.5
    result = impute(rng, data, observed, plan, 1, 1)
    expected = design[~seen] @ regression.least_squares(design[seen], y[seen])[0] + 0.5
    assert_allclose(result.cells[0], expected, atol=1e-7)
    assert_array_equal(result.adjusted[4], [True, False, False, True, False])


@pytest.mark.parametrize(("imputer", "levels"), [("pmm", 0), ("norm", 0), ("heckman", 0), ("logreg", 2)])
def test_delta_shifts_the_linear_predictor(imputer, levels):
    rng = np.random.default_rng(10)
    x = 3 * rng.normal(size=20_000)
    y = x + rng.logistic(size=20_000)
    data, observed = np.c_[x, y > 0 if levels else y], np.c_[x < np.inf, rng.random(20_000) > 0.3]
    plan, means = plan_of(["pmm", imputer], [0, levels]), []
    for plan.delta[1] in (0, 0.5):
        means.append(impute(np.random.default_rng(11), data, observed, plan, 5, 1).cells.mean())
    expected = np.mean(special.expit(x + 0.5) - special.expit(x)) if levels else 0.5
    assert means[1] - means[0] == pytest.approx(expected, rel=0.1)


def test_a_column_without_observed_values_is_named():
    rng = np.random.default_rng(12)
    data, observed = mixed_data(rng, 30)
    observed[:, 1] = False
    result = impute(rng, data, observed, default_plan(np.array([0, 0, 2, 3])), 2, 2)
    assert (result.status, result.column) == (TOO_FEW_ROWS, 1)
    assert np.isnan(result.cells).all()


def test_degenerate_data_give_valid_values_or_a_status():
    rng = np.random.default_rng(13)
    for _ in range(1500):
        n, p = rng.integers(0, 30), rng.integers(1, 8)
        levels = rng.choice([0, 0, 2, 5], p)
        data = np.where(levels, np.floor(rng.random((n, p)) ** 3 * levels), rng.standard_cauchy((n, p)))
        data *= rng.random(p) > 0.15
        observed, plan = rng.random((n, p)) >= rng.choice([0, 0.2, 0.7], p), default_plan(levels)
        plan.imputers[levels == 0] = rng.choice([PMM, NORM, REGRESSION, HECKMAN], np.sum(levels == 0))
        plan.imputers[(levels == 2) & (rng.random(p) < 0.3)] = HECKMAN
        plan.predictors[:] = rng.random((p, p)) < 0.8
        result = impute(rng, data, observed, plan, 2, 2)
        if result.status == OK:
            filled = complete(data, observed, result.cells[1])
            assert np.isfinite(filled).all()
            assert_array_equal(filled[observed], data[observed])
            for j in range(p):
                if levels[j] or plan.imputers[j] == PMM:
                    assert set(filled[:, j]) <= set(range(levels[j]) or data[observed[:, j], j])
        else:
            assert observed[:, result.column].sum() < 2 or plan.imputers[result.column] == HECKMAN
