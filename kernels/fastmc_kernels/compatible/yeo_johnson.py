"""Yeo and Johnson's (2000) powers: ((1 + x)^p - 1) / p for x >= 0, and its mirror image with 2 - p below."""

from fastmc_kernels.compiler.jit import inlined
from fastmc_kernels.compiler.lanes import Lanes, where
from fastmc_kernels.numerics.special import exp, log

# Between 0 and 2, a power takes every real value.
LEAST_POWER, GREATEST_POWER = 0.02, 1.98


@inlined
def signed_log(x: Lanes) -> Lanes:
    """Times p - 1, it is the logarithm of the power's derivative."""
    size = log(1.0 + abs(x))
    return where(x < 0.0, -size, size)


@inlined
def power_from_log(logarithm: Lanes, p: float) -> Lanes:
    """The power of the x that has this `signed_log`."""
    is_negative = logarithm < 0.0
    grown = exp(where(is_negative, p - 2.0, p) * logarithm) - 1.0
    return grown * where(is_negative, 1.0 / (p - 2.0), 1.0 / p)


@inlined
def power_of(x: Lanes, p: float) -> Lanes:
    return power_from_log(signed_log(x), p)


@inlined
def root_of(value: Lanes, p: float) -> Lanes:
    """The x whose power has this value."""
    is_negative = value < 0.0
    base = 1.0 + where(is_negative, p - 2.0, p) * value
    size = exp(log(base) * where(is_negative, 1.0 / (2.0 - p), 1.0 / p)) - 1.0
    return where(is_negative, -size, size)
