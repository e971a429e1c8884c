"""How the fits of one or of many data sets give one estimate, one variance and one joint test.

Each rule keeps the fits, so that whatever is computed from the coefficients later is pooled as they were.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastmc_kernels.compiler.jit import Floats
from fastmc_kernels.numerics.pooling import pool_terms

_NORMAL_975 = 1.959963984540054


class Combined(NamedTuple):
    """Quantities of each replication, as (replications, quantities)."""

    estimate: Floats
    se: Floats
    df: Floats
    columns: dict[str, Floats]  # further ones for a table


class Region(NamedTuple):
    """With q quantities and the error e, e' covariance^-1 e / q has the F distribution on q and `df`."""

    covariance: Floats
    df: Floats


@dataclass
class Pooling:
    """The rule for a single fit, which leaves it as it is.

    In the methods, `values` are (data sets, replications, quantities), and `df` that of a single fit.
    """

    uses_variances: ClassVar[bool] = True

    estimates: Floats  # (data sets, replications, terms)
    within: Floats  # the mean covariance matrix of a replication's fits
    df_complete: Floats  # (replications, terms)
    is_normal: bool = False  # whether the user has asked for normal intervals

    def combine(self, values: Floats, variances: Floats, df: Floats) -> Combined:
        """`variances` has those of each data set, or their mean as the only one."""
        return Combined(values[0], np.sqrt(variances[0]), df, {})

    def region(self, values: Floats, within: Floats, df: Floats) -> Region:
        return Region(within, df)

    def needed(self, cv: float) -> Floats | None:
        """For each term, the m at which imputing again would change its SE by about the share `cv`."""
        return None


def _spread(values: Floats) -> Floats:
    """The sums of squares and products about the mean of the data sets, for each replication."""
    by_set = np.ascontiguousarray(values.transpose(1, 2, 0))
    deviations = by_set - by_set.mean(axis=2, keepdims=True)
    return deviations @ deviations.swapaxes(1, 2)


def solved(matrices: Floats, right: Floats) -> Floats:
    """matrices^-1 right for each replication; NaN where its matrix is not positive definite."""
    with np.errstate(all="ignore"):
        scale = np.sqrt(matrices.diagonal(axis1=1, axis2=2))[:, :, None]
        correlations, identity = matrices / scale / scale.swapaxes(1, 2), np.eye(matrices.shape[1])
        usable = np.isfinite(correlations).all(axis=(1, 2), keepdims=True)
        usable &= np.linalg.eigvalsh(np.where(usable, correlations, identity))[:, :1, None] > 1e-13
        solution = np.linalg.solve(np.where(usable, correlations, identity), right / scale) / scale
    return np.where(usable, solution, np.nan)


def _d1_df(riv: Floats, q: int, m: int, df_complete: Floats) -> Floats:
    """Reiter's (2007), or for an infinite `df_complete` that of Li, Raghunathan and Rubin (1991).

    Reiter's series holds only above 4 degrees of freedom. Below, the large-sample ones and those of the
    observed data are combined as Barnard and Rubin do.
    """
    t = q * (m - 1)
    with np.errstate(all="ignore"):
        complete = df_complete * (1 - 2 / (df_complete + 3))
        if t > 4:
            large = 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
        else:
            large = t * (1 + 1 / q) * (1 + 1 / riv) ** 2 / 2
        combined = 1 / (1 / large + (1 + riv) / complete)
        if t <= 4:
            return combined
        a = riv * t / (t - 2)
        less_two, less_four = complete - 2 * (1 + a), complete - 4 * (1 + a)
        series = (
            less_two / (1 + a) ** 2
            + 4 / (1 + a)
            + 4 / less_two
            + 8 * (less_two / (1 + a) + 1) / less_four
            + 16 * less_two / less_four**2
        )
        small = 4 + less_four / (1 + a**2 * series / (t - 4))
    return np.where(np.isfinite(df_complete) & (less_four > 0), small, combined)


@dataclass
class Rubin(Pooling):
    """Rubin's rules, with Barnard and Rubin's degrees of freedom, and the joint test D1."""

    def combine(self, values: Floats, variances: Floats, df: Floats) -> Combined:
        m, shape = len(values), values.shape[1:]
        flat = [np.full(values.shape, part, np.float64).reshape(m, -1) for part in (values, variances)]
        pooled = pool_terms(flat[0], flat[1], np.full(shape, np.where(df > 0, df, 1.0), np.float64).ravel())
        estimate, se, pooled_df, riv, fmi = (part.reshape(shape) for part in pooled)
        return Combined(estimate, se, pooled_df, {"riv": riv, "fmi": fmi})

    def between(self, values: Floats) -> Floats:
        """What imputing adds to the covariance matrix: (1 + 1/m) B."""
        m = len(values)
        return _spread(values) * ((1 + 1 / m) / (m - 1))

    def region(self, values: Floats, within: Floats, df: Floats) -> Region:
        m, _, q = values.shape
        riv = np.maximum(np.trace(solved(within, self.between(values)), axis1=1, axis2=2) / q, 0.0)
        return Region(within * (1 + riv[:, None, None]), _d1_df(riv, q, m, df))

    def needed(self, cv: float) -> Floats:
        """Von Hippel's (2020) rule, at the upper 95% limit of the fraction of missing information."""
        variances = self.within.diagonal(axis1=1, axis2=2)[None]
        columns = self.combine(self.estimates, variances, self.df_complete).columns
        fmi = np.where(columns["riv"] == 0, 0.0, columns["fmi"])
        upper = fmi / (fmi + (1 - fmi) * np.exp(-_NORMAL_975 * np.sqrt(2 / len(self.estimates))))
        return np.maximum(np.ceil(1 + (upper / cv) ** 2 / 2), 2)


@dataclass
class Bootstrap(Pooling):
    """B resamples, each imputed D times in a row (von Hippel and Bartlett 2021).

    With the mean squares between and within resamples, the variance is (1 + 1/B) MSB / D - MSW / D.
    `df_complete` is infinite, unless clusters were resampled.
    """

    uses_variances: ClassVar[bool] = False

    each: int = 2  # D

    def _deviations(self, values: Floats) -> tuple[Floats, Floats]:
        """Of the resamples' means and within resamples. Their squares add up to the variance's two parts."""
        grouped = values.reshape(-1, self.each, *values.shape[1:])
        means, count = grouped.mean(axis=1), len(grouped)
        between = (means - means.mean(axis=0)) * np.sqrt((1 + 1 / count) / (count - 1))
        within = (grouped - means[:, None]) / np.sqrt(self.each * count * max(self.each - 1, 1))
        return between, within.reshape(values.shape)

    def _variance(self, values: Floats) -> tuple[Floats, Floats]:
        """With Satterthwaite's degrees of freedom."""
        between, within = ((part**2).sum(axis=0) for part in self._deviations(values))
        count = len(values) // self.each
        with np.errstate(invalid="ignore"):
            df = (between - within) ** 2 / (
                between**2 / (count - 1) + within**2 / (count * max(self.each - 1, 1))
            )
        # Where chance makes the difference negative, the larger part alone errs on the safe side.
        is_positive = between > within
        variance = np.where(is_positive, between - within, np.maximum(between, within))
        return variance, np.where(is_positive, np.maximum(df, 1.0), count - 1.0)

    def combine(self, values: Floats, variances: Floats, df: Floats) -> Combined:
        variance, own_df = self._variance(values)
        return Combined(values.mean(axis=0), np.sqrt(variance), 1 / (1 / own_df + 1 / df), {})

    def covariance(self, values: Floats) -> Floats:
        between, within = self._deviations(values)
        return _spread(between) - _spread(within)

    def region(self, values: Floats, within: Floats, df: Floats) -> Region:
        """Hotelling's, since the covariance matrix is itself estimated from few resamples."""
        q, (variance, own_df) = values.shape[2], self._variance(values)
        covariance, mean_df = self.covariance(values), 1 / (1 / own_df).mean(axis=1)
        np.einsum("rqq->rq", covariance)[:] = variance
        left = np.where(mean_df > q - 1, mean_df - q + 1, np.nan)
        return Region(covariance * (mean_df / left)[:, None, None], 1 / (1 / left + 1 / df))

    def needed(self, cv: float) -> Floats:
        """An SE on df degrees of freedom varies by 1 / sqrt(2 df), and they grow as the resamples do."""
        resamples = len(self.estimates) / self.each / (2 * cv**2 * self._variance(self.estimates)[1])
        return np.ceil(resamples) * self.each
