"""Tests, contrasts, marginal effects, ratios, predictions and R-squared after a fit."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import fastmc
from tests.kernels.samples import DATA
from tests.reference.inference import d1, delta_method

TABLE = pd.read_csv(DATA / "outcomes.csv")
MODELS = json.loads((DATA / "models.json").read_text())
EXPECTED = MODELS["outcomes.csv"]
TERMS = "x1 + x2 + g"
NUMBERS = ["estimate", "se", "lower", "upper"]
B_VS_C = {"g[T.b]": 1, "g[T.c]": -1}


@pytest.fixture(scope="module")
def imputed():
    data, rng = TABLE[["y", "b", "x1", "x2", "g", "w", "site"]].copy(), np.random.default_rng(1)
    for name in ("y", "x1"):
        data[name] = data[name].mask(rng.random(len(data)) < 0.25)
    # The identities below hold on one set of tables, and a weighted fit would otherwise impute again.
    return fastmc.mice(data, m=6, seed=1, carry=["site"], compatible=False, progress=False)


def design(table):
    return np.column_stack(
        [np.ones(len(table)), table["x1"], table["x2"], table["g"] == "b", table["g"] == "c"]
    )


def test_a_joint_test_and_a_risk_difference_agree_with_r():
    test = fastmc.fit(f"y ~ {TERMS}", TABLE).test("g")
    assert_allclose([test.F, test.p_value], list(EXPECTED["test_g"].values()), atol=1e-8)
    assert (test.tested, test.df) == (2, len(TABLE) - 5)
    effect = fastmc.fit(f"b ~ {TERMS}", TABLE, "logit").marginal("x2").loc["x2"]
    assert_allclose(effect[["estimate", "se"]], list(EXPECTED["risk_difference_x2"].values()), atol=1e-7)


@pytest.mark.parametrize("expected", MODELS["d1"]["results"])
def test_d1_agrees_with_mitml(expected):
    given = MODELS["d1"]["estimates"], MODELS["d1"]["covariances"]
    for estimates, covariances in (given, map(np.array, given)):
        test = fastmc.pool(estimates, covariances, df_complete=expected["df_complete"]).test()
        assert_allclose(
            [test.F, test.df, test.p_value], [expected[n] for n in ("F", "df", "p_value")], atol=1e-8
        )


@pytest.mark.parametrize(("m", "k", "df"), [(20, 1, 60), (5, 3, np.inf), (4, 6, 300)])
def test_d1_agrees_with_the_plain_formula_in_any_units(m, k, df):
    rng = np.random.default_rng(m)
    roots, estimates = rng.normal(size=(m, k, 30)), rng.normal(3, 2, (m, k))
    covariances, units = roots @ roots.swapaxes(1, 2), 10.0 ** rng.integers(-8, 8, k)
    test = fastmc.pool(estimates * units, covariances * np.outer(units, units), df).test()
    assert_allclose([test.F, test.df], d1(estimates, covariances, df), rtol=1e-10)


@pytest.mark.parametrize(("m", "df"), [(2, 50), (3, 50), (20, 3), (20, 9)])
def test_few_imputations_or_rows_keep_the_degrees_of_freedom_in_range(m, df):
    estimates = np.random.default_rng(0).normal(size=(m, 2))
    assert 0 < fastmc.pool(estimates, np.tile(np.eye(2), (m, 1, 1)), df).test().df < df
    same = fastmc.pool(np.ones((m, 2)), np.tile(np.eye(2), (m, 1, 1))).test()
    assert (same.F, same.df, same.p_value) == (1, np.inf, pytest.approx(np.exp(-1)))


def test_terms_are_found_however_they_are_spelled():
    data = TABLE.assign(band=pd.cut(TABLE["x1"], [-9, -0.5, 0.5, 9]))
    fit, other = fastmc.fit("y ~ C(g, ref='b') * band + x2", data), smf.ols("y ~ g * band + x2", data).fit()
    expected = other.wald_test_terms(scalar=True).table.loc["g:band", "statistic"]
    assert_allclose([fit.test("band : g").F, fit.test("C(g):band").F], expected)
    assert [fit.test(*terms).tested for terms in (["g"], ["g", "g:band"], [["band", "x2"]])] == [2, 6, 3]
    assert_allclose([fit.test().F, fit.test().p_value], [other.fvalue, other.f_pvalue])
    assert_allclose(fit.test("x2").p_value, fit.table.loc["x2", "p_value"])
    assert list(fit.marginal("g").index) == ["C(g)[T.a]", "C(g)[T.c]"]


def test_a_contrast_is_the_coefficient_of_another_baseline_pooled_or_not(imputed):
    for fit in (
        lambda text: fastmc.fit(text, TABLE, cluster="site"),
        lambda text: imputed.fit(text, weights="w"),
    ):
        first, expected = fit(f"y ~ {TERMS}"), fit("y ~ x1 + x2 + C(g, ref='c')").table.loc[["C(g)[T.b]"]]
        assert_allclose(first.contrast(B_VS_C), expected)
        assert_allclose(first.test(B_VS_C).F, (expected["estimate"] / expected["se"]) ** 2)
        several = first.contrast({"b - c": B_VS_C, "twice": {"x1": 2}})
        assert_allclose(several.loc["twice", NUMBERS], 2 * first.table.loc["x1", NUMBERS])
    assert list(first.contrast({"x1": -1, "x2": 0.5}).index) == ["- x1 + 0.5 x2"]


@pytest.mark.parametrize(
    ("left", "family", "mean"),
    [
        ("y", "gaussian", lambda eta: eta),
        ("b", "logit", special.expit),
        ("b", "probit", special.ndtr),
        ("count", "poisson", np.exp),
    ],
)
def test_marginal_effects_honour_interactions_offsets_and_weights(left, family, mean):
    fit = fastmc.fit(f"{left} ~ {TERMS} + x1:x2 + offset(log(exposure))", TABLE, family, weights="w")

    def means(b, **changes):
        table = TABLE.assign(**changes)
        return mean(design(table) @ b[:5] + b[5] * table["x1"] * table["x2"] + np.log(table["exposure"]))

    share, estimate = TABLE["w"] / TABLE["w"].sum(), fit.table["estimate"].to_numpy()

    for name, low, high, at in (("x2", 0, 1, None), ("g", "a", "c", None), ("x1", -1, 2.5, [-1, 0, 2.5])):
        effect, se = delta_method(
            lambda b: share @ (means(b, **{name: high}) - means(b, **{name: low})),  # noqa: B023
            estimate,
            fit.covariance,
        )
        of_rows = np.linalg.norm(
            share * (means(estimate, **{name: high}) - means(estimate, **{name: low}) - effect)
        )
        expected = effect, np.hypot(se, of_rows) if of_rows**2 > 0.05 * se**2 else se
        assert_allclose(fit.marginal(name, at).iloc[-1][["estimate", "se"]], expected, rtol=1e-6)


def test_an_ordinal_fit_speaks_of_each_level():
    fit = fastmc.fit(f"grade ~ {TERMS}", TABLE, "ordinal")
    given = fit.table["estimate"].to_numpy(), fit.covariance

    def second_level(b, table):
        eta = design(table)[:, 1:] @ b[:4]
        return (special.expit(b[5] - eta) - special.expit(b[4] - eta)).mean()

    effects, predicted = fit.marginal("x2"), fit.predict(TABLE[:3])
    expected = delta_method(
        lambda b: second_level(b, TABLE.assign(x2=1)) - second_level(b, TABLE.assign(x2=0)), *given
    )
    assert_allclose(effects.iloc[1][["estimate", "se"]], expected, rtol=1e-6)
    assert_allclose(
        predicted.loc[2].iloc[1][:2], delta_method(lambda b: second_level(b, TABLE[2:3]), *given), rtol=1e-6
    )
    assert_allclose([effects["estimate"].sum(), predicted["estimate"].sum()], [0, 3], atol=1e-12)
    assert list(fit.ratios().index) == ["x1", "x2", "g[T.b]", "g[T.c]"]
    assert fit.test().tested == 4


def test_all_is_computed_in_each_imputation_and_then_pooled(imputed):
    formula, options = f"b ~ {TERMS}", {"family": "logit", "weights": "w"}
    fit, each = imputed.fit(formula, **options), [fastmc.fit(formula, table, **options) for table in imputed]
    df = len(TABLE) - 5
    effects = pd.concat([one.marginal("x2") for one in each])
    expected = fastmc.pool(effects["estimate"], effects["se"] ** 2, df).table
    estimates, covariances = (
        np.array([one.table["estimate"] for one in each]),
        np.array([one.cov for one in each]),
    )
    for pooled in (fit, fastmc.pool(each)):
        assert_allclose(pooled.marginal("x2"), expected, rtol=1e-6)
        test = pooled.test("x1", "g")
        own = [1, 3, 4]
        assert_allclose(
            [test.F, test.df], d1(estimates[:, own], covariances[:, own][:, :, own], df), rtol=1e-6
        )
        row = TABLE[:1]
        by_contrast = pooled.contrast(dict(zip(pooled.table.index, design(row)[0], strict=True)))
        assert_allclose(pooled.predict(row, scale="link"), by_contrast[NUMBERS])
    assert_allclose(fit.r_squared, fastmc.pool(each).r_squared, rtol=1e-6)


def test_labelled_covariance_matrices_go_by_their_labels(imputed):
    each = [smf.ols(f"y ~ {TERMS}", table).fit() for table in imputed]
    backwards = [one.cov_params().iloc[::-1, ::-1] for one in each]
    pooled = fastmc.pool([one.params for one in each], backwards, each[0].df_resid)
    expected = imputed.fit(f"y ~ {TERMS}").test("g")
    for test in (pooled.test("g"), imputed.fit(lambda table: smf.ols(f"y ~ {TERMS}", table).fit()).test("g")):
        assert_allclose([test.F, test.df], [expected.F, expected.df])


def test_predictions_agree_with_statsmodels():
    new = TABLE.iloc[[5, 2, 9]]
    for left, family, kind in (("y", "gaussian", None), ("b", "logit", sm.families.Binomial())):
        other = smf.glm(f"{left} ~ {TERMS}", TABLE, family=kind).fit(tol=1e-13, use_t=kind is None)
        predicted = fastmc.fit(f"{left} ~ {TERMS}", TABLE, family, level=0.8).predict(new)
        assert_allclose(predicted, other.get_prediction(new).summary_frame(alpha=0.2), rtol=1e-6)
        assert list(predicted.index) == [5, 2, 9]
    counts = fastmc.fit("count ~ x1 + offset(log(exposure))", TABLE, "poisson")
    rates = counts.predict({"x1": [0, 0, None], "exposure": [1, 3, 1]})
    assert_allclose(rates[:2], np.outer([1, 3], counts.ratios().loc["Intercept", NUMBERS]))
    assert rates.loc[2].isna().all()
    cox = fastmc.fit("Surv(time, event) ~ x1 + strata(g)", TABLE)
    assert_allclose(cox.predict({"x1": 1}), cox.ratios()[NUMBERS])
    assert_allclose(cox.ratios()[["estimate", "lower"]], np.exp(cox.table[["estimate", "lower"]]))


@pytest.mark.parametrize("right", [TERMS, "0 + x1", "0 + g"])
def test_r_squared_agrees_with_statsmodels(right, imputed):
    expected = smf.wls(f"y ~ {right}", TABLE, weights=TABLE["w"]).fit().rsquared
    assert_allclose(fastmc.fit(f"y ~ {right}", TABLE, weights="w").r_squared, expected)
    each = np.array([smf.ols(f"y ~ {right}", table).fit().rsquared for table in imputed])
    assert_allclose(imputed.fit(f"y ~ {right}").r_squared, np.tanh(np.arctanh(each**0.5).mean()) ** 2)


def test_deleted_rows_count_nowhere():
    holes = TABLE.assign(b=TABLE["b"].mask(TABLE["x1"] > 0.5), x2=TABLE["x2"] + 1)
    fit, expected = (fastmc.fit(f"b ~ {TERMS}", table, "logit") for table in (holes, holes.dropna()))
    pd.testing.assert_frame_equal(fit.marginal("x2"), expected.marginal("x2"))
    assert fit.r_squared == expected.r_squared


def test_methods_that_keep_all_rows_average_over_all():
    full = TABLE[["y", "x1", "x2"]]
    holes = full.assign(y=full["y"].mask((full["x1"] > 0) & (full.index % 3 > 0)))
    for method in ("fiml", "ipw", "aipw"):
        fit = fastmc.fit("y ~ x1 * x2", holes, method=method)
        expected = fit.contrast({"x2": 1, "x1:x2": full["x1"].mean()})
        assert_allclose(fit.marginal("x2"), expected)
    for formula in ("y ~ x1 * x2", "y ~ 0 + x1"):
        assert_allclose(
            fastmc.fit(formula, full, method="fiml").r_squared, fastmc.fit(formula, full).r_squared
        )


def test_weighted_rows_stand_for_those_without_a_covariate():
    data = TABLE[["y", "x1", "x2", "b"]].assign(
        x1=TABLE["x1"].mask((TABLE["b"] == 1) & (TABLE.index % 2 > 0))
    )
    weights = 1 / data["x1"].notna().groupby(data["b"]).transform("mean")
    fit = fastmc.fit("y ~ x1 * x2", data, method="ipw", missingness="b")
    expected = fastmc.fit("y ~ x1 * x2", data.assign(w=weights), weights="w")
    assert_allclose(fit.marginal("x2")["estimate"], expected.marginal("x2")["estimate"])
    assert_allclose(fit.r_squared, expected.r_squared)


def test_the_level_reaches_every_interval(imputed):
    fit = imputed.fit(f"y ~ {TERMS}", level=0.9)
    for table in (fit.table, fit.contrast(B_VS_C), fit.marginal("g")):
        assert_allclose(table["upper"] - table["estimate"], stats.t.ppf(0.95, table["df"]) * table["se"])
    assert "90% limits" in repr(fit)
    # A profile interval ends at zero just when its level is one minus the profile test's p value.
    p_value = fastmc.fit(f"b ~ {TERMS}", TABLE, method="firth").table.loc["x2", "p_value"]
    firth = fastmc.fit(f"b ~ {TERMS}", TABLE, method="firth", level=1 - p_value)
    assert firth.ratios().loc["x2", "upper"] == pytest.approx(1, abs=1e-5)
    second = fastmc.fit(
        "y ~ x1 + x2", pd.read_csv(DATA / "mnar_binary.csv"), method="fil", level=0.5
    ).missingness
    assert_allclose(second["upper"] - second["estimate"], stats.norm.ppf(0.75) * second["se"])


def test_the_imputations_needed_follow_von_hippels_rule(imputed):
    fit = imputed.fit(f"y ~ {TERMS}")
    upper = special.expit(special.logit(fit.table["fmi"]) + stats.norm.ppf(0.975) * (2 / 6) ** 0.5)
    assert fit.imputations_needed() == np.ceil(1 + (upper.max() / 0.05) ** 2 / 2)
    assert fit.imputations_needed(0.01, "x2") == np.ceil(1 + (upper["x2"] / 0.01) ** 2 / 2)


def test_a_failed_fit_answers_with_nan():
    fit = fastmc.fit("b ~ x1 + x2", TABLE.assign(b=TABLE["x2"]), "logit")
    assert fit.status == "separated"
    for table in (fit.contrast({"x1": 1}), fit.marginal("x2"), fit.ratios(), fit.predict(TABLE[:2])):
        assert table.isna().all(axis=None)
    assert np.isnan([fit.test("x2").p_value, fit.r_squared]).all()


def test_a_fit_can_be_pickled(imputed):
    fit = imputed.fit(f"b ~ {TERMS}", "logit")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).marginal("g"), fit.marginal("g"))


def linear(**options):
    return fastmc.fit(f"y ~ {TERMS}", TABLE, **options)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: linear().test("h"), "unknown term 'h'; choose from: Intercept, x1, x2, g,"),
        (lambda: linear().test("g", B_VS_C), "follows from the others"),
        (lambda: linear(cluster="x2").test(), "too few clusters"),
        (lambda: linear().contrast({"g": 1}), "several coefficients"),
        (lambda: linear().contrast({"x1": "1"}), "finite number"),
        (lambda: linear().contrast({}), "not zero"),
        (lambda: linear().contrast([1, -1]), "table of weights"),
        (lambda: linear().marginal("x1"), "name values"),
        (lambda: linear().marginal("y"), "unknown predictor"),
        (lambda: linear().marginal("g", ["a", "z"]), "unknown level"),
        (lambda: linear().marginal("x1", [1]), "two or more"),
        (lambda: linear().ratios(), "no odds"),
        (lambda: linear().predict(TABLE[["x1", "g"]]), "one column 'x2'"),
        (lambda: linear().predict(TABLE.assign(g="z")), "not among its levels"),
        (lambda: linear().predict(TABLE.assign(x1="z")), "held numbers"),
        (lambda: fastmc.fit("y ~ C(x2)", TABLE).predict({"x2": 2}), "unknown level"),
        (lambda: linear().imputations_needed(), "not pooled"),
        (lambda: linear(level=95), "such as 0.9"),
        (lambda: fastmc.fit("Surv(time, event) ~ x2", TABLE).marginal("x2"), "hazard ratios"),
        (lambda: fastmc.pool(np.eye(2), np.ones((2, 2))).test(), "only their standard errors"),
        (lambda: fastmc.pool(np.eye(2), np.ones((2, 2))).marginal(0), "fit of a formula"),
        (lambda: fastmc.pool(np.eye(2), np.ones((2, 3, 3))), "the shape"),
        (lambda: fastmc.pool(np.eye(2), [[[1, 0.5], [0, 1]]] * 2), "not symmetric"),
    ],
)
def test_a_mistake_gets_a_clear_error(ask, message):
    with pytest.raises(fastmc.InputError, match=message):
        ask()


def test_effects_that_differ_between_clusters_vary_as_the_clusters_do():
    data = TABLE.assign(u=TABLE["site"].astype("category").cat.codes % 5)
    fit = fastmc.fit("y ~ x2 * u", data.assign(y=data["y"] + data["x2"] * data["u"]), cluster="site")
    fixed = fit.contrast({"x2": 1, "x2:u": data["u"].mean()})["se"].item()
    sums = (data["u"] - data["u"].mean()).groupby(data["site"]).sum() / len(data)
    of_rows = fit.table.loc["x2:u", "estimate"] * np.linalg.norm(sums)
    assert fit.marginal("x2")["se"].item() == pytest.approx(np.hypot(fixed, of_rows))


def test_derived_columns_follow_their_parts():
    data, derived = TABLE[["y", "x1", "x2", "w"]], {"square": "x1^2", "ratio": "x1 / w"}
    data = data.assign(y=data["y"].where(data.index % 4 > 0) + data["x1"] ** 2)
    imp = fastmc.mice(data, m=3, seed=1, derived=derived, progress=False)
    new = {"x1": 2.0, "x2": 1}
    for fit in (
        imp.fit("y ~ x1 + square + x2"),
        fastmc.fit("y ~ x1 + square + x2", data, method="mice", m=3, derived=derived, seed=1),
    ):
        assert_allclose(fit.marginal("x1", [0, 2])[NUMBERS], fit.contrast({"x1": 2, "square": 4})[NUMBERS])
        expected = fit.contrast({"Intercept": 1, "x1": 2, "square": 4, "x2": 1})[NUMBERS]
        assert_allclose(fit.predict(new), expected)
        assert_allclose(fit.predict(new | {"square": 0.0}), expected)
        with pytest.raises(fastmc.InputError, match="cannot change alone"):
            fit.marginal("square", [0, 1])
    fit = imp.fit("y ~ x1 + ratio")
    assert_allclose(fit.predict({"x1": 2.0, "w": 4.0}), fit.predict({"x1": 2.0, "ratio": 0.5, "w": 9.0}))
    with pytest.raises(fastmc.InputError, match="'w', which the formula lacks"):
        fit.marginal("x1", [0, 1])


def test_an_effect_at_a_value_outside_a_terms_domain_is_refused():
    with pytest.raises(fastmc.InputError, match="not finite at exposure = 0"):
        fastmc.fit("y ~ x1:log(exposure)", TABLE).marginal("exposure", [0, 1])


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", object])
def test_long_identifiers_stay_apart(dtype):
    short = TABLE.assign(site=TABLE["site"].astype("category").cat.codes.astype("int64"))
    long = short.assign(site=(short["site"] + 10**17).astype(dtype))
    for formula, options in [
        ("y ~ x1", {"cluster": "site"}),
        ("Surv(time, event) ~ x1 + strata(site)", {}),
        ("y ~ C(site)", {}),
        ("y ~ site", {"categorical": ["site"]}),
    ]:
        assert_allclose(*(fastmc.fit(formula, data, **options).table for data in (long, short)))


def test_an_event_with_one_label_has_too_few_rows():
    data = TABLE.assign(event="no")
    fit = fastmc.fit("Surv(time, event) ~ x1", data)
    assert fit.status == "too-few-rows"
    assert "if that is the event, write event == 'no'" in fit.notes[0]
    assert fastmc.fit("Surv(time, event == 'no') ~ x1", data).status == "ok"


def test_pooling_keeps_the_level_and_refuses_a_mixture():
    fits = [fastmc.fit("b ~ x1", TABLE[i:], "logit", level=0.8) for i in range(3)]
    assert_allclose(fastmc.pool(fits).table, fastmc.pool(fits, level=0.8).table)
    with pytest.raises(fastmc.InputError, match="have the levels"):
        fastmc.pool([*fits, fastmc.fit("b ~ x1", TABLE, "logit")])
    with pytest.raises(fastmc.InputError, match="different families"):
        fastmc.pool([*fits, fastmc.fit("b ~ x1", TABLE, "probit", level=0.8)])
    with pytest.raises(fastmc.InputError, match="different families"):
        fastmc.pool([model("b ~ x1", TABLE).fit(disp=0) for model in (smf.logit, smf.probit)])
