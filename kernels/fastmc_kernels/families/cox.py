"""Cox's (1972) proportional hazards, by the partial likelihood with Efron's ties.

With r = w exp(eta), S_e the sum of r over event e's risk set and m_e the mean of x there, weighted by r:

    l = sum_e w_e (eta_e - log S_e),    H_i = sum of w_e / S_e over the events at which case i is at risk,
    gradient = sum_i (w_i event_i - r_i H_i) x_i,
    information = sum_i r_i H_i x_i x_i' - sum_e w_e m_e m_e'.
"""

import math
from typing import NamedTuple

from fastmc_kernels.compiler.jit import Floats, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, splat, store, total, where, zero_rows
from fastmc_kernels.families.family import SCRATCH_ROWS, Family, Sample, linear_predictor
from fastmc_kernels.families.risk_sets import (
    SET_ROWS,
    RiskSets,
    risk_sets,
    sum_over_events,
    sum_over_risk_sets,
)
from fastmc_kernels.families.single_index import assemble, judge_concave
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import cholesky, dot, fill, gather, weighted_cross
from fastmc_kernels.numerics.newton import RUNNING, Search, Workspace, advance, begin
from fastmc_kernels.numerics.special import exp, log
from fastmc_kernels.status import OK, SEPARATED, SINGULAR, TOO_FEW_ROWS

_NO_INFORMATION = 1e-10  # per event, of a standardised term. The information is a difference, so it has noise
_SPARE_ROWS = (8, 3)  # those of a `_Sorted`


class _Sorted(NamedTuple):
    """A sample in the order of its risk sets, and room to work."""

    sets: RiskSets
    x: Floats
    offset: Floats
    weight: Floats
    event: Floats  # times its weight
    risk: Floats
    hazard: Floats
    jump: Floats  # by event: w / S
    running: Floats
    sums: Floats  # by event: S, then the rows of m
    square: Floats


@setup
def _sort(sample: Sample, work: Workspace) -> _Sorted:
    k, n = len(sample.x), sample.n
    needed = _SPARE_ROWS[0] + _SPARE_ROWS[1] * k + SET_ROWS
    has_room = len(work.rows) >= SCRATCH_ROWS + needed
    rows = work.rows[SCRATCH_ROWS:] if has_room else zero_rows(needed, n + 1)
    sets, offset = risk_sets(sample.y, sample.weight, n, rows[-SET_ROWS:]), rows[0][: len(sample.offset)]
    x, running, sums = rows[6 : k + 6], rows[k + 6 : 2 * k + 7], rows[2 * k + 7 : 3 * k + 8]
    weight, event, risk, hazard, jump = rows[1], rows[2], rows[3], rows[4], rows[5]
    for j in range(k):
        gather(sample.x[j], sets.order, x[j])
    if len(offset):
        gather(sample.offset, sets.order, offset)
    gather(sample.weight, sets.order, weight)
    fill(event, 0, len(event), 0.0)
    fill(hazard, n, len(hazard), 0.0)
    for place in sets.places:
        event[place] = weight[place]
    return _Sorted(sets, x, offset, weight, event, risk, hazard, jump, running, sums, zero_rows(k, k))


@routine
def _hazards(data: _Sorted, work: Workspace, k: int) -> float:
    """Fill in r, H, the jumps and the first k rows of m at `work.theta`; returns the log-likelihood."""
    n, events, eta = len(data.sets.order), len(data.sets.places), work.rows[0]
    linear_predictor(data.x, work.theta, data.offset, n, eta)
    for i in range(0, n, WIDTH):
        risk = load(data.weight, i) * exp(load(eta, i))
        store(data.risk, i, risk)
        store(data.running, 0, i, risk)
        for j in range(k):
            store(data.running, j + 1, i, risk * load(data.x, j, i))
    sum_over_risk_sets(data.sets, data.running[: k + 1], data.sums)
    logs = splat(0.0)
    for e in range(0, events, WIDTH):
        weight = load(data.sets.weight, e)
        whole = where(weight > 0.0, load(data.sums, 0, e), 1.0)
        inverse = 1.0 / whole
        logs += weight * log(whole)
        store(data.jump, e, weight * inverse)
        for j in range(1, k + 1):
            store(data.sums, j, e, first_of(load(data.sums, j, e) * inverse, events - e))
    sum_over_events(data.sets, data.jump, data.hazard)
    return dot(data.event, eta, n) - total(logs)


@routine
def _likelihood(data: _Sorted, work: Workspace) -> float:
    n, k = len(data.sets.order), len(data.x)
    value = _hazards(data, work, k)
    for i in range(0, n, WIDTH):
        expected = load(data.risk, i) * load(data.hazard, i)
        store(work.rows, 1, i, load(data.event, i) - expected)
        store(work.rows, 2, i, expected)
    assemble(data.x, n, work)
    weighted_cross(data.sums[1:], data.sums[1:], data.sets.weight, len(data.sets.places), data.square, 0, 0)
    for a in range(k):
        for b in range(a, k):
            work.information[a, b] -= data.square[a, b]
    return value


@routine
def _search(data: _Sorted, work: Workspace, tolerance: float) -> Search:
    k, search, least = len(data.x), begin(), 0.0
    for e in range(len(data.sets.places)):
        least += _NO_INFORMATION * data.sets.weight[e]
    while search.status == RUNNING:
        value = _likelihood(data, work)
        if value >= search.value and cholesky(work.information, k, 0.0, least, work.factor) < k:
            return Search(SEPARATED if search.evaluations else SINGULAR, value, search.evaluations)
        search = advance(search, value, work, k, tolerance)
    return search if search.status == OK else judge_concave(search)


@setup
def fit(sample: Sample, work: Workspace) -> Search:
    data = _sort(sample, work)
    if len(data.sets.places) == 0:
        return Search(TOO_FEW_ROWS, math.nan, 0)
    return _search(data, work, sample.tolerance)


@setup
def scores(sample: Sample, work: Workspace, out: Floats) -> None:
    """The score residuals of Lin and Wei (1989)."""
    data = _sort(sample, work)
    sets, by_event, by_case = data.sets, data.running[0], data.running[1]
    _hazards(data, work, len(data.x))
    for j in range(len(data.x)):
        x, means = data.x[j], data.sums[j + 1]
        for e in range(len(sets.places)):
            by_event[e] = data.jump[e] * means[e]
        sum_over_events(sets, by_event, by_case)
        for i, case in enumerate(sets.order):
            out[j, case] = data.event[i] * x[i] - data.risk[i] * (x[i] * data.hazard[i] - by_case[i])
        first = 0
        while first < len(sets.places):
            stop, tied_mean = first + sets.last[first] - sets.places[first] + 1, 0.0
            for e in range(first, stop):
                tied_mean += means[e] / (stop - first)
            for place in sets.places[first:stop]:
                out[j, sets.order[place]] -= data.event[place] * tied_mean
            first = stop


@setup
def baseline(sample: Sample, work: Workspace) -> None:
    """Replace each time by the cumulative baseline hazard there."""
    data = _sort(sample, work)
    _hazards(data, work, 0)
    for i, case in enumerate(data.sets.order):
        sample.y[0, case] = data.hazard[i]


@routine
def log_density(y: Floats, eta: Floats, further: Floats, n: int, out: Floats) -> None:
    for i in range(0, n, WIDTH):
        index = load(eta, i)
        store(out, i, load(out, i) + (load(y, 1, i) * index - load(y, 0, i) * exp(index)))


COX = Family(
    "cox",
    fit,
    log_density,
    outcome=(Kind.NUMBERS | Kind.BINARY, Kind.BINARY),
    wrapper="Surv",
    intercept=False,
    scores=scores,
    baseline=baseline,
    centred=True,
    not_negative=True,
    takes_offset=True,
    takes_strata=True,
    ratio="hazard",
    spare_rows=_SPARE_ROWS,
    kept_rows=SET_ROWS,
)
