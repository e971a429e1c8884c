"""Saying what a chain did about predictors that it could not use as they were."""

from collections.abc import Iterator

import numpy as np

from fastmc.core.batch import Batch
from fastmc.core.text import quoted
from fastmc.methods.mi.linear_search import EXACT, find_relations
from fastmc.methods.mi.model import ImputationModel
from fastmc.methods.mi.running import predictor_counts
from fastmc_kernels import Plan
from fastmc_kernels.compiler.jit import Flags
from fastmc_kernels.imputers import LRD, NORM, PMM

_MANY_PREDICTORS = 20
_MUCH_NOISE = 0.15  # of a column's residual variance


def adjustment_notes(adjusted: Flags, model: ImputationModel) -> Iterator[str]:
    """From the kernels' `Chain.adjusted`."""
    names = [column.name for column in model.columns]
    if ridged := [names[j] for j in np.flatnonzero(adjusted.diagonal())]:
        yield f"the models of {quoted(ridged)} have more predictors than rows, so they took a ridge penalty"
    dropped = adjusted & ~np.eye(len(adjusted), dtype=bool)
    for j, c in np.argwhere(dropped).tolist():
        dropped[j, c] = not model.is_expected(j, c)
    for place in np.flatnonzero(dropped.any(axis=0)).tolist():
        yield (
            f"{model.name_of(place)} is constant, duplicated or collinear where "
            f"{quoted(names[j] for j in np.flatnonzero(dropped[:, place]))} is observed, "
            "so its redundant part was dropped as a predictor"
        )


def crowding_notes(data: Batch, plan: Plan) -> Iterator[str]:
    """With k predictors and n rows, the fit and its draw each add k / (n - k) of the residual variance."""
    rows, k = data.observed[0].shape[1], predictor_counts(plan)[: len(data.columns)]
    n = np.array([np.count_nonzero(own) for own in data.observed[0, : len(k)]])
    excess = (1 - n / rows) * 2 * k / np.maximum(n - k, 1)
    is_linear = np.isin(plan.imputers[: len(k)], [LRD, PMM, NORM])
    if crowded := np.flatnonzero(is_linear & (k >= _MANY_PREDICTORS) & (excess > _MUCH_NOISE)).tolist():
        names = quoted(data.columns[j].name for j in crowded[:3])
        others = f" and {len(crowded) - 3} more" if len(crowded) > 3 else ""
        yield (
            f"{names}{others} have too few rows for so many predictors, so their imputations are noisy and "
            "their correlations too weak; name fewer predictors, or let fastmc.fit choose them for a formula"
        )


def collinearity_notes(data: Batch, adjusted: Flags) -> Iterator[str]:
    """A logit's pseudo-cases keep collinear predictors in it, so there `adjusted` does not show them."""
    is_complete = data.observed[0].all(axis=1)
    imputes_levels = any(column.levels and not is_complete[j] for j, column in enumerate(data.columns))
    if not imputes_levels or (adjusted & ~np.eye(len(adjusted), dtype=bool)).any():
        return
    complete = [j for j, column in enumerate(data.columns) if is_complete[j] and column.levels <= 2]
    for members, _, _ in find_relations(data.values[0], complete, complete[::-1], EXACT):
        names = quoted(data.columns[j].name for j in sorted(members))
        yield f"{names} are collinear, so they shared their effect"
