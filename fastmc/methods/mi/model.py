"""An imputation model: an imputer and predictors for each column, as a plan for the kernels."""

import dataclasses

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design
from fastmc.methods.method import Setting
from fastmc.methods.mi.bends import Bend, is_passive
from fastmc.methods.mi.choices import Choices
from fastmc.methods.mi.coding import Coding, code_column
from fastmc.methods.mi.compatibility import Hazard, Target
from fastmc.methods.mi.effects import Effects
from fastmc.methods.mi.facts import Facts, positions
from fastmc.methods.mi.guidance import Guidance
from fastmc.methods.mi.hazards import nelson_aalen
from fastmc.methods.mi.mixing import DEFAULT_ITERATIONS
from fastmc.methods.mi.predictors import Predictors
from fastmc.methods.mi.running import coefficients_of
from fastmc_kernels import IMPUTERS, Kind, Plan
from fastmc_kernels.compatible.state import BY_IMPUTER
from fastmc_kernels.compiler.jit import Flags, Floats
from fastmc_kernels.imputers import DEFAULTS, NORM, POLYREG

COMPATIBLE, COMPUTED = "compatible", "computed"  # each stands for an imputer's name
_HOLE = -1.0  # stands for a missing label, where that counts as a level


class ImputationModel:
    """The model of one kind of data set, and the way from the data to the chain and back.

    The chain's columns are `inputs`: first the data's columns in `used`, then the terms. `columns`,
    `imputers` and the plan go by these places; all else goes by the data's positions. `target` is the
    analysis that the imputations are made to suit, if one needs it. `samplers` has the columns so drawn.
    Data in clusters have `effects`, which follow the terms.
    """

    def __init__(self, setting: Setting, choices: Choices, facts: Facts) -> None:
        self._setting, self.choices, self.used = setting, choices, facts.used
        self.incomplete = facts.incomplete
        self.levels = facts.levels
        self.skewed = facts.levels.skewed if facts.levels else frozenset()
        self._cluster_level = facts.levels.cluster_level if facts.levels else frozenset()
        targets = [Target(analysis, setting.columns, choices) for analysis in setting.regressions]
        self.target = next(
            (one for one in targets if one.needs_compatibility(self.incomplete, self.skewed)), None
        )
        self.rescaled = self.target.rescale(self.incomplete) if self.target else {}
        self._codings = {j: self._code(j, facts) for j in self.used}
        self.columns = tuple(coding.column for coding in self._codings.values())
        self.imputers = [coding.imputer for coding in self._codings.values()]
        self.samplers = self._choose_samplers()
        self._check_factors()
        # A sampler needs every term of its column to follow it, which a bend does not.
        self.bends = [bend for bend in facts.bends if bend.inputs.isdisjoint(self.samplers)]

        self.predictors = Predictors(
            choices, setting.columns, self._codings, facts, targets, self.target, self.bends
        )
        self.inputs, self.effects, self._changing = self.predictors.inputs, None, self.incomplete
        of_values, of_selection = self.predictors.of_values, self.predictors.of_selection
        if facts.levels:
            self.effects = Effects(
                setting, choices, facts, self._codings, self.predictors, self.target, self.samplers
            )
            self.inputs, self._changing = self.effects.inputs, self.incomplete.union(self.effects.variables)
            of_values, of_selection = self.effects.predictors, self.effects.widened(of_selection)
        self.places = {term: place for place, term in enumerate(self.inputs)}
        self.place_of = {term.column: place for term, place in self.places.items() if term.column is not None}
        extra = len(self.inputs) - len(self.used)
        self.plan = Plan(
            np.array([*map(IMPUTERS.number, self.imputers)] + [DEFAULTS[Kind.CONTINUOUS]] * extra, np.int64),
            np.array([column.levels for column in self.columns] + [0] * extra, np.int64),
            of_values,
            of_selection,
            np.array([choices.delta.get(j, 0.0) for j in self.used] + [0.0] * extra, np.float64),
            choices.donors,
        )
        self.plan.selection[:, [bool(term.inputs & facts.verdict.left_out) for term in self.inputs]] = False
        self.freed = {j: self._free_slopes(j) for j in sorted(facts.disproportionate - self.samplers.keys())}

        guidance = Guidance(
            self.inputs,
            self.place_of,
            self._codings,
            self._changing,
            choices,
            self.target,
            self.samplers,
            self.effects,
        )
        self.guidance, self.anchored = guidance if guidance.is_needed else None, guidance.guide.anchored
        own_options = {*choices.imputers, *choices.delta, *choices.knowledge.applies, *self.rescaled}
        self.protected = {
            place for place, j in enumerate(self.used) if j in own_options or self.anchored[place]
        }
        terms = enumerate(self.inputs[len(self.used) :], len(self.used))
        self._fixed = {place: term for place, term in terms if not is_passive(term, self._changing)}
        self._plain = [place for place, term in self._fixed.items() if not isinstance(term, Hazard | Bend)]
        self._plain_design = Design(self._fixed[place] for place in self._plain)

    def _code(self, j: int, facts: Facts) -> Coding:
        column, choices = self._setting.columns[j], self.choices
        stored = tuple(value for i, value in enumerate(column.stored) if (j, i) not in facts.unseen)
        if j in facts.holes_as_level:
            stored += (_HOLE,)
        if self.target and choices.imputer_of(j) is None and (own := self.target.outcome_imputer(j)):
            choices = dataclasses.replace(choices, imputers={j: own})
        elif facts.levels and j in facts.levels.normal and choices.imputer_of(j) is None:
            # Where few donors serve many, matching repeats their residuals, and a variance's SE is too small.
            choices = dataclasses.replace(choices, imputers={j: IMPUTERS.records[NORM]})
        return code_column(j, column, stored, choices, j in self.incomplete)

    def _free_slopes(self, j: int) -> bool:
        """Give each level of an ordered column its own slopes; returns False if those are too many."""
        place, imputer = self.used.index(j), IMPUTERS.records[POLYREG]
        if coefficients_of(self.plan, place) > imputer.most_coefficients:
            return False
        self.imputers[place], self.plan.imputers[place] = imputer, POLYREG
        return True

    def _choose_samplers(self) -> dict[int, int]:
        if self.target is None:
            return {}
        incomplete = [
            j
            for j in self.used
            if j in self.incomplete and j not in self._cluster_level.union(self.choices.knowledge.by)
        ]
        samplers = {j: self.target.sampler(j, self._codings[j].column) for j in incomplete}
        return {j: sampler for j, sampler in samplers.items() if sampler != BY_IMPUTER}

    def _check_factors(self) -> None:
        factors = {j for analysis in self._setting.regressions for j in analysis.factors}
        for j in factors & self.incomplete & self._codings.keys():
            column, coding = self._setting.columns[j], self._codings[j]
            if len(column.labels) > 2 and coding.column.kind in coding.imputer.new_values:
                raise InputError(
                    f"{column.name!r} is a factor here, but {coding.imputer.name} imputes other values too"
                )

    @property
    def cluster_level_places(self) -> set[int]:
        return {place for place, j in enumerate(self.used) if j in self._cluster_level}

    @property
    def least_sweeps(self) -> int:
        """Cluster means are more closely related than the rows, by which the need for more is judged."""
        return 2 * DEFAULT_ITERATIONS if self.effects else DEFAULT_ITERATIONS

    @property
    def lacks_exclusion(self) -> bool:
        """Whether a selection equation has no column beyond its outcome's."""

        def columns_of(chosen: Flags) -> set[int]:
            return {j for place in np.flatnonzero(chosen) for j in self.inputs[place].inputs}

        return any(
            columns_of(self.plan.selection[place]) <= columns_of(self.plan.predictors[place])
            for place, j in enumerate(self.used)
            if self.imputers[place].needs_exclusion and j in self.incomplete
        )

    def name_of_imputer(self, place: int, plan: Plan) -> str:
        """That which `plan` has for a column, which may not be this model's."""
        if self.used[place] in self.samplers:
            return COMPATIBLE
        is_own = plan.imputers[place] == self.plan.imputers[place]
        return (self.imputers[place] if is_own else IMPUTERS.records[plan.imputers[place]]).name

    def name_of(self, place: int) -> str:
        """For a message."""
        names = quoted(self._setting.columns[j].name for j in sorted(self.inputs[place].inputs))
        return names if place < len(self.used) else f"a term in {names}"

    def is_wanted(self, place: int) -> bool:
        """Whether anyone will read a column's imputations, as nobody does those of a helper by default."""
        return self.used[place] in self._setting.analysed or self.choices.auxiliary is not None

    def is_expected(self, j: int, c: int) -> bool:
        """Whether it goes without saying that, of these places, c is redundant where j is observed."""
        knowledge = self.choices.knowledge
        rules = Design(knowledge.applies.values()).inputs
        is_made = c >= len(self.used) and (self.target is not None or bool(knowledge))
        is_between = self.effects is not None and (
            c >= len(self.predictors.inputs) or self.used[j] in self._cluster_level
        )
        return (
            is_made
            or is_between
            or (self.used[j] in knowledge.applies and not rules.isdisjoint(self.inputs[c].inputs))
        )

    def encode(self, batch: Batch) -> Batch:
        """The data as the chain takes them. The terms follow the `columns`, with zeros for passive ones."""
        values, observed = batch.values, batch.observed
        recoded = [(place, own.stored) for place, own in enumerate(self._codings.values()) if own.stored]
        if recoded or self.rescaled or len(self.used) < len(batch.columns):
            values, observed = values.take(self.used, axis=1), observed.take(self.used, axis=1)
        for place, stored in recoded:
            if stored[-1] == _HOLE and batch.columns[self.used[place]].coded:
                values[:, place] = np.where(observed[:, place], values[:, place], _HOLE)
                observed[:, place] = True
            values[:, place] = positions(values[:, place], stored)
        for j, design in self.rescaled.items():
            values[:, self.used.index(j)] = np.where(batch.observed[:, j], design(batch.values)[:, 0], 0.0)
        if len(self.inputs) > len(self.used):
            terms = np.zeros((len(batch), len(self.inputs) - len(self.used), values.shape[2]))
            values = np.concatenate([values, terms], axis=1)
            observed = np.concatenate([observed, np.ones(terms.shape, bool)], axis=1)
        if self._plain:
            values[:, self._plain] = self._plain_design(batch.values)
        for place, term in self._fixed.items():
            if isinstance(term, Hazard):
                values[:, place] = nelson_aalen(term, batch, self.choices.knowledge.ignore)
            elif isinstance(term, Bend):
                values[:, place] = term.values(batch)
        return Batch(self.columns, values, observed)

    def decode(self, imputed: Floats, data: Batch, batch: Batch, shifts: bool) -> None:
        """Give one replication's (m, room) imputations the data's own values. `data` is its encoded form.

        With `shifts`, the columns that have a sampler get their delta, as an imputer's have already.
        """
        holes = np.count_nonzero(~data.observed[0], axis=1)
        for place, (j, coding) in enumerate(self._codings.items()):
            own = imputed[:, holes[:place].sum() : holes[: place + 1].sum()]
            if coding.stored:
                own[:] = coding.decode(own)
            elif j in self.rescaled:  # each is the image of an observed value
                seen = batch.observed[0, j]
                own[:] = batch.values[0, j, seen][positions(own, data.values[0, place, seen])]
            elif j in self.samplers and shifts:
                own += self.plan.delta[place]

    @property
    def recodes(self) -> bool:
        is_shifted = not self.samplers.keys().isdisjoint(self.choices.delta)
        return is_shifted or bool(self.rescaled) or any(coding.stored for coding in self._codings.values())
