"""Moving two covariates at once, where a row lacks both and a term multiplies them.

A large x z is explained all along a hyperbola, on both its branches. Drawing each given the other creeps
along one, and never reaches the other. So, measured from the saddle point of the linear predictor, x is
multiplied by a random c of either sign and z by 1 / c, and the move is kept or undone by Metropolis's rule.
For that, the pair's h(x) and h(z) are bivariate normal given the other covariates. The two conditional models
would not do: they disagree in the far corners, and the chain would drift there.
"""

import math

import numpy as np

from fastmc_kernels.chained.chain import Chain, imputed, missing_cases
from fastmc_kernels.compatible.auxiliary import draw_auxiliary_models
from fastmc_kernels.compatible.evidence import add_label, add_outcome
from fastmc_kernels.compatible.recipients import (
    face_the_label,
    gather_bends,
    gather_completed,
    gather_precisions,
)
from fastmc_kernels.compatible.scores import scores_and_log_slopes, take_scores
from fastmc_kernels.compatible.spreads import spread_by_row
from fastmc_kernels.compatible.stacking import bend_of, list_other_covariates, regress, stack_listed
from fastmc_kernels.compatible.state import CHUNK, Auxiliaries, State
from fastmc_kernels.compiler.jit import Floats, Generator, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, padded, store
from fastmc_kernels.guided.guide import NONE, run_program
from fastmc_kernels.numerics.linalg import copy, fill, gather, predict, solve_upper
from fastmc_kernels.numerics.yeo_johnson import power_of

# The rows of Recipients.candidates. The first four have each column's value, and then its image.
_RATIO, _LINE, _LOG_SD, _PART, _CORNERS = range(4, 9)
_JOINT = _CORNERS + 4  # three rows, from `_fit_joint`
_REACH = 1.2  # of log |c|


@routine
def _place(chain: Chain, state: State, j: int, values: Floats, size: int) -> None:
    """Give the recipients these values of column j, in every row that follows from it."""
    own, guide, r = state.recipients, state.guide, chain.columns[j].row
    copy(values, own.variables[guide.variables[j]], padded(size))
    for i in range(0, size, WIDTH):
        value = (load(values, i) - chain.rows[r].centre) * chain.rows[r].shrink
        store(own.design, r, i, value)
        store(own.design, len(chain.design) + r, i, power_of(value, bend_of(state, j)))
    for term, program in enumerate(guide.passive):
        if program != NONE and guide.programs.reads[program, j]:
            run_program(guide.programs, program, own.variables, size, own.stack)
            r = chain.columns[term].row
            for i in range(0, size, WIDTH):
                store(own.design, r, i, (load(own.stack, 0, i) - chain.rows[r].centre) * chain.rows[r].shrink)


@routine
def _find_saddles(chain: Chain, state: State, j: int, k: int, size: int) -> None:
    """In the design's units, those of the plane and product through four corners."""
    own, rows = state.recipients, state.recipients.candidates
    for corner in range(4):
        for column, side in ((j, corner & 1), (k, corner >> 1)):
            units = chain.rows[chain.columns[column].row]
            fill(rows[_PART], 0, padded(size), units.centre + side * units.sd)
            _place(chain, state, column, rows[_PART], size)
        predict(
            own.design[: len(chain.design)], state.outcomes.coefficients[0], size, rows[_CORNERS + corner]
        )
    for i in range(0, size, WIDTH):
        first, of_j, of_k = load(rows, _CORNERS, i), load(rows, _CORNERS + 1, i), load(rows, _CORNERS + 2, i)
        product = load(rows, _CORNERS + 3, i) - of_j - of_k + first
        store(rows, _CORNERS, i, (first - of_k) / product)
        store(rows, _CORNERS + 1, i, (first - of_j) / product)


@routine
def _propose(rng: Generator, chain: Chain, state: State, j: int, k: int, size: int) -> None:
    """The farther off the saddle point, the nearer is c to 1 or -1. Whole numbers are only mirrored."""
    rows, is_whole = state.recipients.candidates, state.margins[j].is_whole or state.margins[k].is_whole
    for i in range(size):
        reach = _REACH / math.sqrt(1.0 + rows[_CORNERS, i] ** 2 + rows[_CORNERS + 1, i] ** 2)
        factor = -1.0 if is_whole else math.exp(reach * (2.0 * rng.random() - 1.0))
        factor = factor if is_whole or rng.random() < 0.5 else -factor
        for member, column in enumerate((j, k)):
            units, margin, value = (
                chain.rows[chain.columns[column].row],
                state.margins[column],
                rows[2 * member, i],
            )
            saddle = units.centre + units.sd * rows[_CORNERS + member, i]
            if margin.is_whole:
                saddle = np.rint(2.0 * saddle) / 2.0
            image = saddle + (value - saddle) * (1.0 / factor if member else factor)
            rows[2 * member + 1, i] = image if margin.low <= image <= margin.high else math.nan


@routine
def _list_others(chain: Chain, state: State, step: int, k: int) -> int:
    """The predictors of the step's column that do not follow column k."""
    size, guide = 0, state.guide
    for r in state.listed[: list_other_covariates(chain, state, step)]:
        c = chain.rows[r % len(chain.design)].column
        follows = c == k or (guide.passive[c] != NONE and guide.programs.reads[guide.passive[c], k])
        state.listed[size] = r
        size += r == 0 or not follows
    return size


@routine
def _fit_joint(chain: Chain, state: State, step: int, j: int, k: int) -> tuple[float, float, float]:
    """Leave each case's two means and its common SD in `latent`; returns the precision matrix."""
    n, latent, spread = chain.values.shape[1], state.latent, state.work.step
    size = _list_others(chain, state, step, k)
    stack_listed(chain, state, 0, size)
    fill(spread, 0, len(chain.design), 0.0)
    for member, column in enumerate((j, k)):
        take_scores(
            chain.design[chain.columns[column].row], n, state.margins[column], state.stacked[size + member]
        )
        for r in state.listed[:size]:
            if r < len(chain.design):
                spread[r] += 0.5 * state.spreads[state.first_model[column], r]
    spread_by_row(chain, spread, latent[2])
    for i in range(0, n, WIDTH):
        store(latent, 3, i, load(state.weight, i) / (load(latent, 2, i) * load(latent, 2, i)))
    df, squares = regress(state, size, 2, latent[3], n), state.small.rows
    for member in range(2):
        solve_upper(state.work.factor, size, state.solved[member])
        predict(state.stacked[:size], state.solved[member], n, latent[member])
    scale = df / (squares[0, 0] * squares[1, 1] - squares[0, 1] ** 2)
    return scale * squares[1, 1], -scale * squares[0, 1], scale * squares[0, 0]


@routine
def _add_joint(
    chain: Chain, state: State, j: int, k: int, precision: tuple[float, float, float], sign: float, size: int
) -> None:
    """Add or take away the pair's log density."""
    design, rows = state.recipients.design, state.recipients.candidates
    for i in range(0, size, WIDTH):
        a, of_a = scores_and_log_slopes(load(design, chain.columns[j].row, i), state.margins[j])
        b, of_b = scores_and_log_slopes(load(design, chain.columns[k].row, i), state.margins[k])
        a = (a - load(rows, _JOINT, i)) / load(rows, _JOINT + 2, i)
        b = (b - load(rows, _JOINT + 1, i)) / load(rows, _JOINT + 2, i)
        distance = precision[0] * a * a + 2.0 * precision[1] * a * b + precision[2] * b * b
        store(rows, _RATIO, i, load(rows, _RATIO, i) + sign * (of_a + of_b - 0.5 * distance))


@routine
def _add_evidence(chain: Chain, state: State, sign: float, size: int, auxiliaries: Auxiliaries) -> None:
    """Add or take away the log density of the outcome and the auxiliaries."""
    own, rows = state.recipients, state.recipients.candidates
    design, line, whole = own.design[: len(chain.design)], rows[_LINE], rows[_PART]
    fill(whole, 0, padded(size), 0.0)
    predict(design, state.spreads[-1], size, rows[_LOG_SD])
    for cause in range(len(own.outcome)):
        predict(design, state.outcomes.coefficients[cause], size, line)
        add_outcome(state, cause, line, rows[_LOG_SD], size, whole)
    for dummy in range(auxiliaries.dummies):
        predict(own.design, state.group_models[dummy], size, line)
        face_the_label(chain, state, state.group_rows[dummy], size, rows[_LINE : _LINE + 1])
        add_label(line, size, whole)
    for equation in range(auxiliaries.numbers):
        predict(own.design, state.auxiliary_models[equation], size, line)
        gather_precisions(state, equation, size, rows[_LOG_SD])
        for i in range(0, size, WIDTH):
            store(whole, i, load(whole, i) - 0.5 * load(rows, _LOG_SD, i) * load(line, i) * load(line, i))
    for i in range(0, size, WIDTH):
        store(rows, _RATIO, i, load(rows, _RATIO, i) + sign * load(whole, i))


@routine
def move_pair(rng: Generator, chain: Chain, state: State, step: int) -> None:
    """The step's column and its partner. A pile stands for all beyond it, so it has no density to go by."""
    j = chain.schedule.columns[step]
    k = state.margins[j].partner
    for column in (j, k):
        if state.margins[column].piles_low or state.margins[column].piles_high:
            return
    precision = _fit_joint(chain, state, step, j, k)
    auxiliaries = draw_auxiliary_models(rng, chain, state, step)
    own, rows = state.recipients, state.recipients.candidates
    of_j, of_k, a, b = missing_cases(chain, j), missing_cases(chain, k), 0, 0
    while a < len(of_j) and b < len(of_k):
        size = 0
        while a < len(of_j) and b < len(of_k) and size < CHUNK:
            own.cases[size], own.holes[size], own.other_holes[size] = of_j[a], a, b
            size += of_j[a] == of_k[b]
            a, b = a + (of_j[a] <= of_k[b]), b + (of_k[b] <= of_j[a])
        gather_completed(chain, state, size)
        gather_bends(chain, state, size)
        gather(imputed(chain, j), own.holes[:size], rows[0])
        gather(imputed(chain, k), own.other_holes[:size], rows[2])
        for row in range(3):
            gather(state.latent[row], own.cases[:size], rows[_JOINT + row])
        _find_saddles(chain, state, j, k, size)
        _propose(rng, chain, state, j, k, size)
        fill(rows[_RATIO], 0, padded(size), 0.0)
        for is_image in range(2):
            _place(chain, state, j, rows[is_image], size)
            _place(chain, state, k, rows[2 + is_image], size)
            _add_joint(chain, state, j, k, precision, 2.0 * is_image - 1.0, size)
            _add_evidence(chain, state, 2.0 * is_image - 1.0, size, auxiliaries)
        for i in range(size):
            if rows[_RATIO, i] > -rng.standard_exponential():
                imputed(chain, j)[own.holes[i]] = rows[1, i]
                imputed(chain, k)[own.other_holes[i]] = rows[3, i]
