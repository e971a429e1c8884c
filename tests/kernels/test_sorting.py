import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_array_equal

from fastmc_kernels.compiler.lanes import zero_row
from fastmc_kernels.numerics.sorting import CASES, MARGIN, SORTED, new_pool, sort_donors, sort_keys
from tests.kernels.test_matching import KEYS

MORE_KEYS = {
    "denormal": lambda rng, n: rng.integers(-50, 50, n) * 5e-324,
    "one outlier": lambda rng, n: np.r_[1e200, rng.normal(size=n - 1)],
    "tied at the top": lambda rng, n: np.minimum(rng.normal(size=n), -2.0),
    "neighbours": lambda rng, n: 1.0 + 2.0**-52 * (rng.random(n) < 0.999),
    "long labels": lambda rng, n: 4e15 + rng.permutation(n),
    "close beside an outlier": lambda rng, n: np.r_[1e200, 1 + 2.0**-52 * rng.integers(64, size=n - 1)],
    "descending": lambda rng, n: -np.arange(n, dtype=float),
    "close pairs": lambda rng, n: rng.integers(n // 2 + 1, size=n) + 1e-9 * rng.random(n),
}


@njit
def sort(values):
    n = len(values)
    keys, pool = zero_row(n), new_pool(n)
    for i in range(len(keys)):
        keys[i] = values[i] if i < n else np.nan
    is_finite = sort_keys(keys, n, pool)
    return is_finite, pool.keys[SORTED][MARGIN : MARGIN + n], pool.numbers[CASES][:n]


@pytest.mark.parametrize("kind", KEYS | MORE_KEYS)
def test_the_order_is_that_of_a_stable_sort_of_the_reversed_keys(kind):
    rng = np.random.default_rng(1)
    for n in [*range(1, 330), 511, 513, 1000, 2500, 4095, 4096, 4097, 30_000]:
        values = (KEYS | MORE_KEYS)[kind](rng, n)
        is_finite, keys, cases = sort(values)
        assert is_finite
        assert_array_equal(cases, n - 1 - np.argsort(values[::-1], kind="stable"))
        assert_array_equal(keys, values[cases])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_key_that_is_not_finite_is_noticed_in_any_place(bad):
    for n in range(1, 42):
        assert not any(sort(np.where(np.arange(n) == place, bad, 1.0))[0] for place in range(n))
    assert not any(sort(np.where(np.arange(5001) == place, bad, 1.0))[0] for place in (0, 78, 2500, 5000))


@njit
def sort_some(values, cases):
    keys, pool = zero_row(len(values)), new_pool(len(values))
    for i in range(len(values)):
        keys[i] = values[i]
    sort_donors(keys, cases, pool)
    return pool.numbers[CASES][: len(cases)]


@pytest.mark.parametrize("kind", ["normal", "tied", "one outlier", "offset"])
def test_only_the_given_cases_are_sorted(kind):
    rng = np.random.default_rng(2)
    for n in (9, 200, 257, 4096, 4100, 70_000):
        for share in (0.001, 0.3, 0.9):
            values, cases = (KEYS | MORE_KEYS)[kind](rng, n), np.flatnonzero(rng.random(n) < share)
            expected = cases[::-1][np.argsort(values[cases[::-1]], kind="stable")]
            assert_array_equal(sort_some(values, cases.astype(np.uint32)), expected)
