"""The choices that imputation makes by itself, by calibration in a study."""

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.engine.replications import make_data
from fastmc.engine.streams import Streams
from fastmc.methods.execution import Execution
from tests.studies import assert_same_rows, first_replication, one_cell

TOGETHER = {"columns": ["y", "twin"], "prop": 0.4}
OVERLAPPING = [TOGETHER, {"columns": ["y"], "prop": 0.1}, {"columns": ["twin"], "prop": 0.1}]


def twins(correlation, dist="normal", n=500, **more):
    """y has a slope of 1 on x and a variance of 2, and its twin has this correlation with it."""
    noise = (2 / correlation**2 - 2) ** 0.5
    return {
        "n": n,
        "x": {"dist": dist},
        "y": {"dist": dist, "coef": {"x": 1}},
        "twin": {"dist": "normal", "coef": {"y": 1}, "sd": noise},
        **more,
    }


def slopes(study, replications):
    summary = fastmc.run(study, replications=replications, progress=False).summary()
    return summary[summary["term"] == "x"].set_index("method")


def assert_calibrated(row, allowed_bias):
    assert row["n_failed"] == 0
    assert abs(row["bias"]) < allowed_bias + 3.5 * row["bias_mcse"]
    assert 0.93 <= row["coverage"] <= 0.97


OTHERS = {
    "categories": {"g": {"dist": "categorical", "levels": list("abc")}, "b": {"dist": "bernoulli", "p": 0.3}},
    "wide": {f"v{j}": {"dist": "normal", "coef": {"x": 0.5}} for j in range(15)},
}


@pytest.mark.parametrize(
    ("correlation", "dist", "others", "holes"),
    [
        (0.999, "normal", {}, [TOGETHER]),
        (0.999, "normal", {}, OVERLAPPING),
        (0.85, "normal", {}, OVERLAPPING),
        (0.95, "skewed", {}, OVERLAPPING),
        (0.9, "normal", OTHERS["categories"], OVERLAPPING),
        (0.9, "normal", OTHERS["wide"], OVERLAPPING),
    ],
)
def test_the_default_sweeps_forget_the_start(correlation, dist, others, holes):
    missing = [*holes, *({"columns": [name], "prop": 0.1} for name in list(others)[:2])]
    # With `norm` the model is right, so that any bias is the start's.
    mice = {"method": "mice", "m": 10, "imputers": {"y": "norm", "twin": "norm"}}
    methods = {"default": mice}
    found = slopes(one_cell(twins(correlation, dist, **others), missing, {"formula": "y ~ x"}, methods), 1500)
    assert_calibrated(found.loc["default"], allowed_bias=0.01)  # the share of the start that may remain


def test_a_missingness_function_keeps_the_interactions_of_what_it_spares():
    population = {
        "n": 200,
        "w": {"dist": "normal"},
        "v": {"dist": "normal", "mean": 4},
        "y": {"dist": "normal", "coef": {"v": 1, "v:w": 1}},
    }

    def missing(rng, data):
        return data.assign(y=data["y"].mask(rng.random(len(data)) < 0.3))

    study = one_cell(population, missing, {"formula": "y ~ v * w"}, {"mice": {"imputers": {"y": "norm"}}})
    summary = fastmc.run(study, replications=1500, methods="mice").summary()
    assert_calibrated(summary.set_index("term").loc["v:w"], allowed_bias=0)


def test_searched_and_plain_replications_mix_whatever_the_schedule(tmp_path):
    """At this correlation some replications are drawn in blocks, and others are not."""
    study = one_cell(twins(0.93, n=60), OVERLAPPING, {"formula": "y ~ x"}, {"mice": {"m": 2}})
    whole = fastmc.run(study, replications=120, workers=1)
    for replications in (7, 61, 120):
        pieces = fastmc.run(study, tmp_path, replications=replications, workers=2)
    assert_same_rows(pieces, whole)
    pd.testing.assert_frame_equal(pieces.notes(), whole.notes())
    assert 0 < whole.notes().query("note.str.contains('as a block')")["replications"].sum() < 120
    assert "closely related" in pieces.report().read_text("utf-8")


def test_the_search_cannot_see_the_values_that_were_removed():
    scenario = one_cell(twins(0.999), OVERLAPPING, {"formula": "y ~ x"}, {"mice": {"m": 2}}).scenario({})
    batch, estimates = make_data(scenario, Streams(1, {}), 0, {})[:3], []
    for _ in range(2):
        (fits,) = scenario.handlers["mice"].fit(Execution(lambda: np.random.default_rng(1)), batch)
        estimates.append(fits.estimate)
        batch.values[~batch.observed] = 99.0
    assert "as a block" in fits.notes[0][0]
    np.testing.assert_array_equal(*estimates)


def test_a_term_that_is_not_finite_fails_only_its_replication():
    population = {"n": 200, "x": {"dist": "normal", "mean": 3}, "y": {"dist": "normal", "coef": {"x": 1}}}
    analysis = {"formula": "y ~ log(x)", "truth": "complete-data"}
    study = one_cell(population, {"columns": ["y"], "prop": 0.3}, analysis, {"mice": {"m": 2}})
    rows = fastmc.run(study, replications=100).estimates().query("term == 'Intercept'")
    status = rows.pivot(index="replication", columns="method", values="status")
    assert set(status["mice"]) == {"ok", "singular"}
    assert status["mice"].equals(status["full"])


GRADES = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)


def test_a_study_keeps_the_order_of_categories(tmp_path):
    def population(rng):
        x = rng.normal(size=200)
        return pd.DataFrame({"x": x, "g": pd.cut(x + rng.normal(size=200), 3, labels=GRADES.categories)})

    def check(rng, data):
        assert data["g"].dtype == GRADES
        return data

    methods = {"mice": {"imputers": {"g": "pmm"}}, "check": check}
    analysis = {"formula": "x ~ g", "truth": "complete-data"}
    run = first_replication(
        one_cell(population, {"columns": ["g"], "prop": 0.3}, analysis, methods), tmp_path
    )
    assert run.incomplete["g"].dtype == GRADES
    assert set(run.fits["status"]) == {"ok"}


def test_a_model_past_its_limit_is_refused_in_a_study_too():
    def study(levels):
        factor = {"dist": "categorical", "levels": list(range(levels))}
        population = {"n": 2000, "g": factor, "h": factor, "y": {"dist": "normal"}}
        analysis = {"formula": "y ~ g + h", "truth": "complete-data"}
        return one_cell(population, {"columns": ["g"], "prop": 0.1}, analysis, {"mice": {}})

    assert study(31).methods["mice"] == {}  # 30 x 32 coefficients
    with pytest.raises(fastmc.InputError, match="32 levels of 'g' takes 1,023 coefficients"):
        study(32)


@pytest.mark.parametrize("method", ["mean", "regression"])
def test_a_baseline_cannot_send_codes_to_the_first_level(method):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"k": rng.choice([10.0, 20, 40], 90), "y": rng.normal(size=90)})
    data.loc[:9, "k"] = np.nan
    with pytest.raises(fastmc.InputError, match="'k' is a factor here"):
        fastmc.fit("y ~ C(k)", data, method=method)
    two = data.replace({"k": {40: 20}})
    expected = fastmc.fit("y ~ k", two.assign(k=two["k"] / 10 - 1), method=method).table["estimate"]
    np.testing.assert_allclose(fastmc.fit("y ~ C(k)", two, method=method).table["estimate"], expected)
