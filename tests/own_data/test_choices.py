"""What `fit` and `mice` choose by themselves on a table, and what they say of it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastmc
from fastmc.core.columns import Column
from fastmc.methods.mi.mixing import mixing_notes, rhat
from fastmc.own_data.hints import hints
from tests.calibration import assert_calibrated, fits


def driven(rng, n=500):
    """y is missing at random given z. Without z, the intercept of y ~ x is near -0.35 for 0."""
    x, z, e = rng.normal(size=(3, n))
    return pd.DataFrame({"x": x, "y": np.where(rng.random(n) < expit(z - 0.5), np.nan, x + z + e)}), z


def items(rng, data, count):
    return {f"v{j}": data["x"] + rng.exponential(size=len(data)) for j in range(count)}


DRIVERS = {
    "a factor with holes": lambda rng, d, z: {
        "clinic": pd.Series(pd.qcut(z, 20, labels=False)).map("c{}".format).mask(d.index < 3)
    },
    "a name like an id": lambda rng, d, z: {"cost_per_case": (1e8 * (9 + z)).round()},
    "a date": lambda rng, d, z: {"seen": pd.Timestamp("2021") + pd.to_timedelta(z * 200, "D")},
    "a date as text": lambda rng, d, z: {
        "seen": (pd.Timestamp("2021") + pd.to_timedelta(z * 200, "D")).strftime("%Y-%m-%d")
    },
    "a month": lambda rng, d, z: {
        "seen": (pd.Timestamp("2021") + pd.to_timedelta(z * 600, "D")).to_period("M")
    },
    "among 80 items": lambda rng, d, z: items(rng, d, 80) | {"z": z},
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_driver_of_the_holes_is_found(driver):
    def make(rng):
        data, z = driven(rng)
        return pd.concat([data, pd.DataFrame(DRIVERS[driver](rng, data, z))], axis=1)

    assert_calibrated(fits(make, "y ~ x", "Intercept", 100), 0, bias=0.015)


def test_many_weak_drivers_are_kept_together():
    def make(rng):
        drivers = rng.normal(size=(400, 35))
        z = drivers.sum(axis=1) / 35**0.5
        y = np.where(rng.random(400) < expit(z - 0.5), np.nan, z + rng.normal(size=400))
        return pd.DataFrame(drivers).add_prefix("z").assign(y=y)

    assert_calibrated(fits(make, "y ~ 1", "Intercept", 100), 0, bias=0.015)


def test_earlier_waves_help_although_the_next_to_last_makes_them_redundant():
    def make(rng):
        waves = np.cumsum(rng.normal(size=(400, 6)) * [1, 0.5, 0.5, 0.5, 0.5, 0.5], axis=1)
        waves[:, 1:][np.cumsum(rng.random((400, 5)) < expit(waves[:, :5] - 2.5), axis=1) > 0] = np.nan
        return pd.DataFrame(np.c_[waves, rng.normal(size=(400, 50))]).add_prefix("t")

    assert_calibrated(fits(make, "t5 ~ 1", "Intercept", 100), 0, bias=0.015, coverage=0.92)


def test_a_rare_predictor_bears_few_helpers():
    def make(rng):
        b = rng.random(300) < 0.06
        own = {"b": np.where(rng.random(300) < 0.4, np.nan, b), "y": 1.5 * b + rng.normal(size=300)}
        return pd.DataFrame(rng.normal(size=(300, 15))).add_prefix("v").assign(**own)

    assert_calibrated(fits(make, "y ~ b", "b", 200), 1.5)


def test_noise_is_not_chosen_by_chance():
    def make(rng):
        x = rng.normal(size=200)
        own = {"x": np.where(rng.random(200) < 0.5, np.nan, x), "y": x / 2 + rng.normal(size=200)}
        return pd.DataFrame(rng.exponential(size=(200, 150))).add_prefix("v").assign(**own)

    assert_calibrated(fits(make, "y ~ x", "x", 100), 0.5, bias=0.005)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_whatever_is_left_out_is_named(formula):
    data, _ = driven(np.random.default_rng(1))
    data = data.assign(name=[f"p{i}" for i in data.index], same=1.0, empty=np.nan)
    notes = fastmc.fit(formula, data, method="mice", seed=1).notes
    for name, reason in (("name", "identifier"), ("same", "constant"), ("empty", "empty")):
        assert any(f"'{name}'" in note and reason in note for note in notes)


def test_an_infinite_value_in_a_helper_is_an_error():
    data, z = driven(np.random.default_rng(1))
    with pytest.raises(fastmc.InputError, match=r"'z'.*infinite"):
        fastmc.fit("y ~ x", data.assign(z=np.r_[np.inf, z[1:]]), method="mice")


def test_a_level_without_outcomes_gets_no_estimate():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": rng.choice(list("abc"), 300), "x": rng.normal(size=300)})
    data["y"] = (data["x"] + rng.normal(size=300)).mask(data["g"] == "c")
    for fit in (fastmc.fit("y ~ g + x", data, method="mice"), fastmc.mice(data).fit("y ~ g + x")):
        assert fit.table["estimate"].isna().tolist() == [False, False, True, False]
        assert any("cannot identify 'g[T.c]'" in note for note in fit.notes)


def test_columns_that_never_meet_give_no_estimate_but_rows_need_not_be_complete():
    rng = np.random.default_rng(1)
    a, b, e = rng.normal(size=(3, 3000))
    full, form = pd.DataFrame({"a": a, "b": b, "y": a + b + e}), np.arange(3000) % 3
    apart = fastmc.fit("y ~ a + b", full.mask(np.c_[form == 0, form < 0, form > 0]), method="mice", seed=1)
    assert apart.table["estimate"].isna().all()
    assert any("never observed together" in note for note in apart.notes)
    planned = fastmc.fit("y ~ a + b", full.mask(form[:, None] == range(3)), method="mice", seed=1).table
    assert ((planned["estimate"] - [0, 1, 1]).abs() < 3 * planned["se"]).all()


def selected(rng, n=600):
    x, z, u, e = rng.normal(size=(4, n))
    y = x + 0.6 * u + 0.8 * e
    return pd.DataFrame({"x": x, "z": z, "y": np.where(0.5 + 0.5 * x + z + u > 0, y, np.nan)})


@pytest.mark.parametrize("method", ["heckman", "heckman-ml"])
@pytest.mark.parametrize(
    "giveaway",
    [
        lambda y: y.notna() * (y.index % 40),
        lambda y: y.notna() ^ (y.index % 100 == 0),
        lambda y: pd.Series(y.index % 7).mask(y.isna() & (y.index % 5 > 0)),
        lambda y: 1 * y.notna(),
        lambda y: np.where(y.isna(), "lost", "seen"),
        lambda y: y * 0 + y.index % 7,
    ],
)
def test_the_selection_equation_does_not_take_the_outcomes_own_holes(method, giveaway):
    data = selected(np.random.default_rng(1), 4000)
    fit = fastmc.fit("y ~ x", data.assign(flag=giveaway(data["y"])), method=method, seed=1)
    expected = fastmc.fit("y ~ x", data, method="heckman-ml").table
    assert ((fit.table["estimate"] - expected["estimate"]).abs() < 0.7 * expected["se"]).all()
    assert any("'flag'" in note for note in fit.notes)


def test_heckman_imputation_follows_the_highest_mode():
    """Without an exclusion, and with skewed errors, the likelihood often has a second mode."""
    gaps = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, u, e = rng.normal(size=(3, 1500))
        y = x + 0.9 * u + 0.44 * e
        data = pd.DataFrame({"x": x, "y": np.where(0.3 + 0.7 * x + u > 0, y, np.nan)})
        best = fastmc.fit("y ~ x", data, method="heckman-ml").table.loc["Intercept"]
        imputed = fastmc.fit("y ~ x", data, method="heckman", m=30, seed=seed).table.loc["Intercept"]
        gaps.append(abs(imputed["estimate"] - best["estimate"]) / best["se"])
    assert max(gaps) < 1.5


def test_a_declared_factor_stays_one():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"site": rng.integers(1, 6, 200), "y": rng.normal(size=200)})
    data = fastmc.ampute(data, "y", 0.2, seed=1)
    assert len(fastmc.mice(data, categorical="site").fit("y ~ site").table) == 5
    assert len(fastmc.fit("y ~ site", data, categorical="site").table) == 5
    assert "looks like codes of groups" in fastmc.mice(data).notes[0]


@pytest.mark.parametrize("code", [-99, -9, 999, 9999])
def test_a_missing_code_is_pointed_out(code):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"age": np.r_[code, rng.integers(18, 90, 199)], "y": np.r_[rng.random(199), np.nan]})
    for result in (fastmc.mice(data), fastmc.fit("y ~ age", data)):
        assert any(f"'age' holds {code}" in note for note in result.notes)


def test_ordinary_tables_get_no_note():
    noted = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        trait = rng.normal(size=200)
        data = pd.DataFrame(
            {
                "age": rng.integers(18, 100, 200),
                "income": np.exp(10 + 0.4 * trait + 0.5 * rng.normal(size=200)).round(),
                "likert": (3 + trait + rng.normal(size=200)).round().clip(1, 5),
                "change": (30 * trait + 30 * rng.normal(size=200)).round(),
                "sex": rng.choice(["f", "m"], 200),
            }
        )
        noted += bool(fastmc.mice(data.mask(rng.random(data.shape) < 0.15), seed=seed, workers=1).notes)
    assert noted <= 4


def test_chains_that_have_not_mixed_are_named_with_advice_that_fits():
    rng = np.random.default_rng(1)
    noise, starts = rng.normal(size=(10, 10, 2)), rng.normal(size=(10, 1, 2))
    assert mixing_notes({"a": noise}) == []
    assert "try iterations=100" in mixing_notes({"a": noise + 3 * starts})[0]
    assert "iterations" not in mixing_notes({"a": np.tile(noise, (1, 10, 1)) + 3 * starts})[0]
    assert "still drifting" in mixing_notes({"a": 0.1 * noise + np.arange(10.0)[:, None]})[0]
    (stuck,) = mixing_notes({"a": 0.01 * noise + starts})
    assert "derived" in stuck
    assert "iterations" not in stuck


def test_a_constant_trace_has_nothing_to_converge():
    assert rhat(np.full((5, 6, 2), 0.1)).tolist() == [1, 1]
    assert rhat(np.arange(5.0)[:, None, None] * np.ones((5, 6, 2))).tolist() == [np.inf, np.inf]


def enrolled(rng, n=600):
    """Later cases have higher outcomes and more holes. Without their order, the intercept is near -0.35."""
    (x, e), order = rng.normal(size=(2, n)), np.linspace(-1.7, 1.7, n)
    y = np.where(rng.random(n) < expit(order - 0.5), np.nan, x + e + order)
    return pd.DataFrame({"id": np.arange(n) + 1001, "x": x, "y": y})


@pytest.mark.parametrize("spelled", [int, "P{:05}".format])
def test_an_order_of_enrolment_helps_to_impute(spelled):
    def make(rng):
        data = enrolled(rng)
        return data.assign(id=data["id"].map(spelled)).sample(frac=1, random_state=rng)

    assert_calibrated(fits(make, "y ~ .", "Intercept", 60), 0, bias=0.01, coverage=0.95)
    data = make(np.random.default_rng(1))
    assert list(fastmc.fit("y ~ .", data, method="mice", seed=1).table.index) == ["Intercept", "x"]
    imputed = fastmc.mice(data, seed=1)
    assert abs(imputed.fit("y ~ x").table["estimate"]["Intercept"]) < 0.18  # three SEs, given the order
    assert imputed.complete(0)["id"].equals(data["id"])
    assert any("'id' is related" in note for note in imputed.notes)


@pytest.mark.parametrize("by", [[], ["y"], ["arm", "y"]])
def test_an_identifier_that_is_unrelated_or_was_given_after_sorting_predicts_nothing(by):
    rng = np.random.default_rng(1)
    data = driven(rng)[0].assign(arm=rng.choice(list("abc"), 500)).sort_values(by).assign(id=range(500))
    assert any("'id' looks like an identifier" in note for note in fastmc.mice(data, seed=1).notes)


@pytest.mark.parametrize("noise", [0, 80])
@pytest.mark.parametrize("log_odds", [lambda z: z**2 - 1.5, lambda z: z - 0.5])
def test_a_driver_that_curves_with_the_outcome_is_squared(noise, log_odds):
    def make(rng):
        x, z, e = rng.normal(size=(3, 600))
        y = np.where(rng.random(600) < expit(log_odds(z)), np.nan, x + z**2 - 1 + e)
        return pd.DataFrame(rng.normal(size=(600, noise))).add_prefix("v").assign(x=x, z=50 + 10 * z, y=y)

    # The curve's ends have no donors, which is another matter than the choice of predictors.
    assert_calibrated(fits(make, "y ~ x", "Intercept", 60, imputers={"y": "norm"}), 0, bias=0.01)


@pytest.mark.parametrize(
    ("low", "top", "code"), [(1, 5, 9), (1, 5, 8), (0, 4, 7), (1, 7, 9), (1, 2, 9), (0, 1, 9)]
)
def test_a_lone_digit_beyond_a_scale_is_pointed_out(low, top, code):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"item": np.r_[code, rng.integers(low, top + 1, 199)], "y": rng.random(200)})
    assert any(f"'item' holds {code}" in note for note in fastmc.fit("y ~ item", data).notes)


def test_the_tail_of_a_count_is_seldom_taken_for_a_code():
    rng, noted = np.random.default_rng(1), 0
    for _ in range(1000):
        mean, n = rng.uniform(0.5, 4), rng.choice([30, 200, 2000])
        counts = 1.0 * rng.poisson(mean * rng.gamma(4, 0.25, n) ** rng.integers(2))
        noted += bool(hints(Column("visits"), counts, (counts.min(), counts.max())))
    assert noted <= 10
