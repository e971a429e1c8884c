"""The imputers on a linear model: PMM, NORM and REGRESSION."""

import math

from fastmc_kernels.chained.chain import Chain, cases_of, gather_rows
from fastmc_kernels.chained.plan import NORM, PMM, REGRESSION
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.numerics.linalg import (
    cholesky,
    fill,
    gather,
    predict,
    project,
    solve_lower,
    solve_upper,
    weighted_cross,
)
from fastmc_kernels.numerics.newton import draw_parameters
from fastmc_kernels.numerics.sorting import sort_donors
from fastmc_kernels.sampling.matching import match_sorted
from fastmc_kernels.status import OK, SINGULAR

_DEPENDENT = 1e-12  # of a standardised row's sum of squares


@inlined
def factor_predictors(chain: Chain, j: int) -> int:
    """Factor the Gram matrix of j's predictors in `work.information`; note those that drop out."""
    work, k = chain.work, chain.columns[j].predictors
    rank = cholesky(work.information, k, 0.0, _DEPENDENT * chain.values.shape[1], work.factor)
    if rank < min(k, chain.columns[j].observed):
        for t in range(1, k):
            if work.factor[len(work.factor) - 1, t] == 0.0:
                chain.adjusted[j, chain.rows[chain.models[j, 0, t]].column] = True
    return rank


@inlined
def _observed_gram(chain: Chain, j: int) -> None:
    """The Gram matrix of the predictors and the target over the observed cases.

    It is usually that of all cases less that of the few missing ones, whose design is needed anyway.
    """
    column, information = chain.columns[j], chain.work.information
    rows = chain.models[j, 0][: column.predictors + 1]
    gathered, from_missing = chain.gathered[: len(rows)], column.missing <= column.observed
    cases = cases_of(chain, j)[1] if from_missing else cases_of(chain, j)[0]
    gather_rows(chain.design, rows, cases, gathered)
    weighted_cross(gathered, gathered, None, len(cases), information, 0, 0)
    if from_missing:
        for a in range(len(rows)):
            for b in range(a, len(rows)):
                information[a, b] = chain.gram[rows[a], rows[b]] - information[a, b]
    else:
        gather_rows(chain.design, rows, cases_of(chain, j)[1], gathered)


@inlined
def fit_linear(chain: Chain, j: int) -> int:
    """Least squares on the observed cases. Leaves the missing cases' design in `chain.gathered`."""
    column, work = chain.columns[j], chain.work
    k, n = column.predictors, chain.values.shape[1]
    _observed_gram(chain, j)
    column.df = column.observed - factor_predictors(chain, j)
    if column.df < 1:
        # Nothing is left to estimate the noise from. Slopes get a N(0, sigma^2 / k) prior: R^2 near 1/2.
        for t in range(1, k):
            work.information[t, t] += k
        cholesky(work.information, k, 0.0, 0.0, work.factor)
        column.df, chain.adjusted[j, j] = column.observed - 1, True
    for t in range(k):
        work.theta[t] = work.information[t, k]
    column.squares = max(work.information[k, k] - solve_lower(work.factor, k, work.theta), 0.0)
    solve_upper(work.factor, k, work.theta)
    if column.imputer != PMM:
        return OK if math.isfinite(column.squares) else SINGULAR

    slopes = chain.starts[2 * j]
    fill(slopes, 0, len(chain.design), 0.0)
    for t in range(k):
        slopes[chain.models[j, 0, t]] = work.theta[t]
    predict(chain.design[1:], slopes[1:], n, work.rows[0])
    gather(work.rows[0], cases_of(chain, j)[0], work.rows[1])
    return OK if sort_donors(work.rows[1], cases_of(chain, j)[0], chain.pool) else SINGULAR


@inlined
def draw_linear(rng: Generator, chain: Chain, j: int) -> int:
    column, work = chain.columns[j], chain.work
    row, k, size = chain.rows[column.row], column.predictors, column.missing
    cells, means = chain.cells[column.cell :], work.rows[0]
    sigma = 0.0 if column.imputer == REGRESSION else math.sqrt(column.squares / rng.chisquare(column.df))
    draw_parameters(rng, work, k, sigma)
    coefficients = work.step
    if not abs(sigma) < 1e100:
        return SINGULAR
    if column.imputer == PMM:
        coefficients[0] += column.delta * row.shrink - work.theta[0]  # the donors' means have no intercept
    predict(chain.gathered[:k], coefficients, size, means)
    if column.imputer == PMM:
        match_sorted(rng, chain.pool, column.observed, means, size, chain.donors, chain.matched)
        for i in range(size):
            cells[i] = chain.values[j, chain.matched[i]]
    else:
        for i in range(size):
            noise = sigma * rng.standard_normal() if column.imputer == NORM else 0.0
            cells[i] = row.centre + row.sd * (means[i] + noise) + column.delta
    return OK


@inlined
def update_gram(chain: Chain, j: int) -> bool:
    """Bring the Gram matrix up to date from the missing cases alone, if j's fit has seen every design row."""
    column, work = chain.columns[j], chain.work
    k, rows = column.predictors, chain.models[j, 0]
    if column.imputer > REGRESSION or k + 1 < len(chain.design):
        return False
    gather(chain.design[column.row], cases_of(chain, j)[1], chain.gathered[k])
    project(chain.gathered[: k + 1], chain.gathered[k], column.missing, work.gradient)
    for t in range(k + 1):
        chain.gram[rows[t], column.row] = chain.gram[column.row, rows[t]] = (
            work.information[t, k] + work.gradient[t]
        )
    return True
