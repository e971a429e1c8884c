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


def assert_study_calibrated(population, missing, analysis, methods, replications=2000, terms=None):
    """Within Monte Carlo error, each method has a bias under a tenth of its SD, and covers 0.93 to 0.97."""
    study = fastmc.Study(population=population, missing=missing, analysis=analysis, methods=methods)
    results = fastmc.run(study, replications=replications, workers=1, progress=False)
    rows = results.summary().query("method != 'full'")
    rows = rows[rows["term"].isin(terms or rows["term"])]
    found = rows[["method", "term", "bias", "emp_se", "coverage", "n_failed"]].to_string()
    assert set(rows["method"]) == set(methods)
    assert (rows["n_failed"] <= 0.005 * replications).all(), found
    assert (rows["bias"].abs() < 0.1 * rows["emp_se"] + 3 * rows["bias_mcse"]).all(), found
    assert ((rows["coverage"] - 0.95).abs() < 0.02 + 2 * (0.05 * 0.95 / replications) ** 0.5).all(), found
    return results
