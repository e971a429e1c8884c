import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc import InputError


def regression(n=300, seed=0, missing=0.3):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
    data["y"] = (data.x + rng.normal(size=n)).mask(rng.random(n) < missing)
    return data


def every_type(n=120):
    rng = np.random.default_rng(1)
    pick = lambda *values: [values[i] for i in rng.integers(len(values), size=n)]  # noqa: E731
    columns = {
        "float": pd.Series(rng.normal(size=n)),
        "float32": pd.Series(rng.normal(size=n), dtype="float32"),
        "Float64": pd.Series(rng.normal(size=n), dtype="Float64"),
        "huge": pd.Series(2**60 + rng.integers(10**6, size=n), dtype="Int64"),
        7: pd.Series(rng.integers(5, size=n), dtype="UInt8"),
        ("a", 1): pd.Series(pick(True, False), dtype="boolean"),
        "object bools": pd.Series(pick(True, False), dtype=object),
        "object text": pd.Series(pick("u", "v", 3), dtype=object),
        "decimal": pd.Series(pick(*map(decimal.Decimal, ("0.1", "2.5", "7"))), dtype=object),
        "ordered": pd.Series(
            pd.Categorical(pick("low", "high", "mid"), ["low", "none", "mid", "high"], True)
        ),
        "text": pd.Series(pick("a", "b", "$c$"), dtype="str"),
        "one level": pd.Series(pick("only"), dtype="str"),
        "arrow": pd.Series(rng.integers(9, size=n), dtype="int64[pyarrow]"),
    }
    data = pd.DataFrame({name: series.mask(rng.random(n) < 0.15) for name, series in columns.items()})
    data["int64"], data["bool"] = 2**62 + rng.integers(10**9, size=n), pick(True, False)
    data["id"], data["day"] = [f"p{i}" for i in range(n)], pd.date_range("2020-01-01", periods=n, tz="UTC")
    return data


@pytest.mark.parametrize(
    "index", [pd.Index([5] * 120), pd.MultiIndex.from_product([["b", "a"], range(60)], names=["g", "t"])]
)
def test_everything_observed_comes_back_untouched(index):
    data = every_type().set_axis(index)
    before = data.copy()
    imputed = fastmc.mice(data, m=2, seed=1)
    pd.testing.assert_frame_equal(data, before)
    for completed in imputed:
        assert not completed.isna().any().any()
        assert completed.index.identical(index)
        pd.testing.assert_series_equal(completed.dtypes, data.dtypes)
        for (name, given), (_, result) in zip(data.items(), completed.items(), strict=True):
            seen = given.notna().to_numpy()
            assert list(result[seen]) == list(given[seen]), name
            assert set(result) == set(given[seen]), name
    assert [imputed.methods[n] for n in ("huge", "object bools", "text")] == ["lrd", "logreg", "polyreg"]


def test_later_edits_change_nothing():
    values = regression().to_numpy().copy()
    imputed = fastmc.mice(pd.DataFrame(values, copy=False), m=2, seed=1)
    expected = imputed.complete(0).copy()
    values[:] = 0
    mine = imputed.complete(0)
    mine.iloc[:] = 1.0
    pd.testing.assert_frame_equal(imputed.complete(0), expected)


def test_results_depend_on_the_seed_alone():
    data = regression(20_000)
    data.loc[:999, "x"] = np.nan
    first = fastmc.mice(data, m=4, workers=1)
    pd.testing.assert_frame_equal(first.long(), fastmc.mice(data, m=4, workers=3, seed=first.seed).long())
    assert not first.complete(0).equals(first.complete(1))
    assert not first.complete(0).equals(fastmc.mice(data, m=4, seed=first.seed + 1).complete(0))


def test_pmm_with_tied_predictions_is_precise_and_covers():
    rng, rows = np.random.default_rng(2), []
    for seed in range(1500):  # the coverage's Monte Carlo SE is 0.006
        g = rng.integers(2, size=1000)
        data = pd.DataFrame(
            {"g": g, "y": np.where(rng.random(1000) < 0.5, np.nan, g + rng.normal(size=1000))}
        )
        rows.append(fastmc.mice(data, seed=seed, workers=1).fit("y ~ g").table.loc["g"])
    slopes = pd.DataFrame(rows)
    print("tied", slopes.estimate.std(), ((slopes.lower < 1) & (slopes.upper > 1)).mean())
    assert slopes.estimate.std() <= 0.10
    assert 0.93 <= ((slopes.lower < 1) & (slopes.upper > 1)).mean() <= 0.97


@pytest.mark.parametrize("noise", [0.1, 0.001])
def test_a_strong_predictor_stays_in_the_model(noise):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=5000)})
    data["y"] = data.x + noise * rng.normal(size=5000)
    holes = fastmc.ampute(data, "y", 0.5, {"x": 2}, seed=1)
    imputed = fastmc.mice(holes, methods={"y": "norm"}, seed=1)
    error = imputed.fit("y ~ 1").table.estimate.iloc[0] - data.y.mean()
    print("strong", error, holes.y.mean() - data.y.mean())
    assert abs(error) < 4 * noise / np.sqrt(2500)
    assert imputed.notes == []


@pytest.mark.parametrize("method", ["pmm", "norm"])
@pytest.mark.parametrize(("column", "unit", "origin"), [("y", 1e-6, 0), ("x", 1e-6, 0), ("x", 1e3, 1.7e9)])
def test_units_do_not_matter(method, column, unit, origin):
    data = regression()
    data.loc[:30, "z"] = np.nan
    rescaled = data.assign(**{column: data[column] * unit + origin})
    plain, other = (fastmc.mice(d, m=2, methods={"y": method}, seed=1).complete(1) for d in (data, rescaled))
    other[column] = (other[column] - origin) / unit
    print("units", (other - plain).abs().max().max())
    np.testing.assert_allclose(other, plain, atol=1e-7)


@pytest.mark.parametrize("binary", [False, True])
def test_redundant_predictors_are_reported(binary):
    data = regression(2000).assign(copy=lambda d: d.x, same=3.0)
    if binary:
        data["y"] = (data.y > 0).astype(float).where(data.y.notna())
    imputed = fastmc.mice(data, seed=1)
    assert "'same'" in repr(imputed)
    assert "'copy'" in repr(imputed)
    slope, expected = imputed.fit("y ~ x").table.loc["x"], fastmc.fit("y ~ x", data).table.loc["x"]
    assert slope.estimate == pytest.approx(expected.estimate, abs=expected.se)


def test_more_columns_than_rows():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(20, 40))).mask(rng.random((20, 40)) < 0.1)
    imputed = fastmc.mice(data, m=2, seed=1)
    assert np.isfinite(imputed.complete(1)).all().all()
    assert "ridge" in repr(imputed)
    assert set(imputed.methods.values()) == {"lrd"}


def test_fewer_observed_values_than_donors():
    data = pd.DataFrame({"x": np.arange(30.0), "y": [1.5, 2.5, 3.5, 4.5] + [np.nan] * 26})
    assert set(fastmc.mice(data, donors=5, seed=1).long().y.dropna()) == {1.5, 2.5, 3.5, 4.5}


@pytest.mark.parametrize("labels", [(0.0, 1.0), ("no", "yes")])
def test_perfect_prediction(labels):
    y = [labels[0]] * 100 + [None] * 100 + list(labels) * 50
    long = fastmc.mice(pd.DataFrame({"x": [0] * 200 + [1] * 100, "y": y}), m=100, seed=1).long()
    share = (long.y[(long[".imp"] > 0) & long[".id"].between(101, 200)] == labels[0]).mean()
    print("perfect", share)
    assert share > 0.97


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([np.nan] * 300, "no observed value"),
        ([None] * 300, "no observed value"),
        (pd.Categorical([None] * 300, ["a", "b"]), "no observed value"),
        ([np.inf, *range(299)], "infinite"),
        ([1e200, *range(299)], "beyond"),
        ([2.0] + [np.nan] * 299, "too few"),
        (["oops", *np.linspace(0, 1, 299)], "'oops'"),
        ([None] + [f"g{i % 99}" for i in range(299)], None),
    ],
)
def test_a_column_that_cannot_be_imputed_is_named(bad, message):
    data = regression().assign(bad=bad, **({} if message else {"g": list("abcdefghijkl") * 25}))
    with pytest.raises(InputError, match=f"'bad'.*{message or 'limit'}"):
        fastmc.mice(data)
    assert fastmc.mice(data, m=1, carry="bad").complete().bad.equals(data.bad)


def test_identifiers_and_unrelated_dates_predict_nothing():
    data, days = regression(), pd.date_range("2020-01-01", periods=30).repeat(10)
    extras = {
        "name": [f"p{i}" for i in range(300)],
        "row": np.arange(300),
        "patient_id": np.random.default_rng(0).permutation(9000)[:300],
        "day": days,
        "iso": days[np.random.default_rng(1).permutation(300)].strftime("%Y-%m-%d"),
        "british": days[np.random.default_rng(2).permutation(300)].strftime("%d/%m/%Y"),
        "objects": [datetime.date(2020, 1, 1 + i % 20) for i in range(300)],
        "lists": [[i] for i in range(300)],
    }
    imputed = fastmc.mice(data.assign(**extras), m=2, seed=1)
    assert imputed.complete(1).y.equals(fastmc.mice(data, m=2, seed=1).complete(1).y)
    assert len(imputed.notes) == len(extras)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([None, *(f"p{i}" for i in range(299))], "identifier"),
        ([pd.NaT, *pd.date_range("2020", periods=299)], "date"),
    ],
)
def test_text_and_dates_with_holes_are_carried_and_named(values, reason):
    data = regression().assign(other=values)
    imputed = fastmc.mice(data, m=1, seed=1)
    assert imputed.complete().other.equals(data.other)
    assert any("'other'" in note and reason in note for note in imputed.notes)


def test_all_refusals_come_in_one_message():
    data = regression().assign(a=[np.inf, *range(299)], b=np.nan, c=["oops", *np.linspace(0, 1, 299)])
    with pytest.raises(InputError) as refusal:
        fastmc.mice(data)
    assert all(f"'{name}'" in str(refusal.value) for name in "abc")


def test_a_dose_that_counts_the_rows_is_a_predictor():
    data = regression().assign(dose=np.arange(300), y=lambda d: d.y + d.dose / 10)
    assert fastmc.mice(data, seed=1).fit("y ~ dose").table.estimate["dose"] == pytest.approx(0.1, abs=0.004)


def test_dates_are_imputed_when_asked():
    data = regression().assign(day=lambda d: pd.Timestamp("2020") + pd.to_timedelta(d.y * 30, unit="D"))
    completed = fastmc.mice(data.drop(columns="y"), m=1, use="day", seed=1).complete()
    assert set(completed.day) == set(data.day.dropna())
    assert completed.day.astype("int64")[data.day.isna()].corr(data.x) > 0.3


def test_norm_rounds_into_an_integer_column_and_delta_shifts_it_in_full():
    data = regression(2000).assign(y=lambda d: (10 * d.y).round().astype("Int64"))
    plain, shifted = (fastmc.mice(data, m=2, delta={"y": delta}, seed=1) for delta in (0, 100))
    assert (shifted.complete().y - plain.complete().y).equals(100 * data.y.isna().astype("Int64"))
    assert "rounded" in repr(shifted)
    with pytest.raises(InputError, match="do not fit"):
        fastmc.mice(data.assign(y=data.y.abs().astype("UInt8")), methods={"y": "norm"}, seed=1)


def test_numbers_as_labels_and_labels_as_numbers():
    data = regression(1000)
    data["code"] = pd.cut(data.y, [-9, -1, 1, 9], labels=[30, 10, 20]).astype(float)
    data["grade"] = pd.cut(data.pop("y").sample(frac=1, random_state=1).to_numpy(), 4, labels=list("dcba"))
    imputed = fastmc.mice(data, m=3, categorical="code", methods={"grade": "pmm"}, seed=1)
    assert imputed.methods == {"code": "polyreg", "grade": "pmm"}
    each = [fastmc.fit("x ~ C(code) + grade", completed).table.estimate for completed in imputed]
    np.testing.assert_allclose(imputed.fit("x ~ C(code) + grade").table.estimate, np.mean(each, axis=0))


def test_predictors_are_obeyed_and_what_they_omit_is_said():
    imputed = fastmc.mice(regression(4000, missing=0.5), predictors={"y": ["z"]}, seed=1)
    fit = imputed.fit("y ~ x + z")
    assert fit.table.estimate["x"] == pytest.approx(0.5, abs=0.07)
    assert fit.notes == ["the imputation model lacks 'x': such estimates are pulled toward zero"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 0}, "m must"),
        ({"iterations": 0}, "iterations"),
        ({"methods": {"w": "pmm"}}, "unknown column 'w'"),
        ({"methods": {"y": "forest"}}, "unknown imputer"),
        ({"methods": {"y": "logreg"}}, "logreg cannot"),
        ({"methods": ["pmm"]}, "dict"),
        ({"predictors": {"y": ["w"]}}, "unknown column 'w'"),
        ({"delta": {"x": 1}}, "no missing values"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        fastmc.mice(regression(), **options)


def test_complete_data_and_a_single_imputation():
    data = regression(missing=0)
    assert fastmc.mice(data).complete(19).equals(data)
    with pytest.raises(InputError, match="two imputations"):
        fastmc.mice(regression(), m=1).fit("y ~ x")
    with pytest.raises(InputError, match="from 0 to 1"):
        fastmc.mice(data, m=2).complete(2)


def test_diagnostics():
    data = regression(2000).rename(columns={"z": "$\\bad$"}).assign(g=["a", "b", "b", None] * 500)
    imputed = fastmc.mice(data, m=10, iterations=40, seed=1)
    pattern = imputed.pattern()
    assert pattern.index[0] == len(data.dropna())
    assert (pattern.index @ pattern.to_numpy(int)).tolist() == data.isna().sum().tolist()
    last = imputed.traces().query("column == 'y' and chain == 3 and iteration == 40")
    assert last["mean"].item() == pytest.approx(imputed.complete(3).y[data.y.isna()].mean())
    assert (imputed.rhat() < 1.1).all().all()
    assert imputed.compare().loc["g", "share b"].tolist() == pytest.approx([2 / 3, 2 / 3], abs=0.03)
    for figure in (imputed.plot_pattern(), imputed.plot_traces(), imputed.plot_imputed()):
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_column_that_a_group_was_never_asked_is_filled_even_with_a_formula():
    rng = np.random.default_rng(1)
    x, a, noise = rng.normal(size=(3, 600))
    table = pd.DataFrame({"sex": ["f", "m"] * 300, "x": x, "a": a, "y": x + a + noise})
    table = table.assign(a=table.a.where(table.sex == "f")[60:], y=table.y.mask(rng.random(600) < 0.3))
    assert fastmc.mice(table, 2, formula="y ~ x", seed=1).complete().notna().all(axis=None)
