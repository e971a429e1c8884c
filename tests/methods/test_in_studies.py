"""Each method and mechanism in a study, against statsmodels on the replayed data, or against theory."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import fastmc
from tests.studies import first_replication, one_cell

WAVES = {
    "n": 120,
    "x": {"dist": "normal"},
    "w": {"dist": "normal", "coef": {"x": 0.5}},
    "y": {"dist": "normal", "coef": {"x": 1, "w": 1}},
}
Y_MISSING = {"columns": ["y"], "prop": 0.3, "weights": {"x": 1}}


def assert_fit(fits, method, expected):
    rows = fits[fits["method"] == method]
    limits = expected.conf_int()
    for name, values in (
        ("estimate", expected.params),
        ("se", expected.bse),
        ("lower", limits[0]),
        ("upper", limits[1]),
    ):
        assert rows[name].to_numpy() == pytest.approx(values.to_numpy(), rel=1e-7)
    assert (rows["n_used"] == expected.nobs).all()


def test_baselines(tmp_path):
    methods = {"listwise": {}, "mean": {}, "regression": {}, "locf": {"order": ["w", "y"]}}
    run = first_replication(one_cell(WAVES, Y_MISSING, {"formula": "y ~ x + w"}, methods), tmp_path)
    data = run.incomplete
    listwise = smf.ols("y ~ x + w", data).fit()
    assert_fit(run.fits, "full", smf.ols("y ~ x + w", run.complete).fit())
    assert_fit(run.fits, "listwise", listwise)
    for method, filler in (
        ("mean", data["y"].mean()),
        ("regression", listwise.predict(data)),
        ("locf", data["w"]),
    ):
        assert_fit(run.fits, method, smf.ols("y ~ x + w", data.assign(y=data["y"].fillna(filler))).fit())
    assert (run.fits["missing_rate"] == data["y"].isna().mean()).all()


def test_listwise_drops_rows_for_every_analysis_and_available_does_not(tmp_path):
    analyses = [{"name": "w", "formula": "w ~ 1"}, {"name": "y", "formula": "y ~ 1"}]
    run = first_replication(one_cell(WAVES, Y_MISSING, analyses, {"listwise": {}, "available": {}}), tmp_path)
    rows = run.fits[run.fits["term"] == "w"]
    assert_fit(rows, "listwise", smf.ols("w ~ 1", run.incomplete.dropna()).fit())
    assert_fit(rows, "available", smf.ols("w ~ 1", run.incomplete).fit())


def test_analyses_share_one_set_of_imputations():
    formulas = {"y": "y ~ 1", "w": "w ~ 1", "gain": "I(y - w) ~ 1"}
    analyses = [
        {"name": name, "formula": formula, "truth": "complete-data"} for name, formula in formulas.items()
    ]
    study = one_cell(WAVES, Y_MISSING, analyses, {"mice": {"m": 2}})
    rows = fastmc.run(study, replications=20, methods="mice").estimates()
    means = rows.pivot(index="replication", columns="term", values="estimate")
    assert means["gain"].to_numpy() == pytest.approx((means["y"] - means["w"]).to_numpy())


def within_error(summary, measure, expected):
    return ((summary[measure] - expected).abs() <= 4 * summary[f"{measure}_mcse"]).all()


def test_options_of_a_method_can_be_factors():
    methods = {"shifted": {"method": "mice", "m": "$m", "imputers": {"y": "norm"}, "delta": {"y": "$delta"}}}
    study = one_cell(WAVES, Y_MISSING, {"formula": "y ~ 1"}, methods, grid={"delta": [0, 2], "m": [3, 10]})
    summary = fastmc.run(study, methods="shifted").summary()
    assert within_error(summary, "bias", 0.3 * summary["delta"])
    assert within_error(summary[summary["delta"] == 0], "coverage", 0.95)


def test_mice_keeps_an_interaction_of_complete_columns():
    population = {**WAVES, "n": 300, "y": {"dist": "normal", "coef": {"x": 1, "x:w": 1}}}
    normal = {"method": "mice", "imputers": {"y": "norm"}}
    methods = {"default": normal, "additive": {**normal, "predictors": {"y": ["x", "w"]}}}
    summary = fastmc.run(one_cell(population, Y_MISSING, {"formula": "y ~ x * w"}, methods)).summary()
    default = summary[summary["method"] == "default"]
    assert within_error(default, "bias", 0)
    assert within_error(default, "coverage", 0.95)
    assert summary.set_index(["method", "term"]).loc[("additive", "x:w"), "bias"] < -0.2


BINARY = {"n": 20_000, "x": {"dist": "normal"}, "y": {"dist": "bernoulli", "coef": {"x": 1}}}
LOGIT = {"formula": "y ~ x", "family": "logit"}


def test_missingness_on_y_alone_shifts_only_the_intercept():
    missing = {"columns": ["y"], "prop": 0.3, "weights": {"y": 2}, "scale": "raw"}
    study = one_cell(BINARY, missing, LOGIT, {"listwise": {}})
    summary = fastmc.run(study, replications=100, methods="listwise").summary()
    intercepts = np.linspace(-4, 0, 40_001)  # half of y is 1, by symmetry
    a = intercepts[np.argmin(abs((special.expit(intercepts) + special.expit(intercepts + 2)) / 2 - 0.3))]
    assert within_error(summary, "bias", [np.log(special.expit(-a - 2) / special.expit(-a)), 0])


def test_with_nothing_missing_the_selection_methods_are_the_plain_fits():
    methods = {label: {} for label in ("listwise", "firth", "il", "fil", "mice", "heckman")}
    study = one_cell({**BINARY, "n": 100}, {"columns": ["y"], "prop": 0}, LOGIT, methods)
    rows = fastmc.run(study, replications=5).estimates().set_index("method")["estimate"]
    for label, plain in (("il", "full"), ("fil", "firth"), ("mice", "full"), ("heckman", "full")):
        assert rows[label].to_numpy() == pytest.approx(rows[plain].to_numpy(), rel=1e-9)


def test_il_says_how_many_rows_it_used(tmp_path):
    missing = [{"columns": ["y"], "prop": 0.3}, {"columns": ["x"], "prop": 0.2}]
    run = first_replication(one_cell({**BINARY, "n": 300}, missing, LOGIT, {"fil": {}}), tmp_path)
    assert set(run.fits.loc[run.fits["method"] == "fil", "n_used"]) == {run.incomplete["x"].notna().sum()}


def test_heckman_ml_recovers_the_selection_model():
    study = fastmc.load_study("heckman-selection").replace(
        methods={"heckman-ml": {}, "mice": {"imputers": {"y": "$outcome.imputer"}}}
    )
    where = {"rho": 0.6, "outcome": "continuous"}
    summary = fastmc.run(study, replications=400, where=where, methods="heckman-ml").summary()
    assert (summary["bias"].abs() < 0.01 + 4 * summary["bias_mcse"]).all()  # ML has a bias of order 1 / n
    assert within_error(summary, "coverage", 0.95)


def test_a_normal_interval_is_an_option():
    study = one_cell(WAVES, Y_MISSING, methods={"mice": {"m": 3, "interval": "normal"}})
    rows = fastmc.run(study, replications=5, methods="mice").estimates()
    assert ((rows["upper"] - rows["estimate"]) / rows["se"]).to_numpy() == pytest.approx(
        stats.norm.ppf(0.975)
    )


def test_groups_lose_an_exact_count_in_the_order_of_their_levels(tmp_path):
    population = {
        "s": {"dist": "strata", "levels": [4, 0, 2], "counts": [50, 150, 30]},
        "y": {"dist": "normal"},
    }
    missing = {"type": "groups", "columns": ["y"], "by": "s", "kept": [0.75, 0.13, 1]}
    data = first_replication(one_cell(population, missing), tmp_path).incomplete
    assert data["y"].isna().groupby(data["s"]).sum().to_dict() == {4: 12, 0: 130, 2: 0}


def test_a_term_that_is_not_finite_fails_its_rows_and_not_the_run():
    analysis = {"formula": "y ~ log(x)", "family": "logit", "truth": "complete-data"}
    study = one_cell(
        {**BINARY, "n": 50}, {"columns": ["y"], "prop": 0.2}, analysis, {"listwise": {}, "fil": {}}
    )
    rows = fastmc.run(study, replications=3).estimates()
    assert len(rows) == 3 * 3 * 2
    assert set(rows["status"]) == {"singular"}


def test_splitting_a_block_to_save_memory_changes_nothing(monkeypatch):
    study = one_cell(WAVES, Y_MISSING, methods={"mice": {"m": 3}})
    whole = fastmc.run(study, replications=50).estimates()
    monkeypatch.setattr("fastmc.engine.replications._MOST_IMPUTED", 500)
    assert fastmc.run(study, replications=50).estimates().equals(whole)


def test_a_linear_imputation_of_a_binary_outcome_is_clipped(tmp_path):
    missing = {"columns": ["y"], "prop": 0.3, "weights": {"x": 2}}
    run = first_replication(one_cell({**BINARY, "n": 500}, missing, LOGIT, {"regression": {}}), tmp_path)
    fitted = smf.ols("y ~ x", run.incomplete).fit().predict(run.incomplete)
    assert fitted.max() > 1
    data = run.incomplete.assign(y=run.incomplete["y"].fillna(fitted.clip(0, 1)))
    assert_fit(run.fits, "regression", smf.logit("y ~ x", data).fit(disp=False))
