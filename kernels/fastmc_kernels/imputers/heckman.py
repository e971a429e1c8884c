"""The HECKMAN imputer (Galimard, Chevret, Curis and Resche-Rigon 2018)."""

import math

from fastmc_kernels.chained.chain import Chain, cases_of, gather_rows, remember_fit
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, padded, splat, store
from fastmc_kernels.imputers.linear import factor_predictors
from fastmc_kernels.numerics.bivariate import bivariate_cdf, prepare_rule, refined
from fastmc_kernels.numerics.linalg import copy, fill, gather, predict, weighted_cross
from fastmc_kernels.numerics.newton import FINAL_DRAW, INTERMEDIATE_DRAW, draw_parameters
from fastmc_kernels.numerics.special import normal
from fastmc_kernels.sampling.truncated import fill_truncated
from fastmc_kernels.selection.heckman import (
    LARGEST_ATANH,
    Selected,
    maximise_heckman,
    parameter_count,
    tanh_and_cosh,
)
from fastmc_kernels.status import NOT_CONVERGED, OK, TOO_FEW_ROWS


@inlined
def fit_selection(chain: Chain, j: int, stage: int, tolerance: float) -> int:
    """The penalised mode. Leaves the missing cases' two designs in `chain.gathered`."""
    column, work, gathered = chain.columns[j], chain.work, chain.gathered
    kx, kz, binary = column.predictors, column.selectors, column.levels == 2
    x, z, y = gathered[:kx], gathered[kx : kx + kz], gathered[kx + kz]
    x_rows, z_rows = chain.models[j, 0][:kx], chain.models[j, 1][:kz]
    observed, missing = cases_of(chain, j)
    gather_rows(chain.design, x_rows, observed, x)
    gather_rows(chain.design, z_rows, observed, z)
    for t in range(kz):
        gather(chain.design[z_rows[t]], missing, z[t][padded(len(observed)) :])
    gather(chain.values[j] if binary else chain.design[column.row], observed, y)
    kept = gathered[kx + kz + 1]
    fill(kept, 0, kx, 1.0)
    if not binary:  # its coefficients have no prior to settle dependent predictors
        weighted_cross(x, x, None, len(observed), work.information, 0, 0)
        if factor_predictors(chain, j) + 2 > len(observed):
            return TOO_FEW_ROWS
        for t in range(kx):
            if work.factor[len(work.factor) - 1, t] == 0.0:
                kept[t] = 0.0
                fill(x[t], 0, len(observed), 0.0)

    data = Selected(x, z, y, z[0], len(observed), len(missing), binary, chain.rule)
    k = parameter_count(data)
    copy(chain.starts[2 * j + stage], work.theta, k)
    if not (column.warm and maximise_heckman(data, True, False, work, tolerance).status == OK):
        fill(work.theta, 0, k, 0.0)
        maximise_heckman(data, True, True, work, INTERMEDIATE_DRAW)
        if maximise_heckman(data, True, False, work, FINAL_DRAW).status != OK:
            return NOT_CONVERGED
    remember_fit(chain, j, stage, k)
    gather_rows(chain.design, x_rows, missing, x)
    gather_rows(chain.design, z_rows, missing, z)
    for t in range(kx):
        if not kept[t]:
            fill(x[t], 0, len(missing), 0.0)
    return OK


@routine
def _draw_binary(rng: Generator, rho: float, n: int, rows: Floats, rule: Floats, cells: Floats) -> None:
    """P(y = 1 | not selected) = Phi2(x'b, -z'g; -rho) / Phi(-z'g), from x'b and z'g in rows 0 and 1."""
    nodes = prepare_rule(rho, rule)
    for i in range(0, n, WIDTH):
        a, b = load(rows, 0, i), -load(rows, 1, i)
        unselected = normal(b)[0]
        both = bivariate_cdf(a, b, normal(a)[0] * unselected, splat(-1.0), rho, rule, nodes)
        store(rows, 0, i, refined(both, unselected, a, b, splat(-rho), rows[2:]) / unselected)
    for i in range(n):
        cells[i] = rng.random() < rows[0, i]


@inlined
def draw_selection(rng: Generator, chain: Chain, j: int) -> int:
    column, rows, theta = chain.columns[j], chain.work.rows, chain.work.step
    kx, kz, binary = column.predictors, column.selectors, column.levels == 2
    row, cells, k = chain.rows[column.row], chain.cells[column.cell :], kx + kz + (1 if binary else 2)
    draw_parameters(rng, chain.work, k, 1.0)
    theta[0] += column.delta if binary else 0.0
    rho = tanh_and_cosh(min(max(theta[k - 1], -LARGEST_ATANH), LARGEST_ATANH))[0]
    predict(chain.gathered[:kx], theta, column.missing, rows[0])
    predict(chain.gathered[kx : kx + kz], theta[kx:], column.missing, rows[1])
    if binary:
        _draw_binary(rng, rho, column.missing, rows, chain.rule, cells)
        return OK

    # u given that the case was not selected, then the outcome's error given u.
    sigma, u = math.exp(theta[k - 2]), rows[2][:1]
    for i in range(column.missing):
        if not abs(rows[0, i]) + abs(rows[1, i]) + sigma < 1e100:
            return NOT_CONVERGED
        fill_truncated(rng, 0.0, 1.0, -math.inf, -rows[1, i], u)
        error = rho * u[0] + math.sqrt(1.0 - rho * rho) * rng.standard_normal()
        cells[i] = row.centre + row.sd * (rows[0, i] + sigma * error) + column.delta
    return OK
