"""Drawing a missing time, and how it ended if that is missing too.

Each way of ending, censoring included, has a Cox model on the covariates and the auxiliaries. The time is the
first observed one at which their summed cumulative hazard passes an exponential draw, and the cause goes by
the hazards there. Where the cause is known, draws are made until one has it.
"""

import math

from fastmc_kernels.chained.chain import Chain, imputed, missing_cases
from fastmc_kernels.compatible.outcome import draw_cause, prepare_listed
from fastmc_kernels.compatible.recipients import list_recipients, step_size
from fastmc_kernels.compatible.stacking import is_predictor, list_column
from fastmc_kernels.compatible.state import CHUNK, OUTCOME, State
from fastmc_kernels.compiler.jit import Floats, Generator, routine
from fastmc_kernels.compiler.lanes import padded
from fastmc_kernels.numerics.linalg import copy, fill, predict
from fastmc_kernels.numerics.newton import FINAL_DRAW
from fastmc_kernels.numerics.sorting import CASES, MARGIN, SORTED, sort_keys
from fastmc_kernels.status import OK

_TRIES = 1000
_CERTAIN = 20.0  # the hazard of a time at which all who are left end


@routine
def _current(chain: Chain, j: int, out: Floats) -> None:
    n = chain.values.shape[1]
    copy(chain.values[j], out, n)
    fill(out, n, padded(n), 0.0)
    for i, case in enumerate(missing_cases(chain, j)):
        out[case] = imputed(chain, j)[i]


@routine
def _accumulate(chain: Chain, state: State, event: Floats, risk: Floats, out: Floats) -> None:
    """The cumulative baseline hazard along the sorted times. Ties count as Kaplan and Meier count them."""
    n, times, order = chain.values.shape[1], chain.pool.keys[SORTED][MARGIN:], chain.pool.numbers[CASES]
    at_risk = risks = events = 0.0
    for i in range(n - 1, -1, -1):
        weight, out[i] = state.weight[order[i]], 0.0
        at_risk, risks = at_risk + weight, risks + weight * risk[order[i]]
        events += weight * event[order[i]]
        if events and (i == 0 or times[i - 1] < times[i]):
            out[i] = (-math.log1p(-events / at_risk) if events < at_risk else _CERTAIN) * at_risk / risks
            events = 0.0
    for i in range(1, n):
        out[i] += out[i - 1]


@routine
def draw_hazards(rng: Generator, chain: Chain, state: State, step: int) -> int:
    """Leave each cause's cumulative hazard in the first of its outcome's rows, and its risks in the next."""
    j, n, outcomes = chain.schedule.columns[step], chain.values.shape[1], state.outcomes
    size, state.listed[0] = 1, 0
    for c, side in enumerate(state.sides):
        if side != OUTCOME and is_predictor(chain, step, c):
            size = list_column(chain, state, c, size)
    sample, status = prepare_listed(chain, state, size, FINAL_DRAW)
    if status != OK:
        return status
    times, codes, risk = state.latent[0], state.latent[1], state.latent[2]
    _current(chain, j, times)
    _current(chain, state.analysis.status, codes)
    sort_keys(times, n, chain.pool)
    for cause in range(max(chain.columns[state.analysis.status].levels, 1)):
        rows, coefficients = outcomes.rows[cause], outcomes.coefficients[cause]
        for i in range(n):
            rows[0, i], rows[1, i] = (
                times[i],
                codes[i] == cause or not chain.columns[state.analysis.status].levels,
            )
        for t in range(2, len(rows)):  # strata are predictors here
            fill(rows[t], 0, n, 0.0)
        outcomes.sizes[cause], outcomes.has_draw[cause] = 0, False
        fill(coefficients, 0, len(coefficients), 0.0)
        if len(sample.x):
            draw_cause(rng, state, sample, cause)
        outcomes.sizes[cause], outcomes.has_draw[cause] = 0, False
        predict(chain.design, coefficients, n, risk)
        for i in range(n):
            risk[i] = math.exp(min(risk[i], 300.0))
        _accumulate(chain, state, rows[1], risk, rows[0])
        copy(risk, rows[1], n)
    return OK


@routine
def _draw_ending(rng: Generator, rows: Floats, case: int, n: int) -> tuple[int, int]:
    """The place among the sorted times, which is n if the case outlasts them all, and the cause."""
    wanted, low, high = rng.standard_exponential(), 0, n
    while low < high:
        middle, whole = (low + high) >> 1, 0.0
        for cause in range(len(rows)):
            whole += rows[cause, 0, middle] * rows[cause, 1, case]
        low, high = (middle + 1, high) if whole <= wanted else (low, middle)
    chosen, whole = 0, 0.0
    if low < n:
        for cause in range(len(rows)):
            jump = (rows[cause, 0, low] - (rows[cause, 0, low - 1] if low else 0.0)) * rows[cause, 1, case]
            whole += jump
            if rng.random() * whole < jump:
                chosen = cause
    return low, chosen


@routine
def draw_times(rng: Generator, chain: Chain, state: State, step: int) -> None:
    j, status, n, own = (
        chain.schedule.columns[step],
        state.analysis.status,
        len(chain.values[0]),
        state.recipients,
    )
    has_causes, hole = chain.columns[status].levels > 0, 0
    rows, unknown = state.outcomes.rows[: max(chain.columns[status].levels, 1)], missing_cases(chain, status)
    for first in range(0, step_size(chain, step), CHUNK):
        for i in range(list_recipients(chain, state, step, first)):
            case = own.cases[i]
            while hole < len(unknown) and unknown[hole] < case:
                hole += 1
            is_unknown = hole < len(unknown) and unknown[hole] == case
            for _ in range(_TRIES):
                place, cause = _draw_ending(rng, rows, case, n)
                if place < n and (is_unknown or not has_causes or cause == chain.values[status, case]):
                    imputed(chain, j)[own.holes[i]] = chain.pool.keys[SORTED, MARGIN + place]
                    if is_unknown and has_causes:
                        imputed(chain, status)[hole] = cause
                    break
