"""What the imputers on trees share: a recipient takes the value of a donor in its leaf."""

import math
from dataclasses import dataclass

import numpy as np

from fastmc_kernels.chained.chain import Chain, missing_cases, observed_cases, predictors_of
from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Floats, Indices, routine, setup
from fastmc_kernels.compiler.lanes import zero_rows
from fastmc_kernels.trees.grower import Grower, new_grower

_MOST = 10**9


@dataclass(frozen=True)
class TreeImputer(Imputer):
    """Its options are checked, since a tree cannot be grown on just any number."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.options.items():
            least = 0 if name == "candidates" else 1
            if name == "min_gain":
                if not 0 <= value <= 1:
                    raise ValueError(f"{self.name}'s min_gain must be from 0 to 1, not {value:g}")
            elif name == "reweigh":
                if value not in (0, 1):
                    raise ValueError(f"{self.name}'s reweigh must be true or false, not {value:g}")
            elif not (least <= value <= _MOST and value == math.floor(value)):
                raise ValueError(
                    f"{self.name}'s {name} must be a whole number from {least} up, not {value:g}"
                )


@routine
def _read_predictor(chain: Chain, r: int, levels: int, cases: Indices, out: Floats) -> None:
    """A number from design row r, or a factor's codes from the dummies that begin there."""
    if levels == 0:
        for i in range(len(cases)):
            out[i] = chain.design[r, cases[i]]
    for level in range(1, levels):
        row, dummy = chain.rows[r + level - 1], chain.design[r + level - 1]
        half = (0.5 - row.centre) * row.shrink
        for i in range(len(cases)):
            out[i] += level * (dummy[cases[i]] > half)


@setup
def grower_for(chain: Chain, j: int) -> Grower:
    """Column j's observed cases as donors, and its missing ones as recipients."""
    rows, observed, missing = predictors_of(chain, j), observed_cases(chain, j), missing_cases(chain, j)
    first_rows, levels = np.empty(len(rows), np.int64), np.zeros(len(rows), np.int64)
    p, t = 0, 1
    while t < len(rows):
        owner = chain.columns[chain.rows[rows[t]].column]
        first_rows[p], levels[p] = rows[t], owner.levels if owner.levels > 2 and rows[t] == owner.row else 0
        p, t = p + 1, t + max(levels[p] - 1, 1)
    x, y = zero_rows(p, len(observed) + len(missing)), np.empty(len(observed))
    for t in range(p):
        _read_predictor(chain, first_rows[t], levels[t], observed, x[t])
        _read_predictor(chain, first_rows[t], levels[t], missing, x[t][len(observed) :])
    for i in range(len(observed)):
        y[i] = chain.values[j, observed[i]]
    return new_grower(x, levels[:p], y, chain.columns[j].levels, len(missing))
