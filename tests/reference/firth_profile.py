"""The profile of Firth's penalised likelihood, by a general optimiser from several starts."""

import itertools

import numpy as np
from scipy import optimize, special, stats


def penalised(x, y, beta):
    """The penalised log-likelihood and its gradient."""
    eta = x @ beta
    weight = special.expit(eta) * special.expit(-eta)
    q, r = np.linalg.qr(x * np.sqrt(weight)[:, None])
    with np.errstate(divide="ignore"):
        value = special.log_expit((2 * y - 1) * eta).sum() + np.log(np.abs(np.diag(r))).sum()
    p = special.expit(eta)
    return value, x.T @ (y - p + (q**2).sum(axis=1) * (0.5 - p))


def deviance(x, y, estimate, j, held, further):
    """Under separation there are several maxima: `further` lists multiples of each estimate to start from."""

    def loss(others):
        value, gradient = penalised(x, y, np.insert(others, j, held))
        return -value, -np.delete(gradient, j)

    others = np.delete(estimate, j)
    if len(others):
        starts = [share * others for share in (0, 1, 2)]
        starts += [others * shares for shares in itertools.product(further, repeat=len(others))]
        with np.errstate(all="ignore"):
            fits = [optimize.minimize(loss, start, jac=True, tol=1e-8) for start in starts]
        lowest = np.nanmin([fit.fun for fit in fits])
    else:
        lowest = loss(others)[0]
    return 2 * (penalised(x, y, estimate)[0] + lowest)


def p_value(x, y, estimate, j, held=0.0, further=()):
    return stats.chi2.sf(deviance(x, y, estimate, j, held, further), 1)
