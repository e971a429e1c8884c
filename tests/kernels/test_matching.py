import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmc_kernels import match_donors

KEYS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(8 * rng.normal(size=n)),
    "heavy-tailed": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "clustered": lambda rng, n: rng.integers(3, size=n) * 1e6 + 1e-6 * rng.normal(size=n),
    "offset": lambda rng, n: 1.7e9 + 1e-5 * rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(12, size=n) / 2,
    "partly tied": lambda rng, n: np.maximum(rng.normal(size=n), 0),
    "equal": lambda rng, n: np.full(n, 0.1),
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-290, 290, n),
}


@pytest.mark.parametrize("kind", KEYS)
def test_donor_is_among_the_k_nearest(kind):
    rng = np.random.default_rng(1)
    for n in (1, 2, 7, 8, 17, 40, 333, 3000):
        for k in (1, 2, 5, 30, 10**12):
            donors = KEYS[kind](rng, n)
            recipients = np.r_[KEYS[kind](rng, 60), donors[:5], donors[:5] + 0.25, -1e9, 1e9]
            distance = np.abs(recipients[:, None] - donors)
            chosen = distance[np.arange(len(recipients)), match_donors(rng, donors, recipients, k)]
            assert np.all(chosen <= np.sort(distance)[:, min(k, n) - 1])


@pytest.mark.parametrize("kind", ["normal", "skewed", "clustered"])
def test_a_million_donors_find_themselves(kind):
    rng = np.random.default_rng(2)
    donors = KEYS[kind](rng, 1_000_000)
    assert_array_equal(donors[match_donors(rng, donors, donors, 1)], donors)


@pytest.mark.parametrize(
    ("donors", "k"),
    [
        ([3, -1, 0.5, 9, -2, 7], 3),
        ([3, -1, 0.5], 10),
        ([1, -1], 1),
        ([0.1, 2, -2, 2, 5, -0.3], 4),
        ([0.1, 2, 2, 2, 2, 2, 2, -3], 3),
        ([-1, -1, -1, 1, 1, 0.5, 0.5, 4], 3),
        ([-1, -1, 1, 1, 1, 1, 1, 4], 2),
        ([-2, -2, -2, -1, 1, 3], 3),
        ([0] * 20, 5),
    ],
)
def test_each_donor_has_its_fair_chance(donors, k):
    rng, donors, calls = np.random.default_rng(3), np.array(donors, float), 20_000
    k, distance = min(k, len(donors)), np.abs(donors)
    nearer, tied = distance < np.sort(distance)[k - 1], distance == np.sort(distance)[k - 1]
    expected = (nearer + tied * (k - nearer.sum()) / tied.sum()) / k
    chosen = [match_donors(rng, donors, np.zeros(1), k)[0] for _ in range(calls)]
    shares = np.bincount(chosen, minlength=len(donors)) / calls
    assert np.all(np.abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / calls))


def test_many_tied_donors_carry_their_sampling_error():
    rng, n, size, calls = np.random.default_rng(4), 50, 200, 4000
    values = rng.normal(size=n)
    means = [values[match_donors(rng, np.zeros(n), np.zeros(size), 5)].mean() for _ in range(calls)]
    polya_variance = values.var() * (n + size) / (size * (n + 1))
    assert_allclose(np.var(means), polya_variance, rtol=4 * np.sqrt(2 / calls))


def test_each_run_of_tied_donors_has_an_urn_of_its_own():
    """That of just k donors is drawn evenly. The recipients of the three runs come in turn."""
    rng, sizes, each, calls = np.random.default_rng(6), np.array([5, 6, 40]), 30, 6000
    donors, recipients = np.repeat([0.0, 10.0, 20.0], sizes), np.tile([0.0, 10.2, 19.0], each)
    counts = [np.bincount(match_donors(rng, donors, recipients, 5), minlength=51) for _ in range(calls)]
    even = each * (sizes - 1) / sizes**2
    variances = np.where(sizes > 5, even * (sizes + each) / (sizes + 1), even)
    assert_allclose(np.mean(counts, axis=0), np.repeat(each / sizes, sizes), rtol=0.08)
    assert_allclose(
        np.bincount(donors.astype(int) // 10, np.var(counts, axis=0)) / sizes, variances, rtol=0.04
    )


def test_no_recipients():
    assert match_donors(np.random.default_rng(5), np.ones(3), np.ones(0), 5).shape == (0,)
