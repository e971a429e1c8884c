"""Bias and coverage of `fastmc.fit` over seeded tables."""

import numpy as np
import pandas as pd

import fastmc


def fits(make, formula, term, replications, **options):
    options = {"method": "mice", "m": 10, "progress": False, "workers": 1} | options
    tables = (make(np.random.default_rng([7, seed])) for seed in range(replications))
    return pd.DataFrame(
        fastmc.fit(formula, table, seed=seed, **options).table.loc[term] for seed, table in enumerate(tables)
    )


def assert_calibrated(rows, truth, bias=0.0, coverage=0.95):
    """Within Monte Carlo error of a bias of at most `bias`, and a coverage from `coverage` to 0.97."""
    n, covered = len(rows), ((rows["lower"] < truth) & (truth < rows["upper"])).mean()
    found = f"bias {rows['estimate'].mean() - truth:.4f}, coverage {covered:.3f}"
    assert rows["estimate"].notna().all()
    assert abs(rows["estimate"].mean() - truth) < bias + 3.5 * rows["estimate"].std() / n**0.5, found
    assert covered > coverage - 3 * (coverage * (1 - coverage) / n) ** 0.5, found
    assert covered < 0.97 + 3 * (0.03 / n) ** 0.5, found
    # Intervals can cover by being far too wide.
    assert rows["se"].median() < 1.5 * rows["estimate"].std(), found
