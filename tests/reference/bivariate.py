"""The bivariate normal distribution function."""

import numpy as np
from scipy.special import log_ndtr, ndtr, owens_t

NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


def cdf_by_quadrature(h, k, r):
    """The integral of phi(x) Phi((k - r x) / sqrt(1 - r^2)) up to h; accurate in relative terms."""
    offsets = 1e-11 * 1.6 ** np.arange(54)
    bends = np.array([h, r * k, k / r if r else 0.0])[:, None]
    edges = np.r_[np.arange(-45, 45, 0.5), (bends + np.r_[-offsets, 0, offsets]).ravel()]
    edges = np.unique(np.clip(edges, -45, h))
    half = np.diff(edges)[:, None] / 2
    x = edges[:-1, None] + half * (NODES + 1)
    height = np.exp(log_ndtr((k - r * x) / np.sqrt((1 - r) * (1 + r))) - x * x / 2)
    return np.sum(height * half * WEIGHTS) / np.sqrt(2 * np.pi)


def cdf(h, k, r):
    """Owen's (1956) formula, for arrays with h and k other than zero; accurate in absolute terms."""
    root = np.sqrt(1 - r * r)
    corners = owens_t(h, (k - r * h) / (h * root)) + owens_t(k, (h - r * k) / (k * root))
    return np.maximum((ndtr(h) + ndtr(k)) / 2 - corners - (h * k < 0) / 2, 1e-300)
