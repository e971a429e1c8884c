import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fastmc import InputError, summarize
from fastmc.results.measures.slicing import average
from fastmc.results.results import Results
from tests.results.synthetic import make_run, small_results, small_run


def test_summary_is_that_of_the_estimates_against_listwise(tmp_path):
    results = small_results(tmp_path)
    for complete_only in (False, True):
        expected = summarize(results.estimates(), ["n", "mechanism"], "listwise", complete_only)
        pd.testing.assert_frame_equal(results.summary(complete_only=complete_only), expected)
    assert results.summary("mice").query("method == 'mice'").rel_precision.eq(0).all()
    with pytest.raises(InputError, match="unknown method 'em'; choose from: full, listwise, mice, fil"):
        results.summary("em")


def test_the_summary_is_cached_but_safe_to_edit(tmp_path):
    run = small_run(tmp_path)
    results = Results(run)
    first = results.summary()
    bias = first.loc[0, "bias"]
    first.loc[0, "bias"], run.frames = 99, []
    assert results.summary().loc[0, "bias"] == bias


def test_the_record_says_which_truths_are_the_samples_own(tmp_path):
    run = small_run(tmp_path)
    run.record["sample_truth"] = ["x1"]
    summary = Results(run).summary()
    assert summary.coverage.isna().tolist() == (summary.term == "x1").tolist()


def test_estimates_are_plain_text_and_can_be_narrowed(tmp_path):
    estimates = small_results(tmp_path).estimates({"n": [50, "800"], "method": "fil"})
    assert estimates.groupby(["n", "method"]).size().to_dict() == {(50, "fil"): 240, (800, "fil"): 240}
    assert set(estimates.method + "/" + estimates.status) == {"fil/ok", "fil/boundary", "fil/separated"}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"size": 50}, "unknown factor 'size'; choose from: n, mechanism, method, term"),
        ({"n": 51}, "unknown level of n 51; choose from: 50, 200, 800"),
        ("n=50", "where must map factors to levels"),
    ],
)
def test_a_wrong_where_lists_the_choices(tmp_path, where, message):
    with pytest.raises(InputError, match=message):
        small_results(tmp_path).estimates(where)


def test_timings_and_summary_file(tmp_path):
    results = small_results(tmp_path)
    assert results.timings().ms_per_replication[:4].tolist() == pytest.approx([0.1, 0.3, 0.9, 2.7])
    pd.testing.assert_frame_equal(pd.read_csv(results.write_summary()), results.summary())
    assert "6 cells x 40 replications; full, listwise" in repr(results)


def test_a_summary_loads_nothing_heavy(tmp_path):
    script = f"""
import sys
from fastmc.results.report.terminal import print_summary
from tests.results.synthetic import small_results
results = small_results({str(tmp_path)!r})
results.write_summary(), print_summary(results)
assert not {{"scipy", "matplotlib", "jinja2"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=__file__.rpartition("tests")[0])


def test_averages_add_variances_over_cells_and_ses_over_terms():
    summary = pd.DataFrame(
        {"n": [1, 1, 2, 2], "method": "a", "term": ["x", "z"] * 2, "bias": [5.0, 1, -5, np.nan]}
    ).assign(bias_mcse=[0.3, 0.9, 0.4, np.nan])
    by_term = average(summary, "abs_bias", ["term", "method"])
    assert by_term.to_numpy().tolist() == [[5, pytest.approx(0.25), False, False], [1, 0.9, True, True]]
    pooled = average(summary, "bias", ["method"]).iloc[0]
    assert (pooled.mean_value, pooled.mean_mcse) == pytest.approx((1 / 3, np.hypot(0.3 + 0.9, 0.4) / 3))


def test_chance_bias_is_told_from_real_bias(tmp_path):
    run = make_run(tmp_path, {"n": [50], "copy": list(range(100))}, ["full", "listwise"], {"x": 1})
    means = average(Results(run).summary(), "arb", ["method"])
    # The unbiased method's mean lies many of its own SEs from 0; that is what the mark is for.
    assert (means.mean_value > 5 * means.mean_mcse).all()
    assert means.is_noise.tolist() == [True, False]
