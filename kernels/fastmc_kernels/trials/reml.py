"""The restricted likelihood of y_i ~ N(B' x_i, Sigma), whose parameters are the entries of Sigma.

For pattern g, W is the inverse of its block of Sigma, with zeros elsewhere, and X has its terms' products.
The coefficients have the information A = sum W (x) X and the covariance C = A^-1. With the products R of a
pattern's residuals, and K_st = tr(C_st X),

    -2 l = log|A| + sum (n log|Sigma_g| + tr W R),    dl / dSigma = sum (W (R + K) W - n W) / 2.

With E_a = dSigma / dtheta_a, Q_a = sum W E_a W (x) X, and u_a = sum vec(W E_a W r'x), the average information
(Gilmour, Thompson and Cullis 1995) and the observed one are

    2 AI_ab = sum tr(E_a W E_b W R W) - u_a' C u_b,
    I_ab = 2 AI_ab + sum tr(E_a W E_b (W K W - n W / 2)) - tr(C Q_a C Q_b) / 2.

Each of these sums needs only products of an entry of W and one of another matrix, summed over the patterns.
So those are found first, as one product of matrices with a column for each pattern.
"""

import math
from typing import NamedTuple

from fastmc_kernels.compiler.jit import Floats, Integers, inlined, routine, setup
from fastmc_kernels.compiler.lanes import padded, zero_rows
from fastmc_kernels.normal.em import invert_factored
from fastmc_kernels.normal.patterns import clear
from fastmc_kernels.numerics.linalg import cholesky, dot, fill, predict, solve_lower, weighted_cross
from fastmc_kernels.numerics.newton import Workspace
from fastmc_kernels.trials.summaries import Summaries

_AT_A_TIME = 32  # transposed matrices C Q_a


class State(NamedTuple):
    """The fit at one Sigma. Coefficient j of visit t is number t k + j."""

    sigma: Floats
    precisions: Floats  # each pattern's W
    beta: Floats
    factor: Floats  # of A
    covariance: Floats  # C
    shifts: Floats  # u
    weighted: Floats  # a pattern's W r'x
    residual: Floats  # its W R W
    fitted: Floats  # its W K W
    scratch: Floats
    # With a column for each pattern:
    all_precisions: Floats  # W, by the numbers of pairs
    all_others: Floats  # likewise a matrix M, and then the entries of W r'x
    sums: Floats  # [a, 1 + b] is the product of row a of the first and row b of the second


@setup
def new_state(data: Summaries) -> State:
    visits, size, patterns, pairs = data.visits, data.visits * data.k, len(data.counts), len(data.pairs) + 1
    return State(
        zero_rows(visits, visits),
        zero_rows(patterns * visits, visits).reshape((patterns, visits, padded(visits))),
        zero_rows(1, size)[0],
        zero_rows(size + 1, size),
        zero_rows(size, size),
        zero_rows(len(data.pairs), size),
        zero_rows(visits, data.k),
        zero_rows(visits, visits),
        zero_rows(visits, visits),
        zero_rows(visits + 1, max(visits, data.k)),
        zero_rows(pairs, patterns),
        zero_rows(pairs + size, patterns),
        zero_rows(pairs, 1 + pairs + size),
    )


@routine
def _fit_coefficients(data: Summaries, state: State) -> float:
    """Generalised least squares at `state.sigma`. Returns the determinants' part of l, or NaN."""
    k, size, value = data.k, data.visits * data.k, 0.0
    block, inverse, information = state.scratch, state.residual, state.factor
    moments = state.shifts[0]
    clear(information)
    fill(moments, 0, size, 0.0)
    for g in range(len(data.counts)):
        attended, m, products = data.attended[g], data.sizes[g], data.products[g]
        for a in range(m):
            for b in range(a, m):
                block[a, b] = state.sigma[attended[a], attended[b]]
        if cholesky(block, m, 0.0, 0.0, block) < m:
            return math.nan
        value += data.counts[g] * invert_factored(block, m, inverse)
        for a in range(m):
            for b in range(m):
                s, t, weight = attended[a], attended[b], inverse[a, b]
                state.precisions[g, s, t] = weight
                for i in range(k):
                    moments[s * k + i] += weight * products[k + t, i]
                    if s <= t:
                        for j in range(k):
                            information[s * k + i, t * k + j] += weight * products[i, j]
    for c in range(size):
        if not data.is_free[c // k, c % k]:
            for d in range(size):
                information[c, d] = information[d, c] = 1.0 if c == d else 0.0
    if cholesky(information, size, 0.0, 0.0, state.factor) < size:
        return math.nan
    value += invert_factored(state.factor, size, state.covariance)
    for c in range(size):
        if not data.is_free[c // k, c % k]:
            state.covariance[c, c] = 0.0
        state.beta[c] = dot(state.covariance[c], moments, size)
    return value


@routine
def _sandwich(w: Floats, attended: Integers, matrix: Floats, scratch: Floats) -> None:
    """matrix <- W matrix W, where both are zero but for these visits."""
    for s in attended:
        predict(matrix, w[s], len(w), scratch[s])
    for s in attended:
        predict(w, scratch[s], len(w), matrix[s])


@routine
def _visit_pattern(data: Summaries, state: State, g: int) -> float:
    """Set the state's matrices for one pattern; returns tr W R."""
    k, products, w, beta = data.k, data.products[g], state.precisions[g], state.beta
    crossed, attended, squares = state.scratch, data.attended[g, : data.sizes[g]], 0.0
    clear(state.weighted)
    clear(state.residual)
    clear(state.fitted)
    for s in attended:
        for i in range(k):
            crossed[s, i] = products[k + s, i]
            for j in range(k):
                crossed[s, i] -= beta[s * k + j] * products[i, j]
    for s in attended:
        for t in attended:
            residual, fitted = products[k + s, k + t], 0.0
            for i in range(k):
                residual -= beta[s * k + i] * products[k + t, i] + crossed[s, i] * beta[t * k + i]
                state.weighted[s, i] += w[s, t] * crossed[t, i]
                for j in range(k):
                    fitted += state.covariance[s * k + i, t * k + j] * products[i, j]
            state.residual[s, t], state.fitted[s, t] = residual, fitted
            squares += w[s, t] * residual
    _sandwich(w, attended, state.residual, state.scratch)
    _sandwich(w, attended, state.fitted, state.scratch)
    return squares


@inlined
def _share(s: int, t: int) -> float:
    """E_a is this times e_s e_t' + e_t e_s'."""
    return 0.5 if s == t else 1.0


@routine
def _add_traces(data: Summaries, state: State, information: Floats) -> None:
    """information[a, b] += the sum of tr(E_a W E_b M). It leaves the state's `sums`."""
    weighted_cross(state.all_precisions, state.all_others, None, len(data.counts), state.sums, 0, 1)
    for a in range(len(data.pairs)):
        s, t = data.numbers[data.pairs[a, 0]], data.numbers[data.pairs[a, 1]]
        share = _share(data.pairs[a, 0], data.pairs[a, 1])
        for b in range(a, len(data.pairs)):
            u, v = data.pairs[b, 0], data.pairs[b, 1]
            trace = state.sums[t[u], 1 + s[v]] + state.sums[t[v], 1 + s[u]]
            trace += state.sums[s[u], 1 + t[v]] + state.sums[s[v], 1 + t[u]]
            information[a, b] += share * _share(u, v) * trace


@routine
def _set_shifts(data: Summaries, state: State) -> None:
    """Each u_a, from the state's `sums`."""
    k, first = data.k, len(data.pairs) + 2
    for a in range(len(data.pairs)):
        s, t = data.pairs[a, 0], data.pairs[a, 1]
        for u in range(data.visits):
            with_s, with_t = state.sums[data.numbers[u, s]], state.sums[data.numbers[u, t]]
            for i in range(k):
                shift = _share(s, t) * (with_s[first + t * k + i] + with_t[first + s * k + i])
                state.shifts[a, u * k + i] = shift * data.is_free[u, i]


@routine
def restricted_likelihood(data: Summaries, state: State, work: Workspace) -> float:
    """At `work.theta`, up to a constant; NaN if that is no covariance. Sets the gradient and AI."""
    k, size, parameters = data.k, data.visits * data.k, len(data.pairs)
    for a in range(parameters):
        state.sigma[data.pairs[a, 0], data.pairs[a, 1]] = work.theta[a]
    value = _fit_coefficients(data, state)
    if math.isnan(value):
        return value
    fill(work.gradient, 0, parameters, 0.0)
    clear(work.information)
    for g in range(len(data.counts)):
        value -= 0.5 * _visit_pattern(data, state, g)
        for a in range(parameters):
            s, t = data.pairs[a, 0], data.pairs[a, 1]
            w, residual = state.precisions[g, s, t], state.residual[s, t]
            work.gradient[a] += _share(s, t) * (residual + state.fitted[s, t] - data.counts[g] * w)
            state.all_precisions[a, g], state.all_others[a, g] = w, 0.5 * residual
        for t in range(data.visits):
            for i in range(k):
                state.all_others[parameters + 1 + t * k + i, g] = state.weighted[t, i]
    _add_traces(data, state, work.information)
    _set_shifts(data, state)
    for a in range(parameters):
        solve_lower(state.factor, size, state.shifts[a])
    weighted_cross(state.shifts, state.shifts, None, size, state.sums, 0, 0)
    for a in range(parameters):
        for b in range(a, parameters):
            work.information[a, b] -= 0.5 * state.sums[a, b]
    return value


@routine
def _information_slopes(data: Summaries, state: State, out: Floats) -> None:
    """out[a] = Q_a, for one pair of terms at a time."""
    k, w, sums, products = data.k, state.all_precisions, state.sums, state.all_others[0]
    for i in range(k):
        for j in range(i, k):
            for g in range(len(data.counts)):
                products[g] = data.products[g, i, j]
            weighted_cross(w, w, products, len(data.counts), sums, 0, 0)
            for a in range(len(w)):
                for b in range(a):
                    sums[a, b] = sums[b, a]
            for a in range(len(data.pairs)):
                s, t = data.numbers[data.pairs[a, 0]], data.numbers[data.pairs[a, 1]]
                share = _share(data.pairs[a, 0], data.pairs[a, 1])
                for u in range(data.visits):
                    for v in range(data.visits):
                        entry = share * (sums[s[u], t[v]] + sums[t[u], s[v]])
                        out[a, u * k + i, v * k + j] = out[a, u * k + j, v * k + i] = entry


@setup
def _take_pair_traces(slopes: Floats, sums: Floats, information: Floats) -> None:
    """information[a, b] -= tr(slopes[a] slopes[b]) / 2."""
    parameters, size, width = slopes.shape
    flat, turned = (
        slopes.reshape((parameters, size * width)),
        zero_rows(min(parameters, _AT_A_TIME), size * width),
    )
    for first in range(0, parameters, _AT_A_TIME):
        count = min(parameters - first, _AT_A_TIME)
        for a in range(count):
            for c in range(size):
                for d in range(size):
                    turned[a, c * width + d] = slopes[first + a, d, c]
        weighted_cross(turned[:count], flat[first:], None, size * width, sums, 0, 1)
        for a in range(count):
            for b in range(a, parameters - first):
                information[first + a, first + b] -= 0.5 * sums[a, 1 + b]


@setup
def observe_information(data: Summaries, state: State, work: Workspace) -> Floats:
    """Turn the AI of `restricted_likelihood` into the observed information. Returns each C Q_a."""
    size, parameters, information = data.visits * data.k, len(data.pairs), work.information
    for a in range(parameters):
        for b in range(a, parameters):
            information[a, b] *= 2.0
    for g in range(len(data.counts)):
        _visit_pattern(data, state, g)
        for a in range(parameters):
            fitted = state.fitted[data.pairs[a, 0], data.pairs[a, 1]]
            state.all_others[a, g] = fitted - 0.5 * data.counts[g] * state.all_precisions[a, g]
    _add_traces(data, state, information)
    # Each product takes the place before its Q_a, which is free by then.
    slopes = zero_rows((parameters + 1) * size, size).reshape((parameters + 1, size, padded(size)))
    _information_slopes(data, state, slopes[1:])
    for a in range(parameters):
        for c in range(size):
            predict(slopes[a + 1], state.covariance[c], size, slopes[a, c])
    _take_pair_traces(slopes[:parameters], state.sums, information)
    return slopes[:parameters]
