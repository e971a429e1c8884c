import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fastmc
from fastmc import InputError


def sample(n):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=n), "rare": (np.arange(n) % 10 == 0).astype(int)})
    return data.assign(y=data.x + rng.normal(size=n), text=rng.choice(list("abc"), n))


def test_rubins_rules_by_hand():
    row = fastmc.pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7], df_complete=np.inf).table.iloc[0]
    assert row[["estimate", "se", "df", "riv"]].tolist() == pytest.approx([15, 8**0.5, 256 / 9, 0.6])


@pytest.mark.parametrize("df", [None, 22])
def test_equal_estimates_give_no_nan(df):
    table = fastmc.pool([[0.1, 2]] * 3, [[1, 4]] * 3, df).table
    assert not table.isna().any().any()
    assert table.se.tolist() == pytest.approx([1, 2])


def test_series_are_aligned_by_term():
    estimates = [pd.Series({"a": 1, "b": 10}), pd.Series({"b": 10, "a": 1})]
    table = fastmc.pool(estimates, [pd.Series({"b": 9, "a": 4})] * 2).table
    assert table[["estimate", "se"]].T.to_dict("list") == {"a": [1, 2], "b": [10, 3]}


def test_statsmodels_results_pool_like_our_own_fits():
    imputed = fastmc.mice(fastmc.ampute(sample(200), ["y", "text"], 0.3, seed=1), m=5, seed=1)
    pooled = fastmc.pool(smf.ols("y ~ text + x", completed).fit() for completed in imputed)
    pd.testing.assert_frame_equal(pooled.table, imputed.fit("y ~ text + x").table)
    logits = [smf.mnlogit("k ~ x", d.assign(k=pd.factorize(d.text, True)[0])).fit(disp=0) for d in imputed]
    assert len(fastmc.pool(logits).table) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "at least two"),
        (([1, 2], [1, 2, 3]), "shape"),
        (([1, np.nan], [1, 1]), "finite"),
        (([pd.Series({"a": 1}), pd.Series({"a": 1, "b": 2})],) * 2, "'b'"),
        (([1, 2], [1, -1]), "negative"),
        (([1, 2], [1, 1], 0), "df_complete"),
        (([1, 2],), "variances"),
    ],
)
def test_bad_pooling(arguments, message):
    with pytest.raises(InputError, match=message):
        fastmc.pool(*arguments)


@pytest.mark.parametrize("scale", ["sd", "raw", "score"])
@pytest.mark.parametrize("shape", ["right", "left", "mid", "tail"])
def test_the_rate_holds_for_a_rare_driver(shape, scale):
    holes = fastmc.ampute(sample(100_000), ["y"], 0.3, {"rare": 1}, shape, scale, seed=1)
    print("ampute", holes.y.isna().mean())
    assert holes.y.isna().mean() == pytest.approx(0.3, abs=4 * (0.21 / 100_000) ** 0.5)
    rates = holes.y.isna().groupby(holes.rare).mean()
    assert (rates[1] > rates[0]) == (shape in ("right", "tail"))


def test_a_column_without_a_weight_changes_nothing():
    data = sample(500)
    expected = fastmc.ampute(data[["x", "y"]], "y", 0.3, {"x": 1}, seed=1)
    for weights in ({"x": 1}, {"x": 1, "text": 0}):
        holes = fastmc.ampute(data, "y", 0.3, weights, seed=1)
        assert holes.y.equals(expected.y)
        assert holes.drop(columns="y").equals(data.drop(columns="y"))


def test_types_are_kept_or_made_nullable():
    data = sample(100).assign(flag=True, big=2**62 + 1, small=np.float32(1)).set_axis([0] * 100)
    holes = fastmc.ampute(data, ["flag", "big", "small", "text"], 0.5, seed=1)
    assert holes.dtypes[["flag", "big", "small"]].tolist() == ["boolean", "Int64", "float32"]
    assert holes.text.dtype == data.text.dtype
    assert set(holes.big.dropna()) == {2**62 + 1}
    assert not data.isna().any().any()


def test_patterns():
    patterns = [{"columns": ["x"], "frequency": 3}, {"columns": ["y"], "weights": {"text[b]": 1}}]
    missing = fastmc.ampute(sample(40_000), patterns=patterns, prop=0.4, seed=1).isna()
    assert missing[["x", "y"]].mean().tolist() == pytest.approx([0.3, 0.1], abs=0.01)
    assert not (missing.x & missing.y).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prop": 30}, "0.3 for 30%"),
        ({"weights": {"text": 1}}, "categorical"),
        ({"weights": {"w": 1}}, "'w'"),
    ],
)
def test_bad_amputation(options, message):
    with pytest.raises(InputError, match=message):
        fastmc.ampute(sample(50), "y", **options)


@pytest.mark.parametrize("container", [lambda values: dict(enumerate(values)), set])
def test_keys_are_never_pooled(container):
    estimates, variances = [10.1, 10.3, 9.9], [0.04, 0.05, 0.06]
    for arguments in ((container(estimates), variances), (estimates, container(variances))):
        with pytest.raises(InputError, match="must be a list"):
            fastmc.pool(*arguments)


def test_terms_are_matched_by_label_even_if_those_are_numbers():
    estimates = [{1: 10.0, 0: 1.0}] * 2
    for variances in ([{0: 4, 1: 9}] * 2, pd.DataFrame([[4, 9]] * 2), [[9, 4]] * 2):
        assert fastmc.pool(estimates, variances).table.se.to_dict() == {1: 3, 0: 2}
    with pytest.raises(InputError, match="in every imputation, or in none"):
        fastmc.pool([pd.Series({"b": 1, "a": 2}), [2, 1]], [[1, 1]] * 2)


def test_the_values_of_a_dict_of_columns_are_not_ignored():
    with pytest.raises(InputError, match="not a dict"):
        fastmc.ampute(sample(50), {"x": 0.1, "y": 0.4})
