"""Rubin's rules for anyone's estimates."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates
from fastmc.analysis.fits import from_errors, pool_fits
from fastmc.analysis.returned import is_statsmodels, read_returned
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc_kernels import BOUNDARY, OK
from fastmc_kernels.compiler.jit import Floats


def _by_term(what: str, given: Any) -> pd.DataFrame:
    """A row for each imputation."""
    try:
        if isinstance(given, pd.DataFrame):
            return given.astype(float)
        rows = list(given)
        if rows and all(isinstance(row, pd.Series) for row in rows):
            return pd.DataFrame(rows).astype(float)
        return pd.DataFrame(np.array(rows, float))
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

    estimates, variances: m numbers, m x k arrays or DataFrames, or lists of m Series.
        Or, as `estimates` alone, a list of statsmodels results or fastmc fits.
    df_complete: those of one analysis; by default the results' own, or else infinite.
    """
    df: Any = math.inf
    within = None
    if variances is None:
        fits = list(estimates) if isinstance(estimates, Iterable) else [None]
        estimates, variances, within, df = _of_fits(fits)
    df = df if df_complete is None else df_complete
    q, u = _by_term("estimates", estimates), _by_term("variances", variances)
    if len(q) < 2:
        raise InputError(f"pooling needs at least two imputations, not {len(q)}")
    if q.shape != u.shape:
        raise InputError(f"the estimates have the shape {q.shape} and the variances {u.shape}")
    if not (isinstance(u.columns, pd.RangeIndex) or u.columns.equals(q.columns)):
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
