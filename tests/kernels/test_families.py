"""What every family must do, and the covariance matrices of the fits."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import fastmc
from fastmc_kernels import FIRTH, GAUSSIAN, LOGIT, OK, POISSON, PROBIT, fit_model, log_densities
from tests.kernels.samples import selection_sample, with_intercept
from tests.reference import heckman, ibrahim_lipsitz
from tests.reference.derivatives import information

RNG = np.random.default_rng(1)
X = with_intercept(RNG.normal(size=(203, 3)) + RNG.normal(size=(203, 1)) + [0, 50, 0])
Y = 1.0 * (X[:, [1]] / 2 + RNG.normal(size=(203, 1)) > 0)
ONES = np.ones(203)


@pytest.mark.parametrize("family", [GAUSSIAN, LOGIT, PROBIT, FIRTH, POISSON])
def test_a_weight_counts_a_row_so_many_times(family):
    weight = np.random.default_rng(2).integers(0, 4, len(X))
    weighted = fit_model(X, Y, 1.0 * weight, family, 0)
    repeated = fit_model(X.repeat(weight, axis=0), Y.repeat(weight, axis=0), np.ones(weight.sum()), family, 0)
    assert weighted.status == OK
    for ours, expected in zip(weighted, repeated, strict=True):
        assert_allclose(ours, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "model"),
    [
        (GAUSSIAN, sm.families.Gaussian()),
        (LOGIT, sm.families.Binomial()),
        (PROBIT, sm.families.Binomial(sm.families.links.Probit())),
    ],
)
def test_weighted_fits_agree_with_statsmodels(family, model):
    weight = np.random.default_rng(3).uniform(0.1, 5, len(X))
    fit, expected = (
        fit_model(X, Y, weight, family, 0),
        sm.GLM(Y, X, model, freq_weights=weight).fit(tol=1e-13),
    )
    assert_allclose(fit.estimate, expected.params, rtol=1e-6)
    assert_allclose(fit.covariance, expected.cov_params(), rtol=1e-5)
    assert weight @ log_densities(X, Y, fit.estimate, fit.scale, family, 0) == pytest.approx(fit.loglik)


@pytest.mark.parametrize(
    ("family", "density"),
    [
        (GAUSSIAN, lambda y, eta: stats.norm.logpdf(y, eta, 2.0)),
        (LOGIT, lambda y, eta: special.log_expit((2 * y - 1) * eta)),
        (FIRTH, lambda y, eta: special.log_expit((2 * y - 1) * eta)),
        (PROBIT, lambda y, eta: special.log_ndtr((2 * y - 1) * eta)),
    ],
)
def test_log_densities_agree_with_scipy_into_the_tails(family, density):
    b = np.array([0, 9.0, 0, -1])
    assert_allclose(log_densities(X, Y, b, 2.0, family, 0), density(Y[:, 0], X @ b), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_model(X, Y, -ONES, LOGIT, 0), "negative"),
        (lambda: fit_model(X, Y[:9], ONES, LOGIT, 0), "same number of rows"),
        (lambda: fit_model(X, np.c_[Y, Y], ONES, LOGIT, 0), "a column for each"),
        (lambda: fit_model(X, Y, ONES, -1, 0), "family must"),
        (lambda: fit_model(X, Y, ONES, LOGIT, 1), "extra"),
        (lambda: log_densities(X, Y, ONES, 1.0, LOGIT, 0), "shapes differ"),
    ],
)
def test_a_mistake_gets_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def as_table(z, y, seen):
    return pd.DataFrame(z[:, 1:], columns=["a", "b", "c"]).assign(y=np.where(seen, y, np.nan))


def test_the_covariance_of_il_is_the_inverse_information():
    data = selection_sample(np.random.default_rng(2), 301, 0.3, True)
    fit = fastmc.fit("y ~ a + b", as_table(*data[1:]), method="il", missingness="a + b + c")
    theta = np.r_[fit.table["estimate"], fit.missingness["estimate"]]
    expected = np.linalg.inv(information(partial(ibrahim_lipsitz.loglik, *data), theta))
    assert_allclose(fit.cov, expected[:3, :3], rtol=1e-4)


@pytest.mark.parametrize("binary", [True, False])
def test_the_covariance_of_heckman_is_the_inverse_information(binary):
    data = selection_sample(np.random.default_rng(3), 400, 0.4, binary)
    fit = fastmc.fit("y ~ a + b", as_table(*data[1:]), "probit" if binary else "gaussian", "heckman-ml")
    log_sigma = [] if binary else [np.log(fit.errors["estimate"]["sigma"])]
    theta = np.r_[fit.table["estimate"], fit.selection["estimate"], log_sigma, np.arctanh(fit.rho)]
    expected = np.linalg.inv(information(partial(heckman.loglik, *data, binary), theta))
    assert_allclose(fit.cov, expected[:3, :3], rtol=1e-3)


def test_a_pooled_covariance_follows_rubins_rules():
    _, z, y, seen = selection_sample(np.random.default_rng(4), 200, 0, False)
    data = as_table(z, y, seen)
    data.loc[:40, "a"] = np.nan
    imputed = fastmc.mice(data, m=6, seed=1)
    fits = [sm.OLS.from_formula("y ~ a + b", table).fit() for table in imputed]
    between = np.cov([fit.params for fit in fits], rowvar=False)
    expected = np.mean([fit.cov_params() for fit in fits], axis=0) + (1 + 1 / 6) * between
    assert_allclose(imputed.fit("y ~ a + b").cov, expected)
    assert_allclose(fastmc.pool(fits).cov, expected)
