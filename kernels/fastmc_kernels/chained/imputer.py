"""What an imputer is. No other code knows more of one than this."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastmc_kernels.chained.chain import Chain, imputed
from fastmc_kernels.compiler.jit import Generator, inlined
from fastmc_kernels.compiler.sockets import Registry, Socket, reference_type, unit_calling
from fastmc_kernels.kinds import Kind
from fastmc_kernels.status import OK

MOST_OPTIONS = 8
NO_KIND = Kind(0)


class Shape(NamedTuple):
    """The sizes of one column's model. The predictors and selectors count dummies and the intercept."""

    observed: int
    missing: int
    levels: int
    predictors: int
    selectors: int
    design_rows: int
    has_parts: int  # if so, a visit is without some cases, and may have fewer predictors


class Room(NamedTuple):
    """What an imputer needs of a chain's arrays."""

    kept: int  # numbers that it keeps from visit to visit
    parameters: int  # the size of `work.theta` and `work.information`
    scratch_rows: int  # of `work.rows`
    fitted_rows: int
    fitted_cases: int
    recipient_rows: int


@inlined
def nothing_to_fit(chain: Chain, j: int) -> int:
    return OK


@inlined
def no_room(shape: Shape) -> Room:
    return Room(0, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Imputer:
    """A way to impute one column from the others. `fit`, `draw` and `workspace` are compiled functions.

    kinds: the columns that it accepts. One with levels holds the codes 0, 1, ...
    fit(chain, j): fits column j's model and returns a status. Several draws may follow one fit.
    draw(rng, chain, j): fills `imputed_values(chain, j)` and returns a status.
    workspace(shape): the `Room` that the two need for a column of this `Shape`.
    options: numbers by name. `options_of(chain, j)` has them in this order.
    new_values: the kinds for which it draws values that the column need not hold, such as fractions.
    shifts: the kinds for which it obeys `delta`.
    ranks: whether an ordered category may count as its ranks.
    selection: whether it has a selection equation. The other columns' models then see where it is missing.
    needs_exclusion: whether, without a selector beyond its predictors, it rests on normality alone.
    proper: False if it draws no parameters, so that pooled intervals are too short.
    most_coefficients: the limit on (levels - 1) x predictors, if its cost calls for one.
    """

    name: str = field(compare=False)
    kinds: Kind
    draw: Callable[[Generator, Chain, int], int]
    fit: Callable[[Chain, int], int] = nothing_to_fit
    workspace: Callable[[Shape], Room] = no_room
    options: Mapping[str, float] = field(default_factory=dict, hash=False)
    new_values: Kind = NO_KIND
    shifts: Kind = NO_KIND
    ranks: bool = False
    selection: bool = False
    most_coefficients: float = math.inf
    needs_exclusion: bool = False
    proper: bool = True

    def __post_init__(self) -> None:
        if len(self.options) > MOST_OPTIONS:
            raise ValueError(f"an imputer may have at most {MOST_OPTIONS} options")

    def with_options(self, **options: float) -> "Imputer":
        """A copy with other values for some options. It shares the compiled code."""
        if unknown := options.keys() - self.options.keys():
            choices = ", ".join(self.options) or "(none)"
            raise ValueError(f"{self.name} has no option {min(unknown)!r}; choose from: {choices}")
        changed = {name: float(value) for name, value in options.items()}
        return dataclasses.replace(self, options={**self.options, **changed})


IMPUTERS = Registry[Imputer]("fastmc_kernels.imputers", lambda imputer: (imputer.fit, imputer.draw))
accepted_kinds = IMPUTERS.trait("kinds", lambda imputer: imputer.kinds)
shifted_kinds = IMPUTERS.trait("shifts", lambda imputer: imputer.shifts)
has_selection = IMPUTERS.trait("selection", lambda imputer: imputer.selection)
_option = IMPUTERS.trait("options", lambda imputer: list(imputer.options.values()), MOST_OPTIONS, float)


@inlined
def option(chain: Chain, j: int, i: int) -> float:
    """The i-th option of column j's imputer. Each choice of options has a number of its own."""
    return _option(chain.columns[j].imputer * MOST_OPTIONS + i)


@inlined
def _check_draws(chain: Chain, j: int, takes_fractions: bool) -> None:
    levels = chain.columns[j].levels
    for value in imputed(chain, j):
        if not abs(value) < 1e150:
            raise ValueError("an imputer drew a value that is NaN, infinite or too large to square")
        is_code = 0 <= value < levels and value == math.floor(value)
        if levels and not is_code and not (levels == 2 and takes_fractions):
            raise ValueError("an imputer of a column with levels must draw its codes, from 0 to levels - 1")


@functools.cache
def _visit_with(fit: Any, draw: Any, takes_fractions: bool, is_trusted: bool) -> Any:
    @unit_calling(fit, draw)
    def visit_column(rng: Generator, reference: Any, j: int, refit: bool) -> int:
        chain = reference[0]
        status = fit(chain, j) if refit else OK
        if status == OK:
            status = draw(rng, chain, j)
        if status == OK and not is_trusted:
            _check_draws(chain, j, takes_fractions)
        return status

    return visit_column


@functools.cache
def _room_with(workspace: Any) -> Any:
    @unit_calling(workspace)
    def room_of_imputer(shape: Shape) -> Room:
        return workspace(shape)

    return room_of_imputer


def _visit_unit(number: int) -> Any:
    imputer = IMPUTERS.records[number]
    takes_fractions = Kind.BINARY in imputer.new_values
    return _visit_with(imputer.fit, imputer.draw, takes_fractions, IMPUTERS.is_built_in(imputer))


VISIT = Socket("imputer_visit", [Generator, reference_type(Chain), int, bool], int, _visit_unit)
ROOM = Socket("imputer_room", [Shape], Room, lambda number: _room_with(IMPUTERS.records[number].workspace))
visit, room_for = VISIT.call, ROOM.call
