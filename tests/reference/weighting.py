"""Weighting as one stack of estimating equations, solved and differentiated numerically."""

import numpy as np
from scipy import optimize, special

from tests.reference.derivatives import derivative

MEANS = {"gaussian": lambda eta: eta, "logit": special.expit, "poisson": np.exp}


def solve(equations, size, k, weight, cluster):
    """The first k parameters and their sandwich. `equations` gives (cases, size)."""

    def sums(theta):
        return weight @ equations(theta)

    theta = optimize.root(sums, np.zeros(size), method="lm", tol=1e-14).x
    terms, factor = weight[:, None] * equations(theta), 1.0
    if cluster is not None:
        terms = np.array([terms[cluster == label].sum(axis=0) for label in np.unique(cluster[weight > 0])])
        factor = len(terms) / (len(terms) - 1)
    influence = terms @ np.linalg.inv(derivative(sums, theta))
    return theta[:k], factor * (influence.T @ influence)[:k, :k]


def ipw(family, x, y, z, seen, weight, cluster=None, offset=0.0):
    k, y = x.shape[1], np.where(seen, y, 0.0)

    def equations(theta):
        p = special.expit(z @ theta[k:])
        residual = seen / p * (y - MEANS[family](x @ theta[:k] + offset))
        return np.c_[x * residual[:, None], z * (seen - p)[:, None]]

    return solve(equations, k + z.shape[1], k, weight, cluster)


def aipw(family, x, y, z, v, seen, weight, cluster=None, offset=0.0):
    k, y, ends = x.shape[1], np.where(seen, y, 0.0), np.cumsum([x.shape[1], z.shape[1], v.shape[1]])

    def equations(theta):
        own, of_response, of_outcome = np.split(theta, ends[:2])
        p, m = special.expit(z @ of_response), MEANS[family](v @ of_outcome + offset)
        residual = m + seen * (y - m) / p - MEANS[family](x @ own + offset)
        return np.c_[x * residual[:, None], z * (seen - p)[:, None], v * (seen * (y - m))[:, None]]

    return solve(equations, ends[-1], k, weight, cluster)
