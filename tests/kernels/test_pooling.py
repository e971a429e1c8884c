import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc_kernels import rubin
from tests.kernels.samples import EXPECTED
from tests.reference import pooling


@pytest.mark.parametrize("case", EXPECTED["pool"])
def test_agrees_with_mice(case):
    pooled = rubin(np.c_[case["estimates"]], np.c_[case["variances"]], float(case["df_complete"] or np.inf))
    assert_allclose(np.ravel(pooled), [case[field] for field in pooled._fields], 1e-8)


@pytest.mark.parametrize("df", [3.0, 200.0, np.inf])
def test_agrees_with_the_definition(df):
    estimates, variances = np.random.default_rng(1).random((2, 7, 4))
    assert_allclose(rubin(estimates, variances, df), pooling.rubin(estimates, variances, df), 1e-12)


@pytest.mark.parametrize(("df_complete", "df"), [(np.inf, np.inf), (22.0, 22 * 23 / 25)])
def test_equal_estimates(df_complete, df):
    pooled = rubin(np.full((3, 1), 0.1), np.full((3, 1), 4.0), df_complete)
    assert_allclose(np.ravel(pooled), [0.1, 2, df, 0, 2 / (df + 3)], 1e-14)


def test_a_nan_spoils_its_own_term_only():
    estimates, variances = np.ones((2, 3, 3))
    estimates[1, 0] = variances[1, 1] = np.nan
    assert (np.isnan(rubin(estimates, variances, 9.0)) == [True, True, False]).all()
