"""Chained equations, with every model fitted afresh at every visit."""

import numpy as np

from tests.reference import heckman
from tests.reference.regression import fit_multinomial, least_squares, level_probabilities


def _predictors(data, observed, columns, imputers, levels):
    """An intercept, then the columns standardised by their observed values; and their pseudo-cases."""
    design, blocks = [np.ones((len(data), 1))], []
    for c in columns:
        parts = [(data[:, c], levels[c], observed[:, c])]
        if imputers[c] == "heckman":
            parts.append((1 - observed[:, c], 2, slice(None)))
        for values, count, known in parts:
            block = np.eye(count)[values.astype(int), 1:] if count else values[:, None]
            centre, sd = block[known].mean(axis=0), block[known].std(axis=0, ddof=1)
            design.append((block - centre) / sd)
            blocks.append((np.eye(count)[:, 1:] - centre) / sd if count else np.array([[-1.0], [1.0]]))
    x = np.hstack(design)
    pseudo, first = [], 1
    for block in blocks:
        pseudo.append(np.pad(block, ((0, 0), (first, x.shape[1] - first - block.shape[1]))))
        first += block.shape[1]
    return x, np.vstack(pseudo) + np.eye(x.shape[1])[0]


def _linear(rng, x, y, seen, imputer):
    b, squares, inverse = least_squares(x[seen], y[seen])
    sigma = np.sqrt(squares / rng.chisquare(seen.sum() - len(b)))
    means = x[~seen] @ rng.multivariate_normal(b, sigma**2 * inverse)
    if imputer == "norm":
        return rng.normal(means, sigma)
    nearest = np.argsort(np.abs(means[:, None] - x[seen] @ b), axis=1)
    donors = nearest[np.arange(len(means)), rng.integers(5, size=len(means))]
    gaps = means - x[seen][donors] @ b
    moved = y[seen][donors] + (gaps * (np.abs(gaps) > 0.1 * sigma) if imputer == "lrd" else 0)
    return y[seen][np.abs(moved[:, None] - y[seen]).argmin(axis=1)]


def _categorical(rng, x, pseudo, y, seen, levels):
    dummies = np.eye(levels)[y[seen].astype(int)]
    overall = (dummies.sum(axis=0) + 0.5) / (len(dummies) + 0.5 * levels)
    shares, design = np.r_[dummies, np.tile(overall, (len(pseudo), 1))], np.r_[x[seen], pseudo]
    weight = np.r_[np.ones(seen.sum()), np.full(len(pseudo), x.shape[1] / len(pseudo))]
    mode, covariance = fit_multinomial(design, shares, weight)
    theta, k = rng.multivariate_normal(mode, covariance), x.shape[1]
    counts = weight @ shares
    if (np.abs(0.5 - overall) * (k - 1) > 0.25 * np.sqrt(counts * (1 - counts / counts.sum()))).any():
        change = np.linalg.solve(covariance, theta - mode)[::k]
        wanted = np.log(counts) + np.r_[-change.sum(), change] / counts
        for _ in range(30):
            gaps = wanted - np.log(weight @ level_probabilities(design, theta))
            theta[::k] += gaps[1:] - gaps[0]
    return rng.multinomial(1, level_probabilities(x[~seen], theta)).argmax(axis=1)


def impute_once(rng, data, observed, imputers, levels, iterations):
    """One chain's imputed values, column by column. Every column predicts all the others."""
    data, incomplete = data.copy(), np.flatnonzero(~observed.all(axis=0))
    for j in incomplete:
        data[~observed[:, j], j] = rng.choice(data[observed[:, j], j], np.sum(~observed[:, j]))
    for j in np.tile(incomplete, iterations):
        x, pseudo = _predictors(data, observed, np.delete(range(len(levels)), j), imputers, levels)
        y, seen, binary = data[:, j], observed[:, j], levels[j] == 2
        if imputers[j] == "heckman":
            theta = rng.multivariate_normal(*heckman.posterior(x, x, y, seen, binary))
            y[~seen] = heckman.draw_unselected(rng, x[~seen], x[~seen], binary, theta)
        elif levels[j]:
            y[~seen] = _categorical(rng, x, pseudo, y, seen, levels[j])
        else:
            y[~seen] = _linear(rng, x, y, seen, imputers[j])
    return data.T[~observed.T]
