"""For methods that build their model from the formula and from which columns are incomplete."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler, Setting


def bind_to_holes(bind: Callable[[Setting], Handler], setting: Setting) -> Handler:
    """`bind(setting)`; or where a user's function makes the holes, that for each replication's own."""
    if setting.holes_known:
        return bind(setting)

    @functools.lru_cache(maxsize=256)
    def bound(incomplete: frozenset[int]) -> Handler:
        return bind(dataclasses.replace(setting, incomplete=incomplete, holes_known=True))

    def fit(execution: Execution, batch: Batch) -> list[Fits]:
        incomplete = frozenset(np.flatnonzero(~batch.observed[0].all(axis=1)).tolist())
        return bound(incomplete).fit(execution, batch)

    # Without any holes, what fails is a mistake in the options.
    return dataclasses.replace(bound(frozenset()), fit=fit, in_blocks=False)


def require_formulas(setting: Setting) -> None:
    for analysis in setting.analyses:
        if not isinstance(analysis, Regression):
            raise InputError(f"it needs a formula, but the analysis {analysis.title} is a function")
