"""Accidents on a real scheduler with worker processes, all on loopback, cost no row and repeat none."""

import os
import resource
import signal
import subprocess

import pytest

import fastmc
from tests.loopback import Cluster, wait_until
from tests.studies import FASTMC, assert_same_rows, command

pytestmark = pytest.mark.xdist_group("cluster")

WHERE = {"n": 200, "mechanism": "mnar-heavy", "covariates": "weak"}
REPLICATIONS = 500


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        cluster.add_worker()
        yield cluster


@pytest.fixture(scope="module")
def unbroken():
    return fastmc.run(
        "mnar-logistic", replications=REPLICATIONS, where=WHERE, methods=["listwise", "mice"]
    ).estimates()


def arguments(out, cluster):
    where = [word for factor, level in WHERE.items() for word in ("--where", f"{factor}={level}")]
    scheduler = ["--scheduler", cluster.address] if cluster else []
    return [
        "run",
        "mnar-logistic",
        "--out",
        str(out),
        "--reps",
        str(REPLICATIONS),
        "--methods",
        "listwise,mice",
        *where,
        *scheduler,
    ]


def parts(out):
    return sorted((out / "estimates").glob("*.parquet"))


def start_driver(out, cluster):
    """A driver that has stored its first rows."""
    driver = subprocess.Popen(
        [*FASTMC, *arguments(out, cluster)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: parts(out) or driver.poll() is not None)
    return driver


def resume(out, cluster, unbroken):
    kept = {path: path.stat().st_mtime_ns for path in parts(out) if path.read_bytes().endswith(b"PAR1")}
    done = command(*arguments(out, cluster))
    assert done.returncode == 0, done.stderr
    assert_same_rows(fastmc.open_run(out), unbroken)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert sorted((out / "estimates").iterdir()) == parts(out)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("local", [False, True])
def test_a_stopped_driver(stop, local, cluster, unbroken, tmp_path):
    cluster = None if local else cluster
    driver = start_driver(tmp_path, cluster)
    driver.send_signal(stop)
    errors = driver.communicate(timeout=100)[1]
    assert driver.returncode == (130 if stop == signal.SIGINT else -9)
    assert "Traceback" not in errors
    so_far = fastmc.open_run(tmp_path).summary()
    assert 0 < (so_far["n_ok"] + so_far["n_failed"]).sum() < len(unbroken)
    resume(tmp_path, cluster, unbroken)


def test_killed_workers(cluster, unbroken, tmp_path):
    driver = start_driver(tmp_path, cluster)
    while cluster.workers:
        os.kill(cluster.workers.pop().pid, signal.SIGKILL)
    wait_until(lambda: not cluster.client.nthreads())
    assert driver.poll() is None
    cluster.add_worker()
    cluster.add_worker()
    errors = driver.communicate(timeout=200)[1]
    assert driver.returncode == 0, errors
    assert_same_rows(fastmc.open_run(tmp_path), unbroken)


def test_a_failed_write(cluster, unbroken, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))  # room for run.json, but not for a part

    failed = command(*arguments(tmp_path, cluster), preexec_fn=limit_file_size)
    assert failed.returncode == 1
    assert "File too large" in failed.stderr
    assert "Traceback" not in failed.stderr
    resume(tmp_path, cluster, unbroken)


def test_truncated_files(cluster, unbroken, tmp_path):
    resume(tmp_path, cluster, unbroken)
    for path, size in zip(parts(tmp_path), (0, 5000, -1), strict=False):
        path.write_bytes(path.read_bytes()[:size])
    with pytest.warns(UserWarning, match="damaged and left out"):
        assert len(fastmc.open_run(tmp_path).estimates()) < len(unbroken)
    resume(tmp_path, cluster, unbroken)


def test_a_client_is_left_open_and_workers_need_no_files(cluster, tmp_path):
    (tmp_path / "mine.csv").write_text("y\n1\n2\n6\n")
    population = {"n": 20, "rows": {"dist": "resample", "file": "mine.csv"}}
    study = fastmc.Study(population=population, analysis={"formula": "y ~ 1"}, methods={}, folder=tmp_path)
    (tmp_path / "mine.csv").unlink()
    assert_same_rows(fastmc.run(study, client=cluster.client), fastmc.run(study))
    assert cluster.client.submit(sum, [1, 2]).result() == 3


@pytest.mark.parametrize("module", ["fastmc", "fastmc.engine.cluster"], ids=["at the start", "in a task"])
def test_a_worker_with_another_version_is_refused(module, cluster, tmp_path):
    def set_version(version):
        __import__("importlib").import_module(module).__version__ = version

    cluster.client.run(lambda: __import__("fastmc.engine.cluster") and None)
    cluster.client.run(set_version, "0.0.1")
    try:
        with pytest.raises(fastmc.RunError, match=r"has fastmc 0\.0\.1, and this run needs"):
            fastmc.run("heckman-selection", tmp_path, client=cluster.client)
    finally:
        cluster.client.run(set_version, fastmc.__version__)
    assert not parts(tmp_path)
