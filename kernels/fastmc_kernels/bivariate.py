"""The standard bivariate normal distribution function Phi2(h, k; r), on lanes.

For |r| <= 0.7 it is Drezner and Wesolowsky's (1990) integral over the correlation,

    Phi(h) Phi(k) + 1/(2 pi) int_0^r exp(-(h^2 - 2 s h k + k^2) / (2 (1 - s^2))) / sqrt(1 - s^2) ds,

by Gauss-Legendre quadrature. A larger r is reduced to that case by splitting the quadrant along
x - y = h - k, whose two parts have correlation -sqrt((1 - r) / 2). Both are good to about 1e-15
absolutely; probabilities so small that this is too coarse go to `_tail`.
"""

import math

import numpy as np

from fastmc_kernels.jit import Floats, inlined, routine
from fastmc_kernels.lanes import WIDTH, Lanes, count, load, maximum, minimum, store, total, where
from fastmc_kernels.special import exp, normal

_DIRECT_LIMIT = 0.7
_MOST_NODES = 14
RULE_SHAPE = (3, 2 * WIDTH)
_TAIL_BELOW = 1e-6
_SMALLEST = 1e-290


def _unit_rule(order: int) -> Floats:
    """Nodes and weights on [0, 1], padded to a common length."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return np.pad([(nodes + 1) / 2, weights / 2], ((0, 0), (0, _MOST_NODES - order)))


_RULES = np.array([_unit_rule(max(order, 1)) for order in range(_MOST_NODES + 1)])
_PANEL_NODES, _PANEL_WEIGHTS = _unit_rule(WIDTH)[:, :WIDTH].copy()


@routine
def prepare_rule(r: float, rule: Floats) -> int:
    """Fill `rule` (RULE_SHAPE) for correlations +-r, and return its number of nodes."""
    r = abs(r)
    if r > _DIRECT_LIMIT:
        r = math.sqrt((1.0 - r) / 2.0)
    nodes = min(int(4.5 + 14.0 * r), _MOST_NODES) if r >= 0.0 else 1
    for i in range(nodes):
        s = r * _RULES[nodes, 0, i]
        precision = 1.0 / (1.0 - s * s)
        rule[0, i] = s * precision
        rule[1, i] = 0.5 * precision
        rule[2, i] = r * _RULES[nodes, 1, i] * math.sqrt(precision) / (2.0 * math.pi)
    return nodes


@inlined
def _integral(h: Lanes, k: Lanes, sign: Lanes, rule: Floats, nodes: int) -> Lanes:
    product, squares = sign * h * k, h * h + k * k
    result = 0.0 * h
    for i in range(nodes):
        result += rule[2, i] * exp(rule[0, i] * product - rule[1, i] * squares)
    return sign * result


@routine
def _strongly_correlated(h: Lanes, k: Lanes, sign: Lanes, r: float, rule: Floats, nodes: int) -> Lanes:
    low, high = minimum(h, k), sign * maximum(h, k)
    split = (high - low) / math.sqrt(2.0 * (1.0 - r))
    cdf_low, below = normal(low)[0], normal(split)[0]
    negative = -abs(sign)
    positive_case = cdf_low * below + _integral(low, split, negative, rule, nodes)
    positive_case += normal(high)[0] * (1.0 - below) + _integral(high, -split, negative, rule, nodes)
    return where(sign > 0.0, positive_case, cdf_low - positive_case)


@routine
def _tail(h: float, k: float, r: float) -> float:
    """Phi2 as its value at r = -1 plus a positive integral in t = atanh(s), so nothing cancels.

    The integrand exp(-a (1 + e^-2t) - b (1 + e^2t)) / cosh(t) is log-concave: panels sized to its
    slope and curvature walk from the upper limit down until it has died away.
    """
    a, b = (h + k) ** 2 / 8.0, (h - k) ** 2 / 8.0
    t = min(math.atanh(r), 20.0, 0.5 * math.log(700.0 / b))
    area = 0.0
    for _ in range(2000):
        falling, rising = a * math.exp(-2.0 * t), b * math.exp(2.0 * t)
        slope = 2.0 * (falling - rising) - math.tanh(t)
        width = min(0.4, 3.0 / abs(slope), 0.6 / math.sqrt(falling + rising))
        root = exp(t - width * load(_PANEL_NODES, 0))
        height = exp(-a - b - a / (root * root) - b * root * root) / (root + 1.0 / root)
        panel = width * total(height * load(_PANEL_WEIGHTS, 0)) / math.pi
        area += panel
        t -= width
        if slope > 0.0 and not panel > max(1e-17 * area, _SMALLEST):
            break
    overlap = math.erfc(-min(h, k) / math.sqrt(2.0)) - math.erfc(max(h, k) / math.sqrt(2.0))
    return area + max(0.5 * overlap, 0.0)


@routine
def _refine_tails(h: Lanes, k: Lanes, r: Lanes, cdf: Lanes, spill: Floats) -> Lanes:
    store(spill, 0, 0, h)
    store(spill, 1, 0, k)
    store(spill, 2, 0, r)
    store(spill, 3, 0, cdf)
    for i in range(WIDTH):
        if spill[3, i] < _TAIL_BELOW:
            spill[3, i] = max(_tail(spill[0, i], spill[1, i], spill[2, i]), _SMALLEST)
    return load(spill, 3, 0)


@inlined
def bivariate_cdf(
    h: Lanes, k: Lanes, independent: Lanes, sign: Lanes, r: float, rule: Floats, nodes: int, spill: Floats
) -> Lanes:
    """Phi2(h, k; sign r), at least 1e-290, where `independent` is Phi(h) Phi(k) and sign is +-1.

    `rule` and `nodes` come from `prepare_rule`. Overwrites the first pack of four rows of `spill`.
    """
    direction = sign * math.copysign(1.0, r)
    if abs(r) <= _DIRECT_LIMIT:
        cdf = independent + _integral(h, k, direction, rule, nodes)
    else:
        cdf = _strongly_correlated(h, k, direction, abs(r), rule, nodes)
    if count(cdf < _TAIL_BELOW):
        cdf = _refine_tails(h, k, sign * r, cdf, spill)
    return cdf
