"""Ordered categories keep proportional odds, unless the data contradict them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fastmc
from fastmc_kernels.chained.helpers import standardised_rows
from fastmc_kernels.imputers.proportionality import odds_misfit
from tests.calibration import assert_calibrated, fits


def graded(rng, codes, missing=0.4):
    return (
        pd.Series(pd.Categorical(codes, ordered=True))
        .map("l{}".format)
        .mask(rng.random(len(codes)) < missing)
    )


def one_level_differs(rng, levels=3, level=1, effect=1.0):
    codes = rng.integers(0, levels, 1000)
    return pd.DataFrame({"g": graded(rng, codes), "y": effect * (codes == level) + rng.normal(size=1000)})


def polarised(rng):
    arm = rng.integers(0, 2, 1000)
    codes = np.digitize(rng.logistic(size=1000) * (1 + arm), [-2, -0.7, 0.7, 2])
    return pd.DataFrame({"arm": arm, "g": graded(rng, codes)})


def imputed(data, **options):
    return fastmc.mice(data, m=2, iterations=1, seed=1, workers=1, progress=False, **options)


@pytest.mark.parametrize(
    ("make", "formula", "term", "truth"),
    [
        (one_level_differs, "y ~ g", "g[T.l1]", 1),
        (lambda rng: one_level_differs(rng, 5, 4, 1.5), "y ~ g", "g[T.l3]", 0),
        (polarised, "I(g == 'l4') ~ arm", "arm", expit(-1) - expit(-2)),
    ],
)
def test_odds_that_are_not_proportional_bias_nothing(make, formula, term, truth):
    assert_calibrated(fits(make, formula, term, 50, m=5), truth)


def test_the_switch_is_noted_and_a_named_imputer_is_obeyed():
    data = one_level_differs(np.random.default_rng(1))
    assert imputed(data).methods["g"] == "polyreg"
    assert any("contradict proportional odds" in note for note in imputed(data).notes)
    for options in ({"methods": "polr"}, {"methods": {"g": "polr"}}, {"predictors": {"g": []}}):
        assert imputed(data, **options).methods["g"] == "polr"


@pytest.mark.parametrize(("n", "items", "loading"), [(20_000, 4, 0.7), (20_000, 3, 0.95), (1000, 40, 0.8)])
def test_levels_cut_from_normal_variables_keep_proportional_odds(n, items, loading):
    rng = np.random.default_rng(1)
    latent = loading * rng.normal(size=n) + (1 - loading**2) ** 0.5 * rng.normal(size=(items, n))
    codes = np.digitize(latent, [-1.5, -0.5, 0.5, 2])
    data = pd.DataFrame({f"item{j}": graded(rng, own, 0.2) for j, own in enumerate(codes)})
    assert set(imputed(data).methods.values()) == {"polr"}


def test_the_misfit_against_statsmodels_and_its_test_under_the_model():
    rng, n, alarms = np.random.default_rng(1), 2000, []
    seen = np.ones((2, n), bool)
    for _ in range(400):
        x = standardised_rows(rng.normal(size=(2, n)), seen, np.arange(2), np.full(2, np.nan))
        codes = 1.0 * np.digitize(x[0] + rng.logistic(size=n), [-1, 1])
        alarms.append(odds_misfit(x, codes, seen[0], 3, np.array([1.96, 1e9])) > 0)
    assert 0.02 < np.mean(alarms) < 0.09  # with three levels, the two cuts give one test
    below = OrderedModel(codes, x.T, distr="logit").fit(method="newton", disp=False).predict().cumsum(axis=1)
    expected = np.abs(x @ ((codes[:, None] <= [0, 1]) - below[:, :2])).max() / n
    assert odds_misfit(x, codes, seen[0], 3, np.zeros(2)) == pytest.approx(expected, abs=2e-4)
