"""The run directory: run.json, and a Parquet file in estimates/ for each finished task."""

import dataclasses
import json
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fastmc.core.atomic import DRAFT_PATTERN, replacing
from fastmc.engine.parts import Entry, Part, encode_part, read_entry
from fastmc.engine.record import FORMAT, Record, Request, updated_record
from fastmc.errors import InputError, RunError
from fastmc.study.grid import Cell, Grid, cell_key

_RECORD, _ESTIMATES, _LOCK = "run.json", "estimates", ".lock"
_DERIVED = ("summary.csv", "report.html")
_LABELS = ("method", "term", "status")


class RunDirectory:
    """`entries` lists the finished tasks of each cell. `owner` lives as long as the directory is in use."""

    def __init__(self, path: Path, owner: Any = None) -> None:
        self.path, self._owner = path, owner
        self.record: Record = {}
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        self._has_grown = False

    def _load(self) -> list[Path]:
        """Returns the files that are damaged."""
        # Listed before the record is read, so that it covers them even while another process writes.
        files = sorted((self.path / _ESTIMATES).glob("[!._]*.parquet"))
        try:
            self.record = json.loads((self.path / _RECORD).read_text("utf-8"))
            stored_format = self.record["format"]
        except (ValueError, KeyError, TypeError):
            raise RunError(
                f"{self.path / _RECORD} is damaged, or not fastmc's; restore it from a copy"
            ) from None
        if stored_format != FORMAT:
            raise RunError(
                f"{self.path} has format {stored_format}, and this fastmc reads format {FORMAT}; upgrade it"
            )
        damaged = []
        for file in files:
            entry = read_entry(file)
            if entry is not None and entry.file_name == file.name:
                self.entries[cell_key(entry.task.cell)].append(entry)
            elif entry is None and Entry.FILE_NAME.fullmatch(file.name):
                damaged.append(file)
            else:
                raise RunError(f"{file} is not one of this run's files; move it elsewhere")
        return damaged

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
    def writing(self, request: Request) -> Iterator[None]:
        """Hold the directory for one run, whose study must agree with the rows already there."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the run directory {self.path}: {error.strerror}") from None
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise RunError(
                f"another run is writing to {self.path}; wait for it, or choose another directory"
            ) from None
        try:
            self._begin(request)
            yield
        finally:
            lock.release()

    def _begin(self, request: Request) -> None:
        resuming = (self.path / _RECORD).exists()
        strays = [name for name in (_ESTIMATES, *_DERIVED) if (self.path / name).exists()]
        if strays and not resuming:
            raise RunError(f"{self.path} holds {strays[0]} but no {_RECORD}; choose another directory")
        damaged = self._load() if resuming else []
        done = [entry.task for entries in self.entries.values() for entry in entries]
        try:
            self.record = updated_record(self.record or None, request, done)
        except RunError as error:
            raise RunError(f"{self.path} holds rows of a different study: {error}") from None
        for file in (*damaged, *self.path.glob(DRAFT_PATTERN), *(self.path / _ESTIMATES).glob(DRAFT_PATTERN)):
            file.unlink()
        with replacing(self.path / _RECORD) as draft:
            draft.write_text(json.dumps(self.record, indent=2), "utf-8")
            with draft.open("r+b") as written:  # a lost part is computed again, but a lost record is not
                os.fsync(written.fileno())
        (self.path / _ESTIMATES).mkdir(exist_ok=True)
        self._cells = {cell_key(cell): cell for cell in Grid(self.record["study"]["grid"]).cells()}
        self._widen_factors()

    def typed(self, cell: Cell) -> Cell:
        """The cell with the types that its levels have in this directory."""
        return self._cells[cell_key(cell)]

    def _widen_factors(self) -> None:
        """When 0.5 joins a factor of whole numbers, the folder must still read as one table."""
        for entries in self.entries.values():
            for i, entry in enumerate(entries):
                cell = self.typed(entry.task.cell)
                if any(type(level) is not type(entry.task.cell[factor]) for factor, level in cell.items()):
                    table = self._read(entry, [])
                    for factor, level in cell.items():
                        table = table.set_column(
                            table.column_names.index(factor), factor, pa.repeat(level, len(table))
                        )
                    entries[i] = dataclasses.replace(entry, task=dataclasses.replace(entry.task, cell=cell))
                    self._write(entries[i], encode_part(table.replace_schema_metadata(), entries[i]))

    def _write(self, entry: Entry, content: bytes) -> None:
        with replacing(self.path / _ESTIMATES / entry.file_name) as draft:
            draft.write_bytes(content)

    def drop_outdated(self) -> None:
        """Remove the summary and the report, if rows have been added."""
        if self._has_grown:
            for name in _DERIVED:
                (self.path / name).unlink(missing_ok=True)

    def store(self, part: Part) -> None:
        first, self._has_grown = not self._has_grown, True
        if first:
            self.drop_outdated()
        self._write(part.entry, part.content)
        self.entries[cell_key(part.entry.task.cell)].append(part.entry)

    def _read(self, entry: Entry, labels: list[str]) -> pa.Table:
        file = self.path / _ESTIMATES / entry.file_name
        try:
            with pq.ParquetFile(file, read_dictionary=labels, page_checksum_verification=True) as parquet:
                return parquet.read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise RunError(f"{file} cannot be read ({error}); delete it and run the study again") from None

    def rows(self, cell: Cell, before: int | None = None) -> pd.DataFrame:
        """A cell's rows by replication, method and term; with `before`, only the earlier replications."""
        entries = [e for e in self.entries[cell_key(cell)] if before is None or e.task.start < before]
        labels = [*_LABELS, *(factor for factor, level in cell.items() if isinstance(level, str))]
        entries.sort(key=lambda entry: entry.task.start)
        tables = [self._read(entry, labels) for entry in entries]
        rows = pa.concat_tables(tables, promote_options="permissive").to_pandas(use_threads=False)
        methods = list(self.record["study"]["methods"])
        rank = np.array([methods.index(label) for label in rows["method"].cat.categories])
        position = rows["replication"].to_numpy() * len(methods) + rank[rows["method"].cat.codes.to_numpy()]
        if (np.diff(position) < 0).any():
            rows = rows.take(np.argsort(position, kind="stable")).reset_index(drop=True)
        return rows if before is None else rows[rows["replication"] < before]

    def _cells_with_rows(self) -> list[Cell]:
        return [
            cell for cell in Grid(self.record["study"]["grid"]).cells() if self.entries.get(cell_key(cell))
        ]

    def cells(self) -> Iterator[pd.DataFrame]:
        return map(self.rows, self._cells_with_rows())

    def timings(self) -> pd.DataFrame:
        lines = []
        for cell in self._cells_with_rows():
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
        for cell in self._cells_with_rows():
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
