"""Each part carries its own share of the record, so it can be told from a stranger wherever it is copied."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from fastmc.engine.parts import Entry, Mark
from fastmc.engine.record import Record, conflicts, covering, united, with_methods, witness_conflicts
from fastmc.engine.tasks import Task
from fastmc.errors import RunError
from fastmc.study.grid import Grid

_KEPT = ("versions", "data", "sample_truth", "imputers", "witnesses")
_KEPT_OF_STUDY = ("seed", "population", "missing", "analysis", "measures", "methods")


class Marks:
    """Gives each task of a run its mark."""

    def __init__(self, record: Record) -> None:
        self._record, self._grid = record, Grid(record["study"]["grid"])
        self._texts: dict[tuple[str, ...], str] = {}

    def __call__(self, task: Task) -> Mark:
        if task.methods not in self._texts:
            own = with_methods(self._record, task.methods)
            study = {name: own["study"][name] for name in _KEPT_OF_STUDY}
            self._texts[task.methods] = json.dumps({name: own[name] for name in _KEPT} | {"study": study})
        levels = {
            factor: self._grid.entry(factor, {task.cell[factor]: value})
            for factor, value in self._grid.values(task.cell).items()
        }
        return Mark(self._texts[task.methods], json.dumps(levels))


def _origins(parts: Mapping[Path, Entry]) -> Iterator[tuple[Record, list[Path]]]:
    """The records that the marks spell out, each with its files. Marks that cannot conflict share one."""
    by_mark = defaultdict(list)
    for file, entry in parts.items():
        if entry.mark is not None:
            by_mark[entry.mark].append(file)
    groups: dict[str, list[tuple[dict, list[Path]]]] = defaultdict(list)
    for mark, files in by_mark.items():
        levels = json.loads(mark.levels)
        group = next((group for group in groups[mark.study] if _fits(levels, group[0])), None)
        if group is None:
            groups[mark.study].append((levels, list(files)))
            continue
        group[1].extend(files)
        for factor, entry in levels.items():
            if isinstance(entry, dict):
                group[0][factor].update(entry)
            else:
                group[0][factor].extend(entry)
    for text, own in groups.items():
        for levels, files in own:
            origin = json.loads(text)
            origin["study"]["grid"] = {
                factor: entry if isinstance(entry, dict) else list(dict.fromkeys(entry))
                for factor, entry in levels.items()
            }
            yield origin, files


def _fits(cell: dict, grid: dict) -> bool:
    """Whether one cell's levels, written as a grid, can join another grid."""
    if cell.keys() != grid.keys():
        return False
    for factor, entry in cell.items():
        known = grid[factor]
        if type(entry) is not type(known) or type(next(iter(entry))) is not type(next(iter(known))):
            return False
        if isinstance(entry, dict) and any(known.get(name, value) != value for name, value in entry.items()):
            return False
    return True


def _stranger(file: Path, reason: str) -> RunError:
    return RunError(
        f"{file} is not of the study in run.json: {reason}. "
        "Move it elsewhere, or restore run.json if that was changed"
    )


def _check_unmarked(record: Record, parts: Mapping[Path, Entry]) -> None:
    """Without a mark, a part can only be held against the record's levels and methods."""
    levels, methods = Grid(record["study"]["grid"]).levels, record["study"]["methods"]
    for file, entry in parts.items():
        if record.get("marked"):
            raise _stranger(file, "an older fastmc wrote it")
        cell = entry.task.cell
        if cell.keys() != levels.keys() or any(cell[factor] not in levels[factor] for factor in cell):
            raise _stranger(file, "that has no such cell")
        if any(label not in methods for label in entry.task.methods):
            raise _stranger(file, "that has no such method")


def record_with_parts(record: Record, parts: Mapping[Path, Entry]) -> Record:
    """The record, with the levels and methods of parts that were copied in. A stranger is a RunError."""
    unmarked = {file: entry for file, entry in parts.items() if entry.mark is None}
    _check_unmarked(record, unmarked)
    stated = record["versions"]["fastmc"]
    versions = dict.fromkeys([stated] if unmarked else [], Path())
    for origin, files in _origins(parts):
        versions[origin["versions"]["fastmc"]] = files[0]
        tasks = [parts[file].task for file in files]
        if reasons := [*conflicts(origin, record, tasks)] or witness_conflicts(origin, record):
            culprits = (file for file in files if any(conflicts(origin, record, [parts[file].task])))
            raise _stranger(next(culprits, files[0]), "; ".join(reasons))
        both = united(record, origin)
        study = record["study"] | {name: both["study"][name] for name in ("grid", "methods")}
        study["grid"] = {factor: study["grid"][factor] for factor in record["study"]["grid"]}
        record = record | both | {"versions": record["versions"], "study": study}
    if len(versions) > 1:
        other = next(version for version in versions if version != stated)
        raise _stranger(versions[other], f"fastmc {other} wrote it")
    return covering(record, [entry.task for entry in parts.values()])
