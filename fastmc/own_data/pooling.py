"""Rubin's rules for anyone's estimates."""

import math
import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates
from fastmc.analysis.fits import from_errors, pool_fits
from fastmc.analysis.returned import is_statsmodels, read_returned
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc_kernels import BOUNDARY, OK, SINGULAR
from fastmc_kernels.compiler.jit import Floats


def _one_for_each(what: str, given: Any) -> list[Any]:
    """A dict's keys may be imputations or terms, and a set has lost its order and its repeats."""
    if isinstance(given, Mapping | Set | str | bytes) or not isinstance(given, Iterable):
        hint = "; for a dict by imputation, pass list(it.values())" if isinstance(given, Mapping) else ""
        raise InputError(
            f"{what} must be a list with an entry for each imputation, not a {type(given).__name__}{hint}"
        )
    return list(given)


def _by_term(what: str, given: Any) -> tuple[pd.DataFrame, bool]:
    """A row for each imputation, and whether the terms came with labels."""
    rows = [] if isinstance(given, pd.DataFrame) else _one_for_each(what, given)
    labelled = [isinstance(row, pd.Series | Mapping) for row in rows]
    if any(labelled) and not all(labelled):
        raise InputError(f"{what} must name their terms in every imputation, or in none")
    try:
        if any(labelled):
            given = pd.DataFrame([pd.Series(row) for row in rows])
        if not isinstance(given, pd.DataFrame):
            return pd.DataFrame(np.array(rows, float)), False
        return given.astype(float), True
    except (TypeError, ValueError, pd.errors.InvalidIndexError):
        raise InputError(f"{what} must hold a number, or equally many, for each imputation") from None


def _of_fits(fits: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame, Floats | None, float]:
    """Their estimates, variances, mean covariance matrix, and the least of their degrees of freedom."""
    if not all(isinstance(fit, Estimates) or is_statsmodels(fit) for fit in fits):
        raise InputError(
            "give estimates and their variances, or a list of statsmodels results or fastmc fits"
        )
    results = [read_returned(fit) for fit in fits]
    for i, result in enumerate(results):
        if (result.status == SINGULAR).any():
            raise InputError(f"fit {i} has terms that its data cannot identify; leave those out of the model")
        if (result.status > BOUNDARY).any():
            raise InputError(f"fit {i} did not converge, and pooling the others alone would mislead")
    estimates = pd.DataFrame([pd.Series(one.estimate, one.terms) for one in results])
    variances = pd.DataFrame([pd.Series(one.covariance.diagonal(), one.terms) for one in results])
    within = None
    if results and all(one.terms == list(estimates.columns) for one in results):
        within = np.mean([one.covariance for one in results], axis=0)
    return estimates, variances, within, min((one.df_complete.min() for one in results), default=1)


def pool(estimates: Any, variances: Any = None, df_complete: float | None = None) -> Estimates:
    """Pool the analyses of m imputed data sets, with Barnard and Rubin's degrees of freedom.

    estimates, variances: m numbers, m x k arrays or DataFrames, or lists of m Series or dicts by term.
        Or, as `estimates` alone, a list of statsmodels results or fastmc fits.
    df_complete: those of one analysis; by default the results' own, or else infinite.
    """
    df: Any = math.inf
    within = None
    if variances is None:
        fits = _one_for_each("the fits", estimates) if isinstance(estimates, Iterable) else [None]
        estimates, variances, within, df = _of_fits(fits)
    df = df if df_complete is None else df_complete
    (q, _), (u, has_labels) = _by_term("estimates", estimates), _by_term("variances", variances)
    if len(q) < 2:
        raise InputError(f"pooling needs at least two imputations, not {len(q)}")
    if q.shape != u.shape:
        raise InputError(f"the estimates have the shape {q.shape} and the variances {u.shape}")
    # pandas numbers the terms that have no names; those are labels only if the estimates have them too.
    is_numbered = u.columns.equals(pd.RangeIndex(u.shape[1])) and set(u.columns) != set(q.columns)
    is_by_position = is_numbered or not has_labels
    if not (is_by_position or u.columns.equals(q.columns)):
        u = u.reindex(columns=q.columns)
    if not (isinstance(df, numbers.Real) and float(df) > 0):
        raise InputError(f"df_complete must be a positive number or infinity, not {df!r}")
    values, spreads = (np.array(part, float, order="C") for part in (q, u))
    if len(absent := q.columns[~np.isfinite(values + spreads).all(axis=0)]):
        raise InputError(f"term {quoted(absent)} lacks a finite estimate or variance in some imputations")
    if (spreads < 0).any():
        raise InputError("a variance is negative")
    if within is None:
        within = from_errors(np.sqrt(spreads.mean(axis=0)))
    pooled = pool_fits(
        values[:, None], spreads[:, None], within[None], float(df), np.array([OK]), np.array([0])
    )
    return Estimates.of(pooled, list(q.columns), f"Pooled over {len(q)} imputations", rows=None)
