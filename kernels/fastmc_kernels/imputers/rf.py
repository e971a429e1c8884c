"""A random forest (Doove, van Buuren and Dusseldorp 2014): one donor from a recipient's pooled leaves.

Each tree is grown on a bootstrap sample. Every observed case is a donor in its leaf, in the sample or not.
Donors have Bayesian-bootstrap weights, new for each imputation, since even draws would under-cover.
"""

import math

import numpy as np

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import option
from fastmc_kernels.compiler.jit import Floats, Generator, inlined, routine, setup, signed, unsigned
from fastmc_kernels.imputers.on_trees import TreeImputer, grower_for
from fastmc_kernels.imputers.resampling import resample, reweigh
from fastmc_kernels.kinds import Kind
from fastmc_kernels.status import OK
from fastmc_kernels.trees.grower import NO_PREDICTOR, Grower, Rules
from fastmc_kernels.trees.growth import grow

_TREES, _NODE_SIZE, _CANDIDATES, _REWEIGH = range(4)


@inlined
def _donor_at(cumulative: Floats, first: int, size: int, point: float) -> int:
    while size > 1:
        half = size >> 1
        first, size = first + half * (cumulative[unsigned(first + half)] <= point), size - half
    return unsigned(first)


@routine
def _pool_leaves(
    rng: Generator,
    grower: Grower,
    nodes: int,
    weight: Floats,
    cumulative: Floats,
    pooled: Floats,
    values: Floats,
) -> None:
    """Add a tree's leaves to the `pooled` weights, so that each value stays a weighted draw from its pool."""
    for place, donor in enumerate(grower.donors):
        cumulative[place + 1] = cumulative[place] + weight[donor]
    for node in grower.nodes[:nodes]:
        if node.predictor == NO_PREDICTOR:
            before = cumulative[node.first_donor]
            of_leaf = cumulative[node.first_donor + node.donors] - before
            for case in grower.recipients[node.first_recipient :][: node.recipients]:
                i = unsigned(signed(case) - len(grower.y))
                pooled[i] += of_leaf
                point = rng.random() * pooled[i]
                if point <= of_leaf:
                    values[i] = grower.y[
                        grower.donors[_donor_at(cumulative, node.first_donor, node.donors, before + point)]
                    ]


@setup
def draw(rng: Generator, chain: Chain, j: int) -> int:
    grower, values, n = grower_for(chain, j), imputed(chain, j), chain.columns[j].observed
    candidates = int(option(chain, j, _CANDIDATES) or math.sqrt(len(grower.levels)))
    rules = Rules(1.0, option(chain, j, _NODE_SIZE), 0.0, candidates, False)
    weight, cumulative, pooled = np.ones(n), np.zeros(n + 1), np.zeros(len(values))
    if option(chain, j, _REWEIGH):
        reweigh(rng, n, weight)
    for _ in range(int(option(chain, j, _TREES))):
        resample(rng, n, grower.weight)
        _pool_leaves(rng, grower, grow(rng, grower, rules), weight, cumulative, pooled, values)
    return OK


# No candidates stand for the square root of the number of predictors.
RF = TreeImputer("rf", Kind.ANY, draw, options={"trees": 10, "node_size": 5, "candidates": 0, "reweigh": 1})
