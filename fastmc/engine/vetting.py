"""Judging a study by what its code does, before a run writes anything.

A description cannot show a change in another module, a file or a library. So a little of what is stored is
computed again, by the workers that are about to add to it, and must come out the same.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fastmc.engine.directory import RunDirectory
from fastmc.engine.executor import Executor
from fastmc.engine.parts import Entry, Part, compute_part
from fastmc.engine.planning import seconds_each, with_every_level
from fastmc.engine.record import Request, has_code
from fastmc.engine.replications import has_own_code
from fastmc.engine.rows import difference
from fastmc.engine.tasks import Task
from fastmc.engine.trials import Trials, WorkerCheck, run_trials
from fastmc.engine.witnesses import DATA, Witnesses, contradictions, joined, witness_key
from fastmc.errors import FastmcError
from fastmc.study.grid import Cell, Grid, cell_key, describe_cell
from fastmc.study.study import Study

_MOST_WITNESSED = 12  # cells of each sort
_MOST_REPLICATIONS = 10  # of a method in a cell
_SECONDS = 0.25  # for more replications than one
_SECONDS_FOR_OTHER_CELLS = 2.0
_OVERHEAD_SECONDS = 0.003  # of making and comparing a part
_CAUSES = "so a module, a file or a library that it uses has changed"


def _place(cell: Cell) -> str:
    return f" in the cell {describe_cell(cell)}" if cell else ""


def _is_declared(study: Study, cell: Cell) -> bool:
    return all(level in study.factors.levels[factor] for factor, level in cell.items())


def _as_declared(study: Study, cells: Sequence[Cell]) -> list[Cell]:
    """With the types that their levels have in the study, since a function may need 40 and not 40.0."""
    declared = {factor: {level: level for level in levels} for factor, levels in study.factors.levels.items()}
    return [
        {factor: levels.get(cell[factor], cell[factor]) for factor, levels in declared.items()}
        for cell in cells
    ]


def _check_trials(
    directory: RunDirectory, request: Request, executor: Executor, stored: list[Cell]
) -> WorkerCheck:
    study = request.study
    grid, known = Grid(study.as_data()["grid"]), directory.record["witnesses"]

    def keyed(cells: Sequence[Cell]) -> dict[str, Cell]:
        return {witness_key(cell, grid.values(cell)): cell for cell in cells}

    shared = study.factors.covering_cells()
    # Built-in data can differ only by NumPy or the machine, which one cell shows.
    most = 1 if study.scenario(shared[0]).compiled else _MOST_WITNESSED
    with_rows = keyed([cell for cell in stored if _is_declared(study, cell)])
    again = [cell for key, cell in with_rows.items() if key in known.get(DATA, {})]
    witnessed = keyed([*shared[:most], *again[:most], *with_every_level(request.cells)[0][:most]])
    own = [cell for cell in request.cells if has_own_code(study.scenario(cell), request.methods)]

    trials, results = Trials(own, request.methods, witnessed), list[Witnesses]()
    executor.execute(run_trials, [trials], results.append)
    (found,) = results
    for made, key in contradictions(known, found):
        if made == DATA and key in with_rows:
            raise directory.refusal(f"the data{_place(with_rows[key])} come out differently, {_CAUSES}")
    directory.record["witnesses"] = joined(known, found)
    return WorkerCheck(trials, found)


def _earliest(entries: Sequence[Entry], label: str) -> Entry | None:
    own = [entry for entry in entries if label in entry.task.methods]
    return min(own, key=lambda entry: entry.task.start, default=None)


def _cost(directory: RunDirectory, cell: Cell, label: str) -> float:
    return seconds_each(Task(cell, (label,), 0, 1), directory.entries[cell_key(cell)]) or 0.0


def _chosen(
    directory: RunDirectory, study: Study, stored: list[Cell], growing: Sequence[Cell]
) -> Iterator[tuple[Cell, str]]:
    """Each method at every level. A user's code may tell any cell apart, so it is tried in more of them."""
    must, optional = set(map(cell_key, growing)), []
    scenarios = map(study.scenario, study.factors.covering_cells())
    own = {label for scenario in scenarios for label in study.methods if has_own_code(scenario, [label])}
    for label in study.methods:
        cells = [cell for cell in stored if _earliest(directory.entries[cell_key(cell)], label)]
        needed, others = with_every_level(cells)
        yield from ((cell, label) for cell in needed)
        if label in own:
            yield from ((cell, label) for cell in others if cell_key(cell) in must)
            optional += [(cell, label) for cell in others if cell_key(cell) not in must]
    left = _SECONDS_FOR_OTHER_CELLS
    for cell, label in optional:
        left -= _cost(directory, cell, label) + _OVERHEAD_SECONDS
        if left > 0:
            yield cell, label


def _samples(directory: RunDirectory, chosen: list[tuple[Cell, str]]) -> list[Task]:
    """The first replications of each; methods that share a stored part share a task."""
    seconds = sum(_cost(directory, cell, label) for cell, label in chosen)
    count = min(max(int(_SECONDS / max(seconds, 1e-9)), 1), _MOST_REPLICATIONS)
    groups: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    cells = {cell_key(cell): cell for cell, _ in chosen}
    for cell, label in chosen:
        entry = _earliest(directory.entries[cell_key(cell)], label)
        assert entry is not None
        start = entry.task.start
        groups[cell_key(cell), start, min(entry.task.stop, start + count)].append(label)
    return [Task(cells[key], tuple(labels), start, stop) for (key, start, stop), labels in groups.items()]


def _recompute(
    study: Study, task: Task, dropped: Mapping[str, Mapping[Any, Any]], with_truth: bool
) -> Part | None:
    """`dropped` has the stored levels that the study no longer lists. None if it cannot run at them."""
    if _is_declared(study, task.cell):
        return compute_part(study, task, with_truth=with_truth)
    grid = {}
    for factor, level in task.cell.items():
        levels = {**dropped[factor], **study.factors.levels[factor]}
        if level not in levels:
            return None
        grid[factor] = study.factors.entry(factor, {level: levels[level]})
    try:
        return compute_part(study.replace(grid=grid), task, with_truth=with_truth)
    except FastmcError:
        return None


def _check_rows(
    directory: RunDirectory, study: Study, executor: Executor, tasks: list[Task], with_truth: bool
) -> None:
    dropped = {
        factor: {
            level: value
            for level, value in levels.items()
            if level not in study.factors.levels[factor] and not has_code(value)
        }
        for factor, levels in Grid(directory.record["study"]["grid"]).levels.items()
    }

    def judge(part: Part | None) -> None:
        if part is None:
            return
        task, now = part.entry.task, directory.table(part.entry, part.content)
        if not with_truth:
            now = now.drop_columns("truth")
        for label in task.methods:
            entry = _earliest(directory.entries[cell_key(task.cell)], label)
            assert entry is not None
            own = Task(task.cell, (label,), task.start, task.stop)
            if problem := difference(directory.table(entry), now, own):
                raise directory.refusal(f"{problem}{_place(task.cell)}, {_CAUSES}")

    executor.execute(functools.partial(_recompute, dropped=dropped, with_truth=with_truth), tasks, judge)


def vet(
    directory: RunDirectory, request: Request, executor: Executor, growing: Sequence[Cell]
) -> WorkerCheck:
    """Refuse code that the seed does not determine, or that no longer makes the stored rows.

    `growing` are the cells that are about to get rows. The record gains the witnesses, and
    the result holds other workers to them.
    """
    study = request.study
    stored = _as_declared(study, directory.cells_with_rows())
    check = _check_trials(directory, request, executor, stored)
    if stored:
        tasks = _samples(directory, list(_chosen(directory, study, stored, growing)))
        # A large-sample truth takes long, and without new rows it cannot be mixed with another.
        _check_rows(directory, study, executor, tasks, with_truth=bool(growing))
    return check
