"""A user's `@njit` function as a method, looped in compiled code.

`function(rng, values, observed, **factors)` returns (estimates, ses), one of each per term. It may add a
status and the number of rows that it used.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from fastmc.analysis.fits import Details, Fits, from_errors
from fastmc.analysis.returned import overall_status
from fastmc.core.batch import Batch
from fastmc.core.functions import Failure, compiling
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.method import AuxiliaryMethod, Handler, Setting
from fastmc_kernels import BOUNDARY, NOT_CONVERGED, OK
from fastmc_kernels.compiler.internals import result_type
from fastmc_kernels.compiler.jit import Flags, Floats, Generator, Integers
from fastmc_kernels.status import ERROR, NOT_ESTIMATED

_GIVEN = ["rng", "values", "observed"]
_MATRICES = types.float64[:, ::1], types.boolean[:, ::1]
_REAL = (types.Float, types.Integer)


def _store(given: Any, out: Floats) -> None:
    """Copy a number, a tuple, a list or a vector."""
    raise NotImplementedError("for compiled code only")


@overload(_store)
def _store_by_type(given, out):  # type: ignore[no-untyped-def]
    def store_each(given, out):  # type: ignore[no-untyped-def]
        if len(given) != len(out):
            raise ValueError("a compiled method must return one estimate and one se for each term")
        for t in range(len(out)):
            out[t] = given[t]

    def store_one(given, out):  # type: ignore[no-untyped-def]
        _store((given,), out)

    return store_one if isinstance(given, _REAL) else store_each


def _check_result(result: Any) -> None:
    def is_numbers(part: Any) -> bool:
        return isinstance(getattr(part, "dtype", part), _REAL) and getattr(part, "ndim", 1) == 1

    parts = list(result) if isinstance(result, types.BaseTuple) else []
    has_form = 2 <= len(parts) <= 4 and all(isinstance(part, types.Integer) for part in parts[2:])
    if not (has_form and is_numbers(parts[0]) and is_numbers(parts[1])):
        raise InputError(
            f"a compiled method must return (estimates, ses), and may add a status and n_used; got {result}"
        )


@functools.lru_cache(maxsize=64)
def _loop_over(function: Any, factor_types: tuple[Any, ...]) -> Callable[..., None]:
    """The loop for one function. `done[0]` counts the replications, so it can go on after an exception."""
    arguments = (numba.typeof(np.random.default_rng(0)), *_MATRICES, *factor_types)
    with compiling(f"{function.__name__}({', '.join(_GIVEN)})"):
        returned = result_type(function, arguments)
    _check_result(returned)
    given_counts = len(returned) - 2

    @numba.njit(nogil=True)
    def loop(
        rng: Generator,
        values: Floats,
        observed: Flags,
        factors: Any,
        out: Floats,
        counts: Integers,
        done: Integers,
    ) -> None:
        _, p, n = values.shape
        own_values, own_observed = np.empty((n, p)), np.empty((n, p), np.bool_)
        for r in range(done[0], len(values)):
            # Filled anew each time, since the function may write to them.
            for j in range(p):
                for i in range(n):
                    own_observed[i, j] = observed[r, j, i]
                    own_values[i, j] = values[r, j, i]
            result = function(rng, own_values, own_observed, *factors)
            _store(result[0], out[0, r])
            _store(result[1], out[1, r])
            counts[0, r], counts[1, r] = result[2:] + (OK, n)[given_counts:]
            done[0] = r + 1

    return loop


def _term_statuses(estimate: Floats, se: Floats, status: Integers) -> Integers:
    """A NaN beside other estimates is a term left out. Any other that is unusable has failed."""
    is_left_out = np.isnan(estimate) & ~np.isnan(estimate).all(axis=1, keepdims=True)
    failure = np.where(is_left_out, NOT_ESTIMATED, NOT_CONVERGED)
    is_usable = np.isfinite(estimate + se) & (se >= 0)
    return np.where((status[:, None] > BOUNDARY) | is_usable, status[:, None], failure)


class CompiledMethod(AuxiliaryMethod):
    function: Callable[..., Any]

    def _factors(self, setting: Setting) -> tuple[Any, ...]:
        """The function's further arguments, in order: each a factor's level, or else its default."""
        keywords = setting.factors.fill(self.function, _GIVEN).keywords
        further = list(inspect.signature(self.function).parameters.values())[len(_GIVEN) :]
        return tuple(keywords.get(parameter.name, parameter.default) for parameter in further)

    def bind(self, setting: Setting) -> Handler:
        factors = self._factors(setting)
        try:
            factor_types = tuple(map(numba.typeof, factors))
        except ValueError:
            raise InputError(
                f"a compiled method takes numbers, text and lists as factors, not {factors}"
            ) from None
        loop = _loop_over(self.function, factor_types)
        taken = self.columns_taken(setting)
        order = f"the function got the columns {quoted((setting.columns[j].name for j in taken), most=50)}"
        ends = np.cumsum([len(analysis.terms) for analysis in setting.analyses]).tolist()

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            batch = batch.with_columns(taken)
            replications, _, rows = batch.values.shape
            estimate, se = out = np.full((2, replications, ends[-1]), np.nan)
            status, n_used = counts = np.zeros((2, replications), np.int64)
            n_used[:], done, failures = rows, np.zeros(1, np.int64), {}
            while done[0] < replications:
                try:
                    loop(execution.rng, batch.values, batch.observed, factors, out, counts, done)
                except Exception as error:
                    failures[int(done[0])] = Failure.of(error)
                    status[done[0]], n_used[done[0]] = ERROR, 0
                    done[0] += 1
            for r in np.flatnonzero((status < 0) | (status > ERROR)).tolist():
                failures[r], status[r] = Failure.of(InputError(f"{status[r]} is not a status")), ERROR
            statuses = _term_statuses(estimate, se, status)
            return [
                Fits(
                    estimate[:, own],
                    from_errors(se[:, own]),
                    np.full(se[:, own].shape, np.inf),
                    overall_status(statuses[:, own]),
                    n_used,
                    term_status=statuses[:, own],
                    failures=failures,
                    details=lambda r: Details([order], seed=execution.seed),
                )
                for own in map(slice, [0, *ends], ends)
            ]

        return Handler(fit, in_blocks=True, runs_user_code=True)
