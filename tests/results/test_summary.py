import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fastmc import InputError, summarize
from fastmc.core.measure_names import MEASURES
from fastmc.results.results import Results
from tests.reference.measures import interval_measures, point_measures, precision_gain, se_measures
from tests.results.synthetic import make_run, small_run

DATA = Path(__file__).parents[1] / "data"
SPREADS = ("emp_se", "rel_error", "rel_precision")
RSIMSUM_NAMES = {
    "nsim": "n_ok",
    "thetamean": "mean_estimate",
    "bias": "bias",
    "rbias": "rel_bias",
    "empse": "emp_se",
    "mse": "mse",
    "relprec": "rel_precision",
    "modelse": "model_se",
    "relerror": "rel_error",
    "cover": "coverage",
    "becover": "be_coverage",
    "power": "power",
}


def table(estimate, **columns):
    defaults = {"method": "a", "replication": range(len(estimate)), "term": "x", "se": 1.0, "truth": 1.0}
    return pd.DataFrame(defaults | {"estimate": estimate} | columns)


def only_row(estimates, **options):
    (row,) = summarize(estimates, **options).itertuples()
    return row


@pytest.mark.parametrize("method", ["a", "b"])
def test_agrees_with_rsimsum(method):
    estimates = pd.read_csv(DATA / "estimates.csv").assign(term="x", truth=0.5)
    row = summarize(estimates, reference="a").set_index("method").loc[method]
    expected = json.loads((DATA / "expected.json").read_text())["estimates.csv"][method]
    # rsimsum's test is normal whatever the df, and its SEs of spreads assume normal estimates.
    normal = summarize(estimates.drop(columns="df")).set_index("method").loc[method]
    row[["power", "power_mcse"]] = normal[["power", "power_mcse"]]
    for theirs, ours in RSIMSUM_NAMES.items():
        assert row[ours] == pytest.approx(expected[theirs]["value"], abs=1e-8), ours
        if expected[theirs]["mcse"] is not None and ours not in SPREADS:
            assert row[f"{ours}_mcse"] == pytest.approx(expected[theirs]["mcse"], abs=1e-8), ours
    assert row["median_bias"] == pytest.approx(expected["thetamedian"]["value"] - 0.5, abs=1e-8)


def test_agrees_with_plain_formulas_on_shuffled_rows_with_failures_and_gaps(tmp_path):
    rows = pd.concat(small_run(tmp_path, failing=0.15).frames, ignore_index=True)
    rows = rows.sample(frac=0.9, random_state=0)
    rows.loc[rows.index[::11], ["se", "lower", "upper"]] = np.nan
    rows.loc[rows.status == "separated", "estimate"] = 30.0
    summary = summarize(rows, by=["n", "mechanism"], reference="listwise")
    assert len(summary) == 6 * 4 * 3
    for row in summary.query("term != 'Intercept' and method != 'listwise'").to_dict("records"):
        cell = rows[(rows.n == row["n"]) & (rows.mechanism == row["mechanism"]) & (rows.term == row["term"])]
        good = cell[cell.status != "separated"].set_index("replication")
        own, reference = good[good.method == row["method"]], good[good.method == "listwise"]
        with_se, truth = own.dropna(subset="se"), own.truth.iloc[0]
        expected = (
            point_measures(own.estimate.tolist(), truth)
            | se_measures(own.estimate.to_dict(), with_se.se.to_dict())
            | interval_measures(own.estimate.tolist(), with_se[["lower", "upper"]].to_numpy().tolist(), truth)
            | {"rel_precision": precision_gain(own.estimate.to_dict(), reference.estimate.to_dict())}
        )
        assert set(expected) == set(MEASURES)
        for name, (value, mcse) in expected.items():
            assert row[name] == pytest.approx(value, abs=1e-10), name
            assert mcse is None or row[f"{name}_mcse"] == pytest.approx(mcse, abs=1e-10), name
        assert (row["n_ok"], row["n_se"], row["n_interval"]) == (len(own), len(with_se), len(with_se))
        assert row["n_paired"] == len(own.index.intersection(reference.index))
        assert row["n_boundary"] == (own.status == "boundary").sum()
        assert row["n_failed"] == row["n_separated"] == (cell.method == row["method"]).sum() - len(own)


def test_mcses_match_the_spread_over_repeated_studies():
    studies, replications = 600, 400
    rng = np.random.default_rng(0)
    truth = rng.normal(2, 0.3, studies * replications)
    estimates = table(1.3 * truth + rng.normal(0, 0.2, len(truth)), truth=truth)
    summary = summarize(estimates.assign(study=estimates.replication // replications), by="study")
    for name in ("bias", "median_bias", "rel_bias", "mare", "emp_se", "rmse"):
        # An SD from 600 studies is itself uncertain by 2.9%; allow four times that.
        assert summary[f"{name}_mcse"].mean() == pytest.approx(summary[name].std(), rel=0.12), name


def test_intervals_come_from_limits_then_df_then_the_normal():
    limits = {"lower": [-1, np.nan, np.nan, np.nan], "upper": [2, np.nan, np.nan, np.nan]}
    row = only_row(table([0.0] * 4, df=[3, 3, np.nan, np.inf], **limits), level=0.9)
    assert row.width == pytest.approx((3 + 2 * stats.t.ppf(0.95, 3) + 4 * stats.norm.ppf(0.95)) / 4)


def test_power_uses_the_limits_where_there_are_any():
    assert only_row(table([2.5, 2.5], df=3, lower=[-0.7, 0.1], upper=5.7)).power == 0.5


def test_power_is_that_of_the_t_test():
    assert only_row(table([3.2, 3.1, -3.2, 1.9], df=3)).power == 0.5  # the critical value is 3.18
    assert only_row(table([2.0, 1.9])).power == 0.5


ERRORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-1, 1, size),
    "skewed": lambda rng, size: rng.exponential(size=size),
    "outliers": lambda rng, size: rng.normal(size=size) * np.where(rng.random(size) < 0.05, 6, 1),
}


@pytest.mark.parametrize("errors", ERRORS)
def test_mcses_of_spreads_hold_for_any_tails(errors):
    studies, replications = 400, 1000
    rng, size = np.random.default_rng(0), studies * replications
    own = ERRORS[errors](rng, size)
    # Wild estimates come with large SEs, as they do near separation.
    first = table(own, se=np.sqrt(0.5 + own**2 / 2))
    estimates = pd.concat([first, table(own + ERRORS[errors](rng, size), method="b")])
    summary = summarize(estimates.assign(study=estimates.replication // replications), "study", "b")
    summary = summary[summary.method == "a"]
    for name in SPREADS:
        # An SD from 400 studies is itself uncertain by 3.5%; allow four times that.
        assert summary[f"{name}_mcse"].mean() == pytest.approx(summary[name].std(), rel=0.14), name


@pytest.mark.parametrize("complete_only", [False, True])
def test_a_cell_in_pieces_has_the_same_summary(complete_only, tmp_path, monkeypatch):
    rows = small_run(tmp_path, failing=0.15).frames[0].query("method != 'full' or term != 'Intercept'")
    rows = rows.sort_values("term", kind="stable", ascending=False)
    whole = summarize(rows, reference="mice", complete_only=complete_only)
    monkeypatch.setattr("fastmc.results.measures.replications._ROWS_AT_ONCE", 10)
    monkeypatch.setattr("fastmc.results.measures.summary._VALUES_AT_ONCE", 10)
    pd.testing.assert_frame_equal(summarize(rows, reference="mice", complete_only=complete_only), whole)


def test_the_summary_of_a_large_cell_takes_less_memory_than_its_rows(tmp_path):
    run = make_run(tmp_path, {}, list("abcd"), dict.fromkeys("uvwxyz", 1.0), replications=100_000)
    tracemalloc.start()
    try:
        summary = Results(run).summary()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (summary.n_ok + summary.n_failed).tolist() == [100_000] * 24
    assert peak < run.frames[0].memory_usage().sum() / 2


def test_relative_measures_are_empty_for_a_truth_of_zero():
    row = only_row(table([1.0, 2.0, 6.0], truth=0.0))
    assert (row.bias, row.median_bias) == (3, 2)
    assert np.isnan([row.rel_bias, row.rel_bias_mcse, row.arb, row.arb_mcse, row.mare, row.mare_mcse]).all()


def test_a_varying_truth_is_the_samples_own():
    estimates = table([11.0, 22.0, 33.0], truth=[10.0, 20.0, 30.0])
    row = only_row(estimates)
    assert (row.bias, row.bias_mcse, row.mse) == pytest.approx((2, 1 / np.sqrt(3), 14 / 3))
    assert (row.emp_se, row.rel_bias) == pytest.approx((11, 0.1))
    assert np.isnan([row.coverage, row.coverage_mcse]).all()
    assert only_row(estimates, sample_truth=[]).coverage == pytest.approx(1 / 3)
    assert only_row(table([1.0, 1.0], truth=[0.3, 0.1 + 0.2])).coverage == 1


def test_replications_without_a_truth_count_only_where_none_is_needed():
    row = only_row(table([2.0, 4.0, 9.0], truth=[1, 1, np.nan]))
    assert (row.n_ok, row.n_truth, row.bias, row.mean_estimate, row.coverage) == (3, 2, 2, 5, 0.5)


@pytest.mark.filterwarnings("error")
def test_a_method_that_always_failed_keeps_its_row():
    row = summarize(table([1.0] * 3, status=["singular", "error", "error"]), reference="a").iloc[0]
    assert row[["n_ok", "n_failed", "n_singular", "n_error", "truth"]].tolist() == [0, 3, 1, 2, 1]
    assert row[[*MEASURES, *(f"{name}_mcse" for name in MEASURES)]].isna().all()


@pytest.mark.filterwarnings("error")
def test_one_replication_has_no_monte_carlo_se():
    row = summarize(table([1.5]), reference="a").iloc[0]
    assert row[["bias", "median_bias", "coverage"]].tolist() == [0.5, 0.5, 1]
    assert row[["emp_se", *(f"{name}_mcse" for name in MEASURES)]].isna().all()


def test_a_constant_estimate_has_no_spread():
    row = only_row(table([0.1] * 7), reference="a")
    assert row.emp_se == 0
    assert np.isnan([row.rel_error, row.rel_precision]).all()


def test_without_status_a_row_must_be_finite():
    row = only_row(table([1.0, 3.0, np.inf, np.nan, 50.0], se=[1, 1, 1, 1, np.nan]))
    assert (row.n_ok, row.n_failed, row.n_not_finite, row.bias) == (2, 3, 3, 1)
    point_estimator = only_row(table([1.0, 3.0], se=np.nan))
    assert (point_estimator.n_ok, point_estimator.n_se, point_estimator.bias) == (2, 0, 1)


def test_complete_only_keeps_the_replications_that_every_method_has():
    first = table([1.0, 2.0, 4.0, 8.0], status="ok")
    second = table([0.0, 3.0, 5.0], method="b", status=["separated", "boundary", "ok"])
    own_term = table([1.0, 1.0, 1.0, 5.0], method="b", term="rho", status="ok")
    summary = summarize(pd.concat([first, second, own_term]), complete_only=True)
    assert summary[["method", "term", "n_ok", "n_failed", "n_excluded", "bias"]].to_numpy().tolist() == [
        ["a", "x", 2, 0, 2, 2],
        ["b", "x", 2, 1, 0, 3],
        ["b", "rho", 4, 0, 0, 1],
    ]


def test_empty_factor_levels_and_factors_named_like_measures():
    estimates = table([1.0, 3.0, 5.0, 7.0], replication=[0, 1, 0, 1], power=[np.nan, np.nan, 0.8, 0.8])
    summary = summarize(estimates, by=["power", "truth"])
    np.testing.assert_array_equal(
        summary[["power_level", "truth_level", "bias"]], [[np.nan, 1, 1], [0.8, 1, 5]]
    )


@pytest.mark.parametrize(
    ("estimates", "options", "message"),
    [
        (
            table([1.0, 2.0], replication=0, n=[5, 6]),
            {},
            r"factor column in `by` \(these rows differ in: n\)",
        ),
        (table([1.0]).drop(columns="se"), {}, "lack the column se"),
        (table([1.0], status="fine"), {}, "unknown status 'fine'; choose from: ok, boundary"),
        (table([1.0], status=None), {}, "'status' has empty values"),
        (table([1.0], n=5), {"by": ["m"]}, "unknown factor column 'm'; choose from: truth, n"),
        (table([1.0]), {"reference": "b"}, "unknown method 'b'; choose from: a"),
        (table([1.0]), {"sample_truth": "y"}, "unknown term 'y'"),
        (table([1.0]), {"level": 95}, "between 0 and 1"),
        (table(["one"]), {}, "'estimate' must hold numbers"),
        (table([1.0], se=-1), {}, "negative se"),
        (table([1.0], lower=0), {}, "both of the columns"),
        (table([1.0], lower=2, upper=0), {}, "lower above upper"),
        (table([]), {}, "no rows"),
        ("estimates.csv", {}, "must be a pandas DataFrame"),
    ],
)
def test_mistakes_are_named(estimates, options, message):
    with pytest.raises(InputError, match=message):
        summarize(estimates, **options)
