"""Tests of what a selection model assumes of a column that only its selection equation has.

Designs are (cases, terms), and `x` holds the outcome equation's.
"""

import numpy as np

from fastmc_kernels import BOUNDARY
from fastmc_kernels.compiler.jit import Flags, Floats
from fastmc_kernels.selection.heckman_ml import solve_heckman

_PRIOR_PRECISION = 1 / 2.5**2  # of a standardised probit coefficient, so that a sparse level has one
_MOST_STEPS = 25
_GRID, _ZOOMS = np.linspace(-1, 1, 17), 4


def _beyond(design: Floats, known: Floats) -> Floats:
    """What the design adds to the `known` columns. Both those and the result are orthonormal."""
    if len(design) == 0:
        return design[:, :0]
    design = design / (np.linalg.norm(design, axis=0) + 1e-150)
    left, sizes, _ = np.linalg.svd(design - known @ (known.T @ design), full_matrices=False)
    return left[:, sizes > 1e-9]


def _span(x: Floats) -> Floats:
    """With an intercept, whether or not the equation has one."""
    return _beyond(np.c_[np.ones(len(x)), x], x[:, :0])


def p_of_relevance(x: Floats, further: Floats, target: Floats) -> float:
    """The score test that the further columns tell nothing of the target, in a linear model."""
    from scipy.special import chdtrc

    known = _span(x)
    added, target = _beyond(further, known), _beyond((target - target[:1])[:, None], known)
    if not (added.size and target.size):
        return 1.0
    return float(chdtrc(added.shape[1], (len(x) - known.shape[1]) * np.sum((added.T @ target) ** 2)))


def _mills_ratios(z: Floats, observed: Flags) -> tuple[Floats, Floats, Floats]:
    """Of a probit: the observed cases' inverse Mills ratios, minus their slopes, and its covariance."""
    from scipy.special import erfcx

    signs, gamma = np.where(observed, 1.0, -1.0), np.zeros(z.shape[1])
    for _ in range(_MOST_STEPS):
        index = signs * (z @ gamma)
        ratios = (2 / np.pi) ** 0.5 / erfcx(-index / 2**0.5)
        slopes = ratios * (ratios + index)
        covariance = np.linalg.inv(z.T * slopes @ z + _PRIOR_PRECISION * np.eye(len(gamma)))
        score = (signs * ratios) @ z - _PRIOR_PRECISION * gamma
        if score @ covariance @ score < 1e-4:
            break
        gamma += covariance @ score
    return ratios[observed], slopes[observed], covariance


def _two_step_statistic(x: Floats, z: Floats, y: Floats, observed: Flags) -> float:
    """The least GMM distance of E[y | z, observed] from x'b + rho sigma lambda(z'g), for |rho| <= 1.

    The moments are those of z and lambda. Their covariance allows for the probit's own error, and for
    outcomes that are skewed or unequal in spread.
    """
    ratios, slopes, covariance = _mills_ratios(z, observed)
    known, both = _span(x[observed]), np.c_[y[observed] - y[observed].mean(), ratios]
    moments, both = _beyond(np.c_[z[observed], ratios], known), both - known @ (known.T @ both)
    if not (moments.size and both[:, 0].any()):
        return 0.0
    both[:, 0] /= both[:, 0].std()
    (of_y, of_ratio), through_probit = both.T @ moments, moments.T * slopes @ z[observed]
    spread = [moments.T * (both[:, i] * both[:, j]) @ moments for i, j in ((0, 0), (0, 1), (1, 1))]
    spread[0] += 1e-9 * np.eye(len(of_y))
    spread[2] += through_probit @ covariance @ through_probit.T

    # With t = rho sigma, sigma^2 is the variance of y - t lambda, plus t^2 times the mean slope.
    curvature = max(1 - slopes.mean() - both[:, 1].var(), 1e-3)
    tilt = np.mean(both[:, 0] * both[:, 1]) / curvature
    centre, reach = -tilt, (tilt**2 + 1 / curvature) ** 0.5
    low, high = centre - reach, centre + reach
    for _ in range(_ZOOMS):
        t = (centre + reach * _GRID).clip(low, high)[:, None, None]
        gaps = of_y[:, None] - t * of_ratio[:, None]
        weighted = np.linalg.solve(spread[0] - 2 * t * spread[1] + t**2 * spread[2], gaps)
        distances = (gaps * weighted).sum(axis=(1, 2))
        centre, reach = t.flat[distances.argmin()], reach * (_GRID[1] - _GRID[0])
    return float(distances.min())


def _likelihood_ratio(x: Floats, z: Floats, y: Floats, observed: Flags) -> float:
    """For a binary outcome with all of z in its equation, against x alone. NaN if a fit fails."""
    events = 1.0 * (y == y[observed].max())
    wide, narrow = (
        solve_heckman(np.ascontiguousarray(own), z, events, observed, True, np.zeros((0, 0)))
        for own in (z, x)
    )
    return 2 * (wide.loglik - narrow.loglik) if max(wide.status, narrow.status) <= BOUNDARY else np.nan


def p_of_exclusion(x: Floats, further: Floats, y: Floats, observed: Flags) -> float:
    """The test that the further columns are related to the observed outcomes through selection alone."""
    from scipy.special import chdtrc

    known = _span(x)
    added = _beyond(further, known)
    x, z = known * len(y) ** 0.5, np.ascontiguousarray(np.c_[known, added]) * len(y) ** 0.5
    if not added.size or observed.all() or np.count_nonzero(observed) <= z.shape[1] + 1:
        return 1.0
    statistic = _likelihood_ratio(x, z, y, observed) if len(np.unique(y[observed])) == 2 else np.nan
    if np.isnan(statistic):
        statistic = _two_step_statistic(x, z, y, observed)
    return float(chdtrc(added.shape[1], max(statistic, 0.0)))
