import numpy as np
from numpy.testing import assert_allclose

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.mi.dependencies import DependentChains
from fastmc_kernels import default_plan
from fastmc_kernels.batches import survey_batch
from fastmc_kernels.chained.survey import UNSURE, correlation
from tests.reference import mixing


def survey(data, levels, at_least=5):
    values = np.ascontiguousarray(data.T[None])
    return survey_batch(values, ~np.isnan(values), np.array(levels), at_least)[0]


def correlated(rng):
    n, p = rng.integers(40, 400), rng.integers(2, 8)
    data = rng.normal(size=(n, 1)) * rng.uniform(0, 3, p) + rng.normal(size=(n, p))
    data[rng.random((n, 1)) < rng.uniform(0, 0.4, p)] = np.nan
    return data


def test_sweeps_agree_with_the_reference():
    rng, found = np.random.default_rng(1), []
    for _ in range(300):
        data, at_least = correlated(rng), rng.choice([1, 5, 30])
        assert_allclose(correlation(data.T.copy()), mixing.pairwise_correlation(data), atol=1e-12)
        if (sweeps := survey(data, [0] * data.shape[1], at_least)) != UNSURE:
            assert sweeps == mixing.needed_sweeps(data, at_least)
            found.append(sweeps)
    assert len(found) > 200
    assert len(set(found)) > 10


def related(rng):
    """A table in which some columns may determine others, closely or loosely; and their levels."""
    n = rng.choice([15, 40, 150, 2500])
    a, b, noise = rng.normal(size=(3, n))
    noise *= rng.choice([0, 0.02, 0.1, 0.2, 1])
    group = np.digitize(a + noise, [-0.5, 0.5])
    offered = [
        (a, 0),
        (b, 0),
        (a + b + noise, 0),
        (2 * a + noise, 0),
        (group, 3),
        (group**2, 0),
        (2 - group, 3),
    ]
    offered += [
        (group == 1, 2),
        (group == 2, 2),
        (b > 0, 2),
        (rng.normal(size=n), 0),
        (rng.integers(4, size=n), 4),
    ]
    chosen = [offered[i] for i in rng.permutation(len(offered))[: rng.integers(2, 6)]]
    data = np.array([values for values, _ in chosen], float).T
    risk = rng.random((n, rng.choice([1, len(chosen)])))
    data[risk < rng.choice([0, 0.2, 0.2], len(chosen))] = np.nan
    return data, [levels for _, levels in chosen]


def test_what_the_survey_passes_holds_nothing_for_the_search():
    rng, passed, found = np.random.default_rng(2), 0, 0
    for _ in range(1500):
        data, levels = related(rng)
        columns = tuple(
            Column(str(j), tuple(range(count)), coded=count > 2) for j, count in enumerate(levels)
        )
        batch = Batch(columns, data.T[None].copy(), ~np.isnan(data.T[None]))
        search, sweeps = DependentChains(default_plan(np.array(levels)), batch, set()), survey(data, levels)
        if sweeps != UNSURE:
            assert not search.is_needed
            assert sweeps == search.needed_iterations(5)
        passed, found = passed + (sweeps != UNSURE), found + search.is_needed
    assert passed > 400
    assert found > 200
