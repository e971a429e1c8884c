"""Heckman's selection model; theta is (b, g, log sigma unless the outcome is binary, atanh rho)."""

import numpy as np
from scipy import optimize, stats
from scipy.special import log_ndtr, ndtr

from tests.reference import bivariate
from tests.reference.derivatives import information


def _unpack(x, z, theta):
    b, g, rest = np.split(theta, [x.shape[1], x.shape[1] + z.shape[1]])
    return x @ b, z @ g, np.exp(rest[0]), np.tanh(rest[-1])


def loglik(x, z, y, observed, binary, theta):
    mean, index, sigma, rho = _unpack(x, z, theta)
    if binary:
        s = 2 * y - 1
        seen = np.log(bivariate.cdf(s * mean, index, s * rho))
    else:
        e = (y - mean) / sigma
        seen = log_ndtr((index + rho * e) / np.sqrt(1 - rho**2)) - (e**2 + np.log(2 * np.pi * sigma**2)) / 2
    return np.where(observed, seen, log_ndtr(-index)).sum()


def penalised_loglik(x, z, y, observed, binary, theta):
    probit = theta[0 if binary else x.shape[1] : x.shape[1] + z.shape[1]]
    penalty = np.log(1 - np.tanh(theta[-1]) ** 2) / 2 - probit @ probit / (2 * 2.5**2)
    return loglik(x, z, y, observed, binary, theta) + penalty


def posterior(x, z, y, observed, binary):
    """The penalised mode, and the covariance of the normal approximation there."""

    def objective(theta):
        return penalised_loglik(x, z, y, observed, binary, theta)

    start = np.full(x.shape[1] + z.shape[1] + 2 - binary, 0.01)
    mode = optimize.minimize(lambda theta: -objective(theta) / len(y), start, tol=1e-7).x
    return mode, np.linalg.inv(information(objective, mode))


def draw_unselected(rng, x, z, binary, theta):
    mean, index, sigma, rho = _unpack(x, z, theta)
    if binary:
        return rng.random(len(x)) < bivariate.cdf(mean, -index, -rho) / ndtr(-index)
    u = stats.truncnorm.rvs(-np.inf, -index, random_state=rng)
    return mean + sigma * rng.normal(rho * u, np.sqrt(1 - rho**2))
