"""Finding columns that are linear functions of others, in data with holes."""

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Integers

# The share of a column's variance that the others leave unexplained.
EXACT, NEAR = 1e-11, 0.02
_SUSPECT = 0.25  # the same by pairwise correlations, which are noisy
_RIDGE = 1e-13
_SPARE_ROWS = 10
_SAMPLE = 2000

Relation = tuple[list[int], Floats, float]  # columns, and weights whose sum over them is the constant


def _complete(values: Floats) -> Floats:
    return values[:, ~np.isnan(values.sum(axis=0))]


def _correlation(values: Floats) -> Floats:
    """Pairwise, where there are NaNs. A constant column is uncorrelated with the rest."""
    seen = ~np.isnan(values)
    if seen.all():
        centred, pairs = values - values.mean(axis=1, keepdims=True), 1.0
    else:
        means = np.nansum(values, axis=1) / np.maximum(seen.sum(axis=1), 1)
        centred, flags = np.where(seen, values - means[:, None], 0.0), seen.astype(np.float32)
        pairs = np.maximum(flags @ flags.T, 1.0)
    covariance = centred @ centred.T / pairs
    sd = np.sqrt(covariance.diagonal()) + 1e-150
    correlation = covariance / sd / sd[:, None]
    np.fill_diagonal(correlation, 1.0)
    return correlation


def precision_of(values: Floats, floor: float = _RIDGE) -> Floats:
    """The inverse correlation matrix: 1 / its diagonal is each column's unexplained share."""
    roots, vectors = np.linalg.eigh(_correlation(values))
    return vectors / np.maximum(roots, floor) @ vectors.T


def _needed(values: Floats, tolerance: float) -> list[int]:
    """The fewest columns that explain the first about as well as all do; none if all are not enough."""
    kept, limit = list(range(len(values))), None
    while len(kept) > 1:
        precision = precision_of(values[kept])
        unexplained = 1 / precision[0, 0]
        limit = limit or min(max(2 * unexplained, EXACT), tolerance)
        if unexplained > limit:
            return []
        shares = precision[0, 1:] ** 2 / precision.diagonal()[1:]
        if precision[0, 0] - shares.min() < 1 / limit:
            return kept
        del kept[1 + int(shares.argmin())]
    return []


def _confirm(values: Floats, members: list[int], tolerance: float) -> Relation | None:
    """Fit the relation to every row that has all its members."""
    rows = _complete(values[members])
    centre, sd = rows.mean(axis=1), rows.std(axis=1)
    # Columns also agree by chance through one rare event or one huge outlier.
    away = np.abs(rows - np.median(rows, axis=1, keepdims=True)) > 1e-3 * sd[:, None]
    if away.sum(axis=1).min() < 3:
        return None
    z = (rows.T - centre) / sd
    weights = np.append(1.0, -np.linalg.lstsq(z[:, 1:], z[:, 0])[0])
    if np.sum((z @ weights) ** 2) > tolerance * (len(z) - len(members)):
        return None
    return members, weights / sd, float(weights / sd @ centre)


def thinned(values: np.ndarray, pool: Integers | list[int]) -> np.ndarray:
    """These columns, in evenly spaced rows."""
    step = -(-values.shape[1] // _SAMPLE) | 1  # odd, so that alternating groups are both seen
    return values[:, ::step][pool]


def _screen(sample: Floats) -> tuple[Floats, float]:
    """A precision matrix, and the unexplained share below which it makes a column suspect."""
    complete = _complete(sample)
    if complete.shape[1] >= 2 * len(sample) + _SPARE_ROWS:
        return precision_of(complete), 2 * NEAR
    return precision_of(sample, floor=0.01), _SUSPECT


def _leading_complete(values: Floats, ranked: Integers) -> Floats:
    """As many of the first columns as leave enough complete rows, in those rows."""
    rows = np.flatnonzero(~np.isnan(values[ranked[0]]))
    rows, size = rows[:: -(-len(rows) // (10 * _SAMPLE)) | 1], 0
    for column in ranked:
        fewer = rows[~np.isnan(values[column, rows])]
        if len(fewer) < 1.5 * size + _SPARE_ROWS:
            break
        rows, size = fewer, size + 1
    return values[np.ix_(ranked[:size], rows)]


def find_relations(
    values: Floats, candidates: list[int], targets: list[int], tolerance: float
) -> list[Relation]:
    """Independent relations among the candidates, each explaining one of the targets.

    A wide table has no complete rows, so each target is tested with its likeliest partners alone.
    """
    relations: list[Relation] = []
    if len(candidates) < 2 or values.shape[1] < _SPARE_ROWS + 2:
        return relations
    pool = np.array(candidates)
    precision, suspect = _screen(thinned(values, pool))
    for target in targets:
        place = int(np.searchsorted(pool, target))
        if precision[place, place] * suspect < 1:
            continue
        closeness = precision[place] ** 2 / precision.diagonal()
        closeness[place] = np.inf
        ranked = pool[np.argsort(-closeness, kind="stable")]
        members = ranked[_needed(_leading_complete(values, ranked), tolerance)].tolist()
        if members and (relation := _confirm(values, members, tolerance)):
            relations.append(relation)
            pool = np.delete(pool, place)
            precision, suspect = _screen(thinned(values, pool))
    return relations
