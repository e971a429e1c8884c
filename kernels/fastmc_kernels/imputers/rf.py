"""A random forest (Doove, van Buuren and Dusseldorp 2014): one donor from a recipient's pooled leaves.

Each tree is grown on a bootstrap sample. Every observed case is a donor in its leaf, in the sample or not.
"""

import math

import numpy as np

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import option
from fastmc_kernels.compiler.jit import Floats, Generator, Integers, routine, setup, signed
from fastmc_kernels.imputers.on_trees import TreeImputer, grower_for
from fastmc_kernels.imputers.resampling import resample
from fastmc_kernels.kinds import Kind
from fastmc_kernels.sampling.truncated import random_index
from fastmc_kernels.status import OK
from fastmc_kernels.trees.grower import NO_PREDICTOR, Grower, Rules
from fastmc_kernels.trees.growth import grow

_TREES, _NODE_SIZE, _CANDIDATES = range(3)


@routine
def _pool_leaves(rng: Generator, grower: Grower, nodes: int, pooled: Integers, values: Floats) -> None:
    """Add a tree's donors to the `pooled` counts, so that each value stays a uniform draw from its pool."""
    for node in grower.nodes[:nodes]:
        if node.predictor == NO_PREDICTOR:
            for case in grower.recipients[node.first_recipient :][: node.recipients]:
                i = signed(case) - len(grower.y)
                pooled[i] += node.donors
                place = random_index(rng, pooled[i])
                offered = grower.y[grower.donors[node.first_donor + min(place, node.donors - 1)]]
                values[i] = offered if place < node.donors else values[i]


@setup
def draw(rng: Generator, chain: Chain, j: int) -> int:
    grower, values = grower_for(chain, j), imputed(chain, j)
    candidates = int(option(chain, j, _CANDIDATES) or math.sqrt(len(grower.levels)))
    rules, pooled = (
        Rules(1.0, option(chain, j, _NODE_SIZE), 0.0, candidates, False),
        np.zeros(len(values), np.int64),
    )
    for _ in range(int(option(chain, j, _TREES))):
        resample(rng, len(grower.y), grower.weight)
        _pool_leaves(rng, grower, grow(rng, grower, rules), pooled, values)
    return OK


# No candidates stand for the square root of the number of predictors.
RF = TreeImputer("rf", Kind.ANY, draw, options={"trees": 10, "node_size": 5, "candidates": 0})
