"""Each benchmark checks that the answers agree, then times fastmc and its peer in alternation."""

import compileall
import time

import pytest
from threadpoolctl import threadpool_limits

import fastmc
import fastmc_kernels

PEER_SECONDS = 4  # after so many, more turns would hardly better a peer's time


def pytest_addoption(parser):
    own = parser.getgroup("fastmc", "your own sizes")
    own.addoption("--rows", type=int, help="also time fastmc.mice on a table with this many rows")
    own.addoption("--columns", type=int, default=10)
    own.addoption("--missing", type=float, default=0.2, help="the share of values that are missing")
    own.addoption("--imputations", type=int, default=5, help="m")
    own.addoption("--grid-reps", type=int, default=1000, help="replications per cell of the whole grid")


@pytest.fixture(autouse=True, scope="session")
def bytecode():
    """As pip leaves it. A clone under PYTHONDONTWRITEBYTECODE would parse its sources at every start."""
    for package in (fastmc, fastmc_kernels):
        compileall.compile_dir(package.__path__[0], quiet=2)


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def race(benchmark):
    """`race(work, ours, peer_name, peer)`: the best of `rounds` for each, per unit of work.

    A call of `ours` does `units` units and one of `peer` does `peer_units`; `calls` repeats a short call.
    A peer that is too slow to repeat may be given as the seconds that it took.
    """

    def run(work, ours, peer_name, peer, *, target=None, units=1, peer_units=1, rounds=7, calls=(1, 1)):
        peer_seconds = []

        def time_peer():
            if not callable(peer):
                peer_seconds.append(peer / peer_units)
                return
            # The first turn may compile or import, so it is never the only one.
            if len(peer_seconds) > 1 and sum(peer_seconds) * calls[1] * peer_units > PEER_SECONDS:
                return
            began = time.perf_counter()
            for _ in range(calls[1]):
                peer()
            peer_seconds.append((time.perf_counter() - began) / calls[1] / peer_units)

        def repeated():
            for _ in range(calls[0]):
                ours()

        benchmark.pedantic(repeated, setup=time_peer, rounds=rounds)
        time_peer()
        seconds = benchmark.stats.stats.min / calls[0] / units
        benchmark.extra_info.update(
            work=work, seconds=seconds, peer=peer_name, peer_seconds=min(peer_seconds), target=target
        )

    return run


@pytest.fixture
def figure(benchmark):
    """Record something that is not a ratio to a peer."""

    def record(work, value, target=""):
        benchmark.extra_info.setdefault("figures", []).append([work, value, target])

    return record
