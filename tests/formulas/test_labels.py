"""A label is never read as its position, and a column's name never as another term's."""

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc import InputError
from fastmc.core.frames import describe, to_batch
from fastmc.formulas.expressions import Design, read_expression
from tests.studies import first_replication, one_cell

TABLE = pd.DataFrame(
    {
        "reversed": pd.Categorical([0, 1, 1], [1, 0]),
        "numerals": pd.Categorical(["0", "1", "1"], ["1", "0"]),
        "flag": pd.Categorical([False, True, True], [True, False]),
        "two": pd.Categorical([1, 2, 2], [2, 1]),
        "signed": pd.Categorical([-1, 1, 0], [1, 0, -1]),
        "first": pd.Categorical(["a", "b", "a"], ["a", "b"]),
        "second": pd.Categorical(["a", "b", "b"], ["b", "a"]),
        "x": [1.0, 1.0, 2.0],
    }
)


def evaluate(text):
    columns = [describe(name, series) for name, series in TABLE.items()]
    return Design([read_expression(text, columns)])(to_batch(TABLE, columns).values)[0, 0].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("reversed", [0, 1, 1]),
        ("numerals", [0, 1, 1]),
        ("flag", [0, 1, 1]),
        ("reversed * x", [0, 1, 2]),
        ("two", [1, 2, 2]),
        ("1 == two", [1, 0, 0]),
        ("two == x", [1, 0, 1]),
        ("signed == -1", [1, 0, 0]),
        ("'a' != second", [0, 1, 1]),
        ("first == second", [1, 1, 0]),
        ("first", [0, 1, 0]),
    ],
)
def test_expressions_use_the_labels(text, expected):
    assert evaluate(text) == expected


@pytest.mark.parametrize("text", ["two * x", "first > 0", "first == x", "first == 1", "signed"])
def test_labels_without_a_size_are_refused(text):
    with pytest.raises(InputError, match=text.split()[0]):
        evaluate(text)


@pytest.mark.parametrize("levels", [[1, 0], [2, 1], [1, 2]])
def test_a_study_and_ampute_take_two_levels_at_their_values(levels, tmp_path):
    population = {"n": 4000, "g": {"dist": "categorical", "levels": levels}}
    population["y"] = {"dist": "normal", "coef": {"g": 3}, "sd": 1e-6}
    run = first_replication(
        one_cell(population, {"columns": ["y"], "prop": 0.3, "weights": {"g": 2}}), tmp_path
    )
    np.testing.assert_allclose(run.complete.y, 3 * run.complete.g.astype(float), atol=1e-4)
    for holes in (run.incomplete, fastmc.ampute(run.complete, ["y"], 0.3, {"g": 2}, seed=1)):
        shares = holes.y.isna().groupby(holes.g.astype(float)).mean()
        assert shares[max(levels)] > 0.5 > 0.1 > shares[min(levels)]


@pytest.mark.parametrize("name", ["Intercept", "a:b", "g[T.v]"])
def test_a_column_named_like_another_term(name):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(50, 4)), columns=list("yabc")).assign(g=["u", "v"] * 25)
    plain = fastmc.fit("y ~ g + a:b + c", data).table
    table = fastmc.fit(f"y ~ g + a:b + `{name}`", data.rename(columns={"c": name})).table
    pd.testing.assert_frame_equal(table, plain.rename(index={"c": f"`{name}`"}))


def test_a_column_named_intercept_keeps_its_name_where_that_is_free():
    data = pd.DataFrame({"y": [1.0, 2, 6], "Intercept": 1.0})
    assert fastmc.fit("y ~ 0 + Intercept", data).table.estimate.to_dict() == {"Intercept": pytest.approx(3)}


@pytest.mark.parametrize(
    ("levels", "family"), [([1, 0], "logit"), ([1, 0], "gaussian"), ([5, 2], "gaussian")]
)
def test_an_outcome_with_numbers_as_labels(levels, family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60), "y": rng.choice(levels, 60)})
    labelled = data.assign(y=pd.Categorical(data.y, levels))
    pd.testing.assert_frame_equal(*(fastmc.fit("y ~ x", d, family).table for d in (labelled, data)))
