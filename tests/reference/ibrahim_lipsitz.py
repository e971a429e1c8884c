"""The model of Ibrahim and Lipsitz by plain EM; theta is (b, a, a_y)."""

import numpy as np
from scipy.special import expit

from tests.reference.regression import fit_binary


def _probabilities(x, z, theta):
    """P(y = 1), and P(missing) given y = 0 and y = 1."""
    b, a = np.split(theta[:-1], [x.shape[1]])
    return expit(x @ b), expit(z @ a), expit(z @ a + theta[-1])


def loglik(x, z, y, observed, theta):
    p, q0, q1 = _probabilities(x, z, theta)
    seen = np.where(y == 1, p * (1 - q1), (1 - p) * (1 - q0))
    return np.log(np.where(observed, seen, p * q1 + (1 - p) * q0)).sum()


def em_step(model, x, z, y, observed, theta):
    p, q0, q1 = _probabilities(x, z, theta)
    one = np.where(observed, y, p * q1 / (p * q1 + (1 - p) * q0))
    weight, outcome = np.r_[one, 1 - one], np.repeat([1.0, 0.0], len(y))
    b = fit_binary(model, np.r_[x, x], outcome, weight, theta[: x.shape[1]])
    missing = np.tile(1.0 - observed, 2)
    return np.r_[b, fit_binary(model, np.c_[np.r_[z, z], outcome], missing, weight, theta[x.shape[1] :])]


def start(x, z, y, observed, coefficient_of_y=0.0):
    return np.r_[fit_binary("firth", x[observed], y[observed]), np.zeros(z.shape[1]), coefficient_of_y]
