"""The negative binomial with variance mean + dispersion mean^2, exactly truncated. Poisson's is that of 0."""

import math
from typing import NamedTuple

from fastmc_kernels.compiler.jit import Generator, inlined, routine, setup

_TRIES = 16
_NEGLIGIBLE = 1e-17


class Walk(NamedTuple):
    """Probabilities are relative to that of the `top` count, and moments are about it."""

    top: float
    last: float
    whole: float
    first: float
    second: float


@inlined
def _ratio(y: float, mean: float, dispersion: float) -> float:
    """P(y + 1) / P(y)."""
    return mean * (1.0 + dispersion * y) / ((1.0 + dispersion * mean) * (y + 1.0))


@inlined
def _whole_bounds(low: float, high: float) -> tuple[float, float]:
    return float(math.ceil(max(low, 0.0))), float(math.floor(min(high, 2.0**53)))


@routine
def _walk(mean: float, dispersion: float, low: float, high: float, enough: float) -> Walk:
    """Add up the probabilities from the likeliest count, up and then down, until they exceed `enough`."""
    low, high = _whole_bounds(low, high)
    top = min(max(float(math.floor(mean * max(1.0 - dispersion, 0.0))), low), high)
    whole, first, second, y = 1.0, 0.0, 0.0, top
    for step, end in ((1.0, high), (-1.0, low)):
        if whole > enough:
            break
        y, mass = top, 1.0
        while whole <= enough and y != end and mass > _NEGLIGIBLE:
            mass *= _ratio(y, mean, dispersion) if step > 0.0 else 1.0 / _ratio(y - 1.0, mean, dispersion)
            y += step
            whole, first, second = whole + mass, first + mass * (y - top), second + mass * (y - top) ** 2
    return Walk(top, y, whole, first, second)


@routine
def log_coefficient(y: float, dispersion: float) -> float:
    """log c(y), where P(y) / P(0) = c(y) (mean / (1 + dispersion mean))^y."""
    if dispersion == 0.0:
        return -math.lgamma(y + 1.0)
    size = 1.0 / dispersion
    return math.lgamma(y + size) - math.lgamma(size) - y * math.log(size) - math.lgamma(y + 1.0)


@routine
def truncated_moments(mean: float, dispersion: float, low: float, high: float) -> tuple[float, float, float]:
    """The mean and variance within the bounds, and the log of the sum of P(y) / P(0) there."""
    walk = _walk(mean, dispersion, low, high, math.inf)
    log_top = walk.top * math.log(mean / (1.0 + dispersion * mean)) + log_coefficient(walk.top, dispersion)
    shift = walk.first / walk.whole
    return walk.top + shift, walk.second / walk.whole - shift * shift, log_top + math.log(walk.whole)


@setup
def draw_count(rng: Generator, mean: float, dispersion: float, low: float, high: float) -> float:
    """A count from `low` to `high`, between which there must be one. Inversion takes over from rejection."""
    for _ in range(_TRIES):
        rate = mean * dispersion * rng.standard_gamma(1.0 / dispersion) if dispersion > 0.0 else mean
        count = float(rng.poisson(rate))
        if low <= count <= high:
            return count
    whole = _walk(mean, dispersion, low, high, math.inf).whole
    return _walk(mean, dispersion, low, high, whole * rng.random()).last
