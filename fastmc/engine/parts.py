"""A finished task as a Parquet file. Its footer says which task it is, so the folder is its own index."""

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmc.analysis.fits import confidence_limits
from fastmc.core.functions import Failure
from fastmc.engine.clock import CLOCKS
from fastmc.engine.replications import Rows, Task, run_replications
from fastmc.study.grid import cell_key, in_cell
from fastmc.study.study import Study
from fastmc_kernels import STATUS_NAMES

_FOOTER_KEY = b"fastmc"
_MEASURED = ("estimate", "se", "lower", "upper")
_LONGEST_MESSAGE = 500


@dataclass(frozen=True)
class Entry:
    """What a part holds, and what it cost."""

    FILE_NAME = re.compile(r"[0-9a-f]{16}-\d{8}-\d{8}-[0-9a-f]{12}\.parquet")

    task: Task
    seconds: tuple[float, ...]  # of each method
    overhead: float  # the rest of the task's time
    all_errors: bool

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
    for place, failure in rows.failures.items():
        text = failure.message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
        message[place] = messages.setdefault(text, len(messages))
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
    return pa.table({factor: pa.repeat(level, size) for factor, level in task.cell.items()} | columns)


def encode_part(table: pa.Table, entry: Entry) -> bytes:
    sink, repetitive = pa.BufferOutputStream(), [name for name in table.column_names if name not in _MEASURED]
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    # Without Arrow's own schema, labels are read back as plain text.
    with pq.ParquetWriter(
        sink, table.schema, use_dictionary=repetitive, store_schema=False, **options
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_FOOTER_KEY: json.dumps(dataclasses.asdict(entry))})
    return sink.getvalue().to_pybytes()


def read_entry(path: Path) -> Entry | None:
    """None for a file that is cut short or otherwise not a part."""
    try:
        fields = json.loads((pq.read_metadata(path).metadata or {})[_FOOTER_KEY])
    except (pa.ArrowException, KeyError):
        return None
    except OSError as error:
        if error.errno:  # the disk's fault, not the file's
            raise
        return None
    task = Task(**fields.pop("task"))
    return Entry(
        dataclasses.replace(task, methods=tuple(task.methods)), tuple(fields.pop("seconds")), **fields
    )


def compute_part(study: Study, task: Task) -> Part:
    """What a worker does with a task. The driver has only to write the bytes."""
    began = CLOCKS.cpu()
    scenario = study.scenario(task.cell)
    with in_cell(task.cell):
        rows = run_replications(scenario, study.seed, task)
    table = _table(rows)
    overhead = max(CLOCKS.cpu() - began - sum(rows.seconds), 0.0)
    entry = Entry(task, tuple(rows.seconds), overhead, len(rows.failures) == task.size)
    return Part(entry, encode_part(table, entry), next(iter(rows.failures.values()), None))
