"""How a large table's chains run."""

import threading

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.core.progress import showing_progress
from fastmc.methods.execution import Chains, TableExecution
from fastmc.methods.mi import chain_run, running


def test_early_chains_borrow_the_memory_of_later_results(monkeypatch):
    """Two chains fit only while more than three results are still to come: so the first six run in pairs."""
    monkeypatch.setattr("fastmc.methods.execution.worker_count", lambda asked: 4)
    pair, threads = threading.Barrier(2, timeout=30), {}

    def work(rng, some):
        threads[some.start] = threading.current_thread()
        if some.start < 6:
            pair.wait()
        return some.start

    with showing_progress("", False) as progress:
        chains = Chains(10, 1, 400e6, False, result_bytes=30e6)
        assert list(TableExecution(1, None, progress).each_chain(work, chains)) == list(range(10))
    assert len({threads[i] for i in range(6)}) == 2
    assert len({threads[i] for i in range(6, 10)}) == 1


@pytest.mark.parametrize(("iterations", "is_a_copy", "runs"), [(5, False, 4), (6, False, 5), (5, True, 5)])
def test_a_pilot_serves_as_a_chain_only_if_it_did_the_same(monkeypatch, iterations, is_a_copy, runs):
    """So many columns leave the survey unsure. A near copy makes a block, which the pilot did not have."""
    rng, chains, impute_batch = np.random.default_rng(1), [], running.impute_batch
    values = rng.normal(size=(600, 1)) + rng.normal(size=(600, 100))
    if is_a_copy:
        values[:, 1] = values[:, 0] + 0.2 * rng.normal(size=600)
    holes = rng.random(values.shape) < 0.2
    monkeypatch.setattr(
        running, "impute_batch", lambda *given: chains.append(given[6].shape[1]) or impute_batch(*given)
    )
    imp = fastmc.mice(pd.DataFrame(values).mask(holes), 4, iterations, seed=1, progress=False)
    fits = [np.corrcoef(table.to_numpy()[holes], values[holes])[0, 1] for table in imp]
    assert sum(chains) == runs
    assert len(set(fits)) == 4
    assert np.ptp(fits) < 0.04 < min(fits)


@pytest.mark.parametrize("methods", [None, "pmm", "norm"])
@pytest.mark.parametrize(("rows", "has_a_block"), [(60, False), (700, True), (6001, False)])
def test_chains_in_one_call_give_what_they_would_apart(monkeypatch, methods, rows, has_a_block):
    """So nothing that a chain leaves behind may reach the next, even through the order of ties."""
    rng, calls, impute_batch = np.random.default_rng(1), [], running.impute_batch
    values = rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 6))
    if has_a_block:
        values[:, 1] = values[:, 0] + 0.1 * rng.normal(size=rows)
    data = pd.DataFrame(values, columns=list("abcdef"))
    data = data.assign(
        c=np.exp(data["c"]).round(),
        d=1.0 * (data["d"] > 1),
        e=pd.cut(data["e"], [-np.inf, -1, 1, np.inf], labels=list("xyz"), ordered=False),
        f=pd.cut(data["f"], [-np.inf, -1, 0, 1, np.inf], labels=list("wxyz")),
    ).mask(rng.random(values.shape) < 0.2)
    data = data if methods is None else data[list("abc")]
    monkeypatch.setattr(running, "impute_batch", lambda *given: calls.append(given) or impute_batch(*given))

    def impute(workers):
        return fastmc.mice(data, 5, 4, methods=methods, seed=2**70, workers=workers, progress=False).long()

    together = [impute(1), impute(2)]
    assert max(len(given[-1]) for given in calls) == 5
    monkeypatch.setattr(chain_run, "chains_a_call", lambda *given: 1)
    apart = impute(1)
    assert all(apart.equals(long) for long in together)


@pytest.mark.parametrize(
    ("m", "most", "sizes"), [(20, 6, [5] * 4), (5, 9, [2, 3]), (3, 1, [1] * 3), (1, 9, [1])]
)
def test_calls_keep_the_threads_equally_busy(m, most, sizes):
    with showing_progress("", False) as progress:
        chains = Chains(m, 1, 0, False, most_a_call=most)
        calls = list(TableExecution(1, 2, progress).each_chain(lambda rng, some: range(m)[some], chains))
    assert [len(call) for call in calls] == sizes
    assert [i for call in calls for i in call] == list(range(m))


def test_an_error_in_a_thread_reaches_the_caller_and_stops_the_later_chains():
    begun, has_failed = [], threading.Event()

    def work(rng, some):
        begun.append(threading.current_thread())
        if some.start == 0:
            raise ZeroDivisionError
        has_failed.wait(30)

    with showing_progress("", False) as progress, pytest.raises(ZeroDivisionError):
        list(TableExecution(1, 1, progress).each_chain(work, Chains(9, 1, 0, False)))
    has_failed.set()
    begun[0].join(30)
    assert len(begun) <= 2
