"""Columns that are missing in turn. No row has two holes, yet five sweeps leave much of the random start."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fastmc
from tests.calibration import assert_calibrated, fits


def in_three_forms(table):
    return table.mask(np.arange(len(table))[:, None] % 3 == np.arange(table.shape[1]) % 3)


def total(rng, n=2400):
    a, b, e = rng.normal(size=(3, n))
    return in_three_forms(pd.DataFrame({"a": a, "b": b, "y": a + b + e}))


def skewed_total(rng, n=900):
    a, b = rng.gamma(4, 0.5, size=(2, n))
    return in_three_forms(pd.DataFrame({"a": a, "b": b, "y": a + b + rng.normal(size=n)}))


def among_other_items(rng, n=900):
    items = pd.DataFrame(rng.normal(size=(n, 1)) + rng.normal(size=(n, 9))).add_prefix("item")
    return total(rng, n).join(in_three_forms(items))


def bridged(table, rng):
    """Only one row in twenty has both a and y."""
    lot = rng.random(len(table))
    return table.assign(a=table["a"].mask(lot < 0.475), y=table["y"].mask(lot > 0.525))


def seldom_together(rng, n=2000):
    a, b, e = rng.normal(size=(3, n))
    return bridged(pd.DataFrame({"a": a, "b": b, "y": a + b + e}), rng)


def binary_and_seldom_together(rng, n=2000):
    a, b = 1.0 * (rng.random(n) < 0.5), rng.normal(size=n)
    return bridged(pd.DataFrame({"a": a, "b": b, "y": 1.0 * (rng.random(n) < expit(a + b - 0.5))}), rng)


@pytest.mark.parametrize(
    ("make", "family"),
    [
        (total, "gaussian"),
        (skewed_total, "gaussian"),
        (among_other_items, "gaussian"),
        (seldom_together, "gaussian"),
        (binary_and_seldom_together, "logit"),
    ],
)
def test_slopes_are_unbiased_and_covered(make, family):
    assert_calibrated(fits(make, "y ~ a + b", "a", 100, family=family), 1, bias=0.02, coverage=0.93)


def test_too_few_iterations_get_a_note():
    notes = fastmc.mice(total(np.random.default_rng(1)), m=2, iterations=5, seed=1).notes
    assert any("missing together or in turn, so the chains may be biased at 5" in note for note in notes)
