"""Firth's profile intervals and tests, against their definition and against outside values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from tests.reference import firth_profile as reference
from tests.studies import first_replication, one_cell

DATA = Path(__file__).parents[1] / "data"
INFERENCE = ["lower", "upper", "p_value"]


def firth(formula, data):
    return fastmc.fit(formula, data, method="firth").table


def sample(seed, n, effect):
    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(n), rng.normal(size=n), rng.random(n) < 0.3, rng.lognormal(size=n)]
    y = 1.0 * (x @ [-1, effect, effect, 0.2] + rng.logistic(size=n) > 0)
    return x, y, pd.DataFrame(x[:, 1:], columns=list("abc")).assign(y=y)


@pytest.mark.parametrize(("n", "effect", "further"), [(41, 1, ()), (60, 8, (1, 2, 4, 6)), (203, 0.5, ())])
def test_agrees_with_the_definition(n, effect, further):
    x, y, data = sample(1, n, effect)
    table = firth("y ~ a + b + c", data)
    for j, (lower, upper, p_value) in enumerate(table[INFERENCE].to_numpy()):
        found = [
            reference.p_value(x, y, table.estimate.to_numpy(), j, held, further) for held in (lower, upper, 0)
        ]
        assert_allclose(found, [0.05, 0.05, p_value], rtol=1e-5)


# From firthmodels 0.8.2: conf_int(method="pl") and lrt(), which gives no p values for the separated data.
OUTSIDE = {
    "logistic.csv": [
        [-1.207659, -0.2734878, 0.001328086],
        [0.1452945, 1.225303, 0.01066215],
        [-0.9676748, -0.004008758, 0.04796268],
        [0.1468394, 1.087092, 0.008384736],
    ],
    "separated.csv": [
        [-2.325846, 3.008906],
        [1.545644, 51.41124],
        [0.3034273, 27.57277],
        [-4.787061, 2.802576],
    ],
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_agrees_with_firthmodels(name):
    table = firth("y ~ x1 + x2 + x3", pd.read_csv(DATA / name))
    assert_allclose(table[INFERENCE[: len(OUTSIDE[name][0])]], OUTSIDE[name], rtol=1e-6)


def test_p_values_under_separation_agree_with_logistf():
    """From logistf 1.26.1, whose search for the limits does not converge on these data."""
    table = firth("y ~ x1 + x2 + x3", pd.read_csv(DATA / "separated.csv"))
    assert_allclose(table.p_value, [0.80299124, 2.2367406e-05, 0.022882157, 0.89508765], rtol=1e-6)


def test_in_tiny_samples_no_higher_maximum_is_known_at_a_limit():
    """The penalised likelihood has several maxima here, and a lower one gives too short an interval."""
    for seed in range(8):
        x, y, data = sample(seed, 20, 3)
        table = firth("y ~ a + b + c", data)
        for j, limits in enumerate(table[["lower", "upper"]].to_numpy()):
            for held in limits:
                assert reference.p_value(x, y, table.estimate.to_numpy(), j, held) < 0.05 + 1e-5


def test_no_event_in_one_arm():
    data = pd.DataFrame({"arm": [0] * 30 + [1] * 30, "y": [0] * 30 + [1] * 5 + [0] * 25})
    row = firth("y ~ arm", data).loc["arm"]
    assert row.p_value == pytest.approx(0.021, abs=5e-4)
    assert row.lower > 0 > row.estimate - 1.96 * row.se


def test_a_model_with_one_term():
    y = np.r_[np.ones(2), np.zeros(9)]
    row = firth("y ~ 1", pd.DataFrame({"y": y})).iloc[0]
    for held, expected in ((row.lower, 0.05), (row.upper, 0.05), (0, row.p_value)):
        assert reference.p_value(np.ones((11, 1)), y, [row.estimate], 0, held) == pytest.approx(expected)


def test_units_and_offsets_do_not_matter():
    data = sample(2, 80, 1)[2]
    plain, moved = (firth("y ~ a + b + c", d) for d in (data, data.assign(a=data.a * 1e-6, c=data.c + 1e6)))
    assert_allclose(moved.loc["a", INFERENCE] * [1e-6, 1e-6, 1], plain.loc["a", INFERENCE], rtol=1e-6)
    assert_allclose(moved.loc[["b", "c"], INFERENCE], plain.loc[["b", "c"], INFERENCE], rtol=1e-6)


def test_a_failed_fit_has_no_limits():
    data = sample(3, 50, 1)[2]
    assert firth("y ~ a + d", data.assign(d=2 * data.a)).isna().all().all()


def test_a_study_stores_the_limits_of_the_complete_rows(tmp_path):
    population = {"n": 45, "x": {"dist": "normal"}, "y": {"dist": "bernoulli", "coef": {"x": 2}}}
    analysis, missing = {"formula": "y ~ x", "family": "logit"}, {"columns": ["x"], "prop": 0.3}
    run = first_replication(one_cell(population, missing, analysis, {"firth": {}}), tmp_path)
    stored = run.fits.loc[run.fits["method"] == "firth", ["lower", "upper"]]
    assert_allclose(stored, firth("y ~ x", run.incomplete)[["lower", "upper"]], rtol=1e-8)
