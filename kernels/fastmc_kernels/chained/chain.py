"""The state of a chain: the completed data as a standardised design, and room to work.

The design's row 0 is the intercept. Each column of the data follows, as one row or as a dummy for
each level but the first. A HECKMAN column also gets a row that says where it is missing.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.chained.plan import HECKMAN, REGRESSION, Plan, check_plan
from fastmc_kernels.compiler.jit import Flags, Floats, Indices, Integers, inlined, routine, setup, unsigned
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, padded, splat, store, zero_rows
from fastmc_kernels.numerics.bivariate import RULE_SHAPE
from fastmc_kernels.numerics.checks import MOST_ROWS
from fastmc_kernels.numerics.linalg import fill, gather, mean_and_sd, project
from fastmc_kernels.numerics.newton import Workspace, new_workspace
from fastmc_kernels.numerics.sorting import Pool, new_pool
from fastmc_kernels.selection import joint

_COLUMN = np.dtype(
    [
        ("imputer", "i8"),
        ("levels", "i8"),
        ("delta", "f8"),
        ("row", "i8"),  # its first row in the design
        ("width", "i8"),
        ("observed", "i8"),
        ("missing", "i8"),
        ("cell", "i8"),  # where its imputed values begin in Chain.cells
        ("predictors", "i8"),  # the number of design rows in its model, with the intercept
        ("selectors", "i8"),  # the same for the selection equation
        ("warm", "i8"),  # whether Chain.starts holds a fit of it
        ("squares", "f8"),  # the residual sum of squares of its last linear fit
        ("df", "f8"),
    ]
)
_ROW = np.dtype([("column", "i8"), ("two_valued", "i8"), ("centre", "f8"), ("sd", "f8"), ("shrink", "f8")])


# A first sweep sees the random start, so its fits lie apart from the later ones.
FIRST_SWEEP, LATER_SWEEP = range(2)


class Chain(NamedTuple):
    cells: Floats  # the current imputations: column by column, in the order of the rows
    adjusted: Flags  # [j, c]: (part of) c was dropped from j's model; [j, j]: j's model took a ridge
    values: Floats  # (p, n)
    order: Indices  # for each column its observed cases, then its missing ones
    columns: np.ndarray
    rows: np.ndarray
    models: Integers  # [j, 0] and [j, 1]: the design rows of j's predictors and selectors
    design: Floats
    gram: Floats  # design times its transpose
    starts: Floats  # row 2j + stage: where the next fit of column j starts
    gathered: Floats
    rule: Floats
    matched: Indices
    work: Workspace
    pool: Pool
    donors: int


@inlined
def cases_of(chain: Chain, j: int) -> tuple[Indices, Indices]:
    """The cases in which column j is observed, and those in which it is missing."""
    order, observed = chain.order[j], chain.columns[j].observed
    return order[:observed], order[observed : len(order) - 1]


@routine
def gather_rows(design: Floats, rows: Integers, cases: Indices, out: Floats) -> None:
    """The first of the rows is always the intercept."""
    for i in range(0, len(cases), WIDTH):
        store(out, 0, i, first_of(splat(1.0), len(cases) - i))
    for t in range(1, len(rows)):
        gather(design[unsigned(rows[t])], cases, out[t])


@routine
def _split_cases(observed: Flags, order: Indices) -> int:
    n, seen = len(observed), 0
    for i in range(n):
        order[seen] = i
        seen += observed[i]
    place = seen
    for i in range(n):
        order[place] = i
        place += not observed[i]
    return seen


@routine
def _list_rows(chosen: Flags, j: int, rows: np.ndarray, out: Integers) -> int:
    size = 1
    for r in range(1, len(rows)):
        c = rows[r].column
        if c != j and chosen[c]:
            out[size] = r
            size += 1
    return size


@routine
def _standardise(chain: Chain, r: int, cases: Indices) -> None:
    """Centre and scale a design row by its values at `cases`; a constant one becomes zero."""
    row, values, n = chain.rows[r], chain.design[r], chain.values.shape[1]
    if len(cases):
        gather(values, cases, chain.work.rows[0])
        row.centre, row.sd = mean_and_sd(chain.work.rows[0], len(cases))
    if not math.isfinite(row.sd):
        raise ValueError("an observed value is NaN, infinite, or too large to square")
    row.shrink = 1.0 / row.sd if row.sd > 0.0 else 0.0
    for i in range(0, n, WIDTH):
        store(values, i, first_of((load(values, i) - row.centre) * row.shrink, n - i))


@routine
def _fill_design(chain: Chain, observed: Flags) -> None:
    p, n = chain.values.shape
    fill(chain.design[0], 0, n, 1.0)
    for j in range(p):
        column, values, cases = chain.columns[j], chain.values[j], cases_of(chain, j)[0]
        for level in range(column.width):
            out = chain.design[column.row + level]
            for i in cases:
                out[i] = values[i] == level + 1 if column.levels else values[i]
            _standardise(chain, column.row + level, cases)
        for i in cases[: len(cases) if column.levels else 0]:
            if not (0 <= values[i] < column.levels and values[i] == math.floor(values[i])):
                raise ValueError("a column with levels must hold the codes 0 to levels - 1")
        if column.imputer == HECKMAN:
            for i in range(n):
                chain.design[column.row + 1, i] = not observed[j, i]
            _standardise(chain, column.row + 1, chain.order[j][:n])


@setup
def build_chain(values: Floats, observed: Flags, plan: Plan) -> Chain:
    """A chain for C-contiguous values and observed, both (p, n), which it only reads."""
    p, n = values.shape
    if observed.shape != values.shape or p == 0 or n > MOST_ROWS:
        raise ValueError(
            "data and observed must have one shape, with at least one column and at most 2**30 rows"
        )
    check_plan(plan, p)
    columns, order = np.zeros(p, _COLUMN), np.empty((p, n + 1), np.uint32)
    height, cells = 1, 0
    for j in range(p):
        column = columns[j]
        column.imputer, column.levels, column.delta = plan.imputers[j], plan.levels[j], plan.delta[j]
        column.observed = _split_cases(observed[j], order[j])
        column.missing = n - column.observed
        column.row, column.width, column.cell = height, max(column.levels - 1, 1), cells
        height += column.width + (column.imputer == HECKMAN)
        cells += column.missing
    rows = np.zeros(height, _ROW)
    for j in range(p):
        for r in range(columns[j].row, height):
            rows[r].column, rows[r].two_valued = j, columns[j].levels > 0 or r > columns[j].row

    models = np.zeros((p, 2, height + 1), np.int64)
    parameters = gathered_rows = gathered_cases = scratch_rows = 1
    for j in range(p):
        column = columns[j]
        k = column.predictors = _list_rows(plan.predictors[j], j, rows, models[j, 0])
        column.selectors = _list_rows(plan.selection[j], j, rows, models[j, 1])
        models[j, 0, k] = column.row
        if column.missing == 0:
            continue
        if column.imputer <= REGRESSION:
            sizes = k + 1, k + 1, column.missing, 2
        elif column.imputer == HECKMAN:
            sizes = k + column.selectors + 2, k + column.selectors + 2, n + 2 * WIDTH, joint.SCRATCH_ROWS
        else:
            sizes = (
                k * column.width,
                k + column.levels,
                max(column.observed + 2 * k + 2 * WIDTH, column.missing),
                column.levels + 2,
            )
        parameters, gathered_rows = max(parameters, sizes[0]), max(gathered_rows, sizes[1])
        gathered_cases, scratch_rows = max(gathered_cases, sizes[2]), max(scratch_rows, sizes[3])

    chain = Chain(
        np.zeros(cells),
        np.zeros((p, p), np.bool_),
        values,
        order,
        columns,
        rows,
        models,
        zero_rows(height, n),
        zero_rows(height, height),
        zero_rows(2 * p, max(parameters, height)),
        zero_rows(gathered_rows, _staggered(gathered_cases)),
        np.zeros(RULE_SHAPE),
        np.zeros(padded(n), np.uint32),
        new_workspace(parameters, scratch_rows, max(n, gathered_cases)),
        new_pool(n),
        plan.donors,
    )
    _fill_design(chain, observed)
    return chain


@inlined
def _staggered(n: int) -> int:
    """An odd number of packs, so that the rows of a matrix do not compete for the same cache sets."""
    return padded(n) | WIDTH


@inlined
def remember_fit(chain: Chain, j: int, stage: int, k: int) -> None:
    """Fits scatter about a centre, so their running mean is a nearer start than the last one."""
    column, theta = chain.columns[j], chain.work.theta
    for row in range(2 * j + stage, 2 * j + (stage + 1 if column.warm else 2)):
        for t in range(k):
            chain.starts[row, t] += (theta[t] - chain.starts[row, t]) * (0.3 if column.warm else 1.0)
    column.warm = 1


@inlined
def install(chain: Chain, j: int) -> None:
    """Put column j's imputations into the design."""
    column, cases = chain.columns[j], cases_of(chain, j)[1]
    cells = chain.cells[column.cell :]
    for level in range(column.width):
        row, out = chain.rows[column.row + level], chain.design[column.row + level]
        centre, shrink, is_dummy = row.centre, row.shrink, column.levels > 2
        for i in range(len(cases)):
            out[cases[i]] = ((cells[i] == level + 1 if is_dummy else cells[i]) - centre) * shrink


@inlined
def refresh_gram(chain: Chain, j: int) -> None:
    column, n = chain.columns[j], chain.values.shape[1]
    for r in range(column.row, column.row + column.width):
        project(chain.design, chain.design[r], n, chain.gram[r])
        for t in range(len(chain.design)):
            chain.gram[t, r] = chain.gram[r, t]
