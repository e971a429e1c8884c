"""What a guided chain is told beyond its plan: passive terms, rules, clusters, and an analysis to suit."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.functions import compiling
from fastmc.formulas.expressions import Design, Expression, variable
from fastmc.formulas.rewriting import factorise, substitute
from fastmc.methods.mi.bends import is_passive
from fastmc.methods.mi.choices import Choices
from fastmc.methods.mi.coding import Coding
from fastmc.methods.mi.compatibility import Hazard, Target
from fastmc.methods.mi.effects import NO_NESTING, Effects
from fastmc.methods.mi.knowledge import UNBOUNDED, Knowledge
from fastmc_kernels import FAMILIES, GAUSSIAN
from fastmc_kernels.compatible import state
from fastmc_kernels.compatible.samplers import OUTCOME_MODELS, PAIR, SAMPLER, START
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.families.family import BASELINE, DENSITY, DISPERSION, FIT
from fastmc_kernels.guided.cluster_steps import CLUSTER_STEP
from fastmc_kernels.guided.guide import NONE, Guide, Programs


class _Rule(NamedTuple):
    """Where its `column` is observed, a skip rule is true, and a derived step has that value."""

    expression: Expression
    column: int
    is_skip: bool


def _rules(knowledge: Knowledge, incomplete: frozenset[int]) -> list[_Rule]:
    rules = [_Rule(rule, j, True) for j, rule in knowledge.applies.items()]
    for j, expression in knowledge.derived.items():
        if j in knowledge.bounds or knowledge.is_step(j):
            rules.append(_Rule(expression, j, False))
    return [rule for rule in rules if rule.expression.inputs & incomplete]


def _integers(values: Sequence[object]) -> Integers:
    return np.array(values, np.int64)


class Guidance:
    """`inputs` are the chain's columns: first those of `codings`, then the terms.

    `places` says where each variable is among them. `samplers` has the data's columns that are drawn to suit
    the `target`.
    """

    def __init__(
        self,
        inputs: Sequence[Expression],
        places: Mapping[int, int],
        codings: Mapping[int, Coding],
        incomplete: frozenset[int],
        choices: Choices,
        target: Target | None,
        samplers: Mapping[int, int],
        effects: Effects | None,
    ) -> None:
        knowledge, self.has_effects = choices.knowledge, effects is not None
        self.nesting, self._sides = (effects.for_kernels, effects.sides) if effects else (NO_NESTING, {})
        self._inputs, self._codings, self._knowledge, self._samplers = inputs, codings, knowledge, samplers
        self._places = places
        self._numbers: dict[Expression, int] = {}
        self._rules = _rules(knowledge, incomplete)
        passive = [
            self._program(term) if place >= len(codings) and is_passive(term, incomplete) else NONE
            for place, term in enumerate(inputs)
        ]
        rules = [self._program(rule.expression) for rule in self._rules]
        self.analysis = self._describe(target)
        self.is_needed = bool(
            effects or self._numbers or knowledge.bounds.keys() & incomplete or knowledge.ignore
        )
        read = sorted(Design(self._numbers).inputs | (target.covariates if samplers and target else set()))
        variables = np.full(len(inputs), NONE)
        variables[[self._places[j] for j in read]] = range(len(read))
        bounds = [knowledge.bounds.get(j, UNBOUNDED) for j in codings]
        self.guide = Guide(
            self._programs(read),
            variables,
            self._labels(),
            _integers(passive),
            variables != NONE,
            np.array(bounds + [UNBOUNDED] * (len(inputs) - len(codings))),
            _integers(rules),
            np.array([rule.is_skip for rule in self._rules], bool),
        )

    def _program(self, expression: Expression) -> int:
        return self._numbers.setdefault(expression, len(self._numbers))

    def _programs(self, read: list[int]) -> Programs:
        renumbered = {j: variable(number) for number, j in enumerate(read)}
        designs = [Design([substitute(expression, renumbered)]).program for expression in self._numbers]
        reads = np.zeros((len(designs), len(self._inputs)), bool)
        for number, expression in enumerate(self._numbers):
            reads[number, [self._places[j] for j in expression.inputs]] = True
        return Programs(
            np.concatenate([_integers([]), *(design.operations for design in designs)]),
            np.concatenate([[], *(design.operands for design in designs)]),
            np.cumsum([0, *(len(design.operations) for design in designs)], dtype=np.int64),
            reads,
            max((design.height for design in designs), default=1),
        )

    def _labels(self) -> Floats:
        stored = [coding.stored or () for coding in self._codings.values()]
        labels = np.full((len(self._inputs), max(1, *map(len, stored))), np.nan)
        for place, own in enumerate(stored):
            labels[place, : len(own)] = own
        return labels

    def _side(self, target: Target, place: int) -> int:
        term = self._inputs[place]
        if place in self._sides:
            return self._sides[place]
        if place < len(self._codings):
            j = min(term.inputs)
            return state.ASIDE if j in self._knowledge.by else target.side(j)
        if isinstance(term, Hazard) or term in target.outcome:
            return state.OUTCOME
        stands_in = not term.inputs.isdisjoint(self._knowledge.applies) and term.inputs.isdisjoint(
            target.in_outcome
        )
        return state.COVARIATE if stands_in or term.inputs <= target.covariates else state.ASIDE

    def _moving(self, j: int, parts: dict[Expression, int]) -> list[tuple[int, int, int, int]]:
        """The design rows that read covariate j. Their distinct parts are numbered in `parts`."""
        coding, rows = self._codings[j], []
        for level in range(1, max(coding.column.levels, 2)):
            rows.append((self._places[j], level - 1, coding.dummy(j, level)))
        for place in range(len(self._codings), len(self._inputs)):
            if j in self._inputs[place].inputs:
                rows.append((place, 0, self._inputs[place]))
        moving = []
        for place, level, term in rows:
            part, cofactor = factorise(term, [j])
            moving.append((place, level, parts.setdefault(part, len(parts)), self._program(cofactor)))
        return moving

    def _pairs(self) -> list[tuple[int, ...]]:
        """The places of the drawn numbers that share a term. One that a rule reads moves only alone."""
        numbers = {
            j for j, sampler in self._samplers.items() if sampler in (state.NUMBER, state.NORMAL_NUMBER)
        }
        numbers -= Design(rule.expression for rule in self._rules).inputs
        pairs = {
            pair for term in self._inputs for pair in itertools.combinations(sorted(term.inputs & numbers), 2)
        }
        return [tuple(self._places[j] for j in pair) for pair in sorted(pairs)]

    def _describe(self, target: Target | None) -> state.Analysis:
        size = len(self._inputs)
        samplers, (first_part, first_moving) = (
            np.full(size, state.BY_IMPUTER),
            np.zeros((2, size + 1), np.int64),
        )
        parts: list[int] = []
        moving: list[tuple[int, int, int, int]] = []
        for j, sampler in sorted(self._samplers.items()):
            place, own_parts = self._places[j], dict[Expression, int]()
            if sampler != state.TIME:
                moving += self._moving(j, own_parts)
                parts += map(self._program, own_parts)
            samplers[place], first_part[place + 1 :], first_moving[place + 1 :] = (
                sampler,
                len(parts),
                len(moving),
            )
        family, extra, outcomes, status = GAUSSIAN, 0, np.zeros((0, 0), np.int64), NONE
        sides = np.full(size, state.ASIDE)
        if target and self._samplers:
            family, extra = FAMILIES.number(target.family), len(target.analysis.extra)
            outcomes = _integers([[self._program(row) for row in cause] for cause in target.causes()])
            sides = _integers([self._side(target, place) for place in range(size)])
            if state.TIME in self._samplers.values() and (ending := target.status()) is not None:
                status = self._places[ending]
        return state.Analysis(
            family,
            extra,
            int(FAMILIES.records[family].least_squares),
            outcomes,
            len(self._codings),
            status,
            sides,
            samplers,
            first_part,
            first_moving,
            _integers(parts),
            _integers(self._pairs()).reshape(-1, 2),
            np.array(moving, state.MOVING),
        )

    def load(self) -> None:
        """Here, and not from inside a kernel, so that an error or Ctrl-C gets through."""
        if self.has_effects:
            CLUSTER_STEP.load(0)
        if self._samplers:
            with compiling(f"the family {FAMILIES.records[self.analysis.family].name}"):
                for socket in (FIT, DENSITY, BASELINE, DISPERSION):
                    socket.load(self.analysis.family)
            for number in {
                START,
                OUTCOME_MODELS,
                *self._samplers.values(),
                *([PAIR] if self.analysis.pairs.size else []),
            }:
                SAMPLER.load(number)

    def rows_of(self, batch: Batch) -> tuple[Flags, Floats]:
        """Each replication's ignored rows, and the limits of its rules."""
        knowledge, (replications, _, n) = self._knowledge, batch.values.shape
        limits = np.empty((replications, 2, len(self._rules), n))
        for number, (expression, j, is_skip) in enumerate(self._rules):
            # Where nothing is drawn, the rule may have been met by a derived column that was rounded.
            own, is_open = limits[:, :, number], ~batch.complete_rows(expression.inputs)[:, None]
            is_seen = batch.observed[:, [j]] & is_open
            if is_skip:
                own[:, :1], own[:, 1] = is_seen, 1.0
            else:
                ends = np.array([knowledge.bounds.get(j, UNBOUNDED), UNBOUNDED])[:, :, None]
                own[:] = np.where(
                    is_seen & knowledge.is_step(j), batch.values[:, [j]], np.where(is_open, *ends)
                )
        if knowledge.ignore is None:
            return np.zeros((replications, 0), bool), limits
        return Design([knowledge.ignore])(batch.values)[:, 0] != 0, limits
