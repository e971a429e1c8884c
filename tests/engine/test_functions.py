"""A user's own population, missingness and method."""

import functools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastmc
from tests.studies import SMALL, assert_same_rows, small


def clinic(rng, n):
    n += rng.integers(5)
    arm = rng.choice(["control", "high", "low"], n)
    return pd.DataFrame({"arm": arm, "y": rng.normal(1.0 * (arm == "high"))})


def dropout(rng, data, rate):
    return data.assign(y=data["y"].mask(rng.random(len(data)) < rate))


def hot_deck(rng, data):
    def fill(y):
        return y.fillna(pd.Series(rng.choice(y.dropna(), len(y)), y.index))

    return [data.assign(y=data.groupby("arm")["y"].transform(fill)) for _ in range(2)]


def own_study(**changes):
    fields = {
        "grid": {"n": [90], "rate": [0.1, 0.3]},
        "population": clinic,
        "missing": dropout,
        "analysis": {"formula": "y ~ arm", "truth": {"Intercept": 0, "arm[T.high]": 1, "arm[T.low]": 0}},
        "methods": {"listwise": {}, "mice": {"m": 3}, "hot deck": hot_deck},
        "replications": 12,
    }
    return fastmc.Study(**fields | changes)


def test_functions_get_reproducible_streams(tmp_path):
    rows = fastmc.run(own_study(), workers=1).estimates()
    assert set(rows["status"]) == {"ok"}
    assert rows["estimate"].is_unique
    fastmc.run(own_study(), tmp_path, replications=5, methods="hot deck")
    assert_same_rows(fastmc.run(own_study(), tmp_path, workers=2, processes=True), rows)

    again = fastmc.replay(tmp_path, {"rate": 0.3}, 7, study=own_study())
    assert again.incomplete["y"].isna().mean() == again.fits["missing_rate"].iloc[0]
    with pytest.raises(fastmc.InputError, match="study=your_study"):
        fastmc.replay(tmp_path, {"rate": 0.3}, 7)


def test_functions_are_summarised_like_the_rest():
    summary = fastmc.run(own_study(), replications=300, where={"rate": 0.3}, methods="listwise").summary()
    assert (summary["bias"].abs() < 4 * summary["bias_mcse"]).all()
    assert ((summary["coverage"] - 0.95).abs() < 0.05).all()


def test_a_method_may_return_data_imputations_or_a_table():
    def table(rng, data):
        kept = data.dropna()
        slope, intercept = np.polyfit(kept["x"], kept["y"], 1)
        return pd.DataFrame({"estimate": [slope, intercept], "se": 1.0}, index=["x", "Intercept"])

    methods = {
        "listwise": {},
        "table": table,
        "data": lambda rng, data: data.dropna(),
        "array": lambda rng, data: data.to_numpy(),
        "copies": lambda rng, data: [data.dropna()] * 3,
    }
    rows = fastmc.run(small(methods=methods), replications=3).estimates().set_index("method")
    for label in methods:
        assert rows.loc[label, "estimate"].to_numpy() == pytest.approx(
            rows.loc["listwise", "estimate"].to_numpy()
        )
    assert rows.loc["copies", "se"].to_numpy() == pytest.approx(rows.loc["listwise", "se"].to_numpy())


def test_a_method_cannot_spoil_the_data_of_another():
    def vandal(rng, data):
        data.iloc[:] = 1.0
        return data

    rows = fastmc.run(small(methods={"vandal": vandal, **SMALL["methods"]}), replications=4).estimates()
    assert_same_rows(rows[rows["method"] != "vandal"], fastmc.run(small(), replications=4))


def test_an_exception_becomes_an_error_row_of_that_method_alone():
    def moody(rng, data):
        if rng.random() < 0.5:
            raise ArithmeticError("not today")
        return data

    results = fastmc.run(small(methods={"listwise": {}, "moody": moody}), replications=30)
    rows = results.estimates()
    errors = rows[rows["status"] == "error"]
    assert len(rows) == 4 * 30 * 3 * 2
    assert set(errors["method"]) == {"moody"}
    assert set(errors["message"]) == {"ArithmeticError: not today"}
    assert errors["estimate"].isna().all()
    assert results.summary()["n_failed"].sum() == len(errors) > 60


def test_an_exception_in_making_the_data_fails_that_replication():
    def unreliable(rng, data, rate):
        return dropout(rng, data, rate) if rng.random() < 0.7 else 1 / 0

    rows = fastmc.run(own_study(missing=unreliable), replications=20).estimates()
    failed = rows["status"].eq("error").groupby([rows["rate"], rows["replication"]]).mean()
    assert len(failed) == 40
    assert set(failed) == {0, 1}


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (lambda rng, data: data["absent"], r"(?s)Traceback.*KeyError: 'absent'"),
        (lambda rng, data: None, "must return"),
    ],
)
def test_a_method_that_always_fails_stops_the_run_and_can_be_mended(broken, words, tmp_path):
    with pytest.raises(
        fastmc.RunError,
        match=f"(?s)mine failed in each of its first 40 replications.*{words.removeprefix('(?s)')}",
    ):
        fastmc.run(small(methods={"mine": broken}), tmp_path, replications=100_000)
    mended = small(methods={"mine": lambda rng, data: data})
    assert set(fastmc.run(mended, tmp_path, replications=3).estimates()["status"]) == {"ok"}


def shifted(rng, data, by):
    return data + by


def shifting(by):
    return lambda rng, data: shifted(rng, data, by)


@pytest.mark.parametrize(
    "versions",
    [
        lambda by: functools.partial(shifted, by=by),
        shifting,
        lambda by: shifting(np.array([by, 0.0])),
        lambda by: (lambda rng, data: data + 1) if by == 1 else (lambda rng, data: data - 1),
    ],
)
def test_a_changed_function_is_refused(versions, tmp_path):
    for replications in (1, 2):
        fastmc.run(small(methods={"mine": versions(1)}), tmp_path, replications=replications)
    with pytest.raises(fastmc.RunError, match=r"methods\.mine has other code, or uses other values"):
        fastmc.run(small(methods={"mine": versions(2)}), tmp_path)


def test_a_function_with_the_wrong_parameters_is_refused_at_once():
    with pytest.raises(fastmc.InputError, match=r"methods\.mine: the function must take \(rng, data\)"):
        small(methods={"mine": lambda data: data})


class Settings:
    def __init__(self, by):
        self.by = by


def enclosing(thing):
    return lambda rng, data: (thing, data)[1]


def with_class(by):
    class Constants:
        BY = by

    return Constants


@pytest.mark.parametrize(
    "make",
    [
        stats.norm,
        range,
        Settings,
        with_class,
        lambda by: Path(str(by)),
        lambda by: SimpleNamespace(by=by),
        lambda by: functools.cache(shifting(by)),
        lambda by: pd.DataFrame({"by": [by]}),
        lambda by: pd.DataFrame({f"column {by}": [0]}),
    ],
)
def test_a_changed_object_that_a_function_uses_is_named(make, tmp_path):
    for replications in (1, 2):
        np.random.random()
        fastmc.run(small(methods={"mine": enclosing(make(1))}), tmp_path, replications=replications)
    with pytest.raises(fastmc.RunError, match=r"other values \(thing\)"):
        fastmc.run(small(methods={"mine": enclosing(make(2))}), tmp_path)


def test_a_method_keeps_its_own_intervals():
    def own(rng, data):
        return pd.DataFrame({"estimate": 1.0, "se": 1.0, "lower": [-1, 3], "upper": 6.0}, ["Intercept", "x"])

    results = fastmc.run(
        small(methods={"own": own}), replications=2, methods="own", where={"n": 40, "mechanism": "mar"}
    )
    assert results.summary()[["coverage", "width"]].to_numpy().tolist() == [[1, 7], [0, 3]]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"methods": {"mine": lambda rng, data: data[["y", "x"]].to_numpy()}},
            "mine failed.*an array must keep",
        ),
        (
            {
                "methods": {
                    "mine": lambda rng, data: pd.DataFrame({"estimate": 1, "se": 1}, ["Intercept", "x", "x"])
                }
            },
            "repeats a term",
        ),
        (
            {"missing": lambda rng, data, mechanism: data.sort_values("y", ignore_index=True)},
            "making the data.*only remove",
        ),
        ({"missing": lambda rng, data, mechanism: data.clip(upper=0)}, "making the data.*only remove"),
    ],
)
def test_a_result_that_could_be_misread_is_refused(changes, words):
    with pytest.raises(fastmc.RunError, match=f"(?s){words}"):
        fastmc.run(small(**changes))
