"""From the shell prompt to the answer."""

import os
import time

from tests.studies import command

TINY = ["run", "mnar-logistic", "--reps", 10]
TINY += [
    word
    for level in ("n=50", "prop=0.1", "mechanism=mar-weak", "covariates=weak")
    for word in ("--where", level)
]


def test_cold_and_warm(benchmark, figure, tmp_path):
    environment = {**os.environ, "FASTMC_CACHE_DIR": str(tmp_path)}
    began = time.perf_counter()
    assert "Compiling" in command(*TINY, env=environment, check=True).stderr
    figure("A first run, which compiles", f"{time.perf_counter() - began:.0f} s", "60 s")
    warm = benchmark.pedantic(command, TINY, {"env": environment, "check": True}, rounds=5)
    assert "Compiling" not in warm.stderr
    figure("A tiny run after that", f"{benchmark.stats.stats.min:.1f} s", "about 2 s")


def test_help(benchmark, figure):
    benchmark.pedantic(command, ["--help"], {"check": True}, rounds=5)
    figure("`fastmc --help`", f"{benchmark.stats.stats.min:.2f} s", "at once")
