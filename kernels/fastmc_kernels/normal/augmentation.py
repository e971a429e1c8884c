"""Multiple imputation from the multivariate normal by data augmentation (Schafer 1997, chapter 5).

One chain starts at the EM estimate, and draws in turn the holes given the parameters, and the parameters
given the completed data: P from a Wishart on n - c degrees of freedom, and B | P from a normal. Its slowest
autocorrelation falls at EM's own rate of convergence, which therefore sets the steps between imputations.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.arguments import checked_kernel
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers, kernel, routine, setup, signed
from fastmc_kernels.normal.coordinates import Coordinates, find_coordinates, split_missing
from fastmc_kernels.normal.em import (
    Climb,
    Model,
    factor_block,
    factor_residuals,
    new_model,
    run_em,
    set_parameters,
)
from fastmc_kernels.normal.patterns import Patterns, add_products, clear, condensed, find_patterns
from fastmc_kernels.numerics.linalg import copy, dot, fill, solve_lower, solve_upper
from fastmc_kernels.status import NOT_CONVERGED, OK, SINGULAR, TOO_FEW_ROWS

AUTOCORRELATION = 0.01  # that may be left between successive imputations
FEWEST_STEPS = 3
MOST_STEPS = 5000
RIDGE = 1.0  # cases
_NO_GAIN = 1e-9  # of an EM step, for each case


class NormalImputations(NamedTuple):
    """`completed` is (m, n, columns), and NaN in the holes unless the status is OK."""

    completed: Floats
    steps: int  # between imputations
    rate: float  # EM's, which is the largest fraction of missing information
    ridge: float  # the weight of the prior in cases, where the data alone would not do
    status: int


class Chains(NamedTuple):
    """The same by replication. `roles` says what became of each variable."""

    steps: Integers
    rate: Floats
    ridge: Floats
    roles: Integers
    status: Integers


@routine
def _draw_holes(rng: Generator, data: Patterns, model: Model) -> None:
    c, p, vector = data.c, data.c + data.q, model.vector
    for g in range(len(data.counts)):
        holes, m = data.holes[g], data.lacks[g]
        factor_block(model, c, holes, m)
        for i in range(data.starts[g], data.starts[g + 1]):
            for a in range(m):
                vector[a] = dot(model.natural[holes[a]], data.rows[i], p)
            solve_lower(model.factor, m, vector)
            for a in range(m):
                vector[a] = rng.standard_normal() - vector[a]
            solve_upper(model.factor, m, vector)
            for a in range(m):
                model.filled[i, c + holes[a]] = vector[a]
    clear(model.moments)
    add_products(model.filled, 0, len(model.filled), c, p, model.moments)


@routine
def _draw_parameters(rng: Generator, data: Patterns, model: Model, ridge: float) -> bool:
    if not factor_residuals(data, model, ridge):
        return False
    c, q, root = data.c, data.q, model.covariance
    for t in range(q):  # Bartlett's decomposition
        fill(root[t], 0, t, 0.0)
        root[t, t] = math.sqrt(2.0 * rng.standard_gamma(0.5 * (data.n - c + ridge - t)))
        for b in range(t + 1, q):
            root[t, b] = rng.standard_normal()
        solve_upper(model.factor, q, root[t])
    set_parameters(data, model, root)
    for b in range(c):
        for t in range(q):
            noise = rng.standard_normal() / math.sqrt(data.n)
            for j in range(q):
                model.natural[j, b] += noise * root[t, j]
    return True


@routine
def _estimate(data: Patterns, model: Model, ridge: float) -> Climb:
    """EM from a start that is off in every direction, so that the slowest one shows in its rate."""
    clear(model.natural)
    for j in range(data.q):
        model.natural[j, data.c + j] = 0.5
        for b in range(data.c):
            model.natural[j, b] = 0.5 * math.cos(j + 2.0 * b) / math.sqrt(data.c)
    return run_em(data, model, ridge, 2 * MOST_STEPS, _NO_GAIN)


@setup
def _run_chain(
    rng: Generator,
    coordinates: Coordinates,
    data: Patterns,
    model: Model,
    observed: Flags,
    steps: int,
    ridge: float,
    out: Floats,
) -> int:
    """Each row of `out` takes the holes of the variables in `observed`, in the order of the cases."""
    row_of, p = np.empty(data.n, np.int64), data.c + data.q
    for i in range(data.n):  # only the complete cases, which come first, are condensed
        row_of[data.order[i]] = i - data.n + len(data.rows)
    _draw_holes(rng, data, model)
    for imputation in range(len(out)):
        for _ in range(steps):
            if not _draw_parameters(rng, data, model, ridge):
                return SINGULAR
            _draw_holes(rng, data, model)
        hole = 0
        for j in range(len(observed)):
            loading = coordinates.loadings[j]
            for i in range(data.n):
                if observed[j, i]:
                    continue
                value = 0.0
                for b in range(data.c):
                    value += loading[b] * coordinates.z[b, i]
                for b in range(data.c, p):
                    if loading[b] != 0.0:
                        value += loading[b] * model.filled[row_of[i], b]
                out[imputation, hole] = value
                hole += 1
    return OK


@setup
def _impute(
    rng: Generator,
    values: Floats,
    observed: Flags,
    needed: int,
    steps: int,
    out: Floats,
    chains: Chains,
    r: int,
) -> int:
    coordinates = find_coordinates(values, observed, needed, chains.roles[r])
    if coordinates.status != OK:
        return coordinates.status
    cases = find_patterns(coordinates, observed)
    p, every = cases.c + cases.q, np.empty(cases.q, np.int64)
    if cases.n < p:
        return TOO_FEW_ROWS
    statistics, data = condensed(cases, True), condensed(cases, False)
    estimate, model = new_model(statistics, every), new_model(data, every)
    # With fewer complete cases the likelihood is unbounded, and the posterior improper.
    is_bounded, status = cases.lacks[0] == 0 and cases.counts[0] > p, SINGULAR
    for attempt in range(0 if is_bounded else 1, 2):
        ridge = chains.ridge[r] = RIDGE * attempt
        climb = _estimate(statistics, estimate, ridge)
        status, chains.rate[r] = climb.status, climb.rate
        if status != OK:
            continue
        wanted = math.log(AUTOCORRELATION) / math.log(min(max(climb.rate, AUTOCORRELATION), 1.0 - 1e-9))
        chains.steps[r] = steps if steps else max(math.ceil(wanted), FEWEST_STEPS)
        if chains.steps[r] > max(steps, MOST_STEPS):
            status = NOT_CONVERGED
            continue
        for j in range(data.q):
            copy(estimate.natural[j], model.natural[j], p)
        status = _run_chain(rng, coordinates, data, model, observed[:needed], chains.steps[r], ridge, out)
        if status == OK:
            break
    return status


@kernel
def augment_batch(
    rng: Generator, values: Floats, observed: Flags, needed: int, steps: int, out: Floats
) -> Chains:
    """Fill `out` (replications, m, room) with the holes of the first `needed` variables, in their order.

    The data are (replications, variables, rows). With `steps` = 0, each replication finds its own.
    """
    replications, variables, _ = values.shape
    chains = Chains(
        np.zeros(replications, np.int64),
        np.zeros(replications),
        np.zeros(replications),
        np.zeros((replications, variables), np.int64),
        np.zeros(replications, np.int64),
    )
    for r in range(replications):
        chains.status[r] = _impute(rng, values[r], observed[r], needed, steps, out[r], chains, r)
    return chains


@checked_kernel("data")
def impute_normal(rng: Generator, data: Floats, m: int, steps: int) -> NormalImputations:
    """m completed copies of `data` (n, columns), in which NaN marks a missing value.

    The columns that have holes are taken as jointly normal given the others. `steps` separate the
    imputations; with 0, as many as bring the chain's slowest autocorrelation down to 0.01.
    """
    n, p = data.shape
    if m < 1 or steps < 0 or p == 0:
        raise ValueError("m must be at least 1, steps must not be negative, and data must have a column")
    values, observed, holes = np.empty((1, p, n)), np.empty((1, p, n), np.bool_), 0
    for j in range(p):
        split_missing(data[:, j], values[0, j], observed[0, j])
        for i in range(n):
            holes += not observed[0, j, i]
    drawn, completed = np.empty((1, m, holes)), np.empty((m, n, p))
    chains = augment_batch(rng, values, observed, p, signed(steps), drawn)
    for imputation in range(m):
        hole = 0
        for j in range(p):
            for i in range(n):
                is_drawn = chains.status[0] == OK and not observed[0, j, i]
                completed[imputation, i, j] = drawn[0, imputation, hole] if is_drawn else values[0, j, i]
                hole += is_drawn
    return NormalImputations(completed, chains.steps[0], chains.rate[0], chains.ridge[0], chains.status[0])
