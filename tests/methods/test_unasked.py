"""Helping columns that a group was never asked."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastmc
from tests.calibration import assert_calibrated


def followed_up(rng, n=600, acts_everywhere=False, is_binary=False):
    """Only women are asked f, which drives their holes in y. The intercept of y ~ x is 0."""
    (x, f, e), is_asked = rng.normal(size=(3, n)), rng.random(n) < 0.5
    f = f + x * acts_everywhere
    f = np.sign(f) if is_binary else f
    y = x + 1.2 * f * (is_asked | acts_everywhere) + e
    holes = rng.random(n) < expit(np.where(is_asked, f - 0.3, x - 1.5))
    answers = np.where(is_asked, (f + 1) / 2 if is_binary else f, np.nan)
    return pd.DataFrame({"x": x, "woman": 1.0 * is_asked, "f": answers, "y": y}), holes


def table(**design):
    data, holes = followed_up(np.random.default_rng(1), **design)
    return data.assign(y=data["y"].mask(holes))


def is_apart(fit):
    return any("imputed apart" in note for note in fit.notes)


@pytest.mark.parametrize("design", [{}, {"acts_everywhere": True}, {"is_binary": True}])
def test_a_question_for_one_group_helps_without_bias(design):
    found = []
    for seed in range(60):
        data, holes = followed_up(np.random.default_rng(seed), **design)
        fit = fastmc.fit("y ~ x", data.assign(y=data["y"].mask(holes)), method="mice", m=5, seed=seed)
        found.append(fit.table.loc["Intercept"])
    assert_calibrated(pd.DataFrame(found), 0, bias=0.01)


@pytest.mark.parametrize("codes", [{0: "m", 1: "f"}, {0: 1, 1: 2}])
def test_each_group_fills_its_own_holes(codes):
    data = table()
    data["y"] += 100 * data["woman"]
    data["woman"] = data["woman"].map(codes).mask(data.index == data["f"].first_valid_index())
    fit = fastmc.fit("y ~ x + woman", data, method="mice", seed=1)
    assert is_apart(fit)
    assert not any("constant" in note for note in fit.notes)
    assert fit.n_used == len(data)
    assert abs(fit.table["estimate"].iloc[-1]) == pytest.approx(100, abs=0.5)
    assert fit.table.equals(fastmc.fit("y ~ x + woman", data, method="mice", seed=1, workers=1).table)


def test_the_rows_stay_together_where_a_group_cannot_stand_alone_or_need_not():
    data = table()
    no_outcome = data.assign(y=data["y"].where(data["woman"] == 1))
    noise = data.assign(f=data["f"] * 0 + np.random.default_rng(2).normal(size=len(data)))
    for formula, own in (("y ~ x", no_outcome), ("y ~ x", noise), ("y ~ x + f", data)):
        fit = fastmc.fit(formula, own, method="mice", seed=1)
        assert (fit.status, fit.n_used, is_apart(fit)) == ("ok", len(data), False)


def test_a_study_imputes_such_groups_apart():
    normal = {"dist": "normal"}
    study = fastmc.Study(
        population={
            "n": 400,
            "x": normal,
            "woman": {"dist": "bernoulli"},
            "f": normal,
            "y": normal | {"coef": {"x": 1, "f:woman": 1.2}},
        },
        missing=[
            {"columns": ["y"], "prop": 0.3, "weights": {"f:woman": 1}},
            {"type": "groups", "columns": ["f"], "by": "woman", "kept": [0, 1]},
        ],
        analysis={"formula": "y ~ x", "truth": {"Intercept": 0, "x": 1}},
        methods={"mice": {"m": 10}},
    )
    summary = fastmc.run(study, replications=300, methods="mice", workers=1, progress=False).summary()
    assert (summary["n_failed"] == 0).all()
    assert (summary["bias"].abs() < 0.01 + 3.5 * summary["bias_mcse"]).all()
    assert (summary["coverage"] > 0.95 - 3 * summary["coverage_mcse"]).all()


def test_a_helper_that_is_complete_in_its_group_can_be_squared():
    data = table(n=1500)
    fit = fastmc.fit("y ~ x", data.assign(y=data["y"] + data["f"].fillna(0) ** 2), method="mice", seed=1)
    assert is_apart(fit)
    assert any("also squared: 'f'" in note for note in fit.notes)
