"""A binary column that is missing not at random, by the model of Ibrahim and Lipsitz (1996).

P(y = 1) = p = expit(x'b) and P(y is missing) = q(y) = expit(z'a + a_y y). The parameters are drawn about
their Firth-corrected estimate, and a missing y is 1 with the E-step's weight
p q(1) / (p q(1) + (1 - p) q(0)).

The recipients' rows are x and z in the orthonormal form of the fit, without the dependent ones.
"""

import numpy as np

from fastmc_kernels.chained.chain import (
    Chain,
    gather_rows,
    imputed,
    kept,
    missing_cases,
    observed_cases,
    predictors_of,
)
from fastmc_kernels.chained.gram import factor_predictors, is_dropped
from fastmc_kernels.chained.imputer import Imputer, Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, Integers, inlined, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, padded, store, zero_rows
from fastmc_kernels.imputers.warm_starts import remember_fit, warm_start
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import cholesky, copy, predict, weighted_cross
from fastmc_kernels.numerics.newton import FINAL_DRAW, Workspace, draw_parameters
from fastmc_kernels.numerics.special import expit, log_expit
from fastmc_kernels.selection.em import expand
from fastmc_kernels.selection.ibrahim_lipsitz import solve_fil, start_from_observed
from fastmc_kernels.status import BOUNDARY, OK, SINGULAR, TOO_FEW_ROWS

_X_ROWS, _Z_ROWS = -2, -1  # kept after the warm starts
_LEAST_RIDGE, _MOST_RIDGE = 0.1, 1e6
_DEPENDENT = 1e-12  # of a standardised row's sum of squares
# Squared lengths of an EM step, times the cases. EM is slow here, so they lie far below a standard error.
_SETTLED_FINAL, _SETTLED_EARLIER = 1e-4, 1e-2


@inlined
def workspace(shape: Shape) -> Room:
    rows = shape.predictors + shape.selectors
    return Room(
        kept=2 * (rows + 1) + 2,
        parameters=rows + 1,
        scratch_rows=2,
        fitted_rows=max(shape.predictors, shape.selectors),
        fitted_cases=shape.observed,
        recipient_rows=rows,
    )


@inlined
def _observed_gram(chain: Chain, j: int, rows: Integers) -> None:
    fitted = chain.fitted[: len(rows)]
    gather_rows(chain.design, rows, observed_cases(chain, j), fitted)
    weighted_cross(fitted, fitted, None, chain.columns[j].observed, chain.work.information, 0, 0)


@setup
def _independent(chain: Chain, j: int, rows: Integers, rank: int) -> Floats:
    """Those of the design's rows that the last factoring kept, as (missing then observed cases, rank)."""
    missing, observed = missing_cases(chain, j), observed_cases(chain, j)
    out, place = np.empty((len(missing) + len(observed), rank)), 0
    for t in range(len(rows)):
        if not is_dropped(chain, t):
            for i in range(len(out)):
                out[i, place] = chain.design[
                    rows[t], missing[i] if i < len(missing) else observed[i - len(missing)]
                ]
            place += 1
    return out


@inlined
def _factor_with_ridge(work: Workspace, k: int) -> bool:
    """FIL maximises nothing, so among a chain's many fits one may lack curvature in some direction."""
    ridge = _LEAST_RIDGE
    while cholesky(work.information, k, ridge, 0.0, work.factor) < k:
        ridge *= 2.0
        if ridge > _MOST_RIDGE:
            return False
    return cholesky(work.information, k, 2.0 * ridge, 0.0, work.factor) == k


@setup
def fit(chain: Chain, j: int) -> int:
    column, work, own = chain.columns[j], chain.work, kept(chain, j)
    missing, n = column.missing, column.missing + column.observed
    x_rows, z_rows = predictors_of(chain, j), chain.selector_rows[j][: column.selectors]
    _observed_gram(chain, j, x_rows)
    x = _independent(chain, j, x_rows, factor_predictors(chain, j))
    _observed_gram(chain, j, z_rows)
    z = _independent(
        chain, j, z_rows, cholesky(work.information, len(z_rows), 0.0, _DEPENDENT * n, work.factor)
    )
    kx, kz = x.shape[1], z.shape[1]
    if column.observed <= max(kx, kz):
        return TOO_FEW_ROWS
    y, is_observed = np.zeros(n), np.zeros(n, np.bool_)
    for i, case in enumerate(observed_cases(chain, j)):
        y[missing + i], is_observed[missing + i] = chain.values[j, case], True
    data, models, status = expand(x, z, y, is_observed, missing, zero_rows(kx, kx), zero_rows(kz, kz))
    if status != OK:
        return status

    k, scratch, status = kx + kz + 1, zero_rows(2, kx + kz + 1), SINGULAR
    if column.is_warm and (own[_X_ROWS], own[_Z_ROWS]) == (float(kx), float(kz)):
        copy(warm_start(chain, j, k), models.both.theta, k)
        settled = _SETTLED_FINAL if column.tolerance <= FINAL_DRAW else _SETTLED_EARLIER
        status = solve_fil(data, models, scratch, settled / n).status
    if status > BOUNDARY:
        column.is_warm = False
        if not start_from_observed(data, models):
            return SINGULAR
        status = solve_fil(data, models, scratch, _SETTLED_FINAL / n).status
        if status > BOUNDARY and not (status == SINGULAR and _factor_with_ridge(models.both, k)):
            return status

    own[_X_ROWS], own[_Z_ROWS] = kx, kz
    copy(models.both.theta, work.theta, k)
    remember_fit(chain, j, k)
    for t in range(k):
        copy(models.both.factor[t], work.factor[t], k)
    copy(models.both.factor[k], work.factor[len(work.factor) - 1], k)
    for t in range(kx + kz):
        copy(data.x[t] if t < kx else data.z[t - kx], chain.recipients[t], padded(missing))
    return OK


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    own, values, drawn, rows = kept(chain, j), imputed(chain, j), chain.work.step, chain.work.rows
    kx, kz = int(own[_X_ROWS]), int(own[_Z_ROWS])
    draw_parameters(rng, chain.work, kx + kz + 1, 1.0)
    predict(chain.recipients[:kx], drawn, len(values), rows[0])
    predict(chain.recipients[kx : kx + kz], drawn[kx:], len(values), rows[1])
    for i in range(0, len(values), WIDTH):
        evidence = log_expit(load(rows, 1, i) + drawn[kx + kz]) - log_expit(load(rows, 1, i))
        store(rows, 0, i, expit(load(rows, 0, i) + evidence + chain.columns[j].delta)[0])
    for i in range(len(values)):
        values[i] = rng.random() < rows[0, i]
    return OK


IL = Imputer("il", Kind.BINARY, draw, fit, workspace, shifts=Kind.BINARY, selection=True)
