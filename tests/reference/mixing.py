"""The sweeps that a chain needs, from the eigenvalues themselves."""

import itertools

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
    step = int(np.ceil(len(patterns) / 48))
    chosen = [patterns[int(step * (i + i * 40503 / 2**16 % 1))] for i in range(len(patterns) // step)]
    least = np.array([np.linalg.eigvalsh(precision[np.ix_(holes, holes)])[0] for holes in chosen])
    sweeps, tolerated = at_least, min(0.01, 0.1 / len(data) ** 0.5)
    while sweeps < 200 and np.mean((1 - least) ** (2 * sweeps)) * len(patterns) / len(data) > tolerated:
        sweeps += 1
    return sweeps


def feedback_sweeps(data, at_least):
    seen, p = ~np.isnan(data), data.shape[1]
    together = np.array([[np.sum(seen[:, a] & seen[:, b]) for a in range(p)] for b in range(p)])
    ridge = [np.sum(1 / counts[counts > 0]) ** 0.5 for counts in together]
    precision = np.linalg.inv(pairwise_correlation(data) + np.diag(ridge))
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    shares = seen.astype(float)
    for i, j in np.argwhere(seen):
        holes = [k for k in range(p) if not seen[i, k] and 0 < together[j, k] < together[k, k]]
        shares[i, j] /= 1 + 2 * sum(partial[j, k] ** 2 / (1 - partial[j, k] ** 2) for k in holes)
    sweeps = at_least
    for a, b in itertools.combinations(np.flatnonzero(~seen.all(axis=0)), 2):
        rows = shares[:, a] @ shares[:, b]
        kept = (1 - rows / together[a, a]) * (1 - rows / together[b, b])
        while rows and sweeps < 200 and kept**sweeps > 0.1 / max(rows, 1) ** 0.5:
            sweeps += 1
    return sweeps
