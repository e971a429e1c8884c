"""Contrasts, marginal effects and joint tests as estimands of a study."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import fastmc
from tests.calibration import assert_study_calibrated
from tests.studies import assert_same_rows, first_replication, one_cell

COVARIATES = {
    "n": 300,
    "x": {"dist": "normal"},
    "arm": {"dist": "bernoulli", "p": 0.5},
    "g": {"dist": "categorical", "levels": ["a", "b", "c"]},
}
LINEAR = COVARIATES | {"y": {"dist": "normal", "coef": {"x": 0.5, "arm": 0.4}}}
BINARY = COVARIATES | {"y": {"dist": "bernoulli", "coef": {"x": 1, "arm": 0.8}}}
HOLES = [{"columns": ["y"], "prop": 0.3, "weights": {"x": 1}}]
B_VS_C = {"g[T.b]": 1, "g[T.c]": -1}
ESTIMANDS = {"formula": "y ~ x + arm + g", "contrasts": {"b_vs_c": B_VS_C}, "marginal": "arm", "tests": ["g"]}
NUMBERS = ["estimate", "se", "df", "lower", "upper"]


def truths(population, analysis):
    summary = fastmc.run(one_cell(population, (), analysis), replications=2, progress=False).summary()
    return summary.set_index("term")["truth"]


def risk_difference():
    x, weights = np.polynomial.hermite_e.hermegauss(40)
    return (special.expit(x + 0.8) - special.expit(x)) @ weights / weights.sum()


@pytest.mark.parametrize(("population", "family"), [(LINEAR, "gaussian"), (BINARY, "logit")])
def test_intervals_cover_and_a_true_null_is_rejected_at_the_nominal_rate(population, family):
    study = one_cell(population, HOLES, ESTIMANDS | {"family": family}, {"listwise": {}, "mice": {"m": 10}})
    summary = fastmc.run(study, replications=1000, workers=1, progress=False).summary().set_index("term")
    for term, truth in (("b_vs_c", 0), ("marginal(arm)", 0.4 if family == "gaussian" else risk_difference())):
        rows = summary.loc[term]
        assert_allclose(rows["truth"], truth, rtol=1e-3)
        assert (rows["bias"].abs() < 3.5 * rows["bias_mcse"]).all()
        assert rows["coverage"].between(0.925, 0.975).all()
    assert (summary.loc["test(g)", "truth"] == 0).all()
    assert summary.loc["test(g)", "power"].between(0.025, 0.075).all()


@pytest.mark.parametrize("method", ["listwise", "firth", "fil"])
def test_rows_are_what_a_fit_gives(method, tmp_path):
    analysis = ESTIMANDS | {"family": "logit", "level": 0.6, "tests": {"g": "g", "both": ["arm", B_VS_C]}}
    run = first_replication(one_cell(BINARY, HOLES, analysis, {method: {}}), tmp_path)
    rows = run.fits[run.fits["method"] == method].set_index("term")
    fit = fastmc.fit(analysis["formula"], run.incomplete, "logit", method, level=0.6)
    assert_allclose(rows[NUMBERS][:5], fit.table[NUMBERS])
    assert_allclose(rows.loc[["b_vs_c"], NUMBERS], fit.contrast(B_VS_C)[NUMBERS])
    assert_allclose(rows.loc[["marginal(arm)"], NUMBERS], fit.marginal("arm")[NUMBERS])
    assert_allclose(rows.loc["test(g)", "estimate"], np.hypot(*fit.table["estimate"][3:]))


def test_a_tests_lower_limit_leaves_zero_at_its_p_value(tmp_path):
    run = first_replication(one_cell(LINEAR, (), ESTIMANDS), tmp_path)
    p_value = fastmc.fit(ESTIMANDS["formula"], run.complete).test("g", "arm").p_value
    for factor, rejects in ((1.01, True), (0.99, False)):
        analysis = ESTIMANDS | {"tests": {"all": ["g", "arm"]}, "level": 1 - factor * p_value}
        rows = fastmc.run(one_cell(LINEAR, (), analysis), replications=1, progress=False).estimates()
        assert (rows["lower"].iloc[-1] > 0) == rejects


def test_true_values_follow_from_the_coefficients_or_are_stated():
    population = COVARIATES | {"y": {"dist": "normal", "coef": {"g[b]": 3, "g[c]": 4, "arm:x": 1}}}
    analysis = ESTIMANDS | {"formula": "y ~ x * arm + g", "marginal": {"arm": [], "g": [], "x": [1, 3]}}
    found = truths(population, analysis)
    assert found[["b_vs_c", "test(g)", "marginal(g[T.c])", "marginal(arm)"]].tolist() == [-1, 5, 4, 0]
    assert found["marginal(x[3 vs 1])"] == pytest.approx(1, abs=0.003)
    assert truths(population, analysis | {"truth": {"marginal(arm)": 7}})[
        ["marginal(arm)", "b_vs_c"]
    ].tolist() == [7, -1]


def test_a_large_sample_gives_exact_zeros(monkeypatch):
    monkeypatch.setattr("fastmc.study.truth._LARGE_SAMPLE_ROWS", 20_000)
    found = truths(BINARY, ESTIMANDS | {"family": "probit", "truth": "large-sample"})
    assert found[["b_vs_c", "test(g)"]].tolist() == [0, 0]
    assert found["marginal(arm)"] == pytest.approx(risk_difference(), abs=0.007)


def test_estimands_do_not_depend_on_the_other_replications():
    analysis = ESTIMANDS | {"family": "logit", "truth": "complete-data"}
    study = one_cell(BINARY | {"n": 24}, HOLES, analysis, {"listwise": {}, "mice": {"m": 10}})
    few, many = (fastmc.run(study, replications=count, progress=False).estimates() for count in (1, 40))
    assert_same_rows(few, many[many["replication"] == 0])
    by_term = many.pivot(index=["replication", "method"], columns="term", values="status")
    assert (by_term["x"] != "ok").any()
    assert (by_term.to_numpy() == by_term[["x"]].to_numpy()).all()


def test_a_functions_contrasts_and_tests_are_those_of_its_formula():
    def ols(table):
        return smf.ols(ESTIMANDS["formula"], table).fit()

    own = {"function": ols, "truth": dict.fromkeys(B_VS_C, 0), "contrasts": {"b_vs_c": B_VS_C}, "tests": "g"}
    study = one_cell(LINEAR, HOLES, [ESTIMANDS, own | {"name": "own"}], {"mice": {"m": 4}})
    rows = fastmc.run(study, replications=2, workers=1, progress=False).estimates().set_index("term")
    for term in ("b_vs_c", "test(g)"):
        assert_allclose(rows.loc[f"own.{term}", NUMBERS], rows.loc[term, NUMBERS], rtol=1e-7)


def test_a_method_without_covariances_has_no_contrast():
    def table_alone(rng, data):
        return fastmc.fit(ESTIMANDS["formula"], data).table

    study = one_cell(LINEAR, HOLES, ESTIMANDS, {"own": table_alone})
    rows = fastmc.run(study, replications=1, methods=["own"], workers=1, progress=False).estimates()
    assert rows["status"].tolist()[-4:] == ["ok", "not-estimated", "ok", "not-estimated"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"contrasts": {"x": {"arm": 1}}}, "name of another term"),
        ({"contrasts": {"d": {"h": 1}}}, "contrasts.d: unknown term"),
        ({"contrasts": B_VS_C}, "table of weights"),
        ({"marginal": ["x"]}, "marginal: x has no levels"),
        ({"tests": [["g", "x"]]}, "list of names"),
        ({"level": 90}, "such as 0.9"),
    ],
)
def test_a_mistake_gets_a_clear_error(changes, message):
    with pytest.raises(fastmc.InputError, match=message):
        one_cell(LINEAR, HOLES, ESTIMANDS | changes)


@pytest.mark.parametrize(
    ("analysis", "status"),
    [
        ({"formula": "Surv(abs(x), x > 100) ~ arm", "marginal": []}, "too-few-rows"),
        ({"formula": "Surv(x, y > 0) ~ arm", "marginal": []}, "singular"),
        ({"formula": "Surv(abs(x), y > 0) ~ arm + strata(rare)", "marginal": []}, "ok"),
        ({"weights": "x > 0"}, "ok"),
        ({"weights": "x > 100"}, "too-few-rows"),
        ({"weights": "x"}, "singular"),
    ],
)
def test_awkward_data_give_terms_and_estimands_a_status(analysis, status):
    population = LINEAR | {"rare": {"dist": "categorical", "levels": ["a", "b", "c"], "p": [0.5, 0, 0.5]}}
    usual = {"formula": "y ~ arm", "marginal": "arm", "tests": "arm", "truth": "complete-data"}
    study = one_cell(population, HOLES, usual | analysis, {"listwise": {}})
    assert set(fastmc.run(study, replications=2, progress=False).estimates()["status"]) == {status}


def test_a_marginal_effect_that_differs_between_rows_covers_the_populations():
    population = COVARIATES | {"y": {"dist": "normal", "coef": {"x": 1, "arm": 1, "x:arm": 2}}}
    analysis = {"formula": "y ~ x * arm", "marginal": "arm"}
    assert_study_calibrated(population, [], analysis, {"listwise": {}}, 1000, ["marginal(arm)"])


def test_derived_columns_follow_in_a_marginal_effect_and_its_truth():
    population = COVARIATES | {
        "u": {"dist": "normal", "hidden": True},
        "half": {"expression": "x / 2", "hidden": True},
        "square": {"expression": "4 * half^2"},
        "mediator": {"expression": "x + u"},
        "y": {"dist": "normal", "coef": {"x": 1, "square": 1, "mediator": 1}},
    }
    analysis = {"formula": "y ~ x + square + mediator", "marginal": {"x": [0, 2]}}
    row = fastmc.run(one_cell(population, (), analysis), replications=20, progress=False).summary().iloc[-1]
    assert row["truth"] == 6
    assert abs(row["bias"]) < 0.2
