"""A run works in any Dask set-up, and leaves its process as it was. Every port is on loopback."""

import logging
import os
import subprocess
import sys
import threading
import time

import numba
import pandas as pd
import pytest
import threadpoolctl
from dask.callbacks import Callback
from distributed import Client, LocalCluster
from distributed.client import _global_clients

import fastmc
from fastmc.engine.cluster import ClusterExecutor
from fastmc.engine.threads import ThreadExecutor
from tests.loopback import Cluster, wait_until
from tests.studies import assert_same_rows, small


def local_cluster(**options):
    return LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, **options},
        silence_logs=logging.CRITICAL,
    )


def test_an_adaptive_cluster_starts_from_no_worker_and_no_client_stays_open():
    with local_cluster() as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        clients = set(Client._instances), set(_global_clients)
        assert_same_rows(fastmc.run(small(), client=cluster), fastmc.run(small()))
        assert {client.status for client in set(Client._instances) - clients[0]} <= {"closed"}
        assert set(_global_clients) == clients[1]


def test_an_adaptive_cluster_sees_enough_work_to_grow(monkeypatch):
    monkeypatch.setattr(ClusterExecutor, "workers", 200)
    with local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        executor = ClusterExecutor(small(), client, print)

        def stop_once_sent(finished):
            wait_until(lambda: len(cluster.scheduler.tasks) > 1200)
            raise InterruptedError(len(cluster.scheduler.tasks))

        monkeypatch.setattr("distributed.as_completed.next_batch", stop_once_sent)
        with pytest.raises(InterruptedError) as stop:
            executor.execute(max, range(1300), print)
    # Dask asks for the threads that would finish its tasks, of a second each, in five seconds.
    assert stop.value.args[0] / 5 > 200


def test_workers_that_reach_their_walltime_in_turn_do_not_end_a_run():
    """With no failure allowed, each lost worker makes Dask give its tasks up."""
    with local_cluster(allowed_failures=0) as cluster, Client(cluster, set_as_default=False) as client:
        scheduler, results, said = cluster.scheduler, [], []

        def expire_in_turn():
            for turn in range(1, 4):
                cluster.scale(turn)
                wait_until(lambda turn=turn: len(results) >= 15 * turn)
                for address in list(scheduler.workers):
                    cluster.sync(scheduler.remove_worker, address, stimulus_id="walltime", close=False)
                wait_until(lambda: any("lost all" in line for line in said))
            cluster.scale(4)

        def slowly(study, item):
            time.sleep(0.1)
            return item

        clock = threading.Thread(target=expire_in_turn, daemon=True)
        with ClusterExecutor(small(), client, said.append) as executor:
            clock.start()
            executor.execute(slowly, range(55), results.append)
        clock.join()
    assert sorted(results) == list(range(55))
    assert "Waiting for the cluster's first worker." in said
    assert any("lost all its workers" in line for line in said)


SCRIPT = """
import os, dask, fastmc

def named(rng, data):
    assert __file__.endswith("script.py")
    return data

def crashing(rng, data):
    os._exit(1)

before = dict(os.environ)
study = fastmc.load_study("heckman-selection").replace(methods={"named": named, "crashing": crashing})
options = {"replications": 1, "where": {"rho": 0.3, "outcome": "binary"}, "processes": True, "workers": 1}
print(set(fastmc.run(study, methods="named", **options).estimates()["status"]))
try:
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        fastmc.run(study, methods="crashing", **options)
except fastmc.RunError as error:
    print(str(error)[:30])
print(dict(os.environ) == before)
"""


def test_on_processes_a_script_keeps_its_name_and_environment_and_a_crash_ends_the_run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=200
    )
    assert done.stdout.splitlines() == ["{'ok'}", "workers keep dying on one task", "True"], done.stderr


def test_the_scheduler_needs_no_fastmc(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.client.run_on_scheduler(lambda: __import__("sys").modules.update(fastmc=None))
        cluster.add_worker()
        assert_same_rows(fastmc.run(small(), client=cluster.address), fastmc.run(small()))
        careless = small(methods={"mine": lambda rng, data: data + __import__("random").random()})
        with pytest.raises(fastmc.InputError, match="two results for one seed"):
            fastmc.run(careless, client=cluster.address)


class Remembering(Callback):
    """What `dask.cache.Cache` does, which needs a further package."""

    def __init__(self):
        self.known = {}

    def _start(self, graph):
        graph.update({key: self.known[key] for key in graph.keys() & self.known.keys()})

    def _posttask(self, key, value, *details):
        self.known[key] = value


def test_a_registered_cache_drops_nothing():
    expected = fastmc.run(small())
    with Remembering():
        for _ in range(2):
            assert_same_rows(fastmc.run(small()), expected)


def test_a_run_that_lacks_rows_says_so(tmp_path, monkeypatch):
    execute = ThreadExecutor.execute
    with monkeypatch.context() as patch:
        patch.setattr(
            ThreadExecutor, "execute", lambda self, work, items, to: execute(self, work, items[:1], to)
        )
        with pytest.raises(fastmc.RunError, match="Dask did not return"):
            fastmc.run(small(), tmp_path)
    assert_same_rows(fastmc.run(small(), tmp_path), fastmc.run(small()))


def thread_counts():
    return [numba.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())]


def test_a_users_function_gets_one_thread_of_each_library():
    def counting(rng, data):
        return pd.DataFrame({"estimate": float(max(thread_counts())), "se": 1.0}, index=["Intercept", "x"])

    thread_counts()  # so that Numba has loaded its library
    with threadpoolctl.threadpool_limits(2):
        before, environment = thread_counts(), dict(os.environ)
        results = fastmc.run(
            small(methods={"counting": counting}), replications=2, methods="counting", workers=2
        )
        assert (thread_counts(), dict(os.environ)) == (before, environment)
    assert max(before) > 1
    assert set(results.estimates()["estimate"]) == {1}
