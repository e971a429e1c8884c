"""Reading and writing run.json."""

import json
import os
from pathlib import Path
from typing import Any

from fastmc.core.atomic import replacing
from fastmc.engine.record import FORMAT, Record
from fastmc.errors import RunError
from fastmc.study.grid import Grid

# A form is a type, a list of one form, or a table of forms. In a table, `str` stands for every key, and a
# question mark for a key that may be absent.
_FORM = {
    "versions": {"fastmc": str},
    "study": {
        "name": str,
        "description": str,
        "seed": int,
        "replications": int,
        "grid": dict,
        "population": dict | str,
        "missing": list,
        "analysis": [dict | str],
        "methods": {str: dict | str},
        "measures?": {str: dict | str},
    },
    "target_mcse": dict | int | float | None,
    "data": {str: str},
    "folder": str | None,
    "sample_truth": [str],
    "functions?": {str: {"doc": str, "takes?": [str]}},
    "marked?": bool,
    "imputers?": {str: {str: [str]}},
    "order?": {"methods": [str], "grid": {str: [str | int | float]}},
    "witnesses?": {str: {str: [[float]]}},
}


def _check(value: Any, form: Any, place: str) -> None:
    if not isinstance(value, type(form) if isinstance(form, dict | list) else form):
        raise ValueError(f"{place or 'it'} cannot be {value!r:.40}")
    if isinstance(form, list):
        for item in value:
            _check(item, form[0], f"an entry of {place}")
    elif isinstance(form, dict):
        forms = dict.fromkeys(value, form[str]) if str in form else form
        for key, inner in forms.items():
            name = key if str in form else key.removesuffix("?")
            within = f"{place}.{name}".removeprefix(".")
            if name in value:
                _check(value[name], inner, within)
            elif name == key:
                raise ValueError(f"it lacks {within}")


def read_record(file: Path) -> Record:
    """The record in a file; a RunError of one line if it is damaged in any way that its form shows."""
    try:
        record = json.loads(file.read_text("utf-8"))
        _check(record, {"format": int}, "")
        if record["format"] != FORMAT:
            raise RunError(
                f"{file.parent} has format {record['format']}, and this fastmc reads format {FORMAT}; "
                "upgrade it"
            )
        _check(record, _FORM, "")
        Grid(record["study"]["grid"])
        if not record["study"]["methods"] or record["study"]["replications"] < 1:
            raise ValueError("it has no methods or no replications")
    except (ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise RunError(f"{file} is damaged, or not fastmc's ({problem}); restore it from a copy") from None
    return record


def write_record(file: Path, record: Record, must_last: bool) -> None:
    with replacing(file) as draft:
        draft.write_text(json.dumps(record, indent=2), "utf-8")
        if must_last:  # a lost part is computed again, but a lost record is not
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
