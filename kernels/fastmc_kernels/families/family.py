"""What a family is. No other code knows more of one than this."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Integers, Matrix, routine
from fastmc_kernels.compiler.sockets import Registry, Socket, unit_calling
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import orthonormalise
from fastmc_kernels.numerics.newton import Search, Workspace
from fastmc_kernels.status import OK, SINGULAR, TOO_FEW_ROWS

SCRATCH_ROWS = 3


class Sample(NamedTuple):
    """The data of one fit, with one variable to a row. Past the n cases, x, y and the weights are zero."""

    x: Matrix  # orthonormal: `basis` times the design
    basis: Matrix
    y: Matrix  # the outcome's columns, which a fit may overwrite
    weight: Floats  # how many times each case counts
    weighted: bool  # False if every weight is 1
    n: int
    extra: int  # the number of extra parameters


def normal_df(rows: Integers, parameters: int) -> Floats:
    return np.full(len(rows), math.inf)


def residual_df(rows: Integers, parameters: int) -> Floats:
    return (rows - parameters).astype(np.float64)


def no_parameters(labels: tuple[Any, ...]) -> tuple[str, ...]:
    return ()


@dataclass(frozen=True)
class Family:
    """A kind of regression. `fit` and `log_density` are compiled functions.

    fit(sample, work): maximises the weighted likelihood from `work.theta`, which holds the coefficients
        of `sample.x`, then the extra parameters, then a scale that is 1 unless the fit sets it. It leaves
        the Cholesky factor of the information, without the scale, in `work.factor`, and returns a `Search`.
    log_density(y, eta, further): that of one case, from its outcome's values, its linear predictor, and
        the extra parameters followed by the scale.
    outcome: the kinds that each of the outcome's columns may have.
    wrapper: for several columns, the function that a formula wraps them in, as in `Surv(time, event)`.
    intercept: False if the family cannot estimate one, so that formulas lose theirs.
    extra_parameters(labels): the names of the parameters after the coefficients, from the outcome's levels.
    df(rows, parameters): the degrees of freedom of intervals, for fits to so many rows.
    least_squares: whether it estimates the linear projection, so that true values follow from moments.
    scratch_rows: how many rows of `work.rows` the fit uses.
    """

    name: str
    fit: Callable[[Sample, Workspace], Search]
    log_density: Callable[[Floats, float, Floats], float]
    outcome: tuple[Kind, ...] = (Kind.NUMBERS | Kind.BINARY,)
    wrapper: str = ""
    intercept: bool = True
    extra_parameters: Callable[[tuple[Any, ...]], tuple[str, ...]] = no_parameters
    df: Callable[[Integers, int], Floats] = normal_df
    least_squares: bool = False
    scratch_rows: int = SCRATCH_ROWS


FAMILIES = Registry[Family]("fastmc_kernels.families", lambda family: family.fit)
outcome_columns = FAMILIES.trait("outcome_columns", lambda family: len(family.outcome))
has_binary_outcome = FAMILIES.trait("is_binary", lambda family: family.outcome == (Kind.BINARY,))
has_extra_parameters = FAMILIES.trait("extra", lambda family: family.extra_parameters is not no_parameters)
scratch_rows = FAMILIES.trait("scratch_rows", lambda family: family.scratch_rows)


def _fit_unit(number: int) -> Any:
    fit = FAMILIES.records[number].fit

    @unit_calling(fit)
    def fit_family(sample: Sample, work: Workspace) -> Search:
        return fit(sample, work)

    return fit_family


def _density_unit(number: int) -> Any:
    log_density = FAMILIES.records[number].log_density

    @unit_calling(log_density)
    def family_density(y: Floats, eta: float, further: Floats) -> float:
        return log_density(y, eta, further)

    return family_density


FIT = Socket("family_fit", [Sample, Workspace], Search, _fit_unit)
DENSITY = Socket("family_density", [Floats, float, Floats], float, _density_unit)
fit_sample, case_density = FIT.call, DENSITY.call


@routine
def prepare_design(x: Floats, n: int, basis: Floats) -> int:
    """Orthonormalise x, and say whether a model can be fitted to it."""
    if n <= len(x):
        return TOO_FEW_ROWS
    return OK if orthonormalise(x, n, basis) else SINGULAR
