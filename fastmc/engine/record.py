"""run.json: the study that a directory's rows come from, and the rules for adding to them."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import numpy as np

from fastmc.engine.tasks import Task
from fastmc.errors import RunError
from fastmc.study.grid import Cell, Grid
from fastmc.study.study import Study
from fastmc.version import __version__

FORMAT = 1
_ABSENT = "(not set)"

Record = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """The part of a study that a run is asked for."""

    study: Study
    cells: Sequence[Cell]
    methods: Sequence[str]
    target_mcse: float | None = None


def _differences(place: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        if "fingerprint" in old and "fingerprint" in new:
            if old["fingerprint"] != new["fingerprint"]:
                changed = [
                    name for name, mark in new.get("uses", {}).items() if old["uses"].get(name, mark) != mark
                ]
                which = f" ({', '.join(changed)})" if changed else ""
                yield f"{place} has other code, or uses other values{which}"
            return
        if place == "population" or any(
            isinstance(entry, Mapping) and "dist" in entry for entry in old.values()
        ):
            orders = (" ".join(name for name in columns if name != "n") for columns in (old, new))
            yield from _differences(f"the order of the {place}", *orders)  # columns are drawn in order
        for key in {**old, **new}:
            yield from _differences(f"{place}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for i, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{place}[{i}]", *pair)
    elif old != new:
        yield f"{place} was {old!r} and is now {new!r}"


def _conflicts(old: Record, new: Record, done: Sequence[Task]) -> Iterator[str]:
    """How the new study would have made the stored rows differently."""
    before, after = old["study"], new["study"]
    yield from _differences("the version of fastmc", old["versions"]["fastmc"], __version__)
    for part in ("seed", "population", "missing", "analysis", "measures"):
        yield from _differences(part, before.get(part, {}), after[part])
    for label in {label for task in done for label in task.methods} & after["methods"].keys():
        yield from _differences(f"methods.{label}", before["methods"][label], after["methods"][label])
    for file in old["data"].keys() & new["data"].keys():
        if old["data"][file] != new["data"][file]:
            yield f"the data in {file} have changed"
    if before["grid"].keys() != after["grid"].keys():
        yield f"the factors were {list(before['grid'])} and are now {list(after['grid'])}"
        return
    stored, asked = Grid(before["grid"]), Grid(after["grid"])
    for factor, levels in asked.levels.items():
        if stored.kind(factor) != asked.kind(factor):
            yield f"the levels of {factor} were {stored.kind(factor)} and are now {asked.kind(factor)}"
            continue
        for level in {task.cell[factor] for task in done} & levels.keys():
            yield from _differences(f"grid.{factor}.{level}", stored.levels[factor][level], levels[level])


def _union(declared: Mapping[Any, Any], asked: set[Any], stored: Mapping[Any, Any]) -> dict[Any, Any]:
    """What has rows or is about to, in the study's order."""
    kept = {key: value for key, value in declared.items() if key in asked or key in stored}
    if kept.keys() <= stored.keys():
        return dict(stored)
    return kept | {key: value for key, value in stored.items() if key not in kept}


def updated_record(old: Record | None, request: Request, done: Sequence[Task]) -> Record:
    """The record once `request` is added to the rows of `done`; a RunError if the two would not agree."""
    study = request.study
    sample_truth = {term: None for cell in request.cells for term in study.scenario(cell).sample_truth}
    versions = {"fastmc": __version__, "python": platform.python_version(), "numpy": np.__version__}
    new: Record = {
        "format": FORMAT,
        "versions": versions | {"numba": numba.__version__},
        "machine": platform.machine(),
        "study": study.as_data(),
        "target_mcse": request.target_mcse,
        "data": study.table_fingerprints(),
        "folder": str(Path(study.folder or ".").resolve()) if study.tables else None,
    }
    after, grid = new["study"], Grid(new["study"]["grid"])
    stored_levels: Mapping[str, Mapping[Any, Any]] = {factor: {} for factor in grid.levels}
    stored_methods = {}
    if old is not None and done:
        conflicts = list(_conflicts(old, new, done))
        if conflicts:
            raise RunError(
                f"{'; '.join(conflicts)}. Undo the change, give a changed method a new label, "
                "or choose another directory"
            )
        before, labels = old["study"], {label for task in done for label in task.methods}
        stored_methods = {label: options for label, options in before["methods"].items() if label in labels}
        stored_levels = {}
        for factor, levels in Grid(before["grid"]).levels.items():
            with_rows = {task.cell[factor] for task in done}
            stored_levels[factor] = {level: value for level, value in levels.items() if level in with_rows}
        after["replications"] = max(after["replications"], *(task.stop for task in done))
        new["data"] = old["data"] | new["data"]
        sample_truth = dict.fromkeys(old["sample_truth"]) | sample_truth
    after["methods"] = _union(after["methods"], set(request.methods), stored_methods)
    for factor, levels in grid.levels.items():
        asked = {cell[factor] for cell in request.cells}
        after["grid"][factor] = grid.entry(factor, _union(levels, asked, stored_levels[factor]))
    return new | {"sample_truth": list(sample_truth)}
