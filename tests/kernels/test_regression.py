import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc_kernels import (
    FIRTH,
    GAUSSIAN,
    LOGIT,
    OK,
    PROBIT,
    SEPARATED,
    SINGULAR,
    TOO_FEW_ROWS,
    fit_regression,
)
from tests.kernels.samples import EXPECTED, logistic_sample, read, with_intercept
from tests.reference import regression
from tests.reference.derivatives import standard_errors

BINARY = {"logit": LOGIT, "probit": PROBIT, "firth": FIRTH}
FAMILIES = [GAUSSIAN, *BINARY.values()]


@pytest.mark.parametrize(
    ("name", "model", "tolerance"),
    [*[("logistic.csv", model, 1e-6) for model in BINARY], ("separated.csv", "firth", 1e-5)],
)
def test_agrees_with_r(name, model, tolerance):
    fit = fit_regression(*read(name), BINARY[model])
    assert_allclose(fit.estimate, EXPECTED[name][model]["estimate"], rtol=0, atol=tolerance)
    assert_allclose(fit.se, EXPECTED[name][model]["se"], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("n", "k"), [(9, 1), (40, 2), (203, 5), (1500, 19)])
def test_agrees_with_the_definitions(n, k):
    rng = np.random.default_rng(1)
    x = with_intercept(rng.normal(size=(n, k - 1)))
    y = x[:, -1] / 2 + rng.normal(size=n)
    estimate, squares, inverse = regression.least_squares(x, y)
    fit = fit_regression(x, y, GAUSSIAN)
    assert_allclose([fit.estimate, fit.se], [estimate, np.sqrt(np.diag(inverse) * squares / (n - k))], 1e-10)
    assert fit.loglik == pytest.approx(-n / 2 * np.log(2 * np.pi * np.e * squares / n))
    y = 1.0 * (y > 0)
    for model, family in BINARY.items():
        fit, b = fit_regression(x, y, family), regression.fit_binary(model, x, y)
        assert_allclose(fit.estimate, b, rtol=0, atol=1e-7)
        assert_allclose(fit.se, standard_errors(regression.fisher_information(model, x, 1, b)), 1e-6)
        assert fit.loglik == pytest.approx(regression.loglik(model, x, y, 1, b))


@pytest.mark.parametrize("coarsen", [np.asarray, np.round, lambda x: x > 0.8], ids=["none", "round", "dummy"])
def test_separation_agrees_with_linear_programming(coarsen):
    rng = np.random.default_rng(2)
    verdicts = set()
    for n in rng.integers(8, 45, 300):
        x, y = logistic_sample(rng, n)
        x[:, 1:3] = coarsen(x[:, 1:3])
        if np.linalg.matrix_rank(x) == 4:
            expected = SEPARATED if regression.is_separated(x, y) else OK
            assert [fit_regression(x, y, f).status for f in BINARY.values()] == [expected, expected, OK]
            verdicts.add(expected)
    assert verdicts == {OK, SEPARATED}


@pytest.mark.parametrize("family", FAMILIES)
def test_units_and_offsets_do_not_matter(family):
    x, y = read("logistic.csv")
    units = np.array([1, 1e-6, 1, 1e9])
    plain, moved = fit_regression(x, y, family), fit_regression(x * units + [0, 0, 1.7e9, 0], y, family)
    # Adding 1.7e9 rounds the data to 2e-7.
    assert_allclose((moved.estimate * units)[1:], plain.estimate[1:], 1e-6)
    assert_allclose((moved.se * units)[1:], plain.se[1:], 1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_degenerate_data_get_a_status(family):
    x, y = read("logistic.csv")
    for design, status in [
        (np.c_[x, x[:, 1] - 0.1 * x[:, 2]], SINGULAR),
        (np.c_[x, np.full(len(x), 0.1)], SINGULAR),
        (0 * x, SINGULAR),
        (x[:4], TOO_FEW_ROWS),
        (x[:0], TOO_FEW_ROWS),
    ]:
        fit = fit_regression(design, y[: len(design)], family)
        assert fit.status == status
        assert np.isnan([fit.estimate, fit.se]).all()
    assert fit_regression(x, 0 * y, family).status == (SEPARATED if family in (LOGIT, PROBIT) else OK)
