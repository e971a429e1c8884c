"""Full-information maximum likelihood: the regression that a normal model of incomplete data implies.

With M the fitted second moments of the coordinates, the coefficients are b = M_xx^-1 M_xy. A change in M
moves b_t by a_t' dM r, where r is the residual y - x'b and a_t is row t of M_xx^-1 x, both as combinations
of the coordinates. The delta method takes that through the observed information of the incomplete
coordinates given the complete ones, and through the normal-theory variance of the latter's own moments.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, Integers, kernel, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.normal.coordinates import AT_FAULT, Coordinates, find_coordinates, split_missing
from fastmc_kernels.normal.em import Model, add_multiple, new_model
from fastmc_kernels.normal.information import Curvature, maximise_likelihood, new_curvature
from fastmc_kernels.normal.patterns import Patterns, condensed, find_patterns
from fastmc_kernels.numerics.checks import check_length
from fastmc_kernels.numerics.linalg import (
    copy,
    dot,
    orthonormalise,
    remove_component,
    solve_lower,
    solve_upper,
)
from fastmc_kernels.status import OK, SINGULAR, TOO_FEW_ROWS

MOST_PARAMETERS = 5200  # those of 100 incomplete variables, whose information takes 400 MB


class FimlFit(NamedTuple):
    """All is NaN if the fit failed. `fmi` is each coefficient's fraction of missing information."""

    estimate: Floats
    se: Floats
    covariance: Floats
    fmi: Floats
    status: int


class FimlFits(NamedTuple):
    """By replication. `roles` says what became of each variable."""

    estimate: Floats
    covariance: Floats
    fmi: Floats
    r_squared: Floats
    roles: Integers
    status: Integers


@kernel
def parameter_count(variables: int, incomplete: int) -> int:
    return incomplete * (2 * variables - incomplete + 1) // 2


@setup
def _open_parameters(data: Patterns, coordinates: Coordinates) -> Flags:
    """(q, c + q): the pairs of coordinates whose relation no case shows."""
    c, q = data.c, data.q
    is_open, has = np.ones((q, c + q), np.bool_), np.empty(q, np.bool_)
    for j in range(q):
        for b in range(c):
            is_open[j, b] = coordinates.is_open[coordinates.source[c + j], b]
    for g in range(len(data.counts)):
        for j in range(q):
            has[j] = True
        for a in range(data.lacks[g]):
            has[data.holes[g, a]] = False
        for j in range(q):
            for b in range(q):
                is_open[j, c + b] &= not (has[j] & has[b])
    return is_open


@routine
def _are_identified(coordinates: Coordinates, is_open: Flags, needed: int, roles: Integers) -> bool:
    c, source = coordinates.c, coordinates.source
    for j in range(len(is_open)):
        for b in range(c, c + j):
            if is_open[j, b] and source[c + j] < needed:  # then so is b's, which comes before it
                roles[source[c + j]] = roles[source[b]] = AT_FAULT
                return False
    return True


@routine
def _whiten(loading: Floats, model: Model, work: Curvature, c: int, q: int, out: Floats) -> None:
    """A combination of the coordinates, as one of z and the independent errors e, with u = B z + R^-1 e."""
    for b in range(c):
        out[b] = dot(work.means[b], loading, c + q)
    copy(loading[c:], out[c:], q)
    solve_lower(model.factor, q, out[c:])


@routine
def _unwhiten(
    white: Floats, model: Model, work: Curvature, c: int, q: int, mean: Floats, own: Floats
) -> None:
    """The covariances of such a combination with the coordinates: through z, and through the errors."""
    for b in range(c):
        add_multiple(white[b], work.means[b], mean, c + q)
    copy(white[c:], own[c:], q)
    solve_upper(model.factor, q, own[c:])


@setup
def _regress(
    loadings: Floats,
    data: Patterns,
    model: Model,
    work: Curvature,
    estimate: Floats,
    out: Floats,
    fmi: Floats,
    r_squared: Floats,
) -> int:
    """Variable k on the k before it. `out` takes the covariance matrix, and `r_squared` one value."""
    k, c, q, p, size = len(estimate), data.c, data.q, data.c + data.q, len(work.free)
    white, basis, slopes = zero_rows(k + 1, p), zero_rows(k, k), zero_rows(k, size)
    levers, means, errors = zero_rows(k + 1, p), zero_rows(k + 1, p), zero_rows(k + 1, p)
    for t in range(k + 1):
        _whiten(loadings[t], model, work, c, q, white[t])
    if not orthonormalise(white[:k], p, basis):
        return SINGULAR
    total, of_constant = 0.0, 0.0  # coordinate 0 is the constant, which the terms may or may not span
    for t in range(k):
        estimate[t] = 0.0
        of_constant += white[t, 0] ** 2 / p
    for b in range(1 if of_constant > 1.0 - 1e-12 else 0, p):
        total += white[k, b] ** 2
    for s in range(k):
        share = remove_component(white[s], white[k], p)
        for t in range(s + 1):
            estimate[t] += share * basis[s, t]
            add_multiple(basis[s, t] / p, white[s], levers[t], p)
    copy(white[k], levers[k], p)
    for t in range(k + 1):
        _unwhiten(levers[t], model, work, c, q, means[t], errors[t])

    for t in range(k):
        for s in range(size):
            j, b = c + work.free[s, 0], work.free[s, 1]
            slope = errors[t, j] * (means[k, b] + errors[k, b]) + errors[k, j] * means[t, b]
            if b >= c:
                slope += errors[t, b] * (means[k, j] + errors[k, j]) + errors[k, b] * means[t, j]
            slopes[t, s] = slope
        solve_lower(work.factor, size, slopes[t])

    r, variance = levers[k], dot(levers[k], levers[k], p)
    r_squared[0] = 1.0 - variance / total
    for t in range(k):
        for s in range(t + 1):
            a, other = levers[t], levers[s]
            of_z = _inner(a, other, c) * _inner(r, r, c) + _inner(a, r, c) * _inner(other, r, c)
            of_z -= 2.0 * a[0] * other[0] * r[0] * r[0]  # the constant does not vary
            out[t, s] = out[s, t] = dot(slopes[t], slopes[s], size) + of_z / data.n
        if_complete = variance * dot(levers[t], levers[t], p) / data.n
        fmi[t] = max(1.0 - if_complete / out[t, t], 0.0) if out[t, t] > 0.0 else 0.0
    return OK


@routine
def _inner(a: Floats, b: Floats, n: int) -> float:
    """Unlike `dot`, whatever follows the first n values."""
    inner = 0.0
    for i in range(n):
        inner += a[i] * b[i]
    return inner


@setup
def _fit(values: Floats, observed: Flags, fits: FimlFits, r: int) -> int:
    k, roles = fits.estimate.shape[1], fits.roles[r]
    if values.shape[1] <= k:
        return TOO_FEW_ROWS
    coordinates = find_coordinates(values, observed, k + 1, roles)
    if coordinates.status != OK:
        return coordinates.status
    data = condensed(find_patterns(coordinates, observed), True)
    is_open = _open_parameters(data, coordinates)
    if not _are_identified(coordinates, is_open, k + 1, roles):
        return SINGULAR
    model, work = new_model(data, np.empty(data.q, np.int64)), new_curvature(data, is_open)
    status = maximise_likelihood(data, model, work)
    if status != OK:
        return status
    return _regress(
        coordinates.loadings,
        data,
        model,
        work,
        fits.estimate[r],
        fits.covariance[r],
        fits.fmi[r],
        fits.r_squared[r:],
    )


@kernel
def fiml_batch(values: Floats, observed: Flags, k: int) -> FimlFits:
    """The data are (replications, variables, rows): k terms, then the outcome, then the auxiliaries."""
    replications, variables, _ = values.shape
    fits = FimlFits(
        np.full((replications, k), np.nan),
        np.full((replications, k, k), np.nan),
        np.full((replications, k), np.nan),
        np.full(replications, np.nan),
        np.zeros((replications, variables), np.int64),
        np.zeros(replications, np.int64),
    )
    for r in range(replications):
        fits.status[r] = _fit(values[r], observed[r], fits, r)
    return fits


@checked_kernel("x", "auxiliary")
def fit_fiml(x: Floats, y: Floats, auxiliary: Floats) -> FimlFit:
    """Regress y (n) on x (n, k), which includes any intercept column. NaN marks a missing value.

    The columns of x, y and `auxiliary` (n, any number) that have holes are taken as jointly normal given the
    others. Standard errors come from the observed information.
    """
    n, k = x.shape
    check_length(y, n)
    if k == 0 or len(auxiliary) != n:
        raise ValueError("x must have at least one column, and as many rows as auxiliary")
    shape = (1, k + 1 + auxiliary.shape[1], n)
    values, observed = np.empty(shape), np.empty(shape, np.bool_)
    incomplete = split_missing(y, values[0, k], observed[0, k])
    for j in range(k):
        incomplete += split_missing(x[:, j], values[0, j], observed[0, j])
    for j in range(auxiliary.shape[1]):
        incomplete += split_missing(auxiliary[:, j], values[0, k + 1 + j], observed[0, k + 1 + j])
    if parameter_count(shape[1], incomplete) > MOST_PARAMETERS:
        raise ValueError("the model has too many parameters: it can take about 100 incomplete columns")
    fits, se = fiml_batch(values, observed, k), np.empty(k)
    for t in range(k):
        se[t] = math.sqrt(fits.covariance[0, t, t])
    return FimlFit(fits.estimate[0], se, fits.covariance[0], fits.fmi[0], fits.status[0])
