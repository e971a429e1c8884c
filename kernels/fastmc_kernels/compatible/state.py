"""What compatible imputation is told of an analysis, and what it keeps."""

from typing import Annotated, NamedTuple

import numpy as np

from fastmc_kernels.chained.chain import Chain, missing_cases
from fastmc_kernels.compiler.jit import Flags, Floats, Indices, Integers, Matrix, setup, signed
from fastmc_kernels.compiler.lanes import zero_row, zero_rows
from fastmc_kernels.families.family import kept_rows, scratch_rows, spare_rows, spare_rows_each
from fastmc_kernels.guided.guide import Completed, Guide
from fastmc_kernels.numerics.linalg import copy
from fastmc_kernels.numerics.newton import Workspace, new_workspace

# A column's side. A stratum is a covariate that the outcome's model has no coefficient for.
COVARIATE, STRATUM, OUTCOME, AUXILIARY, ASIDE = range(5)
GROUP = 5  # an auxiliary that has turned out to be a few labels
# How it is drawn: by its imputer, or as one of these.
BY_IMPUTER, NUMBER, NORMAL_NUMBER, LEVEL, TIME = range(5)

CHUNK = 328  # recipients at a time, so that they stay in the cache; an odd number of its lines to a row
LATTICE = 16  # candidates at a time
MOST_SEGMENTS = 10  # an even number
MOST_SPREAD_ROWS = 9  # with the intercept
COMPONENTS = 3

MOVING = np.dtype(
    [
        ("place", "i8"),  # the column of the chain whose design row it is
        ("level", "i8"),  # which of that column's rows
        ("part", "i8"),  # which of the covariate's parts it is a multiple of
        ("cofactor", "i8"),  # the program of the multiplier
    ]
)
MARGIN = np.dtype(
    [
        ("low", "f8"),  # its least value
        ("high", "f8"),
        ("piles_low", "i8"),  # whether many cases have that value, which then stands for all beyond it
        ("piles_high", "i8"),
        ("has_two_values", "i8"),
        ("is_whole", "i8"),
        ("is_coarse", "i8"),  # whether its rounding is too wide to ignore
        ("may_bend", "i8"),
        ("refits", "i8"),  # how often an auxiliary's bend has been fitted given the analysis
        ("bend", "f8"),  # the power that makes it symmetric; 1 if it is so, but for chance
        ("segments", "i8"),
        ("knots", "f8", MOST_SEGMENTS),  # in the design's units
        # Drawn at each visit:
        ("has_spread", "i8"),
        ("partner", "i8"),  # the column that it is moved with
        ("power", "f8"),
        ("slopes", "f8", MOST_SEGMENTS),
        ("runs", "f8", MOST_SEGMENTS),  # how their reciprocals change at each knot
        ("joints", "f8", MOST_SEGMENTS),  # the knots after the power
        ("heights", "f8", MOST_SEGMENTS),  # and after the segments too
    ]
)
ERRORS = np.dtype(
    [
        ("has_spread", "i8"),
        ("is_mixture", "i8"),
        ("sd", "f8"),
        # By component, in units of that SD:
        ("means", "f8", COMPONENTS),
        ("shrinks", "f8", COMPONENTS),  # 1 / SD
        ("heights", "f8", COMPONENTS),  # log(share / SD)
    ]
)


class Analysis(NamedTuple):
    """A design row that reads a covariate is the product of a part, such as x or log(x), and a cofactor."""

    family: int
    extra: int
    has_errors: int  # whether the outcome is its linear predictor plus an error
    outcomes: Annotated[Integers, 2]  # the programs of its rows: the analysis's own, then each other cause's
    columns: int  # how many of the chain's are the data's own; the terms follow
    status: int  # for a time that is drawn, the column that says how it ended
    # By column of the chain:
    sides: Integers
    samplers: Integers
    first_part: Integers  # column j has parts[first_part[j] : first_part[j + 1]]
    first_moving: Integers
    parts: Integers  # programs
    pairs: Annotated[Integers, 2]  # of numbers that a term multiplies
    moving: Annotated[np.ndarray, MOVING]


class Auxiliaries(NamedTuple):
    """How many equations a visit has drawn."""

    dummies: int
    numbers: int


class Outcomes(NamedTuple):
    """The drawn model of each cause."""

    coefficients: Matrix  # of the design's rows
    further: Matrix  # the extra parameters and the scale
    rows: Annotated[Floats, 3]  # the outcome, as the log density reads it
    starts: Matrix
    sizes: Integers  # the number of coefficients of the start; 0 if there is none
    has_draw: Flags
    basis: Matrix


class Recipients(NamedTuple):
    """Rows with a value for each recipient of a chunk."""

    cases: Indices
    holes: Indices  # counted within the column
    other_holes: Indices  # and within its partner
    variables: Matrix
    stack: Matrix
    design: Matrix  # with zero for the covariate's parts; then the same rows bent
    cofactors: Matrix
    parts: Matrix
    outcome: Annotated[Floats, 3]  # by cause
    linear: Annotated[
        Floats, 3
    ]  # eta with zero for the parts, then its slope in each. By cause, and two more
    odds: Annotated[Floats, 3]  # the same for the log-odds of what each dummy of a group has
    quadratic: Matrix  # the auxiliaries' log density: the slope in each part, then the curvature in each pair
    weights: Matrix  # by candidate
    candidates: Matrix
    rows: Matrix


class State(NamedTuple):
    guide: Guide
    analysis: Analysis
    completed: Completed
    weight: Floats  # 1 for the rows that inform the models
    informing: int
    is_whole: Floats  # 1 for those of them that lack nothing of the analysis
    sides: Integers  # the analysis's, as these data have changed them
    outcomes: Outcomes
    errors: Annotated[np.ndarray, ERRORS]  # one record
    spreads: Matrix  # the coefficients of log SD: by `first_model`, and last the outcome's
    spread_rows: Matrix
    spread_listed: Integers
    margins: Annotated[np.ndarray, MARGIN]
    covariate_models: Matrix  # each column's coefficients, from `first_model[j]` on
    first_model: Integers
    auxiliary_models: Matrix  # each auxiliary row's standardised residual, in the design's rows and bends
    group_models: Matrix  # the same for the drawn log-odds of each dummy of a group
    group_starts: Matrix
    group_rows: Integers  # those dummies' rows of the design
    equations: Annotated[Integers, 2]  # its place in `stacked`, and whether that holds precisions
    listed: Integers  # the design rows of the model at hand
    stacked: Matrix  # its variables
    solved: Matrix
    latent: Matrix
    work: Workspace  # its last rows are those that the family keeps for each cause
    small: Workspace
    recipients: Recipients


@setup
def _new_recipients(
    chain: Chain, guide: Guide, analysis: Analysis, variables: int, levels: int, dummies: int
) -> Recipients:
    parts, moving = 1, 0
    for j in range(len(analysis.samplers)):
        parts = max(parts, analysis.first_part[j + 1] - analysis.first_part[j] + 1)
        moving = max(moving, analysis.first_moving[j + 1] - analysis.first_moving[j])
    causes, outcome_rows = analysis.outcomes.shape
    candidates = max(LATTICE, levels)
    return Recipients(
        cases=np.zeros(CHUNK, np.uint32),
        holes=np.zeros(CHUNK, np.uint32),
        other_holes=np.zeros(CHUNK, np.uint32),
        variables=zero_rows(variables, CHUNK),
        stack=zero_rows(guide.programs.height, CHUNK),
        design=zero_rows(2 * len(chain.design), CHUNK),
        cofactors=zero_rows(moving, CHUNK),
        parts=zero_rows(parts, CHUNK),
        outcome=zero_rows(causes * outcome_rows, CHUNK).reshape((causes, outcome_rows, CHUNK)),
        linear=zero_rows((causes + 2) * (parts + 1), CHUNK).reshape((causes + 2, parts + 1, CHUNK)),
        odds=zero_rows(dummies * (parts + 1), CHUNK).reshape((dummies, parts + 1, CHUNK)),
        quadratic=zero_rows(parts * (parts + 3) // 2, CHUNK),
        weights=zero_rows(candidates, CHUNK),
        candidates=zero_rows(2 * LATTICE, CHUNK),
        rows=zero_rows(10, CHUNK),
    )


@setup
def new_state(chain: Chain, guide: Guide, analysis: Analysis, completed: Completed, ignored: Flags) -> State:
    (p, n), height = chain.values.shape, len(chain.design)
    first_model, levels, auxiliary_rows = np.zeros(p + 1, np.int64), 2, 0
    for j, column in enumerate(chain.columns):
        is_drawn = analysis.samplers[j] != BY_IMPUTER
        first_model[j + 1] = first_model[j] + (column.width if is_drawn else 0)
        levels = max(levels, column.levels if is_drawn else 0)
        auxiliary_rows += column.width if analysis.sides[j] == AUXILIARY else 0
    if first_model[p] == 0:  # nothing here is used
        n = height = auxiliary_rows = 0
    weight, informing = zero_row(n), 0
    for i in range(n):
        weight[i] = len(ignored) == 0 or not ignored[i]
        informing += weight[i] > 0.0
    is_whole = zero_row(n)
    copy(weight, is_whole, n)
    for j in range(p if n else 0):
        for case in missing_cases(chain, j):
            is_whole[case] *= analysis.sides[j] > OUTCOME
    causes, outcome_rows = analysis.outcomes.shape
    variables = 2 * height + max(MOST_SEGMENTS, levels)
    parameters = max(variables + analysis.extra + 1, (height + analysis.columns) * (levels - 1))
    family = analysis.family
    scratch = max(scratch_rows(family) + spare_rows(family) + spare_rows_each(family) * height, levels + 2)
    rows = zero_rows(causes * outcome_rows, n)
    outcomes = Outcomes(
        coefficients=zero_rows(causes, height),
        further=np.zeros((causes, analysis.extra + 1)),
        rows=rows.reshape((causes, outcome_rows, rows.shape[1])),
        starts=np.zeros((causes, height + analysis.extra + 1)),
        sizes=np.zeros(causes, np.int64),
        has_draw=np.zeros(causes, np.bool_),
        basis=zero_rows(height + analysis.extra + 1, height + analysis.extra),
    )
    return State(
        guide=guide,
        analysis=analysis,
        completed=completed,
        weight=weight,
        informing=informing,
        is_whole=is_whole,
        sides=analysis.sides.copy(),
        outcomes=outcomes,
        errors=np.zeros(1, ERRORS),
        spreads=zero_rows(signed(first_model[p]) + 1, height),
        spread_rows=zero_rows(MOST_SPREAD_ROWS + 1, n),
        spread_listed=np.zeros(MOST_SPREAD_ROWS, np.int64),
        margins=np.zeros(p, MARGIN),
        covariate_models=zero_rows(signed(first_model[p]), 2 * height),
        first_model=first_model,
        auxiliary_models=zero_rows(auxiliary_rows, 2 * height),
        group_models=zero_rows(auxiliary_rows, 2 * height),
        group_starts=zero_rows(auxiliary_rows, 2 * height),
        group_rows=np.zeros(auxiliary_rows, np.int64),
        equations=np.zeros((auxiliary_rows, 2), np.int64),
        listed=np.zeros(2 * len(chain.design), np.int64),
        stacked=zero_rows(variables + outcome_rows, n),
        solved=zero_rows(MOST_SEGMENTS, variables),
        latent=zero_rows(max(7, levels + 1), n),
        work=new_workspace(parameters, scratch + causes * kept_rows(family), n + 1),
        small=new_workspace(MOST_SEGMENTS, MOST_SEGMENTS, MOST_SEGMENTS),
        recipients=_new_recipients(chain, guide, analysis, len(completed.values), levels, auxiliary_rows),
    )
