"""Users' own methods, imputers and measures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
import fastmc_kernels as kernels
from tests import plug_ins
from tests.studies import assert_same_rows, first_replication, one_cell, small

CELL = {"n": 80, "mechanism": "mar"}


def rows_of(method, replications=4, **changes):
    study = small(methods={"listwise": {}, "mine": method}, **changes)
    rows = fastmc.run(study, replications=replications, where=CELL).estimates()
    return rows[rows["method"] == "mine"], rows[rows["method"] == "listwise"]


@pytest.mark.parametrize(
    "method",
    [
        lambda rng, data: plug_ins.ols(data),
        lambda rng, data: sm.OLS(data["y"], sm.add_constant(data[["x"]]), missing="drop").fit(),
        lambda rng, data: fastmc.fit("y ~ x", data),
    ],
)
def test_a_method_may_return_a_fit(method):
    mine, listwise = rows_of(method)
    numbers = ["estimate", "se", "df", "lower", "upper", "n_used"]
    assert_allclose(mine[numbers], listwise[numbers], rtol=1e-8)


def test_a_fit_that_failed_keeps_its_status():
    def unfinished(rng, data):
        return sm.Logit(data["x"] > 0, sm.add_constant(data[["x"]] ** 2)["const"]).fit(
            maxiter=0, method="nm", disp=0
        )

    with pytest.warns(Warning, match="converge|iterations"):
        assert set(rows_of(unfinished)[0].query("term == 'Intercept'")["status"]) == {"not-converged"}
    separated = rows_of(lambda rng, data: fastmc.fit("x > 0 ~ x", data, "logit"))[0]
    assert set(separated["status"]) == {"separated"}


@pytest.mark.parametrize("index", [["x"], ["Intercept", "x"]])
def test_a_method_may_estimate_some_terms_only(index):
    def slope(rng, data):
        return pd.DataFrame({"estimate": [2.0], "se": 0.1, "n_used": 7}, ["x"]).reindex(index)

    results = fastmc.run(small(methods={"mine": slope}), replications=3, where=CELL)
    mine = results.estimates({"method": "mine"})
    assert list(mine["status"]) == ["not-estimated", "ok"] * 3
    assert set(mine["n_used"]) == {7}
    summary = results.summary(complete_only=True)
    assert summary[["method", "term", "n_ok", "n_failed"]].to_numpy().tolist() == [
        ["full", "Intercept", 3, 0],
        ["full", "x", 3, 0],
        ["mine", "x", 3, 0],
    ]
    assert "No fit failed" in results.report().read_text("utf-8")


def test_a_term_that_is_skipped_at_times_counts_as_failed():
    def fickle(rng, data):
        return pd.DataFrame({"estimate": 1.0, "se": 1.0}, ["x", "Intercept"][: rng.integers(1, 3)])

    summary = fastmc.run(
        small(methods={"mine": fickle}), replications=30, where=CELL, methods="mine"
    ).summary()
    assert 0 < summary["n_failed"][0] == 30 - summary["n_ok"][0] < 30


def test_a_method_gives_its_own_status():
    def judged(rng, data):
        return pd.DataFrame(
            {"estimate": 1.0, "se": 1.0, "status": ["boundary", "singular"]}, ["Intercept", "x"]
        )

    mine = rows_of(judged, 1)[0]
    assert list(mine["status"]) == ["boundary", "singular"]
    assert mine["estimate"].isna().tolist() == [False, True]
    with pytest.raises(fastmc.RunError, match="unknown status 'fine'"):
        rows_of(lambda rng, data: judged(rng, data).assign(status="fine"))


def test_a_compiled_method_agrees_with_listwise():
    mine, listwise = rows_of(plug_ins.complete_rows, 70)
    assert_allclose(mine[["estimate", "se", "n_used"]], listwise[["estimate", "se", "n_used"]], rtol=1e-10)


def test_a_compiled_method_sees_no_removed_value_and_spoils_none(tmp_path):
    @njit
    def prying(rng, values, observed, n, unused=2.5):
        hidden = np.array_equal(np.isnan(values), ~observed)
        values[:], observed[:] = 0.0, False
        return (1.0 * hidden, n * unused), (1.0, 1.0)

    study = small(methods={"prying": prying, "listwise": {}})
    rows = fastmc.run(study, replications=3, where=CELL).estimates()
    assert list(rows.query("method == 'prying'")["estimate"]) == [1, 200] * 3
    assert_same_rows(rows.query("method == 'listwise'"), rows_of(plug_ins.matched, 3)[1])


def test_an_exception_in_a_compiled_method_fails_one_replication(tmp_path):
    @njit
    def moody(rng, values, observed):
        draw = rng.random()
        if draw < 0.3:
            raise ArithmeticError("not today")
        return np.array([np.nan, draw]), np.ones(2)

    study = small(methods={"mine": moody})
    fastmc.run(study, tmp_path, replications=23, where=CELL, methods="mine")
    rows = fastmc.run(study, tmp_path, replications=80, where=CELL, methods="mine").estimates()
    assert_same_rows(rows, fastmc.run(study, replications=80, where=CELL, methods="mine"))
    assert set(zip(rows["term"], rows["status"], rows["message"].fillna(""), strict=True)) == {
        ("x", "ok", ""),
        ("Intercept", "not-estimated", ""),
        *((term, "error", "ArithmeticError: not today") for term in ("Intercept", "x")),
    }
    assert rows["estimate"].dropna().is_unique


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda rng, data: data, r"must take \(rng, values, observed\)"),
        (lambda rng, values, observed: values.dropna(), "Numba cannot compile"),
        (lambda rng, values, observed: values[0], r"must return \(estimates, ses\)"),
        (
            lambda rng, values, observed: (values[:3, 0], values[:3, 0]),
            "one estimate and one se for each term",
        ),
    ],
)
def test_a_mistake_in_a_compiled_method_is_named(function, words):
    with pytest.raises(fastmc.FastmcError, match=words):
        rows_of(njit(function))


@pytest.mark.parametrize("method", [plug_ins.complete_rows, plug_ins.matched, plug_ins.HotDeck])
def test_own_methods_work_on_a_table(method, tmp_path):
    population = {"n": 300, "x": {"dist": "normal"}, "y": {"dist": "normal", "coef": {"x": 2}}}
    study = one_cell(population, {"columns": ["y"], "prop": 0.3}, {"formula": "y ~ x"}, {"mine": method})
    run = first_replication(study, tmp_path)
    fit, expected = (
        fastmc.fit("y ~ x", run.incomplete, method=method, seed=1),
        run.fits.query("method == 'mine'"),
    )
    assert (abs(fit.table["estimate"].to_numpy() - expected["estimate"]) < 2 * expected["se"]).all()
    assert (fit.n_used, fit.seed) == (expected["n_used"].iloc[0], 1)


def test_a_method_record_sees_no_removed_value():
    class Prying(fastmc.Method):
        def bind(self, setting):
            return fastmc.Handler(
                lambda _, batch: [setting.analyses[0].fit_rows(batch, batch.complete_rows([]))]
            )

    assert set(rows_of(Prying)[0]["status"]) == {"singular"}


def mixed(n=60):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"x": rng.normal(1e6, 5, n), "g": rng.choice(list("abc"), n), "y": rng.normal(size=n)}
    )
    return data.assign(g=data["g"].mask(data.index % 7 == 0), y=data["y"].mask(data.index % 5 == 0))


def test_an_imputer_gets_the_current_predictors_in_their_own_units():
    calls, data = [], mixed()

    def spy(rng, x, y, x_missing):
        calls.append((x, y, x_missing))
        return np.arange(len(x_missing))

    imputed = fastmc.mice(data, m=1, iterations=3, methods={"y": spy}, seed=1)
    completed, holes = imputed.complete(), data["y"].isna()
    design = pd.get_dummies(completed[["x", "g"]], drop_first=True).to_numpy(float)
    assert (len(calls), imputed.methods["y"]) == (3, "spy")
    for ours, expected in zip(calls[-1], (design[~holes], data["y"][~holes], design[holes]), strict=True):
        assert_array_equal(ours, expected)
    assert list(completed["y"][holes]) == list(range(12))


@pytest.mark.parametrize("imputer", [plug_ins.nearest, plug_ins.compiled_nearest])
def test_an_imputer_is_calibrated_and_takes_labels(imputer):
    population = {"n": 200, "x": {"dist": "uniform"}, "y": {"dist": "normal", "coef": {"x": 2}}}
    missing = {"columns": ["y"], "prop": 0.3, "weights": {"x": 1}}
    study = one_cell(
        population, missing, {"formula": "y ~ 1"}, {"mice": {"m": 10, "imputers": {"y": imputer}}}
    )
    row = fastmc.run(study, replications=1500, methods="mice").summary().iloc[0]
    assert abs(row["bias"]) < 3.5 * row["bias_mcse"]
    assert 0.93 <= row["coverage"] <= 0.97
    assert set(fastmc.mice(mixed(), m=2, methods={"g": imputer}, seed=1).complete()["g"]) == set("abc")


def test_a_record_has_options_and_room_of_its_own():
    data = mixed().drop(columns="g")
    for given, by in ((plug_ins.SHIFTED_MEAN, 1), ({"imputer": plug_ins.SHIFTED_MEAN, "by": 5}, 5)):
        filled = fastmc.mice(data, m=3, methods={"y": given}, seed=1).complete(2)["y"][0]
        assert filled == pytest.approx(data["y"].mean() + by + 0.1)  # one fit served all three

    plan, values = kernels.default_plan(np.array([0, 0])), data.to_numpy()
    plan.imputers[1] = kernels.IMPUTERS.number(plug_ins.SHIFTED_MEAN)
    cells = kernels.impute(np.random.default_rng(1), values, ~np.isnan(values), plan, 1, 1).cells
    assert_allclose(cells, data["y"].mean() + 1.1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"methods": {"y": lambda rng, x, y, new: y}}, "one value for each"),
        ({"methods": {"y": njit(lambda rng, x, y, new: y)}}, "one value for each"),
        ({"methods": {"y": lambda rng, x, y, new: new[:, 0] * np.nan}}, "NaN"),
        ({"methods": {"g": lambda rng, x, y, new: new[:, 0]}}, "must draw its codes"),
        ({"methods": {"y": lambda data: data}}, r"must take \(rng, x, y, x_missing\)"),
        ({"methods": {"y": njit(lambda rng, x, y, new: y.dropna())}}, "Numba cannot compile"),
        ({"methods": {"y": plug_ins.nearest}, "delta": {"y": 1}}, "nearest takes none"),
        ({"methods": {"g": plug_ins.SHIFTED_MEAN}}, "shifted cannot impute the nominal column"),
        ({"methods": {"y": {"imputer": "pmm", "leaf": 1}}}, "pmm has no option 'leaf'"),
    ],
)
def test_a_mistake_in_an_imputer_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        fastmc.mice(mixed(), m=2, **options)


def test_an_exception_in_an_imputer_fails_one_replication():
    def moody(rng, x, y, x_missing, n):
        if rng.random() < 0.2:
            raise ArithmeticError(f"not at {n}")
        return rng.choice(y, len(x_missing))

    mine = rows_of({"method": "mice", "m": 2, "imputers": {"y": moody}}, 30)[0]
    assert set(mine["status"]) == {"ok", "error"}
    assert set(mine["message"].dropna()) == {"ArithmeticError: not at 80"}


def test_a_measure_is_summarised_with_its_monte_carlo_error(tmp_path):
    methods = {"listwise": {}, "mean": {}, "mice": {"m": 3}, "own": lambda rng, data: data.fillna(0.0)}
    results = fastmc.run(small(methods=methods, measures={"gap": plug_ins.error}), tmp_path, replications=30)
    assert_same_rows(
        results.estimates().drop(columns="gap"), fastmc.run(small(methods=methods), replications=30)
    )

    again = fastmc.replay(tmp_path, CELL, 7)
    removed, errors = (
        again.complete["y"][again.incomplete["y"].isna()],
        again.fits.groupby("method")["gap"].first(),
    )
    assert errors["mean"] == pytest.approx(again.incomplete["y"].mean() - removed.mean())
    assert errors["own"] == pytest.approx(-removed.mean())
    assert errors[["full", "listwise"]].isna().all()

    values = results.estimates(CELL | {"method": "mice", "term": "x"})["gap"]
    row = (
        fastmc.open_run(tmp_path)
        .summary()
        .set_index(["n", "mechanism", "method", "term"])
        .loc[80, "mar", "mice", "x"]
    )
    assert [row["gap"], row["gap_mcse"], row["n_gap"]] == pytest.approx([values.mean(), values.sem(), 30])
    assert results.plot("gap")._repr_png_()
    assert results.anova("gap")["effect"].str.contains("mechanism").any()
    assert "gap_mcse" in results.export()[1].read_text()


def test_a_measure_that_raises_leaves_the_fit_alone():
    def moody(complete, incomplete, imputed, n):
        return n if complete["x"][0] > 0 else 1 / 0

    mine = rows_of({"method": "mean"}, 20, measures={"own": moody})[0]
    assert set(mine["status"]) == {"ok"}
    assert set(mine["own"].dropna()) == {80}
    assert mine["own"].isna().equals(mine["message"].notna())
    with pytest.raises(fastmc.RunError, match=r"(?s)the measure own failed.*one number, not list"):
        rows_of({"method": "mean"}, measures={"own": lambda complete, incomplete, imputed: imputed})


@pytest.mark.parametrize("name", ["bias", "estimate", "n", "two words", "own_mcse"])
def test_a_measure_cannot_take_a_name_that_is_in_use(name):
    with pytest.raises(fastmc.InputError, match="its name must be"):
        small(measures={name: plug_ins.error})
