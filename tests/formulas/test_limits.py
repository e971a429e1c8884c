"""Each limit on a formula, from both sides."""

import numpy as np
import pytest

from fastmc import InputError
from fastmc.core.columns import Column
from fastmc.formulas.expressions import Design, LinearPredictor, read_expression
from fastmc.formulas.formula import read_predictors

NUMBERS = [Column(f"x{j}") for j in range(2000)]
FACTORS = [
    Column(name, tuple(range(levels)), coded=True) for name, levels in zip("fgh", (10, 10, 20), strict=True)
]


def names(text, columns=NUMBERS):
    return read_predictors(text, columns, frozenset()).names


def joined(sign, count):
    return sign.join(column.name for column in NUMBERS[:count])


@pytest.mark.parametrize(
    ("text", "columns", "terms"),
    [
        (joined(" + ", 1999), NUMBERS, 2000),
        ("f * g * h", FACTORS, 2000),
        (f"({joined('+', 62)})^2", NUMBERS, 1954),
        (f"({joined('+', 10)})^{'9' * 5000}", NUMBERS, 1024),
        ("x0" + "+x0" * 33_000, NUMBERS, 2),
        (joined(":", 50), NUMBERS, 2),
        ("(" * 50 + "x0" + ")" * 50, NUMBERS, 2),
    ],
    ids=["sum", "factors", "pairs", "power", "repeats", "product", "brackets"],
)
def test_formulas_within_the_limits(text, columns, terms):
    assert len(names(text, columns)) == terms


def left_deep():
    text = "x0"
    for depth in reversed(range(48)):
        text = f"({text}{'*x0' * (47 - depth)})"
    return f"I({text})"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (joined(" + ", 2000), "2,000 terms"),
        (joined("*", 40), "too many terms"),
        (".^2" + "-.^2+.^2" * 10_000, "too many terms"),
        ("." + "-.+." * 20_000, "too many terms"),
        (f"({joined('+', 1000)}):I({'x0+' * 20_000}1)", "too many terms"),
        ("x0" + "+x0" * 34_000, "100,000 characters"),
        ("(" * 51 + "x0" + ")" * 51, "50 deep"),
        ("x0" + ":x0" * 5000, "50 deep"),
        (f"I({'-' * 5000}x0)", "50 deep"),
        (left_deep(), "50 deep"),
    ],
    ids=range(10),
)
def test_formulas_past_the_limits(text, message):
    with pytest.raises(InputError, match=message):
        names(text)


def test_long_sums_are_computed():
    values = np.ones((1, 2000, 3))
    assert Design([read_expression("x0" + "+x1" * 33_000, NUMBERS)])(values).tolist() == [[[33_001] * 3]]
    predictor = LinearPredictor(1, {column.name: 2 for column in NUMBERS}, NUMBERS)
    assert predictor(values).tolist() == [[4001] * 3]
