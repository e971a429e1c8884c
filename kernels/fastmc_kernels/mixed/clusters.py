"""What the likelihood needs of each cluster, so that no later step reads the rows.

With q random terms Z and W = [X y], cluster g has the QR decomposition Z_g = Q_g R_g. The model sees only
R_g, C_g = Q_g' W_g, and S, the sum of squares and products of what the Q_g leave of W.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Indices, Matrix, routine, setup
from fastmc_kernels.compiler.lanes import padded, zero_row, zero_rows
from fastmc_kernels.numerics.linalg import weighted_cross
from fastmc_kernels.numerics.sorting import CASES, MARGIN, SORTED, new_pool, sort_keys

_DEPENDENT = 1e-20  # the share of its sum of squares below which a term adds nothing in a cluster


class Summary(NamedTuple):
    blocks: Matrix  # entry (c, j) of cluster g's [R C] is blocks[j, c * padded(clusters) + g]
    within: Matrix  # S, upper triangle
    q: int
    clusters: int
    n: int
    rank: int  # of all the R together


@setup
def number_clusters(labels: Floats, n: int) -> tuple[Indices, int]:
    """The cluster of each of n > 0 cases with finite labels, from 0; and the number of clusters."""
    codes, heads, runs = np.empty(n, np.uint32), zero_row(n), 0
    for i in range(n):  # only the first of a run of equal labels is sorted
        if i == 0 or labels[i] != labels[i - 1]:
            heads[runs] = labels[i]
            runs += 1
        codes[i] = runs - 1
    pool, numbers = new_pool(runs), np.empty(runs, np.uint32)
    if not sort_keys(heads, runs, pool):
        return codes, 0
    keys, clusters = pool.keys[SORTED][MARGIN:], 0
    for place in range(runs):
        clusters += place == 0 or keys[place] != keys[place - 1]
        numbers[pool.numbers[CASES, place]] = clusters - 1
    for i in range(n):
        codes[i] = numbers[codes[i]]
    return codes, clusters


@routine
def _sum_products(a: Floats, b: Floats, codes: Indices, sums: Floats) -> None:
    running, current = 0.0, codes[0]
    for i in range(len(codes)):
        if codes[i] != current:
            sums[current] += running
            running, current = 0.0, codes[i]
        running += a[i] * b[i]
    sums[current] += running


@routine
def _subtract_multiples(a: Floats, multiples: Floats, codes: Indices, b: Floats) -> None:
    for i in range(len(codes)):
        b[i] -= multiples[codes[i]] * a[i]


@setup
def summarise(rows: Floats, q: int, codes: Indices, clusters: int) -> Summary:
    """By modified Gram-Schmidt in every cluster at once. It overwrites `rows`, which are Z and then W."""
    stride, w, rank = padded(clusters), len(rows) - q, 0
    blocks, scales, multiples = zero_rows(len(rows), q * stride), zero_row(clusters), zero_row(clusters)
    for c in range(q):
        lengths = blocks[c, c * stride :]
        _sum_products(rows[c], rows[c], codes, lengths)
        for g in range(clusters):
            removed = 0.0
            for earlier in range(c):
                removed += blocks[c, earlier * stride + g] ** 2
            is_new = lengths[g] > _DEPENDENT * removed
            scales[g] = 1.0 / math.sqrt(lengths[g]) if is_new else 0.0
            lengths[g] *= scales[g]
            rank += is_new
        for j in range(c + 1, len(rows)):
            sums = blocks[j, c * stride :]
            _sum_products(rows[c], rows[j], codes, sums)
            for g in range(clusters):
                sums[g] *= scales[g]
                multiples[g] = sums[g] * scales[g]
            _subtract_multiples(rows[c], multiples, codes, rows[j])
    within = zero_rows(w, w)
    weighted_cross(rows[q:], rows[q:], None, len(codes), within, 0, 0)
    return Summary(blocks, within, q, clusters, len(codes), rank)
