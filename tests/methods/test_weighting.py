"""IPW and AIPW, against R and plain references, and by calibration."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import fastmc
import fastmc_kernels as kernels
from tests.calibration import assert_study_calibrated
from tests.kernels.samples import DATA, with_intercept
from tests.reference import families, weighting
from tests.reference.derivatives import derivative, information

HOLES = pd.read_csv(DATA / "holes.csv")
EXPECTED = json.loads((DATA / "models.json").read_text())["holes.csv"]
NORMAL = {"dist": "normal"}


def sample(family="gaussian", n=150):
    """With weights of zero, and others that differ a thousandfold."""
    rng = np.random.default_rng(1)
    x, a, b = rng.normal(size=(3, n))
    eta = 0.5 * x + 0.4 * a
    outcomes = {"gaussian": eta + b, "logit": eta > rng.logistic(size=n), "poisson": rng.poisson(np.exp(eta))}
    y = np.where(rng.random(n) < expit(0.7 + 1.3 * a - 0.5 * x), outcomes[family], np.nan)
    w = rng.lognormal(0, 1.5, n) * (rng.random(n) > 0.05)
    return pd.DataFrame({"y": y, "x": x, "a": a, "b": b, "w": w, "site": rng.integers(0, 25, n)})


@pytest.mark.parametrize("method", ["ipw", "aipw"])
@pytest.mark.parametrize("missingness", ["x1 + x2_full + a", None])
def test_agreement_with_r(method, missingness):
    fit = fastmc.fit("y ~ x1 + x2_full", HOLES, method=method, missingness=missingness)
    assert fit.status == "ok"
    assert_allclose(fit.table["estimate"], EXPECTED[method]["estimate"], atol=1e-8)
    assert_allclose(fit.table["se"], EXPECTED[method]["se"], atol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson"])
@pytest.mark.parametrize("sampling", [{}, {"weights": "w"}, {"weights": "w", "cluster": "site"}])
def test_the_stacked_sandwich(family, sampling):
    data = sample(family)
    x, z, v = (with_intercept(data[names].to_numpy()) for names in (["x"], ["x", "a"], ["a", "b"]))
    y, seen = data["y"].to_numpy(), data["y"].notna().to_numpy()
    design = (
        data["w"].to_numpy() if sampling else np.ones(len(data)),
        data["site"].to_numpy() if "cluster" in sampling else None,
        data["b"].to_numpy() / 5 if family == "poisson" else 0.0,
    )
    formula = "y ~ x + offset(b / 5)" if family == "poisson" else "y ~ x"
    for method, options, (estimate, covariance) in [
        ("ipw", {}, weighting.ipw(family, x, y, z, seen, *design)),
        ("aipw", {"outcome_model": "a + b"}, weighting.aipw(family, x, y, z, v, seen, *design)),
    ]:
        fit = fastmc.fit(formula, data, family, method, missingness="x + a", **sampling, **options)
        assert_allclose(fit.table["estimate"], estimate, atol=1e-7)
        assert_allclose(fit.cov, covariance, rtol=1e-6)


def test_the_public_kernels():
    data = sample()
    x, z = with_intercept(data[["x"]].to_numpy()), with_intercept(data[["x", "a"]].to_numpy())
    y, seen, ones = data["y"].to_numpy(copy=True), ~np.isnan(data["y"].to_numpy()), np.ones(len(data))
    plain = kernels.fit_ipw(x, y[:, None].copy(), z, seen, kernels.GAUSSIAN, 0)
    assert_allclose(plain.covariance, weighting.ipw("gaussian", x, y, z, seen, ones)[1], rtol=1e-6)
    augmented = kernels.fit_aipw(x, y, z, z, seen, kernels.GAUSSIAN)
    assert_allclose(augmented.covariance, weighting.aipw("gaussian", x, y, z, z, seen, ones)[1], rtol=1e-6)

    weights = 1 / plain.probability[seen]
    summary = fastmc.fit("y ~ x", data, method="ipw", missingness="x + a").tables["weights"].iloc[0]
    assert summary["largest"] == pytest.approx(weights.max())
    assert summary["effective_n"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    with pytest.raises(ValueError, match="NaN"):
        kernels.fit_aipw(x, y, z, z, ~seen, kernels.GAUSSIAN)
    with pytest.raises(ValueError, match="GAUSSIAN, LOGIT or POISSON"):
        kernels.fit_aipw(x, y, z, z, seen, kernels.COX)


def test_cox_with_ties_against_numerical_influences():
    rng, n = np.random.default_rng(2), 40
    x = rng.normal(size=(n, 1))
    y = np.c_[np.ceil(2 * rng.exponential(np.exp(-x[:, 0]))), rng.random(n) < 0.7]
    z, seen = with_intercept(y[:, 1:]), rng.random(n) < 0.5 + 0.3 * y[:, 1]
    fit = kernels.fit_ipw(np.where(seen[:, None], x, np.nan), y, z, seen, kernels.COX, 0)

    def loglik(counts, b):
        """With each row counted so often in both models. The logit is saturated, so it fits two shares."""
        shares = np.array([np.average(seen, weights=counts * (y[:, 1] == event)) for event in (0, 1)])
        return families.cox(x, y, counts * seen / shares[y[:, 1].astype(int)], 0.0, b)

    def score(counts):
        return derivative(lambda b: loglik(counts, b), fit.estimate)

    assert_allclose(score(np.ones(n)), 0, atol=1e-6)
    influence = derivative(score, np.ones(n), 1e-2) / information(
        lambda b: loglik(np.ones(n), b), fit.estimate
    )
    # Tied events share their mean weight, which Lin and Wei's score residuals take as fixed.
    assert fit.se[0] == pytest.approx(np.linalg.norm(influence), rel=0.02)


@pytest.mark.parametrize("method", ["ipw", "aipw"])
def test_probabilities_at_their_limits(method):
    data = sample()
    lost, first = data["y"].isna(), data.index < 40

    def fit(table, missingness):
        return fastmc.fit("y ~ x", table, method=method, missingness=missingness)

    rare = fit(data.assign(y=data["y"].where(data["a"] + 0.5 * data["x"] ** 3 > -0.5)), "a + I(x^3)")
    assert rare.status == "boundary"
    assert "probability below 0.01" in rare.notes[0]
    never = fit(data.assign(g=lost & first), "a + g")
    assert (never.status, never.table["estimate"].count()) == ("separated", 0)
    assert "never complete" in never.notes[0]
    assert "no row with g = 1 is complete" in never.notes
    assert not any("no maximum" in note for note in never.notes)
    always = fit(data.assign(g=~lost & first), "a + g")
    assert always.status == "boundary"
    assert np.isfinite(always.table).all(axis=None)
    assert fit(data.assign(y=data["y"].where((~lost).cumsum() <= 2)), "a").status == "too-few-rows"

    complete, plain = fit(data[~lost], "a"), fastmc.fit("y ~ x", data, se="robust")
    assert complete.status == "ok"
    assert_allclose(complete.table["estimate"], plain.table["estimate"])
    assert_allclose(complete.cov, plain.cov * (1 - 2 / plain.n_used))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1", {"method": "ipw", "missingness": "x2"}, "'x2' has missing values"),
        ("y ~ x1", {"method": "ipw", "missingness": "y"}, "'y' has missing values"),
        ("y ~ x1", {"method": "aipw", "outcome_model": "x2"}, "outcome_model: it needs complete columns"),
        ("y ~ x1", {"method": "ipw", "missingness": "x1", "auxiliary": ["a"]}, "not both"),
        ("y ~ x2", {"method": "aipw"}, "the covariate 'x2' has missing values; use ipw"),
        ("I(y > 0) ~ x1", {"method": "aipw", "family": "probit"}, "gaussian or logit or poisson"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fastmc.InputError, match=message):
        fastmc.fit(formula, HOLES, **options)


def linear(dist="normal", **coef):
    return {"dist": dist, "coef": coef}


@pytest.mark.parametrize(
    ("n", "family", "outcome"),
    [
        (40, "gaussian", linear(x=0.5, a=0.7)),
        (300, "gaussian", linear("skewed", x=0.5, a=0.7)),
        (300, "logit", linear("bernoulli", x=0.7)),
        (300, "poisson", linear("poisson", x=0.4)),
    ],
)
def test_calibration_with_a_missing_outcome(n, family, outcome):
    assert_study_calibrated(
        {"n": n, "x": NORMAL, "a": NORMAL, "y": outcome},
        [{"columns": ["y"], "prop": 0.3, "weights": {"a": 0.8, "x": 0.4}}],
        {"formula": "y ~ x", "family": family},
        {"ipw": {}, "aipw": {}},
    )


@pytest.mark.parametrize(
    ("formula", "outcome", "driver"),
    [
        ("y ~ x + z", linear(x=0.5, z=0.5), "y"),
        (
            "Surv(y, status) ~ x + z",
            linear("exponential", x=0.5, z=0.5) | {"censoring": {"rate": 1}},
            "status",
        ),
    ],
)
def test_calibration_with_a_skewed_missing_covariate(formula, outcome, driver):
    assert_study_calibrated(
        {"n": 300, "z": NORMAL, "x": linear("skewed", z=0.5), "y": outcome},
        [{"columns": ["x"], "prop": 0.3, "weights": {driver: 0.8}}],
        {"formula": formula},
        {"ipw": {}},
    )


def test_calibration_with_more_columns_than_rows():
    noise = {"noise": {"dist": "correlated-normal", "columns": 120, "correlation": 0}}
    results = assert_study_calibrated(
        {"n": 100, "x": NORMAL, "a": NORMAL, "y": linear(x=0.5, a=0.7)} | noise,
        [{"columns": ["y"], "prop": 0.3, "weights": {"a": 0.8}}],
        {"formula": "y ~ x"},
        {"ipw": {}, "aipw": {}, "joint": {"m": 10}},
        replications=300,
    )
    assert results.notes()["note"].str.contains("more than chance").sum() == 3


@pytest.mark.parametrize("method", ["ipw", "aipw", "joint"])
def test_columns_that_are_left_out_are_named(method):
    noise = pd.DataFrame(np.random.default_rng(3).normal(size=(150, 40))).add_prefix("noise")
    notes = fastmc.fit("y ~ x", sample().join(noise), method=method, seed=1).notes
    (left_out,) = (note for note in notes if note.startswith("left out"))
    assert "'noise39'" in left_out
    assert "'a'" not in left_out


def test_the_default_model_takes_a_date_and_no_column_that_shares_the_holes():
    data = sample()[["y", "x", "a", "b"]]
    dated = data.assign(
        a=pd.Timestamp("2020") + pd.to_timedelta(100 * data["a"], "D"), b=data["b"] + 0 * data["y"]
    )
    expected = fastmc.fit("y ~ x", data, method="ipw", missingness="x + a")
    fit = fastmc.fit("y ~ x", dated, method="ipw")
    assert_allclose(fit.table, expected.table, rtol=1e-5)
    assert "left out, as it is mostly missing in rows that are incomplete anyway: 'b'" in fit.notes
    assert_allclose(fastmc.fit("y ~ x", data, method="ipw", auxiliary=["a"]).table, expected.table)


@pytest.mark.parametrize("method", ["ipw", "aipw"])
def test_a_driver_with_holes_is_filled_and_marked(method):
    data = sample(n=400)[["y", "x", "a"]]
    for holes, missingness in ((1, "x + a"), (30, "x + a + gap"), (120, "x + a + gap")):
        a = data["a"].where(data.index >= holes)
        filled = data.assign(a=a.fillna(a.mean()), gap=a.isna())
        expected = fastmc.fit("y ~ x", filled, method=method, missingness=missingness)
        assert_allclose(fastmc.fit("y ~ x", data.assign(a=a), method=method).table, expected.table, rtol=1e-6)


@pytest.mark.parametrize("method", ["ipw", "aipw"])
def test_a_column_that_nobody_named_fails_no_fit(method):
    data = sample()[["y", "x", "a"]]
    lost, noise, region = data["y"].isna(), sample()["b"], pd.Series(["m", "n"] * 75)
    rare = data.index == lost.idxmax()
    for further, status, note in [
        ({"g": region.mask(rare, "a")}, "ok", "g = a has too few rows"),
        ({"g": region.mask(rare, "z")}, "ok", "g = z has too few rows"),
        ({"g": region.mask(lost & (data.index < 60), "z")}, "boundary", "no row with g = z is complete"),
        ({"g": 3 * lost + noise / 10}, "boundary", "marks rows that are never complete"),
        ({"g": lost + 2 * noise, "h": noise}, "boundary", "could not be fitted with the columns outside"),
    ]:
        fit = fastmc.fit("y ~ x", data.assign(**further), method=method)
        assert fit.status == status
        assert any(note in own for own in fit.notes)
        assert np.isfinite(fit.table).all(axis=None)


def test_limits_tests_and_contrasts_rest_on_the_corrected_errors():
    fit = fastmc.fit("y ~ x", sample()[["y", "x", "a"]], method="ipw", level=0.99)
    row = fit.table.loc["x"]
    assert row["se"] < row["se_corrected"] < 1.3 * row["se"]
    assert row["upper"] == pytest.approx(
        row["estimate"] + stats.t.ppf(0.995, row["df"]) * row["se_corrected"]
    )
    assert fit.test("x").p_value == pytest.approx(row["p_value"])
    assert_allclose(fit.contrast({"x": 1})[["se", "lower"]].iloc[0], row[["se_corrected", "lower"]])
