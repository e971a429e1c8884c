"""What a study estimates beside an analysis's coefficients, whichever method has fitted them."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from fastmc.analysis.fits import CONFIDENCE, Fits, from_errors, limits_at
from fastmc.analysis.linear import combination, wald
from fastmc.analysis.pooling import Combined
from fastmc.core.batch import Batch
from fastmc_kernels import BOUNDARY, OK, SINGULAR
from fastmc_kernels.compiler.jit import Flags, Floats
from fastmc_kernels.status import NOT_ESTIMATED


class Estimand(ABC):
    """One quantity or several. `involved` marks the coefficients that they need."""

    def __init__(self, names: Sequence[str], involved: Flags) -> None:
        self.names, self.involved = tuple(names), involved

    @abstractmethod
    def estimate(self, fits: Fits, batch: Batch, level: float) -> Combined:
        """Limits of its own are the columns lower and upper."""

    def at(self, coefficients: Floats) -> Floats | None:
        """The true values, if the true coefficients alone settle them."""
        return None


def weighted_sums(weights: Floats, coefficients: Floats) -> Floats:
    """A true zero must be exact, or relative measures would divide by rounding error."""
    parts = weights * coefficients
    sums = parts.sum(axis=1)
    return np.where(np.abs(sums) < 1e-13 * np.abs(parts).sum(axis=1), 0.0, sums)


class Contrast(Estimand):
    def __init__(self, name: str, weights: Floats) -> None:
        super().__init__([name], weights != 0)
        self.weights = weights[None]

    def estimate(self, fits: Fits, batch: Batch, level: float) -> Combined:
        return combination(fits, self.weights)

    def at(self, coefficients: Floats) -> Floats:
        return weighted_sums(self.weights, coefficients)


def _length(vectors: Floats) -> Floats:
    return np.sqrt((vectors**2).sum(axis=-1))


class JointTest(Estimand):
    """Its value is the length of the vector b of tested coefficients, which is zero under the null.

    The limits hold the lengths of all vectors in the test's confidence region, an ellipsoid around b.
    The lower one is the distance from zero of a plane that touches it, and is positive just when the test
    rejects. So power is the test's rejection rate. A length has no SE that would hold near zero.
    """

    def __init__(self, name: str, weights: Floats) -> None:
        super().__init__([name], (weights != 0).any(axis=0))
        self.weights = weights

    def estimate(self, fits: Fits, batch: Batch, level: float) -> Combined:
        test, q = wald(fits, self.weights), len(self.weights)
        with np.errstate(all="ignore"):
            distance, radius = np.sqrt(q * test.statistic), np.sqrt(q * test.critical(level))
            length = np.where(np.isnan(distance), np.nan, _length(test.estimate))
            lower = np.where(distance > radius, distance * (distance - radius) / _length(test.direction), 0.0)
            upper = length + radius * np.sqrt(np.trace(test.covariance, axis1=1, axis2=2))
        limits = {"lower": lower[:, None], "upper": upper[:, None]}
        return Combined(length[:, None], np.full((len(length), 1), np.nan), test.df[:, None], limits)

    def at(self, coefficients: Floats) -> Floats:
        return _length(weighted_sums(self.weights, coefficients))[None]


def _as_fits(estimand: Estimand, fits: Fits, batch: Batch, level: float) -> Fits:
    """It has the worst status of its terms, and is not estimated if the method gives no covariances."""
    found, involved = estimand.estimate(fits, batch, level), estimand.involved
    status = fits.statuses[:, involved].max(axis=1, initial=OK, keepdims=True)
    is_known = np.isfinite(fits.covariance[:, involved][:, :, involved].sum(axis=(1, 2)))[:, None]
    is_usable = (status > BOUNDARY) | np.isfinite(found.estimate)
    statuses = np.where(is_usable, status, np.where(is_known, SINGULAR, NOT_ESTIMATED))
    limits = np.array([found.columns["lower"], found.columns["upper"]]) if "lower" in found.columns else None
    covariance = from_errors(found.se)
    return Fits(
        found.estimate, covariance, found.df, fits.status, fits.n_used, found.columns, limits, statuses, level
    )


def _at_level(fits: Fits, level: float) -> Fits:
    return dataclasses.replace(fits, limits=limits_at(fits, level), level=level)


def with_estimands(fits: Fits, estimands: Sequence[Estimand], batch: Batch, level: float) -> Fits:
    """The rows of a study: the coefficients, then the estimands, all with limits at this level."""
    if not estimands:
        return fits if level == CONFIDENCE else _at_level(fits, level)
    parts = [fits, *(_as_fits(estimand, fits, batch, level) for estimand in estimands)]

    def side_by_side(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=-1)

    statuses = side_by_side([part.statuses for part in parts])
    limits = side_by_side([limits_at(part, level) for part in parts])
    columns = {
        name: side_by_side([part.columns.get(name, np.full_like(part.df, np.nan)) for part in parts])
        for name in fits.columns
    }
    return dataclasses.replace(
        fits,
        estimate=side_by_side([part.estimate for part in parts]),
        covariance=from_errors(side_by_side([part.se for part in parts])),
        df=side_by_side([part.df for part in parts]),
        columns=columns,
        limits=np.where(statuses > BOUNDARY, np.nan, limits),
        level=level,
        term_status=statuses,
        pooling=None,
        corrected=None,
    )
