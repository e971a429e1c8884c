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
from fastmc.missingness.mechanisms import Patterns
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
) -> pd.DataFrame:
    """A copy of the data in which `columns` are missing together, in a share `prop` of the rows.

    weights: log-odds of being missing, by column or expression. Without any, rows are chosen at random.
    shape: right, left, mid or tail; where on the weighted score values go missing.
    scale: sd (weights per SD), raw (per unit) or score (the score is standardised).
    patterns: instead of `columns` and `weights`, dicts of columns, weights, frequency and shape.
    """
    table = read_frame(data)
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
    described = [
        describe(name, table[name], used_only=True) if name in drivers else Column(name) for name in names
    ]
    batch = Batch.complete(described, np.zeros((1, len(names), len(data))))
    for j, name in enumerate(drivers):
        if table[name].hasnans:
            raise InputError(f"column {name!r} has a weight, so it must have no missing values")
        batch.values[0, j] = encode(table[name], described[j])
    remover = mechanism.bind(described, frozenset())
    # Not default_rng(seed): data simulated from the same seed would then decide their own holes.
    remover.apply(np.random.Generator(np.random.SFC64([2**32 - 1, read_seed(seed)])), batch)
    holes = data.copy()
    for j in remover.targets:
        holes.isetitem(list(table).index(names[j]), _with_holes(table[names[j]], ~batch.observed[0, j]))
    return holes
