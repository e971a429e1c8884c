import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.mi.dependencies import Dependencies
from fastmc_kernels import default_plan
from fastmc_kernels.batches import survey_batch
from fastmc_kernels.chained.feedback import feedback_sweeps
from fastmc_kernels.chained.mixing import needed_sweeps
from fastmc_kernels.chained.schedule import nested_schedule
from fastmc_kernels.chained.survey import UNSURE
from fastmc_kernels.numerics.correlations import correlation
from fastmc_kernels.numerics.thinning import sampled_rows
from tests.reference import mixing


def survey(data, levels, at_least=5):
    values = np.ascontiguousarray(data.T[None])
    plan, anchored = default_plan(np.array(levels)), np.zeros(len(levels), bool)
    return survey_batch(values, ~np.isnan(values), plan, anchored, len(levels), at_least)[0]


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
        matrix, p = mixing.pairwise_correlation(data), data.shape[1]
        if np.linalg.eigvalsh(matrix)[0] > 0.005:
            precision, sample = np.linalg.inv(matrix), data.T.copy()
            found.append(needed_sweeps(precision, sample, np.arange(p), len(data), at_least))
            assert found[-1] == mixing.needed_sweeps(data, at_least)
            assert needed_sweeps(precision, sample, np.zeros(p, np.int64), len(data), at_least) == at_least
    assert len(found) > 200
    assert len(set(found)) > 10


def test_the_models_sweeps_agree_with_the_reference():
    rng, found = np.random.default_rng(4), []
    for _ in range(200):
        data, at_least = correlated(rng), rng.choice([1, 5])
        data[np.arange(len(data)), rng.integers(data.shape[1], size=len(data))] *= rng.choice([1, np.nan])
        if np.linalg.eigvalsh(matrix := correlation(data.T.copy()))[0] > 0 and data.shape[1] > 2:
            found.append(feedback_sweeps(matrix.copy(), data.T.copy(), len(data), at_least))
            assert found[-1] == mixing.feedback_sweeps(data, at_least)
    assert len(found) > 80
    assert len(set(found)) > 10


def test_dropout_needs_no_sweeps_for_its_models():
    rng = np.random.default_rng(5)
    data = rng.normal(size=(6, 500)).cumsum(axis=0)
    matrix = np.corrcoef(data)
    data[np.arange(6)[:, None] > rng.integers(6, size=500)] = np.nan
    assert feedback_sweeps(matrix, data, 500, 1) == 1


@pytest.mark.parametrize("n", [0, 1, 2000, 2001, 6000, 10_000, 30_000, 123_457])
def test_a_sample_of_rows_sees_groups_that_take_turns(n):
    rows = sampled_rows(n, 2000)
    assert min(n, 1000) <= len(rows) <= min(n, 2000)
    assert (np.diff([-1, *rows, n]) > 0).all()
    for groups in range(2, 13) if n > 1 else ():
        assert_allclose(np.bincount(rows % groups) / len(rows), 1 / groups, rtol=0.25)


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
        search, sweeps = Dependencies(default_plan(np.array(levels)), batch, set()), survey(data, levels)
        search.search()
        assert sweeps == UNSURE or not search.notes
        passed, found = passed + (sweeps != UNSURE), found + bool(search.notes)
    assert passed > 400
    assert found > 200


def test_a_nested_schedule_is_a_sequence_of_blocked_steps():
    """A column may ignore another only if that is missing wherever it is, and is redrawn before any use."""
    rng, ignored = np.random.default_rng(3), 0
    for _ in range(300):
        p = rng.integers(2, 9)
        risks = rng.random((3, 30))[rng.integers(3, size=p)]
        observed = risks > rng.choice([0, 0.2, 0.4, 0.6], (p, 1))
        schedule = nested_schedule(observed, default_plan(np.zeros(p, np.int64)), *np.zeros((2, p), bool))
        assert sorted(schedule.columns) == np.flatnonzero(~observed.all(axis=1)).tolist()
        stale = set()
        for j, left_out in zip(schedule.columns, schedule.left_out, strict=True):
            assert not (observed[left_out] & ~observed[j]).any()
            assert stale - {j} <= set(np.flatnonzero(left_out))
            stale, ignored = set(np.flatnonzero(left_out)), ignored + left_out.sum()
        assert not stale
    assert ignored > 300
