"""How many sweeps the models of a chain need to forget its random start.

Each model is fitted to the others' imputations, which came from its own. So what the start says of a pair of
columns fades only as fast as the rows that have both can correct it: the missing information principle
(Orchard and Woodbury 1972). That is slow if they seldom meet, or if a column that is close to them is missing
where they do, although no row may have two holes.
"""

import math

from fastmc_kernels.chained.mixing import MOST_ITERATIONS
from fastmc_kernels.compiler.jit import Floats, kernel, setup
from fastmc_kernels.compiler.lanes import WIDTH, load, store, zero_row, zero_rows
from fastmc_kernels.numerics.correlations import inverse_above, padded_copy, presence
from fastmc_kernels.numerics.linalg import predict, weighted_cross

_NEGLIGIBLE = 0.1  # of a standard error
_JOINTLY = 2.0  # a hole's noise counts twice, for the slowest contrast involves more than one pair


@setup
def _cautious_precision(correlations: Floats, together: Floats, scale: float) -> Floats:
    """Each variable gets noise the size of its correlations' joint error, in `scale` times the cases.

    No relation then looks closer than the data can show, although a long chain would drift toward one.
    """
    p = len(correlations)
    noisier = padded_copy(correlations[:, :p])
    for j in range(p):
        squares = 0.0
        for cases in together[j, :p]:
            squares += 1.0 / (scale * cases) if cases else 0.0
        noisier[j, j] += math.sqrt(squares)
    return inverse_above(noisier, 0.0)


@setup
def _informing_rows(precision: Floats, seen: Floats, n: int, together: Floats) -> Floats:
    """For each pair, in the upper triangle: as how many complete rows those that have both inform on it."""
    p = len(seen)
    shares, informing, noise = zero_rows(p, n), zero_rows(p, p), zero_row(p)
    for j in range(p):
        most = 1.0
        for hole in range(p):
            # Nothing returns from a column whose own model sees only true values of j, or none.
            feeds_back = 0.0 < together[j, hole] < together[hole, hole] < n
            shared = precision[j, hole] ** 2
            rest = precision[j, j] * precision[hole, hole] - shared
            noise[hole] = _JOINTLY * shared / rest if feeds_back else 0.0
            most += noise[hole]
        predict(seen, noise, n, shares[j])
        for i in range(0, n, WIDTH):
            store(shares, j, i, load(seen, j, i) / (most - load(shares, j, i)))
    weighted_cross(shares, shares, None, n, informing, 0, 0)
    return informing


@setup
def sweeps_for_feedback(correlations: Floats, sample: Floats, n: int, cases: int, at_least: int) -> int:
    """`feedback_sweeps` for the first n cases of padded rows."""
    p, (seen, together) = len(sample), presence(sample, n)
    precision = _cautious_precision(correlations, together, cases / n)
    if len(precision) == 0:  # they are not finite
        return at_least
    informing, needed = _informing_rows(precision, seen, n, together), 0.0
    for a in range(p):
        for b in range(a + 1, p):
            if together[a, b] > 0.0 and max(together[a, a], together[b, b]) < n:
                rows = informing[a, b]
                kept = (1.0 - rows / together[a, a]) * (1.0 - rows / together[b, b])
                tolerated = _NEGLIGIBLE / math.sqrt(max(rows * cases / n, 1.0))
                needed = max(needed, math.log(tolerated) / math.log(min(max(kept, 1e-9), 1.0 - 1e-9)))
    return max(at_least, min(math.ceil(needed), MOST_ITERATIONS))


@kernel
def feedback_sweeps(correlations: Floats, sample: Floats, cases: int, at_least: int) -> int:
    """The sweeps for so many cases, from a sample with NaN for its holes and its semi-definite correlations.

    A row informs on a pair by the product of two shares: what its holes leave of each one's precision. Of an
    error in the pair, each of the two models passes on the share of its rows that does not inform.
    """
    n = sample.shape[1]
    if n < 2 * len(sample):  # too few to judge by
        return at_least
    return sweeps_for_feedback(correlations, padded_copy(sample), n, cases, at_least)
