"""What clustered data say of their imputation model: each column's level, and how much the clusters bear."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.text import quoted
from fastmc.methods.mi.auxiliary import choose_auxiliary, width
from fastmc.methods.mi.clusters import Clusters
from fastmc_kernels.compiler.jit import Flags, Floats, Indices

_VARYING = 3.0  # standard errors
_LEAST_SLOPES, _MOST_TRIED = 5, 8  # clusters with a slope; columns whose slopes are tested
_SPARE_CLUSTERS, _LEAST_CLUSTERS = 3, 12
_HARMLESS_SKEWNESS = 0.3  # and twice that of kurtosis
_CLEAR = 1.5  # SDs from zero to the nearest value
_MOST_AT_ENDS = 4
_CLUSTERS_PER_COEFFICIENT, _LEAST_ROOM = 5, 3


class Levels(NamedTuple):
    """Of one data set, by the columns' positions."""

    cluster_level: frozenset[int]  # constant within clusters
    shows_relations: bool  # whether there are too many clusters for those to determine one another by chance
    skewed: frozenset[int]  # of the other incomplete numbers
    normal: frozenset[int]  # of all incomplete numbers
    slopes: tuple[tuple[int, int], ...]  # incomplete numbers, each with a column whose slope on it varies
    room: int  # how many coefficients between clusters the data bear
    # The incomplete columns with more helpers than that, each with those whose means tell more than chance.
    chosen: tuple[tuple[int, frozenset[int]], ...]

    def spares(self, columns: frozenset[int]) -> bool:
        """Whether none of these columns was shrunk or left out in the model of another."""
        return all(columns <= own or j not in columns for j, own in self.chosen)

    def notes(self, cluster: Column, columns: Sequence[Column], incomplete: frozenset[int]) -> Iterator[str]:
        yield f"two-level imputation, with a random intercept for each {cluster.name!r}"
        for j, c in self.slopes:
            yield f"{columns[j].name!r} has a random slope of {columns[c].name!r}, as its slopes vary"
        if names := [columns[j].name for j in sorted(self.cluster_level & incomplete)]:
            yield f"constant within clusters, so imputed once for each: {quoted(names, len(names))}"
        if names := [columns[j].name for j, _ in self.chosen if j in self.cluster_level]:
            yield (
                f"the clusters cannot bear all predictors of {quoted(names)}, "
                "so only those that tell more than chance helped"
            )


def _departures(values: Floats) -> tuple[bool, bool]:
    """Whether their skewness, and whether their kurtosis, is beyond both chance and harm."""
    if len(values) < 3 or not (spread := np.ptp(values)):
        return False, True
    scores = (values - values.mean()) / spread
    squares, error = scores * scores, math.sqrt(6 / len(values))
    skewness = squares @ scores / len(values) / squares.mean() ** 1.5
    kurtosis = squares @ squares / len(values) / squares.mean() ** 2 - 3
    least = max(_HARMLESS_SKEWNESS, 2 * error)
    return bool(abs(skewness) > least), bool(abs(kurtosis) > 2 * least)


def _has_open_ends(values: Floats) -> bool:
    """Whether they are fractions, with no pile at either end, and none that zero may have stopped."""
    low, high = values.min(), values.max()
    piled = np.count_nonzero((values == low) | (values == high))
    is_clear_of_zero = low < 0 < high or min(abs(low), abs(high)) > _CLEAR * values.std()
    return bool((values % 1).any() and piled <= _MOST_AT_ENDS and is_clear_of_zero)


def _shapes(numbers: Mapping[int, Floats]) -> tuple[frozenset[int], frozenset[int]]:
    """The columns whose observed values are skewed, and those that look normal."""
    departures = {j: _departures(values) for j, values in numbers.items()}
    normal = (j for j, values in numbers.items() if not any(departures[j]) and _has_open_ends(values))
    return frozenset(j for j in numbers if departures[j][0]), frozenset(normal)


def _means(batch: Batch, used: Iterable[int], of: Indices) -> tuple[Batch, list[int]]:
    """A row for each cluster, with the observed means of numbers and dummies; and the column of each."""
    means, owners, count = [], [], int(of.max()) + 1
    for j in used:
        values, seen, levels = batch.values[0, j], batch.observed[0, j], batch.columns[j].levels
        cases = np.bincount(of[seen], minlength=count)
        for row in [values[seen] == level for level in range(1, levels)] or [values[seen]]:
            means.append(np.bincount(of[seen], row, count) / np.where(cases, cases, np.nan))
            owners.append(j)
    values = np.array(means)[None]
    return Batch(tuple(Column(str(j)) for j in owners), values, ~np.isnan(values)), owners


def _telling(means: Batch, owners: list[int], own: frozenset[int]) -> frozenset[int]:
    taken = [row for row, j in enumerate(owners) if j in own]
    others = [row for row, j in enumerate(owners) if j not in own]
    return own.union(owners[row] for row in (choose_auxiliary(means, others, taken) if others else ()))


def _choose_helpers(
    batch: Batch, of: Indices, helpers: list[int], own: frozenset[int], incomplete: Iterable[int], room: int
) -> Iterator[tuple[int, frozenset[int]]]:
    """A factor with more levels than there is room for, such as a district, takes none of that room."""
    widths = {j: size for j in helpers if (size := width(batch.columns[j])) <= room}
    means = functools.cache(lambda: _means(batch, sorted(own.union(widths, incomplete)), of))
    for j in incomplete:
        if sum(widths.values()) - widths.get(j, 0) > room:
            yield j, _telling(*means(), own | {j})
        elif set(helpers) - widths.keys() - {j}:
            yield j, own.union(widths)


def _slope_variation(y: Floats, x: Floats, of: Indices) -> float:
    """By how many standard errors the clusters' slopes of y on x vary more than chance would make them."""
    sizes = np.bincount(of).clip(1)
    x, y = (values - (np.bincount(of, values) / sizes)[of] for values in (x, y))
    squares, products = np.bincount(of, x * x), np.bincount(of, x * y)
    has_slope = squares > 1e-12 * squares.max()
    slopes = np.count_nonzero(has_slope)
    spare = len(y) - np.count_nonzero(np.bincount(of)) - slopes
    if min(slopes, spare) < _LEAST_SLOPES:
        return 0.0
    apart = float(np.sum(products[has_slope] ** 2 / squares[has_slope]))
    between, within = apart - products.sum() ** 2 / squares.sum(), y @ y - apart
    if min(between, within) <= 1e-12 * (y @ y):
        return 0.0
    return math.log(between / (slopes - 1) / (within / spare)) / math.sqrt(2 / (slopes - 1) + 2 / spare)


def _find_slopes(
    batch: Batch, of: Indices, numbers: Iterable[int], among: list[int]
) -> Iterator[tuple[int, int]]:
    """For each number that has one, the complete column whose slope on it varies most clearly."""
    for j in numbers if among else ():
        values, seen = batch.values[0], batch.observed[0, j]
        score, c = max((_slope_variation(values[j, seen], values[c, seen], of[seen]), c) for c in among)
        if score > _VARYING:
            yield j, c


def find_levels(batch: Batch, clusters: Clusters, used: Sequence[int], own: frozenset[int]) -> Levels | None:
    """Of one replication, whose `own` columns are the analyses'. None for one cluster, or clusters of one."""
    of, values, observed = clusters.of, batch.values[0], batch.observed[0]
    count, columns = int(of.max()) + 1, batch.columns
    if count in (1, len(of)):
        return None

    def clusters_with(rows: Flags) -> int:
        return int(np.count_nonzero(np.bincount(of[rows])))

    cluster_level = clusters.cluster_level.intersection(used)
    incomplete = [j for j in used if not observed[j].all()]
    fewest = min((clusters_with(observed[j]) for j in incomplete), default=count)
    room = max(fewest // _CLUSTERS_PER_COEFFICIENT, _LEAST_ROOM)
    numbers = {j: values[j, observed[j]] for j in incomplete if not columns[j].levels}
    for j in cluster_level.intersection(numbers):
        numbers[j] = numbers[j][np.unique(of[observed[j]], return_index=True)[1]]
    skewed, normal = _shapes(numbers)
    complete = [j for j in used if j not in cluster_level and j not in incomplete and columns[j].levels <= 2]
    complete = sorted(complete, key=lambda j: j not in own)[:_MOST_TRIED]
    needed = max(len(cluster_level) + _SPARE_CLUSTERS, _LEAST_CLUSTERS)
    return Levels(
        cluster_level,
        clusters_with(batch.complete_rows(cluster_level)[0]) >= needed,
        skewed - cluster_level,
        normal,
        tuple(_find_slopes(batch, of, sorted(numbers.keys() - cluster_level), complete)),
        room,
        tuple(_choose_helpers(batch, of, [j for j in used if j not in own], own, incomplete, room)),
    )
