"""Data for the kernels' tests."""

import json
from pathlib import Path

import numpy as np
from scipy.special import expit

from tests.reference.amputation import missing_probabilities

DATA = Path(__file__).parents[1] / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text())
# The log-odds that y is missing, per unit of x1, x2, x3 and y.
MECHANISMS = np.array([[0.5, 0.5, 0.5, 0], [1, 1, 1, 0], [1, -0.5, 1, 1], [1, -0.5, 1, 2]])


def with_intercept(x):
    return np.ascontiguousarray(np.c_[np.ones(len(x)), x])


def read(name):
    """The design (intercept, x1, x2, x3), and y with NaN where it is missing."""
    table = np.genfromtxt(DATA / name, delimiter=",", skip_header=1)
    return with_intercept(table[:, 1:]), table[:, 0].copy()


def logistic_sample(rng, n):
    x = rng.normal(size=(n, 3))
    return with_intercept(x), 1.0 * (rng.random(n) < expit(x.sum(axis=1)))


def mnar_sample(rng, n, prop, weights):
    """x, z = x, y and observed."""
    x, y = logistic_sample(rng, n)
    risk = missing_probabilities(np.c_[x[:, 1:], y], slice(None), weights, prop, "right", "raw")
    return x, x, y, rng.random(n) >= risk


def selection_sample(rng, n, rho, binary):
    """x, z, y and observed in Galimard's design; b is (0, 1, 1)."""
    z = with_intercept(rng.normal(0, np.sqrt(0.5), (n, 3)))
    u, own = rng.normal(size=(2, n))
    latent = z[:, 1] + z[:, 2] + rho * u + np.sqrt(1 - rho**2) * own
    return z[:, :3].copy(), z, 1.0 * (latent > 0) if binary else latent, z @ [0.75, 1, -0.5, 1] + u > 0
