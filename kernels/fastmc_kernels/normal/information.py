"""The observed information of the normal model, and Newton's method on it.

Parameter (j, b), for b <= c + j, is the coefficient of u_j (z, u)_b in the log density: minus that entry of
[H, P], or half of that on P's diagonal. As in any exponential family, the score is the expectation of these
products given what is observed, less that given z alone; and the information is their covariance given z,
less that given what is observed (Louis 1982). For a normal vector w with the covariance C,

    cov(w_a w_b, w_c w_d) = C_ac W_bd + C_ad W_bc + C_bc W_ad + C_bd W_ac,  where W = E(w) E(w)' + C / 2.
"""

from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats, Integers, inlined, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.normal.em import Model, add_multiple, expect, factor_block, invert, run_em
from fastmc_kernels.normal.patterns import Patterns, add_products, clear
from fastmc_kernels.numerics.linalg import cholesky, copy, solve_lower, solve_upper
from fastmc_kernels.status import NOT_CONVERGED, OK, SINGULAR

_SETTLED = 1e-11  # the squared length of Newton's step, in standard errors
_NO_GAIN = 1e-14  # of an EM step, for each case
_ROUNDS = 60
_MOST_DETOURS = 8  # by EM, each twice as long as the last
_HALVINGS = 4


class Curvature(NamedTuple):
    free: Integers  # (parameters, 2): each one's j and b
    factor: Floats  # the information, then its Cholesky factor
    step: Floats
    means: Floats  # [I, B'], (c, c + q): the mean of (z, u) at each unit vector z
    sums: Floats  # of C_ac W_bd over the patterns, by the pairs (a, c) and (b, d)
    products: Floats  # one pattern's W
    packed: Floats  # its lower triangle


@inlined
def _pair(a: int, b: int) -> int:
    high = max(a, b)
    return (high * (high + 1) >> 1) + min(a, b)


@setup
def new_curvature(data: Patterns, is_open: Flags) -> Curvature:
    """Parameters that are open, in (q, c + q), stay where they are: the likelihood is flat along them."""
    c, q, p = data.c, data.q, data.c + data.q
    free, size = np.empty((q * p, 2), np.int64), 0
    for j in range(q):
        for b in range(c + j + 1):
            free[size, 0], free[size, 1] = j, b
            size += not is_open[j, b]
    square, sums, wide = (
        zero_rows(size + 2, size),
        zero_rows(_pair(q, 0) + 1, _pair(p, 0)),
        zero_rows(c + p, p),
    )
    return Curvature(free[:size], square[:-1], square[-1], wide[:c], sums[:-1], wide[c:], sums[-1])


@routine
def _add_pattern(
    data: Patterns, model: Model, holes: Integers, m: int, count: int, sign: float, work: Curvature
) -> None:
    """From the products of the pattern's means in `work.products`, and its C in `model.covariance`."""
    c, p = data.c, data.c + data.q
    for a in range(p):
        copy(work.products[a], work.packed[_pair(a, 0) :], a + 1)
    for a in range(m):
        for b in range(a + 1):
            work.packed[_pair(c + holes[a], c + holes[b])] += 0.5 * count * model.covariance[a, b]
    for a in range(m):
        for b in range(a + 1):
            target = work.sums[_pair(holes[a], holes[b])]
            add_multiple(sign * model.covariance[a, b], work.packed, target, _pair(p, 0))


@routine
def _differentiate(data: Patterns, model: Model, work: Curvature) -> None:
    """After an E step: the score into `step`, the information into `factor`, and Sigma into the model."""
    c, q, p, sums = data.c, data.q, data.c + data.q, work.sums
    clear(sums)
    for g in range(len(data.counts)):
        if data.lacks[g]:
            factor_block(model, c, data.holes[g], data.lacks[g])
            invert(model, data.lacks[g])
            clear(work.products)
            add_products(model.filled, data.starts[g], data.starts[g + 1], 0, p, work.products)
            _add_pattern(data, model, data.holes[g], data.lacks[g], data.counts[g], -1.0, work)

    factor_block(model, c, model.every, q)
    invert(model, q)
    clear(work.means)
    for b in range(c):
        work.means[b, b] = 1.0
        for j in range(q):
            for t in range(q):
                work.means[b, c + j] -= model.covariance[j, t] * model.natural[t, b]
    clear(work.products)
    add_products(work.means, 0, c, 0, p, work.products)
    _add_pattern(data, model, model.every, q, 1, float(data.n), work)

    for s in range(len(work.free)):
        j, b = work.free[s, 0], work.free[s, 1]
        expected = work.products[c + j, b] + (model.covariance[j, b - c] if b >= c else 0.0)
        work.step[s] = model.moments[j, b] - data.n * expected
        for t in range(s, len(work.free)):
            k, d = work.free[t, 0], work.free[t, 1]
            entry = sums[_pair(j, k), _pair(b, d)]
            if d >= c:
                entry += sums[_pair(j, d - c), _pair(b, c + k)]
            if b >= c:
                entry += sums[_pair(b - c, k), _pair(c + j, d)]
            if b >= c and d >= c:
                entry += sums[_pair(b - c, d - c), _pair(c + j, c + k)]
            work.factor[s, t] = entry


@routine
def _move(model: Model, c: int, work: Curvature, share: float) -> None:
    for s in range(len(work.free)):
        j, b = work.free[s, 0], work.free[s, 1]
        model.natural[j, b] -= share * work.step[s]
        if b >= c:
            model.natural[b - c, c + j] -= share * work.step[s]


@routine
def _climb(data: Patterns, model: Model, work: Curvature, value: float, is_short: bool) -> float:
    """Take Newton's step or a part of it, and return the new log-likelihood; or stay, and return NaN."""
    share = 1.0
    _move(model, data.c, work, share)
    for _ in range(_HALVINGS):
        new = expect(data, model)
        if new >= value or (is_short and not np.isnan(new)):  # rounding can hide a short step's gain
            return new
        share *= 0.5
        _move(model, data.c, work, -share)
    _move(model, data.c, work, -share)
    return np.nan


@routine
def maximise_likelihood(data: Patterns, model: Model, work: Curvature) -> int:
    """EM, then Newton's method wherever it climbs. Leaves Sigma, `means` and the information's factor."""
    size, detours = len(work.free), 0
    steps = 3 + size // 8  # the dearer Newton's steps are, the nearer EM goes first
    climb = run_em(data, model, 0.0, steps, _NO_GAIN)
    value = climb.loglik
    for _ in range(_ROUNDS):
        if climb.status == SINGULAR:
            return SINGULAR
        _differentiate(data, model, work)
        if cholesky(work.factor, size, 0.0, 0.0, work.factor) == size:
            decrement = solve_lower(work.factor, size, work.step)
            if decrement < _SETTLED:
                return OK
            solve_upper(work.factor, size, work.step)
            value = _climb(data, model, work, value, decrement < 1e-3)
            if not np.isnan(value):
                continue
        elif climb.status == OK:
            return SINGULAR
        detours += 1
        if detours > _MOST_DETOURS:
            break
        climb = run_em(data, model, 0.0, steps << detours, _NO_GAIN)
        value = climb.loglik
    return NOT_CONVERGED
