"""The run directory: run.json, and a Parquet file in estimates/ for each finished task."""

import dataclasses
import itertools
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fastmc.core.atomic import DRAFT_PATTERN, replacing
from fastmc.engine import record as records
from fastmc.engine.lock import holding
from fastmc.engine.marks import record_with_parts
from fastmc.engine.overlaps import Found, Source, without_overlaps
from fastmc.engine.parts import Entry, Part, encode_part, read_entry, read_part
from fastmc.engine.record import Record, Request
from fastmc.engine.record_file import read_record, write_record
from fastmc.engine.rows import joined_rows, rows_of
from fastmc.engine.tasks import Task
from fastmc.errors import InputError, RunError
from fastmc.study.grid import ROW_COLUMNS, Cell, Grid, cell_key

_RECORD, _ESTIMATES = "run.json", "estimates"
_DERIVED = ("summary.csv", "report.html")
_LABELS = ("method", "term", "status")


class RunDirectory:
    """`entries` lists the finished tasks of each cell, none of which overlap.

    A writer first changes this object, and then calls `commit`, so that a refusal leaves the files as they
    were. `owner` lives as long as a temporary directory is in use.
    """

    def __init__(self, path: Path, owner: Any = None) -> None:
        self.path, self._owner = path, owner
        self.record: Record = {}
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        self._files: list[Path] = []  # all that were found, damaged and repeated ones too
        self._pending: dict[str, Source] = {}  # the parts that are not in estimates/ yet, by file name
        self._has_grown = False
        self._held: set[str] = set()  # the files that could not be replaced

    def _load(self) -> list[Path]:
        """Returns the files that are damaged."""
        # Listed before the record is read, so that it covers them even while another process writes.
        self._files = sorted((self.path / _ESTIMATES).glob("[!._]*.parquet"))
        record, parts, damaged = read_record(self.path / _RECORD), {}, []
        for file in self._files:
            entry = read_entry(file)
            if entry is not None and entry.file_name == file.name:
                parts[file] = entry
            elif entry is None and Entry.FILE_NAME.fullmatch(file.name):
                damaged.append(file)
            else:
                raise RunError(f"{file} is not one of this run's files; move it elsewhere")
        self.record = record_with_parts(record, parts)
        self._add([(entry, file) for file, entry in parts.items()])
        return damaged

    def _add(self, parts: list[Found]) -> None:
        by_cell = defaultdict(list)
        for found in parts:
            by_cell[cell_key(found[0].task.cell)].append(found)
        folder = self.path / _ESTIMATES
        for key, added in by_cell.items():
            known = [(entry, self._source(entry)) for entry in self.entries.pop(key, ())]
            for entry, _ in known:
                self._pending.pop(entry.file_name, None)
            for entry, source in without_overlaps(known + added, self._read):
                self.entries[key].append(entry)
                if not (isinstance(source, Path) and source.parent == folder):
                    self._pending[entry.file_name] = source

    @classmethod
    def open(cls, path: Path) -> "RunDirectory":
        """For reading, as it stands."""
        if not (path / _RECORD).is_file():
            raise InputError(f"{path} is not a run directory: it has no {_RECORD}")
        directory = cls(path)
        for file in directory._load():
            warnings.warn(f"{file} is damaged and left out; run the study again to restore it", stacklevel=3)
        return directory

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the directory for one run or merge, and load what it has."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the run directory {self.path}: {error.strerror}") from None
        with holding(self.path):
            if (self.path / _RECORD).exists():
                self._load()
            elif strays := [name for name in (_ESTIMATES, *_DERIVED) if (self.path / name).exists()]:
                raise RunError(f"{self.path} holds {strays[0]} but no {_RECORD}; choose another directory")
            yield

    def _all_entries(self) -> list[Entry]:
        return [entry for entries in self.entries.values() for entry in entries]

    @property
    def done(self) -> list[Task]:
        return [entry.task for entry in self._all_entries()]

    def refusal(self, reason: str) -> RunError:
        return RunError(
            f"{self.path} holds rows of a different study: {reason}. "
            "Undo the change, give a changed method a new label, or choose another directory"
        )

    def admit(self, request: Request) -> None:
        """Add a request to the record, if its study is described like that of the rows already here."""
        old, new, done = self.record, records.declared_record(request), self.done
        if done and (reasons := [*records.version_conflicts(old, new), *records.conflicts(old, new, done)]):
            raise self.refusal("; ".join(reasons))
        self.record = records.updated_record(old, new, request, done)

    def take_in(self, other: "RunDirectory") -> None:
        """Add the rows of another run of the same study."""
        ours, theirs = self.record or other.record, other.record
        reasons = [
            *records.version_conflicts(ours, theirs),
            *records.conflicts(ours, theirs, self.done),
        ] or [*records.conflicts(theirs, ours, other.done), *records.witness_conflicts(ours, theirs)]
        if reasons:
            raise RunError(f"{other.path} is not of the same study as the other runs: {'; '.join(reasons)}")
        planned = max(record["study"]["replications"] for record in (ours, theirs))
        self.record = records.united(ours, theirs)
        self.record["study"]["replications"] = planned
        parts = [(entry, other._source(entry)) for entry in other._all_entries()]
        for found in parts:
            self._read(*found)  # so that a damaged one shows before anything is written
        self._add(parts)

    def commit(self) -> None:
        """Make the files agree with this object. Whenever it is cut short, they still hold every row."""
        entries, folder = self._all_entries(), self.path / _ESTIMATES
        self.record["marked"] = all(entry.mark for entry in entries)
        for draft in (*self.path.glob(DRAFT_PATTERN), *folder.glob(DRAFT_PATTERN)):
            draft.unlink()
        write_record(self.path / _RECORD, self.record, must_last=self._owner is None)
        folder.mkdir(exist_ok=True)
        for entry in entries:
            if source := self._pending.pop(entry.file_name, None):
                self._write(entry, source if isinstance(source, bytes) else source.read_bytes())
        if self._files:
            kept = {entry.file_name for entry in entries}
            for file in (file for file in self._files if file.name not in kept):
                self._outdate()
                file.unlink()
            self._files.clear()
        self._widen_factors()

    def typed_cells(self) -> dict[str, Cell]:
        """The cells by key, with the types that their levels have in this directory."""
        return {cell_key(cell): cell for cell in Grid(self.record["study"]["grid"]).cells()}

    def _widen_factors(self) -> None:
        """When 0.5 joins a factor of whole numbers, the folder must still read as one table."""
        for key, cell in self.typed_cells().items():
            for i, entry in enumerate(entries := self.entries.get(key, [])):
                if any(type(level) is not type(entry.task.cell[factor]) for factor, level in cell.items()):
                    table = self.table(entry)
                    for factor, level in cell.items():
                        table = table.set_column(
                            table.column_names.index(factor), factor, pa.repeat(level, len(table))
                        )
                    entries[i] = dataclasses.replace(entry, task=dataclasses.replace(entry.task, cell=cell))
                    self._write(entries[i], encode_part(table, entries[i]))

    def _outdate(self) -> None:
        if not self._has_grown:
            self._has_grown = True
            self.drop_outdated()

    def _write(self, entry: Entry, content: bytes) -> None:
        self._outdate()
        with replacing(self.path / _ESTIMATES / entry.file_name) as draft:
            draft.write_bytes(content)

    def drop_outdated(self) -> None:
        """Remove the summary and the report, if the rows have changed."""
        if self._has_grown:
            for name in _DERIVED:
                try:
                    (self.path / name).unlink(missing_ok=True)
                except PermissionError:
                    self.warn_of_open_file(name)

    def warn_of_open_file(self, name: str) -> None:
        """Windows can neither remove nor replace a file that a spreadsheet has open. The rows are safe."""
        if name not in self._held:
            self._held.add(name)
            warnings.warn(
                f"{self.path / name} is open in another program or read-only, and may be out of date; "
                f"close it, and run `fastmc report` on {self.path} to write it again",
                stacklevel=2,
            )

    def store(self, part: Part) -> None:
        self._write(part.entry, part.content)
        self.entries[cell_key(part.entry.task.cell)].append(part.entry)

    def _source(self, entry: Entry) -> Source:
        name = entry.file_name
        return self._pending.get(name) or self.path / _ESTIMATES / name

    def _read(self, entry: Entry, source: Source, labels: Collection[str] = ()) -> pa.Table:
        return read_part(source, entry.task, list(self.record["study"].get("measures", ())), list(labels))

    def table(self, entry: Entry, content: bytes | None = None) -> pa.Table:
        """The rows of a part: a stored one, or one whose `content` is given."""
        return self._read(entry, content or self._source(entry))

    def rows(
        self,
        cell: Cell,
        before: int | None = None,
        methods: Collection[str] | None = None,
        columns: Collection[str] | None = None,
    ) -> pd.DataFrame:
        """A cell's rows by replication, method and term, with labels as categoricals.

        `before` keeps the earlier replications only. `methods` and `columns` keep those named.
        """
        wanted = []
        for entry in sorted(self.entries[cell_key(cell)], key=lambda entry: entry.task.start):
            task = entry.task
            own = tuple(label for label in task.methods if methods is None or label in methods)
            stop = task.stop if before is None else min(task.stop, before)
            if own and stop > task.start:
                wanted.append((entry, Task(task.cell, own, task.start, stop)))
        if not wanted:
            return pd.DataFrame(columns=list(columns or [*cell, *ROW_COLUMNS]))
        labels = [*_LABELS, *(factor for factor, level in cell.items() if isinstance(level, str))]

        def read(entry: Entry, task: Task) -> pa.Table:
            table = self._read(entry, self._source(entry), labels)
            return table if task == entry.task else rows_of(table, task)

        tasks, order = [task for _, task in wanted], list(self.record["study"]["methods"])
        return joined_rows(cell, tasks, itertools.starmap(read, wanted), order, columns)

    def cells_with_rows(self) -> list[Cell]:
        return [
            cell for cell in Grid(self.record["study"]["grid"]).cells() if self.entries.get(cell_key(cell))
        ]

    def cells(self, levels: Mapping[str, Collection[Any]] | None = None) -> Iterator[pd.DataFrame]:
        wanted = (levels or {}).items()
        return (
            self.rows(cell)
            for cell in self.cells_with_rows()
            if all(cell[name] in own for name, own in wanted)
        )

    def timings(self) -> pd.DataFrame:
        lines = []
        for cell in self.cells_with_rows():
            for label in self.record["study"]["methods"]:
                own = [entry for entry in self.entries[cell_key(cell)] if label in entry.task.methods]
                seconds = sum(entry.seconds[entry.task.methods.index(label)] for entry in own)
                if own:
                    lines.append((*cell.values(), label, sum(e.task.replications for e in own), seconds))
        return pd.DataFrame(
            lines, columns=[*self.record["study"]["grid"], "method", "replications", "seconds"]
        )

    def notes(self) -> pd.DataFrame:
        lines = []
        for cell in self.cells_with_rows():
            counts = {label: Counter[str]() for label in self.record["study"]["methods"]}
            for entry in self.entries[cell_key(cell)]:
                for label, notes in zip(entry.task.methods, entry.notes, strict=False):
                    counts[label].update(notes)
            lines += [
                (*cell.values(), label, *note)
                for label, own in counts.items()
                for note in sorted(own.items())
            ]
        return pd.DataFrame(lines, columns=[*self.record["study"]["grid"], "method", "note", "replications"])
