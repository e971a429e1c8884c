"""A second process rehearses a run whose kernels are not compiled yet."""

import contextlib
import pickle
import threading
from types import SimpleNamespace

import pytest

from fastmc.engine import head_start
from fastmc.engine.record import Request
from fastmc_kernels import fit_regression
from fastmc_kernels.compiler import sockets
from fastmc_kernels.compiler.internals import event
from fastmc_kernels.families import LOGIT
from fastmc_kernels.families.family import FIT
from tests.studies import small


def calls_after_compiling(study, dispatcher, monkeypatch):
    calls = []
    monkeypatch.setattr(head_start, "assistant", lambda talk: contextlib.nullcontext(talk(calls.append)))
    with head_start.compiling_ahead(Request(study, study.factors.cells(), list(study.methods))):
        for _ in range(2):
            with event.trigger_event("numba:compile", {"dispatcher": dispatcher}):
                pass
    return calls


def test_it_starts_once_and_tries_every_method_from_the_last(monkeypatch):
    study, tried = small(), []
    (call,) = calls_after_compiling(study, fit_regression, monkeypatch)
    monkeypatch.setattr(
        head_start, "run_replications", lambda _, seed, task, **more: tried.extend(task.methods)
    )
    pickle.loads(pickle.dumps(call))()
    assert tried[: len(study.methods)] == list(study.methods)[::-1]


def test_it_is_not_started_for_a_users_code(monkeypatch):
    assert not calls_after_compiling(small(), SimpleNamespace(cache=None), monkeypatch)
    study = small(analysis={"function": len, "truth": {"unused": 0}})
    assert not calls_after_compiling(study, fit_regression, monkeypatch)


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_worker_leaves_a_plug_in_to_the_process_that_is_compiling_it(is_busy, monkeypatch):
    loaded = []
    monkeypatch.setattr(sockets, "is_being_compiled", lambda name: is_busy)
    monkeypatch.setattr(FIT, "is_loaded", lambda number: False)
    monkeypatch.setattr(FIT, "_load_now", lambda number: loaded.append(threading.current_thread().name))
    worker = threading.Thread(target=FIT.load, args=[LOGIT], name="worker")
    worker.start()
    worker.join()
    FIT.load(LOGIT)
    assert loaded == (["MainThread"] if is_busy else ["worker", "MainThread"])
