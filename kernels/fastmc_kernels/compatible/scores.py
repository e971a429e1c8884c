"""A number's score h(x), and the way back. transformation.py says what h is, and draws it."""

import math

import numpy as np

from fastmc_kernels.compatible.state import MOST_SEGMENTS
from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, Lanes, floor, load, maximum, padded, splat, store, where
from fastmc_kernels.numerics.linalg import fill
from fastmc_kernels.numerics.special import log
from fastmc_kernels.numerics.yeo_johnson import power_from_log, signed_log, take_roots

_FARTHEST = 1e4  # SDs. Past them, rounding would swamp a log density


@inlined
def segments_of(powers: Lanes, margin: np.record) -> Lanes:
    scores = margin.slopes[0] * powers
    for k in range(1, margin.segments):
        scores += (margin.slopes[k] - margin.slopes[k - 1]) * maximum(powers - margin.joints[k - 1], 0.0)
    return scores


@routine
def take_scores(values: Floats, n: int, margin: np.record, out: Floats) -> None:
    """h, and zeros past n. In short loops, more packs are under way at once."""
    for i in range(0, n, WIDTH):
        store(out, i, signed_log(load(values, i)))
    for i in range(0, n, WIDTH):
        store(out, i, power_from_log(load(out, i), margin.power))
    for i in range(0, n, WIDTH):
        store(out, i, segments_of(load(out, i), margin))
    fill(out, n, padded(n), 0.0)


@inlined
def scores_and_log_slopes(values: Lanes, margin: np.record) -> tuple[Lanes, Lanes]:
    """h, and the logarithm of its derivative."""
    logs, slope = signed_log(values), splat(margin.slopes[0])
    powers = power_from_log(logs, margin.power)
    for k in range(1, margin.segments):
        slope = where(powers > margin.joints[k - 1], margin.slopes[k], slope)
    return segments_of(powers, margin), (margin.power - 1.0) * logs + log(slope)


@routine
def undo_scores(values: Floats, n: int, margin: np.record) -> None:
    """Apply the inverse of h, which gives the design's units."""
    at_zero = 0.0
    for k in range(1, MOST_SEGMENTS):
        at_zero -= margin.runs[k] * margin.heights[k - 1]
    for i in range(0, n, WIDTH):
        scores = load(values, i)
        even, odd = at_zero + margin.runs[0] * scores, margin.runs[1] * maximum(margin.heights[0], scores)
        for k in range(2, MOST_SEGMENTS, 2):  # a fixed number, so that it unrolls; the others' runs are zero
            even += margin.runs[k] * maximum(margin.heights[k - 1], scores)
            odd += margin.runs[k + 1] * maximum(margin.heights[k], scores)
        store(values, i, even + odd)
    take_roots(values, n, margin.power)


@routine
def as_recorded(values: Floats, n: int, row: np.record, margin: np.record) -> None:
    """Turn latent values into those that they show as, which are NaN outside the support."""
    centre, sd, is_whole, low, high = row.centre, row.sd, margin.is_whole, margin.low, margin.high
    below, above = low if margin.piles_low else math.nan, high if margin.piles_high else math.nan
    for i in range(0, n, WIDTH):
        value = where(abs(load(values, i)) < _FARTHEST, centre + sd * load(values, i), math.nan)
        if is_whole:
            value = floor(value + 0.5)
        store(values, i, where(value < low, below, where(value > high, above, value)))
