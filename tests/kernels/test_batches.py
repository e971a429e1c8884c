"""The entry points for blocks of replications, against the public kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmc_kernels as kernels
from fastmc_kernels import batches
from fastmc_kernels.chained.schedule import no_schedule
from fastmc_kernels.families.batches import analyse_batch
from fastmc_kernels.numerics import expressions as op
from fastmc_kernels.sampling.streams import NO_STATES
from tests.kernels.samples import MECHANISMS, mnar_sample


def program(steps, outputs):
    operations, operands = np.transpose(steps)
    return op.Program(operations.astype(np.int64), operands.astype(float), outputs, len(steps))


X = program([(op.CONSTANT, 1), (op.VARIABLE, 0), (op.VARIABLE, 1), (op.VARIABLE, 2)], 4)
Y = program([(op.VARIABLE, 3)], 1)


def block():
    """Values and observed, as (replications, columns, rows); x1 and y are incomplete."""
    rng = np.random.default_rng(1)
    samples = [mnar_sample(rng, 101, 0.3, weights) for weights in MECHANISMS]
    values = np.array([[*x.T[1:], y] for x, _, y, _ in samples])
    return values, np.array([[*(rng.random((3, 101)) >= [[0.2], [0], [0]]), seen] for *_, seen in samples])


def fit(data, family):
    return kernels.fit_regression(np.c_[np.ones(len(data)), data[:, :3]].copy(), data[:, 3].copy(), family)


@np.errstate(invalid="ignore")
def test_expressions():
    values = np.random.default_rng(2).choice([-1.5, -0.5, 0.5, 1, 2], (3, 2, 21))
    a, b = values[:, 0], values[:, 1]
    assert (b < 0).any()
    binary = {op.ADD: a + b, op.SUBTRACT: a - b, op.MULTIPLY: a * b, op.DIVIDE: a / b, op.POWER: a**b}
    binary |= {op.EQUAL: a == b, op.GREATER: a > b, op.AT_LEAST: a >= b}
    unary = {op.LOG: np.log(b), op.EXP: np.exp(b), op.SQRT: np.sqrt(b), op.ABS: np.where(b < 0, -b, b)}
    for operation, expected in (binary | unary).items():
        steps = [(op.VARIABLE, 0)] * (operation in binary) + [(op.VARIABLE, 1), (operation, 0)]
        assert_allclose(batches.evaluate_batch(program(steps, 1), values)[:, 0], 1.0 * expected, 1e-14)


@pytest.mark.parametrize("family", [kernels.GAUSSIAN, kernels.LOGIT, kernels.PROBIT, kernels.FIRTH])
def test_imputed_and_listwise_analyses(family):
    (values, observed), plan = block(), kernels.default_plan(np.array([0, 0, 0, 2]))
    cells, trace, keep = np.zeros((4, 3, 202)), np.zeros((3, 2, 0, 2)), observed.all(axis=1)
    status = batches.impute_batch(
        np.random.default_rng(3),
        values,
        observed,
        plan,
        no_schedule(),
        np.full(4, 2),
        cells,
        trace,
        NO_STATES,
    )[0]

    def analyse(rows, imputations):
        *fits, covariance, _ = analyse_batch(values, observed, rows, imputations, X, Y, family, 0, 0, status)
        assert_allclose(covariance.diagonal(axis1=1, axis2=2), fits[1].mean(axis=0))
        return np.array(fits)

    imputed, listwise = analyse(keep | True, cells), analyse(keep, np.zeros((4, 1, 0)))
    assert_array_equal(status, kernels.OK)
    rng = np.random.default_rng(3)
    for r in range(4):
        data, seen = values[r].T.copy(), observed[r].T.copy()
        completed = [
            kernels.complete(data, seen, row) for row in kernels.impute(rng, data, seen, plan, 3, 2).cells
        ]
        for i, ours in enumerate([*imputed[:, :, r].swapaxes(0, 1), listwise[:, 0, r]]):
            expected = fit([*completed, data[keep[r]]][i], family)
            assert_allclose(ours, [expected.estimate, expected.se**2], rtol=1e-6, atol=1e-8)


def test_ibrahim_lipsitz_uses_the_kept_rows():
    values, observed = block()
    x, y, seen, keep = batches.evaluate_batch(X, values), values[:, 3], observed[:, 3], observed[:, 0]
    estimates, errors, *_ = batches.ibrahim_lipsitz_batch(x, x, y.copy(), seen.copy(), keep.copy(), True)
    for r, rows in enumerate(keep):
        design = x[r].T[rows].copy()
        expected = kernels.fit_ibrahim_lipsitz(design, design, y[r, rows], seen[r, rows], True)
        assert_array_equal([estimates[r, :4], errors[r, :4]], expected[:2])
