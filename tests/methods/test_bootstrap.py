"""Bootstrap, then impute."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from tests.kernels.samples import DATA
from tests.reference.inference import bootstrap_anova
from tests.studies import assert_same_rows, one_cell

TABLE = pd.read_csv(DATA / "outcomes.csv")[["y", "x1", "x2", "g", "site"]]
HOLES = TABLE.assign(y=TABLE["y"].mask(TABLE.index % 3 == 0))
POPULATION = {
    "n": 100,
    "x": {"dist": "normal"},
    "z": {"dist": "normal"},
    "y": {"dist": "normal", "coef": {"x": 1}},
}
MISSING = [{"columns": ["y"], "prop": 0.5, "weights": {"x": 0.5}}]


def bootstrapped(formula, data=HOLES, method="mice", **options):
    options = {"seed": 1, "progress": False, "auxiliary": ["x1"]} | options
    return fastmc.fit(formula, data, method=method, pooling="bootstrap", **options)


def test_the_pooling_agrees_with_a_plain_analysis_of_variance():
    fit = bootstrapped("y ~ x1 + x2 + g")
    assert "100 bootstrap samples imputed twice" in fit.title
    each, numbers = fit.fits.pooling.estimates.reshape(100, 2, 5), ["estimate", "se", "df"]
    assert_allclose(fit.table[numbers], [bootstrap_anova(each[:, :, j]) for j in range(5)])
    contrast = fit.contrast({"g[T.b]": 1, "g[T.c]": -1}).iloc[0]
    assert_allclose(contrast[numbers], bootstrap_anova(each[:, :, 3] - each[:, :, 4]))
    assert_allclose(contrast["se"] ** 2, np.array([1, -1]) @ fit.covariance[3:, 3:] @ [1, -1])
    assert_allclose(fit.test("x2").p_value, fit.table.loc["x2", "p_value"])
    assert_allclose(fit.marginal("x2"), fit.table.loc[["x2"]])
    assert fit.imputations_needed(0.05, "x1") == 2 * np.ceil(100 * 200 / fit.table.loc["x1", "df"])
    assert 0 < fit.r_squared < 1


def test_no_note_calls_its_intervals_too_short():
    notes = [
        *bootstrapped("y ~ x1", methods={"y": "norm-nob"}).notes,
        *bootstrapped("y ~ x1", method="regression").notes,
    ]
    assert not [note for note in notes if "too short" in note or "too small" in note]


def test_workers_change_nothing(monkeypatch):
    monkeypatch.setattr("fastmc.methods.mi.bootstrap._QUICK_VALUES", 0)
    first, second = (bootstrapped("y ~ x1", m=40, workers=workers).table for workers in (1, 2))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    study = one_cell(POPULATION, MISSING, methods={"mice": {"pooling": "bootstrap", "m": 20}})
    few, many = (fastmc.run(study, replications=count, progress=False).estimates() for count in (2, 3))
    assert_same_rows(few, many[many["replication"] < 2])


def test_it_covers_even_where_imputations_draw_no_parameters():
    methods = {name: {"pooling": "bootstrap"} for name in ("mice", "regression")}
    methods["mice"]["imputers"] = {"y": "norm"}
    study = one_cell(
        POPULATION, MISSING, {"formula": "y ~ x + z", "tests": {"nulls": ["Intercept", "z"]}}, methods
    )
    summary = fastmc.run(study, replications=400, workers=1, progress=False).summary().set_index("term")
    assert summary["coverage"].between(0.91, 0.985).all()
    assert (summary.loc["x", "bias"].abs() < 3.5 * summary.loc["x", "bias_mcse"]).all()
    assert (summary.loc["x", "rel_error"].abs() < 12).all()


@pytest.mark.parametrize("balanced", [True, False])
def test_clusters_are_resampled_whole(balanced):
    rng = np.random.default_rng(2)
    site = rng.permutation(np.arange(40).repeat(8 if balanced else rng.integers(4, 12, 40)))
    data = pd.DataFrame({"site": site, "x1": rng.normal(size=len(site))})
    data["y"] = 3 * rng.normal(size=40)[site] + rng.normal(size=len(site))
    row = bootstrapped("y ~ x1", data, cluster="site", m=400).table.loc["Intercept"]
    expected = fastmc.fit("y ~ x1", data, cluster="site").table.loc["Intercept"]
    assert row["se"] == pytest.approx(expected["se"], rel=0.17)
    assert 30 < row["df"] < 39


@pytest.mark.parametrize(("rare", "status", "note"), [(4, "ok", "were left out"), (1, "singular", "over 5%")])
def test_resamples_that_lack_a_level_are_reported(rare, status, note):
    data = HOLES.assign(x2=HOLES.index.isin(HOLES.dropna().index[:rare]) * 1.0)
    fit = bootstrapped("y ~ x1 + x2", data, m=1000)
    assert fit.status == status
    assert note in fit.notes[0]
    assert_allclose(fit.marginal("x2"), fit.table.loc[["x2"]])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1", {"m": 5}, "at least 20"),
        ("y ~ x1", {"m": 201}, "multiple of 2"),
        ("y ~ C(site)", {"cluster": "site"}, "cannot be a term"),
        ("y ~ x1", {"method": "listwise"}, "takes no option 'pooling'"),
    ],
)
def test_a_mistake_gets_a_clear_error(formula, options, message):
    with pytest.raises(fastmc.InputError, match=message):
        bootstrapped(formula, **options)


def test_a_single_imputation_takes_m_only_for_the_bootstrap():
    with pytest.raises(fastmc.InputError, match="imputes once"):
        fastmc.fit("y ~ x1", HOLES, method="mean", m=20)
