"""The compiled searches for helping columns, and for those that help along a curve."""

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import fastmc
from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.mi.auxiliary import choose_auxiliary
from fastmc.methods.mi.bends import Bend, find_bends
from fastmc_kernels.chained.curves import LOGARITHM
from fastmc_kernels.chained.drivers import evidence_on_holes
from fastmc_kernels.numerics.f_test import f_test
from tests.calibration import assert_calibrated, fits
from tests.reference.helpers import score_of_holes, select


def test_the_f_test_against_scipy():
    p_value = numba.njit(lambda *arguments: f_test(*arguments))
    for df, df_left in ((1, 1), (1, 97), (6, 20), (200, 300), (3, 1e6)):
        for ratio in (1e-4, 0.5, 1, 1.3, 4, 90):
            found = p_value(float(ratio * df), float(df_left), float(df), float(df_left))
            assert found == pytest.approx(stats.f.sf(ratio, df, df_left), rel=1e-7, abs=0)


@pytest.mark.parametrize("seed", range(12))
def test_the_choice_against_plain_least_squares(seed):
    rng, n, p = np.random.default_rng(seed), [40, 150][seed % 2], 14
    values = rng.normal(size=(p, n)) + 1.5 * rng.random((p, 1)) ** 2 * rng.normal(size=n)
    factors = [2, 3, 4] + [0] * (seed % 3 == 0)
    values[factors] = np.digitize(values[factors], [-0.5, 0.5])
    observed = np.ones((p, n), bool)
    observed[0] = rng.logistic(size=n) + values[5] > -1
    columns = [Column(str(j), (0, 1, 2), coded=True) if j in factors else Column(str(j)) for j in range(p)]
    rows = [1.0 * (own == [[1], [2]]) if j in factors else own[None] for j, own in enumerate(values)]

    chosen = []
    for target, cases in ((rows[0], observed[0]), (1.0 * observed[:1], observed[1])):
        given = np.concatenate([np.ones((1, n)), *(rows[j] for j in [1, *chosen])])
        room = max(observed[0].sum() // 3 - len(rows[0]) - (len(given) - 1), 0 if chosen else 1)
        if offered := {j: rows[j][:, cases] for j in range(2, p) if j not in chosen}:
            chosen += select(target[:, cases], given[:, cases], offered, room)
    batch = Batch(tuple(columns), values[None], observed[None])
    assert choose_auxiliary(batch, range(2, p), {0, 1}) == sorted(chosen)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_squares_are_found_where_needed_and_seldom_elsewhere(is_skewed):
    rng = np.random.default_rng(1)
    x, curved, straight, harmless, noise, e = rng.normal(size=(6, 500, 600))
    if is_skewed:
        straight, noise, e = np.exp(straight) / 2, np.exp(noise), np.exp(e) / 2
    values = np.stack(
        [x + curved**2 + straight + harmless**2 / 2 + e, x, curved, straight, harmless, noise], 1
    )
    observed = np.ones(values.shape, bool)
    observed[:, 0] = rng.random(x.shape) > expit(curved**2 + straight - 2)
    batch = Batch(tuple(map(Column, "yxabcd")), values, observed)
    found = [bend for own in find_bends(batch, [2, 3, 4, 5], [0], [0, 1]).values() for bend in own]
    square = Bend.of(2, 2)
    assert found.count(square) > 0.9 * len(batch)
    assert len(found) - found.count(square) < 0.025 * len(batch)


@pytest.mark.parametrize(
    ("pair", "curve"),
    [((0, 0), lambda a, b: a * a), ((0, 1), np.multiply), ((LOGARITHM, 1), lambda a, b: np.log(b))],
)
def test_a_bend_is_what_its_curve_adds_to_a_straight_line(pair, curve):
    rng, bend = np.random.default_rng(1), Bend.of(*pair)
    values, observed = np.exp(rng.normal(size=(2, 101))), rng.random((2, 101)) > 0.2
    rows, expected = observed[list(bend.inputs)].all(axis=0), np.zeros(101)
    straight, y = np.c_[np.ones(101), values[list(bend.inputs)].T][rows], curve(*values)[rows]
    expected[rows] = y - straight @ np.linalg.lstsq(straight, y)[0]
    batch = Batch(tuple(map(Column, "ab")), np.where(observed, values, np.nan)[None], observed[None])
    np.testing.assert_allclose(bend.values(batch)[0], expected / expected.std(), atol=1e-9)


@pytest.mark.parametrize(
    ("effect", "recorded", "term", "truth"),
    [
        (lambda x, a, b: a**2 - 1, lambda a: 50 + 10 * a, "Intercept", 0),
        (lambda x, a, b: a, lambda a: np.exp(1.2 * a), "Intercept", 0),
        (lambda x, a, b: a, lambda a: 100 - np.exp(1.2 * a), "Intercept", 0),
        (lambda x, a, b: a * (b - 0.5) * 2, lambda a: a, "Intercept", 0),
        (lambda x, a, b: x * a, lambda a: a, "x", 1),
    ],
    ids=["square", "log", "ceiling", "product", "moderator"],
)
def test_a_driver_with_a_few_holes_enters_by_its_curve(effect, recorded, term, truth):
    def make(rng):
        (x, a, e), b = rng.normal(size=(3, 1000)), rng.integers(0, 2, 1000)
        y = np.where(rng.random(1000) < expit(a + 2 * b - 1.5), np.nan, x + effect(x, a, b) + e)
        return pd.DataFrame({"x": x, "a": np.where(np.arange(1000) < 5, np.nan, recorded(a)), "b": b, "y": y})

    # A moderator makes the spread of y grow with x, which plain standard errors miss in full data too.
    assert_calibrated(fits(make, "y ~ x", term, 50, m=5, se="robust"), truth, bias=0.01)


def with_many_curves(rng, pairs=12, n=1500):
    """Each y has a driver of its own, skewed or not, and all have one more in common. Their means are 0."""
    (a, e), common = rng.normal(size=(2, n, pairs)), rng.normal(size=(n, 1))
    is_skewed = np.arange(pairs) % 2 == 1
    y = np.where(is_skewed, a, (a**2 - 1) / 2) + (common**2 - 1) / 2 + e
    y[rng.random(y.shape) < expit(a + common - 1.5)] = np.nan
    drivers = pd.DataFrame(np.c_[np.where(is_skewed, np.exp(a), a), common]).add_prefix("a")
    return drivers.join(pd.DataFrame(y).add_prefix("y"))


def test_past_eight_bends_each_serves_the_columns_whose_holes_it_drives():
    values = with_many_curves(np.random.default_rng(1), n=5000).to_numpy().T.copy()[None]
    batch, targets = Batch(tuple(Column(str(j)) for j in range(25)), values, ~np.isnan(values)), range(13, 25)
    spared = {bend.pair: bend.spared for bend in find_bends(batch, range(13), targets, [])[0]}
    assert sum(not own for own in spared.values()) == 8 < len(spared)
    assert not spared[12, 12]
    for a, y in enumerate(targets):
        assert y not in spared[LOGARITHM if a % 2 else a, a]


def test_a_table_with_many_curves_is_calibrated():
    tables = (with_many_curves(np.random.default_rng([7, seed])) for seed in range(100))
    imputed = [
        fastmc.mice(table, 5, seed=seed, workers=1, progress=False) for seed, table in enumerate(tables)
    ]
    for name in ("y0", "y9", "y10"):
        rows = pd.DataFrame(own.fit(f"{name} ~ 1").table.loc["Intercept"] for own in imputed)
        assert_calibrated(rows, 0.0, bias=0.005)


def test_the_evidence_on_holes_against_plain_least_squares():
    """With more cases and columns than are multiplied out at once, and columns that invite rounding."""
    rng, n, p = np.random.default_rng(1), 1101, 24
    values = rng.normal(size=(p, n))
    observed = rng.random((p, n)) < expit(1 + values[3] - values[22] ** 2 / 2)
    values[4], values[5], values[6] = 0.1, 1e9 + (values[3] > 1), np.exp(3 * values[3])
    values[7], values[8], observed[9], observed[10] = 1e140 * values[3], values[3], True, False
    values[8, observed[8].argmax()] = 999_999
    candidates, targets = np.arange(1, p), np.array([0, 3, 9, 23])
    found = numba.njit(lambda *given: evidence_on_holes(*given))(
        np.where(observed, values, np.nan), observed, candidates, targets, np.zeros(n + 8)
    )
    expected = [
        [score_of_holes(values[c, observed[c]], observed[j, observed[c]]) for c in candidates]
        for j in targets
    ]
    np.testing.assert_allclose(found[:, candidates], expected, rtol=1e-4, atol=1e-9)
    assert min(found[0, [3, 5, 7, 8, 22]]) > 10
