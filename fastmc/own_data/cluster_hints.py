"""Recognising the columns of a table that label clusters."""

import math
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from fastmc.core.frames import as_numbers, holds_numbers
from fastmc.core.text import quoted
from fastmc.methods.method import Setting
from fastmc.methods.mi.mice import Mice
from fastmc.own_data.arguments import Table
from fastmc_kernels.compiler.jit import Floats, Integers

_UNIT = (
    "cluster|school|class(room)?|teacher|site|cent(er|re)|clinic|hospital|ward|practice|doctor|therapist"
    "|village|community|household|hh|family|firm|company|team|litter|psu|study|patient|subject|participant|person"
)
_CLUSTER = re.compile(
    rf"(?i:{_UNIT}|(.*[\W_])?(id|({_UNIT})[\W_]?(id|no|nr|num|number|code|name)))|.*[a-z]I[Dd]"
)
_ROWS = 3000  # the first so many are looked at
_LEAST_NAMED, _LEAST_UNNAMED = 4, 10  # clusters
_MOST_OWN = 0.9  # the share of rows that may begin a cluster
_WITNESSES = 4
_BEYOND_CHANCE = 4.5  # standard errors


def names_clusters(series: pd.Series, clusters: pd.Series) -> bool:
    """Whether it holds labels, one for each cluster and none for two."""
    if holds_numbers(series) or not all(map(pd.api.types.is_hashable, series.iloc[:_ROWS])):
        return False
    pairs = pd.DataFrame({"label": series, "cluster": clusters}).dropna().drop_duplicates()
    return len(pairs) >= _LEAST_NAMED and pairs["label"].is_unique and pairs["cluster"].is_unique


def _labels(series: pd.Series, least: int) -> Integers | None:
    """Each row's place among the sorted labels, or -1; None for a column that plainly has not so many."""
    if isinstance(series.dtype, pd.CategoricalDtype) and len(series.dtype.categories) < least:
        return None
    if holds_numbers(series):
        values = as_numbers(series)[:_ROWS]
        if (np.floor(values) < values).any():
            return None
        return pd.factorize(values, sort=True)[0]
    return pd.factorize(series.iloc[:_ROWS].astype("string"), sort=True)[0]


def _differs_by_label(labels: Integers, ranks: Floats) -> bool:
    """Whether the labels' means differ beyond chance, and as much between neighbours, unlike ages' would."""
    is_seen = (labels >= 0) & ~np.isnan(ranks)
    labels, ranks = labels[is_seen], ranks[is_seen] - np.nanmean(ranks)
    sizes = np.bincount(labels)
    means, sizes = np.bincount(labels, ranks)[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
    between, spare = len(sizes) - 1, len(ranks) - len(sizes)
    if min(between, spare) < _LEAST_NAMED:
        return False
    explained = sizes @ means**2
    within = max(float(ranks @ ranks - explained), 1e-9) / spare
    neighbours = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    by_chance = math.exp(_BEYOND_CHANCE * math.sqrt(2 / between + 2 / spare))
    return bool(explained / between > by_chance * within and neighbours > 0.4 * explained / between)


def _witnesses(table: Table) -> dict[str, Floats]:
    """The ranks of a few numeric columns, the incomplete ones first."""
    numbers = {name: series.iloc[:_ROWS] for name, series in table.items() if holds_numbers(series)}
    names = sorted(numbers, key=lambda name: not numbers[name].hasnans)[:_WITNESSES]
    return {name: numbers[name].rank().to_numpy(float) for name in names if numbers[name].count()}


def cluster_hints(table: Table, method: Mice, setting: Setting, settled: Collection[str]) -> list[str]:
    """A note on the columns, but for the `settled` ones, whose name or whose rows' likeness suggests it."""
    if method.cluster is False or method.cluster_column(setting) is not None:
        return []
    found, witnesses = [], None
    for name, series in table.items():
        is_named = bool(_CLUSTER.fullmatch(name))
        least = _LEAST_NAMED if is_named else _LEAST_UNNAMED
        if name in settled or name in method.by or (labels := _labels(series, least)) is None:
            continue
        count = labels.max(initial=0) + 1
        if len(series) > _ROWS and is_named and count < _LEAST_NAMED:  # large clusters, one after another
            count = series.nunique()
        if not least <= count <= _MOST_OWN * (labels >= 0).sum():
            continue
        if witnesses is None:
            witnesses = _witnesses(table)
        others = (ranks for key, ranks in witnesses.items() if key != name)
        if is_named or any(_differs_by_label(labels, ranks) for ranks in others):
            found.append(name)
    if not found:
        return []
    return [
        f"{quoted(found)} seems to label clusters, but the imputations have no random effects; "
        f"if it does, give cluster={found[0]!r} (--cluster)"
    ]
