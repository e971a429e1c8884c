"""The truncated normal, by the rejection samplers of Robert (1995). Exact for any interval."""

import math

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.internals import next_uint64
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine, signed, unsigned

_COARSE = 2**11  # what a 64-bit draw has left after a 53-bit uniform
_WIDE = 2.2  # an interval about zero this long catches plain normal draws often enough


@inlined
def _accepts(rng: Generator, leading_bits: int, exponent: float) -> bool:
    """True with probability exp(-exponent), given the first bits of a uniform, which usually settle it."""
    if leading_bits + 1 <= _COARSE * (1.0 - exponent):
        return True
    return leading_bits + rng.random() <= _COARSE * math.exp(-exponent)


@inlined
def _fill_between(rng: Generator, mean: float, sd: float, low: float, high: float, out: Floats) -> None:
    if high - mean < mean - low:  # mirror, so that the near end is the lower one
        sign, mean, low, high = -1.0, -mean, -high, -low
    else:
        sign = 1.0
    a, width = (low - mean) / sd, (high - low) / sd
    filled = 0
    if a < 0.0 and width > _WIDE:
        while filled < len(out):
            value = mean + sd * rng.standard_normal()
            out[unsigned(filled)] = sign * value
            filled += (low <= value) & (value <= high)
    elif a < 0.0 or width * (a + 0.5 * width) < 1.0:
        # Distances are taken from `low`, which keeps narrow and remote intervals resolved.
        offset = 0.5 * min(a, 0.0) ** 2
        while filled < len(out):
            bits = next_uint64(rng.bit_generator)
            u = signed(bits >> unsigned(11)) * 2.0**-53
            out[filled] = sign * min(low + u * (high - low), high)
            filled += _accepts(rng, signed(bits) & (_COARSE - 1), offset + u * width * (a + 0.5 * u * width))
    else:
        lead = 2.0 / (a + math.sqrt(a * a + 4.0))
        scale = 1.0 / (a + lead)
        while filled < len(out):
            excess = scale * rng.standard_exponential()
            out[filled] = sign * min(low + sd * excess, high)
            filled += (2.0 * rng.standard_exponential() >= (excess - lead) ** 2) & (excess <= width)


@routine
def fill_truncated(rng: Generator, mean: float, sd: float, low: float, high: float, out: Floats) -> None:
    if not (math.isfinite(mean) and 0.0 < sd < math.inf):
        raise ValueError("a truncated normal needs a finite mean and a finite, positive sd")
    if not low < high:
        raise ValueError("a truncated normal needs low < high, and neither may be NaN")
    _fill_between(rng, mean, sd, low, high, out)


@checked_kernel()
def truncated_normal(rng: Generator, mean: float, sd: float, low: float, high: float, size: int) -> Floats:
    """`size` draws from N(mean, sd^2) restricted to [low, high]; either bound may be infinite."""
    if size < 0:
        raise ValueError("size must not be negative")
    out = np.empty(size)
    fill_truncated(rng, float(mean), float(sd), float(low), float(high), out)
    return out


@checked_kernel()
def truncated_normal_each(rng: Generator, means: Floats, sds: Floats, low: float, high: float) -> Floats:
    """One draw for each mean and sd, all restricted to [low, high]."""
    if len(means) != len(sds):
        raise ValueError("means and sds must be vectors of one length")
    out = np.empty(len(means))
    for i in range(len(out)):
        fill_truncated(rng, float(means[i]), float(sds[i]), float(low), float(high), out[i : i + 1])
    return out


@inlined
def random_index(rng: Generator, n: int) -> int:
    return int(rng.random() * n)
