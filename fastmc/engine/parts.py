"""A finished task as a Parquet file. Its footer says which task it is, so the folder is its own index."""

import dataclasses
import hashlib
import json
import re
import sys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmc.analysis.fits import confidence_limits
from fastmc.core.functions import Failure
from fastmc.core.measure_names import FMI, TRUTH_SE, row_measures
from fastmc.engine.clock import CLOCKS
from fastmc.engine.replications import run_replications, thread_limit
from fastmc.engine.tasks import Rows, Task
from fastmc.errors import RunError
from fastmc.study.grid import ROW_COLUMNS, cell_key, in_cell
from fastmc.study.study import Study
from fastmc_kernels import STATUS_NAMES

_FOOTER_KEY, _NOTES_KEY = b"fastmc", b"fastmc notes"
_STUDY_KEY, _LEVELS_KEY, _CHECKSUM_KEY = b"fastmc study", b"fastmc levels", b"fastmc checksum"
TEXT_COLUMNS, _WHOLE_COLUMNS = ("method", "term", "status", "message"), ("replication", "n_used")
_MEASURED = ("estimate", "se", "lower", "upper")
_LONGEST_MESSAGE = 500


class Mark(NamedTuple):
    """The study that a part comes from, as JSON. Many parts share the first text, whatever their cell."""

    study: str
    levels: str


@dataclass(frozen=True)
class Entry:
    """What a part holds, and what it cost."""

    FILE_NAME = re.compile(r"[0-9a-f]{16}-\d{8}-\d{8}-[0-9a-f]{12}\.parquet")

    task: Task
    seconds: tuple[float, ...]  # of each method
    overhead: float  # the rest of the task's time
    all_errors: bool
    notes: tuple[Mapping[str, int], ...] = ()  # of each method, with the replications that have each
    mark: Mark | None = None  # fastmc 0.1 wrote none

    @property
    def file_name(self) -> str:
        task = self.task
        cell, methods = (
            hashlib.sha256(text.encode()).hexdigest() for text in (cell_key(task.cell), repr(task.methods))
        )
        return f"{cell[:16]}-{task.start:08d}-{task.stop:08d}-{methods[:12]}.parquet"


@dataclass(frozen=True)
class Part:
    entry: Entry
    content: bytes
    failure: Failure | None = None  # the first error in a user's function


def _labels(
    codes: np.ndarray, names: list[str] | tuple[str, ...], absent: np.ndarray | None = None
) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(codes.ravel(), mask=absent), pa.array(names, pa.string()))


def _table(rows: Rows) -> pa.Table:
    task, size = rows.task, rows.status.size
    replication, method, term = np.mgrid[tuple(map(slice, rows.status.shape))]
    messages: dict[str, int] = {}
    message = np.full(rows.status.shape, -1, np.int32)
    for *place, failure in reversed(rows.failures):  # so that the first of a row's failures stays
        text = failure.message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
        message[tuple(place)] = messages.setdefault(text, len(messages))
    lower, upper = confidence_limits(rows.estimate.ravel(), rows.se.ravel(), rows.df.ravel())
    own = ~np.isnan(rows.limits[0]).ravel()
    lower[own], upper[own] = rows.limits.reshape(2, -1)[:, own]
    columns = {
        "replication": task.start + replication.ravel().astype(np.int64),
        "method": _labels(method, task.methods),
        "term": _labels(term, rows.terms),
        **{name: getattr(rows, name).ravel() for name in ("estimate", "se", "df")},
        "lower": lower,
        "upper": upper,
        "truth": rows.truth.ravel(),
        "status": _labels(rows.status, STATUS_NAMES),
        "n_used": rows.n_used.ravel(),
        "missing_rate": rows.missing_rate.ravel(),
        "message": _labels(message, list(messages) or [""], absent=message.ravel() < 0),
    }
    measures = {FMI: rows.fmi} | rows.measures
    columns |= {name: measures[name].ravel() for name in row_measures(task.cell, rows.measures)}
    if rows.truth_se is not None:
        columns[TRUTH_SE] = rows.truth_se[term.ravel()]
    return pa.table({factor: pa.repeat(level, size) for factor, level in task.cell.items()} | columns)


def _checksum(footer: Mapping[bytes, bytes]) -> bytes:
    """Parquet has one for each page, but none for the footer."""
    keys = (_FOOTER_KEY, _NOTES_KEY, _STUDY_KEY, _LEVELS_KEY)
    return b"%08x" % zlib.crc32(b"\n".join(footer[key] for key in keys))


def _footer(entry: Entry) -> dict[bytes, bytes]:
    fields = dataclasses.asdict(entry)
    notes, mark = fields.pop("notes"), fields.pop("mark")
    footer = {_FOOTER_KEY: json.dumps(fields).encode(), _NOTES_KEY: json.dumps(notes).encode()}
    if mark is None:
        return footer
    footer |= {_STUDY_KEY: mark.study.encode(), _LEVELS_KEY: mark.levels.encode()}
    return footer | {_CHECKSUM_KEY: _checksum(footer)}


def encode_part(table: pa.Table, entry: Entry) -> bytes:
    pool = pa.system_memory_pool()  # Arrow's own gives its pages back between two tasks
    sink = pa.BufferOutputStream(pool)
    repetitive = [name for name in table.column_names if name not in _MEASURED]
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    # Without Arrow's own schema, labels are read back as plain text.
    with pq.ParquetWriter(
        sink, table.schema, use_dictionary=repetitive, store_schema=False, memory_pool=pool, **options
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(_footer(entry))
    return sink.getvalue().to_pybytes()


def _entry_of(footer: Mapping[bytes, bytes]) -> Entry:
    mark = None
    if footer.keys() & {_STUDY_KEY, _LEVELS_KEY, _CHECKSUM_KEY}:
        if footer[_CHECKSUM_KEY] != _checksum(footer):
            raise ValueError("the checksum differs")
        mark = Mark(sys.intern(footer[_STUDY_KEY].decode()), footer[_LEVELS_KEY].decode())
    fields, notes = json.loads(footer[_FOOTER_KEY]), json.loads(footer.get(_NOTES_KEY, "[]"))
    task = Task(**fields["task"] | {"methods": tuple(fields["task"]["methods"])})
    seconds = tuple(float(spent) for spent, _ in zip(fields["seconds"], task.methods, strict=True))
    entry = Entry(task, seconds, float(fields["overhead"]), fields["all_errors"], tuple(notes), mark)
    if not Entry.FILE_NAME.fullmatch(entry.file_name):
        raise ValueError("this is no task")
    return entry


def read_entry(path: Path) -> Entry | None:
    """None for a file that is cut short, damaged or otherwise not a part."""
    try:
        return _entry_of(pq.read_metadata(path).metadata or {})
    except (pa.ArrowException, KeyError, ValueError, TypeError, AttributeError):
        return None
    except OSError as error:
        if error.errno:  # the disk's fault, not the file's
            raise
        return None


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if isinstance(kind, pa.DictionaryType) else kind


def _is_whole(table: pa.Table, task: Task, measures: list[str]) -> bool:
    """Whether the columns and the number of rows are those written. The footer alone tells them."""
    types = dict.fromkeys([*ROW_COLUMNS, *measures], pa.float64())
    types |= dict.fromkeys(TEXT_COLUMNS, pa.string()) | dict.fromkeys(_WHOLE_COLUMNS, pa.int64())
    types |= {factor: pa.scalar(level).type for factor, level in task.cell.items()}
    found = {field.name: _value_type(field.type) for field in table.schema if field.nullable}
    return found == types and len(table) > 0 and len(table) % task.size == 0


def read_part(source: Path | bytes, task: Task, measures: list[str], labels: list[str]) -> pa.Table:
    """A part's rows, with the columns in `labels` as dictionaries."""
    readable = pa.BufferReader(source) if isinstance(source, bytes) else source
    try:
        options = {"page_checksum_verification": True, "pre_buffer": False}
        with pq.ParquetFile(readable, read_dictionary=labels, **options) as parquet:
            table = parquet.read(use_threads=False).replace_schema_metadata()
            names = row_measures(task.cell, measures)
            if table.column_names[-1:] == [TRUTH_SE] and TRUTH_SE not in (*names, *task.cell):
                names = [*names, TRUTH_SE]
            elif names != measures and table.num_columns == len(task.cell) + len(ROW_COLUMNS) + len(measures):
                # Written before rows had it.
                table = table.add_column(
                    table.num_columns - len(measures), FMI, pa.repeat(np.nan, len(table))
                )
            if len(table) == parquet.metadata.num_rows and _is_whole(table, task, names):
                return table
        problem = "its footer is damaged"
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        problem = " ".join(str(error).split())
    name = source if isinstance(source, Path) else "a part in memory"
    raise RunError(f"{name} cannot be read ({problem}); delete it and run the study again")


def compute_part(study: Study, task: Task, mark: Mark | None = None, with_truth: bool = True) -> Part:
    """What a worker does with a task. The driver has only to write the bytes."""
    scenario = study.scenario(task.cell)
    with in_cell(task.cell):
        # A large sample is drawn once, so its time must not size the later tasks.
        with thread_limit(scenario, task.methods):
            truth_se = scenario.truth_errors() if with_truth else None
        began = CLOCKS.cpu()
        rows = run_replications(scenario, study.seed, task, with_truth)
    rows.truth_se = truth_se
    table = _table(rows)
    overhead = max(CLOCKS.cpu() - began - sum(rows.seconds), 0.0)
    notes = tuple(map(dict, rows.notes)) if any(rows.notes) else ()
    entry = Entry(task, tuple(rows.seconds), overhead, rows.all_errors, notes, mark)
    return Part(entry, encode_part(table, entry), rows.failures[0][-1] if rows.failures else None)
