"""The columns that a user's rules add to a table: derived ones that it lacks, and the rows to ignore."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastmc.core.frames import describe, to_batch
from fastmc.core.options import at, by_name
from fastmc.errors import InputError
from fastmc.methods.mi.derivation import check_derived, computed
from fastmc.methods.mi.knowledge import KnowledgeOptions
from fastmc.own_data.arguments import Table, mentioned

IGNORED = ".ignore"


def with_derived(table: Table, derived: Any) -> Table:
    """A derived column that is absent or empty is computed wherever its parts are observed."""
    with at("derived"):
        texts = KnowledgeOptions.read({"derived": by_name(derived)}).derived
    new = [name for name in texts if name not in table or not table[name].count()]
    if not new:
        return table
    index = next(iter(table.values())).index
    table = table | {name: pd.Series(0.5, index, name=name) for name in new}
    with at("derived"):
        names = mentioned([*texts, *texts.values()], table)
    columns = [describe(name, table[name], used_only=True) for name in names]
    values = to_batch(table, columns).values[0]
    knowledge = KnowledgeOptions.read({"derived": texts}).knowledge(columns)
    for j, expression in (knowledge.stated or knowledge).derived.items():
        own = computed(expression, values)
        if names[j] in new:
            values[j] = np.nan
            check_derived(j, expression, columns, values)
            table[names[j]] = pd.Series(own, index, name=names[j])
        values[j] = np.where(np.isnan(values[j]), own, values[j])
    return table


def _marks(given: Any, index: pd.Index) -> np.ndarray:
    """From true and false for each row, or from the rows' labels."""
    values = pd.Series(given)
    if pd.api.types.infer_dtype(values, skipna=False) == "boolean":
        if isinstance(given, pd.Series) and not given.index.equals(index):
            raise InputError("ignore has another index than the data")
        if len(values) != len(index) or values.hasnans:
            raise InputError(f"ignore needs true or false for each of the {len(index):,} rows")
        return values.to_numpy(bool)
    if values.duplicated().any():
        raise InputError("ignore repeats a row's label; give true or false for each row, or each label once")
    if len(strays := values[~values.isin(index)]):
        raise InputError(f"ignore has {strays.tolist()[0]!r}, which is no label in the data's index")
    return np.asarray(index.isin(values))


def with_rules(table: Table, options: Mapping[str, Any]) -> tuple[Table, dict[str, Any]]:
    """The table with the added columns, and the options as a study would have them."""
    table, ignore = with_derived(table, options.get("derived")), options.get("ignore")
    if ignore is None or isinstance(ignore, str):
        return table, dict(options)
    index = next(iter(table.values())).index
    if isinstance(ignore, pd.DataFrame | Mapping) or not pd.api.types.is_list_like(ignore):
        raise InputError("ignore takes true or false for each row, the rows' labels, or a condition")
    marks = _marks(ignore if hasattr(ignore, "dtype") else list(ignore), index)
    if not marks.any():
        return table, {name: value for name, value in options.items() if name != "ignore"}
    return table | {IGNORED: pd.Series(marks, index, name=IGNORED)}, {**options, "ignore": IGNORED}
