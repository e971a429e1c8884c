"""Keeping linear relations between columns true in imputed data."""

import itertools

import numpy as np

from fastmc.core.columns import Column
from fastmc.methods.mi.linear_search import Relation, precision_of
from fastmc_kernels.compiler.jit import Flags, Floats, Generator

_ROUNDING = 1e-7  # of a standard deviation
_ROWS_AT_A_TIME = 5000
_WIDEST_SCALE = 10  # whole numbers within such a range are answers on a scale, and stay on it


def _gains(weights: Floats, precision: Floats, free: Flags) -> Floats:
    """(rows, members, relations): the likeliest move of the free members for a unit gap in each relation.

    For normal data this turns a draw that ignored the relations into one conditional on them.
    """
    pairs = free[:, :, None] & free[:, None, :]
    covariance = np.linalg.inv(np.where(pairs, precision, np.eye(len(precision)))) * pairs
    toward = covariance @ weights.T
    return toward @ np.linalg.pinv(weights @ toward, rcond=1e-12, hermitian=True)


def _with_differences(weights: Floats, constants: Floats) -> Floats:
    """The relations, each with its constant last, and what follows from any two that share members.

    A total and a subtotal also limit the parts that are in the total alone.
    """
    rows = list(np.c_[weights, constants])
    for a, b in itertools.combinations(rows, 2):
        shared = (np.abs(a[:-1]) > _ROUNDING) & (np.abs(b[:-1]) > _ROUNDING)
        ratios = a[:-1][shared] / b[:-1][shared]
        rows += [a - ratio * b for ratio in ratios[np.unique(ratios.round(6), return_index=True)[1]]]
    return np.array(rows)


class LinearSystem:
    """weights @ z = constants, where z holds the standardised members. `values` has NaN for holes."""

    def __init__(self, relations: list[Relation], values: Floats, columns: tuple[Column, ...]) -> None:
        self.members = sorted({j for members, _, _ in relations for j in members})
        own = values[self.members]
        self._columns, self._seen = columns, np.unique(own[~np.isnan(own)])
        self._centre, self._sd = np.nanmean(own, axis=1), np.nanstd(own, axis=1)
        self._is_whole = np.count_nonzero(own % 1 > 0, axis=1) == 0
        low, high = np.nanmin(own, axis=1), np.nanmax(own, axis=1)
        is_scale = self._is_whole & (high - low <= _WIDEST_SCALE)
        low = np.where(is_scale, low, np.where(low >= 0, 0.0, -np.inf))
        self._limits = (np.array([low, np.where(is_scale, high, np.inf)]) - self._centre) / self._sd
        raw = np.zeros((len(relations), len(values)))
        for row, (members, weights, _) in zip(raw, relations, strict=True):
            row[members] = weights
        self._weights = raw[:, self.members] * self._sd
        self._constants = np.array([c for _, _, c in relations]) - raw[:, self.members] @ self._centre
        self._implied = _with_differences(self._weights, self._constants)
        self.derived: dict[int, list[int]] = {}
        self._slack = np.full(len(relations), _ROUNDING)

    def allow_observed_gaps(self, values: Floats) -> None:
        """Let each relation miss by as much as it does where all its members are observed."""
        gaps = np.abs(self._standardised(values) @ self._weights.T - self._constants)
        has_holes = np.isnan(values[self.members].T) @ (np.abs(self._weights.T) > 0)
        self._slack += np.where(has_holes, 0.0, gaps).max(axis=0)

    def _standardised(self, values: Floats) -> Floats:
        return np.nan_to_num((values[self.members].T - self._centre) / self._sd)

    def _store(self, z: Floats, chosen: Flags, values: Floats) -> None:
        """Write back the chosen values, without the rounding error that would make 7 into 6.9999999."""
        for i, j in enumerate(self.members):
            drawn = z[chosen[:, i], i] * self._sd[i] + self._centre[i]
            nearest = self._seen[np.searchsorted((self._seen[1:] + self._seen[:-1]) / 2, drawn)]
            for tidy in (nearest, np.rint(drawn)):
                drawn = np.where(np.abs(drawn - tidy) < _ROUNDING * self._sd[i], tidy, drawn)
            values[j, chosen[:, i]] = np.rint(drawn).clip(0, 1) if self._columns[j].levels else drawn

    def _settle(self, z: Floats, free: Flags, precision: Floats) -> Flags:
        """Move the free values until the relations hold; returns those that had no choice."""
        pinned, active = np.zeros(free.shape, bool), np.flatnonzero(free.any(axis=1))
        for start in range(0, len(active), _ROWS_AT_A_TIME):
            rows = active[start : start + _ROWS_AT_A_TIME]
            keys = np.ascontiguousarray(np.packbits(free[rows], axis=1))
            _, first, pattern = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
            gains = _gains(self._weights, precision, free[rows[first]])
            gaps = self._constants - z[rows] @ self._weights.T
            z[rows] += np.einsum("imr,ir->im", gains[pattern], gaps)
            pinned[rows] = np.einsum("imr,rm->im", gains, self._weights)[pattern] > 1 - 1e-9
        return pinned

    def deduce(self, values: Floats) -> None:
        """Fill the holes that a row's observed members determine."""
        z = self._standardised(values)
        self._store(z, self._settle(z, np.isnan(values[self.members].T), np.eye(len(self.members))), values)

    def choose_derived(self, values: Floats, protected: set[int]) -> None:
        """Solve each relation for an incomplete member: the one with most holes, or else the total."""
        holes, rows = np.count_nonzero(np.isnan(values[self.members]), axis=1), self._weights.copy()
        size = np.abs(rows).max(axis=0).round(6)
        pivots: dict[int, int] = {}
        for i in sorted(
            np.flatnonzero(holes).tolist(),
            key=lambda i: (self.members[i] in protected, -holes[i], self._is_whole[i], -size[i], -i),
        ):
            heights = [0.0 if r in pivots else abs(row[i]) for r, row in enumerate(rows)]
            if max(heights) > _ROUNDING:
                r = int(np.argmax(heights))
                pivots[r], pivot = i, rows[r] / rows[r, i]
                rows -= np.outer(rows[:, i], pivot)
                rows[r] = pivot
        for r, i in pivots.items():
            others = np.flatnonzero(np.abs(rows[r]) > _ROUNDING)
            self.derived[self.members[i]] = [self.members[k] for k in others if k != i]

    def _feasible(self, z: Floats, free: Flags, i: int) -> tuple[Floats, Floats]:
        """The range of member i in which the other free members can still meet each relation."""
        low, high = np.full(len(z), self._limits[0, i]), np.full(len(z), self._limits[1, i])
        others = free & (np.arange(len(self.members)) != i)
        for weights, constant in zip(self._implied[:, :-1], self._implied[:, -1], strict=True):
            if abs(weights[i]) > _ROUNDING:
                takes_part = (np.abs(weights) > _ROUNDING) & (np.arange(len(weights)) != i)
                shares = -weights[takes_part] / weights[i]
                reach = np.sort(self._limits[:, takes_part] * shares, axis=0)
                ends = np.where(others[:, takes_part], reach[:, None], z[:, takes_part] * shares).sum(axis=2)
                low = np.maximum(low, constant / weights[i] + ends[0])
                high = np.minimum(high, constant / weights[i] + ends[1])
        return low, np.maximum(high, low)

    def _admissible(self, rng: Generator, z: Floats, free: Flags, i: int) -> Floats:
        """Member i within its feasible range, and whole if it should be."""
        own, (low, high) = z[:, i], self._feasible(z, free, i)
        if not self._is_whole[i]:
            is_beyond = ((own < low) | (own > high)) & np.isfinite(high - low)
            own = own.clip(low, high)
            own[is_beyond] = rng.uniform(low[is_beyond], high[is_beyond])  # so that none pile up at a limit
            return own
        low, own, high = (part * self._sd[i] + self._centre[i] for part in (low, own, high))
        whole = np.floor(own.round(6) + rng.random(len(own))).clip(np.ceil(low - 1e-6), np.floor(high + 1e-6))
        return (whole - self._centre[i]) / self._sd[i]

    def restore(self, rng: Generator, values: Floats, imputed: Flags) -> None:
        """Compute the derived members. If one is observed or would leave its limits, others give way."""
        z, holes = self._standardised(values), imputed[self.members].T
        is_derived, identity = np.isin(self.members, list(self.derived)), np.eye(len(self.members))
        self._settle(z, holes & is_derived, identity)
        is_broken = (np.abs(z @ self._weights.T - self._constants) > self._slack).any(axis=1)
        is_beyond = (z < self._limits[0] - _ROUNDING) | (z > self._limits[1] + _ROUNDING)
        is_broken |= (is_beyond & holes & is_derived).any(axis=1)
        free = holes & is_broken[:, None]
        moved = free | (holes & is_derived)
        if free.any():
            precision = self._precision(values, is_derived)
            is_pinned = self._settle(z, free, precision)
            for i in np.flatnonzero(~is_derived):
                rows = free[:, i] & ~is_pinned[:, i]
                z[rows, i] = self._admissible(rng, z[rows], free[rows], int(i))
                free[rows, i] = False
                is_pinned[rows] = self._settle(z, free & rows[:, None], precision)[rows]
            self._settle(z, holes & is_derived, identity)
        if self._slack.max() > _ROUNDING:  # rounding alone can call for a part below zero
            moved |= holes & is_beyond
            z = z.clip(*self._limits)
        self._store(z, moved, values)

    def _precision(self, values: Floats, is_derived: Flags) -> Floats:
        """That of the members given all other numeric columns; a missing derived member moves freely."""
        kept = [j for j, member in zip(self.members, is_derived, strict=True) if not member]
        others = [
            j
            for j, column in enumerate(self._columns)
            if j not in self.members and column.levels <= 2 and not np.isnan(values[j]).any()
        ]
        precision = np.diag(np.where(is_derived, 1e-4, 0.0))
        inner = precision_of(values[kept + others], floor=1e-6)[: len(kept), : len(kept)]
        precision[np.ix_(~is_derived, ~is_derived)] = inner
        return precision
