"""The errors of a linear model, which its analysis does not need to be normal or to have one variance.

Imputation does need their distribution, or it would move x to explain a long tail. Where the residuals
clearly say so, they get a spread by row, and the shape of a mixture of three normals.
"""

import math

import numpy as np

from fastmc_kernels.chained.chain import Chain
from fastmc_kernels.compatible.spreads import draw_spread, spread_by_row, within_reach, witnesses
from fastmc_kernels.compatible.state import COMPONENTS, State
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, load, maximum, splat, store, total
from fastmc_kernels.numerics.linalg import dot, predict
from fastmc_kernels.numerics.special import exp, log

_NOT_NORMAL = 16.0  # Jarque and Bera's statistic, which is chi-squared on 2 df
_START = ((0.25, -0.7, 1.1), (0.5, 0.0, 0.5), (0.25, 0.7, 1.1))  # each component's share, mean and SD
_FIRST_STEPS, _LATER_STEPS = 20, 4  # of EM
_LEAST_SD, _LEAST_SHARE = 0.1, 1e-6


@inlined
def _log_parts(value: Lanes, errors: np.record) -> tuple[Lanes, Lanes, Lanes]:
    """The logarithm of each component's share times its density, but for a constant."""
    a, b = (value - errors.means[0]) * errors.shrinks[0], (value - errors.means[1]) * errors.shrinks[1]
    c, heights = (value - errors.means[2]) * errors.shrinks[2], errors.heights
    return heights[0] - 0.5 * a * a, heights[1] - 0.5 * b * b, heights[2] - 0.5 * c * c


@inlined
def _set_component(errors: np.record, k: int, share: float, mean: float, sd: float) -> None:
    errors.means[k], errors.shrinks[k], errors.heights[k] = mean, 1.0 / sd, math.log(share / sd)


@routine
def _step_mixture(state: State, values: Floats, n: int) -> None:
    errors, members = state.errors[0], state.work.rows
    for i in range(0, n, WIDTH):
        a, b, c = _log_parts(load(values, i), errors)
        top = maximum(a, maximum(b, c))
        a, b, c = exp(a - top), exp(b - top), exp(c - top)
        scale = load(state.weight, i) / (a + b + c)
        store(members, 0, i, a * scale)
        store(members, 1, i, b * scale)
        store(members, 2, i, c * scale)
    for k in range(COMPONENTS):
        cases = sums = squares = splat(0.0)
        for i in range(0, n, WIDTH):
            part = load(members, k, i) * load(values, i)
            cases, sums, squares = cases + load(members, k, i), sums + part, squares + part * load(values, i)
        # One pseudo-case keeps a component from closing in on a few rows.
        size, mean = total(cases), total(sums) / (total(cases) + _LEAST_SHARE)
        sd = math.sqrt((max(total(squares) - size * mean**2, 0.0) + 1.0) / (size + 1.0))
        _set_component(errors, k, max(size / state.informing, _LEAST_SHARE), mean, max(sd, _LEAST_SD))


@routine
def _departure(values: Floats, weight: Floats, n: int) -> float:
    """Jarque and Bera's statistic."""
    cases = dot(weight, weight, n)
    mean = dot(values, weight, n) / cases
    second = third = fourth = splat(0.0)
    for i in range(0, n, WIDTH):
        value = (load(values, i) - mean) * load(weight, i)
        square = value * value
        second, third, fourth = second + square, third + square * value, fourth + square * square
    variance = total(second) / cases
    skewness, kurtosis = total(third) / cases / variance**1.5, total(fourth) / cases / variance**2
    return cases * (skewness**2 / 6.0 + (kurtosis - 3.0) ** 2 / 24.0)


@routine
def draw_errors(rng: Generator, chain: Chain, state: State, size: int) -> None:
    """For the drawn coefficients of the `size` listed rows."""
    errors, residuals, n = state.errors[0], state.latent[0], chain.values.shape[1]
    predict(chain.design, state.outcomes.coefficients[0], n, residuals)
    for i in range(0, n, WIDTH):
        store(residuals, i, load(state.outcomes.rows[0], 0, i) - load(residuals, i))
    errors.has_spread = draw_spread(rng, chain, state, residuals, size, state.spreads[-1])
    if errors.has_spread:
        spread_by_row(chain, state.spreads[-1], state.latent[1])
        for i in range(0, n, WIDTH):
            store(residuals, i, load(residuals, i) / load(state.latent, 1, i))
    for i in range(0, n, WIDTH):
        store(residuals, i, load(residuals, i) * load(state.weight, i))
    errors.sd, was_mixture = math.sqrt(dot(residuals, residuals, n) / state.informing), errors.is_mixture
    for i in range(0, n, WIDTH):
        store(residuals, i, load(residuals, i) * (1.0 / errors.sd))
    errors.is_mixture = _departure(residuals, witnesses(state, n), n) > _NOT_NORMAL
    if errors.is_mixture and not was_mixture:
        for k, (share, mean, sd) in enumerate(_START):
            _set_component(errors, k, share, mean, sd)
    if errors.is_mixture:
        for _ in range(_LATER_STEPS if was_mixture else _FIRST_STEPS):
            _step_mixture(state, residuals, n)


@routine
def add_error_densities(
    errors: np.record, y: Floats, eta: Floats, log_sd: Floats, n: int, out: Floats
) -> None:
    """As a family's log density, but for a constant."""
    for i in range(0, n, WIDTH):
        value, density = (load(y, i) - load(eta, i)) * (1.0 / errors.sd), splat(0.0)
        if errors.has_spread:
            density = -within_reach(load(log_sd, i))
            value *= exp(density)
        if errors.is_mixture:
            a, b, c = _log_parts(value, errors)
            top = maximum(a, maximum(b, c))
            density += top + log(exp(a - top) + exp(b - top) + exp(c - top))
        else:
            density -= 0.5 * value * value
        store(out, i, load(out, i) + density)
