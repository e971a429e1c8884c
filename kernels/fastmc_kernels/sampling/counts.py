"""The negative binomial with variance mean + dispersion mean^2, exactly truncated. Poisson's is that of 0."""

import math

from fastmc_kernels.compiler.jit import Generator, inlined, routine, setup

_TRIES = 16
_NEGLIGIBLE = 1e-17


@inlined
def _ratio(y: float, mean: float, dispersion: float) -> float:
    """P(y + 1) / P(y)."""
    return mean * (1.0 + dispersion * y) / ((1.0 + dispersion * mean) * (y + 1.0))


@routine
def _accumulate(
    mean: float, dispersion: float, low: float, high: float, enough: float
) -> tuple[float, float]:
    """Add up relative probabilities from the likeliest count, up and then down, until they exceed `enough`.

    Returns their sum and the last count.
    """
    top = min(max(float(math.floor(mean * max(1.0 - dispersion, 0.0))), low), high)
    whole, y, mass = 1.0, top, 1.0
    while whole <= enough and y < high and mass > _NEGLIGIBLE:
        mass *= _ratio(y, mean, dispersion)
        whole, y = whole + mass, y + 1.0
    if whole > enough:
        return whole, y
    y, mass = top, 1.0
    while whole <= enough and y > low and mass > _NEGLIGIBLE:
        mass /= _ratio(y - 1.0, mean, dispersion)
        whole, y = whole + mass, y - 1.0
    return whole, y


@setup
def draw_count(rng: Generator, mean: float, dispersion: float, low: float, high: float) -> float:
    """A count from `low` to `high`, between which there must be one. Inversion takes over from rejection."""
    for _ in range(_TRIES):
        rate = mean * dispersion * rng.standard_gamma(1.0 / dispersion) if dispersion > 0.0 else mean
        count = float(rng.poisson(rate))
        if low <= count <= high:
            return count
    first, last = float(math.ceil(max(low, 0.0))), float(math.floor(min(high, 2.0**53)))
    whole = _accumulate(mean, dispersion, first, last, math.inf)[0]
    return _accumulate(mean, dispersion, first, last, whole * rng.random())[1]
