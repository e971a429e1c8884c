"""Finding columns that are linear functions of others, in data with holes."""

import numpy as np

from fastmc_kernels.chained.survey import RIDGE, SPARE_ROWS, screening
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.numerics.correlations import correlation
from fastmc_kernels.numerics.thinning import SURVEYED_ROWS, sampled_rows

EXACT = 1e-11  # the share of a column's variance that the others may leave unexplained
_MOST_ROWS = 20_000  # in which a target is tested
_LEAST_ROWS_OF_A_SUM = 8
_MOST_MISSES = 20
_GLANCE = 50  # rows that rule out most columns
_GUESS_RIDGE = 1e-10

Relation = tuple[list[int], Floats, float]  # columns, and weights whose sum over them is the constant


def _complete(values: Floats) -> Floats:
    return values[:, ~np.isnan(values.sum(axis=0))]


def inverse_of(matrix: Floats, floor: float) -> Floats:
    roots, vectors = np.linalg.eigh(matrix)
    return vectors / np.maximum(roots, floor) @ vectors.T


def precision_of(values: Floats, floor: float = RIDGE) -> Floats:
    """The inverse correlation matrix: 1 / its diagonal is each column's unexplained share."""
    return inverse_of(correlation(np.ascontiguousarray(values)), floor)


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
    """These columns, in a sample of the rows."""
    return values.take(sampled_rows(values.shape[1], SURVEYED_ROWS), axis=1)[pool]


def _screen(sample: Floats) -> tuple[Floats, float]:
    """A precision matrix, and the unexplained share below which it makes a column suspect."""
    matrix, floor, suspect = screening(np.ascontiguousarray(sample))
    return inverse_of(matrix, floor), suspect


def _leading_complete(values: Floats, seen: Flags, ranked: Integers) -> Floats:
    """As many of the first columns as leave enough complete rows, in those rows."""
    rows = np.flatnonzero(seen[ranked[0]])
    rows, size = rows[sampled_rows(len(rows), _MOST_ROWS)], 0
    for column in ranked.tolist():
        fewer = rows.compress(seen[column].take(rows))
        if len(fewer) < 1.5 * size + SPARE_ROWS:
            break
        rows, size = fewer, size + 1
    return values[ranked[:size, None], rows]


def _as_sum(values: Floats, members: list[int], signs: Floats) -> Relation | None:
    """The relation, if the first member is the others' sum with these signs, give or take a constant."""
    rows, weights = _complete(values[members]), np.append(1.0, -signs)
    if len(members) < 3 or rows.shape[1] < _LEAST_ROWS_OF_A_SUM or len(np.unique(rows[0])) < 3:
        return None
    sums = weights @ rows
    return (members, weights, float(sums.mean())) if sums.var() <= EXACT * rows[0].var() else None


def sum_by_holes(values: Floats, total: int, offered: Integers) -> Relation | None:
    """A total that is missing wherever one of its parts is, which shows them however few rows it has."""
    seen = np.flatnonzero(~np.isnan(values[total]))
    for rows in (seen[:_GLANCE], seen):
        offered = offered[~np.isnan(values[np.ix_(offered, rows)]).any(axis=1)]
    parts = offered[np.isnan(values[offered]).any(axis=1)]
    return _as_sum(values, [total, *parts.tolist()], np.ones(len(parts)))


def _plain_sum(values: Floats, total: int, offered: Integers, means: Floats) -> Relation | None:
    """Guess which columns add up to the total, and test that. A guess needs no rows to fit weights to."""
    rows = np.flatnonzero(~np.isnan(values[total]))
    members = np.append(offered, total)
    design = values.take(rows[sampled_rows(len(rows), SURVEYED_ROWS)], axis=1)[members]
    design -= means[members, None]
    holes = np.isnan(design)
    design.put(np.flatnonzero(holes), 0.0)  # a mask is several times slower
    trust = 1 / np.sqrt(0.01 + holes.sum(axis=0))
    target, design[-1] = design[-1] * trust, 1.0  # the total's row becomes the intercept's
    design *= trust
    gram = design @ design.T
    weights = np.linalg.solve(gram + np.diag(_GUESS_RIDGE * gram.diagonal() + 1e-300), design @ target)[:-1]
    signs = np.sign(weights) * (np.abs(weights) > 0.5)
    return _as_sum(values, [total, *offered[signs != 0].tolist()], signs[signs != 0])


def _plain_sums(values: Floats, pool: Integers, unexplained: Floats, suspect: float) -> list[Relation]:
    """Totals of columns that vary less than they do."""
    suspects = np.argsort(unexplained, kind="stable")[: np.count_nonzero(unexplained < suspect)]
    if not len(suspects):
        return []
    means, sd, sums, misses = np.zeros(len(values)), np.zeros(len(pool)), list[Relation](), 0
    for place, j in enumerate(pool):
        if len(seen := values[j].compress(~np.isnan(values[j]))):
            means[j], sd[place] = seen.mean(), seen.std()
    for place in suspects:
        offered = pool[(sd > 0) & (1.2 * sd < sd[place]) & ~np.isin(pool, [found[0][0] for found in sums])]
        if len(offered) < 2:
            continue
        total = int(pool[place])
        if relation := sum_by_holes(values, total, offered) or _plain_sum(values, total, offered, means):
            sums.append(relation)
        elif (misses := misses + 1) == _MOST_MISSES:
            break
    return sums


class RelationSearch:
    """Independent relations among the candidates, each explaining one of the targets.

    A wide table has no complete rows, so each target is tested with its likeliest partners alone. What no
    tolerance changes is done once, so `values` must stay as they are.
    """

    def __init__(self, values: Floats, candidates: list[int], targets: list[int]) -> None:
        self._values, self._targets, self._pool = values, targets, np.array(candidates)
        self._seen = ~np.isnan(values)
        self._screenings: dict[bytes, tuple[Floats, float]] = {}
        self._unexplained: dict[tuple[bytes, int], float] = {}  # by pool and place in it
        self._sums: list[Relation] = []
        if len(candidates) < 2 or values.shape[1] < SPARE_ROWS + 2:
            self._targets = []
        elif _complete(thinned(values, self._pool)).shape[1] < 2 * len(candidates) + SPARE_ROWS:
            precision, suspect = self._screened(self._pool)
            sums = _plain_sums(values, self._pool, 1 / precision.diagonal(), suspect)
            self._sums = [found for found in sums if not set(targets).isdisjoint(found[0])]
            if self._sums:
                self._pool = np.setdiff1d(self._pool, [members[0] for members, _, _ in self._sums])

    def _screened(self, pool: Integers) -> tuple[Floats, float]:
        """Only the first pool's is kept: each relation that is found leaves another."""
        if (screened := self._screenings.get(pool.tobytes())) is None:
            screened = _screen(thinned(self._values, pool))
            if pool is self._pool:
                self._screenings[pool.tobytes()] = screened
        return screened

    def _members(self, pool: Integers, place: int, precision: Floats, tolerance: float) -> list[int]:
        """A target and the partners that it needs; none if its likeliest ones do not explain it."""
        key = pool.tobytes(), place
        if self._unexplained.get(key, 0.0) > tolerance:
            return []
        closeness = precision[place] ** 2 / precision.diagonal()
        closeness[place] = np.inf
        ranked = pool[np.argsort(-closeness, kind="stable")]
        sample = _leading_complete(self._values, self._seen, ranked)
        self._unexplained[key] = 1 / precision_of(sample)[0, 0] if len(sample) > 1 else 1.0
        return [] if self._unexplained[key] > tolerance else ranked[_needed(sample, tolerance)].tolist()

    def within(self, tolerance: float) -> list[Relation]:
        values, pool, relations = self._values, self._pool, list(self._sums)
        if not self._targets:
            return relations
        precision, suspect = self._screened(pool)
        for target in (target for target in self._targets if target in pool):
            place = int(np.searchsorted(pool, target))
            if precision[place, place] * suspect < 1:
                continue
            members = self._members(pool, place, precision, tolerance)
            if members and (relation := _confirm(values, members, tolerance)):
                relations.append(relation)
                pool = np.delete(pool, place)
                precision, suspect = self._screened(pool)
        return relations


def find_relations(
    values: Floats, candidates: list[int], targets: list[int], tolerance: float
) -> list[Relation]:
    return RelationSearch(values, candidates, targets).within(tolerance)
