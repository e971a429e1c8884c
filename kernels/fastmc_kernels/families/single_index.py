"""What families share whose likelihood depends on the coefficients through x'b alone."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmc_kernels.compiler.jit import Floats, inlined, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, maximum, minimum, padded, store
from fastmc_kernels.families.family import Family, Sample, linear_predictor
from fastmc_kernels.numerics.linalg import cholesky, fill, predict, project, weighted_cross
from fastmc_kernels.numerics.newton import RUNNING, Search, Workspace, advance, begin
from fastmc_kernels.status import NOT_CONVERGED, SEPARATED, SINGULAR


@inlined
def assemble(x: Floats, n: int, work: Workspace) -> None:
    """The gradient and the information, from each case's score in row 1 and its curvature in row 2."""
    project(x, work.rows[1], n, work.gradient)
    weighted_cross(x, x, work.rows[2], n, work.information, 0, 0)


def index_likelihood(terms: Callable[..., float]) -> Callable[..., float]:
    """The log-likelihood at `work.theta`, which leaves its gradient and information in `work`.

    `terms(y, weight, n, rows)` returns it from the linear predictor in row 0, and fills those of `assemble`.
    """

    @routine
    def likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
        predict(x, work.theta, n, work.rows[0])
        value = terms(y, weight, n, work.rows)
        assemble(x, n, work)
        return value

    return likelihood


def index_search(terms: Callable[..., float]) -> tuple[Callable[..., Search], Callable[..., None]]:
    """Newton's method for a sample, and its cases' scores. `terms` takes all the rows of the outcome."""

    @routine
    def search_sample(sample: Sample, work: Workspace) -> Search:
        x, n, search = sample.x, sample.n, begin()
        while search.status == RUNNING:
            linear_predictor(x, work.theta, sample.offset, n, work.rows[0])
            value = terms(sample.y, sample.weight, n, work.rows)
            assemble(x, n, work)
            search = advance(search, value, work, len(x), sample.tolerance)
        return search

    @routine
    def scores(sample: Sample, work: Workspace, out: Floats) -> None:
        linear_predictor(sample.x, work.theta, sample.offset, sample.n, work.rows[0])
        terms(sample.y, sample.weight, sample.n, work.rows)
        spread_scores(sample, work.rows[1], out)

    return search_sample, scores


@routine
def spread_scores(sample: Sample, by_eta: Floats, out: Floats) -> None:
    """The cases' derivatives by each coefficient, from those by the linear predictor."""
    for j in range(len(sample.x)):
        for i in range(0, sample.n, WIDTH):
            store(out, j, i, load(sample.x, j, i) * load(by_eta, i))


def maximiser(likelihood: Callable[..., float]) -> Callable[..., Search]:
    """Newton's method from `work.theta`, for `likelihood(x, y, weight, n, work)`."""

    @routine
    def maximise(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float) -> Search:
        search = begin()
        while search.status == RUNNING:
            search = advance(search, likelihood(x, y, weight, n, work), work, len(x), tolerance)
        return search

    return maximise


@inlined
def judge_concave(search: Search) -> Search:
    """On a concave likelihood, Newton's method stalls only once separation has used up the information."""
    if search.status == NOT_CONVERGED and math.isfinite(search.value):
        return Search(SEPARATED, search.value, search.evaluations)
    return search


@inlined
def refactor(search: Search, work: Workspace, k: int) -> Search:
    """Factor `work.information`, where that to report is not the one that the search used."""
    if cholesky(work.information, k, 0.0, 0.0, work.factor) < k:
        return Search(SINGULAR, search.value, search.evaluations)
    return search


@inlined
def clip_to_unit(sample: Sample) -> None:
    """A linear imputer of a binary outcome can overshoot."""
    for i in range(0, sample.n, WIDTH):
        store(sample.y, 0, i, minimum(maximum(load(sample.y, 0, i), 0.0), 1.0))


def single_index_family(
    name: str, case: Callable[[Floats, float], tuple[float, float, float]], **declared: Any
) -> Family:
    """A family from the log density of one case, fitted by Newton's method.

    The compiled `case(y, eta)` takes the values of the outcome's columns and the linear predictor. It returns
    the log density, its derivative by eta, and minus its second derivative. `declared` goes to `Family`.
    """

    @setup
    def terms(y: Floats, weight: Floats, n: int, rows: Floats) -> float:
        eta, score, curvature = rows[0], rows[1], rows[2]
        value, outcome = 0.0, np.empty(len(y))
        for i in range(n):
            for j in range(len(y)):
                outcome[j] = y[j, i]
            density, first, second = case(outcome, eta[i])
            value += weight[i] * density
            score[i], curvature[i] = weight[i] * first, weight[i] * second
        fill(score, n, padded(n), 0.0)
        fill(curvature, n, padded(n), 0.0)
        return value

    @setup
    def log_density(y: Floats, eta: Floats, further: Floats, n: int, out: Floats) -> None:
        outcome = np.empty(len(y))
        for i in range(n):
            for j in range(len(y)):
                outcome[j] = y[j, i]
            out[i] += case(outcome, eta[i])[0]

    fit, scores = index_search(terms)
    return Family(name, fit, log_density, scores=scores, takes_offset=True, **declared)
