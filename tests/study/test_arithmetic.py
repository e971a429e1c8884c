"""Arithmetic on factors."""

import pytest

import fastmc
from fastmc.study.grid import substitute

LEVELS = {"b": -0.5, "n": 30, "set": {"a": 2, "x^2": 7, "a-1": 9}, "twice": "$n * 2", "word": "mar"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$b * 3", -1.5),
        ("$b^2", 0.25),
        ("1 - $b", 1.5),
        ("-$n", -30),
        ("$n * 0.1", 3),
        ("$n/4", 7.5),
        ("sqrt($set.a + 2)", 2),
        ("$twice + $n", 90),
        ("$set.x^2", 7),
        ("$set.a-1", 9),
        ("$set.a - 1", 1),
        ("$b * abs(x)", "(-0.5) * abs(x)"),
        ("y ~ I(x^$set.a) + `$n`", "y ~ I(x^2) + `$n`"),
        ("data$n.csv", "data$n.csv"),
        ("in $US", "in $US"),
    ],
)
def test_values(text, value):
    result = substitute(text, LEVELS, set())
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("$m * 2", "unknown factor 'm'"),
        ("$word * 2", "must be a finite number"),
        ("log($b)", "not a finite number"),
        ("$n *", "ends too early"),
        ("$n + __import__('os')", "unknown function"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(fastmc.InputError, match=words):
        substitute(text, LEVELS, set())


def test_in_options_and_truths(tmp_path):
    study = fastmc.Study(
        grid={"effect": [0.25, 1]},
        population={"n": "40 * $effect", "y": {"dist": "normal", "mean": "$effect * 2", "sd": 1e-6}},
        analysis={"formula": "y ~ 1", "truth": {"Intercept": "$effect + $effect"}},
        methods={},
    )
    rows = fastmc.run(study, tmp_path, replications=1).estimates()
    assert (rows.n_used.tolist(), rows.truth.tolist()) == ([10, 40], [0.5, 2])
    assert rows.estimate.tolist() == pytest.approx([0.5, 2], abs=1e-5)
    assert len(fastmc.replay(tmp_path, {"effect": 1}, 0).complete) == 40
