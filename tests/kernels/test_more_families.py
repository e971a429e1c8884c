"""Poisson, Cox and proportional odds, and robust covariances, against plain references."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import fastmc_kernels as kernels
from fastmc_kernels import COX, GAUSSIAN, LOGIT, OK, ORDINAL, POISSON, SEPARATED, SINGULAR, TOO_FEW_ROWS
from tests.kernels.samples import with_intercept
from tests.reference import families
from tests.reference.derivatives import derivative, information

NONE = np.zeros(0)


def sample(name, rng, n):
    """The family, the reference, x, y and the number of extra parameters."""
    x = rng.normal(size=(n, 2)) + np.array([0, 3])
    eta = 0.6 * x[:, 0] - 0.3 * x[:, 1] + 1
    if name == "poisson":
        return POISSON, families.poisson, with_intercept(x), 1.0 * rng.poisson(np.exp(eta))[:, None], 0
    if name == "gaussian":
        return (
            GAUSSIAN,
            families.gaussian,
            with_intercept(x),
            (eta + x[:, 0] * rng.normal(size=n))[:, None],
            0,
        )
    if name == "logit":
        return LOGIT, families.logit, with_intercept(x), 1.0 * (eta > rng.logistic(size=n))[:, None], 0
    if name == "ordinal":
        return (
            ORDINAL,
            families.ordinal,
            x,
            1.0 * np.digitize(eta + rng.logistic(size=n), [-1, 0, 1])[:, None],
            3,
        )
    time = rng.exponential(np.exp(-eta))
    y = np.c_[time if name == "cox" else np.ceil(3 * time), rng.random(n) < 0.7, rng.integers(0, 3, n) * 2]
    return COX, families.cox, x, y[:, : 3 if name == "strata" else 2].copy(), 0


@pytest.mark.parametrize("name", ["poisson", "ordinal", "cox", "ties", "strata"])
@pytest.mark.parametrize("spread", [0, 3])
def test_a_fit_is_the_maximum_with_the_inverse_information(name, spread):
    rng = np.random.default_rng(spread)
    family, loglik, x, y, extra = sample(name, rng, 83)
    weight = rng.lognormal(0, spread, len(x)) * (rng.random(len(x)) > 0.03 * spread)
    fit, plain = kernels.fit_model(x, y, weight, family, extra), partial(loglik, x, y, weight, 0.0)
    assert fit.status == OK
    assert fit.loglik == pytest.approx(plain(fit.estimate), rel=1e-9)
    assert_allclose(fit.covariance @ derivative(plain, fit.estimate), 0, atol=1e-6)
    assert_allclose(np.linalg.inv(fit.covariance), information(plain, fit.estimate), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", ["gaussian", "logit", "poisson", "ordinal", "cox", "ties", "strata"])
def test_the_sandwich_agrees_with_numerical_scores(name):
    rng = np.random.default_rng(5)
    family, loglik, x, y, extra = sample(name, rng, 70)
    weight, offset = rng.lognormal(0, 1, 70) * (rng.random(70) > 0.05), rng.normal(0, 0.3, 70)
    cluster = rng.integers(0, 9, 70) * 0.1 - 0.3
    fit = kernels.fit_robust(x, y, 1e6 * weight, offset, cluster, family, extra)
    expected = families.sandwich(loglik, x, y, weight, offset, cluster, fit.estimate)
    assert_allclose(fit.covariance, expected, rtol=2e-3, atol=1e-5)
    alone, each = (
        kernels.fit_robust(x, y, weight, offset, own, family, extra) for own in (NONE, np.arange(70.0))
    )
    assert_allclose(alone.covariance, each.covariance)


@pytest.mark.parametrize("name", ["cox", "ties"])
def test_cox_agrees_with_statsmodels_whatever_the_origin(name):
    _, _, x, y, _ = sample(name, np.random.default_rng(1), 1500)
    fit = kernels.fit_cox(x + 1e6, y[:, 0].copy(), y[:, 1].copy())
    expected = sm.PHReg(y[:, 0], x, y[:, 1], ties="efron").fit()
    assert_allclose([fit.estimate, fit.se], [expected.params, expected.bse], rtol=1e-6)


@pytest.mark.parametrize("scale", [0.01, 1e7])
def test_poisson_agrees_with_statsmodels_on_rare_and_vast_counts(scale):
    rng = np.random.default_rng(2)
    x, offset = with_intercept(rng.normal(size=(900, 2))), np.log(rng.uniform(1, 9, 900) * 1e5)
    y = 1.0 * rng.poisson(scale * np.exp(x[:, 1] + offset) / 1e5)
    fit, expected = (
        kernels.fit_poisson(x, y, offset),
        sm.GLM(y, x, sm.families.Poisson(), offset).fit(tol=1e-12),
    )
    assert_allclose([fit.estimate, fit.se], [expected.params, expected.bse], rtol=1e-5, atol=1e-9)


def test_log_densities():
    rng = np.random.default_rng(3)
    _, _, x, y, _ = sample("poisson", rng, 50)
    y[:3, 0], b = [0, 170, 1e5], np.array([1, 0.5, 0.2])
    expected = stats.poisson.logpmf(y[:, 0], np.exp(x @ b))
    assert_allclose(kernels.log_densities(x, y, b, 1.0, POISSON, 0), expected, rtol=1e-11)
    _, _, x, y, _ = sample("ordinal", rng, 50)
    theta = np.array([0.4, -0.2, -1, 0.1, 2])
    expected = [families.ordinal(x, y, own, 0.0, theta) for own in np.eye(50)]
    assert_allclose(kernels.log_densities(x, y, theta, 1.0, ORDINAL, 3), expected, rtol=1e-10)
    _, _, x, y, _ = sample("cox", rng, 50)
    risk = np.exp(x @ theta[:2])
    jumps = y[:, 1] / [risk[y[:, 0] >= time].sum() for time in y[:, 0]]
    hazard = np.array([jumps[y[:, 0] <= time].sum() for time in y[:, 0]])
    assert_allclose(
        kernels.log_densities(x, y, theta[:2], 1.0, COX, 0), y[:, 1] * np.log(risk) - hazard * risk
    )


TIME = np.arange(1.0, 41)
GROUP = (np.arange(40) % 2 * 1.0)[:, None]


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (lambda: kernels.fit_cox(GROUP, TIME, 0 * TIME), TOO_FEW_ROWS),
        (lambda: kernels.fit_cox(GROUP, TIME, GROUP[:, 0]), SEPARATED),
        (lambda: kernels.fit_cox(TIME[:, None] ** 2, TIME, TIME**0), SEPARATED),
        (lambda: kernels.fit_cox(0 * GROUP + 0.1, TIME, TIME**0), SINGULAR),
        (lambda: kernels.fit_model(GROUP, np.c_[TIME, TIME**0, GROUP], TIME**0, COX, 0), SINGULAR),
        (lambda: kernels.fit_poisson(with_intercept(GROUP), GROUP[:, 0] * TIME, 0 * TIME), SEPARATED),
        (lambda: kernels.fit_poisson(with_intercept(GROUP), 0 * TIME, 0 * TIME), SEPARATED),
        (lambda: kernels.fit_ordinal(TIME[:, None], TIME // 15, 3), SEPARATED),
        (lambda: kernels.fit_ordinal(GROUP, TIME // 21 * 2, 3), SINGULAR),
        (lambda: kernels.fit_model(with_intercept(GROUP), GROUP, GROUP[:, 0], LOGIT, 0), SINGULAR),
        (lambda: kernels.fit_model(GROUP, GROUP, 0 * TIME, GAUSSIAN, 0), TOO_FEW_ROWS),
        (lambda: kernels.fit_robust(GROUP, GROUP, TIME, NONE, 0 * TIME, GAUSSIAN, 0), TOO_FEW_ROWS),
    ],
)
def test_data_without_an_estimate_get_a_status(call, status):
    fit = call()
    assert fit.status == status
    assert np.isnan(fit.estimate).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.fit_cox(GROUP, -TIME, TIME**0), "negative"),
        (lambda: kernels.fit_cox(GROUP, TIME, TIME), "event must"),
        (lambda: kernels.fit_poisson(GROUP, -TIME, TIME), "negative"),
        (lambda: kernels.fit_ordinal(GROUP, TIME, 3), "codes 0"),
        (lambda: kernels.fit_model(GROUP, np.c_[TIME, GROUP, -TIME], TIME, COX, 0), "stratum"),
    ],
)
def test_a_mistake_gets_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
