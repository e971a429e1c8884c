"""Bias and coverage of the imputers in studies, and how they are chosen on a table."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.errors import InputError
from tests.calibration import assert_calibrated, fits
from tests.methods.test_imputers import smoking
from tests.studies import one_cell

X = {"n": 300, "x": {"dist": "normal"}}
NORMAL = {"dist": "normal", "coef": {"x": 0.8}, "sd": 0.6}
ORDERED = {"dist": "ordinal", "cuts": [-2, -0.5, 0.5, 2], "coef": {"x": 0.8}}
COUNT = {"dist": "poisson", "intercept": 0.5, "coef": {"x": 0.8}}


def estimates(population, missing, formula, family, imputers, replications=400):
    analysis = {"formula": formula, "family": family, "truth": "complete-data"}
    study = one_cell(X | population, missing, analysis, {"mice": {"m": 10, "imputers": imputers}})
    rows = fastmc.run(study, replications=replications, methods="mice", workers=1, progress=False).estimates()
    return rows[rows["method"] == "mice"].set_index("term")


def holes(column, **weights):
    return {"columns": [column], "prop": 0.4, "weights": weights}


@pytest.mark.parametrize(
    ("imputer", "y", "family"),
    [("polr", ORDERED, "ordinal"), ("poisson", COUNT, "poisson"), ("norm-boot", NORMAL, "gaussian")],
)
def test_a_slope_under_the_imputers_own_model(imputer, y, family):
    assert_calibrated(estimates({"y": y}, holes("y", x=1), "y ~ x", family, {"y": imputer}).loc["x"], 0.8)


def test_the_mean_of_overdispersed_counts():
    y = {"dist": "negative-binomial", "size": 1, "intercept": 0.5, "coef": {"x": 0.5}}
    rows = estimates({"y": y}, holes("y", x=1), "y ~ 1", "gaussian", {"y": "poisson"})
    assert_calibrated(rows, np.exp(0.5 + 0.5**2 / 2))


@pytest.mark.parametrize(
    ("imputer", "v"),
    [("polr", ORDERED), ("poisson", COUNT), ("norm-boot", {"dist": "skewed", "coef": {"x": 0.5}})],
)
def test_a_covariate_in_a_chain(imputer, v):
    population = {"v": v, "w": {"dist": "normal"}, "y": {"dist": "normal", "coef": {"x": 0.5, "w": 0.3}}}
    missing = [holes("v", y=1), holes("w", y=-0.5)]
    rows = estimates(population, missing, "y ~ x + v + w", "gaussian", {"v": imputer, "w": "norm"})
    assert_calibrated(rows.loc["x"], 0.5, bias=0.01)


@pytest.mark.parametrize(
    ("imputer", "least", "most"), [("norm-nob", 0.85, 0.93), ("cart", 0.75, 0.9), ("rf", 0.88, 0.96)]
)
def test_how_far_the_others_fall_short(imputer, least, most):
    rows = estimates({"y": NORMAL}, holes("y", x=1), "y ~ x", "gaussian", {"y": imputer}).loc["x"]
    assert rows["estimate"].mean() == pytest.approx(0.8, abs=0.035)
    assert least < ((rows["lower"] < 0.8) & (rows["upper"] > 0.8)).mean() < most


@pytest.mark.parametrize("imputer", ["cart", "rf"])
def test_trees_find_an_interaction_that_nobody_named(imputer):
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=2000), rng.choice(list("abc"), 2000)
    y = np.where(g == "b", -x, x) + 0.5 * rng.normal(size=2000)
    data = pd.DataFrame({"x": x, "g": g, "y": np.where(rng.random(2000) < 0.4, np.nan, y)})
    completed = fastmc.mice(data, m=1, methods={"y": imputer}, seed=1).complete()[data["y"].isna()]
    slopes = [np.polyfit(own["x"], own["y"], 1)[0] for _, own in completed.groupby("g")]
    np.testing.assert_allclose(slopes, [1, -1, 1], atol=0.15)


def test_lrd_after_strong_dropout():
    rows = estimates({"y": NORMAL}, holes("y", x=2.5), "y ~ x", "gaussian", {"y": "lrd"}, 1000)
    assert_calibrated(rows.loc["Intercept"], 0, bias=0.005, coverage=0.92)
    assert_calibrated(rows.loc["x"], 0.8, bias=0.015, coverage=0.88)


def test_il_removes_most_of_the_bias_of_an_outcome_that_drives_its_own_holes():
    population = {"n": 800, "w": {"dist": "normal"}, "y": {"dist": "bernoulli", "coef": {"x": 1, "w": 1}}}
    missing = [{**holes("y", x=1, w=-1, y=2), "scale": "raw"}, {"columns": ["w"], "prop": 0.2}]
    rows = {
        name: estimates(population, missing, "y ~ x + w", "logit", {"y": name, "w": "norm"}, 100).loc[
            "Intercept"
        ]
        for name in ("il", "logreg")
    }
    assert rows["logreg"]["estimate"].mean() < -0.5
    assert_calibrated(rows["il"], 0, bias=0.15, coverage=0.9)


@pytest.mark.parametrize("own_holes", [0, 0.08])
def test_follow_up_questions_do_not_make_ordered_levels_drift(own_holes):
    shares = []
    for seed in range(12):
        data = smoking(np.random.default_rng(seed), own_holes)
        data["status"] = pd.Categorical(data["status"], ["never", "former", "now"], ordered=True)
        imputed = fastmc.mice(data, m=2, iterations=40, seed=seed, workers=1)
        shares += [
            one["status"][data["status"].isna()].value_counts(normalize=True, sort=False) for one in imputed
        ]
    assert imputed.methods["status"] == "polr"
    np.testing.assert_allclose(np.mean(shares, axis=0), [0.5, 0.3, 0.2], atol=0.03)


def test_which_columns_an_imputer_takes():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"x": rng.normal(size=99), "score": rng.choice([1, 2.5, 10], 99), "g": list("abc") * 33}
    )
    data = data.mask(rng.random(data.shape) < 0.2)
    imputed = fastmc.mice(data, m=2, methods={"score": "polr", "g": "cart"}, seed=1)
    assert set(imputed.complete()["score"]) == {1, 2.5, 10}
    assert "cart draws no parameters, so pooled intervals are too short" in imputed.notes
    for column, imputer in (("g", "polr"), ("x", "poisson"), ("g", "il"), ("g", "norm-boot")):
        with pytest.raises(InputError, match=f"{imputer} cannot impute the .* column '{column}'"):
            fastmc.mice(data, methods={column: imputer})


def mostly_zeros(rng, n=1500):
    """Each is max(z - 0.8, 0), where the z correlate 0.4. Half of the values are missing."""
    latent = 0.4**0.5 * rng.normal(size=(n, 1)) + 0.6**0.5 * rng.normal(size=(n, 4))
    return pd.DataFrame(np.maximum(latent - 0.8, 0), columns=list("abcd")).mask(rng.random((n, 4)) < 0.5)


def test_recipients_among_many_tied_donors_take_one_of_them():
    mean = NormalDist().pdf(0.8) - 0.8 * NormalDist().cdf(-0.8)
    assert_calibrated(fits(mostly_zeros, "a ~ 1", "Intercept", 150), mean, coverage=0.93)


def test_a_note_says_when_the_rows_are_too_few_for_the_predictors():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 30))).add_prefix("x")
    table = table.mask(rng.random(table.shape) < 0.3)
    for rows, is_noted in ((100, True), (1000, False)):
        notes = fastmc.mice(table[:rows], m=1, seed=1).notes
        assert any("too few rows for so many predictors" in note for note in notes) == is_noted
