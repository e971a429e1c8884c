"""Parts from several runs of a study may hold the same replications. Each must count once."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from fastmc.engine.parts import Entry, encode_part
from fastmc.engine.rows import difference, rows_of
from fastmc.engine.tasks import Task
from fastmc.errors import RunError

Source = Path | bytes
Found = tuple[Entry, Source]
Reader = Callable[[Entry, Source], pa.Table]


def _trimmed(entry: Entry, table: pa.Table, task: Task) -> Found:
    """Times and notes are kept for a part as a whole, so they shrink in proportion."""
    share = task.replications / entry.task.replications
    kept = [entry.task.methods.index(label) for label in task.methods]
    notes = [entry.notes[i] for i in kept] if entry.notes else []
    smaller = dataclasses.replace(
        entry,
        task=task,
        seconds=tuple(entry.seconds[i] * share for i in kept),
        overhead=entry.overhead * share,
        notes=tuple({note: max(round(count * share), 1) for note, count in own.items()} for own in notes),
    )
    return smaller, encode_part(rows_of(table, task), smaller)


def _require_agreement(earlier: Found, later: Found, label: str, read: Reader) -> None:
    task = later[0].task
    shared = Task(task.cell, (label,), task.start, min(task.stop, earlier[0].task.stop))
    if problem := difference(read(*earlier), read(*later), shared):
        first, second = (
            source if isinstance(source, Path) else entry.file_name for entry, source in (earlier, later)
        )
        raise RunError(f"{first} and {second} disagree, so they are not of one study: {problem}")


def without_overlaps(parts: Sequence[Found], read: Reader) -> Iterator[Found]:
    """One cell's parts, cut down to what no earlier one has. A RunError if shared rows disagree."""
    furthest: dict[str, Found] = {}
    for found in sorted(parts, key=lambda found: (found[0].task.start, -found[0].task.size)):
        entry, task = found[0], found[0].task
        new_from = defaultdict(list)
        for label in task.methods:
            reached = furthest[label][0].task.stop if label in furthest else 0
            if reached > task.start:
                _require_agreement(furthest[label], found, label, read)
            if reached < task.stop:
                new_from[max(reached, task.start)].append(label)
                furthest[label] = found
        for start, labels in new_from.items():
            rest = Task(task.cell, tuple(labels), start, task.stop)
            yield found if rest == task else _trimmed(entry, read(*found), rest)
