"""Stored estimates of every method, in a study and on a table, so that no number moves unnoticed.

`python -m tests.test_pinned NAME ...` stores those cases again. List each such change in the changelog.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmc

STORED = Path(__file__).parent / "data" / "pinned.json"

POPULATION = {
    "n": 150,
    "x": {"dist": "normal"},
    "w": {"dist": "skewed", "coef": {"x": 0.4}},
    "z": {"dist": "normal"},
    "g": {"dist": "categorical", "levels": ["a", "b", "c"]},
    "y": {"dist": "normal", "coef": {"x": 0.5, "w": 0.3, "g[b]": 0.4}},
    "b": {"dist": "bernoulli", "coef": {"x": 0.8, "w": -0.4}},
}
MISSING = [
    {"columns": ["y"], "prop": 0.3, "weights": {"x": 0.5, "z": 1}},
    {"columns": ["b"], "prop": 0.3, "weights": {"z": 1, "b": 0.5}},
    {"columns": ["w"], "prop": 0.1},
]
FEW = {"m": 4, "iterations": 5}
ANY_FAMILY = {"listwise": {}, "available": {}, "mean": {}, "regression": {}, "mice": FEW}
SELECTION = {"selection": "x + w + z"}
ANALYSES = {
    "gaussian": (
        "y ~ x * g + w",
        {
            "locf": {"order": ["w", "y"]},
            "heckman": FEW | SELECTION,
            "heckman-ml": SELECTION,
            "norm": {"method": "mice", "imputers": {"y": "norm", "b": "pmm"}, "delta": {"y": 0.5}} | FEW,
        },
    ),
    "logit": ("b ~ x + w", {"firth": {}, "il": {"missingness": "x + z"}, "fil": {}, "heckman": FEW}),
    "probit": ("b ~ x + w", {"heckman-ml": SELECTION}),
}


def in_a_study(family, label, options):
    analysis = {"formula": ANALYSES[family][0], "family": family, "truth": "complete-data"}
    study = fastmc.Study(population=POPULATION, missing=MISSING, analysis=analysis, methods={label: options})
    return fastmc.run(study, replications=2, methods=label, progress=False).estimates()


def built_in(name, where):
    return fastmc.run(name, replications=2, where=where, progress=False).estimates()


def table(n=200):
    rng = np.random.default_rng(1)
    x, z, e = rng.normal(size=(3, n))
    w, g = 0.4 * x + rng.exponential(size=n), rng.choice(list("abc"), n)
    data = pd.DataFrame({"x": x, "w": w, "z": z, "g": g, "y": 0.5 * x + 0.3 * w + e})
    data["b"] = 1.0 * (0.8 * x - 0.4 * w + rng.logistic(size=n) > 0)
    drivers = {"y": z - 1, "b": z + data.b - 1.5, "w": -2.2}
    return data.assign(**{c: data[c].mask(d + rng.logistic(size=n) > 0) for c, d in drivers.items()})


def on_a_table(family, label, options):
    options = {"method": label} | options
    return fastmc.fit(ANALYSES[family][0], table(), family, seed=1, progress=False, **options).table


def imputed(formula, extra, **options):
    data = table()
    noise = np.random.default_rng(2).normal(size=len(data))
    return fastmc.mice(data.assign(**extra(data, noise)), m=4, seed=1, **options).fit(formula).table


def among_many_columns():
    noise = pd.DataFrame(np.random.default_rng(3).normal(size=(200, 40))).add_prefix("v")
    return fastmc.fit("y ~ x + g", table().join(noise), method="mice", m=4, seed=1).table


def grades(data, noise):
    return {"k": pd.cut(data.y + 2 * noise, 4, labels=list("dcba"))}


def codes(data, noise):
    return {"k": 10.0 * np.sign(np.round(data.w - 1 + noise))}


CASES = {
    "mnar-logistic": lambda: built_in(
        "mnar-logistic", {"n": 100, "prop": 0.3, "mechanism": "mnar-light", "covariates": "weak"}
    ),
    "heckman-selection": lambda: built_in("heckman-selection", {"rho": 0.3}),
    "concept-inventory": lambda: built_in(
        "concept-inventory", {"performance": "average", "grades": "low", "practices": 2}
    ),
    "table, auxiliary columns": among_many_columns,
    "table, a factor": lambda: imputed("x ~ k", grades),
    "table, ranks": lambda: imputed("x ~ k", grades, methods={"k": "pmm"}),
    "table, codes": lambda: imputed("x ~ C(k)", codes, categorical="k"),
    "table, a shift": lambda: imputed("y ~ x", codes, delta={"y": 1, "b": -1}),
    "table, a total": lambda: imputed("k ~ x", lambda data, noise: {"k": data.y + data.w}),
    "table, a near copy": lambda: imputed("k ~ x", lambda data, noise: {"k": data.y + 0.05 * noise}),
    "table, longer chains": lambda: imputed("k ~ x", lambda data, noise: {"k": data.y + 0.4 * noise}),
    "table, a recoding": lambda: imputed("x ~ k", lambda data, noise: {"k": pd.cut(data.y, 3)}),
}
for _family, (_, _own) in ANALYSES.items():
    for _label, _options in (ANY_FAMILY | _own).items():
        _case = (_family, _label, _options)
        CASES[f"study, {_family}, {_label}"] = lambda case=_case: in_a_study(*case)
        CASES[f"table, {_family}, {_label}"] = lambda case=_case: on_a_table(*case)
    _alone = (_family, "regression", {"auxiliary": []})
    CASES[f"table, {_family}, regression alone"] = lambda case=_alone: on_a_table(*case)


def numbers(name):
    rows = CASES[name]()
    return np.r_[rows["estimate"], rows["se"], 1 / rows["df"]]


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_have_not_moved(name):
    expected = json.loads(STORED.read_text())[name]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(numbers(name), expected, rtol=1e-6, atol=1e-9)


if __name__ == "__main__":
    stored = json.loads(STORED.read_text())
    stored |= {name: [float(f"{value:.10g}") for value in numbers(name)] for name in sys.argv[1:]}
    lines = [f"{json.dumps(name)}: {json.dumps(stored[name])}" for name in CASES]
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
