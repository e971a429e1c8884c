import numpy as np
import pytest
from scipy import stats

from fastmc_kernels import truncated_normal, truncated_normal_each

LEVEL = 1e-4  # of each test, which keeps the chance of any false alarm under 1%
INTERVALS = [
    (-np.inf, np.inf),
    (-2.5, 3),
    (-0.01, 2.2),
    (-0.01, 2.1),
    (-1, 1),
    (0, 1.4),
    (0, 1.5),
    (0, np.inf),
    (3, np.inf),
    (10, 11),
    (10, 10.09),
    (38, np.inf),
    (1000, 1001),
    (-1e-7, 1e-7),
    (5, 5 + 1e-7),
]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("a", "b"), INTERVALS)
def test_follows_the_distribution(a, b, mirrored):
    a, b = (-b, -a) if mirrored else (a, b)
    low, high = 3.0 + 2 * a, 3.0 + 2 * b
    draws = truncated_normal(np.random.default_rng(1), 3.0, 2.0, low, high, 50_000)
    assert low <= draws.min() <= draws.max() <= high
    assert stats.kstest(draws, stats.truncnorm(a, b, 3, 2).cdf).pvalue > LEVEL


def test_each_draw_has_its_own_mean_and_sd():
    rng = np.random.default_rng(2)
    means, sds = rng.uniform(-50, 150, 20_000), rng.uniform(5, 80, 20_000)
    draws = truncated_normal_each(rng, means, sds, 0.0, 100.0)
    ranks = stats.truncnorm.cdf(draws, -means / sds, (100 - means) / sds, means, sds)
    assert stats.kstest(ranks, "uniform").pvalue > LEVEL


def test_extreme_arguments_end_within_bounds():
    rng = np.random.default_rng(3)
    edges = [-np.inf, -1.7e308, -1e160, -1.0, 0.0, 5e-324, 1.0, np.nextafter(1, 2), 1e160, 1.7e308, np.inf]
    for i, low in enumerate(edges):
        for high in edges[i + 1 :]:
            for mean in edges[1:-1]:
                for sd in (5e-324, 1e-160, 1.0, 1e160):
                    draws = truncated_normal(rng, mean, sd, low, high, 4)
                    assert np.all(np.isfinite(draws) & (low <= draws) & (draws <= high))
