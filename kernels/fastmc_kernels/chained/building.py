"""Laying a chain out for one data set."""

import math

import numpy as np

from fastmc_kernels.chained.chain import COLUMN, ROW, Chain, Schedule, choose_model, observed_cases
from fastmc_kernels.chained.imputer import Room, Shape, has_selection, room_for
from fastmc_kernels.chained.plan import Plan, check_plan
from fastmc_kernels.chained.schedule import nested_schedule
from fastmc_kernels.chained.seen import take_seen
from fastmc_kernels.compiler.jit import Flags, Floats, Indices, inlined, routine, setup, signed
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, padded, store, zero_row, zero_rows
from fastmc_kernels.numerics.checks import MOST_ROWS
from fastmc_kernels.numerics.linalg import fill, gather, mean_and_sd
from fastmc_kernels.numerics.newton import new_workspace
from fastmc_kernels.numerics.sorting import new_pool


@routine
def _split_cases(observed: Flags, order: Indices) -> int:
    """List the observed cases, then the missing ones; returns how many are observed.

    Each case is written, and kept only if it belongs, which spares a branch. So `order` has a spare place.
    """
    n, seen = len(observed), 0
    for i in range(n):
        order[seen] = i
        seen += observed[i]
    place = seen
    for i in range(n):
        order[place] = i
        place += not observed[i]
    return seen


@routine
def _drop_ignored(ignored: Flags, column: np.record, order: Indices) -> None:
    """Take the ignored cases out of the observed ones, and close the gap."""
    size = 0
    for i in range(column.observed):
        order[size] = order[i]
        size += not ignored[order[i]]
    for i in range(column.missing):
        order[size + i] = order[column.observed + i]
    column.observed = size


@routine
def _place_columns(
    observed: Flags, ignored: Flags, repeated: Flags, plan: Plan, columns: np.ndarray, order: Indices
) -> tuple[int, int]:
    """Give each column its rows of the design and its imputed values; returns how many there are of each."""
    height, values = 1, 0
    for j in range(len(columns)):
        column = columns[j]
        column.imputer, column.levels, column.delta = plan.imputers[j], plan.levels[j], plan.delta[j]
        column.low, column.high = -math.inf, math.inf
        column.observed = _split_cases(observed[j], order[j])
        column.missing, column.list = observed.shape[1] - column.observed, j
        if len(ignored):
            _drop_ignored(ignored, column, order[j])
        if len(repeated):
            _drop_ignored(repeated[j], column, order[j])
        column.row, column.width, column.first_value = height, max(column.levels - 1, 1), values
        height += column.width + has_selection(column.imputer)
        values += column.missing
    return height, values


@routine
def _label_rows(columns: np.ndarray, rows: np.ndarray) -> None:
    for j in range(len(columns)):
        column = columns[j]
        for r in range(column.row, column.row + column.width):
            rows[r].column, rows[r].two_valued = j, column.levels > 0
        if has_selection(column.imputer):
            missingness = rows[column.row + column.width]
            missingness.column, missingness.two_valued = j, True


@routine
def _share_room(columns: np.ndarray, height: int, n: int) -> tuple[Room, int]:
    """Room for all imputers, and the most recipients. What they keep adds up, and the rest is shared."""
    kept = parameters = fitted_rows = fitted_cases = recipient_rows = recipients = 0
    scratch_rows = 1  # the chain's own
    for column in columns:
        if column.missing == 0:
            continue
        shape = Shape(
            column.observed,
            column.missing,
            column.levels,
            column.predictors,
            column.selectors,
            height,
            column.has_parts | (column.observed + column.missing < n),
        )
        own = room_for(column.imputer, shape)
        column.first_kept, column.kept = kept, own.kept
        kept += own.kept
        parameters, scratch_rows = max(parameters, own.parameters), max(scratch_rows, own.scratch_rows)
        fitted_rows, fitted_cases = max(fitted_rows, own.fitted_rows), max(fitted_cases, own.fitted_cases)
        recipient_rows, recipients = max(recipient_rows, own.recipient_rows), max(recipients, column.missing)
    return Room(kept, parameters, scratch_rows, fitted_rows, fitted_cases, recipient_rows), recipients


@inlined
def _staggered(n: int) -> int:
    """An odd number of packs, so that the rows of a matrix do not compete for the same cache sets."""
    return padded(n) | WIDTH


@routine
def standardise(chain: Chain, r: int, cases: Indices) -> None:
    """Centre and scale a design row by its values at `cases`; a constant one becomes zero."""
    row, values, n = chain.rows[r], chain.design[r], chain.values.shape[1]
    if len(cases):
        known = chain.work.rows[0]
        gather(values, cases, known)
        row.centre, row.sd = mean_and_sd(known, len(cases))
    if not math.isfinite(row.sd):
        raise ValueError("an observed value is NaN, infinite, or too large to square")
    row.shrink = 1.0 / row.sd if row.sd > 0.0 else 0.0
    for i in range(0, n, WIDTH):
        store(values, i, first_of((load(values, i) - row.centre) * row.shrink, n - i))


@routine
def _check_codes(values: Floats, cases: Indices, levels: int) -> None:
    for i in cases:
        if not (0 <= values[i] < levels and values[i] == math.floor(values[i])):
            raise ValueError("a column with levels must hold the codes 0 to levels - 1")


@routine
def _fill_design(chain: Chain, observed: Flags) -> None:
    p, n = chain.values.shape
    fill(chain.design[0], 0, n, 1.0)
    for j in range(p):
        column, values, cases = chain.columns[j], chain.values[j], observed_cases(chain, j)
        if column.levels:
            _check_codes(values, cases, column.levels)
        for level in range(column.width):
            code = level + 1 if column.levels else math.nan
            take_seen(values, observed[j], code, 0.0, chain.design[column.row + level])
            standardise(chain, column.row + level, cases)
        if has_selection(column.imputer):
            missingness = column.row + column.width
            for i in range(n):
                chain.design[missingness, i] = not observed[j, i]
            standardise(chain, missingness, chain.order[j][:n])


@setup
def _mark_parts(schedule: Schedule, columns: np.ndarray) -> None:
    is_visited = np.zeros(len(columns), np.bool_)
    for step, j in enumerate(schedule.columns):
        columns[j].has_parts |= is_visited[j]
        is_visited[j] = True
        for borrows in schedule.borrowed[step]:
            columns[j].has_parts |= borrows


@setup
def build_chain(
    values: Floats, observed: Flags, plan: Plan, schedule: Schedule, ignored: Flags, repeated: Flags
) -> Chain:
    """A chain for C-contiguous values and observed, both (p, n), which it only reads.

    The `ignored` rows are imputed, but inform no model. Nor do the `repeated` values (p, n) inform their own
    column's. If there are none, either may be empty.
    """
    p, n = values.shape
    if observed.shape != values.shape or p == 0 or n > MOST_ROWS:
        raise ValueError(
            "data and observed must have one shape, with at least one column and at most 2**30 rows"
        )
    check_plan(plan, p)
    columns, order = np.zeros(p, COLUMN), zero_rows(p + 1, n // 2 + 1).view(np.uint32)
    height, missing_values = _place_columns(observed, ignored, repeated, plan, columns, order)
    rows = np.zeros(height, ROW)
    _label_rows(columns, rows)

    predictor_rows, selector_rows = np.zeros((p, height + 1), np.int64), np.zeros((p, height + 1), np.int64)
    chosen, nothing = np.empty((2, p, p), np.bool_), np.zeros(p, np.bool_)
    if len(schedule.columns) == 0:
        schedule = nested_schedule(observed, plan, nothing, nothing)
    for j in range(p):
        for c in range(p):
            chosen[0, j, c], chosen[1, j, c] = plan.predictors[j, c], plan.selection[j, c]
        choose_model(chosen, nothing, j, columns[j], rows, predictor_rows, selector_rows)
    _mark_parts(schedule, columns)
    for step, j in enumerate(schedule.columns):
        if not columns[j].has_parts:  # the others get room for their whole model
            choose_model(chosen, schedule.left_out[step], j, columns[j], rows, predictor_rows, selector_rows)

    room, most_recipients = _share_room(columns, height, n)
    all_values = zero_row(missing_values + most_recipients)
    chain = Chain(
        cells=all_values[:missing_values],
        adjusted=np.zeros((p, p), np.bool_),
        values=values,
        order=order,
        store=all_values,
        schedule=schedule,
        chosen=chosen,
        columns=columns,
        rows=rows,
        predictor_rows=predictor_rows,
        selector_rows=selector_rows,
        donors=signed(plan.donors),
        ignored=ignored,
        design=zero_rows(height, n),
        gram=zero_rows(height, height),
        kept=zero_row(room.kept),
        fitted=zero_rows(room.fitted_rows, _staggered(room.fitted_cases)),
        recipients=zero_rows(room.recipient_rows, _staggered(most_recipients)),
        work=new_workspace(room.parameters, room.scratch_rows, max(n, room.fitted_cases)),
        pool=new_pool(n),
        matched=np.zeros(padded(most_recipients), np.uint32),
    )
    _fill_design(chain, observed)
    return chain


@inlined
def forget_fits(chain: Chain) -> None:
    """So that its next run gives the numbers of a new chain. What the data alone settle may stay."""
    for column in chain.columns:
        column.is_warm = column.has_gram = False
