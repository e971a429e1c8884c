import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fastmc
from fastmc import InputError
from fastmc.analysis.regression import DEFAULT_FAMILY
from fastmc.own_data.arguments import read_frame
from fastmc.own_data.formula import Formula
from fastmc.own_data.replication import Replication

rng = np.random.default_rng(1)
DATA = pd.DataFrame(rng.normal(size=(300, 4)), columns=["y", "x", "z", "a b"]).assign(
    w=rng.uniform(1, 2, 300),
    g=rng.choice(list("pqr"), 300),
    h=rng.choice(list("uv"), 300),
    k=rng.choice([10, 20, 40], 300),
    d=rng.choice([1, 2], 300),
)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ x * z - 1",
        "y ~ g * x",
        "y ~ g * h",
        "y ~ 0 + g + h",
        "y ~ g + g:x",
        "y ~ g + g:h",
        "y ~ x:g + x:h",
        "y ~ C(k) * z",
        "y ~ C(d) + d:x",
        "y ~ (x + z + g) ** 2",
        "y ~ g * h * x - g:h:x",
        "np.log(w) ~ I(x ** 2) + np.sqrt(w) + I(x / w - 2 * z) + I(-x ** 3)",
    ],
)
def test_coefficients_match_statsmodels(formula):
    table, expected = fastmc.fit(formula, DATA).table, smf.ols(formula, DATA).fit()
    np.testing.assert_allclose(np.sort(table.estimate), np.sort(expected.params), atol=1e-9)
    np.testing.assert_allclose(np.sort(table.se), np.sort(expected.bse))
    shared = table.index.intersection(expected.params.index)
    np.testing.assert_allclose(table.estimate[shared], expected.params[shared], atol=1e-9)


@pytest.mark.parametrize(
    "formula", ["y ~ g:h", "y ~ 0 + g:h", "y ~ x + x:g:h", "y ~ 0 + g:h + C(k)", "y ~ g + g:h:C(k)"]
)
def test_other_codings_span_the_same_model(formula):
    table, expected = read_frame(DATA), smf.ols(formula, DATA).fit()
    replication = Replication(table, Formula(formula, table), DEFAULT_FAMILY)
    design = replication.analysis.x(replication.batch.values)[0]
    assert len(design) == len(expected.params)
    np.testing.assert_allclose(fastmc.fit(formula, DATA).table.estimate @ design, expected.fittedvalues)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ `a b` + Q('a b') + x + `x`", ["a b", "x"]),
        ("y ~ . - `a b` - g - h - k - d", ["x", "z", "w"]),
        ("y ~ C(g, ref='q')", ["C(g)[T.p]", "C(g)[T.r]"]),
        ("y ~ C(k, Treatment(40))", ["C(k)[T.10]", "C(k)[T.20]"]),
        ("y ~ x^2 + g[q]", ["x^2", "g[q]"]),
    ],
)
def test_term_names(formula, terms):
    assert fastmc.fit(formula, DATA).table.index.tolist() == ["Intercept", *terms]


def test_either_level_can_be_the_event():
    first, second = (fastmc.fit(f"h == '{level}' ~ x", DATA, "logit").table.estimate for level in "uv")
    np.testing.assert_allclose(first, -second)


@pytest.mark.parametrize(
    "formula",
    [
        "y",
        "y ~",
        "y ~ x +",
        "y ~ a b",
        "y ~ y",
        "y ~ x / z",
        "y ~ I(0 < x < 1)",
        "y ~ log(g)",
        "y ~ I(two * 2)",
    ],
)
def test_what_cannot_be_read_is_refused(formula):
    with pytest.raises(InputError):
        fastmc.fit(formula, DATA.assign(two=DATA.d.astype("category")))


@pytest.mark.parametrize(
    "term",
    [
        "open('made', 'w')",
        "I(open('made', 'w').write('x'))",
        "__import__('pathlib').Path('made').touch()",
        "np.savetxt('made', x)",
        "C(g, open('made', 'w'))",
        "Q(open('made', 'w'))",
        "{open('made', 'w')}",
        "I([open('made', 'w') for _ in x])",
        "x.to_csv('made')",
        "(" * 500 + "x" + ")" * 500,
    ],
)
def test_python_is_never_run(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {term}", f"{term} ~ z"):
        with pytest.raises(InputError):
            fastmc.fit(formula, DATA)
    assert not list(tmp_path.iterdir())
