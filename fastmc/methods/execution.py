"""How a method gets random numbers and threads. It is all that differs between a study and a user's table."""

import functools
import itertools
from collections.abc import Callable, Iterator
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, TypeVar

import numpy as np

from fastmc.core.heap import keep_freed_arrays
from fastmc.core.progress import Progress
from fastmc.core.workers import worker_count
from fastmc_kernels.compiler.jit import Generator
from fastmc_kernels.sampling.streams import NO_STATES, States

_WORKING_BYTES = 700e6  # for all running chains, unless the user sets `workers`
_BEFORE_THE_CHAINS = 2**32 - 2  # the number of a stream that no chain has

Result = TypeVar("Result")


class Chains(NamedTuple):
    """What is known of m chains before they run."""

    m: int
    together: int  # how many run in one call and on one stream, since they share a fit or other work
    bytes_each: float
    are_quick: bool  # all together, so that threads would not pay
    result_bytes: float = 0  # of each; their room is set aside, but takes no memory before it is written to
    most_a_call: int = 1  # above 1, `work` must give each of its chains the stream that `states` has for it


class Execution:
    """In a study: one stream and one thread, since the engine runs replications side by side."""

    seed: int | None = None  # the user's, if the results depend on nothing else
    keeps_traces = False

    def __init__(self, stream: Callable[[], Generator]) -> None:
        self._stream = stream
        self._branches: dict[int, Execution] = {}

    def branch(self, number: int) -> "Execution":
        """One whose stream does not depend on how far the others have got. Branch 0 is this one."""

        def stream() -> Generator:
            return np.random.Generator(
                np.random.SFC64([number, *self._stream().integers(2**63, size=2).tolist()])
            )

        return self._branches.setdefault(number, Execution(stream)) if number else self

    @functools.cached_property
    def rng(self) -> Generator:
        """Made on demand, which costs more than some methods do."""
        return self._stream()

    def each_chain(self, work: Callable[[Generator, slice], Result], chains: Chains) -> Iterator[Result]:
        """The results of `work(rng, some of the chains)`, in order, until all have run."""
        yield work(self.rng, slice(0, chains.m))

    def states(self, some: slice) -> States:
        """Where the stream of each of these chains starts; none, if they go on with `work`'s."""
        return NO_STATES


def _bits(i: int, seed: int) -> np.random.SFC64:
    return np.random.SFC64([i, seed])


def _stream(i: int, seed: int) -> Generator:
    return np.random.Generator(_bits(i, seed))


def _in_calls(numbers: list[int], most: int, threads: int) -> list[range]:
    """Consecutive numbers in as few stretches of up to `most` as keep the threads equally busy."""
    count = min(len(numbers), threads * -(-len(numbers) // (threads * most)))
    bounds = [numbers[0] + len(numbers) * k // count for k in range(count + 1)]
    return list(itertools.starmap(range, itertools.pairwise(bounds)))


class TableExecution(Execution):
    """On one table: chains run side by side, each, or each group of them, with a stream of its own."""

    seed: int
    keeps_traces = True

    def __init__(self, seed: int, workers: int | None, progress: Progress) -> None:
        super().__init__(lambda: _stream(_BEFORE_THE_CHAINS, seed))
        self.seed, self._progress = seed, progress
        self._threads, self._limits_memory = worker_count(workers), workers is None

    def _threads_for(self, chains: Chains, i: int) -> int:
        """While chain i runs. Early chains may use the memory that the later ones' results will take."""
        if chains.are_quick:
            return 0
        room = _WORKING_BYTES + (chains.m - 1 - i) * chains.result_bytes
        return (
            min(self._threads, max(int(room / chains.bytes_each), 1))
            if self._limits_memory
            else self._threads
        )

    def each_chain(self, work: Callable[[Generator, slice], Result], chains: Chains) -> Iterator[Result]:
        together = chains.together
        count = -(-chains.m // together)

        def run(call: range) -> Result:
            some = slice(call.start * together, min(call.stop * together, chains.m))
            return work(_stream(call.start, self.seed), some)

        keep_freed_arrays()
        self._progress.expect(count)
        for threads, numbers in itertools.groupby(range(count), lambda i: self._threads_for(chains, i)):
            calls = _in_calls(list(numbers), chains.most_a_call, max(threads, 1))
            for call, result in zip(calls, _in_order(run, calls, threads), strict=True):
                self._progress.advance(len(call))
                yield result

    def states(self, some: slice) -> States:
        return np.array([_bits(i, self.seed).state["state"]["state"] for i in range(some.start, some.stop)])


def _in_order(run: Callable[[range], Result], calls: list[range], threads: int) -> Iterator[Result]:
    """The caller only waits for its daemon threads, so Ctrl-C need not wait for a kernel."""
    if not threads:
        yield from map(run, calls)
        return
    with ThreadPool(min(threads, len(calls))) as pool:
        yield from pool.imap(run, calls)
