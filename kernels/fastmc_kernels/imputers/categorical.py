"""The imputers on a logit model: LOGREG and its multinomial form, POLYREG."""

from fastmc_kernels.chained.chain import Chain, cases_of, gather_rows, remember_fit
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import (
    WIDTH,
    first_of,
    load,
    maximum,
    positions,
    splat,
    store,
    total,
    where,
)
from fastmc_kernels.families.binary import LOGIT, binary_likelihood
from fastmc_kernels.numerics.linalg import copy, fill, gather, predict, project, weighted_cross
from fastmc_kernels.numerics.newton import FINAL_DRAW, RUNNING, Workspace, advance, begin, draw_parameters
from fastmc_kernels.numerics.special import exp, log
from fastmc_kernels.status import NOT_CONVERGED, OK


@inlined
def _add_pseudo_cases(chain: Chain, j: int) -> int:
    """Append White, Daniel and Royston's (2010) guard against perfect prediction; returns the cases.

    Each pseudo-case has every outcome in equal parts, and together they weigh as much as the model
    has coefficients. One predictor at a time leaves its mean: by an SD each way or, if it is
    categorical, to each of its levels, since an SD would not reach a rare one.
    """
    column, x = chain.columns[j], chain.gathered
    k, rows, first = column.predictors, chain.models[j, 0], column.observed
    for t in range(k + column.levels):
        for i in range(first, first + 2 * k + WIDTH, WIDTH):
            store(x, t, i, 1.0 if t == 0 else 0.0)
    end, t = first + (k == 1), 1
    while t < k:
        owner = chain.columns[chain.rows[rows[t]].column]
        width = owner.width if rows[t] == owner.row else 1
        for level in range(width):
            row = chain.rows[rows[t + level]]
            low = -row.centre * row.shrink if row.two_valued else -1.0
            fill(x[t + level], end, end + width + 1, low)
            x[t + level, end + level + 1] = low + row.shrink if row.two_valued and row.shrink else 1.0
        end, t = end + width + 1, t + width
    for level in range(column.width):
        for i in range(first, end, WIDTH):
            store(x, k + level, i, 1.0 / column.levels)
    for i in range(0, end, WIDTH):
        store(x, k + column.width, i, first_of(where(positions(i) < first, 1.0, k / (end - first)), end - i))
    return end


@routine
def _probabilities(x: Floats, theta: Floats, classes: int, n: int, rows: Floats) -> None:
    """The probability of each level but the first, in rows 0 to classes - 1; the first one's follows."""
    for c in range(classes):
        predict(x, theta[c * len(x) :], n, rows[c])
    for i in range(0, n, WIDTH):
        top = splat(0.0)
        for c in range(classes):
            top = maximum(top, load(rows, c, i))
        store(rows, classes, i, 0.0)
        whole = splat(0.0)
        for c in range(classes + 1):
            odds = exp(load(rows, c, i) - top)
            store(rows, c, i, odds)
            whole += odds
        inverse = 1.0 / whole
        for c in range(classes + 1):
            store(rows, c, i, load(rows, c, i) * inverse)


@routine
def multinomial_likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """y has a row for each level but the first; theta holds their coefficients one after another."""
    k, classes, rows = len(x), len(y), work.rows
    scratch = rows[classes + 1]
    _probabilities(x, work.theta, classes, n, rows)
    value = splat(0.0)
    for i in range(0, n, WIDTH):
        first_level = splat(1.0)
        for c in range(classes):
            value += load(weight, i) * load(y, c, i) * log(load(rows, c, i))
            first_level -= load(y, c, i)
        value += load(weight, i) * first_level * log(load(rows, classes, i))
    for c in range(classes):
        for i in range(0, n, WIDTH):
            store(scratch, i, load(weight, i) * (load(y, c, i) - load(rows, c, i)))
        project(x, scratch, n, work.gradient[c * k :])
        for d in range(c, classes):
            for i in range(0, n, WIDTH):
                store(scratch, i, load(weight, i) * load(rows, c, i) * (1.0 * (c == d) - load(rows, d, i)))
            weighted_cross(x, x, scratch, n, work.information, c * k, d * k)
    return total(value)


@inlined
def fit_categorical(chain: Chain, j: int, stage: int, tolerance: float) -> int:
    """Leaves the missing cases' design in `chain.gathered`."""
    column, work, gathered = chain.columns[j], chain.work, chain.gathered
    k, classes, rows = column.predictors, column.width, chain.models[j, 0][: column.predictors]
    x, y, weight = gathered[:k], gathered[k : k + classes], gathered[k + classes]
    gather_rows(chain.design, rows, cases_of(chain, j)[0], x)
    gather(chain.values[j], cases_of(chain, j)[0], y[0])
    for level in range(classes - 1 if classes > 1 else -1, -1, -1):
        for i in range(column.observed):
            y[level, i] = y[0, i] == level + 1
    n = _add_pseudo_cases(chain, j)
    for attempt in range(1 + column.warm):
        cold = attempt > 0 or not column.warm
        copy(chain.starts[2 * j + stage], work.theta, k * classes)
        if cold:
            fill(work.theta, 0, k * classes, 0.0)
        search = begin()
        while search.status == RUNNING:
            if classes == 1:
                value = binary_likelihood(LOGIT, x, y[0], weight, n, work)
            else:
                value = multinomial_likelihood(x, y, weight, n, work)
            search = advance(search, value, work, k * classes, FINAL_DRAW if cold else tolerance)
        if search.status == OK:
            remember_fit(chain, j, stage, k * classes)
            gather_rows(chain.design, rows, cases_of(chain, j)[1], x)
            return OK
    return NOT_CONVERGED


@inlined
def draw_categorical(rng: Generator, chain: Chain, j: int) -> int:
    column, rows = chain.columns[j], chain.work.rows
    k, classes, cells = column.predictors, column.width, chain.cells[column.cell :]
    draw_parameters(rng, chain.work, k * classes, 1.0)
    theta = chain.work.step
    theta[0] += column.delta
    _probabilities(chain.gathered[:k], theta, classes, column.missing, rows)
    for i in range(column.missing):
        point, level = rng.random() - rows[classes, i], 0
        for c in range(classes):
            level += point >= 0.0
            point -= rows[c, i]
        cells[i] = level
    return OK
