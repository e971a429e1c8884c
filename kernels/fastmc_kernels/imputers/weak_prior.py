"""The log-F(1, 1) prior (Greenland and Mansournia 2015), which keeps a model finite under perfect prediction.

It is one pseudo-case for each coefficient, without the row: the log density of b is -log cosh(b / 2).
b is the effect of one SD of a number, or of a dummy's whole step.
"""

import math

from fastmc_kernels.chained.chain import Chain, predictors_of
from fastmc_kernels.compiler.jit import Floats, inlined, routine
from fastmc_kernels.numerics.newton import Workspace


@inlined
def find_reaches(chain: Chain, j: int, reaches: Floats) -> None:
    """For each of column j's predictors, the distance in the design over which its effect is b."""
    for t, r in enumerate(predictors_of(chain, j)):
        row = chain.rows[r]
        reaches[t] = row.shrink if row.two_valued and row.shrink else 1.0


@routine
def add_prior(reaches: Floats, work: Workspace) -> float:
    """Add to the gradient and information of the first coefficients; returns the log density."""
    value = 0.0
    for t in range(len(reaches)):
        effect = reaches[t] * work.theta[t]
        odds = math.exp(-abs(effect))
        value -= 0.5 * abs(effect) + math.log1p(odds)
        work.gradient[t] -= reaches[t] * math.copysign(0.5 * (1.0 - odds) / (1.0 + odds), effect)
        work.information[t, t] += reaches[t] ** 2 * odds / (1.0 + odds) ** 2
    return value
