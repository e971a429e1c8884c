"""Joint tests, marginal effects and bootstrap variances, written out plainly."""

import numpy as np


def d1(estimates, covariances, df_complete):
    """F and its denominator's degrees of freedom, for more than four of those between imputations."""
    m, k = estimates.shape
    mean, inverse = estimates.mean(axis=0), np.linalg.inv(covariances.mean(axis=0))
    r = (1 + 1 / m) * np.trace(np.atleast_2d(np.cov(estimates.T)) @ inverse) / k
    statistic, t = mean @ inverse @ mean / (k * (1 + r)), k * (m - 1)
    if np.isinf(df_complete):
        return statistic, 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
    a, v = r * t / (t - 2), df_complete * (df_complete + 1) / (df_complete + 3)
    two, four = v - 2 * (1 + a), v - 4 * (1 + a)
    terms = [
        a**2 * two / ((1 + a) ** 2 * four),
        8 * a**2 * two / ((1 + a) * four**2),
        4 * a**2 / ((1 + a) * four),
        4 * a**2 / (four * two),
        16 * a**2 * two / four**3,
        8 * a**2 / four**2,
    ]
    return statistic, 4 + 1 / (1 / four + sum(terms) / (t - 4))


def delta_method(function, estimate, covariance):
    """A function of the coefficients and its SE, from central differences."""
    steps = 1e-6 * np.eye(len(estimate))
    gradient = np.array([function(estimate + step) - function(estimate - step) for step in steps]) / 2e-6
    return function(estimate), np.sqrt(gradient @ covariance @ gradient)


def bootstrap_anova(estimates):
    """The estimate, SE and degrees of freedom from (resamples, imputations) estimates."""
    b, d = estimates.shape
    between = d * estimates.mean(axis=1).var(ddof=1)
    within = estimates.var(axis=1, ddof=1).mean()
    variance = (1 + 1 / b) * (between - within) / d + within / (b * d)
    noise = ((b + 1) / (b * d) * between) ** 2 / (b - 1) + within**2 / (b * d**2 * (d - 1))
    return estimates.mean(), np.sqrt(variance), variance**2 / noise
