"""The state of a chain: the completed data as a standardised design, and room to work.

The design's row 0 is the intercept. Each column of the data follows, as one row or as a dummy for
each level but the first. A column with a selection equation also gets a row that says where it is missing.
"""

from typing import Annotated, NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import (
    Flags,
    Floats,
    Indices,
    Integers,
    Matrix,
    inlined,
    routine,
    unsigned,
    view,
)
from fastmc_kernels.compiler.lanes import WIDTH, first_of, splat, store
from fastmc_kernels.numerics.linalg import gather
from fastmc_kernels.numerics.newton import Workspace
from fastmc_kernels.numerics.sorting import Pool

COLUMN = np.dtype(
    [
        ("imputer", "i8"),
        ("levels", "i8"),
        ("delta", "f8"),
        ("observed", "i8"),  # the numbers of cases
        ("missing", "i8"),
        ("row", "i8"),  # its first row in the design
        ("width", "i8"),  # its rows there, without that of its missingness
        ("predictors", "i8"),  # the number of design rows in its model, with the intercept
        ("selectors", "i8"),  # the same for the selection equation
        ("first_value", "i8"),  # where its part of Chain.cells begins
        ("first_kept", "i8"),  # the same for Chain.kept
        ("kept", "i8"),
        # Set for each visit:
        ("is_first_sweep", "i8"),
        ("tolerance", "f8"),  # the Newton decrement at which its fit may stop
        ("has_gram", "i8"),  # whether its fit called `observed_gram`
        ("is_warm", "i8"),  # whether it has kept a fit to start from
    ]
)
ROW = np.dtype(
    [
        ("column", "i8"),
        ("two_valued", "i8"),
        ("centre", "f8"),  # the design holds (value - centre) * shrink
        ("sd", "f8"),
        ("shrink", "f8"),  # 1 / sd, or 0 for a constant
    ]
)


class Chain(NamedTuple):
    cells: Floats  # the current imputations: column by column, in the order of the rows
    adjusted: Annotated[Flags, 2]  # [j, c]: (part of) c was dropped from j's model; [j, j]: it took a ridge
    values: Matrix  # (p, n)
    order: Annotated[Indices, 2]  # for each column its observed cases, then its missing ones
    columns: Annotated[np.ndarray, COLUMN]
    rows: Annotated[np.ndarray, ROW]
    predictor_rows: Annotated[Integers, 2]  # for each column the design rows of its model, then its own
    selector_rows: Annotated[Integers, 2]
    donors: int
    design: Matrix
    gram: Matrix  # the design times its transpose
    kept: Floats  # what each column's imputer keeps from visit to visit
    # The rest is shared by the columns, and lasts from a fit to its draws.
    fitted: Matrix  # the variables of a model, at the cases that it is fitted to
    recipients: Matrix  # the same at the missing cases
    work: Workspace
    pool: Pool
    matched: Indices  # a donor's case for each recipient


@view
def observed_cases(chain: Chain, j: int) -> Indices:
    return chain.order[j][: chain.columns[j].observed]


@view
def missing_cases(chain: Chain, j: int) -> Indices:
    return chain.order[j][chain.columns[j].observed : chain.values.shape[1]]


@view
def imputed(chain: Chain, j: int) -> Floats:
    """Column j's imputations, one for each missing case."""
    column = chain.columns[j]
    return chain.cells[column.first_value : column.first_value + column.missing]


@view
def kept(chain: Chain, j: int) -> Floats:
    column = chain.columns[j]
    return chain.kept[column.first_kept : column.first_kept + column.kept]


@view
def predictors_of(chain: Chain, j: int) -> Integers:
    """The design rows of column j's model, from the intercept on."""
    return chain.predictor_rows[j][: chain.columns[j].predictors]


@routine
def gather_rows(design: Floats, rows: Integers, cases: Indices, out: Floats) -> None:
    """out[t, i] = design[rows[t], cases[i]], where the first of the rows is the intercept."""
    for i in range(0, len(cases), WIDTH):
        store(out, 0, i, first_of(splat(1.0), len(cases) - i))
    for t in range(1, len(rows)):
        gather(design[unsigned(rows[t])], cases, out[t])


@inlined
def install(chain: Chain, j: int) -> None:
    """Put column j's imputations into the design."""
    column, cases, values = chain.columns[j], missing_cases(chain, j), imputed(chain, j)
    for level in range(column.width):
        row, out = chain.rows[column.row + level], chain.design[column.row + level]
        centre, shrink, is_dummy = row.centre, row.shrink, column.levels > 2
        for i in range(len(cases)):
            out[cases[i]] = ((values[i] == level + 1 if is_dummy else values[i]) - centre) * shrink
