"""Planning the steps of a sweep, for a data set whose nested schedule is not enough.

Where related columns' holes overlap in part, each pattern of them is drawn as a block: its first column
without the others, the second given the first, and so on. Any imputer serves, and no relation is solved.
"""

import copy
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastmc.core.batch import Batch
from fastmc.methods.mi.auxiliary import bearable, effective_rows
from fastmc.methods.mi.closeness import Closeness
from fastmc.methods.mi.running import predictor_counts
from fastmc.methods.mi.tails import find_tails
from fastmc_kernels import IMPUTERS, Plan
from fastmc_kernels.chained.chain import Schedule
from fastmc_kernels.chained.schedule import nested_schedule
from fastmc_kernels.chained.survey import MOST_PLAIN_SWEEPS, blind_spots
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.numerics.thinning import SURVEYED_ROWS, sampled_rows

_RELATED = 0.5  # a partial correlation, below which five sweeps mix well
_PAIRS_PER_COLUMN = 5  # of the closest; more arise only among columns too many for a block
# Each step costs a fit. A block may take as many as the longest plain chains, or more if they are cheap.
_STEPS_PER_COLUMN = 40
_CHEAP_ROW_VISITS = 500_000
_TAILS_GAIN = 1.5  # the least by which tails must cut the steps, since each of theirs costs more


class Step(NamedTuple):
    column: int
    rows: Flags
    left_out: Flags
    borrowed: Collection[int] = ()


def _patterns(flags: Flags) -> tuple[Flags, Integers]:
    """The distinct columns of a (variables, rows) matrix, and which of them each row has."""
    keys = np.ascontiguousarray(np.packbits(flags, axis=0).T)
    _, first, which = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
    return flags[:, first].T, which


def can_be_a_block(holes: Flags, members: Collection[int]) -> bool:
    steps = int(_patterns(holes[sorted(members)])[0].sum())
    return steps <= max(_STEPS_PER_COLUMN * len(members), _CHEAP_ROW_VISITS // holes.shape[1])


class Planner:
    """`last` marks the columns to draw after their partners. `inputs[c]` has the columns that make up c.

    A family is a column with all that nest in it. It is drawn as nested, unless it joins a block.
    No step leaves an `anchored` column out, so it joins none. Nor does a column `of_clusters` join one
    with a column of rows, since it depends on all of its cluster's.
    """

    def __init__(
        self,
        plan: Plan,
        data: Batch,
        last: Flags,
        anchored: Flags,
        inputs: Sequence[Collection[int]],
        of_clusters: Collection[int],
    ) -> None:
        self._plan, self._values, self._holes = plan, data.values[0], ~data.observed[0]
        self._last, self._inputs, self._p = last, inputs, len(data.columns)
        self._nested = nested_schedule(data.observed[0], plan, last, anchored)
        self._anchored, self._of_clusters = anchored, np.isin(range(len(anchored)), list(of_clusters))
        self._families = np.arange(len(plan.levels))
        order = self._nested.columns.tolist()
        for j, ancestors in zip(order, self._nested.left_out, strict=True):
            self._families[j] = max([j, *np.flatnonzero(ancestors).tolist()], key=order.index)
        self._in_block = np.zeros(len(plan.levels), bool)
        self.tails: dict[int, Flags] = {}
        self.blind = blind_spots(data.values[0], data.observed[0], plan)

    def join(self, columns: Collection[int]) -> None:
        """Make these columns' families one block, if that is affordable."""
        members = np.isin(self._families, self._families[list(columns)]) & self._holes.any(axis=1)
        if self._anchored[members].any() or len(set(self._of_clusters[members])) > 1:
            return
        is_new = not self._in_block[members].all() or len(set(self._families[members])) > 1
        if is_new and can_be_a_block(self._holes, np.flatnonzero(members).tolist()):
            self._families[members], self._in_block[members] = self._families[members].min(), True

    @property
    def blocks(self) -> list[list[int]]:
        return [
            np.flatnonzero(self._families == f).tolist() for f in np.unique(self._families[self._in_block])
        ]

    def for_pilot(self, data: Batch, may_sample: bool) -> tuple[Batch, Schedule, Integers | slice]:
        """Some rows, their steps and their numbers: just those that `arrange` reads, if they suffice."""
        rows = sampled_rows(self._holes.shape[1], SURVEYED_ROWS)
        if may_sample and len(rows) < self._holes.shape[1]:
            sample = Batch(data.columns, data.values.take(rows, axis=2), data.observed.take(rows, axis=2))
            coefficients = predictor_counts(self._plan)
            if all(
                not sample.observed[0, j].all() and bearable(effective_rows(sample, j))[0] >= coefficients[j]
                for j in np.flatnonzero(self._holes.any(axis=1)).tolist()
            ):
                thinned = copy.copy(self)
                thinned._values, thinned._holes = sample.values[0], ~sample.observed[0]
                return sample, thinned.schedule(), rows
        return data, self.schedule(), slice(None)

    def closeness(self, completed: Floats, without: Collection[int] = ()) -> Closeness:
        """Of the columns that predict any holes."""
        p = self._p
        predicts = np.array(self._plan.predictors[self._holes.any(axis=1), :p].any(axis=0))
        predicts[list(without)] = False
        return Closeness(completed, self._holes[:p], self._plan.levels[:p], predicts)

    def arrange(self, completed: Floats, overall: Closeness, at_least: int) -> int:
        """Form the blocks that a completed data set calls for; returns the sweeps that its rows need then."""
        p, holes = self._p, self._holes[: self._p]
        # Siblings are drawn without their ancestors, so only what ties them otherwise counts.
        parents = np.flatnonzero(self._nested.left_out[:, :p].any(axis=0)).tolist()
        siblings = self.closeness(completed, without=parents) if parents else overall

        def needed() -> int:
            alone = np.where(self._in_block, self._families, np.arange(len(self._families)))
            return max(
                overall.sweeps(self._families, self.tails, at_least),
                siblings.sweeps(alone, self.tails, at_least),
            )

        plain = needed()
        if plain <= MOST_PLAIN_SWEEPS:
            return plain
        before, plain_steps = (self._families.copy(), self._in_block.copy()), len(self.schedule().columns)
        is_kin = self._families[:p] == self._families[:p, None]
        strength = np.where(is_kin, siblings.strengths(), overall.strengths())
        meet = holes.astype(np.float32) @ holes.T.astype(np.float32) > 0
        strength[~(meet & self._plan.predictors[:p, :p] & self._plan.predictors[:p, :p].T)] = 0.0
        pairs = sorted(np.argwhere(np.triu(strength) > _RELATED).tolist(), key=lambda at: -strength[*at])
        for pair in pairs[: _PAIRS_PER_COLUMN * p]:
            self.join(pair)
        blocked = needed()
        if blocked <= max(at_least, MOST_PLAIN_SWEEPS):
            return blocked
        plans = [
            (plain * plain_steps, plain, before),
            (blocked * len(self.schedule().columns), blocked, (self._families, self._in_block)),
        ]
        cost, sweeps, best = min(plans, key=lambda plan: plan[0])
        self._families, self._in_block = before[0].copy(), before[1]
        self._take_tails()
        if self.tails and _TAILS_GAIN * (with_tails := needed()) * len(self.schedule().columns) < cost:
            return with_tails
        (self._families, self._in_block), self.tails = best, {}
        return sweeps

    def _is_shifted(self, j: int) -> bool:
        return bool(IMPUTERS.records[self._plan.imputers[j]].selection or self._plan.delta[j])

    def _take_tails(self) -> None:
        """Of the families that any step may do without. One that has a tail is no longer drawn as nested."""
        is_bound = self._in_block | self._anchored | self._of_clusters
        is_bound |= [self._is_shifted(j) for j in range(len(is_bound))]
        self.tails = find_tails(self._holes, ~np.isin(self._families, self._families[is_bound]))
        is_loose = np.isin(self._families, self._families[list(self.tails)])
        self._families[is_loose] = np.flatnonzero(is_loose)

    def _place(self, j: int) -> tuple[bool, bool, float, int]:
        """Within a pattern: what is not missing at random comes first, and the coarser before the finer."""
        return not self._is_shifted(j), bool(self._last[j]), self._plan.levels[j] or np.inf, j

    def _block_steps(self, members: list[int]) -> Iterator[Step]:
        """Pattern by pattern, so that no model is fitted to a row that is half redrawn."""
        members = sorted(members, key=self._place)
        patterns, which = _patterns(self._holes[members])
        for number, pattern in enumerate(patterns):
            missing = [j for j, is_missing in zip(members, pattern, strict=True) if is_missing]
            for place, j in enumerate(missing):
                yield Step(j, which == number, np.isin(range(len(self._holes)), missing[place + 1 :]))

    def _steps(self) -> Iterator[Step]:
        for place, (j, rows) in enumerate(self.tails.items()):
            yield Step(j, rows, np.isin(range(len(self._holes)), list(self.tails)[place + 1 :]))
        for j, ancestors in zip(self._nested.columns.tolist(), self._nested.left_out, strict=True):
            rows = self._holes[j] & ~self.tails[j] if j in self.tails else self._holes[j]
            if not self._in_block[j] and rows.any():
                yield Step(j, rows, ancestors & (self._families == self._families[j]))
        for members in self.blocks:
            yield from self._block_steps(members)

    def _seen(self, j: int, c: int) -> Floats:
        return np.unique(self._values[c, ~self._holes[j] & ~self._holes[c]])

    def _lends(self, j: int, c: int) -> bool:
        """A factor that varies must stay in j's model, or the other slopes would be those between levels."""
        return len(self._seen(j, c)) > 1 and not IMPUTERS.records[self._plan.imputers[j]].selection

    def _beyond_the_data(self, j: int, c: int) -> Flags:
        """The rows where predictor c has a value of which j's model can know nothing."""
        seen = self._seen(j, c)
        if len(seen) < 2:
            return np.ones(self._holes.shape[1], bool)
        return ~self._holes[c] & ~np.isin(self._values[c], seen)

    def _without_blind_spots(self, step: Step) -> Iterator[Step]:
        """Such rows borrow a level that was seen, or do without the predictor; and without its terms."""
        blind = np.flatnonzero(self.blind[step.column] & ~step.left_out).tolist()
        if not blind:
            yield step
            return
        patterns, which = _patterns(np.array([self._beyond_the_data(step.column, c) for c in blind]))
        for number in np.unique(which[step.rows]):
            dropped = {c for c, is_beyond in zip(blind, patterns[number], strict=True) if is_beyond}
            gone = [c in dropped or not dropped.isdisjoint(inputs) for c, inputs in enumerate(self._inputs)]
            left_out, borrowed = step.left_out | gone, [c for c in dropped if self._lends(step.column, c)]
            left_out[borrowed] = False
            yield Step(step.column, step.rows & (which == number), left_out, borrowed)

    def schedule(self) -> Schedule:
        steps = [step for whole in self._steps() for step in self._without_blind_spots(whole)]
        left_out, borrowed = np.zeros((2, len(steps), len(self._holes)), bool)
        holes = [np.zeros(0, np.int64)]
        for place, step in enumerate(steps):
            left_out[place], borrowed[place, list(step.borrowed)] = step.left_out, True
            holes.append(np.flatnonzero(step.rows.compress(self._holes[step.column])))
        return Schedule(
            np.array([step.column for step in steps], np.int64),
            left_out,
            np.cumsum([len(own) for own in holes], dtype=np.int64),
            np.concatenate(holes).astype(np.uint32),
            borrowed,
        )
