"""FIML and joint imputation, against lavaan and by calibration."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from tests.calibration import assert_study_calibrated
from tests.kernels.samples import DATA

HOLES = pd.read_csv(DATA / "holes.csv")
EXPECTED = json.loads((DATA / "models.json").read_text())["holes.csv"]
NORMAL = {"dist": "normal"}
BOTH = {"fiml": {"auxiliary": ["."]}, "joint": {"m": 10}}


@pytest.mark.parametrize(("name", "auxiliary"), [("fiml", None), ("fiml_auxiliary", ["a"])])
def test_agreement_with_lavaan(name, auxiliary):
    fit = fastmc.fit("y ~ x1 + x2", HOLES, method="fiml", auxiliary=auxiliary)
    assert_allclose(fit.table["estimate"], EXPECTED[name]["estimate"], atol=1e-6)
    assert_allclose(fit.table["se"], EXPECTED[name]["se"], atol=1e-6)


@pytest.mark.parametrize("formula", ["a ~ x1 * x2_full", "y ~ x1 + I(x1^2)", "exp(y) ~ x1"])
def test_with_complete_covariates_fiml_has_the_intervals_of_least_squares(formula):
    data, numbers = HOLES[:30], ["estimate", "lower", "upper"]
    fit = fastmc.fit(formula, data, method="fiml")
    assert_allclose(fit.table[numbers], fastmc.fit(formula, data).table[numbers], atol=1e-4)


@pytest.mark.parametrize("method", ["fiml", "joint"])
@pytest.mark.parametrize("term", ["I(x2^2)", "x1:x2", "I(x1 / x2)", "I(x2 > 0)", "exp(x2)"])
def test_a_non_linear_term_of_an_incomplete_column_is_refused(method, term):
    with pytest.raises(fastmc.InputError, match=r"not linear in the incomplete column 'x2'.* use mice"):
        fastmc.fit(f"y ~ x1 + {term}", HOLES, method=method)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1", {"method": "fiml", "se": "robust"}, "takes no weights"),
        ("b ~ x1", {"method": "fiml", "family": "logit"}, "needs the family gaussian"),
        ("b ~ x1", {"method": "joint", "family": "logit"}, "needs the categories of 'b'"),
        ("y ~ g", {"method": "joint"}, "needs the categories of 'g'"),
        ("y ~ x1", {"method": "joint", "cluster": "site"}, "rows as independent"),
        ("Surv(site, a > 0) ~ x2", {"method": "joint"}, "family cox; use mice"),
    ],
)
def test_other_refusals(formula, options, message):
    data = HOLES.assign(
        b=(HOLES["y"] > 1).where(HOLES["y"].notna()).astype(float),
        g=pd.cut(HOLES["x2"], 3, labels=list("abc")),
        site=np.arange(len(HOLES)) % 40,
    )
    with pytest.raises(fastmc.InputError, match=message):
        fastmc.fit(formula, data, **options)


@pytest.mark.parametrize("method", ["fiml", "joint"])
def test_what_the_data_cannot_bear_is_said(method):
    def fit(data):
        return fastmc.fit("y ~ x1 + x2", data[["y", "x1", "x2"]], method=method, seed=1)

    apart = fit(HOLES.assign(x1=HOLES["x1"].where(HOLES["x2"].isna())))
    assert apart.table["estimate"].isna().all()
    assert any("never observed together" in note for note in apart.notes)
    assert any("too skewed" in note for note in fit(HOLES.assign(x2=np.exp(HOLES["x2"]))).notes)
    assert not any("too skewed" in note for note in fit(HOLES).notes)


def test_imputations_too_close_together_are_pointed_out():
    notes = fastmc.fit("y ~ x1 + x2", HOLES, method="joint", auxiliary=["a"], iterations=1, seed=1).notes
    assert "1 iterations apart are correlated" in notes[0]


def linear(dist="normal", **coef):
    return {"dist": dist, "coef": coef}


def holes(column, prop, **weights):
    return {"columns": [column], "prop": prop, "weights": weights}


@pytest.mark.parametrize(
    ("n", "x", "y", "missing"),
    [
        (30, NORMAL, "normal", [holes("y", 0.3, a=0.8)]),
        (300, linear("skewed"), "skewed", [holes("y", 0.3, a=0.8)]),
        (100, linear(z=0.8), "normal", [holes(name, 0.4) for name in "xyza"]),
        (300, linear(z=0.5), "normal", [holes("x", 0.3, y=1)]),
        (300, linear("bernoulli", z=0.5), "normal", [holes("x", 0.3, y=1)]),
    ],
)
def test_calibration(n, x, y, missing):
    population = {"n": n, "z": NORMAL, "a": NORMAL, "x": x, "y": linear(y, x=0.5, z=0.3, a=0.7)}
    assert_study_calibrated(population, missing, {"formula": "y ~ x + z"}, BOTH, replications=1000)


def test_calibration_of_joint_with_a_logit():
    population = {"n": 400, "z": NORMAL, "x": linear(z=0.5), "y": linear("bernoulli", x=0.7, z=0.5)}
    analysis = {"formula": "y ~ x + z", "family": "logit"}
    assert_study_calibrated(population, [holes("x", 0.3, y=0.8)], analysis, {"joint": {"m": 10}}, 1000)


def test_holes_from_a_function():
    def without_x(rng, data):
        return data.assign(x=data["x"].mask(data["y"] > rng.normal(1, size=len(data))))

    population = {"n": 200, "x": NORMAL, "z": NORMAL, "y": linear(x=0.5, z=0.3)}
    assert_study_calibrated(population, without_x, {"formula": "y ~ x + z + I(z^2)"}, BOTH, 200)


def test_joint_keeps_a_weighted_slope_that_differs_with_the_weights():
    population = {
        "n": 300,
        "x": {"dist": "normal"},
        "s": {"dist": "bernoulli", "p": 0.5, "hidden": True},
        "w": {"expression": "5 - 4 * s"},
        "y": {"dist": "normal", "coef": {"x": 1, "x:s": 1}},
    }
    analysis = {"formula": "y ~ x", "weights": "w", "truth": {"Intercept": 0, "x": 7 / 6}}
    assert_study_calibrated(population, [{"columns": ["y"], "prop": 0.4}], analysis, {"joint": {}}, 500)
    with pytest.raises(fastmc.InputError, match="products with the incomplete column 'x'"):
        assert_study_calibrated(population, [{"columns": ["x"], "prop": 0.4}], analysis, {"joint": {}})


def test_a_derived_square_is_just_another_variable_and_a_note_says_so():
    study = fastmc.Study(
        population={
            "n": 100,
            "x": {"dist": "normal"},
            "square": {"expression": "x^2", "same_holes": True},
            "y": {"dist": "normal", "coef": {"x": 1, "square": 0.5}},
        },
        missing=[{"columns": ["x"], "prop": 0.3}],
        analysis={"formula": "y ~ x + square"},
        methods={"fiml": {}, "joint": {}},
    )
    notes = fastmc.run(study, replications=2, progress=False).notes()
    assert notes["note"].str.contains("'square': derived").sum() == 2
