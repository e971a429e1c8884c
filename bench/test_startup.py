"""From the shell prompt to the answer."""

import os
import time
from pathlib import Path

import pytest

from tests.studies import command

FIRST_STUDY = Path(__file__).parents[1] / "examples" / "first.toml"
TINY = ["run", "mnar-logistic", "--reps", 10]
TINY += [
    word
    for level in ("n=50", "prop=0.1", "mechanism=mar-weak", "covariates=weak")
    for word in ("--where", level)
]


def first_run(arguments, cache):
    """Its seconds, and the environment of later runs."""
    environment = {**os.environ, "FASTMC_CACHE_DIR": str(cache)}
    began = time.perf_counter()
    assert "Compiling" in command(*arguments, env=environment, check=True).stderr
    return time.perf_counter() - began, environment


def test_the_readmes_first_command(benchmark, figure, tmp_path):
    seconds, _ = benchmark.pedantic(first_run, [["run", FIRST_STUDY], tmp_path])
    figure("The README's first study, which compiles", f"{seconds:.0f} s", "30 s")


@pytest.mark.parametrize("study", ["nonlinear-terms", "survival-covariates", "two-level"])
def test_other_first_runs(benchmark, figure, tmp_path, study):
    seconds, _ = benchmark.pedantic(first_run, [["run", study, "--reps", 1], tmp_path])
    figure(f"A first run of one replication of `{study}`, which compiles", f"{seconds:.0f} s", "30 s")


def test_cold_and_warm(benchmark, figure, tmp_path):
    seconds, environment = first_run(TINY, tmp_path)
    figure("A first run of ten replications of `mnar-logistic`, which compiles", f"{seconds:.0f} s", "30 s")
    warm = benchmark.pedantic(command, TINY, {"env": environment, "check": True}, rounds=5)
    assert "Compiling" not in warm.stderr
    figure("The same run after that", f"{benchmark.stats.stats.min:.1f} s", "about 1 s")


def test_help(benchmark, figure):
    benchmark.pedantic(command, ["--help"], {"check": True}, rounds=5)
    figure("`fastmc --help`", f"{benchmark.stats.stats.min:.2f} s", "at once")
