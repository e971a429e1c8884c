"""Running guided chains, for a block of replications. The caller is trusted with the shapes."""

from typing import Any

import numpy as np

from fastmc_kernels.chained.building import build_chain
from fastmc_kernels.chained.chain import Chain, Schedule, imputed, install, missing_cases
from fastmc_kernels.chained.gram import start_gram, update_gram
from fastmc_kernels.chained.plan import Plan
from fastmc_kernels.chained.schedule import nested_schedule
from fastmc_kernels.chained.sweeps import NO_COLUMN, record_trace, start, visit_step
from fastmc_kernels.compatible.samplers import OUTCOME_MODELS, PAIR, START, sample
from fastmc_kernels.compatible.state import BY_IMPUTER, TIME, Analysis, State, new_state
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers, kernel, routine
from fastmc_kernels.compiler.sockets import reference_to
from fastmc_kernels.guided.guide import NONE, Guide, complete_column, new_completed
from fastmc_kernels.guided.passive import start_terms, update_terms
from fastmc_kernels.guided.rules import Judge, accept_draws, has_rules, new_judge, obey_from_the_start
from fastmc_kernels.numerics.linalg import copy
from fastmc_kernels.numerics.newton import FINAL_DRAW, INTERMEDIATE_DRAW
from fastmc_kernels.status import NOT_ESTIMATED, OK, SINGULAR

NO_START = NOT_ESTIMATED + 1  # a status: no observed values let a row obey the rules
THE_ANALYSIS = NO_COLUMN - 1  # the column at fault, if the outcome's model could not be fitted
_DRAWS = 30  # of one visit; a hole whose draws all break a rule keeps its value


@routine
def _start(rng: Generator, chain: Chain, state: State, judge: Judge) -> tuple[int, int]:
    status, culprit = start(rng, chain)
    if status != OK:
        return status, culprit
    for j in range(len(chain.columns)):
        complete_column(chain, state.guide, state.completed, j)
    if len(state.guide.rules):
        culprit = obey_from_the_start(rng, chain, state.guide, state.completed, judge)
        if culprit != NONE:
            return NO_START, culprit
        for j in range(len(chain.columns)):
            install(chain, j)
    culprit = start_terms(chain, state.guide, state.completed)
    start_gram(chain)
    return OK if culprit == NONE else SINGULAR, culprit


@routine
def _open_holes(chain: Chain, state: State, judge: Judge, step: int) -> bool:
    """Mark those that the step draws anew; returns whether its draws must be judged.

    An ending whose time is missing too is drawn with that.
    """
    schedule, j = chain.schedule, chain.schedule.columns[step]
    holes, cases = schedule.holes[schedule.bounds[step] : schedule.bounds[step + 1]], missing_cases(chain, j)
    is_status = j == state.analysis.status
    if not (is_status or has_rules(state.guide, j)):
        return False
    copy(imputed(chain, j), judge.accepted, len(cases))
    for i, case in enumerate(cases):
        judge.is_open[i], judge.is_broken[case] = len(holes) == 0, False
    for hole in holes:
        judge.is_open[hole] = True
    for time, sampler in enumerate(state.analysis.samplers):
        if is_status and sampler == TIME:
            for case in missing_cases(chain, time):
                judge.is_broken[case] = True
            for i, case in enumerate(cases):
                judge.is_open[i] &= not judge.is_broken[case]
    return True


@routine
def _draw(rng: Generator, chain: Any, state: Any, judge: Judge, step: int) -> int:
    j = chain[0].schedule.columns[step]
    sampler, is_judged = state[0].analysis.samplers[j], _open_holes(chain[0], state[0], judge, step)
    for attempt in range(_DRAWS):
        if sampler == BY_IMPUTER:
            status = visit_step(rng, chain, step, attempt == 0)
        else:
            status = sample(sampler, rng, chain, state, step, attempt == 0)
        if status != OK or not is_judged:
            return status
        if not accept_draws(rng, chain[0], state[0].guide, state[0].completed, judge, j, attempt == 0):
            break
    return OK


@routine
def _install(chain: Chain, state: State, j: int, keeps_gram: bool) -> int:
    """Put column j's imputations everywhere; returns a term that they leave not finite, or NONE."""
    install(chain, j)
    complete_column(chain, state.guide, state.completed, j)
    if keeps_gram:
        chain.columns[j].has_gram = False
        update_gram(chain, j)
    return update_terms(chain, state.guide, state.completed, j, keeps_gram)


@routine
def _move_pairs(rng: Generator, chain: Any, state: Any, step: int, keeps_gram: bool) -> None:
    """Those that begin with the step's column. An image whose terms are not finite is never kept."""
    j = chain[0].schedule.columns[step]
    for pair in state[0].analysis.pairs:
        if pair[0] == j:
            state[0].margins[j].partner = pair[1]
            sample(PAIR, rng, chain, state, step, True)
            for member in pair:
                _install(chain[0], state[0], member, keeps_gram)


@routine
def _sweep(
    rng: Generator, chain: Any, state: Any, judge: Judge, iteration: int, tolerance: float
) -> tuple[int, int]:
    steps, analysis = chain[0].schedule.columns, state[0].analysis
    keeps_gram = has_outcome_models = False
    for j in steps:
        keeps_gram |= analysis.samplers[j] == BY_IMPUTER
    for step, j in enumerate(steps):
        column, sampler = chain[0].columns[j], analysis.samplers[j]
        column.is_first_sweep, column.tolerance = iteration == 0, tolerance
        if BY_IMPUTER < sampler < TIME and not has_outcome_models:
            status, has_outcome_models = sample(OUTCOME_MODELS, rng, chain, state, step, True), True
            if status != OK:
                return status, THE_ANALYSIS
        status = _draw(rng, chain, state, judge, step)
        if status != OK:
            return status, j
        term = _install(chain[0], state[0], j, keeps_gram)
        if sampler == TIME and term == NONE:
            term = _install(chain[0], state[0], analysis.status, keeps_gram)
        if term != NONE:
            return SINGULAR, term
        if iteration % 2:
            _move_pairs(rng, chain, state, step, keeps_gram)
        for program in analysis.outcomes.flat:
            has_outcome_models &= not state[0].guide.programs.reads[program, j]
    return OK, NO_COLUMN


@routine
def _run_chains(
    rng: Generator, chain: Chain, state: State, judge: Judge, iterations: int, out: Floats, trace: Floats
) -> tuple[int, int]:
    """As `run_chains`."""
    chain_reference, state_reference = reference_to(chain), reference_to(state)
    for i in range(len(out)):
        status, culprit = _start(rng, chain, state, judge)
        if status == OK and len(state.covariate_models):
            sample(START, rng, chain_reference, state_reference, 0, i == 0)
        for iteration in range(iterations):
            if status != OK:
                break
            tolerance = FINAL_DRAW if iteration == iterations - 1 else INTERMEDIATE_DRAW
            status, culprit = _sweep(rng, chain_reference, state_reference, judge, iteration, tolerance)
            if trace.shape[2]:
                record_trace(chain, trace[i, iteration])
        if status != OK:
            return status, culprit
        copy(chain.cells, out[i], len(chain.cells))
    return OK, NO_COLUMN


@kernel
def impute_guided_batch(
    rng: Generator,
    values: Floats,
    observed: Flags,
    ignored: Flags,
    limits: Floats,
    plan: Plan,
    guide: Guide,
    analysis: Analysis,
    schedule: Schedule,
    iterations: Integers,
    out: Floats,
    trace: Floats,
) -> tuple[Integers, Integers, Flags]:
    """As `impute_batch`. Each replication has its `ignored` rows, and the `limits` of its rules."""
    replications, p, n = values.shape
    status, culprit = np.zeros(replications, np.int64), np.zeros(replications, np.int64)
    adjusted = np.zeros((replications, p, p), np.bool_)
    for r in range(replications):
        own = schedule
        if len(schedule.columns) == 0:
            own = nested_schedule(observed[r], plan, np.zeros(p, np.bool_), guide.anchored)
        chain = build_chain(values[r], observed[r], plan, own, ignored[r])
        for j in range(p):
            chain.columns[j].low, chain.columns[j].high = guide.bounds[j, 0], guide.bounds[j, 1]
        state = new_state(chain, guide, analysis, new_completed(guide, values[r], observed[r]), ignored[r])
        status[r], culprit[r] = _run_chains(
            rng, chain, state, new_judge(limits[r], n), iterations[r], out[r], trace
        )
        for a in range(p):
            for b in range(p):
                adjusted[r, a, b] = chain.adjusted[a, b]
    return status, culprit, adjusted
