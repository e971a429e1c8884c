"""The multinomial logit, for a column of any number of levels."""

from fastmc_kernels.chained.imputer import Imputer
from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, splat, store, total
from fastmc_kernels.imputers.categorical import (
    categorical_imputer,
    categorical_room,
    level_probabilities,
)
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import project, weighted_cross
from fastmc_kernels.numerics.newton import RUNNING, Search, Workspace, advance, begin
from fastmc_kernels.numerics.special import log


@routine
def multinomial_likelihood(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace) -> float:
    """y has a row for each level but the first; theta holds their coefficients one after another."""
    k, classes, rows = len(x), len(y), work.rows
    per_case = rows[classes + 1]
    level_probabilities(x, work.theta, classes, n, rows)
    value = splat(0.0)
    for i in range(0, n, WIDTH):
        first_level = splat(1.0)
        for c in range(classes):
            value += load(weight, i) * load(y, c, i) * log(load(rows, c, i))
            first_level -= load(y, c, i)
        value += load(weight, i) * first_level * log(load(rows, classes, i))
    for c in range(classes):
        for i in range(0, n, WIDTH):
            store(per_case, i, load(weight, i) * (load(y, c, i) - load(rows, c, i)))
        project(x, per_case, n, work.gradient[c * k :])
        for d in range(c, classes):
            for i in range(0, n, WIDTH):
                store(per_case, i, load(weight, i) * load(rows, c, i) * (1.0 * (c == d) - load(rows, d, i)))
            weighted_cross(x, x, per_case, n, work.information, c * k, d * k)
    return total(value)


@routine
def _maximise(x: Floats, y: Floats, weight: Floats, n: int, work: Workspace, tolerance: float) -> Search:
    search = begin()
    while search.status == RUNNING:
        search = advance(
            search, multinomial_likelihood(x, y, weight, n, work), work, len(x) * len(y), tolerance
        )
    return search


draw, fit = categorical_imputer(_maximise)
POLYREG = Imputer(
    "polyreg",
    Kind.CATEGORIES,
    draw,
    fit,
    categorical_room,
    shifts=Kind.BINARY,
    most_coefficients=1000,  # the cost grows with their square
)
