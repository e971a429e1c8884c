"""FIML and data augmentation, against a plain reference and exact results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastmc_kernels as kernels
from fastmc_kernels import OK, SINGULAR, TOO_FEW_ROWS
from tests.kernels.samples import with_intercept
from tests.reference import normal


def with_holes(seed, n, rates):
    rng, p = np.random.default_rng(seed), len(rates)
    data = rng.multivariate_normal(np.arange(p), (np.eye(p) + 1) / 2, n)
    data[:, 0] += 0.3 * data[:, 1] ** 2  # no formula may rest on normal data
    return np.where(rng.random((n, p)) < rates, np.nan, data)


def fiml(data, k):
    return kernels.fit_fiml(with_intercept(data[:, :k]), data[:, k].copy(), data[:, k + 1 :].copy())


@pytest.mark.parametrize(
    ("n", "rates", "k"),
    [
        (60, [0.3, 0.3, 0.3], 2),
        (90, [0, 0.4, 0.3, 0], 2),
        (90, [0.3, 0, 0, 0.3], 1),
        (40, [0.5, 0, 0.2], 0),
        (30, [0, 0, 0], 2),
    ],
)
def test_fiml_is_the_maximum_with_the_observed_information(n, rates, k):
    data = with_holes(n, n, rates)
    fit, (estimate, covariance) = fiml(data, k), normal.fiml(data, k)
    assert fit.status == OK
    assert_allclose(fit.estimate, estimate, atol=1e-6)
    assert_allclose(fit.covariance, covariance, atol=1e-6)


def test_fiml_with_more_columns_than_a_pack_and_in_any_units():
    data = with_holes(1, 150, [0.15] * 9 + [0, 0.2])
    fit, (_, covariance) = fiml(data, 9), normal.em(data)
    assert_allclose(fit.estimate[1:], np.linalg.solve(covariance[:9, :9], covariance[:9, 9]), atol=1e-6)
    units = np.logspace(-6, 6, 11)
    scaled = fiml((data + 1e4) * units, 9)
    assert_allclose(scaled.estimate[1:], fit.estimate[1:] * units[9] / units[:9], rtol=1e-5)
    assert_allclose(scaled.se[1:], fit.se[1:] * units[9] / units[:9], rtol=1e-5)


def test_auxiliary_columns_that_tell_nothing_change_nothing():
    data = with_holes(2, 80, [0, 0.3, 0.3, 0])
    useless = np.c_[2 * data[:, 3] - data[:, 0], np.ones(80), np.full(80, np.nan)]
    assert_allclose(fiml(np.c_[data, useless], 2).covariance, fiml(data, 2).covariance, rtol=1e-6)


def test_a_fit_that_the_data_cannot_give_has_a_status():
    data = with_holes(3, 80, [0, 0, 0.2])
    apart, collinear, empty = data.copy(), data.copy(), data.copy()
    apart[:40, 0] = apart[40:, 1] = empty[:, 2] = np.nan
    collinear[:, 1] = 2 * data[:, 0]
    for spoiled, status in [
        (apart, SINGULAR),
        (collinear, SINGULAR),
        (empty, TOO_FEW_ROWS),
        (data[:3], TOO_FEW_ROWS),
    ]:
        fit = fiml(spoiled, 2)
        assert fit.status == status
        assert np.isnan(fit.estimate).all()
    with pytest.raises(ValueError, match="infinite"):
        fiml(data * [1, np.inf, 1], 2)


def test_one_incomplete_column_is_drawn_from_its_predictive_t():
    data = with_holes(4, 14, [0, 0, 0])
    data[:3, 2] = np.nan
    drawn = kernels.impute_normal(np.random.default_rng(1), data, 20_000, 0)
    x, y = with_intercept(data[:, :2]), data[3:, 2]
    slopes, (squares,), *_ = np.linalg.lstsq(x[3:], y)
    scale = np.sqrt(squares / 8 * (1 + x[0] @ np.linalg.inv(x[3:].T @ x[3:]) @ x[0]))
    scores = (drawn.completed[:, 0, 2] - x[0] @ slopes) / scale
    assert stats.kstest(scores, stats.t(8).cdf).pvalue > 0.001
    assert abs(np.corrcoef(scores[1:], scores[:-1])[0, 1]) < 0.03


def test_imputations_keep_the_data_and_agree_with_fiml():
    data = with_holes(5, 1000, [0, 0.3, 0.4, 0.3])
    drawn, fit = kernels.impute_normal(np.random.default_rng(1), data, 400, 0), fiml(data, 2)
    assert drawn.status == OK
    assert_array_equal(np.where(np.isnan(data), np.nan, drawn.completed[7]), data)
    fits = [
        kernels.fit_regression(with_intercept(one[:, :2]), one[:, 2].copy(), kernels.GAUSSIAN)
        for one in drawn.completed
    ]
    pooled = kernels.rubin(np.array([f.estimate for f in fits]), np.array([f.se**2 for f in fits]), np.inf)
    # Four Monte Carlo errors, if half of the information is missing.
    assert (abs(pooled.estimate - fit.estimate) < 0.14 * fit.se).all()
    assert_allclose(pooled.se, fit.se, rtol=0.07)


def test_a_ridge_steadies_a_model_with_few_complete_rows():
    drawn = kernels.impute_normal(np.random.default_rng(1), with_holes(6, 30, [0.3] * 8), 3, 0)
    assert (drawn.status, drawn.ridge) == (OK, 1)
    assert np.isfinite(drawn.completed).all()
