"""`fastmc.mice` on large tables, with 5 sweeps, beside pystatistics."""

import numpy as np
import pandas as pd
import pytest
from pystatistics.mice import mice
from pystatistics.mice.design import MICEDesign

import fastmc
from bench.processes import peak_megabytes

SIZES = [(1000, 6, 20), (10_000, 20, 5), (100_000, 10, 5), (5000, 100, 2)]
MILLION_ROWS = """
import numpy as np, pandas as pd, fastmc
rng, data = np.random.default_rng(1), {}
common = rng.normal(size=1_000_000)
for j in range(20):
    data[f"x{j}"] = np.where(rng.random(len(common)) < 0.2, np.nan, common + rng.normal(size=len(common)))
data = pd.DataFrame(data)
fastmc.mice(data, m=20, seed=1).complete(0)
"""


def questionnaire(values, holes):
    answers = np.where(holes, np.nan, np.digitize(values, [-1.3, -0.4, 0.4, 1.3]))
    frame = pd.DataFrame(answers).add_prefix("x").astype(pd.CategoricalDtype(np.arange(5.0), ordered=True))
    return frame, answers, ["ordered"] * answers.shape[1]


def table(rows, columns, missing, kind):
    """Columns with correlation 0.5; when mixed, a quarter are binary and a quarter have four categories."""
    rng = np.random.default_rng(1)
    values = (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, columns))) / np.sqrt(2)
    values = np.exp(1.5 * values) if kind == "skewed" else values
    if kind == "ordered":
        return questionnaire(values, rng.random(values.shape) < missing)
    kinds = [
        ("numeric", "binary", "numeric", "categorical")[j % 4 if kind == "mixed" else 0]
        for j in range(columns)
    ]
    for j, own in enumerate(kinds):
        if own != "numeric":
            values[:, j] = np.digitize(values[:, j], [0] if own == "binary" else [-0.7, 0, 0.7])
    values[rng.random(values.shape) < missing] = np.nan
    frame = pd.DataFrame(values).add_prefix("x")
    return (
        frame.astype({f"x{j}": "category" for j, own in enumerate(kinds) if own == "categorical"}),
        values,
        kinds,
    )


def compare(race, rows, columns, m, missing=0.2, kind="normal", target=None):
    frame, values, kinds = table(rows, columns, missing, kind)

    def ours():
        return fastmc.mice(frame, m=m, iterations=5, seed=1, workers=1, progress=False)

    def peer():
        return mice(MICEDesign.from_array(values, column_kinds=kinds), n_imputations=m, max_iter=5, seed=1)

    # The imputations of a column must follow another column as closely as the peer's do.
    holes = np.isnan(values[:, 0])
    completed = ours().complete(0).astype(float), pd.DataFrame(peer().completed(0))
    first, second = (data[holes].iloc[:, :2].corr("spearman").iloc[0, 1] for data in completed)
    assert first == pytest.approx(second, abs=6 / np.sqrt(holes.sum()))
    work = f"`fastmc.mice`, {rows:,} x {columns}, m = {m}"
    if kind != "normal":
        work += f", {kind}"
    rounds = 1 if kind == "ordered" else 15 if rows * columns < 50_000 else 3
    race(work, ours, "pystatistics", peer, target=target, rounds=rounds)


@pytest.mark.parametrize("kind", ["normal", "skewed"])
@pytest.mark.parametrize(("rows", "columns", "m"), SIZES)
def test_numbers(race, rows, columns, m, kind):
    compare(race, rows, columns, m, kind=kind, target=8)


@pytest.mark.parametrize(("rows", "columns", "m"), [(1000, 8, 20), (10_000, 20, 5)])
def test_mixed_types(race, rows, columns, m):
    compare(race, rows, columns, m, kind="mixed")


def test_a_questionnaire(race):
    compare(race, 1000, 40, 2, kind="ordered", target=50)


def test_your_own(race, request):
    rows, columns, m, missing = map(
        request.config.getoption, ("--rows", "--columns", "--imputations", "--missing")
    )
    if rows is None:
        pytest.skip("give --rows")
    compare(race, rows, columns, m, missing)


def test_a_million_rows(benchmark, figure):
    peak = benchmark.pedantic(peak_megabytes, [MILLION_ROWS])
    work = "`fastmc.mice`, 1,000,000 x 20, m = 20, every core"
    figure(work, f"{benchmark.stats.stats.min:.0f} s, {peak:,.0f} MB", "2,000 MB")
