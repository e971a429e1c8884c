"""Compatible imputation draws from the true conditional distributions, and is calibrated under defaults."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import fastmc
from tests import calibration
from tests.studies import assert_same_rows, one_cell

ROWS = 20_000


def imputed(table, formula, column, **options):
    """The rows that lacked the column, as one imputation has them."""
    imp = fastmc.mice(table, 1, formula=formula, seed=1, progress=False, **options)
    assert imp.methods[column] == "compatible"
    return imp.complete()[table[column].isna()]


def assert_drawn_from(draws, log_density):
    """Each draw's place in its own distribution, by quadrature, is uniform. The tails have their share."""
    grid = np.linspace(-6, 6, 2401)
    density = np.exp((logs := log_density(grid[:, None])) - logs.max(axis=0))
    below = ((draws.to_numpy() - grid[:, None]) / (grid[1] - grid[0]) + 0.5).clip(0, 1)
    places = (density * below).sum(axis=0) / density.sum(axis=0)
    assert stats.kstest(places, "uniform").statistic < 0.035
    assert 0.012 < (abs(places - 0.5) > 0.49).mean() < 0.03


def normals(seed):
    rng = np.random.default_rng(seed)
    z, u, e = rng.normal(size=(3, ROWS))
    return rng, 0.6 * z + 0.8 * u, z, e


def prior(x, rows):
    return -0.5 * ((x - 0.6 * rows.z.to_numpy()) / 0.8) ** 2


@pytest.mark.parametrize("sd", [1.0, 0.1])
def test_a_square_has_both_modes(sd):
    rng, x, z, e = normals(1)
    table = pd.DataFrame({"x": x, "z": z, "y": x**2 + sd * e})
    table["a"] = table.y + x + rng.normal(size=ROWS)
    table["x"] = table.x.mask(rng.random(ROWS) < expit(table.y - 2.5))
    rows = imputed(table, "y ~ x + I(x^2) + z", "x")
    y, a = rows.y.to_numpy(), rows.a.to_numpy()
    assert_drawn_from(
        rows.x, lambda x: prior(x, rows) - 0.5 * ((y - x**2) / sd) ** 2 - 0.5 * (a - y - x) ** 2
    )


def test_each_row_is_drawn_at_the_scale_of_its_own_evidence():
    rng, x, z, e = normals(8)
    w = np.exp(2 * rng.normal(size=ROWS))  # y fixes a few rows' x to a thousandth, and most hardly at all
    table = pd.DataFrame({"x": x, "z": z, "w": w, "y": x * w + e})
    table["x"] = table.x.mask(rng.random(ROWS) < 0.3)
    rows = imputed(table, "y ~ x * w + z", "x", methods={"x": "norm"})
    precision = rows.w**2 + 1 / 0.8**2
    scores = (rows.x - (rows.w * rows.y + 0.6 * rows.z / 0.8**2) / precision) * precision**0.5
    for _, some in scores.groupby(np.digitize(rows.w, [1, 3, 10, 50])):
        assert stats.kstest(some, "norm").pvalue > 0.001


def test_each_cause_and_the_censoring_inform_a_covariate():
    rng, x, z, _ = normals(2)
    slopes = np.array([[-0.8], [1.0], [0.7]])
    latent = rng.exponential(size=(3, ROWS)) / np.exp(slopes * x)
    table = pd.DataFrame({"x": x, "z": z, "time": latent.min(axis=0), "status": latent.argmin(axis=0)})
    table["x"] = table.x.mask(rng.random(ROWS) < 0.3)
    rows = imputed(table, "Surv(time, status == 1) ~ x + z", "x")
    own, time = slopes[rows.status, 0], rows.time.to_numpy()
    assert_drawn_from(rows.x, lambda x: prior(x, rows) + own * x - time * sum(np.exp(b * x) for b in slopes))


def test_levels_have_their_posterior_shares():
    rng, _, z, e = normals(3)
    odds = np.exp(np.outer([0, 1, -0.5], z))
    codes = (rng.random(ROWS) * odds.sum(axis=0) > odds.cumsum(axis=0)).sum(axis=0)
    slopes = np.array([0, 2, -1])
    table = pd.DataFrame({"g": np.array(list("abc"))[codes], "z": z, "y": slopes[codes] * z + e})
    is_missing = rng.random(ROWS) < expit(table.y - 1)
    rows = imputed(table.assign(g=table.g.mask(is_missing)), "y ~ g * z", "g")
    posterior = odds[:, is_missing] * np.exp(-0.5 * (rows.y.to_numpy() - np.outer(slopes, rows.z)) ** 2)
    for label, share in zip("abc", posterior / posterior.sum(axis=0), strict=True):
        for some in (share < 0.2, share >= 0.2):
            assert (rows.g == label)[some].mean() == pytest.approx(share[some].mean(), abs=0.025)


def test_a_missing_time_and_cause_follow_their_hazards():
    rng, x, _, _ = normals(4)
    latent = rng.exponential(size=(2, ROWS)) / np.exp([0 * x, x])
    table = pd.DataFrame({"x": x, "time": latent.min(axis=0), "status": latent.argmin(axis=0)})
    table.loc[rng.random(ROWS) < expit(x - 1), ["time", "status"]] = np.nan
    table["time"] = table.time.mask(rng.random(ROWS) < 0.1)
    rows = imputed(table, "Surv(time, status) ~ x", "time")
    assert stats.kstest(rows.time * (1 + np.exp(rows.x)), "expon").statistic < 0.03
    assert rows.status.mean() == pytest.approx(expit(rows.x).mean(), abs=0.02)


@pytest.mark.parametrize(
    "shape",
    [
        lambda u: stats.poisson.ppf(ndtr(u), 3),
        lambda u: np.maximum(u, 0),
        lambda u: np.exp(u),
        lambda u: np.array([0, 10, 50])[np.digitize(u, [-0.5, 0.5])],
        lambda u: np.clip(np.rint(5 + 3 * u), 0, 10),
    ],
    ids=["count", "half-zero", "positive", "doses", "score"],
)
def test_a_covariate_keeps_its_support(shape):
    rng, u, z, e = normals(5)
    x = 1.0 * shape(u)
    table = pd.DataFrame({"x": x, "z": z, "y": x * z / x.std() + e})[:4000]
    rows = imputed(table.assign(x=table.x.mask(rng.random(4000) < 0.3)), "y ~ x * z", "x")
    assert rows.x.min() >= 0
    assert stats.ks_2samp(rows.x, table.x[rows.index]).pvalue > 0.01
    if not (x % 1).any():
        assert set(rows.x) <= set(x)


NORMALS = {"n": 1000, "normals": {"dist": "correlated-normal", "columns": ["u", "v"], "correlation": 0.5}}
NORMALS["normals"]["hidden"] = True
NOISE = {"e": {"dist": "normal", "hidden": True}}
SHAPES = {
    "normal": "2 + {}",
    "lognormal": "exp(0.581575 + 0.472381 * {})",
    "two-humped": "1.1 + 1.8 * ({} > 0) + 0.436 * e",
    "bounded": "4 / (1 + exp(-1 - 1.5 * {}))",
    "binary": "{} > 0.3",
}
SQUARE = {"intercept": 4, "coef": {"x": -4, "x^2": 1, "z": 0.3}}
PRODUCT = {"coef": {"x": 1, "z": 1, "x:z": 1}}
LINE = {"coef": {"x": 0.5, "z": 0.3}}


def square(**changes):
    return {"dist": "normal", "sd": 1.45} | SQUARE | changes, "y ~ x + I(x^2) + z", "gaussian", "I(x^2)"


def product(sd):
    return {"dist": "normal", "sd": sd} | PRODUCT, "y ~ x * z", "gaussian", "x:z"


def assert_calibrated(shape, model, missing, more=None, replications=100, truth=None, **analysis):
    outcome, formula, family, term = model
    covariates = {name: {"expression": SHAPES[shape].format(own)} for name, own in (("x", "u"), ("z", "v"))}
    if shape == "two-humped":
        covariates["z"] = {"expression": "2 + v"}
    missing = [{"columns": [name], "prop": 0.3, "weights": weights} for name, weights in missing.items()]
    analysis |= {"formula": formula, "family": family} | ({"truth": truth} if truth else {})
    population = NORMALS | NOISE | covariates | {"y": outcome} | (more or {})
    study = one_cell(population, missing, analysis, {"mice": {"m": 5}})
    summary = fastmc.run(study, replications=replications, workers=1, progress=False).summary()
    row = summary.set_index(["method", "term"]).loc["mice", term]
    assert row["n_failed"] == 0
    assert abs(row["bias"]) < 0.03 * abs(row["truth"]) + 2.5 * row["bias_mcse"]
    assert row["coverage"] > 0.93 - 2.5 * (0.07 * 0.93 / replications) ** 0.5
    assert row["model_se"] < 1.4 * row["emp_se"]


MCAR, MAR = {}, {"y": 1}
LOGIT = {"dist": "bernoulli"} | SQUARE | {"intercept": 2.5}, "y ~ x + I(x^2) + z", "logit", "I(x^2)"
LOGIT_PRODUCT = {"dist": "bernoulli", "intercept": -2, "coef": {"x:z": 0.4}}, "y ~ x * z", "logit", "x:z"
POISSON = {"dist": "poisson", "intercept": -1} | LINE, "y ~ x + z", "poisson", "x"
RATIO = {"dist": "normal", "coef": {"x / z": 2}}, "y ~ I(x / z)", "gaussian", "I(x / z)"
ORDINAL = {"dist": "ordinal", "cuts": [1, 3], "coef": {"x:z": 0.5}}, "y ~ x * z", "ordinal", "x:z"


@pytest.mark.parametrize(
    ("shape", "model", "missing"),
    [
        ("normal", square(), {"x": MCAR}),
        ("normal", square(), {"x": MAR}),
        ("lognormal", square(sd=2.7), {"x": MCAR}),
        ("lognormal", square(sd=2.7), {"x": MAR}),
        ("normal", product(5.3), {"x": MAR, "z": MAR}),
        ("lognormal", product(5.9), {"x": MCAR, "z": MCAR}),
        ("lognormal", product(5.9), {"x": MAR, "z": MAR}),
        ("normal", square(sd=0.33), {"x": MAR}),
        ("two-humped", square(sd=0.9), {"x": MAR}),
        ("bounded", square(sd=1.2), {"x": MAR}),
        ("binary", product(1.0), {"x": MAR}),
        ("normal", product(2.0), {"x": {"z": 1}, "y": {"z": 1}}),
        ("normal", LOGIT, {"x": MAR}),
        ("lognormal", RATIO, {"x": MAR, "z": MAR}),
        ("normal", POISSON, {"x": MAR}),
        ("normal", ORDINAL, {"x": MCAR}),
        ("lognormal", POISSON, {"x": MCAR}),
        ("lognormal", LOGIT_PRODUCT, {"x": MCAR}),
    ],
    ids=lambda value: value if isinstance(value, str) else None,
)
def test_defaults_are_calibrated(shape, model, missing):
    assert_calibrated(shape, model, missing)


@pytest.mark.parametrize(
    ("shape", "missing"),
    [("normal", {"x": {"z": -2}}), ("lognormal", {"x": MCAR, "y": {"z": 1}, "status": MCAR})],
)
def test_cox(shape, missing):
    times = {"dist": "weibull", "shape": 0.6, "rate": 0.05, "censoring": {"share": 0.4}, "coef": {"x": 1}}
    assert_calibrated(shape, (times, "Surv(y, status) ~ x + z", "cox", "x"), missing, {"n": 500})


@pytest.mark.parametrize(
    ("formula", "term", "sd", "columns"),
    [("y ~ x + z + I(x^2)", "x", 1.0, ["x"]), ("y ~ x * z", "x:z", 0.3, ["x", "z"])],
    ids=["square", "product"],
)
def test_far_rows_that_the_outcome_fixes_closely(formula, term, sd, columns):
    def make(rng):
        x, z = np.exp(rng.normal(size=(2, 1000)))
        y = x + z + x * (z if "z" in columns else x) + sd * rng.normal(size=1000)
        table = pd.DataFrame({"x": x, "z": z, "y": y})
        table[columns] = table[columns].mask(rng.random((1000, len(columns))) < 0.3)
        return table

    rows = calibration.fits(make, formula, term, 100)
    tables = (make(np.random.default_rng([7, seed])) for seed in range(100))  # the same ones
    listwise = pd.DataFrame(fastmc.fit(formula, table, method="listwise").table.loc[term] for table in tables)
    calibration.assert_calibrated(rows, 1.0)
    # No more spread than listwise deletion has, within the Monte Carlo error of the paired squared errors.
    excess = (rows["estimate"].to_numpy() - 1) ** 2 - (listwise["estimate"].to_numpy() - 1) ** 2
    assert excess.mean() < 3 * stats.sem(excess)
    # One wild sample would widen that error too.
    assert rows["estimate"].std() < 1.2 * listwise["estimate"].std()


def test_overdispersed_counts_are_not_blamed_on_the_covariate():
    counts = {"dist": "negative-binomial", "size": 1.5, "intercept": -1} | LINE
    assert_calibrated("normal", (counts, "y ~ x + z", "poisson", "x"), {"x": MCAR}, se="robust")


def test_a_product_whose_columns_are_missing_together():
    rng, x, z, e = normals(7)
    table = pd.DataFrame({"x": x, "z": z, "y": 2 * x * z + x + e})
    table.loc[rng.random(ROWS) < expit(table.y / 3 - 1.3), ["x", "z"]] = np.nan
    rows = imputed(table, "y ~ x * z", "x")
    high = rows.index[rows.y > 4]
    # Either both are large or both are small, and a chain that cannot cross keeps its start's share of each.
    assert (rows.x[high] > 0).mean() == pytest.approx((x[high] > 0).mean(), abs=0.03)
    assert stats.ks_2samp(rows.x, x[rows.index]).statistic < 0.035


GROUPS = {"z": {"expression": "v > 0"}}


@pytest.mark.parametrize(
    ("model", "more"),
    [
        (product(1.0), GROUPS | {"x": {"expression": "u * (1 + 2 * (v > 0))"}}),
        (product("1 + 2 * z"), GROUPS),
        (square(dist="skewed", skewness=3, sd=3), {}),
    ],
    ids=["spread-of-x", "spread-of-y", "skewed-errors"],
)
def test_what_the_analysis_does_not_assume_is_not_assumed(model, more):
    assert_calibrated("normal", model, {"x": MCAR}, more, se="robust")


def test_a_risk_ratio():
    model = {"dist": "bernoulli", "coef": {"log(0.45 * 2^x / (1 - 0.45 * 2^x))": 1}}, "y ~ x", "poisson", "x"
    more = {"x": {"dist": "uniform", "low": -1}}
    truth = {"Intercept": np.log(0.45), "x": np.log(2)}
    assert_calibrated("normal", model, {"x": MCAR}, more, truth=truth, se="robust")


@pytest.mark.parametrize("column", ["x", "y"])
def test_weights_that_change_the_slope(column):
    outcome = {"dist": "normal", "coef": {"x": 2, "x:z": -1}}
    more = GROUPS | {"x": {"expression": "e"}}
    truth = {"Intercept": 0, "x": 7 / 6}
    model = outcome, "y ~ x", "gaussian", "x"
    assert_calibrated("normal", model, {column: MCAR}, more, truth=truth, weights="1 + 4 * z")


def test_a_transformed_outcome_is_imputed_as_it_is_analysed():
    model = {"dist": "lognormal"} | LINE, "log(y) ~ x + z", "gaussian", "x"
    assert_calibrated("normal", model, {"y": {"z": 1}, "x": MCAR}, truth={"Intercept": 0, "x": 0.5, "z": 0.3})


@pytest.mark.parametrize(
    ("auxiliary", "driver"),
    [
        ({"dist": "normal", "coef": {"y": 1}}, "a"),
        ({"dist": "lognormal", "coef": {"x": 1}, "sd": 0.5}, "log(a)"),
        ({"dist": "t", "df": 3, "coef": {"x": 1}, "scale": 0.5}, "a"),
        ({"dist": "ordinal", "cuts": [1, 3], "coef": {"y": 1.5}}, "a[3]"),
        ({"dist": "bernoulli", "intercept": -8, "coef": {"x": 1.7}}, "a + 0.3 * z"),
    ],
    ids=["effect", "skewed", "outliers", "labels", "rare"],
)
def test_an_auxiliary_that_drives_the_holes(auxiliary, driver):
    assert_calibrated("normal", square(), {"x": {driver: 1}}, {"a": auxiliary})


def test_each_analysis_gets_imputations_that_suit_it():
    population = {"n": 300, "x": {"dist": "normal"}, "y": {"dist": "normal", "coef": {"x^2": 1}}}
    population["w"] = {"dist": "poisson", "coef": {"x": 0.5}}
    analyses = [
        {"name": "mean", "formula": "x ~ 1"},
        {"name": "curve", "formula": "y ~ x + I(x^2)"},
        {"name": "count", "formula": "w ~ x", "family": "poisson"},
    ]
    study = one_cell(population, {"columns": ["x"], "prop": 0.3}, analyses, {"mice": {"m": 3}})
    results = fastmc.run(study, replications=40, workers=1, progress=False)
    summary = results.summary().query("method == 'mice'").set_index("term")
    assert (summary["bias"].abs() < 0.03 + 3 * summary["bias_mcse"]).all()
    fewer = fastmc.run(study, replications=15, workers=1, progress=False)
    assert_same_rows(fewer, results.estimates().query("replication < 15"))


def curved(n=1500):
    rng, x, z, e = normals(6)
    table = pd.DataFrame({"x": x, "z": z, "y": x + x**2 + e})[:n]
    return table.assign(x=table.x.mask(rng.random(n) < 0.3))


def test_a_later_fit_imputes_again_if_it_must():
    table, formula, options = curved(), "y ~ x + I(x^2)", {"m": 5, "seed": 3, "bounds": {"x": (-9, 9)}}
    imp, suited = fastmc.mice(table, **options), fastmc.mice(table, formula=formula, **options)
    again, direct = imp.fit(formula), suited.fit(formula)
    pd.testing.assert_frame_equal(again.table, direct.table)
    assert "imputed again" in again.notes[0]
    assert not any(
        "again" in note for fit in (direct, imp.fit("y ~ x + z"), suited.fit("y ~ x")) for note in fit.notes
    )
    assert direct.table.estimate["I(x^2)"] == pytest.approx(1, abs=0.08)


def test_it_can_be_turned_off_or_overruled():
    table, formula = curved(), "y ~ x + I(x^2)"
    for options in ({"compatible": False}, {"methods": "pmm"}):
        imp = fastmc.mice(table, 5, formula=formula, seed=1, **options)
        fit = imp.fit(formula)
        assert imp.methods["x"] != "compatible"
        assert fit.table.estimate["I(x^2)"] < 0.9
        assert any("pulled toward zero" in note for note in fit.notes)
    plain = fastmc.mice(table, 5, seed=1, compatible=False).fit(formula)
    assert not any("again" in note for note in plain.notes)


def test_a_delta_shifts_compatible_imputations():
    table = curved()
    none, shifted = (
        fastmc.mice(table, 2, formula="y ~ I(x^2)", delta={"x": delta}, seed=1).complete()
        for delta in (0, 1.5)
    )
    np.testing.assert_allclose(shifted.x - none.x, 1.5 * table.x.isna(), atol=1e-12)


def test_a_term_that_is_not_finite_is_named():
    with pytest.raises(fastmc.InputError, match=r"log\(x\)"):
        fastmc.mice(curved(), 2, formula="y ~ log(x)")
