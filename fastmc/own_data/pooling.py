"""Rubin's rules for anyone's estimates."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fastmc.analysis.estimates import Estimates, coefficient_table
from fastmc.errors import InputError
from fastmc.own_data.arguments import quoted
from fastmc_kernels import rubin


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


def _of_models(models: list[Any]) -> tuple[list[Any], list[Any], float]:
    for i, model in enumerate(models):
        if not (hasattr(model, "params") and hasattr(model, "bse")):
            raise InputError("give estimates and their variances, or a list of fitted statsmodels results")
        details = getattr(model, "mle_retvals", None) or {}
        if not (getattr(model, "converged", True) and details.get("converged", True)):
            raise InputError(f"fit {i} did not converge, and pooling the others alone would mislead")

    def flat(part: Any) -> Any:  # a multinomial fit has a column for each outcome level
        return (
            part.unstack() if isinstance(part, pd.DataFrame) else part if part.ndim == 1 else part.T.ravel()
        )

    # With cluster-robust errors, the clusters set the degrees of freedom.
    df = [getattr(fit, "df_resid_inference", None) or getattr(fit, "df_resid", math.inf) for fit in models]
    return [flat(fit.params) for fit in models], [flat(fit.bse) ** 2 for fit in models], min(df, default=1)


def pool(estimates: Any, variances: Any = None, df_complete: float | None = None) -> Estimates:
    """Pool the analyses of m imputed data sets, with Barnard and Rubin's degrees of freedom.

    estimates, variances: m numbers, m x k arrays or DataFrames, or lists of m Series.
        Or, as `estimates` alone, a list of fitted statsmodels results.
    df_complete: those of one analysis; by default the results' own, or else infinite.
    """
    df: Any = math.inf
    if variances is None:
        estimates, variances, df = _of_models(list(estimates) if isinstance(estimates, Iterable) else [None])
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
    pooled = rubin(values, spreads, float(df))
    table = coefficient_table(list(q.columns), *pooled[:3], riv=pooled.riv, fmi=pooled.fmi)
    return Estimates(table, "ok", f"Pooled over {len(q)} imputations")
