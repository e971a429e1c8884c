"""Making values missing in a user's table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.frames import describe, encode
from fastmc.core.options import at, by_name
from fastmc.errors import InputError
from fastmc.missingness.mechanisms import Cellwise, Layout, Mechanism, Patterns
from fastmc.own_data.arguments import known, mentioned, read_frame, read_seed


def _with_holes(series: pd.Series, holes: np.ndarray) -> pd.Series:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biu":
        series = series.convert_dtypes()
    return series.mask(holes)


def ampute(
    data: pd.DataFrame,
    columns: Any = None,
    prop: float = 0.5,
    weights: Mapping[Any, float] | None = None,
    shape: str = "right",
    scale: str = "sd",
    seed: int | None = None,
    *,
    patterns: Sequence[Mapping[str, Any]] | None = None,
    cellwise: bool = False,
) -> pd.DataFrame:
    """A copy of the data in which `columns` are missing together, in a share `prop` of the rows.

    weights: log-odds of being missing, by column or expression. Without any, rows are chosen at random.
    shape: right, left, mid or tail; where on the weighted score values go missing.
    scale: sd (weights per SD), raw (per unit) or score (the score is standardised).
    patterns: instead of `columns` and `weights`, dicts of columns, weights, frequency and shape.
    cellwise: each value of `columns`, by default all, goes missing by itself with the probability `prop`.
    """
    table = read_frame(data)
    if cellwise:
        if weights or patterns is not None:
            raise InputError(
                "cellwise removes values completely at random, so it takes no weights or patterns"
            )
        names = list(dict.fromkeys(table if columns is None else known(columns, table)))
        return _apply(Cellwise.read({"columns": names, "prop": prop}), data, table, names, [], seed)
    if (patterns is None) == (columns is None) or (patterns is not None and weights):
        raise InputError("give either columns, with any weights, or patterns")
    if patterns is None:
        patterns = [{"columns": columns, "weights": weights}]
    entries = []
    for pattern in patterns:
        with at("a pattern"):
            entry = {"shape": shape} | by_name(pattern)
        with at("weights"):
            given = by_name(entry.get("weights"))
        if isinstance(entry.get("columns"), Mapping):
            raise InputError("columns must be a list of names, not a dict; for several shares, use patterns")
        mentioned(given, table)
        entry["weights"] = {text: weight for text, weight in given.items() if weight != 0}
        entries.append(entry | ({"columns": known(entry["columns"], table)} if "columns" in entry else {}))
    mechanism = Patterns.read({"patterns": entries, "prop": prop, "scale": scale})
    drivers = mentioned([text for pattern in mechanism.patterns for text in pattern.weights], table)
    names = list(dict.fromkeys([*drivers, *(n for pattern in mechanism.patterns for n in pattern.columns)]))
    return _apply(mechanism, data, table, names, drivers, seed)


def _apply(
    mechanism: Mechanism,
    data: pd.DataFrame,
    table: Mapping[str, pd.Series],
    names: list[str],
    drivers: Sequence[str],
    seed: int | None,
) -> pd.DataFrame:
    """`names` are the columns involved, with the `drivers` first."""
    described = [
        describe(name, table[name], used_only=True) if name in drivers else Column(name) for name in names
    ]
    batch = Batch.complete(described, np.zeros((1, len(names), len(data))))
    for j, name in enumerate(drivers):
        if table[name].hasnans:
            raise InputError(f"column {name!r} has a weight, so it must have no missing values")
        batch.values[0, j] = encode(table[name], described[j])
    remover = mechanism.bind(Layout(described))
    # Not default_rng(seed): data simulated from the same seed would then decide their own holes.
    remover.apply(np.random.Generator(np.random.SFC64([2**32 - 1, read_seed(seed)])), batch)
    holes = data.copy()
    for j in remover.targets:
        holes.isetitem(list(table).index(names[j]), _with_holes(table[names[j]], ~batch.observed[0, j]))
    return holes
