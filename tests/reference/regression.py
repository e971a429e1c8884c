"""Analysis models, from their definitions."""

import numpy as np
from scipy import optimize, special, stats


def least_squares(x, y):
    """The coefficients, the residual sum of squares and (X'X)^-1."""
    estimate = np.linalg.lstsq(x, y)[0]
    return estimate, np.sum((y - x @ estimate) ** 2), np.linalg.inv(x.T @ x)


def fisher_information(model, x, weight, b):
    eta = x @ b
    if model == "probit":
        curvature = np.exp(2 * stats.norm.logpdf(eta) - special.log_ndtr(eta) - special.log_ndtr(-eta))
    else:
        curvature = special.expit(eta) * special.expit(-eta)
    return x.T * (weight * curvature) @ x


def loglik(model, x, y, weight, b):
    log_cdf = special.log_ndtr if model == "probit" else special.log_expit
    value = np.sum(weight * (y * log_cdf(x @ b) + (1 - y) * log_cdf(-x @ b)))
    if model == "firth":
        value += np.linalg.slogdet(fisher_information(model, x, weight, b))[1] / 2
    return value


def score(model, x, y, weight, b):
    eta = x @ b
    if model == "probit":
        up, down = (np.exp(stats.norm.logpdf(eta) - special.log_ndtr(side * eta)) for side in (1, -1))
        return x.T @ (weight * (y * up - (1 - y) * down))
    p = special.expit(eta)
    residual = weight * (y - p)
    if model == "firth":
        inverse = np.linalg.inv(fisher_information(model, x, weight, b))
        residual += weight * p * (1 - p) * np.sum(x @ inverse * x, axis=1) * (0.5 - p)
    return x.T @ residual


def fit_binary(model, x, y, weight=1.0, start=None):
    """Fisher scoring with step halving."""
    b = np.zeros(x.shape[1]) if start is None else start
    for _ in range(5000):
        step = np.linalg.solve(fisher_information(model, x, weight, b), score(model, x, y, weight, b))
        while loglik(model, x, y, weight, b + step) < loglik(model, x, y, weight, b) - 1e-13 * len(y):
            step /= 2
        b = b + step
        if np.abs(step).max() < 1e-10:
            break
    return b


def is_separated(x, y):
    """Whether some direction leaves no case on the wrong side and some case strictly on the right one."""
    signed = x * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(y)), bounds=(-1, 1))
    return -best.fun > 1e-6


def level_probabilities(x, theta):
    """The multinomial logit; theta holds the coefficients of each level but the first in turn."""
    return special.softmax(np.c_[np.zeros(len(x)), x @ theta.reshape(-1, x.shape[1]).T], axis=1)


def fit_multinomial(x, shares, weight):
    """The estimate and its covariance; `shares` has a column for each level."""
    theta = np.zeros(x.shape[1] * (shares.shape[1] - 1))
    for _ in range(100):
        p = level_probabilities(x, theta)[:, 1:]
        spread = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
        information = np.einsum("i,icd,ia,ib->cadb", weight, spread, x, x).reshape(len(theta), -1)
        step = np.linalg.solve(information, ((shares[:, 1:] - p).T * weight @ x).ravel())
        theta += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            return theta, np.linalg.inv(information)
    raise RuntimeError("no convergence")
