"""Passive terms: columns of the chain that are computed again whenever one of their parts changes."""

from fastmc_kernels.chained.building import standardise
from fastmc_kernels.chained.chain import Chain, observed_cases
from fastmc_kernels.chained.gram import update_row
from fastmc_kernels.compiler.jit import routine
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, store
from fastmc_kernels.guided.guide import NONE, Completed, Guide, run_program
from fastmc_kernels.numerics.linalg import copy, dot

_LARGEST_SQUARES = 1e300


@routine
def _compute(chain: Chain, guide: Guide, completed: Completed, term: int) -> bool:
    """Leave the term's values on the stack; returns whether they are finite."""
    n, values = chain.values.shape[1], completed.stack[0]
    run_program(guide.programs, guide.passive[term], completed.values, n, completed.stack)
    return dot(values, values, n) < _LARGEST_SQUARES


@routine
def start_terms(chain: Chain, guide: Guide, completed: Completed) -> int:
    """Compute and standardise all. Like `update_terms`, it returns one that is not finite, or NONE."""
    for term in range(len(guide.passive)):
        if guide.passive[term] != NONE:
            if not _compute(chain, guide, completed, term):
                return term
            r = chain.columns[term].row
            copy(completed.stack[0], chain.design[r], chain.values.shape[1])
            standardise(chain, r, observed_cases(chain, term))
    return NONE


@routine
def update_terms(chain: Chain, guide: Guide, completed: Completed, j: int, keeps_gram: bool) -> int:
    """Compute those that read column j."""
    n = chain.values.shape[1]
    for term in range(len(guide.passive)):
        if guide.passive[term] != NONE and guide.programs.reads[guide.passive[term], j]:
            if not _compute(chain, guide, completed, term):
                return term
            r = chain.columns[term].row
            centre, shrink = chain.rows[r].centre, chain.rows[r].shrink
            for i in range(0, n, WIDTH):
                store(chain.design, r, i, first_of((load(completed.stack, 0, i) - centre) * shrink, n - i))
            if keeps_gram:
                update_row(chain, r)
    return NONE
