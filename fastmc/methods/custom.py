"""A user's function as a method: `function(rng, data, **factors)`.

It returns one completed (or reduced) data set, a list of completed ones to pool, or its own table
of estimates.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastmc.analysis.fits import Fits, pool_fits
from fastmc.analysis.regression import Analysis
from fastmc.core.batch import Batch
from fastmc.core.frames import to_batch, to_frame
from fastmc.core.functions import Failure, with_factors
from fastmc.errors import InputError
from fastmc.methods.deletion import fit_available
from fastmc.methods.method import Handler, Setting
from fastmc_kernels import NOT_CONVERGED, OK
from fastmc_kernels.compiler.jit import Generator


def _read_table(table: pd.DataFrame, analysis: Analysis, n_used: int) -> Fits:
    absent = [term for term in analysis.terms if term not in table.index]
    if absent:
        raise InputError(f"the table of estimates lacks the terms {absent}; its index is {list(table.index)}")
    if not table.index.is_unique:
        raise InputError(f"the table of estimates repeats a term: {list(table.index)}")
    if ("lower" in table) != ("upper" in table):
        raise InputError("the table of estimates needs both lower and upper, or neither")
    rows = table.loc[list(analysis.terms)].assign(df=lambda rows: rows.get("df", np.inf))
    estimate, se, df = (np.array([rows[name]], np.float64) for name in ("estimate", "se", "df"))
    limits = np.array([[rows["lower"]], [rows["upper"]]], np.float64) if "lower" in table else None
    usable = np.isfinite(estimate + se).all() and (limits is None or (limits[0] <= limits[1]).all())
    return Fits(
        estimate,
        se,
        df,
        np.array([OK if usable else NOT_CONVERGED]),
        np.array([n_used]),
        limits=limits if usable else None,
    )


def _labelled(array: np.ndarray, given: Batch) -> pd.DataFrame:
    """An array has no names, so only its observed values can show that its columns are the data's."""
    if array.shape == given.values[0].T.shape:
        data = pd.DataFrame(array, columns=[column.name for column in given.columns])
        if np.allclose(to_batch(data, given.columns).values[given.observed], given.values[given.observed]):
            return data
    raise InputError("an array must keep the data's rows, columns and observed values; or return a DataFrame")


def _read_data(data: Any, setting: Setting, given: Batch) -> Batch:
    if isinstance(data, np.ndarray):
        data = _labelled(data, given)
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            "a method must return a data set, a list of completed data sets, or a table indexed by term "
            f"with the columns estimate and se; got {type(data).__name__}"
        )
    unused = {c.name: None for j, c in enumerate(setting.columns) if j not in setting.analysed}
    batch = to_batch(data.assign(**unused) if unused else data, setting.columns)
    for analysis in setting.analyses:
        if analysis.family != "gaussian" and (abs(analysis.y(batch.values) - 0.5) > 0.5).any():
            raise InputError(f"the outcome of {analysis.formula!r} was given values outside 0 to 1")
    return batch


def _pool(completed: list[Batch], setting: Setting) -> list[Fits]:
    values = np.concatenate([one.values for one in completed])
    stack = Batch(setting.columns, values, ~np.isnan(values))
    if not stack.complete_rows(setting.analysed).all():
        raise InputError("a completed data set still has missing values")
    n = values.shape[2]
    return [
        pool_fits(
            fits.estimate[:, None],
            fits.se[:, None] ** 2,
            n - fits.se.shape[1],
            fits.status.max(keepdims=True),
            np.array([n]),
        )
        for fits in fit_available(setting, stack)
    ]


def _interpret(result: Any, setting: Setting, given: Batch) -> list[Fits]:
    names = {column.name for column in setting.columns}
    if isinstance(result, pd.DataFrame) and {"estimate", "se"} <= set(result.columns) - names:
        return [_read_table(result, analysis, given.values.shape[2]) for analysis in setting.analyses]
    completed = [
        _read_data(one, setting, given) for one in (result if isinstance(result, list | tuple) else [result])
    ]
    return fit_available(setting, completed[0]) if len(completed) == 1 else _pool(completed, setting)


def bind_function(function: Callable[..., Any], factors: Mapping[str, Any], setting: Setting) -> Handler:
    call = with_factors(function, ["rng", "data"], factors)

    def fit(rng: Generator, batch: Batch) -> list[Fits]:
        try:
            return _interpret(call(rng, to_frame(batch, 0)), setting, batch)
        except Exception as error:
            return failed_fits(setting, Failure.of(error))

    return Handler(fit, compiled=False)


def failed_fits(setting: Setting, failure: Failure) -> list[Fits]:
    """What one replication gets when a user's function has raised."""
    return [Fits.failed(len(analysis.terms), failure) for analysis in setting.analyses]
