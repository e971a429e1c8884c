import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from fastmc import InputError
from fastmc.results.measures.anova import anova
from fastmc.results.results import Results
from tests.results.synthetic import make_run, small_results, small_run


def cell_means(results, measure, query="method != 'full'"):
    rows = results.summary().query(query)
    return rows.groupby([*results.factors, "method"], as_index=False).agg(y=(measure, "mean"))


@pytest.mark.parametrize(("order", "lost_cells"), [(1, 3), (2, 0), (2, 3), (3, 0)])
def test_agrees_with_statsmodels(tmp_path, order, lost_cells):
    grid = {"n": [50, 100, 200], "prop": [0.1, 0.2, 0.3], "kind": ["a", "b"], "only": [True]}
    run = make_run(tmp_path, grid, ["full", "listwise", "mice", "fil"], {"Intercept": 0, "x": 1, "z": 2})
    del run.frames[: 7 * lost_cells : 7]
    results = Results(run)
    data = cell_means(results, "arb").astype({"n": str, "prop": str})
    expected = anova_lm(ols(f"y ~ (method + n + prop + kind) ** {order}", data).fit(), typ=2)
    table = results.anova("arb", order=order)
    assert len(table) == len(expected)
    error = expected.sum_sq["Residual"]
    assert (table.df.iloc[-1], table.sum_sq.iloc[-1]) == pytest.approx((expected.df["Residual"], error))
    for row in table.iloc[:-1].itertuples():
        theirs = expected.loc[row.effect.replace(" x ", ":")]
        assert (row.df, row.sum_sq, row.F, row.p_value, row.partial_eta_sq) == pytest.approx(
            (theirs.df, theirs.sum_sq, theirs.F, theirs["PR(>F)"], theirs.sum_sq / (theirs.sum_sq + error))
        )
    assert table.partial_eta_sq.iloc[:-1].is_monotonic_decreasing
    assert "the mean of arb over x, z" in table.attrs["note"]


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_an_empty_combination_costs_its_interaction_a_degree_of_freedom(tmp_path):
    run = small_run(tmp_path)
    run.frames.pop()
    results = Results(run)
    data, others = cell_means(results, "coverage"), "y ~ method * (C(n) + mechanism)"
    without = ols(others, data).fit()
    data["cell"] = data.n.astype(str) + data.mechanism
    within = ols("y ~ cell + method + C(n):method + mechanism:method", data).fit()
    row = results.anova("coverage").set_index("effect").loc["n x mechanism"]
    assert row.df == 1
    assert (row.F, row.p_value) == pytest.approx(within.compare_f_test(without)[:2])


def test_a_part_of_the_grid_drops_to_main_effects_to_keep_an_error_term(tmp_path):
    results = small_results(tmp_path)
    table = results.anova("bias", {"mechanism": "mar", "term": "x1", "method": ["full", "fil"]})
    data = cell_means(results, "bias", "mechanism == 'mar' and term == 'x1' and method in ('full', 'fil')")
    expected = anova_lm(ols("y ~ method + C(n)", data).fit(), typ=2)
    assert table.set_index("effect").F["method"] == pytest.approx(expected.F["method"])
    assert table.effect.iloc[-1] == "Residual (2-way interactions)"


def test_a_term_that_one_method_lacks_is_left_out(tmp_path):
    run = small_run(tmp_path)
    run.frames = [rows[(rows.term != "x2") | (rows.method == "fil")] for rows in run.frames]
    expected = small_results(tmp_path).anova("bias", {"term": ["Intercept", "x1"]})
    np.testing.assert_allclose(Results(run).anova("bias").sum_sq, expected.sum_sq)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("methods", [["mice"], ["mice", "fil"]])
def test_no_error_term_means_no_test(tmp_path, methods):
    table = Results(make_run(tmp_path, {}, methods, {"x": 1})).anova("bias")
    assert table[["F", "p_value", "partial_eta_sq"]].isna().all(axis=None)
    assert "no F" in table.attrs["note"]


def test_a_constant_measure_has_no_effects(tmp_path):
    run = small_run(tmp_path)
    for rows in run.frames:
        rows["se"] = 0.1
    assert Results(run).anova("model_se").F.isna().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cover",), "unknown measure 'cover'; choose from: bias"),
        (("arb", {"term": "Intercept"}), "arb is empty"),
        (("bias", None, 0), "order must be"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        small_results(tmp_path).anova(*arguments)


def summary_of(shape, keep=slice(None)):
    """A summary whose bias has main effects and noise."""
    codes = np.indices(shape).reshape(len(shape), -1)
    bias = codes.sum(axis=0) / 10 + np.random.default_rng(1).normal(size=codes.shape[1])
    factors = {f"f{i}": row for i, row in enumerate(codes[:-1])}
    return pd.DataFrame(factors | {"method": codes[-1], "term": "x", "bias": bias, "bias_mcse": 1.0})[keep]


def test_a_large_grid_complete_or_not():
    summary = summary_of((70, 70, 3))
    complete = anova(summary, "bias").set_index("effect")
    assert complete.df[["f0", "f0 x f1", "method x f1"]].tolist() == [69, 69 * 69, 2 * 69]
    assert complete.sum_sq.sum() == pytest.approx(summary.bias.var(ddof=0) * len(summary))
    # A value that the model fits exactly adds nothing to the residual, so it may as well be absent.
    cube = summary.bias.to_numpy().reshape(70, 70, 3)
    for axis in range(3):
        cube = cube - cube.mean(axis, keepdims=True)
    lost = cube[0, 0, 0] ** 2 / (69 / 70 * 69 / 70 * 2 / 3)
    df, sum_sq = anova(summary[1:], "bias").iloc[-1][["df", "sum_sq"]]
    assert (df, sum_sq) == pytest.approx(
        (complete.df.iloc[-1] - 1, complete.sum_sq.iloc[-1] - lost), rel=1e-10
    )


def test_a_sparse_grid_agrees_with_dense_least_squares():
    summary = summary_of((5, 4, 3, 3)).sample(70, random_state=1)

    def fit(effects):
        blocks = [pd.get_dummies(summary.groupby(list(effect)).ngroup()) for effect in effects]
        x = np.column_stack([np.ones(70), *blocks])
        coefficients, _, rank, _ = np.linalg.lstsq(x, summary.bias, rcond=1e-10)
        return np.array([-rank, np.sum((summary.bias - x @ coefficients) ** 2)])

    rows = anova(summary, "bias").iloc[:-1]
    effects = [set(name.split(" x ")) for name in rows.effect]
    for effect, row in zip(effects, rows.itertuples(), strict=True):
        others = [other for other in effects if not effect <= other]
        assert [row.df, row.sum_sq] == pytest.approx(fit(others) - fit([*others, effect]))


def test_limits():
    assert len(anova(summary_of((3001, 3, 2)), "bias")) == 7
    with pytest.raises(InputError, match="limit is 3,000"):
        anova(summary_of((3001, 3, 2), slice(1, None)), "bias")
    with pytest.raises(InputError, match="at most 1,000 effects"):
        anova(summary_of((2,) * 10), "bias", order=10)
