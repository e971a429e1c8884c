"""Parts' tables: selecting, comparing and joining their rows."""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.core.measure_names import FMI, TRUTH_SE
from fastmc.engine.agreement import disagreements
from fastmc.engine.parts import TEXT_COLUMNS
from fastmc.engine.tasks import Task
from fastmc.errors import RunError
from fastmc.study.grid import Cell, Level, describe_cell


def rows_of(table: pa.Table, task: Task) -> pa.Table:
    """Those of a part's rows that a task would make."""
    replication = table["replication"]
    in_span = pc.and_(pc.greater_equal(replication, task.start), pc.less(replication, task.stop))
    return table.filter(pc.and_(in_span, pc.is_in(table["method"], pa.array(task.methods))))


def difference(first: pa.Table, second: pa.Table, task: Task) -> str | None:
    """How two parts differ beyond rounding in the rows of `task` and the second's columns, if they do."""
    # Older parts lack the last two, which cannot change unless se, df or truth does.
    names = [name for name in second.column_names if name not in (*task.cell, "message", FMI, TRUTH_SE)]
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


def _places(tasks: Sequence[Task], methods: Sequence[str]) -> Iterator[np.ndarray]:
    """Where each task's fits go among those of all, which are by replication and then by method."""
    present = np.zeros((max(task.stop for task in tasks), len(methods)), bool)
    blocks = [(slice(task.start, task.stop), list(map(methods.index, task.methods))) for task in tasks]
    for block in blocks:
        present[block] = True
    place = present.cumsum().reshape(present.shape)
    return (place[block].ravel() - 1 for block in blocks)


def _rows_at(places: np.ndarray, terms: int) -> slice | np.ndarray:
    """The rows of these fits; a slice, which is far quicker, if they follow one another."""
    if (np.diff(places) == 1).all():
        return slice(places[0] * terms, (places[-1] + 1) * terms)
    return (places[:, None] * terms + np.arange(terms)).ravel()


def _codes(column: pa.ChunkedArray, known: dict[str, int]) -> np.ndarray:
    """Positions among the `known` labels, which it extends; -1 for no label."""
    if column.null_count == len(column):
        return np.array(-1)
    labels = column.combine_chunks().dictionary_encode()
    positions = [known.setdefault(label, len(known)) for label in labels.dictionary.to_pylist()]
    indices = labels.indices.fill_null(len(positions)) if labels.null_count else labels.indices
    return np.array([*positions, -1], np.int32).take(indices.to_numpy())


def joined_rows(
    cell: Cell,
    tasks: Sequence[Task],
    tables: Iterable[pa.Table],
    methods: Sequence[str],
    columns: Collection[str] | None,
) -> pd.DataFrame:
    """One frame of a cell's tasks, by replication, method and term.

    Each task's table is copied straight to its place, so only one need be in memory beside the result.
    """
    fits = sum(task.size for task in tasks)
    arrays: dict[str, np.ndarray] = {}
    labels: dict[str, dict[str, int]] = {name: {} for name in TEXT_COLUMNS}
    terms = 0
    for task, table, places in zip(tasks, tables, _places(tasks, methods), strict=True):
        terms = terms or len(table) // task.size
        if len(table) != terms * task.size:
            raise RunError(f"the parts of the cell {describe_cell(cell)} differ in their terms")
        rows = _rows_at(places, terms)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name not in cell and (columns is None or name in columns):
                values = _codes(column, labels[name]) if name in labels else column.to_numpy()
                if name not in arrays:
                    arrays[name] = np.empty(fits * terms, np.int32 if name in labels else values.dtype)
                arrays[name][rows] = values
    frame = {
        factor: _repeated(level, fits * terms)
        for factor, level in cell.items()
        if columns is None or factor in columns
    }
    for name in list(arrays):
        values = arrays.pop(name)
        frame[name] = _labelled(name, values, list(labels[name])) if name in labels else values
    return pd.DataFrame(frame, copy=False)


@functools.lru_cache(maxsize=256)
def _categories(*labels: str) -> pd.CategoricalDtype:
    """Most cells have the same ones, and making them takes longer than filling a column."""
    return pd.CategoricalDtype(pd.Index(pd.array(labels, "str")))


def _repeated(level: Level, count: int) -> Any:
    if isinstance(level, str):
        return pd.Categorical.from_codes(np.zeros(count, np.int8), dtype=_categories(level), validate=False)
    return np.full(count, level)


def _labelled(name: str, codes: np.ndarray, labels: list[str]) -> Any:
    if name == "message":  # free text, which is no category
        return pd.array(labels, "str").take(codes, allow_fill=True)
    return pd.Categorical.from_codes(codes, dtype=_categories(*labels), validate=False)
