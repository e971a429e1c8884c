"""Users' components give the same rows on threads, processes and clusters, and are noticed on resume."""

import subprocess
import sys
from pathlib import Path

import pytest
from numba import njit

import fastmc
from fastmc_kernels import OK, Imputer, Kind, imputed_values
from tests import plug_ins
from tests.loopback import Cluster
from tests.studies import assert_same_rows, small

# In a script they travel by value, and nothing but fastmc can be imported on the workers.
MAIN = """
import sys
for i, study in enumerate(studies()):
    where = {"client": sys.argv[1]} if sys.argv[1:] else {"processes": True, "workers": 1}
    fastmc.run(study, f"run{i}", **where)
"""


@pytest.fixture(scope="module")
def on_threads():
    results = [fastmc.run(study, workers=2).estimates() for study in plug_ins.studies()]
    assert {status for rows in results for status in rows["status"]} == {"ok"}
    return results


def assert_script_agrees(expected, folder, *arguments):
    (folder / "script.py").write_text(Path(plug_ins.__file__).read_text() + MAIN)
    done = subprocess.run(
        [sys.executable, "script.py", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for i, rows in enumerate(expected):
        assert_same_rows(fastmc.open_run(folder / f"run{i}"), rows)


def test_on_processes(on_threads, tmp_path):
    assert_script_agrees(on_threads, tmp_path)


def test_on_a_cluster(on_threads, tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.add_worker()
        assert_script_agrees(on_threads, tmp_path, cluster.address)


def test_resuming_changes_no_row(on_threads, tmp_path):
    for i, study in enumerate(plug_ins.studies()):
        fastmc.run(study, tmp_path / str(i), replications=1)
        assert_same_rows(fastmc.run(plug_ins.studies()[i], tmp_path / str(i)), on_threads[i])


def constant_imputer(value):
    @njit
    def draw(rng, chain, j):
        imputed_values(chain, j)[:] = value
        return OK

    return Imputer("constant", Kind.NUMBERS, draw)


def method_with(default):
    class Own(plug_ins.HotDeck):
        m: int = default

    return Own


@pytest.mark.parametrize(
    "make",
    [
        lambda k: {"methods": {"mice": {"m": 2, "imputers": {"y": constant_imputer(k)}}}},
        lambda k: {"methods": {"mice": {"imputers": {"y": plug_ins.SHIFTED_MEAN.with_options(by=k)}}}},
        lambda k: {"methods": {"mice": {"imputers": {"y": lambda rng, x, y, new: new[:, 0] * k}}}},
        lambda k: {"methods": {"own": method_with(k)}},
        lambda k: {"methods": {"own": plug_ins.HotDeck(m=k)}},
        lambda k: {"analysis": {"function": lambda table: plug_ins.ols(table * k), "truth": {"x": 2}}},
        lambda k: {"measures": {"own": lambda complete, incomplete, imputed: k}},
        lambda k: {"measures": {f"own{k}": plug_ins.error}},
    ],
)
def test_a_changed_component_is_refused(make, tmp_path):
    where = {"n": 40, "mechanism": "mcar"}
    for replications in (1, 2):
        fastmc.run(small(**make(2)), tmp_path, replications=replications, where=where)
    with pytest.raises(fastmc.RunError, match="holds rows of a different study"):
        fastmc.run(small(**make(3)), tmp_path, replications=3, where=where)
