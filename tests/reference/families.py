"""The likelihoods of the newer families, case by case, and the sandwich from numerical derivatives."""

import numpy as np
from scipy import special, stats

from tests.reference.derivatives import derivative, information


def poisson(x, y, weight, offset, b):
    return weight @ stats.poisson.logpmf(y[:, 0], np.exp(x @ b + offset))


def gaussian(x, y, weight, offset, b):
    return -weight @ (y[:, 0] - x @ b - offset) ** 2


def logit(x, y, weight, offset, b):
    return weight @ special.log_expit((2 * y[:, 0] - 1) * (x @ b + offset))


def ordinal(x, y, weight, offset, theta):
    k, level = x.shape[1], y[:, 0].astype(int)
    cuts, eta = np.r_[-np.inf, theta[k:], np.inf], x @ theta[:k] + offset
    return weight @ np.log(special.expit(cuts[level + 1] - eta) - special.expit(cuts[level] - eta))


def cox(x, y, weight, offset, b):
    """Efron's partial likelihood, in which tied events share their mean weight. y is time, event, stratum."""
    eta, value = x @ b + offset, 0.0
    risk, stratum = weight * np.exp(eta), y[:, 2] if y.shape[1] > 2 else np.zeros(len(y))
    is_event = (y[:, 1] == 1) & (weight > 0)
    for time, own in set(zip(y[is_event, 0], stratum[is_event], strict=True)):
        tied = is_event & (y[:, 0] == time) & (stratum == own)
        at_risk, shares = risk[(y[:, 0] >= time) & (stratum == own)].sum(), np.arange(tied.sum()) / tied.sum()
        value += (
            weight[tied] @ eta[tied] - weight[tied].mean() * np.log(at_risk - shares * risk[tied].sum()).sum()
        )
    return value


def sandwich(loglik, x, y, weight, offset, cluster, theta):
    """HC1. A cluster's score is how the gradient moves with a factor on its weights."""

    def gradient(factor):
        return derivative(lambda at: loglik(x, y, weight * factor, offset, at), theta)

    groups = [cluster == label for label in np.unique(cluster[weight > 0])]
    scores = np.array([(gradient(1 + 1e-3 * own) - gradient(1 - 1e-3 * own)) / 2e-3 for own in groups])
    bread = np.linalg.inv(information(lambda at: loglik(x, y, weight, offset, at), theta))
    n, g = np.count_nonzero(weight), len(groups)
    return bread @ scores.T @ scores @ bread * g / (g - 1) * (n - 1) / (n - len(theta))
