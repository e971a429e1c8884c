"""Running chains: a start from random observed values, then sweeps over the incomplete columns."""

from typing import NamedTuple

import numpy as np

from fastmc_kernels.chained.chain import (
    FIRST_SWEEP,
    LATER_SWEEP,
    Chain,
    build_chain,
    cases_of,
    install,
    refresh_gram,
)
from fastmc_kernels.chained.plan import HECKMAN, REGRESSION, Plan
from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, inlined, routine
from fastmc_kernels.imputers.categorical import draw_categorical, fit_categorical
from fastmc_kernels.imputers.heckman import draw_selection, fit_selection
from fastmc_kernels.imputers.linear import draw_linear, fit_linear, update_gram
from fastmc_kernels.numerics.linalg import copy, mean_and_sd, weighted_cross
from fastmc_kernels.numerics.newton import FINAL_DRAW, INTERMEDIATE_DRAW
from fastmc_kernels.sampling.truncated import random_index
from fastmc_kernels.status import OK, TOO_FEW_ROWS

_CHAIN_MATRICES = ("data", "observed", "plan.predictors", "plan.selection")


class Imputations(NamedTuple):
    """Unless `status` is OK, the cells are NaN and `column` is the one that could not be imputed."""

    cells: Floats  # (m, missing values): column by column, in the order of the rows
    adjusted: Flags  # as in Chain
    column: int
    status: int


@routine
def _start(rng: Generator, chain: Chain) -> tuple[int, int]:
    for j in range(len(chain.columns)):
        column, cases = chain.columns[j], cases_of(chain, j)[0]
        if column.missing and len(cases) < 2:
            return TOO_FEW_ROWS, j
        for i in range(column.cell, column.cell + column.missing):
            chain.cells[i] = chain.values[j, cases[random_index(rng, len(cases))]]
        install(chain, j)
    design = chain.design
    weighted_cross(design, design, None, chain.values.shape[1], chain.gram, 0, 0)
    for a in range(len(design)):
        for b in range(a):
            chain.gram[a, b] = chain.gram[b, a]
    return OK, -1


@inlined
def _visit(rng: Generator, chain: Chain, j: int, refit: bool, stage: int, tolerance: float) -> int:
    """Draw new cells for column j, from a new fit or from the last one."""
    imputer = chain.columns[j].imputer
    if imputer <= REGRESSION:
        status = fit_linear(chain, j) if refit else OK
        return draw_linear(rng, chain, j) if status == OK else status
    if imputer == HECKMAN:
        status = fit_selection(chain, j, stage, tolerance) if refit else OK
        return draw_selection(rng, chain, j) if status == OK else status
    status = fit_categorical(chain, j, stage, tolerance) if refit else OK
    return draw_categorical(rng, chain, j) if status == OK else status


@routine
def _sweep(
    rng: Generator, chain: Chain, refit: bool, alone: bool, stage: int, tolerance: float
) -> tuple[int, int]:
    """Returns a status and the column at fault. A column that is `alone` incomplete is nobody's predictor.

    Whatever takes the chain is inlined here, because passing it on costs as much as a small fit.
    """
    for j in range(len(chain.columns)):
        if chain.columns[j].missing:
            status = _visit(rng, chain, j, refit, stage, tolerance)
            if status != OK:
                return status, j
            if not alone:
                install(chain, j)
                if not update_gram(chain, j):
                    refresh_gram(chain, j)
    return OK, -1


@routine
def _record(chain: Chain, trace: Floats) -> None:
    for j in range(len(trace)):
        column = chain.columns[j]
        if column.missing:
            copy(chain.cells[column.cell :], chain.work.rows[0], column.missing)
            trace[j, 0], trace[j, 1] = mean_and_sd(chain.work.rows[0], column.missing)


@inlined
def run_chains(
    rng: Generator, chain: Chain, iterations: int, cells: Floats, trace: Floats
) -> tuple[int, int]:
    """Fill cells (m, at least the missing values); returns a status and the column at fault.

    `trace` (m, iterations, p or 0, 2) takes the mean and SD of each column's cells after each sweep.
    """
    incomplete = 0
    for j in range(len(chain.columns)):
        incomplete += chain.columns[j].missing > 0
    alone = incomplete <= 1  # then nothing that its model rests on ever changes
    for i in range(len(cells)):
        refit = i == 0 or not alone
        status, column = _start(rng, chain) if refit else (OK, -1)
        for iteration in range(iterations):
            if status == OK and not (alone and iteration):
                tolerance = FINAL_DRAW if alone or iteration == iterations - 1 else INTERMEDIATE_DRAW
                status, column = _sweep(
                    rng, chain, refit, alone, LATER_SWEEP if iteration else FIRST_SWEEP, tolerance
                )
            if trace.shape[2]:
                _record(chain, trace[i, iteration])
        if status != OK:
            return status, column
        copy(chain.cells, cells[i], len(chain.cells))
    return OK, -1


@checked_kernel(*_CHAIN_MATRICES)
def new_chain(data: Floats, observed: Flags, plan: Plan) -> Chain:
    """A chain for data (n, p), whose values are ignored where `observed` (n, p) is False."""
    if data.shape != observed.shape:
        raise ValueError("data and observed must have the same shape")
    n, p = data.shape
    values, seen = np.zeros((p, n)), np.zeros((p, n), np.bool_)
    for j in range(p):
        for i in range(n):
            values[j, i], seen[j, i] = data[i, j], observed[i, j]
    return build_chain(values, seen, plan)


@checked_kernel()
def start_chain(rng: Generator, chain: Chain) -> int:
    """Fill `chain.cells` with random observed values; returns a status."""
    return _start(rng, chain)[0]


@checked_kernel()
def sweep(rng: Generator, chain: Chain) -> int:
    """Refit and redraw each incomplete column of a started chain once; returns a status."""
    if chain.gram[0, 0] == 0.0:
        raise ValueError("the chain has not been started: start_chain must succeed first")
    return _sweep(rng, chain, True, False, LATER_SWEEP, FINAL_DRAW)[0]


@checked_kernel(*_CHAIN_MATRICES)
def impute(rng: Generator, data: Floats, observed: Flags, plan: Plan, m: int, iterations: int) -> Imputations:
    """m chains of `iterations` sweeps each. The data are as for `new_chain`."""
    if m < 1 or iterations < 1:
        raise ValueError("m and iterations must be at least 1")
    chain = new_chain(data, observed, plan)
    cells = np.empty((m, len(chain.cells)))
    status, column = run_chains(rng, chain, iterations, cells, np.empty((m, iterations, 0, 2)))
    return Imputations(
        cells if status == OK else np.full(cells.shape, np.nan), chain.adjusted, column, status
    )


@checked_kernel("data", "observed")
def complete(data: Floats, observed: Flags, cells: Floats) -> Floats:
    """A copy of data (n, p) with one imputation's cells in place of the missing values."""
    if data.shape != observed.shape or len(cells) != observed.size - np.count_nonzero(observed):
        raise ValueError("data and observed must have the same shape, and cells one entry per missing value")
    out, used = np.empty(data.shape), 0
    for j in range(data.shape[1]):
        for i in range(len(data)):
            out[i, j] = data[i, j] if observed[i, j] else cells[used]
            used += not observed[i, j]
    return out
