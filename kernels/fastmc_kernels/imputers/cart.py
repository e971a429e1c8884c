"""One tree (Burgette and Reiter 2010). It draws no parameters, so its intervals are too short.

The fitted row holds the donors' values, leaf by leaf. The recipients' rows say where their leaves are in it.
"""

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.chained.imputer import Room, Shape, option
from fastmc_kernels.compiler.jit import Generator, inlined, setup, signed
from fastmc_kernels.imputers.on_trees import TreeImputer, grower_for
from fastmc_kernels.kinds import Kind
from fastmc_kernels.sampling.truncated import random_index
from fastmc_kernels.status import OK
from fastmc_kernels.trees.grower import NO_PREDICTOR, Rules
from fastmc_kernels.trees.growth import grow

_LEAF_SIZE, _MIN_GAIN = range(2)
_FIRST_DONOR, _DONORS = range(2)


@inlined
def workspace(shape: Shape) -> Room:
    return Room(
        kept=0, parameters=0, scratch_rows=0, fitted_rows=1, fitted_cases=shape.observed, recipient_rows=2
    )


@setup
def fit(chain: Chain, j: int) -> int:
    grower = grower_for(chain, j)
    rules = Rules(option(chain, j, _LEAF_SIZE), 0.0, option(chain, j, _MIN_GAIN), len(grower.levels), False)
    for node in grower.nodes[: grow(None, grower, rules)]:
        if node.predictor == NO_PREDICTOR:
            for case in grower.recipients[node.first_recipient :][: node.recipients]:
                i = signed(case) - len(grower.y)
                chain.recipients[_FIRST_DONOR, i], chain.recipients[_DONORS, i] = (
                    node.first_donor,
                    node.donors,
                )
    for i in range(len(grower.y)):
        chain.fitted[0, i] = grower.y[grower.donors[i]]
    return OK


@inlined
def draw(rng: Generator, chain: Chain, j: int) -> int:
    values, leaves = imputed(chain, j), chain.recipients
    for i in range(len(values)):
        values[i] = chain.fitted[0, int(leaves[_FIRST_DONOR, i]) + random_index(rng, int(leaves[_DONORS, i]))]
    return OK


CART = TreeImputer(
    "cart", Kind.ANY, draw, fit, workspace, options={"leaf_size": 5, "min_gain": 1e-4}, proper=False
)
