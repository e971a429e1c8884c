"""Drawing a categorical covariate, by weighing every level.

f(x | z) is a multinomial logit, drawn by a Bayesian bootstrap (Rubin 1981). A weak normal prior on its
standardised slopes keeps them finite.
"""

from fastmc_kernels.chained.chain import Chain, imputed, missing_cases
from fastmc_kernels.compatible.evidence import (
    CHOSEN,
    add_evidence,
    choose,
    draw_uniform,
    gather_evidence,
    list_recipients,
    step_size,
)
from fastmc_kernels.compatible.stacking import list_other_covariates, stack_listed
from fastmc_kernels.compatible.state import CHUNK, State
from fastmc_kernels.compiler.jit import Generator, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, padded, store
from fastmc_kernels.guided.guide import as_variable
from fastmc_kernels.imputers.polyreg import multinomial_likelihood
from fastmc_kernels.numerics.linalg import fill, gather, predict
from fastmc_kernels.numerics.newton import RUNNING, advance, begin
from fastmc_kernels.status import NOT_CONVERGED, OK

_SLOPE_PRECISION, _INTERCEPT_PRECISION = 1.0 / 2.5**2, 1.0 / 10.0**2
_TOLERANCE = 0.1


@routine
def _likelihood(state: State, k: int, classes: int, n: int) -> float:
    work, stacked = state.work, state.stacked
    value = multinomial_likelihood(stacked[:k], stacked[k : k + classes], stacked[k + classes], n, work)
    for t in range(k * classes):
        precision = _SLOPE_PRECISION if t % k else _INTERCEPT_PRECISION
        value -= 0.5 * precision * work.theta[t] ** 2
        work.gradient[t] -= precision * work.theta[t]
        work.information[t, t] += precision
    return value


@routine
def draw_logit(rng: Generator, chain: Chain, state: State, step: int) -> int:
    """Draw f(x | z) for the step's column, and leave each case's log-odds of each level in `latent`."""
    j, n, work = chain.schedule.columns[step], chain.values.shape[1], state.work
    column, k = chain.columns[j], list_other_covariates(chain, state, step)
    classes, kept = column.width, state.covariate_models[state.first_model[j] :]
    stack_listed(chain, state, k)
    for level in range(classes):
        dummy = state.stacked[k + level]
        for i in range(n):
            dummy[i] = chain.values[j, i] == level + 1
        for i, case in enumerate(missing_cases(chain, j)):
            dummy[case] = imputed(chain, j)[i] == level + 1
        fill(dummy, n, padded(n), 0.0)
        for t in range(k):
            work.theta[level * k + t] = kept[level, state.listed[t]]
    weight = state.stacked[k + classes]
    for i in range(n):
        weight[i] = state.weight[i] * rng.standard_exponential()
    fill(weight, n, padded(n), 0.0)
    search = begin()
    while search.status == RUNNING:
        search = advance(search, _likelihood(state, k, classes, n), work, k * classes, _TOLERANCE)
    for level in range(classes):
        for t in range(k):
            kept[level, state.listed[t]] = work.theta[level * k + t]
        predict(state.stacked[:k], work.theta[level * k :], n, state.latent[level])
    return OK if search.status == OK else NOT_CONVERGED


@routine
def draw_levels(rng: Generator, chain: Chain, state: State, step: int, auxiliaries: int) -> None:
    j, own = chain.schedule.columns[step], state.recipients
    levels, values = chain.columns[j].levels, imputed(chain, j)
    for first in range(0, step_size(chain, step), CHUNK):
        size = list_recipients(chain, state, step, first)
        gather_evidence(chain, state, j, size, auxiliaries)
        fill(own.weights[0], 0, padded(size), 0.0)
        for level in range(levels):
            if level:
                gather(state.latent[level - 1], own.cases[:size], own.weights[level])
            fill(own.variables[state.guide.variables[j]], 0, padded(size), as_variable(state.guide, j, level))
            add_evidence(chain, state, j, size, auxiliaries > 0, own.weights[level])
        draw_uniform(rng, size, own.rows[CHOSEN])
        for i in range(0, size, WIDTH):
            store(own.rows, CHOSEN, i, choose(own.weights, levels, i, load(own.rows, CHOSEN, i), None))
        for i in range(size):
            if own.rows[CHOSEN, i] >= 0.0:
                values[own.holes[i]] = own.rows[CHOSEN, i]
