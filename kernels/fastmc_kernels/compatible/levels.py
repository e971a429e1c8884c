"""Drawing a categorical covariate, by weighing every level.

f(x | z) is a multinomial logit, drawn by a Bayesian bootstrap (Rubin 1981).
"""

from fastmc_kernels.chained.chain import Chain, imputed, missing_cases
from fastmc_kernels.compatible.evidence import (
    CHOSEN,
    add_evidence,
    choose,
    draw_uniform,
    gather_evidence,
)
from fastmc_kernels.compatible.logits import fit_logit
from fastmc_kernels.compatible.recipients import list_recipients, step_size
from fastmc_kernels.compatible.stacking import list_other_covariates, stack_listed
from fastmc_kernels.compatible.state import CHUNK, Auxiliaries, State
from fastmc_kernels.compiler.jit import Generator, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, padded, store
from fastmc_kernels.guided.guide import as_variable
from fastmc_kernels.numerics.linalg import fill, gather, predict


@routine
def draw_logit(rng: Generator, chain: Chain, state: State, step: int) -> int:
    """Draw f(x | z) for the step's column, and leave each case's log-odds of each level in `latent`."""
    j, n, work = chain.schedule.columns[step], chain.values.shape[1], state.work
    column, k = chain.columns[j], list_other_covariates(chain, state, step)
    classes, kept = column.width, state.covariate_models[state.first_model[j] :]
    stack_listed(chain, state, 0, k)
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
    status = fit_logit(state, k, classes, n)
    for level in range(classes):
        for t in range(k):
            kept[level, state.listed[t]] = work.theta[level * k + t]
        predict(state.stacked[:k], work.theta[level * k :], n, state.latent[level])
    return status


@routine
def draw_levels(rng: Generator, chain: Chain, state: State, step: int, auxiliaries: Auxiliaries) -> None:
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
            add_evidence(chain, state, j, size, auxiliaries, own.weights[level])
        draw_uniform(rng, size, own.rows[CHOSEN])
        for i in range(0, size, WIDTH):
            store(own.rows, CHOSEN, i, choose(own.weights, levels, i, load(own.rows, CHOSEN, i), None))
        for i in range(size):
            if own.rows[CHOSEN, i] >= 0.0:
                values[own.holes[i]] = own.rows[CHOSEN, i]
