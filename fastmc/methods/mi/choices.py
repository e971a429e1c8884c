"""What a user has chosen for chained equations, resolved against the columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numba.extending import is_jitted

from fastmc.core.columns import Column, locate
from fastmc.core.functions import Factors, compiling, name_of
from fastmc.errors import InputError, unknown
from fastmc.formulas.expressions import Design, Expression, read_expression, variable
from fastmc.methods.mi.departures import Departures
from fastmc.methods.mi.knowledge import Knowledge
from fastmc_kernels import IMPUTERS, Imputer, array_imputer
from fastmc_kernels.chained.imputer import ROOM, VISIT
from fastmc_kernels.imputation import DEFAULT_DONORS
from fastmc_kernels.imputers.in_python import python_imputer

Terms = Mapping[int, Sequence[Expression]]
_GIVEN = ["rng", "x", "y", "x_missing"]


@dataclass(frozen=True)
class Choices:
    """What differs from the defaults, keyed by the columns' positions."""

    imputers: Mapping[int, Imputer] = field(default_factory=dict)
    everywhere: Imputer | None = None  # for each other column that it can impute
    baseline: Imputer | None = None  # a deterministic imputer for every column, which needs no guards
    predicts: bool = True  # False if no column has any predictor
    predictors: Terms = field(default_factory=dict)
    # Terms as in an analysis. Where one has an incomplete column, its columns stand in for it.
    outcome_terms: Terms = field(default_factory=dict)
    selection: Terms = field(default_factory=dict)
    delta: Mapping[int, float] = field(default_factory=dict)
    donors: int = DEFAULT_DONORS
    factors: frozenset[int] = frozenset()  # numeric columns whose values are labels
    auxiliary: frozenset[int] | None = None  # None leaves the choice to fastmc
    compatible: bool = False  # whether to suit the imputations to an analysis that needs it
    knowledge: Knowledge = field(default_factory=Knowledge)
    departures: Departures = field(default_factory=Departures)
    unvouched: frozenset[int] = frozenset()  # beside a reference, those that predict only one another
    cluster: int | None = None  # the column whose labels get random effects
    ignores_clusters: bool = False  # even those of an analysis

    def imputer_of(self, j: int) -> Imputer | None:
        return self.imputers.get(j, self.everywhere)

    @property
    def named_imputers(self) -> list[Imputer]:
        return [*self.imputers.values(), *filter(None, [self.everywhere])]

    @property
    def in_equations(self) -> frozenset[int]:
        return frozenset(j for terms in self.selection.values() for term in terms for j in term.inputs)

    @property
    def named(self) -> frozenset[int]:
        """The columns that take part because an option names them."""
        inputs = (j for terms in self.predictors.values() for term in terms for j in term.inputs)
        keys = (*self.imputers, *self.predictors, *self.delta, *self.factors)
        return self.in_equations.union(inputs, keys, self.knowledge.named, self.departures.named)


def unvouched_columns(choices: Choices, named: Iterable[int], count: int) -> frozenset[int]:
    """Those of `count` columns that are not `named`, nor needed to impute these or a reference's."""
    knowledge, vouched = choices.knowledge, set[int]()
    pending = {*named, *choices.departures.in_reference, *knowledge.by}
    while pending:
        vouched.add(j := pending.pop())
        rules = filter(None, [knowledge.derived.get(j), knowledge.applies.get(j)])
        pending |= Design([*choices.predictors.get(j, ()), *rules]).inputs - vouched
    vouched |= {j for j, rule in knowledge.derived.items() if rule.inputs <= vouched}
    return frozenset(j for j in range(count) if j not in vouched and j != choices.cluster)


def factor_names(texts: Iterable[str]) -> dict[str, str]:
    """For each predictor such as `C(school)`, the column whose numbers it takes as labels."""
    return {text: found[1] for text in texts if (found := re.fullmatch(r"C\(`?(.+?)`?\)", text))}


def read_inputs(texts: Sequence[str], columns: Sequence[Column]) -> list[Expression]:
    """Predictors, each a column of any kind, a column in `C()`, or an expression such as `x1:x2`."""
    names = {column.name: j for j, column in enumerate(columns)}
    for text, name in factor_names(texts).items():
        names[text] = locate(name, columns)
        if not columns[names[text]].labels:
            raise InputError(f"{text} needs a column whose few values are known, and {name} is not one")
    return [variable(names[text]) if text in names else read_expression(text, columns) for text in texts]


IMPROPER = "draws no parameters, so pooled intervals are too short"  # by Rubin's rules


def improper_notes(imputers: Iterable[Imputer]) -> tuple[str, ...]:
    names = sorted({imputer.name for imputer in imputers if not imputer.proper})
    return tuple(f"{name} {IMPROPER}" for name in names)


def load_imputer(imputer: Imputer) -> None:
    """Compile an imputer, or take it from the cache."""
    number = IMPUTERS.number(imputer)
    with compiling(f"the imputer {imputer.name}"):
        ROOM.load(number)
        VISIT.load(number)


def _with_options(table: Mapping[str, Any], factors: Factors) -> Imputer:
    options = dict(table)
    if "imputer" not in options:
        raise InputError("a table of an imputer's options needs the key 'imputer'")
    imputer = read_imputer(options.pop("imputer"), factors)
    try:
        return imputer.with_options(**options)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def read_imputer(given: Any, factors: Factors) -> Imputer:
    """An imputer's name, an `Imputer`, a function, or a table of `imputer` and its options."""
    if isinstance(given, Mapping):
        return _with_options(given, factors)
    if isinstance(given, Imputer):
        imputer = given
    elif is_jitted(given):
        Factors().fill(given, _GIVEN)
        imputer = array_imputer(given)
    elif callable(given):
        imputer = python_imputer(factors.fill(given, _GIVEN), name_of(given))
    elif isinstance(given, str) and given in IMPUTERS.named:
        imputer = IMPUTERS.named[given]
    else:
        raise unknown("imputer", given, IMPUTERS.named)
    if not IMPUTERS.is_built_in(imputer):
        load_imputer(imputer)  # now, so that a mistake in it shows before any work
    return imputer
