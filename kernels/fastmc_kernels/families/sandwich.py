"""Robust covariances, from each case's influence: the inverse information times its score."""

import math

from fastmc_kernels.compiler.jit import Floats, routine, setup
from fastmc_kernels.compiler.lanes import WIDTH, first_of, load, store, zero_rows
from fastmc_kernels.families.family import Sample, case_scores, counted_cases
from fastmc_kernels.numerics.linalg import copy, mean_of, predict, solve_upper, weighted_cross
from fastmc_kernels.numerics.newton import Workspace
from fastmc_kernels.numerics.sorting import CASES, new_pool, sort_keys


@routine
def normalise_weights(weight: Floats, n: int) -> int:
    """Scale sampling weights to a mean of 1 where they are not zero; returns the number of such cases."""
    cases = counted_cases(weight, n)
    scale = cases / (mean_of(weight, n) * n) if cases else 0.0
    for i in range(0, n, WIDTH):
        store(weight, i, scale * load(weight, i))
    return cases


@routine
def find_influence(
    family: int, sample: Sample, work: Workspace, root: Floats, scores: Floats, out: Floats
) -> None:
    """After a fit and `to_original_units`, give `out` a row of the cases' influences for each parameter.

    The weights are part of them. `scores` is room of the same size.
    """
    size, n = len(out), sample.n
    case_scores(family, sample, work, scores)
    for j in range(size):
        copy(root[j], work.step, size)
        solve_upper(work.factor, size, work.step)
        predict(scores, work.step, n, out[j])
        last = (n - 1) & -WIDTH
        store(out, j, last, first_of(load(out, j, last), n - last))


@setup
def sum_by_cluster(influence: Floats, weight: Floats, cluster: Floats, n: int) -> tuple[Floats, int]:
    """The sums of the rows within each cluster that has a case of some weight, and their number."""
    pool, sums = new_pool(n), zero_rows(len(influence), n)
    if not sort_keys(cluster, n, pool):
        return sums, 0
    clusters, label = 0, math.nan
    for case in pool.numbers[CASES][:n]:
        if weight[case] > 0.0:
            clusters += cluster[case] != label
            label = cluster[case]
            for j in range(len(influence)):
                sums[j, clusters - 1] += influence[j, case]
    return sums, clusters


@setup
def sandwich(influence: Floats, weight: Floats, cluster: Floats, n: int, cases: int) -> tuple[Floats, int]:
    """The HC1 covariance in padded rows, and the number of clusters. Without `cluster`, each case is one.

    With G clusters and k parameters, the factor is G / (G - 1) x (cases - 1) / (cases - k).
    """
    size, clusters, columns = len(influence), cases, n
    if len(cluster):
        influence, clusters = sum_by_cluster(influence, weight, cluster, n)
        columns = clusters
    square = zero_rows(size, size)
    weighted_cross(influence, influence, None, columns, square, 0, 0)
    factor = clusters / (clusters - 1) * (cases - 1) / (cases - size) if clusters > 1 else math.nan
    for a in range(size):
        for b in range(a, size):
            square[a, b] = square[b, a] = factor * square[a, b]
    return square, clusters
