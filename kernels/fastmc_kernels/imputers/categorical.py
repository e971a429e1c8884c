"""What the imputers on a logit model share: log(P(level c) / P(level 0)) = x'b_c."""

from collections.abc import Callable

from fastmc_kernels.chained.chain import (
    Chain,
    gather_rows,
    imputed,
    missing_cases,
    observed_cases,
    predictors_of,
)
from fastmc_kernels.chained.imputer import Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, maximum, splat, store
from fastmc_kernels.imputers.pseudo_cases import add_pseudo_cases, room_for_pseudo_cases
from fastmc_kernels.imputers.warm_starts import remember_fit, warm_start
from fastmc_kernels.numerics.linalg import copy, fill, predict
from fastmc_kernels.numerics.newton import FINAL_DRAW, Search, draw_parameters
from fastmc_kernels.numerics.special import exp
from fastmc_kernels.status import NOT_CONVERGED, OK


@inlined
def categorical_room(shape: Shape) -> Room:
    """The fitted rows are the predictors, a dummy for each level but the first, and the weights."""
    parameters = shape.predictors * (shape.levels - 1)
    return Room(
        kept=2 * parameters,
        parameters=parameters,
        scratch_rows=shape.levels + 2,
        fitted_rows=shape.predictors + shape.levels,
        fitted_cases=shape.observed + room_for_pseudo_cases(shape.predictors),
        recipient_rows=shape.predictors,
    )


@routine
def level_probabilities(x: Floats, theta: Floats, classes: int, n: int, rows: Floats) -> None:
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


@inlined
def _gather_dummies(chain: Chain, j: int, y: Floats) -> None:
    codes, cases = chain.values[j], observed_cases(chain, j)
    for level in range(len(y)):
        dummy = y[level]
        for i in range(len(cases)):
            dummy[i] = codes[cases[i]] == level + 1


def categorical_fit(maximise: Callable[..., Search]) -> Callable[[Chain, int], int]:
    """The fit that finds the mode, with pseudo-cases, by `maximise(x, y, weight, n, work, tolerance)`."""

    @inlined
    def fit(chain: Chain, j: int) -> int:
        column, work, rows = chain.columns[j], chain.work, predictors_of(chain, j)
        k, classes = column.predictors, column.width
        x, y, weight = chain.fitted[:k], chain.fitted[k : k + classes], chain.fitted[k + classes]
        gather_rows(chain.design, rows, observed_cases(chain, j), x)
        gather_rows(chain.design, rows, missing_cases(chain, j), chain.recipients)
        _gather_dummies(chain, j, y)
        n, status = add_pseudo_cases(chain, j, x, y, weight), NOT_CONVERGED
        if column.is_warm:
            copy(warm_start(chain, j, k * classes), work.theta, k * classes)
            status = maximise(x, y, weight, n, work, column.tolerance).status
        if status != OK:
            fill(work.theta, 0, k * classes, 0.0)
            if maximise(x, y, weight, n, work, FINAL_DRAW).status != OK:
                return NOT_CONVERGED
        remember_fit(chain, j, k * classes)
        return OK

    return fit


@inlined
def draw_categorical(rng: Generator, chain: Chain, j: int) -> int:
    """Coefficients from their normal approximation, then a level for each recipient."""
    column, values, probabilities = chain.columns[j], imputed(chain, j), chain.work.rows
    k, classes, drawn = column.predictors, column.width, chain.work.step
    draw_parameters(rng, chain.work, k * classes, 1.0)
    drawn[0] += column.delta
    level_probabilities(chain.recipients[:k], drawn, classes, column.missing, probabilities)
    for i in range(column.missing):
        point, level = rng.random() - probabilities[classes, i], 0
        for c in range(classes):
            level += point >= 0.0
            point -= probabilities[c, i]
        values[i] = level
    return OK
