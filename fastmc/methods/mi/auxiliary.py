"""Choosing the columns that help to impute, when nobody has named them.

All help while the rows can bear them. Beyond that, a column must tell more than chance would of an analysis's
incomplete column or of its holes: given those already chosen, given the analysis's columns alone, or
together with all the rest. Or it must do so along a curve.
"""

from collections.abc import Collection, Sequence

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.mi.bends import find_bends
from fastmc.methods.mi.linear_search import sum_by_holes
from fastmc_kernels.chained.helpers import choose_helpers, standardised_rows
from fastmc_kernels.compiler.jit import Integers
from fastmc_kernels.numerics.thinning import sampled_rows

MOST_IMPUTED_LEVELS = 20  # of a factor that only helps; with more, its holes count as a level
_ROWS_PER_COEFFICIENT = 10
_LEAST_BEARABLE, _MOST_BEARABLE = 5, 200
_MOST_VALUES = 2**24  # of the candidates' design; larger ones are thinned


def width(column: Column) -> int:
    return max(column.levels - 1, 1)


def bearable(observed_rows: Integers | int) -> Integers:
    """How many coefficients the auxiliary columns may add without any choice."""
    return np.clip(np.asarray(observed_rows) // _ROWS_PER_COEFFICIENT, _LEAST_BEARABLE, _MOST_BEARABLE)


def effective_rows(batch: Batch, j: int) -> Integers:
    """What each replication's observed rows of a column are worth, which is less if a level is rare."""
    seen, column = batch.observed[:, j], batch.columns[j]
    count = seen.sum(axis=1)
    if not column.levels:
        return count
    ones = (seen & (batch.values[:, j] == column.stored[-1])).sum(axis=1)
    worth = (
        4 * ones * (count - ones) // np.maximum(count, 1) if column.levels == 2 else count // width(column)
    )
    return np.where(seen.all(axis=1), count, worth)


def choose_auxiliary(batch: Batch, candidates: Sequence[int], own: Collection[int]) -> list[int]:
    """One replication's candidates that tell more than chance of the `own` columns or of their holes."""
    columns, members = batch.columns, sorted({*candidates, *own})
    height = max(sum(width(columns[j]) for j in candidates), 1)
    cases = sampled_rows(batch.values.shape[2], _MOST_VALUES // height)
    values, observed = batch.values[0].take(cases, axis=1), batch.observed[0].take(cases, axis=1)
    rows = [(j, level) for j in members for level in range(1, columns[j].levels) or [np.nan]]
    owners, levels = np.array([j for j, _ in rows], np.int64), np.array([level for _, level in rows], float)
    design = standardised_rows(values, observed, owners, levels)
    is_own, chosen = np.zeros((2, len(columns)), bool)
    is_own[list(own)] = True
    has_holes = [not is_whole for is_whole in np.ravel(observed.all(axis=1)).tolist()]
    targets, incomplete = [j for j in sorted(own) if has_holes[j]], [j for j in members if has_holes[j]]
    for j in targets:
        # A total's parts are observed wherever it is.
        if len(incomplete) > 2 and np.count_nonzero((observed[incomplete] >= observed[j]).all(axis=1)) > 2:
            total = sum_by_holes(np.where(observed, values, np.nan), j, np.setdiff1d(incomplete, j))
            chosen[[c for c in total[0] if not is_own[c]] if total else []] = True
        choose_helpers(design, owners, observed, j, is_own, chosen)
    for bend in find_bends(batch, candidates, targets, own).get(0, []):
        chosen[[j for j in bend.inputs if not is_own[j]]] = True
    return chosen.nonzero()[0].tolist()
