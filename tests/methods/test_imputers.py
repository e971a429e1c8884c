"""The default imputers where their models are strained, by calibration on tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastmc
from tests.calibration import assert_calibrated, fits


def few_donors(rng):
    x = rng.normal(size=800)
    return pd.DataFrame({"x": x, "y": np.where(rng.random(800) < 0.93, np.nan, x + rng.normal(size=800))})


def test_lrd_reaches_recipients_that_have_no_donor_nearby():
    """It cannot leave the observed range, so some bias stays. That of `pmm` is several times as large."""
    rows = fits(few_donors, "y ~ x", "x", 300)
    assert_calibrated(rows, 1, bias=0.015, coverage=0.93)
    assert fits(few_donors, "y ~ x", "x", 100, methods={"y": "pmm"})["estimate"].mean() < 0.92


def test_lrd_keeps_the_shape_of_a_column_that_is_half_zeros():
    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000)
    full = pd.DataFrame({"x": x, "y": np.maximum(x + rng.normal(size=len(x)), 0) ** 1.5})
    completed = fastmc.mice(fastmc.ampute(full, "y", 0.4, {"x": 1}, seed=1), m=1, seed=1).complete()
    assert completed["y"].isin(full["y"]).all()
    assert (completed["y"] == 0).mean() == pytest.approx((full["y"] == 0).mean(), abs=0.015)
    assert completed["y"].mean() == pytest.approx(full["y"].mean(), rel=0.03)


def smoking(rng, own_holes, n=600):
    """A fifth smoke now. Only they have a count, and only former smokers have years since they quit."""
    age, status = rng.normal(size=n), rng.choice(["never", "former", "now"], n, p=[0.5, 0.3, 0.2])
    data = pd.DataFrame({"age": age, "status": status})
    data["count"] = np.where(status == "now", 1.0 + rng.poisson(12, n), 0)
    data["years"] = np.where(status == "former", 1 + rng.exponential(8, n), 0)
    skipped = rng.random(n) < expit(age - 1)
    for name in ("status", "count", "years"):
        data[name] = data[name].mask(skipped | (rng.random(n) < own_holes))
    return data


@pytest.mark.parametrize("own_holes", [0, 0.08])
@pytest.mark.parametrize("iterations", [None, 40])
def test_follow_up_questions_do_not_make_a_factor_drift(own_holes, iterations):
    shares = []
    for seed in range(20):
        data = smoking(np.random.default_rng(seed), own_holes)
        imputed = fastmc.mice(data, m=2, iterations=iterations, seed=seed, workers=1)
        shares += [(completed["status"][data["status"].isna()] == "now").mean() for completed in imputed]
    assert np.mean(shares) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("levels", [["no", "yes"], ["a", "b", "c", "yes"]])
@pytest.mark.parametrize("site", [lambda k: k.astype(str), lambda k: k == 0])
def test_a_site_that_never_asked_gets_the_other_sites_shares(levels, site):
    shares, others = [], np.full(len(levels) - 1, 0.95 / (len(levels) - 1))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        k, item = rng.integers(4, size=800), rng.choice(levels, 800, p=[*others, 0.05])
        data = pd.DataFrame({"site": site(k), "x": rng.normal(size=800), "item": item})
        imputed = fastmc.mice(data.assign(item=data["item"].mask(k == 0)), m=5, seed=seed)
        shares += [(completed["item"][k == 0] == "yes").mean() for completed in imputed]
    assert np.mean(shares) == pytest.approx(0.05, abs=0.015)
    assert "'site'" in imputed.notes[0]


def test_a_rare_level_that_a_number_nearly_predicts_stays_rare():
    def make(rng):
        dose, x = rng.exponential(size=400), rng.normal(size=400)
        case = 1.0 * (dose + 0.05 * rng.normal(size=400) > np.log(10))
        return pd.DataFrame({"dose": dose, "x": x, "case": np.where(rng.random(400) < 0.4, np.nan, case)})

    assert_calibrated(fits(make, "case ~ 1", "Intercept", 200, family="gaussian"), 0.1, bias=0.004)


def lipids(rng, n=400):
    """LDL is computed from the others and rounded, and a panel fails whole or in part."""
    age = rng.normal(size=n)
    hdl, fats = 55 + 12 * rng.normal(size=n), np.exp(4.8 + 0.4 * rng.normal(size=n))
    total = 200 + 10 * age + 0.5 * (hdl - 55) + 30 * rng.normal(size=n)
    panel = pd.DataFrame({"total": total, "hdl": hdl, "fats": fats, "ldl": total - hdl - fats / 5}).round()
    lost = (rng.random(n) < expit(age - 1))[:, None] | (rng.random((n, 4)) < 0.06)
    return panel.mask(lost).assign(age=age)


def body_mass(rng, n=400):
    age = rng.normal(size=n)
    height, index = 1.7 + 0.09 * rng.normal(size=n), 26 + 2 * age + 3.5 * rng.normal(size=n)
    data = pd.DataFrame({"height": height, "weight": index * height**2})
    data = data.mask((rng.random(n) < expit(age - 1.5))[:, None] | (rng.random((n, 2)) < 0.12))
    return data.assign(age=age, bmi=data["weight"] / data["height"] ** 2)


@pytest.mark.parametrize(("make", "outcome", "slope"), [(lipids, "ldl", 10), (body_mass, "bmi", 2)])
def test_a_derived_column_beside_its_inputs(make, outcome, slope):
    assert_calibrated(fits(make, f"{outcome} ~ age", "age", 120), slope, bias=0.015 * slope, coverage=0.94)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, trait: 1.0 * (trait + rng.normal(size=trait.shape) > 0),
        lambda rng, trait: (3 + trait + rng.normal(size=trait.shape)).round().clip(1, 5),
        lambda rng, trait: np.exp(trait + rng.normal(size=trait.shape)),
    ],
)
@pytest.mark.parametrize("total_is_known", [True, False])
def test_parts_keep_their_total_their_range_and_their_means(draw, total_is_known):
    rng = np.random.default_rng(1)
    full = pd.DataFrame(draw(rng, np.tile(0.6 * rng.normal(size=(3000, 1)), 5)), columns=list("abcde"))
    holes = full.mask(rng.random(full.shape) < 0.2)
    holes["total"] = (full if total_is_known else holes).sum(axis=1, skipna=False)
    completed = fastmc.mice(holes, m=1, seed=1).complete()
    parts = completed[list("abcde")]
    np.testing.assert_allclose(parts.sum(axis=1), completed["total"], atol=1e-6)
    assert parts.min().min() >= (full.min().min() if full["a"].nunique() < 9 else 0)
    assert full["a"].nunique() > 9 or parts.isin(full["a"].unique()).all().all()
    assert ((parts.mean() - full.mean()).abs() < 0.05 * full.std()).all()


def test_dropout_is_imputed_right_in_one_sweep():
    def make(rng):
        waves = np.cumsum(rng.normal(size=(300, 5)) * [1, 0.3, 0.3, 0.3, 0.3], axis=1)
        gone = np.cumsum(rng.random((300, 4)) < expit(waves[:, :4] - 2), axis=1) > 0
        waves[:, 1:][gone] = np.nan
        return pd.DataFrame(waves).add_prefix("t")

    normal = {f"t{wave}": "norm" for wave in range(1, 5)}
    assert_calibrated(fits(make, "t4 ~ t0", "t0", 300, iterations=1, methods=normal), 1)


@pytest.mark.parametrize("shares", [[0.96, 0.04], [0.7, 0.3], [0.05, 0.8, 0.15]])
def test_predictors_that_are_noise_do_not_even_out_the_levels(shares):
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        level = pd.Series(rng.choice(list("abc")[: len(shares)], 1500, p=shares)).mask(np.arange(1500) < 500)
        data = pd.DataFrame(rng.normal(size=(1500, 20))).assign(level=level)
        drawn = pd.concat([one["level"][:500] for one in fastmc.mice(data, m=3, seed=seed, workers=1)])
        found.append(drawn.value_counts(normalize=True) / level.value_counts(normalize=True))
    np.testing.assert_allclose(pd.DataFrame(found).mean(), 1, atol=0.08)


@pytest.mark.parametrize("never_asked", ["x", "y"])
def test_a_site_that_never_asked_leaves_the_slope_within_sites(never_asked):
    def make(rng):
        site = rng.integers(4, size=400)
        x = site + rng.normal(size=400)
        data = pd.DataFrame({"site": site.astype(str), "x": x, "y": x - 2 * site + rng.normal(size=400)})
        return data.assign(**{never_asked: data[never_asked].mask(site == 3)})

    # With `norm` the model is right. The site's values lie beyond all donors, where `lrd` cannot go.
    assert_calibrated(fits(make, "y ~ x + site", "x", 200, methods={never_asked: "norm"}), 1)


def answers(rng, n, items):
    return pd.DataFrame((3 + rng.normal(size=(n, 1)) + rng.normal(size=(n, items))).round().clip(1, 5))


@pytest.mark.parametrize("total_is_known", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_total_holds_with_fewer_complete_rows_than_items(total_is_known, seed):
    rng = np.random.default_rng(seed)
    full = answers(rng, 400, 24)
    holes = full.mask(rng.random(full.shape) < 0.12)
    holes["total"] = (full if total_is_known else holes).sum(axis=1, skipna=False)
    completed = fastmc.mice(holes, m=1, seed=seed).complete()
    np.testing.assert_allclose(completed[full.columns].sum(axis=1), completed["total"], atol=1e-6)


def test_a_rarely_complete_total_is_imputed_from_its_items():
    def make(rng):
        items = answers(rng, 300, 20).add_prefix("q")
        y = items.sum(axis=1) + 15 * rng.normal(size=300)
        items = items.mask(rng.random(items.shape) < 0.12)
        return items.assign(total=items.sum(axis=1, skipna=False), y=y)

    assert_calibrated(fits(make, "y ~ total", "total", 60), 1, bias=0.01)


@pytest.mark.parametrize("decimals", [0, 1])
def test_rounded_shares_miss_their_total_by_no_more_than_rounding(decimals):
    rng = np.random.default_rng(1)
    full = pd.DataFrame(100 * rng.dirichlet([0.7, 1, 2], 2000)).round(decimals)
    completed = fastmc.mice(full.mask(rng.random(full.shape) < 0.25), m=1, seed=1).complete()
    assert (completed.sum(axis=1) - 100).abs().max() < 1.5 * 10**-decimals
    assert completed.min().min() >= 0
    np.testing.assert_allclose(completed.mean(), full.mean(), atol=1)
    np.testing.assert_allclose(completed.std(), full.std(), rtol=0.05)


def test_a_wide_questionnaire_is_not_mistaken_for_related_columns():
    rng = np.random.default_rng(1)
    full = answers(rng, 300, 120)
    imputed = fastmc.mice(full.mask(rng.random(full.shape) < 0.1), m=2, seed=1)
    assert imputed.iterations <= 10
    assert imputed.complete().corr().mean().mean() == pytest.approx(full.corr().mean().mean(), abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_parts_of_a_total_and_a_subtotal_are_not_negative(seed):
    rng = np.random.default_rng(seed)
    full = pd.DataFrame(rng.exponential(size=(400, 6)) * (rng.random((400, 6)) < 0.7))
    holes = full.mask(rng.random(full.shape) < 0.25)
    holes = holes.assign(total=full.sum(axis=1), some=full[[0, 1, 2]].sum(axis=1))
    for completed in fastmc.mice(holes, m=3, seed=seed):
        assert completed.min().min() >= 0
        np.testing.assert_allclose(completed[full.columns].sum(axis=1), completed["total"], atol=1e-6)
        np.testing.assert_allclose(completed[[0, 1, 2]].sum(axis=1), completed["some"], atol=1e-6)


def test_a_near_total_with_few_rows_is_not_negative():
    rng = np.random.default_rng(1)
    parts = pd.DataFrame(rng.exponential(size=(60, 3)) * (rng.random((60, 3)) < 0.4))
    mean = parts.mean(axis=1).round(1).mask(parts.index >= 24)
    imputed = fastmc.mice(
        parts.join(pd.DataFrame(rng.normal(size=(60, 5))).add_prefix("v")).assign(mean=mean), seed=1
    )
    assert "nearly follows" in imputed.notes[-1]
    assert min(completed["mean"].min() for completed in imputed) == 0
