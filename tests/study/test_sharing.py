import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastmc.populations.source import standard_normal
from fastmc.study.sharing import map_together


def in_two_threads(items):
    """Each must take one of the first two items, or the barrier breaks."""
    both, done = threading.Barrier(2, timeout=30), []

    def square(item):
        if item < 2:
            both.wait()
        done.append(item)
        return item**2

    with ThreadPoolExecutor(2) as pool:
        return [pool.submit(map_together, "key", square, items()) for _ in range(2)], done


def test_threads_share_the_items_out():
    calls, done = in_two_threads(lambda: iter(range(6)))
    assert [call.result() for call in calls] == [[0, 1, 4, 9, 16, 25]] * 2
    assert sorted(done) == list(range(6))


def test_no_thread_takes_a_failure_for_the_end():
    calls, _ = in_two_threads(lambda: (item + 0 // (3 - item) for item in range(6)))
    for call in calls:
        with pytest.raises(ZeroDivisionError):
            call.result()
    assert map_together("key", abs, iter([-1])) == [1]


def test_compiled_normal_draws_are_numpys():
    ours, numpys = np.random.default_rng(3), np.random.default_rng(3)
    np.testing.assert_allclose(
        standard_normal(ours, (50, 4000)), numpys.standard_normal((50, 4000)), rtol=1e-15
    )
    assert ours.random() == numpys.random()
