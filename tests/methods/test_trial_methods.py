"""MMRM, reference-based imputation and deltas by arm: closed forms, calibration and refusals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import InputError
from tests.calibration import assert_calibrated, assert_study_calibrated, fits
from tests.studies import assert_same_rows

VISITS, FORMULA = ["y1", "y2", "y3"], "y3 ~ arm + y0"
EFFECTS, RHO = np.array([1.0, 1.5, 2.0]), 0.7
LEAVES = np.array([0.1, 0.15, 0.15])  # the shares whose first missed visit is each
# What a treated patient keeps of the last visit's effect, by that first missed visit. The errors are AR(1).
KEPT = {
    "jump": [0, 0, 0],
    "increments": [0, *EFFECTS[:2]],
    "copy": [0, RHO**2 * EFFECTS[0], RHO * EFFECTS[1]],
}


def closed_form(strategy):
    return (1 - LEAVES.sum()) * EFFECTS[2] + LEAVES @ KEPT[strategy]


def trial(n, arms=2, seed=1):
    """The table, whose dropout is completely at random, and the values before it."""
    rng, arm = np.random.default_rng(seed), np.arange(n) % arms
    errors = rng.multivariate_normal(np.zeros(4), RHO ** abs(np.subtract.outer(range(4), range(4))), n)
    full = pd.DataFrame(errors + np.outer(arm, [0, *EFFECTS]), columns=["y0", *VISITS]).assign(arm=arm)
    first, table = rng.choice(4, n, p=[*LEAVES, 1 - LEAVES.sum()]), full.copy()
    table[VISITS] = full[VISITS].mask(first[:, None] <= np.arange(3))
    return table, full


def reference(strategy="jump", control=0):
    return {"strategy": strategy, "arm": "arm", "control": control}


def mice(table, formula=FORMULA, **options):
    return fastmc.fit(formula, table, method="mice", **{"visits": VISITS, "m": 5, "seed": 1} | options)


def mmrm(table, formula=FORMULA, **options):
    return fastmc.fit(formula, table, method="mmrm", **{"visits": VISITS} | options)


LARGE, FULL = trial(40_000)
SMALL = trial(200)[0]
CLOSE = 0.04  # over three of the estimates' standard errors; the strategies are 0.14 apart or more


def test_mmrm_reports_the_outcome_and_has_every_visit():
    fit = mmrm(SMALL)
    assert_frame_equal(fit.tables["visits"].loc["y3"], fit.table)
    assert_frame_equal(fit.tables["visits"].loc["y2"], mmrm(SMALL, "y2 ~ arm + y0").table)
    assert_allclose(mmrm(LARGE).tables["covariance"].loc["y1", "y3"], RHO**2 - RHO**4, atol=0.02)
    assert fit.n_used == SMALL["y1"].count()


@pytest.mark.parametrize("visits", [VISITS, ["y0", *VISITS]])
def test_a_change_from_baseline(visits):
    change, level = mmrm(SMALL, "I(y3 - y0) ~ arm + y0", visits=visits).table, mmrm(SMALL).table
    assert_allclose(change["estimate"], level["estimate"] - [0, 0, 1])
    assert_allclose(change[["se", "df"]], level[["se", "df"]], rtol=1e-6)


def test_mmrm_leaves_out_patients_without_a_baseline():
    fit = mmrm(SMALL.assign(y0=SMALL["y0"].mask(SMALL.index < 20)))
    assert_frame_equal(fit.table, mmrm(SMALL[20:]).table)


def test_a_site_whose_patients_never_came_loses_only_its_term():
    table = SMALL.assign(site=np.where(SMALL["y1"].isna(), "c", np.where(SMALL.index < 90, "a", "b")))
    fit, without = (mmrm(own, FORMULA + " + site") for own in (table, table[table["site"] != "c"]))
    assert_frame_equal(fit.table.dropna(), without.table)
    assert "lack a covariate" not in " ".join(fit.notes)


def test_a_visit_that_one_arm_never_attended():
    table = trial(300, arms=3)[0]
    table.loc[table["arm"] == 2, "y2"] = np.nan
    assert mmrm(table, "y3 ~ C(arm) + y0").table.notna().all(axis=None)
    fit = mmrm(table, "y2 ~ C(arm) + y0")
    assert fit.table.index[fit.table["estimate"].isna()].tolist() == ["C(arm)[T.2]"]
    assert "cannot identify 'C(arm)[T.2]'" in fit.notes[0]


@pytest.mark.parametrize("strategy", KEPT)
def test_closed_forms_with_two_active_arms_as_labels(strategy):
    table = trial(60_000, arms=3)[0]
    table["arm"] = table["arm"].map({0: "placebo", 1: "low", 2: "high"})
    fit = mice(table, 'y3 ~ C(arm, "placebo") + y0', reference=reference(strategy, "placebo"))
    found = fit.table.loc[["C(arm)[T.low]", "C(arm)[T.high]"], "estimate"]
    assert_allclose(found / [1, 2], closed_form(strategy), atol=CLOSE)


RNG = np.random.default_rng(2)
NOISE, GAPS = RNG.normal(size=len(LARGE)), RNG.random(len(LARGE)) < 0.2
OFF_TREATMENT = FULL["y3"] - EFFECTS[2] * FULL["arm"] * LARGE["y3"].isna()
SITES = RNG.choice(["a", "b", "c"], len(LARGE))


@pytest.mark.parametrize(
    ("columns", "formula", "options"),
    [
        ({"a": FULL["y3"] + 0.3 * NOISE}, FORMULA, {"auxiliary": ["a"]}),
        ({"a": OFF_TREATMENT + 0.3 * NOISE}, FORMULA, {"auxiliary": "."}),
        ({"a": OFF_TREATMENT.mask(GAPS)}, FORMULA, {"methods": {"a": "norm"}, "derived": {"b": "a^3"}}),
        ({"y0": LARGE["y0"].mask(GAPS), "g": pd.Series(SITES).mask(NOISE > 1)}, FORMULA + " + g", {}),
        ({"y1": LARGE["y1"].mask(GAPS & LARGE["y2"].notna())}, "I(y3 - y0) ~ arm", {}),
        ({}, "change ~ arm + y0", {"derived": {"change": "y3 - y0"}, "by": "arm"}),
        ({}, FORMULA, {"visits": ["y0", *VISITS]}),
    ],
)
@pytest.mark.parametrize("strategy", ["jump", "copy"])
def test_other_columns_leave_the_closed_form(columns, formula, options, strategy):
    fit = mice(LARGE.assign(**columns), formula, reference=reference(strategy), **options)
    assert fit.table.loc["arm", "estimate"] == pytest.approx(closed_form(strategy), abs=CLOSE)


@pytest.mark.parametrize("naming", [{"auxiliary": ["a"]}, {"predictors": {"y3": ["arm", "y0", "y2", "a"]}}])
def test_a_named_baseline_helper_that_drives_dropout_is_used(naming):
    rng, (_, table) = np.random.default_rng(3), trial(20_000)
    table["a"] = rng.normal(size=len(table))
    gone = (table["arm"] == 0) & (table["a"] + rng.normal(size=len(table)) > 0.5)
    table["y3"] = (table["y3"] + table["a"]).mask(gone)
    fit = mice(table, reference=reference(), **naming)
    assert fit.table.loc["arm", "estimate"] == pytest.approx(2, abs=0.07)
    assert "off treatment" not in " ".join(fit.notes)


def with_a_measure_off_treatment(rng):
    """The effects are so small that `a` seldom differs clearly by arm."""
    table, full = trial(150, seed=rng)
    lost = 0.75 * np.outer(table["arm"], EFFECTS)
    table[VISITS] -= lost
    stayed = table["y3"].notna()
    return table.assign(
        a=table["y3"].where(stayed, full["y3"] - EFFECTS[2] * table["arm"]) + rng.normal(0, 0.2, 150)
    )


def test_a_measure_taken_off_treatment_does_not_remove_the_effect_twice():
    rows = fits(with_a_measure_off_treatment, FORMULA, "arm", 200, visits=VISITS, reference=reference())
    estimates = rows["estimate"]
    assert estimates.mean() == pytest.approx(closed_form("jump") / 4, abs=3.5 * estimates.sem())


@pytest.mark.parametrize("formula", [FORMULA, "y3 ~ arm * y0"])
def test_a_table_is_completed_without_help_from_unnamed_columns(formula):
    table = LARGE.assign(a=(OFF_TREATMENT + 0.3 * NOISE).mask(GAPS), y0=LARGE["y0"].mask(NOISE > 1))[:8000]
    options = {
        "m": 2,
        "iterations": 10,
        "formula": formula,
        "visits": VISITS,
        "reference": reference(),
        "seed": 1,
    }
    imputed = fastmc.mice(table, **options)
    assert imputed.fit(formula).table.loc["arm", "estimate"] == pytest.approx(
        closed_form("jump"), abs=2.3 * CLOSE
    )
    assert imputed.complete(0).notna().all(axis=None)
    assert "'a' did not help to impute the visits" in " ".join(imputed.notes)
    assert "did not help" not in " ".join(fastmc.mice(table[:200], use="a", **options).notes)


def test_only_values_after_dropout_in_active_arms_move():
    table = SMALL.assign(y1=SMALL["y1"].mask((SMALL.index % 5 == 0) & SMALL["y2"].notna()))
    options = {"m": 2, "seed": 1, "visits": VISITS, "formula": FORMULA}
    under_mar = fastmc.mice(table, methods="norm", **options).complete(1)[VISITS]
    jumped = fastmc.mice(table, reference=reference(), **options).complete(1)
    after = table[VISITS].bfill(axis=1).isna()
    assert_frame_equal(jumped[VISITS] != under_mar, after.mul(table["arm"] == 1, axis=0))


def test_imputing_again_for_other_covariates():
    imputed = fastmc.mice(SMALL, 5, visits=VISITS, reference=reference("copy"), seed=1)
    assert "imputed again" not in " ".join(imputed.fit("y3 ~ arm").notes)
    assert_frame_equal(imputed.fit(FORMULA).table, mice(SMALL, reference=reference("copy")).table)


@pytest.mark.parametrize("more", [{"methods": "norm"}, {"reference": reference("copy")}])
def test_a_delta_by_arm_is_added_once(more):
    delta = {"y2": {"arm == 1": -1}, "y3": {"arm == 1": -3, "arm == 0": 0.5}}
    plain, shifted = (fastmc.mice(SMALL, 2, visits=VISITS, seed=1, delta=d, **more) for d in (None, delta))
    expected = np.where(SMALL[["arm"]] == 1, [0, -1, -3], [0, 0, 0.5]) * SMALL[VISITS].isna()
    assert_allclose((shifted.complete(1) - plain.complete(1))[VISITS], expected, atol=1e-12)


def test_a_delta_for_nobody_says_so():
    assert "no row has arm == 2, so its delta did nothing" in mice(SMALL, delta={"y3": {"arm == 2": 1}}).notes


def test_the_tipping_point_of_the_treated_arm():
    options = {"visits": VISITS, "reference": reference(), "m": 10, "seed": 1}
    sweep = fastmc.delta_sweep(FORMULA, SMALL, {"y2": 0.5, "y3": 1}, "arm", where="arm == 1", **options)
    tipped = mice(SMALL, delta={"y3": {"arm == 1": sweep.tipping_point}}, **options)
    assert tipped.table.loc["arm", "p_value"] == pytest.approx(0.05, abs=0.003)
    assert "y2 (x 0.5), y3 where arm == 1" in repr(sweep)


def population(effects):
    mean = {"0": [0, 0, 0, 0], "1": [0, *map(float, effects)]}
    y = {"dist": "repeated", "visits": 3, "baseline": True, "by": "arm", "mean": mean}
    return {"n": 150, "arm": {"dist": "arms"}, "y": y | {"structure": "ar1", "correlation": RHO}}


DROPOUT = {"type": "dropout", "columns": VISITS, "prop": LEAVES.cumsum().tolist()}
JUMP = {"method": "mice", "visits": VISITS, "reference": reference()}


@pytest.mark.parametrize("prop", [0.3, {"0": 0.15, "1": 0.45}])
def test_the_type_one_error_under_mar(prop):
    missing = [DROPOUT | {"prop": prop, "by": "arm", "previous": 1, "baseline": "y0"}]
    methods = {"mmrm": {"visits": VISITS}, "mice": {"m": 10}}
    assert_study_calibrated(population([0, 0, 0]), missing, {"formula": FORMULA}, methods, 2000, ["arm"])


def with_gaps(rng, n=300, visits=12):
    """A random walk, which those who did badly tend to leave. The last visit's mean is 0, and then 1."""
    arm, names = np.arange(n) % 2, [f"y{t}" for t in range(visits + 1)]
    y = rng.normal(size=(n, visits + 1)).cumsum(axis=1) + np.outer(arm, np.linspace(0, 1, visits + 1))
    is_gap, leaves = np.zeros((2, n, visits + 1), bool)
    is_gap[:, 1:] = rng.random((n, visits)) < 0.15
    leaves[:, 1:] = (rng.random((n, visits)) < 0.15 * (y[:, :-1] < -1)) & ~is_gap[:, :-1]
    y[is_gap | (leaves.cumsum(axis=1) > 0)] = np.nan
    return pd.DataFrame(y, columns=names).assign(arm=arm)


def test_dropout_with_gaps_needs_few_sweeps():
    imputed = fastmc.mice(with_gaps(np.random.default_rng(1)), seed=1)
    assert "last holes were one block" in " ".join(imputed.notes)
    assert imputed.iterations <= 10
    assert_calibrated(fits(with_gaps, "y12 ~ arm", "Intercept", 100, auxiliary="."), 0.0)


def test_bootstrap_pooling_covers_the_estimand_of_jump():
    methods = {"rubin": JUMP, "bootstrap": JUMP | {"pooling": "bootstrap", "m": 60}}
    study = fastmc.Study(
        population=population(EFFECTS / 2), missing=[DROPOUT], analysis={"formula": FORMULA}, methods=methods
    )
    rows = fastmc.run(study, replications=500, workers=1, progress=False).estimates().query("term == 'arm'")
    truth = closed_form("jump") / 2
    covered = ((rows["lower"] < truth) & (truth < rows["upper"])).groupby(rows["method"]).mean()
    assert covered["bootstrap"] == pytest.approx(0.95, abs=0.03)
    assert covered["rubin"] > 0.98


def test_delta_as_a_factor_and_scheduling():
    methods = {"mmrm": {"visits": VISITS}, "jump": JUMP | {"m": 3, "delta": {"y3": {"arm == 1": "$delta"}}}}
    study = fastmc.Study(
        grid={"delta": [0, -2]},
        population=population(EFFECTS) | {"a": {"dist": "normal", "coef": {"y3": 0.25}}},
        missing=[DROPOUT],
        analysis={"formula": FORMULA},
        methods=methods,
    )
    rows = fastmc.run(study, replications=100, workers=1, progress=False).estimates()
    means = rows.query("method == 'jump' and term == 'arm'").groupby("delta")["estimate"].mean()
    assert_allclose(means[[0, -2]], closed_form("jump") - np.array([0, 2 * LEAVES.sum()]), atol=0.07)
    fewer = fastmc.run(study, replications=7, workers=2, progress=False)
    assert_same_rows(fewer, rows[rows["replication"] < 7])


BINARY = SMALL.assign(**{name: np.sign(SMALL[name]).clip(0) for name in VISITS})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mmrm(SMALL, visits=[]), "list the outcome's columns"),
        (lambda: mmrm(SMALL, visits=["y1", "y2"]), "y3 is none of the visits"),
        (lambda: mmrm(SMALL, "y3 ~ arm + y2"), "takes the visit 'y2' as given"),
        (lambda: mmrm(SMALL, visits=["y3", "y3"]), "twice"),
        (lambda: mmrm(SMALL.eval("y3 = y3 + 20"), "log(y3) ~ arm"), "no finite number at the visit 'y1'"),
        (lambda: mice(SMALL, visits=[], reference=reference()), "list the outcome's columns"),
        (lambda: mice(SMALL, reference=reference("last")), "must be 'jump', 'copy' or 'increments'"),
        (lambda: mice(SMALL, reference=reference(control=2)), "unknown level of arm 2"),
        (lambda: mice(SMALL, reference={"strategy": "jump", "arm": "arm"}), "'control' is required"),
        (lambda: mice(BINARY, reference=reference()), "holds categories"),
        (lambda: mice(BINARY, delta={"y3": {"arm == 1": 1}}), "holds categories"),
        (lambda: mice(SMALL.eval("c = y3 - y0"), "c ~ arm", reference=reference()), "stay as under MAR"),
        (lambda: mice(SMALL.assign(arm=SMALL["arm"][1:]), reference=reference()), "must be complete"),
        (lambda: mice(SMALL, reference=reference(), bounds={"y3": (-9, 9)}), "could not hold"),
        (lambda: mice(SMALL, delta={"y3": {"y0": 1}}), "no condition"),
        (lambda: mice(SMALL, delta={"y3": {"arm == 1": "much"}}), "number"),
        (
            lambda: fastmc.fit(FORMULA, SMALL, method="heckman", visits=VISITS, reference=reference()),
            "rival accounts",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()
