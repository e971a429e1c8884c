"""What a user knows of a table holds in every completed row, and does no harm to the estimates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import fastmc
from fastmc import InputError
from tests.calibration import assert_calibrated, fits
from tests.studies import one_cell

BMI = {"bmi": "weight / height^2"}


def mice(table, m=3, **options):
    imp = fastmc.mice(table, m, seed=1, progress=False, **options)
    for completed in imp:
        pd.testing.assert_frame_equal(completed[table.columns].where(table.notna()), table, check_dtype=False)
    return imp


def punched(table, rng, share, *names):
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < share) for name in names})


def bodies(rng, n=400):
    height = rng.normal(1.7, 0.09, n)
    bmi = np.exp(rng.normal(3.2, 0.15, n))
    return pd.DataFrame(
        {"height": height, "weight": bmi * height**2, "bmi": bmi, "y": 0.5 * bmi + 2 * rng.normal(size=n)}
    )


@pytest.mark.parametrize("options", [{}, {"formula": "y ~ bmi"}, {"methods": "norm"}, {"methods": "cart"}])
def test_a_derived_column_holds_whichever_members_are_missing(options):
    rng = np.random.default_rng(1)
    full = bodies(rng)
    table = punched(full, rng, 0.3, "height", "weight", "bmi")
    imp = mice(table, derived=BMI, **options)
    settled = table[["height", "weight", "bmi"]].count(axis=1) == 2
    assert imp.methods["bmi"] == "computed"
    for completed in imp:
        assert_allclose(completed.bmi, completed.weight / completed.height**2, rtol=1e-6)
        assert_allclose(completed[settled], full[settled], rtol=1e-9)
        assert completed.height.between(1.2, 2.2).all()


def test_derived_columns_may_be_new_rounded_and_built_on_one_another():
    rng = np.random.default_rng(2)
    table = punched(
        bodies(rng).round({"height": 2, "weight": 0, "bmi": 1}), rng, 0.2, "height", "weight", "bmi"
    )
    for completed in mice(table, derived=BMI | {"obese": "bmi >= 30", "twice": "2 * bmi"}):
        assert completed.notna().all(axis=None)
        assert_allclose(completed.bmi, completed.weight / completed.height**2, atol=0.6)
        assert (completed.obese == (completed.bmi >= 30)).all()
        assert_allclose(completed.twice, 2 * completed.bmi)


def test_an_observed_group_confines_its_missing_number():
    rng = np.random.default_rng(3)
    table = bodies(rng)[["bmi", "y"]].assign(obese=lambda t: t.bmi >= 28)
    for completed in mice(punched(table, rng, 0.4, "bmi"), derived={"obese": "bmi >= 28"}):
        assert (completed.obese == (completed.bmi >= 28)).all()


@pytest.mark.parametrize("formula", [None, "y ~ I(total^2)", "y ~ a * b"])
def test_a_total_of_items_holds_and_they_stay_on_their_scale(formula):
    rng = np.random.default_rng(4)
    items = pd.DataFrame(
        np.clip(np.rint(3 + rng.normal(size=(300, 1)) + rng.normal(size=(300, 4))), 1, 5), columns=[*"abcd"]
    )
    table = punched(
        items.assign(total=items.sum(axis=1), y=rng.normal(size=300)), rng, 0.25, *"abcd", "total"
    )
    for completed in mice(table, derived={"total": "a + b + c + d"}, formula=formula):
        assert (completed.total == completed[[*"abcd"]].sum(axis=1)).all()
        assert completed[[*"abcd"]].isin([1, 2, 3, 4, 5]).all(axis=None)


def test_an_analysis_of_a_derived_ratio_is_calibrated():
    def make(rng):
        table = bodies(rng, 300)
        lost = rng.random((2, 300)) < expit((table.y - table.y.mean()) / table.y.std() - 1.2).to_numpy()
        return table.assign(weight=table.weight.mask(lost[0]), height=table.height.mask(lost[1])).drop(
            columns="bmi"
        )

    assert_calibrated(fits(make, "y ~ bmi", "bmi", 100, m=5, derived=BMI), 0.5)


def test_a_passive_column_predicts_others_but_not_its_parts():
    rng = np.random.default_rng(5)
    x = rng.normal(size=3000)
    table = pd.DataFrame(
        {"x": x, "w": x + 0.1 * rng.normal(size=3000), "y": x**2 + 0.3 * rng.normal(size=3000)}
    )
    table = punched(table, rng, 0.3, "x", "y")
    completed = mice(table, derived={"x2": "x^2"}, compatible=False).complete()[table.y.isna()]
    assert completed.y.corr(completed.x2) > 0.9


@pytest.mark.parametrize(
    "options", [{}, {"methods": "norm"}, {"methods": "norm-boot"}, {"formula": "y ~ I(x^2)"}]
)
def test_bounds_hold_without_a_pile_at_them(options):
    rng = np.random.default_rng(6)
    x = 24 * rng.beta(1.2, 3, 800)
    table = punched(pd.DataFrame({"x": x, "y": x + 6 * rng.normal(size=800)}), rng, 0.4, "x")
    drawn = mice(table, 5, bounds={"x": (0, 24)}, **options).long().query("`.imp` > 0").x
    assert drawn.between(0, 24, "neither").all()
    assert drawn.mean() == pytest.approx(x.mean(), abs=0.4)


def test_bounds_confine_a_function_and_a_derived_column():
    rng = np.random.default_rng(7)
    table = punched(bodies(rng).query("20 < bmi < 30").drop(columns="bmi"), rng, 0.3, "height", "weight", "y")
    methods = {"y": lambda rng, x, y, x_missing: rng.normal(y.mean(), 9, len(x_missing))}
    bounds = {"bmi": (20, 30), "y": (0, None)}
    for completed in mice(table, derived=BMI, bounds=bounds, methods=methods):
        assert completed.bmi.between(20, 30).all()
        assert (completed.y > 0).all()


def smokers(rng, n=1500):
    age = rng.normal(size=n)
    smokes = rng.random(n) < expit(age - 1)
    table = pd.DataFrame({"age": age, "smokes": np.where(smokes, "yes", "no")})
    table["packs"] = np.where(smokes, 3 + age + rng.normal(size=n), np.nan)
    table["brand"] = pd.Series(rng.choice([*"abc"], n)).where(table.packs > 3).astype("category")
    table["y"] = age + 0.5 * table.packs.fillna(0) + rng.normal(size=n)
    return table


SKIPS = {"packs": 'smokes == "yes"', "brand": "packs > 3"}


@pytest.mark.parametrize("follows_the_gate", [False, True])
@pytest.mark.parametrize("options", [{}, {"formula": "y ~ age * smokes"}, {"formula": "y ~ I(packs^2)"}])
def test_skip_rules_hold_and_keep_the_share_to_whom_they_apply(follows_the_gate, options):
    rng = np.random.default_rng(8)
    full = smokers(rng)
    table = punched(full, rng, 0.3, "smokes", "packs", "brand", "y")
    if follows_the_gate:
        table.loc[table.smokes.isna(), ["packs", "brand"]] = np.nan
    imp, unknown = mice(table, 5, applies=SKIPS, **options), table.smokes.isna()
    assert not any("constant" in note for note in imp.notes)
    for completed in imp:
        assert (completed.packs.notna() == (completed.smokes == "yes")).all()
        assert (completed.brand.notna() == (completed.packs > 3)).all()
        assert completed[["smokes", "y"]].notna().all(axis=None)
    share = np.mean([(completed.smokes[unknown] == "yes").mean() for completed in imp])
    assert share == pytest.approx((full.smokes[unknown] == "yes").mean(), abs=0.05)
    assert imp.compare().notna().all(axis=None)


def test_an_analysis_takes_the_rows_to_which_its_columns_apply():
    def make(rng):
        return punched(smokers(rng, 500).drop(columns="brand"), rng, 0.25, "packs", "y", "smokes")

    applies = {"packs": SKIPS["packs"]}
    assert_calibrated(fits(make, "y ~ age + packs", "packs", 80, m=5, applies=applies), 0.5)
    imp = mice(make(np.random.default_rng(9)), applies=applies, formula="y ~ age + packs")
    fit = imp.fit("y ~ age + packs")
    each = [fastmc.fit("y ~ age + packs", completed) for completed in imp]
    assert_allclose(fit.table[["estimate", "se"]], fastmc.pool(each).table[["estimate", "se"]])
    assert fit.n_used == min(own.n_used for own in each)
    assert 0 < fit.r_squared < 1
    assert fit.notes == []


def arms(rng, n=400):
    arm, x = rng.choice(["a", "b"], n), rng.normal(size=n)
    y = np.where(arm == "a", x + 0.3 * rng.normal(size=n), -x + 2 * rng.normal(size=n))
    return punched(pd.DataFrame({"arm": arm, "x": x, "y": y}), rng, 0.3, "x", "y")


def test_groups_have_models_of_their_own():
    assert_calibrated(fits(arms, "y ~ x * arm", "x:arm[T.b]", 100, by="arm", se="robust"), -2)
    imp = mice(table := arms(np.random.default_rng(10), 2000), by="arm")
    rows = imp.complete()[table.y.isna()]
    assert (rows.y - rows.x)[rows.arm == "a"].std() < 0.4
    assert not any("constant" in note for note in imp.notes)
    assert not any("again" in note for note in imp.fit("y ~ x * arm").notes)


@pytest.mark.parametrize(
    "options", [{}, {"methods": "norm"}, {"methods": "rf"}, {"formula": "y ~ x + I(x^2)"}]
)
def test_ignored_rows_are_imputed_but_inform_nothing(options):
    rng = np.random.default_rng(11)
    x = rng.normal(size=900)
    table = pd.DataFrame({"x": x, "y": x + 0.5 * rng.normal(size=900), "g": rng.choice([*"ab"], 900)})
    is_test = np.arange(900) >= 600
    table.loc[is_test & (np.arange(900) % 2 == 0), ["y", "g"]] = 1000.0, "b"
    table = punched(table, rng, 0.3, "y", "g")
    table.loc[:100, "x"] = np.nan
    completed = mice(table, ignore=is_test, **options).complete()
    assert list(completed) == ["x", "y", "g"]
    rows = completed[table.y.isna() & table.x.notna()]
    assert (rows.y - rows.x).std() < 0.7
    assert (completed.g[table.g.isna() & ~is_test] == "b").mean() < 0.6


def test_ignored_rows_beyond_all_donors_pass_nothing_on():
    rng = np.random.default_rng(14)
    x = np.r_[rng.normal(size=600), rng.normal(6, 1, 300)]
    table = punched(pd.DataFrame({"x": x, "y": x + rng.normal(size=900)}), rng, 0.3, "y")
    table.loc[600:, "y"] = np.nan
    rows = pd.concat(
        completed[:600][table.y[:600].isna()] for completed in mice(table, 10, ignore=table.index >= 600)
    )
    assert (rows.y - rows.x).mean() == pytest.approx(0, abs=0.15)


def test_rows_to_ignore_are_marks_labels_or_a_condition():
    table = arms(np.random.default_rng(12)).set_axis(range(1000, 1400))
    is_b = table.arm == "b"
    first, *others = (mice(table, ignore=given).complete() for given in (is_b, list(is_b), table.index[is_b]))
    for other in others:
        pd.testing.assert_frame_equal(first, other)
    fit = fastmc.fit("y ~ x", table, method="mice", ignore='arm == "b"', seed=1)
    assert fit.n_used == 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": BMI | {"weight": "bmi * height^2"}}, "circle: '.*' needs '.*' needs"),
        ({"derived": {"y": "y + 1"}}, "circle"),
        ({"derived": BMI, "applies": {"weight": "bmi > 0"}}, "circle"),
        ({"derived": {"bmi": "weight / height"}}, "contradict the rule for 'bmi'.* row 1 "),
        ({"derived": {"new": "1 / (y - y)"}}, "not finite"),
        ({"derived": {"bmi": "mass / height^2"}}, "unknown column 'mass'"),
        ({"derived": {"g": "y"}}, "categorical"),
        ({"derived": BMI, "methods": {"bmi": "pmm"}}, "is derived"),
        ({"bounds": {"height": (1.7, 3)}}, "contradict those of 'height'"),
        ({"bounds": {"height": (3, 1)}}, "lower bound"),
        ({"bounds": {"height": 3}}, "a lower and an upper bound"),
        ({"bounds": {"g": (0, 1)}}, "categorical"),
        ({"applies": {"height": 'g == "a"'}}, "contradict the rule for 'height'"),
        ({"applies": {"height": "y + 1"}}, "no condition"),
        ({"by": "weight"}, "must have no missing values"),
        ({"by": "y"}, "too few observed values where y is"),
        ({"ignore": [True, False]}, "each of the 60 rows"),
        ({"ignore": [0, 1] * 30}, "repeats"),
        ({"ignore": [77]}, "no label"),
        ({"ignore": [True] * 60}, "no row"),
        ({"ignore": "y > -99"}, "no row"),
        ({"family": "logit"}, "goes with a formula"),
    ],
)
def test_bad_rules(options, message):
    table = bodies(np.random.default_rng(13), 60).assign(g=["a", "b"] * 30)
    table.loc[50:, ["weight", "bmi"]] = np.nan
    with pytest.raises(InputError, match=message):
        fastmc.mice(table, 2, **options)


def test_in_a_study_data_that_contradict_a_rule_fail_their_replication():
    population = {"n": 30, "x": {"dist": "normal"}, "y": {"dist": "normal"}}
    study = one_cell(
        population,
        {"columns": ["x"], "prop": 0.3},
        {"formula": "y ~ x"},
        {"mice": {"bounds": {"x": [-2, 9]}}},
    )
    rows = fastmc.run(study, replications=20, progress=False).estimates({"method": "mice"})
    assert set(rows["status"]) == {"ok", "error"}
    assert rows["message"].dropna().str.contains("contradict").all()
