"""Each likelihood against its definition, and its derivatives against finite differences."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from fastmc_kernels.compiler.lanes import WIDTH
from fastmc_kernels.families.firth import firth_likelihood
from fastmc_kernels.families.logit import logit_likelihood
from fastmc_kernels.families.probit import probit_terms
from fastmc_kernels.families.single_index import index_likelihood
from fastmc_kernels.imputers.polyreg import multinomial_likelihood
from fastmc_kernels.numerics.bivariate import RULE_SHAPE
from fastmc_kernels.numerics.newton import Workspace
from fastmc_kernels.selection.em import expand, observed_likelihood
from fastmc_kernels.selection.heckman import Selected, heckman_likelihood
from fastmc_kernels.selection.joint import SCRATCH_ROWS
from tests.kernels.samples import logistic_sample, selection_sample, with_intercept
from tests.reference import heckman, ibrahim_lipsitz, regression
from tests.reference.derivatives import derivative


def calling(likelihood):
    return njit(lambda *arguments: likelihood(*arguments))


BINARY = {
    "logit": calling(logit_likelihood),
    "probit": calling(index_likelihood(probit_terms)),
    "firth": calling(firth_likelihood),
}


@njit
def call_multinomial(*arguments):
    return multinomial_likelihood(*arguments)


@njit
def call_heckman(*arguments):
    return heckman_likelihood(*arguments)


@njit
def call_ibrahim_lipsitz(x, z, y, observed, missing, x_basis, z_basis, work):
    return observed_likelihood(expand(x, z, y, observed, missing, x_basis, z_basis)[0], work)


def packed(cases):
    """One variable to a row, padded to whole packs."""
    return np.ascontiguousarray(np.pad(cases, [(0, -len(cases) % WIDTH)] + [(0, 0)] * (cases.ndim - 1)).T)


def check(call, arguments, definition, theta, hessian=True):
    k = len(theta)

    def evaluate(at):
        work = Workspace(*np.zeros((3, 32)), *np.zeros((2, 32, 32)), np.zeros((SCRATCH_ROWS, 1024)))
        work.theta[:k] = at
        return call(*arguments, work), work.gradient[:k], np.triu(work.information[:k, :k])

    value, gradient, information = evaluate(theta)
    assert value == pytest.approx(definition(theta), rel=1e-10)
    assert_allclose(gradient, derivative(definition, theta), rtol=1e-6, atol=1e-6)
    if hessian:
        assert_allclose(information, -np.triu(derivative(lambda at: evaluate(at)[1], theta)), 1e-7, 1e-7)


@pytest.mark.parametrize("model", BINARY)
@pytest.mark.parametrize(("n", "k"), [(13, 1), (61, 4), (603, 11)])
def test_binary(model, n, k):
    rng = np.random.default_rng(1)
    x, (y, weight) = with_intercept(rng.normal(size=(n, k - 1))), rng.random((2, n))
    check(
        BINARY[model],
        (packed(x), packed(y), packed(weight), n),
        lambda b: regression.loglik(model, x, y, weight, b),
        rng.normal(size=k),
        hessian=model != "firth",  # its curvature only steers the search
    )


def test_multinomial():
    rng = np.random.default_rng(2)
    x, shares, weight = logistic_sample(rng, 61)[0], rng.dirichlet(np.ones(4), 61), rng.random(61)
    check(
        call_multinomial,
        (packed(x), packed(shares[:, 1:]), packed(weight), 61),
        lambda theta: weight @ np.sum(shares * np.log(regression.level_probabilities(x, theta)), axis=1),
        rng.normal(size=12),
    )


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("penalised", [True, False])
@pytest.mark.parametrize("rho", [-0.9, -0.3, 0.0, 0.6, 0.95])
def test_heckman(binary, penalised, rho):
    rng = np.random.default_rng(3)
    x, z, y, seen = selection_sample(rng, 75, rho, binary)
    both = np.hstack([packed(z[seen]), packed(z[~seen])])
    data = Selected(
        packed(x[seen]),
        both,
        packed(y[seen]),
        both[0],
        seen.sum(),
        np.sum(~seen),
        binary,
        np.zeros(RULE_SHAPE),
    )
    definition = heckman.penalised_loglik if penalised else heckman.loglik
    theta = np.r_[0.1, 0.8, 0.9, 0.6, 0.9, -0.4, 0.7, [] if binary else 0.2, np.arctanh(rho)]
    check(call_heckman, (data, penalised), lambda at: definition(x, z, y, seen, binary, at), theta)


def test_ibrahim_lipsitz():
    rng = np.random.default_rng(4)
    x, z, y, seen = selection_sample(rng, 75, 0.5, True)
    x_basis, z_basis = np.zeros((3, 3)), np.zeros((4, 4))  # the kernel fills them
    check(
        call_ibrahim_lipsitz,
        (x, z, y, seen, np.sum(~seen), x_basis, z_basis),
        lambda theta: ibrahim_lipsitz.loglik(x @ x_basis.T, z @ z_basis.T, y, seen, theta),
        rng.normal(size=8),
    )
