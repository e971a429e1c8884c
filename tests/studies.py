"""A small study, and ways to run and compare it."""

import subprocess
import sys

import pandas as pd

import fastmc

SMALL = {
    "seed": 3,
    "replications": 120,
    "grid": {"n": [40, 80], "mechanism": {"mcar": {}, "mar": {"x": 1}}},
    "population": {"n": "$n", "x": {"dist": "normal"}, "y": {"dist": "normal", "coef": {"x": 2}}},
    "missing": [{"columns": ["y"], "prop": 0.3, "weights": "$mechanism"}],
    "analysis": [{"formula": "y ~ x"}],
    "methods": {"listwise": {}, "mice": {"m": 3}},
}
FASTMC = [sys.executable, "-m", "fastmc"]


def small(**changes):
    return fastmc.Study(**{**SMALL, **changes})


def one_cell(population, missing=(), analysis=None, methods=None, **more):
    analysis = analysis or {"formula": "y ~ 1", "truth": "complete-data"}
    return fastmc.Study(
        population=population, missing=missing, analysis=analysis, methods=methods or {}, **more
    )


def first_replication(study, folder):
    fastmc.run(study, folder, replications=1)
    return fastmc.replay(folder, {}, 0, study=study)


def assert_same_rows(first, second):
    first, second = (rows.estimates() if hasattr(rows, "estimates") else rows for rows in (first, second))
    assert len(first)
    pd.testing.assert_frame_equal(
        first.reset_index(drop=True), second.reset_index(drop=True), check_exact=True
    )


def command(*arguments, **options):
    return subprocess.run(
        [*FASTMC, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
