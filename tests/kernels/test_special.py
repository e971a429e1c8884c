"""The special functions, in relative terms over their whole range."""

import mpmath
import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy import special, stats

from fastmc_kernels.compiler.lanes import WIDTH, load, store
from fastmc_kernels.numerics.bivariate import RULE_SHAPE, bivariate_cdf, prepare_rule, refined
from fastmc_kernels.numerics.special import exp, expit, log, log_normal_cdf, normal
from tests.reference import bivariate

EPSILON = np.finfo(float).eps


@njit
def _unary(x):
    out = np.empty((8, len(x)))
    for i in range(0, len(x), WIDTH):
        v = load(x, i)
        for row, result in enumerate((exp(v), log(v)) + expit(v) + normal(v) + log_normal_cdf(v)):  # noqa: RUF005
            store(out, row, i, result)
    return out


def unary(x):
    return dict(zip(["exp", "log", "p", "q", "cdf", "pdf", "log_cdf", "mills"], _unary(x), strict=True))


@njit
def phi2(h, k, sign, r):
    out, rule, spill = np.empty(len(h)), np.zeros(RULE_SHAPE), np.zeros((4, WIDTH))
    nodes = prepare_rule(r, rule)
    for i in range(0, len(h), WIDTH):
        a, b = load(h, i), load(k, i)
        cdf = bivariate_cdf(a, b, normal(a)[0] * normal(b)[0], load(sign, i), r, rule, nodes)
        store(out, i, refined(cdf, cdf, a, b, load(sign, i) * r, spill))
    return out


def test_exp_and_expit():
    x = np.r_[np.linspace(-700, 700, 80_000), np.linspace(-1, 1, 8000)]
    ours = unary(x)
    assert_allclose(ours["exp"], np.exp(x), rtol=4 * EPSILON)
    assert_allclose(ours["p"], special.expit(x), rtol=6 * EPSILON)
    assert_allclose(ours["q"], special.expit(-x), rtol=6 * EPSILON)


def test_exp_saturates_and_passes_nan_on():
    x = np.array([-np.inf, -1e300, -701, 701, 1e300, np.inf, np.nan, 0])
    assert_allclose(unary(x)["exp"], np.exp(np.clip(x, -700, 700)), rtol=4 * EPSILON)


def test_log():
    near_one = np.geomspace(1e-16, 0.5, 4000)
    x = np.r_[np.geomspace(3e-308, 1e308, 80_000), 1 + near_one, 1 - near_one]
    assert_allclose(unary(x)["log"], np.log(x), rtol=4 * EPSILON)


def test_normal():
    x = np.linspace(-37, 37, 1600)
    ours = unary(x)
    rounding = (16 + x * x / 2) * EPSILON  # that of x^2 / 2 passes into the result
    assert np.all(np.abs(ours["cdf"] / [float(mpmath.ncdf(v)) for v in x] - 1) < rounding + 1e-14)
    assert np.all(np.abs(ours["pdf"] / stats.norm.pdf(x) - 1) < rounding)


def test_log_normal_cdf():
    x = np.r_[-np.geomspace(1e-3, 1e150, 4000), np.linspace(-37, 37, 8000)]
    ours = unary(x)
    # A term of a log-likelihood needs no relative accuracy where it is all but zero.
    assert_allclose(ours["log_cdf"], special.log_ndtr(x), rtol=1e-14, atol=EPSILON)
    assert_allclose(ours["mills"], np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2)), rtol=5e-13)


@pytest.mark.parametrize(
    "r",
    [0, 0.03, 0.17, -0.32, 0.53, 0.67, 0.7, -0.7001, 0.8, 0.9, 0.92, -0.9201, 0.95, 0.99, -0.9999, 1 - 1e-7],
)
def test_bivariate_cdf(r):
    rng = np.random.default_rng(1)
    h, k = rng.normal(size=(2, 800)) * np.repeat([1, 3, 10, 4], 200)
    sign = rng.choice([-1.0, 1.0], 800)
    k[600:] = rng.choice([-1, 1], 200) * h[600:] + rng.normal(size=200) * np.geomspace(1e-9, 1, 200)
    h[:2], k[:2] = 0, 0
    expected = np.maximum(
        [bivariate.cdf_by_quadrature(*case) for case in zip(h, k, sign * r, strict=True)], 1e-290
    )
    ours = phi2(h, k, sign, float(r))
    assert_allclose(ours, expected, rtol=0, atol=1e-13)
    # An absolute 1e-14 is a relative 1e-8 where the tail path takes over; 1e-290 is the floor.
    assert_allclose(ours, expected, rtol=1e-8, atol=1e-288)


def test_bivariate_cdf_has_enough_nodes_at_every_correlation():
    """Owen's (1956) formula is quick, so it can visit each change in the number of nodes."""
    h, k = np.random.default_rng(2).normal(size=(2, 400)) * 1.5
    for r in np.linspace(-0.99, 0.99, 991):
        owen = sum(special.owens_t(a, (b - r * a) / (a * np.sqrt(1 - r * r))) for a, b in ((h, k), (k, h)))
        expected = (special.ndtr(h) + special.ndtr(k) - (h * k < 0)) / 2 - owen
        assert_allclose(phi2(h, k, np.ones(400), r), expected, rtol=0, atol=1e-13)
