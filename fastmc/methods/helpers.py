"""For methods that by default take every other column, which a wide table's rows cannot bear."""

import dataclasses
import functools
from collections.abc import Callable, Collection

from fastmc.analysis.fits import Details, Fits
from fastmc.core.batch import Batch
from fastmc.core.text import quoted
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler, Setting
from fastmc.methods.mi.auxiliary import bearable, choose_auxiliary, width

_CHOSEN = "the rows cannot bear all other columns, so only those that tell more than chance helped"


def _say_what_is_left_out(fits: Fits, names: list[str]) -> None:
    own_details = fits.details

    def details(r: int) -> Details:
        found = own_details(r)
        found.notes.append(f"left out, as no better than chance: {quoted(names, len(names))}")
        return found

    fits.details, fits.notes = details, fits.notes | {0: [*fits.notes.get(0, ()), _CHOSEN]}


def bind_to_helpers(
    bind: Callable[[frozenset[int]], Handler],
    setting: Setting,
    candidates: Collection[int],
    worth: Callable[[Batch], int],
) -> Handler:
    """`bind(the candidates left out)`, which are chosen for each replication as `mice` chooses them.

    `worth` is the number of rows that one replication has for estimating their coefficients.
    """
    bound, coefficients = (
        functools.lru_cache(maxsize=256)(bind),
        sum(width(setting.columns[j]) for j in candidates),
    )
    if coefficients <= bearable(0) or not setting.analysed & setting.incomplete:
        return bind(frozenset())

    def fit(execution: Execution, batch: Batch) -> list[Fits]:
        left_out = frozenset[int]()
        if coefficients > bearable(worth(batch)):
            left_out = frozenset(candidates) - set(
                choose_auxiliary(batch, sorted(candidates), setting.analysed)
            )
        results = bound(left_out).fit(execution, batch)
        if left_out:
            for fits in results:
                _say_what_is_left_out(fits, [setting.columns[j].name for j in sorted(left_out)])
        return results

    return dataclasses.replace(bound(frozenset(candidates)), fit=fit, in_blocks=False)
