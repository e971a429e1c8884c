"""Scheduling never changes a number."""

import subprocess
import sys

import pandas as pd
import psutil
import pytest

import fastmc
from tests.studies import assert_same_rows, small

WHERE = {"n": 50, "prop": 0.3, "mechanism": ["mar-weak", "mnar-heavy"], "covariates": ["complete", "weak"]}


def run(**options):
    return fastmc.run("mnar-logistic", **{"replications": 120, "where": WHERE, **options})


@pytest.fixture(scope="module")
def rows():
    return run(workers=1).estimates()


@pytest.mark.parametrize("options", [{"workers": 2}, {"workers": 7}, {"workers": 2, "processes": True}])
def test_workers(rows, options):
    assert_same_rows(run(**options), rows)


def test_subsets(rows):
    where = {**WHERE, "mechanism": "mnar-heavy", "covariates": "weak"}
    part = run(where=where, methods=["heckman", "fil"], replications=57)
    wanted = (
        "mechanism == 'mnar-heavy' and covariates == 'weak' and method in ['fil', "
        "'heckman'] and replication < 57"
    )
    assert_same_rows(part, rows.query(wanted))


def test_the_order_and_spelling_of_the_grid_do_not_matter():
    grid = {"mechanism": {"mar": {"x": 1}}, "n": [80.0]}
    reordered = fastmc.run(small(grid=grid)).estimates()
    original = fastmc.run(small(), where={"n": 80, "mechanism": "mar"}).estimates()
    assert_same_rows(reordered.iloc[:, 2:], original.iloc[:, 2:])


def test_seeds_cells_and_blocks_have_streams_of_their_own():
    both = pd.concat([fastmc.run(small(), seed=seed, methods="full").estimates() for seed in (1, 2)])
    assert both["estimate"].is_unique


def test_the_folder_opens_with_pandas(tmp_path):
    results = fastmc.run(small(), tmp_path)
    keys = ["n", "mechanism", "replication", "method", "term"]
    assert_same_rows(
        pd.read_parquet(tmp_path / "estimates").sort_values(keys), results.estimates().sort_values(keys)
    )
    assert_same_rows(fastmc.open_run(tmp_path), results)
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["bias"].to_numpy() == pytest.approx(results.summary()["bias"].to_numpy())


def test_each_method_is_timed_in_each_cell():
    timings = fastmc.run(small()).timings()
    assert timings[["n", "mechanism", "method"]].drop_duplicates().shape == (12, 3)
    assert (timings["replications"] == 120).all()
    assert timings["seconds"].notna().all()


def listening():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return [c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"]


def test_no_port_is_open_to_other_machines():
    from fastmc.engine.clients import local_processes

    def spy(rng, data):
        assert len(listening()) == before
        return data

    before = len(listening())
    assert set(fastmc.run(small(methods={"spy": spy}), replications=2).estimates()["status"]) == {"ok"}
    with local_processes(1):
        assert set(listening()) == {"127.0.0.1"}


def test_processes_work_from_a_script_without_a_main_guard(tmp_path):
    script = tmp_path / "plain.py"
    script.write_text(
        "import fastmc\n"
        "def dropped(rng, data): return data.dropna()\n"
        "study = fastmc.load_study('concept-inventory').replace(methods={'mine': dropped, 'listwise': {}})\n"
        "where = {'grades': 'low', 'performance': 'average', 'practices': 2}\n"
        "rows = fastmc.run(study, replications=3, where=where, processes=True, workers=1).estimates()\n"
        "rows = rows.set_index('method')['estimate']\n"
        "print((rows['mine'].to_numpy() == rows['listwise'].to_numpy()).sum())\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.returncode) == ("9\n", 0), done.stderr
