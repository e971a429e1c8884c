"""What a family is. No other code knows more of one than this."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats, Integers, Matrix, inlined, routine
from fastmc_kernels.compiler.lanes import WIDTH, load, splat, store, total, where
from fastmc_kernels.compiler.sockets import Registry, Socket, unit_calling
from fastmc_kernels.kinds import Kind
from fastmc_kernels.numerics.linalg import orthonormalise, predict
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
    offset: Floats  # added to the linear predictor; empty if there is none
    tolerance: float  # the Newton decrement at which the fit may stop


def normal_df(rows: Integers, parameters: int) -> Floats:
    return np.full(len(rows), math.inf)


def residual_df(rows: Integers, parameters: int) -> Floats:
    return (rows - parameters).astype(np.float64)


def no_parameters(labels: tuple[Any, ...]) -> tuple[str, ...]:
    return ()


@inlined
def no_baseline(sample: Sample, work: Workspace) -> None:
    pass


@inlined
def no_dispersion(sample: Sample, work: Workspace) -> float:
    return 1.0


@dataclass(frozen=True)
class Family:
    """A kind of regression. `fit`, `log_density` and the three after them are compiled functions.

    fit(sample, work): maximises the weighted likelihood from `work.theta`, which holds the coefficients
        of `sample.x`, then the extra parameters, then a scale that is 1 unless the fit sets it. It leaves
        the Cholesky factor of the information, without the scale, in `work.factor`, and returns a `Search`.
    log_density(y, eta, further, n, out): adds that of each of n cases to `out`, from the outcome's rows,
        the linear predictor, and the extra parameters followed by the scale.
    scores(sample, work, out): after a fit, gives `out` a row for each parameter, with the derivatives of
        each case's weighted log-likelihood. Without it there are no robust standard errors.
    baseline(sample, work): at `work.theta`, turns `sample.y` into what `log_density` reads.
    dispersion(sample, work): after a fit, may set the scale to allow for outcomes that vary more than the
        likelihood says. It returns by what factor the coefficients' variances are then too small.
    outcome: the kinds that each of the outcome's columns may have.
    wrapper: for several columns, the function that a formula wraps them in, as in `Surv(time, event)`.
    intercept: False if the family cannot estimate one, so that formulas lose theirs.
    extra_parameters(labels): the names of the parameters after the coefficients, from the outcome's levels.
    df(rows, parameters): the degrees of freedom of intervals, for fits to so many rows.
    least_squares: whether it estimates the linear projection, so that true values follow from moments.
    centred: whether a constant in the linear predictor only adds to each extra parameter.
    not_negative: whether the outcome's first column is a count or a time.
    takes_offset: whether the fit reads `sample.offset`.
    takes_strata: whether the outcome may have a further column, with each case's stratum from 0.
    suits_plain_imputation: whether models that are linear in the outcome impute its covariates well.
    imputer: the name of the one that draws its outcome as it models it, if the default does not.
    mean(eta): NumPy's function for the outcome's mean and its derivative, if eta settles them.
    cumulative(z): for ordered levels, the same for P(y <= c), where z is cut point c minus eta.
    ratio: what the exponential of a coefficient is the ratio of, such as "odds".
    scratch_rows: how many rows of `work.rows` the fit uses.
    spare_rows: how many more it would otherwise allocate, and how many for each coefficient.
    kept_rows: how many it can keep for the next fit to the same outcome, as the last of `work.rows`. A
        caller gives both these and the spare ones, with room for n + 1 cases, or neither.
    """

    name: str
    fit: Callable[[Sample, Workspace], Search]
    log_density: Callable[[Floats, Floats, Floats, int, Floats], None]
    outcome: tuple[Kind, ...] = (Kind.NUMBERS | Kind.BINARY,)
    wrapper: str = ""
    intercept: bool = True
    extra_parameters: Callable[[tuple[Any, ...]], tuple[str, ...]] = no_parameters
    df: Callable[[Integers, int], Floats] = normal_df
    least_squares: bool = False
    scratch_rows: int = SCRATCH_ROWS
    scores: Callable[[Sample, Workspace, Floats], None] | None = None
    baseline: Callable[[Sample, Workspace], None] = no_baseline
    dispersion: Callable[[Sample, Workspace], float] = no_dispersion
    centred: bool = False
    not_negative: bool = False
    takes_offset: bool = False
    takes_strata: bool = False
    suits_plain_imputation: bool = False
    imputer: str = ""
    mean: Callable[[Floats], tuple[Floats, Floats]] | None = None
    ratio: str = ""
    cumulative: Callable[[Floats], tuple[Floats, Floats]] | None = None
    spare_rows: tuple[int, int] = (0, 0)
    kept_rows: int = 0

    @property
    def has_levels(self) -> bool:
        """Whether its outcome is ordered levels, which the fit gets as the codes 0, 1, ..."""
        return Kind.ORDINAL in self.outcome[0] and not self.outcome[0] & Kind.NUMBERS

    @property
    def has_event(self) -> bool:
        """Whether its outcome is a time, and whether that ended in an event."""
        return self.outcome[1:] == (Kind.BINARY,)


FAMILIES = Registry[Family]("fastmc_kernels.families", lambda family: family.fit)
outcome_columns = FAMILIES.trait("outcome_columns", lambda family: len(family.outcome))
has_binary_outcome = FAMILIES.trait("is_binary", lambda family: family.outcome == (Kind.BINARY,))
has_extra_parameters = FAMILIES.trait("extra", lambda family: family.extra_parameters is not no_parameters)
scratch_rows = FAMILIES.trait("scratch_rows", lambda family: family.scratch_rows)
spare_rows = FAMILIES.trait("spare_rows", lambda family: family.spare_rows[0])
spare_rows_each = FAMILIES.trait("spare_rows_each", lambda family: family.spare_rows[1])
kept_rows = FAMILIES.trait("kept_rows", lambda family: family.kept_rows)
has_levels = FAMILIES.trait("has_levels", lambda family: family.has_levels)
has_event = FAMILIES.trait("has_event", lambda family: family.has_event)
is_centred = FAMILIES.trait("centred", lambda family: family.centred)
is_not_negative = FAMILIES.trait("not_negative", lambda family: family.not_negative)
has_scores = FAMILIES.trait("scores", lambda family: family.scores is not None)
takes_offset = FAMILIES.trait("offset", lambda family: family.takes_offset)
takes_strata = FAMILIES.trait("strata", lambda family: family.takes_strata)


def _fit_unit(number: int) -> Any:
    fit = FAMILIES.records[number].fit

    @unit_calling(fit)
    def fit_family(sample: Sample, work: Workspace) -> Search:
        return fit(sample, work)

    return fit_family


def _density_unit(number: int) -> Any:
    log_density = FAMILIES.records[number].log_density

    @unit_calling(log_density)
    def family_density(y: Floats, eta: Floats, further: Floats, n: int, out: Floats) -> None:
        log_density(y, eta, further, n, out)

    return family_density


def _scores_unit(number: int) -> Any:
    scores: Any = FAMILIES.records[number].scores

    @unit_calling(scores)
    def family_scores(sample: Sample, work: Workspace, out: Floats) -> None:
        scores(sample, work, out)

    return family_scores


def _baseline_unit(number: int) -> Any:
    baseline = FAMILIES.records[number].baseline

    @unit_calling(baseline)
    def family_baseline(sample: Sample, work: Workspace) -> None:
        baseline(sample, work)

    return family_baseline


def _dispersion_unit(number: int) -> Any:
    dispersion = FAMILIES.records[number].dispersion

    @unit_calling(dispersion)
    def family_dispersion(sample: Sample, work: Workspace) -> float:
        return dispersion(sample, work)

    return family_dispersion


FIT = Socket("family_fit", [Sample, Workspace], Search, _fit_unit)
DENSITY = Socket("family_density", [Matrix, Floats, Floats, int, Floats], None, _density_unit)
SCORES = Socket("family_scores", [Sample, Workspace, Matrix], None, _scores_unit)
BASELINE = Socket("family_baseline", [Sample, Workspace], None, _baseline_unit)
DISPERSION = Socket("family_dispersion", [Sample, Workspace], float, _dispersion_unit)
set_dispersion = DISPERSION.call
fit_sample, add_log_densities, case_scores, set_baseline = FIT.call, DENSITY.call, SCORES.call, BASELINE.call


@routine
def linear_predictor(x: Floats, theta: Floats, offset: Floats, n: int, out: Floats) -> None:
    predict(x, theta, n, out)
    if len(offset):
        for i in range(0, n, WIDTH):
            store(out, i, load(out, i) + load(offset, i))


@routine
def prepare_design(x: Floats, n: int, basis: Floats) -> int:
    """Orthonormalise x, and say whether a model can be fitted to it."""
    if n <= len(x):
        return TOO_FEW_ROWS
    return OK if orthonormalise(x, n, basis) else SINGULAR


@inlined
def counted_cases(weight: Floats, n: int) -> int:
    """Those whose weight is not zero."""
    cases = splat(0.0)
    for i in range(0, n, WIDTH):
        cases += where(load(weight, i) > 0.0, 1.0, 0.0)
    return int(total(cases))


@routine
def _shift_counted(row: Floats, shift: float, weight: Floats, n: int) -> float:
    """Take `shift` from the cases that count, and zero the others; returns their sum."""
    sums = splat(0.0)
    for i in range(0, n, WIDTH):
        values = where(load(weight, i) > 0.0, load(row, i) - shift, 0.0)
        store(row, i, values)
        sums += values
    return total(sums)


@routine
def prepare_sample(family: int, sample: Sample, means: Floats) -> int:
    """`prepare_design` on the cases that count, after centring where the family allows it."""
    x, basis, weight, n, k = sample.x, sample.basis, sample.weight, sample.n, len(sample.x)
    cases = counted_cases(weight, n) if sample.weighted else n
    if cases <= k + sample.extra:
        return TOO_FEW_ROWS
    if cases == n and not is_centred(family):
        return prepare_design(x, n, basis)
    for j in range(k):
        whole, means[j] = _shift_counted(x[j], 0.0, weight, n), 0.0
        for _ in range(2):  # the second pass leaves a constant at exactly zero
            if is_centred(family):
                means[j] += whole / cases
                whole = _shift_counted(x[j], whole / cases, weight, n)
    status = prepare_design(x, n, basis)
    for t in range(k):
        shift = 0.0
        for j in range(k):
            shift += basis[t, j] * means[j]
        for e in range(k, k + sample.extra):
            basis[t, e] = shift
    return status
