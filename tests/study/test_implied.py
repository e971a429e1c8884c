"""True values for counts, survival times, ordered categories, and derived and hidden columns."""

import pytest

import fastmc
from tests.studies import one_cell

NORMAL = {"dist": "normal"}
CAUSES = [
    {"dist": "weibull", "rate": 0.2, "shape": 0.6, "coef": {"x": 1, "b": -0.5}},
    {"dist": "gompertz", "rate": 0.2, "shape": 0.3, "coef": {"v": 0.25}},
]
HUMPS = [
    NORMAL | {"intercept": -1, "coef": {"x": 1}},
    {"dist": "t", "df": 9, "intercept": 3, "coef": {"x": 1}},
]
POPULATION = {
    "n": 20_000,
    "u": NORMAL | {"hidden": True},
    "x": NORMAL | {"coef": {"u": 0.5}},
    "v": NORMAL | {"coef": {"u": 1}},
    "b": {"dist": "bernoulli", "p": 0.4},
    "e": {"dist": "uniform", "low": 1, "high": 5},
    "x2": {"expression": "x^2"},
    "log_e": {"expression": "log(e)"},
    "y": NORMAL | {"coef": {"x": 1, "x2": 0.5}},
    "w": NORMAL | {"coef": {"x": 1, "u": 1.25}},
    "change": {"expression": "(w - x) / 2 + b"},
    "humps": {"dist": "mixture", "components": HUMPS, "p": [0.75, 0.25]},
    "k": {"dist": "poisson", "intercept": -1, "coef": {"x": 0.3}, "offset": "log(e)"},
    "nb": {"dist": "negative-binomial", "size": 20, "coef": {"b": 0.5}},
    "grade": {"dist": "ordinal", "cuts": [-1, 0, 2], "coef": {"x": 0.7}},
    "time": {"dist": "competing-risks", "causes": CAUSES, "censoring": {"rate": 0.1}},
    "t": {"dist": "exponential", "coef": {"b": 1}, "status": "d", "censoring": {"time": 1}},
    "passed": {"dist": "ordinal", "cuts": [0.5], "coef": {"x": 1}, "levels": [9, 1]},
    "cauchy": {"dist": "t", "df": 1, "coef": {"x": 1}},
}
FOLLOW = [
    ("gaussian", "y ~ x + x2", [0, 1, 0.5]),
    ("gaussian", "y ~ I(x^2) + x", [0, 0.5, 1]),
    ("gaussian", "w ~ x", [0, 1.5]),
    ("gaussian", "change ~ x + b", [0, 0.25, 1]),
    ("gaussian", "humps ~ x", [0, 1]),
    ("gaussian", "x ~ humps", [0, 1.25 / (1.25 + 3 + 0.75 + 0.25 * 9 / 7)]),
    ("poisson", "k ~ x + b + offset(log(e))", [-1, 0.3, 0]),
    ("poisson", "k ~ x + offset(log_e)", [-1, 0.3]),
    ("poisson", "k ~ x + log(e)", [-1, 0.3, 1]),
    ("poisson", "nb ~ b", [0, 0.5]),
    ("ordinal", "grade ~ b + x", [0, 0.7, -1, 0, 2]),
    ("cox", "Surv(time, status == 1) ~ x + b + e", [1, -0.5, 0]),
    ("cox", "Surv(t, d) ~ x + b", [0, 1]),
    ("cox", "Surv(time, status == 2) ~ b + v", [0, 0.25]),
    ("cox", "Surv(time, status == 1) ~ x + strata(b)", [1]),
    ("ordinal", "passed ~ x", [1, 0.5]),
]
DO_NOT_FOLLOW = [
    ("gaussian", "y ~ x"),
    ("gaussian", "y ~ x + x2 + I(x^2)"),
    ("gaussian", "cauchy ~ x"),
    ("poisson", "k ~ x"),
    ("poisson", "k ~ x + offset(e)"),
    ("poisson", "k ~ offset(log(e))"),
    ("poisson", "nb ~ b + offset(log(e))"),
    ("ordinal", "grade ~ b"),
    ("cox", "Surv(time, status == 1) ~ x"),
    ("cox", "Surv(time, status == 2) ~ x + b"),
    ("cox", "Surv(time, status > 0) ~ x + b"),
    ("cox", "Surv(time, d) ~ x + b"),
    ("cox", "Surv(t, d == 0) ~ b"),
    ("cox", "Surv(e, d) ~ b"),
    ("cox", "Surv(t, d) ~ b + strata(d)"),
]


def study_of(family, formula):
    return one_cell(POPULATION, analysis={"formula": formula, "family": family})


@pytest.mark.parametrize(("family", "formula", "truth"), FOLLOW)
def test_the_truth_is_what_a_large_fit_finds(family, formula, truth):
    rows = fastmc.run(study_of(family, formula), replications=1).estimates()
    assert rows.truth.tolist() == pytest.approx(truth, rel=1e-12, abs=0)
    assert ((rows.estimate - rows.truth).abs() < 4.5 * rows.se).all()


@pytest.mark.parametrize(("family", "formula"), DO_NOT_FOLLOW)
def test_no_truth_is_guessed(family, formula):
    with pytest.raises(fastmc.InputError, match="do not follow"):
        study_of(family, formula)


def test_weights_leave_the_truth_only_if_the_outcome_does_not_cause_them():
    study = one_cell(POPULATION, analysis={"formula": "y ~ x + x2", "weights": "exp(x)"})
    assert study.scenario({}).truths[0]().values.tolist() == [0, 1, 0.5]
    for formula, weights in (("y ~ x + x2", "exp(y)"), ("w ~ x", "exp(v)")):
        with pytest.raises(fastmc.InputError, match="do not follow"):
            one_cell(POPULATION, analysis={"formula": formula, "weights": weights})
