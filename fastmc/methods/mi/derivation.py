"""A derived column that is observed where a part is missing, so that the part must be solved for."""

from collections.abc import Sequence

import numpy as np

from fastmc.core.columns import Column
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression, variable
from fastmc.formulas.rewriting import substitute
from fastmc.methods.mi.knowledge import UNBOUNDED, Knowledge
from fastmc_kernels.compiler.jit import Flags, Floats, Generator

_EXACT = 1e-6  # of a value's size, which single precision keeps
_MOST_DECIMALS = 6
_CURVATURE = 1.1  # rounding down may move a result a little more than rounding up
_GRID, _HALVINGS, _NEWTON_STEPS = 33, 60, 100
_MOST_STEPS = 1000  # of a scale of whole numbers
_REACH = 3.0  # ranges of the observed values, past each end


def _rounding(values: Floats) -> float:
    """Half of the last decimal that any value has."""
    values = values[~np.isnan(values)]
    for decimals in range(_MOST_DECIMALS + 1):
        if np.allclose(values.round(decimals), values, rtol=1e-7, atol=0):
            return 0.5 * 10.0**-decimals
    return 0.0


def computed(expression: Expression, values: Floats) -> Floats:
    """In one data set (columns, rows), which has NaN for its holes; NaN where it reads one."""
    is_missing = np.isnan(values[sorted(expression.inputs)]).any(axis=0)
    return np.where(is_missing, np.nan, Design([expression])(values[None])[0, 0])


def check_derived(j: int, expression: Expression, columns: Sequence[Column], values: Floats) -> None:
    """Refuse values that miss the rule by more than their rounding, and that of their parts, explains."""
    name, results = repr(columns[j].name), computed(expression, values)
    is_complete = ~np.isnan(values[sorted(expression.inputs)]).any(axis=0)
    if len(rows := np.flatnonzero(is_complete & ~np.isfinite(results))):
        raise InputError(f"derived: {name} is not finite in row {rows[0] + 1}, as when dividing by 0")
    gaps = np.abs(results - values[j]) - _EXACT * np.abs(values[j])
    if (gaps > 0).any() and (results[is_complete] % 1).any():  # what is whole by its nature is exact
        gaps -= _rounding(values[j])
        for k in expression.inputs:
            nudged = values.copy()
            nudged[k] += 0.0 if columns[k].labels else _rounding(values[k])
            gaps -= _CURVATURE * np.abs(computed(expression, nudged) - results)
    if len(rows := np.flatnonzero(gaps > 0)):
        raise InputError(
            f"derived: the data contradict the rule for {name} in {len(rows):,} of their rows; "
            f"row {rows[0] + 1} has {values[j, rows[0]]:g}, where the rule gives {results[rows[0]]:g}"
        )


class Derivation:
    """Column j of one data set, by its rule written out. That may miss by as much as the data's rows do."""

    def __init__(self, j: int, knowledge: Knowledge, columns: Sequence[Column], values: Floats) -> None:
        self._name, self._columns, self._knowledge = repr(columns[j].name), columns, knowledge
        self._parts = sorted(knowledge.derived[j].inputs)
        renumbered = {k: variable(place) for place, k in enumerate(self._parts)}
        self._design = Design([substitute(knowledge.derived[j], renumbered)])
        self._recorded, self._seen = values[j].copy(), values[self._parts]
        gaps, size = np.abs(self.of(values) - self._recorded), np.nanmax(np.abs(self._recorded))
        widest = np.nanmax(gaps, initial=0.0)
        is_exact = widest <= _EXACT * size and np.count_nonzero(~np.isnan(gaps)) > 0
        self._tolerance = _EXACT * size + (0.0 if is_exact else max(widest, _rounding(self._recorded)))

    def _at(self, parts: Floats) -> Floats:
        return self._design(np.ascontiguousarray(parts[None]))[0, 0]

    def of(self, values: Floats) -> Floats:
        """Its values; NaN where a part is missing."""
        parts = values[self._parts]
        return np.where(np.isnan(parts).any(axis=0), np.nan, self._at(parts))

    def _range(self, place: int) -> tuple[float, float]:
        """Where to look for a part. What is never negative stays so."""
        least, most = np.nanmin(self._seen[place]), np.nanmax(self._seen[place])
        reach = _REACH * ((most - least) or 1.0)
        low, high = self._knowledge.bounds.get(self._parts[place], UNBOUNDED)
        if low == -np.inf:
            low = max(least - reach, 1e-9 * least) if least >= 0 else least - reach
        return low, min(high, most + reach)

    def _gaps(self, parts: Floats, place: int, candidates: Floats | float, rows: Flags) -> Floats:
        parts[place] = candidates
        return self._at(parts) - self._recorded[rows]

    def _solve(self, parts: Floats, place: int, rows: Flags) -> Floats:
        """The part's value where just one gives the recorded result, and else NaN."""
        column = self._columns[self._parts[place]]
        grid = np.array(column.stored) if column.labels else np.linspace(*self._range(place), _GRID)
        gaps = np.array([self._gaps(parts, place, value, rows) for value in grid])
        fits = np.abs(gaps) <= self._tolerance
        if column.labels:
            return np.where(fits.sum(axis=0) == 1, grid[fits.argmax(axis=0)], np.nan)
        crosses = (gaps[:-1] > 0) != (gaps[1:] > 0)
        first = crosses.argmax(axis=0)
        low, high, rises = grid[first], grid[first + 1], gaps[first, np.arange(len(first))] <= 0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_past = (self._gaps(parts, place, middle, rows) > 0) == rises
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        at_an_end = (crosses.sum(axis=0) == 0) & (fits.sum(axis=0) == 1)
        root = np.where(at_an_end, grid[fits.argmax(axis=0)], low)
        if not np.nan_to_num(self._seen[place] % 1).any():
            whole = np.rint(root) + 0.0
            root = np.where(np.abs(self._gaps(parts, place, whole, rows)) <= self._tolerance, whole, root)
        is_root = np.abs(self._gaps(parts, place, root, rows)) <= self._tolerance
        return np.where(is_root & (at_an_end | (crosses.sum(axis=0) == 1)), root, np.nan)

    def deduce(self, values: Floats) -> bool:
        """Fill in each part that the rest of its row settles; returns whether there was any."""
        holes, found = np.isnan(values[self._parts]), False
        lacks_one = ~np.isnan(self._recorded) & (holes.sum(axis=0) == 1)
        for place, k in enumerate(self._parts):
            if (rows := lacks_one & holes[place]).any():
                values[k, rows] = self._solve(values[self._parts][:, rows], place, rows)
                found |= not np.isnan(values[k, rows]).all()
        return found

    def broken(self, completed: Floats) -> Flags:
        return np.abs(self.of(completed) - self._recorded) > self._tolerance

    def _scale(self, place: int) -> Floats:
        """The values that a part takes in steps; none if it is continuous."""
        column, seen = self._columns[self._parts[place]], self._seen[place][~np.isnan(self._seen[place])]
        if column.labels:
            return np.sort(column.stored)
        is_stepped = not (seen % 1).any() and np.ptp(seen) < _MOST_STEPS
        return np.arange(seen.min(), seen.max() + 1) if is_stepped else np.empty(0)

    def _walk(self, rng: Generator, completed: Floats, was_missing: Flags) -> None:
        """Move the parts that have a scale along it, a random one at a time, while that closes the gap."""
        scales = [self._scale(place) for place in range(len(self._parts))]
        free = was_missing[self._parts] & np.array([[len(scale) > 0] for scale in scales])
        rows = self.broken(completed) & (free == was_missing[self._parts]).all(axis=0)
        parts, wanted, columns = completed[self._parts][:, rows], self._recorded[rows], np.arange(rows.sum())
        while len(columns):
            gap, moves = np.abs(self._at(parts) - wanted), np.repeat(parts[:, None], 2, axis=1)
            helps = np.zeros(moves.shape, bool)
            for place, side in np.ndindex(len(scales), 2):
                if len(scale := scales[place]):
                    moved = parts.copy()
                    moved[place] = scale.take(scale.searchsorted(parts[place]) + 2 * side - 1, mode="clip")
                    moves[place, side] = moved[place]
                    helps[place, side] = free[place, rows] & (np.abs(self._at(moved) - wanted) < gap)
            helps &= gap > self._tolerance
            chosen = (helps * rng.random(helps.shape)).reshape(-1, len(wanted)).argmax(axis=0)
            columns = np.flatnonzero(helps.any(axis=(0, 1)))
            parts[chosen[columns] // 2, columns] = moves.reshape(-1, len(wanted))[chosen[columns], columns]
        completed[np.ix_(self._parts, rows)] = parts

    def settle(self, rng: Generator, completed: Floats, was_missing: Flags) -> None:
        """Move the imputed parts as little as it takes, in SDs, until they give the recorded value."""
        self._walk(rng, completed, was_missing)
        free = was_missing[self._parts] & np.array([[not self._columns[k].labels] for k in self._parts])
        fine = free & np.array([[len(self._scale(place)) == 0] for place in range(len(free))])
        free = np.where(fine.any(axis=0), fine, free & self.broken(completed))
        rows = free.any(axis=0) & (
            np.abs(self.of(completed) - self._recorded) > _EXACT * np.abs(self._recorded)
        )
        if not rows.any():
            return
        parts, sds = completed[self._parts][:, rows], np.nanstd(self._seen, axis=1, keepdims=True)
        low, high = np.transpose([self._range(place) for place in range(len(parts))])[:, :, None]
        for _ in range(_NEWTON_STEPS):
            here = self._at(parts)
            if np.allclose(here, self._recorded[rows], rtol=1e-12, atol=0):
                break
            nudges = 1e-6 * np.eye(len(parts))[:, :, None] * sds
            slopes = np.array([self._at(parts + nudge) - here for nudge in nudges]) * 1e6
            direction = np.sign(self._recorded[rows] - here) * slopes
            slopes *= free[:, rows] & np.where(direction > 0, parts < high, parts > low)
            with np.errstate(all="ignore"):
                steps = np.nan_to_num((self._recorded[rows] - here) * slopes / (slopes**2).sum(axis=0))
            parts = np.where(steps == 0, parts, (parts + steps.clip(-1, 1) * sds).clip(low, high))
        completed[np.ix_(self._parts, rows)] = parts

    def check_settled(self, completed: Floats) -> None:
        if len(rows := np.flatnonzero(self.broken(completed))):
            raise InputError(
                f"derived: no imputations of its parts give {self._name} its value of "
                f"{self._recorded[rows[0]]:g} in row {rows[0] + 1}"
            )
