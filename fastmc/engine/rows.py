"""Parts' tables: selecting, comparing and joining their rows."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.engine.agreement import disagreements
from fastmc.engine.tasks import Task


def rows_of(table: pa.Table, task: Task) -> pa.Table:
    """Those of a part's rows that a task would make."""
    replication = table["replication"]
    in_span = pc.and_(pc.greater_equal(replication, task.start), pc.less(replication, task.stop))
    return table.filter(pc.and_(in_span, pc.is_in(table["method"], pa.array(task.methods))))


def difference(first: pa.Table, second: pa.Table, task: Task) -> str | None:
    """How two parts differ beyond rounding in the rows of `task`, if they do."""
    names = [name for name in first.column_names if name not in task.cell and name != "message"]
    for label in task.methods:
        own = Task(task.cell, (label,), task.start, task.stop)
        then, now = (
            {name: rows[name].to_numpy() for name in names}
            for rows in (rows_of(first, own), rows_of(second, own))
        )
        if len(then["term"]) != len(now["term"]):
            return f"{label} has other terms"
        for name, row in disagreements(then, now):
            place = f"{label}, {then['term'][row]}, replication {then['replication'][row]}"
            return f"the {name} of {place} was {then[name][row]} and is now {now[name][row]}"
    return None


def _order(table: pa.Table, methods: Sequence[str]) -> np.ndarray | None:
    """What sorts the rows by replication and method, or None if they are so already."""
    position = table["replication"].to_numpy() * len(methods)
    position += pc.index_in(table["method"], pa.array(methods)).to_numpy()
    return np.argsort(position, kind="stable") if (position[1:] < position[:-1]).any() else None


def joined_rows(
    tables: list[pa.Table], methods: Sequence[str], columns: Collection[str] | None
) -> pd.DataFrame:
    """One frame by replication, method and term. It empties `tables`, to free each column once copied."""
    table = pa.concat_tables(tables, promote_options="permissive")
    tables.clear()
    order = _order(table, methods)
    left = {name: table[name] for name in table.column_names if columns is None or name in columns}
    del table
    frame = {}
    for name in list(left):
        column = left.pop(name)
        frame[name] = (column if order is None else column.take(order)).to_pandas(use_threads=False)
    return pd.DataFrame(frame, copy=False)
