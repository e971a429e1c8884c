"""What the imputers on a logit model share: log(P(level c) / P(level 0)) = x'b_c."""

from collections.abc import Callable

from fastmc_kernels.chained.chain import (
    Chain,
    gather_rows,
    imputed,
    kept,
    missing_cases,
    observed_cases,
    predictors_of,
)
from fastmc_kernels.chained.imputer import Room, Shape
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, maximum, splat, store
from fastmc_kernels.imputers.pseudo_cases import add_pseudo_cases, room_for_pseudo_cases
from fastmc_kernels.imputers.warm_starts import remember_fit, warm_start
from fastmc_kernels.numerics.linalg import copy, fill, predict, solve_lower
from fastmc_kernels.numerics.newton import FINAL_DRAW, Search, draw_parameters
from fastmc_kernels.numerics.special import exp
from fastmc_kernels.status import NOT_CONVERGED, OK

_CASES, _BOOTSTRAPS = -2, -1  # kept after the warm starts
_PROBES = 8
_WIDEST_VARIANCE = 4.0  # of a recipient's log-odds
_BOOTSTRAP_TOLERANCE = 0.1


@inlined
def categorical_room(shape: Shape) -> Room:
    """The fitted rows are the predictors, a dummy for each level but the first, and the weights."""
    parameters = shape.predictors * (shape.levels - 1)
    return Room(
        kept=2 * parameters + 2,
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


@inlined
def _fitted_data(chain: Chain, j: int) -> tuple[Floats, Floats, Floats]:
    k, classes = chain.columns[j].predictors, chain.columns[j].width
    return chain.fitted[:k], chain.fitted[k : k + classes], chain.fitted[k + classes]


@inlined
def _is_far_from_normal(chain: Chain, j: int) -> bool:
    """Whether the normal approximation leaves some recipient's log-odds very uncertain.

    That is the mark of near-perfect prediction, where the likelihood is steep on one side and flat on the
    other. A normal draw would then put cases on the side that the data rule out.
    """
    column, contrast = chain.columns[j], chain.work.gradient
    k, size = column.predictors, column.predictors * column.width
    for probe in range(min(_PROBES, column.missing)):
        i, level = probe * column.missing // min(_PROBES, column.missing), probe % column.width
        fill(contrast, 0, size, 0.0)
        for t in range(k):
            contrast[level * k + t] = chain.recipients[t, i]
        if solve_lower(chain.work.factor, size, contrast) > _WIDEST_VARIANCE:
            return True
    return False


@inlined
def _draw_levels(rng: Generator, chain: Chain, j: int, drawn: Floats) -> None:
    column, values, probabilities = chain.columns[j], imputed(chain, j), chain.work.rows
    k, classes = column.predictors, column.width
    drawn[0] += column.delta
    level_probabilities(chain.recipients[:k], drawn, classes, column.missing, probabilities)
    for i in range(column.missing):
        point, level = rng.random() - probabilities[classes, i], 0
        for c in range(classes):
            level += point >= 0.0
            point -= probabilities[c, i]
        values[i] = level


def categorical_imputer(maximise: Callable[..., Search]) -> tuple[Callable[..., int], Callable[..., int]]:
    """The draw and the fit of a logit whose mode `maximise(x, y, weight, n, work, tolerance)` finds."""

    @inlined
    def fit(chain: Chain, j: int) -> int:
        column, work, rows = chain.columns[j], chain.work, predictors_of(chain, j)
        size = column.predictors * column.width
        x, y, weight = _fitted_data(chain, j)
        gather_rows(chain.design, rows, observed_cases(chain, j), x)
        gather_rows(chain.design, rows, missing_cases(chain, j), chain.recipients)
        _gather_dummies(chain, j, y)
        n, status = add_pseudo_cases(chain, j, x, y, weight), NOT_CONVERGED
        if column.is_warm:
            copy(warm_start(chain, j, size), work.theta, size)
            status = maximise(x, y, weight, n, work, column.tolerance).status
        if status != OK:
            fill(work.theta, 0, size, 0.0)
            if maximise(x, y, weight, n, work, FINAL_DRAW).status != OK:
                return NOT_CONVERGED
        remember_fit(chain, j, size)
        kept(chain, j)[_CASES], kept(chain, j)[_BOOTSTRAPS] = n, _is_far_from_normal(chain, j)
        return OK

    @inlined
    def draw(rng: Generator, chain: Chain, j: int) -> int:
        """Coefficients from their normal approximation, or else from a Bayesian bootstrap (Rubin 1981)."""
        column, work, own = chain.columns[j], chain.work, kept(chain, j)
        size = column.predictors * column.width
        if own[_BOOTSTRAPS]:
            x, y, weight = _fitted_data(chain, j)
            for i in range(column.observed):
                weight[i] = rng.standard_exponential()
            if maximise(x, y, weight, int(own[_CASES]), work, _BOOTSTRAP_TOLERANCE).status != OK:
                return NOT_CONVERGED
            copy(work.theta, work.step, size)
        else:
            draw_parameters(rng, work, size, 1.0)
        _draw_levels(rng, chain, j, work.step)
        return OK

    return draw, fit
