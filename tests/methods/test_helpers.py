"""The compiled searches for helping columns, and for those that help along a curve."""

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.mi.auxiliary import choose_auxiliary, needs_square
from fastmc_kernels.numerics.f_test import f_test
from tests.reference.helpers import select


def test_the_f_test_against_scipy():
    p_value = numba.njit(lambda *arguments: f_test(*arguments))
    for df, df_left in ((1, 1), (1, 97), (6, 20), (200, 300), (3, 1e6)):
        for ratio in (1e-4, 0.5, 1, 1.3, 4, 90):
            found = p_value(float(ratio * df), float(df_left), float(df), float(df_left))
            assert found == pytest.approx(stats.f.sf(ratio, df, df_left), rel=1e-7, abs=0)


@pytest.mark.parametrize("seed", range(12))
def test_the_choice_against_plain_least_squares(seed):
    rng, n, p = np.random.default_rng(seed), [40, 150][seed % 2], 14
    values = rng.normal(size=(p, n)) + 1.5 * rng.random((p, 1)) ** 2 * rng.normal(size=n)
    factors = [2, 3, 4] + [0] * (seed % 3 == 0)
    values[factors] = np.digitize(values[factors], [-0.5, 0.5])
    observed = np.ones((p, n), bool)
    observed[0] = rng.logistic(size=n) + values[5] > -1
    columns = [Column(str(j), (0, 1, 2), coded=True) if j in factors else Column(str(j)) for j in range(p)]
    rows = [1.0 * (own == [[1], [2]]) if j in factors else own[None] for j, own in enumerate(values)]

    chosen = []
    for target, cases in ((rows[0], observed[0]), (1.0 * observed[:1], observed[1])):
        given = np.concatenate([np.ones((1, n)), *(rows[j] for j in [1, *chosen])])
        room = max(observed[0].sum() // 3 - len(rows[0]) - (len(given) - 1), 0 if chosen else 1)
        if offered := {j: rows[j][:, cases] for j in range(2, p) if j not in chosen}:
            chosen += select(target[:, cases], given[:, cases], offered, room)
    batch = Batch(tuple(columns), values[None], observed[None])
    assert choose_auxiliary(batch, range(2, p), {0, 1}) == sorted(chosen)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_squares_are_found_where_needed_and_seldom_elsewhere(is_skewed):
    rng = np.random.default_rng(1)
    x, curved, straight, harmless, noise, e = rng.normal(size=(6, 500, 600))
    if is_skewed:
        straight, noise, e = np.exp(straight) / 2, np.exp(noise), np.exp(e) / 2
    values = np.stack(
        [x + curved**2 + straight + harmless**2 / 2 + e, x, curved, straight, harmless, noise], 1
    )
    observed = np.ones(values.shape, bool)
    observed[:, 0] = rng.random(x.shape) > expit(curved**2 + straight - 2)
    batch = Batch(tuple(map(Column, "yxabcd")), values, observed)
    shares = needs_square(batch, [2, 3, 4, 5], [0], [0, 1]).mean(axis=0)
    assert shares[2] > 0.9
    assert (shares[3:] < 0.025).all()
