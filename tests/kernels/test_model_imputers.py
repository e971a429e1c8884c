"""The draws of the parametric imputers, against distributions that are worked out here."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import fastmc_kernels as kernels
from fastmc_kernels import IL, NORM, NORM_BOOT, NORM_NOB, OK, POISSON_IMPUTER, POLR


def prepared(imputer, x, y, missing, levels):
    data = np.c_[x, y].astype(float)
    observed, plan = np.ones(data.shape, bool), kernels.default_plan(np.array([0] * x.shape[1] + [levels]))
    observed[missing, -1], plan.imputers[-1] = False, imputer
    return data, observed, plan


def draws(imputer, x, y, missing, levels=0, m=1):
    result = kernels.impute(np.random.default_rng(1), *prepared(imputer, x, y, missing, levels), m, 1)
    assert result.status == OK
    return result.cells


def bounded(imputer, x, y, missing, low, high, seed=1):
    rng, chain = np.random.default_rng(seed), kernels.new_chain(*prepared(imputer, x, y, missing, 0))
    chain.columns["low"][-1], chain.columns["high"][-1] = low, high
    assert kernels.start_chain(rng, chain) == kernels.sweep(rng, chain) == OK
    return chain.cells


def test_polr_agrees_with_the_posterior_of_a_plain_fit():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(330, 2))
    y = np.digitize(x @ [1, -0.5] + rng.logistic(size=330), [-1.5, 0, 2])

    def probabilities(theta, rows):
        return np.diff(special.expit(theta[2:] - (rows @ theta[:2])[:, None]), prepend=0, append=1)

    def deviance(theta):
        return -np.log(probabilities(theta, x[30:])[np.arange(300), y[30:]]).sum()

    mode = optimize.minimize(deviance, [1, -0.5, -1.5, 0, 2], method="Nelder-Mead", tol=1e-8).x
    steps = 1e-3 * np.eye(5)
    hessian = [
        [deviance(mode + a + b) - deviance(mode + a) - deviance(mode + b) + deviance(mode) for a in steps]
        for b in steps
    ]
    thetas = rng.multivariate_normal(mode, 1e-6 * np.linalg.inv(hessian), 4000)
    expected = np.array([probabilities(theta, x[:30]) for theta in thetas])
    drawn = draws(POLR, x, y, slice(30), 4, 20_000)
    np.testing.assert_allclose(
        (drawn[..., None] == np.arange(4)).mean(axis=0), expected.mean(axis=0), atol=0.02
    )
    # The sum's variance has a part from the parameters, which is about a tenth.
    means, squares = expected @ np.arange(4), expected @ np.arange(4) ** 2
    variance = (squares - means**2).sum(axis=1).mean() + means.sum(axis=1).var()
    assert drawn.sum(axis=1).var() == pytest.approx(variance, rel=0.035)


@pytest.mark.parametrize("present", [[0, 2, 3], [1, 4], [2]])
def test_polr_imputes_only_the_levels_that_it_has_seen(present):
    rng = np.random.default_rng(2)
    drawn = draws(POLR, rng.normal(size=(200, 1)), rng.choice(present, 200), slice(80), 5, 20)
    assert np.unique(drawn).tolist() == present


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_polr_under_perfect_prediction(noise):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(900, 3))
    y = np.digitize(x[:, 0] + noise * rng.normal(size=900), [-1, 0.5, 1.6])
    drawn = draws(POLR, x, y, slice(300), 4, 50).astype(int)
    assert (drawn == y[:300]).mean() > 0.93
    np.testing.assert_allclose(
        np.bincount(drawn.ravel()) / drawn.size, np.bincount(y[:300]) / 300, atol=0.015
    )


@pytest.mark.parametrize(
    ("imputer", "shares", "predictors"),
    [
        (kernels.LOGREG, [0.97, 0.03], 40),
        (kernels.LOGREG, [0.03, 0.97], 40),
        (kernels.POLYREG, [0.6, 0.03, 0.37], 30),
        (kernels.POLYREG, [0.03, 0.6, 0.37], 30),
        (POLR, [0.6, 0.37, 0.03], 40),
    ],
)
def test_a_level_with_fewer_cases_than_predictors_keeps_its_share(imputer, shares, predictors):
    rng, rare, ratios = np.random.default_rng(4), np.argmin(shares), []
    for _ in range(60):
        y = rng.choice(len(shares), 1000, p=shares)
        drawn = draws(imputer, rng.normal(size=(1000, predictors)), y, slice(500), len(shares), 4)
        ratios.append([(drawn == rare).mean(), (y[500:] == rare).mean()])
    assert np.divide(*np.mean(ratios, axis=0)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("mean", "size"), [(0.4, np.inf), (4, np.inf), (4, 0.5), (300, 5), (1e6, np.inf)])
def test_poisson_draws_the_distribution_of_the_counts(mean, size):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(40_000, 1))
    means = mean * np.exp(0.4 * x[:, 0])
    y = rng.poisson(means if size == np.inf else rng.gamma(size, means / size))
    drawn = draws(POISSON_IMPUTER, x, y, slice(10_000))[0]
    assert (drawn == drawn.round()).all()
    assert stats.ks_2samp(drawn, y[:10_000], method="asymp").statistic < 0.025
    scaled = (drawn - means[:10_000]) / np.sqrt(means + means**2 / size)[:10_000]
    assert scaled.var() == pytest.approx(1, abs=0.15)


def test_poisson_keeps_a_group_without_any_count_near_zero():
    rng = np.random.default_rng(6)
    group = rng.integers(2, size=(300, 1))
    drawn = draws(POISSON_IMPUTER, group, rng.poisson(5.0 * group[:, 0]), slice(100), m=100)
    assert drawn[:, group[:100, 0] == 0].mean() < 0.03
    assert draws(POISSON_IMPUTER, group, np.zeros(300), slice(100), m=100).mean() < 0.02
    with pytest.raises(ValueError, match="whole numbers"):
        draws(POISSON_IMPUTER, group, rng.normal(size=300), slice(100))


@pytest.mark.parametrize("imputer", [NORM, NORM_BOOT, NORM_NOB])
@pytest.mark.parametrize(("place", "high"), [(0, np.inf), (-1.5, np.inf), (-30, np.inf), (1, 3)])
def test_normal_draws_follow_a_truncated_regression(imputer, place, high):
    rng = np.random.default_rng(7)
    x = np.r_[np.full(3000, place), rng.uniform(-1, 1, 50_000)]
    given_x = stats.truncnorm(-0.5 - x, high - 0.5 - x, 0.5 + x)
    y = given_x.rvs(random_state=rng)
    drawn = bounded(imputer, x[:, None], y, slice(3000), 0, high)
    assert 0 < drawn.min() <= drawn.max() < high
    assert (
        stats.kstest(drawn, stats.truncnorm(-0.5 - place, high - 0.5 - place, 0.5 + place).cdf).statistic
        < 0.04
    )


@pytest.mark.parametrize(
    ("place", "low", "high"), [(0, 1, np.inf), (-3, 0.5, np.inf), (1.5, 0, 7.5), (0, 2, 9)]
)
@pytest.mark.parametrize("size", [1e9, 4])
def test_counts_follow_a_truncated_regression(place, low, high, size):
    rng, counts = np.random.default_rng(8), np.arange(np.ceil(low), min(high + 0.1, 80))
    levels = np.array([place, -1, 0, 1])
    masses = stats.nbinom(size, size / (size + 3 * np.exp(0.8 * levels[:, None]))).pmf(counts)
    below, group = masses.cumsum(axis=1) / masses.sum(axis=1, keepdims=True), np.repeat(range(4), 4000)
    y = counts[(rng.random((len(group), 1)) > below[group]).sum(axis=1)]
    drawn = bounded(POISSON_IMPUTER, levels[group, None], y, slice(4000), low, high)
    assert np.isin(drawn, counts).all()
    np.testing.assert_allclose((drawn[:, None] <= counts).mean(axis=0), below[0], atol=0.05)


@pytest.mark.parametrize(
    ("imputer", "low", "high", "make"),
    [
        (NORM, 0, np.inf, lambda rng, z: np.exp(z)),
        (NORM, 0, np.inf, lambda rng, z: np.maximum(z, 0)),
        (NORM, 0, 100, lambda rng, z: 100 * special.expit(2 * z + 1)),
        (POISSON_IMPUTER, 1, np.inf, lambda rng, z: 1 + rng.poisson(np.exp(z - 1))),
        (POISSON_IMPUTER, 0, 7, lambda rng, z: rng.binomial(7, special.expit(2 * z + 1))),
    ],
)
@pytest.mark.parametrize("n", [40, 600])
def test_bounds_leave_the_mean_of_other_shapes_in_place(imputer, low, high, make, n):
    rng, gaps = np.random.default_rng(12), []
    for _ in range(100):
        x = rng.normal(size=(n, 2))
        y = make(rng, 0.5 * x[:, 0] + 0.7 * rng.normal(size=n))
        drawn = bounded(imputer, x, y, slice(n // 2), low, high, rng)
        assert low <= drawn.min() <= drawn.max() <= high
        gaps.append((drawn.mean() - y[: n // 2].mean()) / y.std())
    assert abs(np.mean(gaps)) < 0.01 + 3 * np.std(gaps) / 10


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("polr", 3),
        ("polyreg", 3),
        ("logreg", 2),
        ("il", 2),
        ("poisson", 0),
        ("norm-boot", 0),
        ("cart", 3),
        ("rf", 0),
    ],
)
def test_a_case_that_is_listed_neither_as_observed_nor_as_missing_has_no_say(name, levels):
    rng, imputer, drawn = np.random.default_rng(11), kernels.IMPUTERS.number(kernels.IMPUTERS.named[name]), []
    x = rng.normal(size=(200, 2))
    y = np.digitize(x[:, 0] + rng.normal(size=200), [0, 1]).clip(max=(levels or 3) - 1)
    for unlisted in (0, 1):
        y[150:] = unlisted
        rng, chain = np.random.default_rng(1), kernels.new_chain(*prepared(imputer, x, y, slice(50), levels))
        chain.columns["observed"][-1], chain.order[2, :150] = 100, np.r_[50:150, :50]
        assert kernels.start_chain(rng, chain) == kernels.sweep(rng, chain) == OK
        drawn.append(chain.cells)
    np.testing.assert_allclose(*drawn)


def test_norm_boot_draws_parameters_and_norm_nob_does_not():
    rng = np.random.default_rng(9)
    x = rng.normal(size=(600, 1))
    y = 3 + x[:, 0] + 2 * rng.normal(size=600)
    design = np.c_[np.ones(600), x]
    b, squares = np.linalg.lstsq(design[300:], y[300:])[:2]
    total, variance = design[:300].sum(axis=0), squares[0] / 298
    of_parameters = total @ np.linalg.inv(design[300:].T @ design[300:]) @ total
    for imputer, spread in ((NORM_NOB, 300), (NORM_BOOT, 300 + of_parameters)):
        sums = draws(imputer, x, y, slice(300), m=5000).sum(axis=1)
        assert sums.mean() == pytest.approx(total @ b, abs=3)
        assert sums.var() == pytest.approx(variance * spread, rel=0.08)


def test_il_draws_with_the_weights_of_fil():
    rng, n = np.random.default_rng(10), 20_000
    x = rng.normal(size=(n, 2))
    y = 1.0 * (x @ [1.5, 1] + rng.logistic(size=n) > 0)
    missing = x @ [1, -1] + 2 * y - 2 + rng.logistic(size=n) > 0
    design = np.c_[np.ones(n), x]
    fil = kernels.fit_ibrahim_lipsitz(design, design, y, ~missing, True)
    p, index = special.expit(design @ fil.estimate), design @ fil.missingness[:-1]
    one, zero = p * special.expit(index + fil.missingness[-1]), (1 - p) * special.expit(index)
    # The second predictor is there twice, and must drop out.
    drawn = draws(IL, x[:, [0, 1, 1]], y, missing, 2, 400).mean(axis=0)
    weights = (one / (one + zero))[missing]
    assert np.abs(drawn - weights).mean() < 0.02
    assert drawn.mean() == pytest.approx(weights.mean(), abs=0.003)
    assert weights.mean() > p[missing].mean() + 0.08
