"""The sweeps that a chain needs, from the eigenvalues themselves."""

import numpy as np


def pairwise_correlation(data):
    """Of rows by columns with NaNs: each column is centred and scaled by all of its own values."""
    centred = data - np.nanmean(data, axis=0)
    p = data.shape[1]
    covariance = np.array([[np.nanmean(centred[:, a] * centred[:, b]) for a in range(p)] for b in range(p)])
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def needed_sweeps(data, at_least):
    precision = np.linalg.inv(pairwise_correlation(data))
    precision /= np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    patterns = [holes for holes in np.isnan(data) if holes.sum() > 1]
    if not patterns:
        return at_least
    chosen = patterns[:: int(np.ceil(len(patterns) / 48))]
    least = np.array([np.linalg.eigvalsh(precision[np.ix_(holes, holes)])[0] for holes in chosen])
    sweeps, tolerated = at_least, min(0.01, 0.1 / len(data) ** 0.5)
    while sweeps < 200 and np.mean((1 - least) ** (2 * sweeps)) * len(patterns) / len(data) > tolerated:
        sweeps += 1
    return sweeps
