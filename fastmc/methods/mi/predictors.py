"""What predicts each column: by default all others, and the analyses' further terms."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fastmc.core.columns import Column
from fastmc.formulas.expressions import Design, Expression, variable
from fastmc.formulas.rewriting import is_linear
from fastmc.methods.mi.bends import Bend, is_passive
from fastmc.methods.mi.choices import Choices, Terms
from fastmc.methods.mi.coding import Coding
from fastmc.methods.mi.compatibility import Target
from fastmc.methods.mi.facts import Facts
from fastmc_kernels.compiler.jit import Flags


class Predictors:
    """`inputs` are the chain's columns, and `of_values` and `of_selection` the plan's two matrices.

    `target` is that one of the `targets`, if any, that the imputations are made to suit.
    """

    def __init__(
        self,
        choices: Choices,
        columns: Sequence[Column],
        codings: Mapping[int, Coding],
        facts: Facts,
        targets: Sequence[Target],
        target: Target | None,
        bends: Sequence[Bend],
    ) -> None:
        self._choices, self._columns, self._codings = choices, columns, codings
        self._used, self._incomplete = facts.used, facts.incomplete
        self._targets, self._target, self._bends = targets, target, bends
        equations = {j: self._as_inputs(terms) for j, terms in choices.outcome_terms.items()}
        predictors = equations | {j: self._as_named(terms) for j, terms in choices.predictors.items()}
        selection = {j: self._as_inputs(terms) for j, terms in choices.selection.items()}
        further = self._further_terms() if choices.predicts else []
        by_default = list(dict.fromkeys([*map(variable, self._used), *further]))
        named = [term for terms in (*predictors.values(), *selection.values()) for term in terms]
        self.inputs = list(dict.fromkeys([*by_default, *named]))
        self.places = {expression: place for place, expression in enumerate(self.inputs)}
        self.of_values = self._matrix(predictors, len(by_default) if choices.predicts else 0)
        self.of_selection = self._matrix(selection, len(by_default))

    def _is_dummy(self, term: Expression) -> bool:
        return len(term.inputs) == 1 and self._codings[min(term.inputs)].column.levels > 0

    def _as_inputs(self, terms: Iterable[Expression], passively: bool = False) -> list[Expression]:
        """What an imputation model can take of an analysis's terms.

        A term of complete columns is taken as it is. For one with an incomplete column its columns stand in,
        unless it is to follow them `passively`; so does a categorical column for its dummies.
        """
        taken: list[Expression] = []
        for term in terms:
            changes = is_passive(term, self._incomplete)
            if self._is_dummy(term) or (changes and (is_linear(term) or not passively)):
                taken += [variable(j) for j in sorted(term.inputs)]
            elif term.inputs:
                taken.append(term)
        return list(dict.fromkeys(taken))

    def _as_named(self, terms: Iterable[Expression]) -> list[Expression]:
        """The predictors that an option names."""
        knowledge, taken = self._choices.knowledge, []
        for term in terms:
            if (j := term.column) is not None and j in knowledge.applies and j not in knowledge.derived:
                taken += self._as_inputs(knowledge.stand_ins(j, self._columns[j]), passively=True)
            elif (own := knowledge.as_term(term)).inputs:
                taken.append(own)
        return taken

    def _further_terms(self) -> list[Expression]:
        knowledge, further = self._choices.knowledge, []
        for target in self._targets:
            further += self._as_inputs(target.terms, target is self._target or target.is_gated)
            if self._choices.baseline is None and (hazard := target.hazard(self._incomplete)):
                further += [hazard, *self._events(target)]
        if self._target:
            further += self._as_inputs(self._target.outcome[:1], passively=True)
        further += self._bends
        passive = [knowledge.as_term(variable(j)) for j in knowledge.derived if j not in self._used]
        for j in knowledge.applies.keys() - knowledge.derived.keys():
            passive += knowledge.stand_ins(j, self._columns[j])
        curved = [term for term in passive if not is_linear(term)]
        return further + self._as_inputs(curved, passively=True)

    def _events(self, target: Target) -> list[Expression]:
        """The event as a term of its own, where the column that it comes from would say more."""
        event = target.outcome[1]
        is_all = self._is_dummy(event) and (
            target is self._target or self._codings[min(event.inputs)].column.levels == 2
        )
        return [] if is_all or not event.inputs else [event]

    def _silent(self) -> set[int]:
        """The columns that by default predict nothing, since terms stand in for them."""
        knowledge = self._choices.knowledge
        silent = {*knowledge.applies, *knowledge.by}
        for target in self._targets:
            if (
                self._choices.baseline is None
                and target is not self._target
                and target.hazard(self._incomplete)
            ):
                silent |= Design([target.outcome[0], *self._events(target)]).inputs - target.covariates
        return silent

    def _matrix(self, chosen: Terms, by_default: int) -> Flags:
        flags, silent = np.zeros((len(self.inputs), len(self.inputs)), bool), self._silent()
        flags[: len(self._used), :by_default] = True
        flags[:, [place for place, j in enumerate(self._used) if j in silent]] = False
        own_places = {j: place for place, j in enumerate(self._used)}
        for bend in self._bends:
            flags[[own_places[j] for j in bend.spared & own_places.keys()], self.places[bend]] = False
        if unvouched := self._choices.unvouched:
            is_vouched = np.array([unvouched.isdisjoint(term.inputs) for term in self.inputs])
            flags[np.ix_(is_vouched, ~is_vouched)] = False
        for place, j in enumerate(self._used):
            if j in chosen:
                flags[place] = False
                flags[place, [self.places[term] for term in chosen[j]]] = True
        for place, term in enumerate(self.inputs):  # nothing predicts its own parts
            for j in term.inputs:
                flags[own_places[j], place] = False
        return flags

    def knows(self, j: int, term: Expression, is_sampled: bool) -> bool:
        """Whether the imputations of column j allow for a term. A sampler allows for all that there are."""
        k = min(term.inputs) if len(term.inputs) == 1 else -1
        if k in self._codings and (self._is_dummy(term) or len(self._columns[k].labels) == 2):
            term = variable(k)  # whose dummies span every function of it
        if j not in self._codings or j not in self._incomplete or term.column == j or not term.inputs:
            return True
        if term not in self.places:
            return (
                term.column is None
                and is_linear(term)
                and all(self.knows(j, variable(k), is_sampled) for k in term.inputs)
            )
        is_stood_in_for = term.column in self._silent() and j not in self._choices.predictors
        return is_sampled or is_stood_in_for or self.of_values[self._used.index(j), self.places[term]]
