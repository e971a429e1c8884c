"""How a large table's chains run."""

import threading

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.core.progress import showing_progress
from fastmc.methods.execution import Chains, TableExecution
from fastmc.methods.mi import running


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
    rng, calls, impute_batch = np.random.default_rng(1), [], running.impute_batch
    values = rng.normal(size=(600, 1)) + rng.normal(size=(600, 100))
    if is_a_copy:
        values[:, 1] = values[:, 0] + 0.2 * rng.normal(size=600)
    holes = rng.random(values.shape) < 0.2
    monkeypatch.setattr(running, "impute_batch", lambda *given: calls.append(1) or impute_batch(*given))
    imp = fastmc.mice(pd.DataFrame(values).mask(holes), 4, iterations, seed=1, progress=False)
    fits = [np.corrcoef(table.to_numpy()[holes], values[holes])[0, 1] for table in imp]
    assert len(calls) == runs
    assert len(set(fits)) == 4
    assert np.ptp(fits) < 0.04 < min(fits)
