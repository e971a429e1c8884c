"""The built-in measures of imputed values, and the fraction of missing information."""

import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy import stats
from sklearn.impute import SimpleImputer

import fastmc
from fastmc.results.report.terminal import print_summary
from tests.studies import assert_same_rows, small

SCORES = ["imputed_rmse", "imputed_misclassified", "imputed_distance"]
MIXED = {
    "n": 60,
    "x": {"dist": "lognormal"},
    "g": {"dist": "categorical", "levels": ["a", "b", "c"]},
    "b": {"dist": "bernoulli", "coef": {"x": 1}, "intercept": -1},
}
BENCHMARK = """
replications = 40
[grid]
p = [2, 4]
[population]
n = 500
x = { dist = "correlated-normal", columns = "$p", correlation = 0.6 }
[[missing]]
type = "cellwise"
prop = 0.2
[methods]
mean = {}
mice = { m = 2 }
"""


def benchmark(methods, population=MIXED, prop=0.2, **more):
    return fastmc.Study(
        population=population, missing={"type": "cellwise", "prop": prop}, methods=methods, **more
    )


def plain(column, measure):
    def function(complete, incomplete, imputed):
        holes = incomplete[column].isna()
        return np.mean([measure(complete[column][holes], one[column][holes]) for one in imputed])

    return function


def total_variation(first, second):
    return (
        first.value_counts(normalize=True).sub(second.value_counts(normalize=True), fill_value=0).abs().sum()
        / 2
    )


def hot_deck(rng, data):
    def filled(series):
        return series.where(series.notna(), rng.choice(series.dropna().to_numpy(), len(series)))

    return [data.apply(filled).sample(frac=1, random_state=rng) for _ in range(2)]


def test_scores_equal_plain_ones():
    references = {
        ("x", "imputed_rmse"): lambda a, b: np.sqrt(((a - b) ** 2).mean()),
        ("x", "imputed_distance"): stats.wasserstein_distance,
        ("g", "imputed_misclassified"): lambda a, b: (a.astype(str) != b.astype(str).loc[a.index]).mean(),
        ("g", "imputed_distance"): total_variation,
        ("b", "imputed_misclassified"): lambda a, b: (a != b.loc[a.index]).mean(),
    }
    own = {f"{column}_{name}": plain(column, measure) for (column, name), measure in references.items()}
    rows = fastmc.run(
        benchmark({"mice": {"m": 3}, "own": hot_deck}, measures=own), replications=4
    ).estimates()
    for column, name in references:
        scored = rows[(rows.term == f"imputed({column})") & (rows.method != "full")]
        assert scored.status.tolist() == ["ok"] * 8
        assert scored[name].tolist() == pytest.approx(scored[f"{column}_{name}"].tolist(), rel=1e-12)


def test_a_benchmark_from_toml_meets_theory(tmp_path):
    (tmp_path / "b.toml").write_text(BENCHMARK)
    results = fastmc.run(tmp_path / "b.toml", tmp_path / "run")
    summary = results.summary()
    assert summary.groupby("p").term.nunique().tolist() == [2, 4]
    assert set(summary.method) == {"mean", "mice"}
    assert (summary.n_ok == 40).all()
    assert summary[["bias", "emp_se", "imputed_misclassified"]].isna().all(axis=None)
    # The mean misses by an SD. A draw misses by the root of twice the variance left, here 0.8 * 0.64 + 0.2.
    for query, rmse in (("method == 'mean'", 1), ("method == 'mice' and p == 2", (2 * 0.712) ** 0.5)):
        rows = summary.query(query)
        assert ((rows.imputed_rmse - rmse).abs() < 4 * rows.imputed_rmse_mcse).all()
    rows = summary.query("method == 'mean'")
    assert ((rows.imputed_distance - (2 / np.pi) ** 0.5).abs() < 4 * rows.imputed_distance_mcse).all()

    print_summary(results, Console(file=(screen := io.StringIO()), width=100))
    heading, first = screen.getvalue().splitlines()[1:3]
    assert heading.split() == ["p", "term", "method", "RMSE", "distance", "ms", "failed"]
    assert f"{summary.imputed_rmse[0]:.2f}"[:3] in first
    assert len(fastmc.replay(tmp_path / "run", {"p": 4}, 3).incomplete.columns) == 4
    again = fastmc.summarize(results.estimates(), by="p")
    pd.testing.assert_frame_equal(again, summary)


def test_the_terminal_keeps_the_number_of_columns_apart_and_names_idle_methods():
    population = {"n": 30, "x": {"dist": "correlated-normal", "columns": "$p", "correlation": 0.5}}
    study = benchmark({"listwise": {}, "mean": {}}, population, grid={"p": [12, 20]})
    print_summary(fastmc.run(study, replications=3), Console(file=(screen := io.StringIO()), width=100))
    lines = screen.getvalue().splitlines()
    assert lines[1] == "No estimates or imputed values came from listwise."
    assert [line.split()[0] for line in lines if "imputed(x1)" in line] == ["12", "20"]


def test_the_report_has_the_scores_beside_time(tmp_path):
    results = fastmc.run(benchmark({"mice": {"m": 2}}, measures=["imputed_rmse"]), tmp_path, replications=3)
    assert "RMSE of imputed values against time" in results.report().read_text("utf-8")
    results.export()
    table = pd.read_csv(tmp_path / "tables" / "imputed.csv")
    assert table.imputed_rmse[0] == pytest.approx(results.summary().imputed_rmse[0])
    assert table.ms_per_replication[0] == pytest.approx(results.timings().ms_per_replication[1])


def test_a_users_imputer_competes_on_the_same_terms():
    population = {"n": 50, "x": {"dist": "correlated-normal", "columns": 3, "correlation": 0.5}}
    methods = {"mean": {}, "sklearn": lambda rng, data: SimpleImputer().fit_transform(data)}
    summary = fastmc.run(benchmark(methods, population), replications=5).summary().set_index("method")
    np.testing.assert_allclose(summary.loc["mean", SCORES], summary.loc["sklearn", SCORES])


def test_scores_change_no_estimate_and_do_not_depend_on_the_schedule(tmp_path):
    scored = small(measures=SCORES)
    rows, without = fastmc.run(scored).estimates(), fastmc.run(small()).estimates()
    assert_same_rows(rows.loc[rows.term != "imputed(y)", without.columns], without)
    fastmc.run(scored, tmp_path, replications=7)
    assert_same_rows(fastmc.run(scored, tmp_path), rows)
    assert fastmc.open_run(tmp_path).extent == "4 cells x 120 replications"


def test_a_benchmark_split_over_runs_merges_into_the_whole(tmp_path):
    study = benchmark(
        {"one": {"method": "mice", "m": 3}, "mice": {"m": 2}},
        prop="$prop",
        grid={"prop": [0.1, 0.3]},
        replications=60,
    )
    fastmc.run(study, tmp_path / "a", methods=["mice"], replications=17, workers=1)
    fastmc.run(study, tmp_path / "b", where={"prop": 0.3}, workers=1)
    fastmc.merge([tmp_path / "a", tmp_path / "b"], tmp_path / "both")
    assert_same_rows(fastmc.run(study, tmp_path / "both", workers=1), fastmc.run(study, workers=2))


def test_failures_and_replications_without_holes_are_counted_apart():
    def fragile(rng, data):
        if rng.random() < 0.3:
            raise ValueError("no luck")
        return data.fillna(0)

    methods = {"fragile": fragile, "dropping": lambda rng, data: data.dropna()}
    study = benchmark(methods, {"n": 10, "x": {"dist": "normal"}}, prop=0.1)
    results = fastmc.run(study, replications=40)
    rows = results.estimates().query("method == 'fragile'")
    (summary,) = results.summary().itertuples()
    raised = rows.message == "ValueError: no luck"
    assert summary.n_error == summary.n_failed == raised.sum() > 0
    assert summary.n_excluded == (~raised & (rows.missing_rate == 0)).sum() > 0
    assert summary.n_ok == summary.n_imputed_rmse == 40 - summary.n_failed - summary.n_excluded


def test_data_whose_rows_cannot_be_matched_get_no_score():
    methods = {"sorting": lambda rng, data: data.fillna(0).sort_values("x", ignore_index=True)}
    with pytest.raises(fastmc.RunError, match="keep their rows and observed values"):
        fastmc.run(benchmark(methods, {"n": 50, "x": {"dist": "normal"}}), replications=3)


def test_mistakes():
    with pytest.raises(fastmc.InputError, match=r"unknown built-in measure 'rmse'.*imputed_rmse"):
        small(measures=["rmse"])
    with pytest.raises(fastmc.InputError, match="needs an analysis, or else missing values"):
        fastmc.Study(population=MIXED, methods={})
    with pytest.raises(fastmc.InputError, match="needs an analysis"):
        fastmc.run(benchmark({}), target_mcse=0.1)


def test_the_missing_information_of_an_unrelated_column_is_its_share_of_holes():
    population = {"n": 1000, "x": {"dist": "normal"}, "y": {"dist": "normal"}}
    methods = {"listwise": {}, "mice": {"m": 100, "imputers": {"y": "norm"}}}
    changes = {"grid": {}, "population": population, "missing": {"columns": ["y"], "prop": 0.3}}
    results = fastmc.run(small(**changes, methods=methods), replications=30)
    summary = results.summary().set_index("method")
    print_summary(results, Console(file=(screen := io.StringIO()), width=120))
    assert screen.getvalue().splitlines()[1].split()[-2:] == ["fmi", "failed"]
    assert summary.fmi[["full", "listwise"]].isna().all()
    assert ((summary.fmi["mice"] - 0.3).abs() < 4 * summary.fmi_mcse["mice"]).all()


def test_a_factor_may_be_called_fmi(tmp_path):
    study = small(grid={"fmi": [0.1, 0.2], "n": [40]}, missing={"columns": ["y"], "prop": "$fmi"})
    fastmc.run(study, tmp_path, replications=3)
    assert fastmc.open_run(tmp_path).summary().fmi.unique().tolist() == [0.1, 0.2]


def test_a_population_with_its_own_seed_is_refused_and_a_fixed_table_is_reported():
    def seeded(rng):
        return pd.DataFrame(np.random.default_rng(1).normal(size=(30, 2)), columns=["x", "y"])

    table = seeded(None)
    for function in (
        seeded,
        lambda rng: seeded(rng).abs(),
        lambda rng: table.sample(20, random_state=1),
        lambda rng: {"x": np.random.Generator(np.random.PCG64(1)).normal(size=30)},
        lambda rng: {"x": stats.norm.rvs(size=30, random_state=7)},
    ):
        with pytest.raises(fastmc.InputError, match="a seed of its own"):
            benchmark({}, function)
    notes = fastmc.run(benchmark({"mean": {}}, lambda rng: table), replications=5).notes()
    assert notes.note.str.contains("same table every time").tolist() == [True, True]
    assert notes.replications.tolist() == [5, 5]
    text = table.to_csv(index=False)
    for function in (lambda rng: table.copy(), lambda rng: pd.read_csv(io.StringIO(text)).sort_values("x")):
        assert benchmark({}, function).scenario({}).population.notes
    resampled = benchmark({"mean": {}}, lambda rng: table.sample(20, random_state=rng))
    assert fastmc.run(resampled, replications=2).notes().empty
