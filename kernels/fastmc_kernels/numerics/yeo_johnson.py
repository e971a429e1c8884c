"""Yeo and Johnson's (2000) powers: ((1 + x)^p - 1) / p for x >= 0, and its mirror image with 2 - p below."""

import math

from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, load, minimum, store, where
from fastmc_kernels.numerics.special import log, rough_exp2

LOG2_E = 1.0 / math.log(2.0)
POWER_STEP = 0.1
# How far from 1 a power may be. Within 1 it takes every real value, so that it can be undone.
INVERTIBLE, ANY_POWER = 0.98, 3.0
_LONGEST_STEP = 0.7


@inlined
def signed_log(x: Lanes) -> Lanes:
    """Times p - 1, it is the logarithm of the power's derivative."""
    size = log(1.0 + abs(x))
    return where(x < 0.0, -size, size)


@inlined
def _grown(doublings: Lanes) -> Lanes:
    return rough_exp2(minimum(999.0, doublings)) - 1.0


@inlined
def power_from_log(logarithm: Lanes, p: float) -> Lanes:
    """The power of the x that has this `signed_log`."""
    is_negative, p = logarithm < 0.0, p + 1e-6 * (abs(p) < 1e-7 or abs(p - 2.0) < 1e-7)
    grown = _grown(where(is_negative, LOG2_E * (p - 2.0), LOG2_E * p) * logarithm)
    return grown * where(is_negative, 1.0 / (p - 2.0), 1.0 / p)


@inlined
def power_of(x: Lanes, p: float) -> Lanes:
    return power_from_log(signed_log(x), p)


@routine
def take_roots(values: Floats, n: int, p: float) -> None:
    """Replace each by the x whose power it is. In two short loops, more packs are under way at once."""
    above, below = LOG2_E / p, LOG2_E / (p - 2.0)
    for i in range(0, n, WIDTH):
        is_negative = load(values, i) < 0.0
        base = 1.0 + where(is_negative, p - 2.0, p) * load(values, i)
        store(values, i, log(base) * where(is_negative, below, above))
    for i in range(0, n, WIDTH):
        size = _grown(abs(load(values, i)))
        store(values, i, where(load(values, i) < 0.0, -size, size))


@inlined
def within(power: float, reach: float) -> float:
    return min(max(power, 1.0 - reach), 1.0 + reach)


@inlined
def step_power(power: float, below: float, at: float, above: float) -> tuple[float, float]:
    """Newton's step, from the log-likelihood at a power and POWER_STEP to each side; also its SE."""
    slope, curvature = (above - below) / (2.0 * POWER_STEP), (2.0 * at - above - below) / POWER_STEP**2
    if not curvature > 1.0:
        return power, 0.0
    return power + min(max(slope / curvature, -_LONGEST_STEP), _LONGEST_STEP), 1.0 / math.sqrt(curvature)
