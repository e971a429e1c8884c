"""Generated data follow their description, and the true values follow from it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastmc
from tests.studies import first_replication, one_cell

N = 100_000
ERROR = 4.5 / np.sqrt(N)  # of a mean with SD 1


def generate(folder, **columns):
    return first_replication(one_cell({"n": N, **columns}), folder).complete


@pytest.mark.parametrize(
    ("column", "law"),
    [
        ({"dist": "normal", "mean": 3, "sd": 2}, stats.norm(3, 2)),
        ({"dist": "normal", "sd": "sqrt(0.5)"}, stats.norm(0, 0.5**0.5)),
        ({"dist": "truncated-normal", "mean": 1, "sd": 2, "low": 0}, stats.truncnorm(-0.5, np.inf, 1, 2)),
        ({"dist": "skewed", "mean": 1, "sd": 3, "skewness": 1.5}, stats.pearson3(1.5, 1, 3)),
        ({"dist": "skewed", "skewness": -1}, stats.pearson3(-1)),
        ({"dist": "lognormal", "mean": 1, "sd": 0.5}, stats.lognorm(0.5, scale=np.e)),
        ({"dist": "uniform", "low": -1, "high": 4}, stats.uniform(-1, 5)),
    ],
)
def test_continuous_columns(column, law, tmp_path):
    assert stats.kstest(generate(tmp_path, y=column)["y"], law.cdf).pvalue > 1e-4


def test_discrete_columns(tmp_path):
    data = generate(
        tmp_path,
        g={"dist": "categorical", "levels": ["b", "a", "c"], "p": [0.2, 0.3, 0.5]},
        logit={"dist": "bernoulli", "p": 0.1},
        probit={"dist": "bernoulli", "p": 0.8, "link": "probit"},
        y={"dist": "poisson", "intercept": 0.5, "coef": {"g[a]": -1}},
    )
    assert data["g"].value_counts(normalize=True)[["b", "a", "c"]].to_numpy() == pytest.approx(
        [0.2, 0.3, 0.5], abs=ERROR / 2
    )
    assert data[["logit", "probit"]].mean().to_numpy() == pytest.approx([0.1, 0.8], abs=ERROR / 2)
    moments = data.groupby("g")["y"].agg(["mean", "var"])
    assert moments["mean"].to_numpy() == pytest.approx(np.exp([0.5, -0.5, 0.5]), abs=3 * ERROR)
    assert moments["var"].to_numpy() == pytest.approx(np.exp([0.5, -0.5, 0.5]), abs=6 * ERROR)


def test_correlated_normals(tmp_path):
    matrix = [[1, 0.5, -0.2], [0.5, 1, 0], [-0.2, 0, 1]]
    block = {"dist": "correlated-normal", "columns": ["a", "b", "y"], "correlation": matrix}
    data = generate(tmp_path, block={**block, "mean": [1, 2, 3], "sd": 2})
    assert data.corr().to_numpy() == pytest.approx(np.array(matrix), abs=ERROR)
    assert data.mean().to_numpy() == pytest.approx([1, 2, 3], abs=2 * ERROR)
    assert data.std().to_numpy() == pytest.approx(2, abs=2 * ERROR)


def test_strata_are_exact_and_the_sd_may_follow_the_mean(tmp_path):
    strata = {"dist": "strata", "levels": [4, 1], "counts": [60_000, 40_000]}
    data = generate(tmp_path, s=strata, y={"dist": "normal", "coef": {"s": 2}, "sd": "mean / 4"})
    groups = data.groupby("s")["y"]
    assert groups.size().to_dict() == {1: 40_000, 4: 60_000}
    assert groups.std().to_numpy() == pytest.approx([0.5, 2], rel=2 * ERROR)


@pytest.mark.parametrize(
    ("family", "outcome"),
    [
        ("gaussian", {"dist": "normal"}),
        ("logit", {"dist": "bernoulli"}),
        ("probit", {"dist": "bernoulli", "link": "probit"}),
    ],
)
def test_outcome_models_with_interactions_and_squares(family, outcome):
    population = {
        "n": N,
        "x": {"dist": "normal"},
        "g": {"dist": "categorical", "levels": ["a", "b", "c"]},
        "y": {**outcome, "intercept": 0.3, "coef": {"x": 0.5, "x^2": -0.2, "g[c]": 1, "g[b]:x": 0.4}},
        "later": {"dist": "normal", "coef": {"x": 1}},
    }
    study = one_cell(population, analysis={"formula": "y ~ x * g + I(x**2) + later", "family": family})
    rows = fastmc.run(study, replications=1).estimates().set_index("term")
    truth = {"Intercept": 0.3, "x": 0.5, "I(x**2)": -0.2, "g[T.c]": 1, "x:g[T.b]": 0.4}
    assert rows["truth"].to_dict() == {"g[T.b]": 0, "x:g[T.c]": 0, "later": 0, **truth}
    assert ((rows["estimate"] - rows["truth"]).abs() < 4 * rows["se"]).all()


CHAIN = {
    "n": 50,
    "x": {"dist": "uniform", "low": 0, "high": 4},
    "y": {"dist": "normal", "intercept": 1, "coef": {"x": 3}},
    "effect": {"dist": "normal", "coef": {"y": 1}},
}


def truth_of(analysis, population=CHAIN, **more):
    return (
        fastmc.run(one_cell(population, analysis=analysis, **more), replications=1)
        .estimates()["truth"]
        .to_list()
    )


def test_a_mean_follows_through_linear_models():
    assert truth_of({"formula": "effect ~ 1"}) == [7]


@pytest.mark.parametrize("formula", ["y ~ x + effect", "y ~ x - 1", "y ~ I(x^2)", "log(x) ~ 1"])
def test_no_truth_is_guessed_for_another_model(formula):
    with pytest.raises(fastmc.InputError, match="do not follow from the population"):
        truth_of({"formula": formula})


def test_large_sample_truth():
    # Given x, y and effect have covariance [[1, 1], [1, 2]], so y takes half of effect.
    truth = truth_of({"formula": "y ~ x + effect", "truth": "large-sample"})
    assert truth == pytest.approx([0.5, 1.5, 0.5], abs=2e-3)


def test_resampled_rows_have_the_whole_file_as_truth(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"x": rng.normal(size=30), "g": ["u", "v"] * 15, "y": rng.exponential(size=30)}
    ).round(3)
    table.to_csv(tmp_path / "mine.csv", index=False)
    population = {"n": 200, "rows": {"dist": "resample", "file": "mine.csv"}}
    study = one_cell(population, analysis={"formula": "y ~ x + g"}, folder=tmp_path)
    fastmc.run(study, tmp_path / "run", replications=2)
    again = fastmc.replay(tmp_path / "run", {}, 1)
    design = np.column_stack([np.ones(30), table["x"], table["g"] == "v"])
    assert again.fits["truth"].to_numpy() == pytest.approx(np.linalg.lstsq(design, table["y"])[0])
    assert set(again.complete.itertuples(index=False)) <= set(table.itertuples(index=False))

    table.assign(y=table["y"] + 1).to_csv(tmp_path / "mine.csv", index=False)
    with pytest.raises(fastmc.RunError, match=r"data in mine\.csv have changed"):
        fastmc.run(study.replace(), tmp_path / "run")
    with pytest.raises(fastmc.RunError, match="come out differently"):
        fastmc.replay(tmp_path / "run", {}, 1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x", [1.5, 0.5]),
        ("y ~ x + w", [1.5, 0.5, 0]),
        ("z ~ x", [2.5, 1.5]),
        ("x ~ y", [0, 0.5]),
        ("y ~ x - 1", [1.25]),
    ],
)
def test_linear_regressions_among_normal_columns(formula, expected):
    population = {
        "n": 50,
        "pair": {"dist": "correlated-normal", "columns": ["x", "y"], "correlation": 0.5, "mean": [1, 2]},
        "w": {"dist": "normal", "coef": {"x": 2}},
        "z": {"dist": "normal", "intercept": 1, "coef": {"x": 1, "y": 1}, "sd": 3},
    }
    assert truth_of({"formula": formula}, population) == pytest.approx(expected, rel=1e-12, abs=0)
