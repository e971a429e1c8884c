"""What a method returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc.core.functions import Failure
from fastmc_kernels import BOUNDARY, rubin
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.status import ERROR

CONFIDENCE = 0.95


class NamedTable(NamedTuple):
    heading: str
    table: pd.DataFrame


@dataclass
class Details:
    """What else a method can say of one fit. It is asked only on a user's table, so it may take its time."""

    notes: list[str] = field(default_factory=list)
    tables: dict[str, NamedTable] = field(default_factory=dict)
    loglik: float | None = None
    title: str = ""  # what to add to the fit's own
    seed: int | None = None  # if the fit depends on it


def no_details(replication: int) -> Details:
    return Details()


@dataclass
class Fits:
    """One analysis of each replication. The numbers are (replications, terms), and NaN for a failed fit.

    `covariance` is (replications, terms, terms), with NaN where a user's function gives none.
    """

    estimate: Floats
    covariance: Floats
    df: Floats
    status: Integers
    n_used: Integers
    columns: dict[str, Floats] = field(default_factory=dict)  # further ones for a table, such as fmi
    limits: Floats | None = None  # (2, replications, terms), from a method with intervals of its own
    term_status: Integers | None = None  # where a replication's terms differ in status
    notes: dict[int, list[str]] = field(default_factory=dict)  # by replication: what fastmc decided by itself
    failures: dict[int, Failure] = field(default_factory=dict)
    details: Callable[[int], Details] = no_details
    completed: Callable[[int], list[pd.DataFrame]] | None = None  # a replication's imputed data sets
    imputations: Any = None  # the same for all replications, as the `Imputations` of an imputation method

    def __post_init__(self) -> None:
        if (self.status if self.term_status is None else self.term_status).max() > BOUNDARY:
            failed = self.statuses > BOUNDARY
            self.estimate[failed] = self.df[failed] = np.nan
            self.covariance[failed[:, :, None] | failed[:, None, :]] = np.nan

    def withhold(self, r: int, terms: Flags, status: int, note: str) -> None:
        """Fail some terms of one replication. Its own status changes only if that leaves none."""
        self.term_status = self.statuses
        self.term_status[r, terms] = status
        if terms.all():
            self.status[r] = status
        for values in self.columns.values():
            values[r, terms] = np.nan
        self.notes = self.notes | {r: [note, *self.notes.get(r, ())]}
        self.__post_init__()

    @property
    def statuses(self) -> Integers:
        """The status of each replication and term."""
        if self.term_status is None:
            return self.status[:, None].repeat(self.estimate.shape[1], axis=1)
        return self.term_status

    @property
    def se(self) -> Floats:
        return np.sqrt(self.covariance.diagonal(axis1=1, axis2=2))

    @classmethod
    def failed(cls, terms: int, status: int = ERROR, failure: Failure | None = None) -> "Fits":
        """One replication without estimates."""
        estimate, df = np.empty((2, 1, terms))
        failures = {0: failure} if failure else {}
        return cls(
            estimate, np.empty((1, terms, terms)), df, np.array([status]), np.array([0]), failures=failures
        )

    @classmethod
    def joined(cls, parts: list["Fits"]) -> "Fits":
        """The numbers, statuses and failures of successive fits of one replication each."""
        if len(parts) == 1:
            return parts[0]
        fields = [(p.estimate, p.covariance, p.df, p.status, p.n_used, p.statuses) for p in parts]
        estimate, covariance, df, status, n_used, statuses = map(np.concatenate, zip(*fields, strict=True))
        limits = np.full((2, *estimate.shape), np.nan)
        for r, part in enumerate(parts):
            if part.limits is not None:
                limits[:, r] = part.limits[:, 0]
        failures = {r: part.failures[0] for r, part in enumerate(parts) if part.failures}
        return cls(estimate, covariance, df, status, n_used, {}, limits, statuses, failures=failures)


def from_errors(se: Floats) -> Floats:
    """Covariance matrices of which only the standard errors (..., terms) are known."""
    return np.where(np.eye(se.shape[-1], dtype=bool), se[..., None] ** 2, np.nan)


def set_variances(covariance: Floats, variances: Floats) -> None:
    np.einsum("rtt->rt", covariance)[:] = variances


def pool_fits(
    estimates: Floats,
    variances: Floats,
    within: Floats,
    df_complete: float | Floats,
    status: Integers,
    n_used: Integers,
) -> Fits:
    """Rubin's rules on estimates and variances (imputations, replications, terms).

    `within` is each replication's mean covariance matrix. `df_complete` is one value, or one for each term.
    """
    m, replications, terms = estimates.shape
    flat = estimates.reshape(m, -1), variances.reshape(m, -1)
    first, *others = np.unique(df_complete).tolist()
    pooled = np.reshape(rubin(*flat, first), (5, replications, terms))
    for value in others:
        pooled = np.where(df_complete == value, np.reshape(rubin(*flat, value), pooled.shape), pooled)
    estimate, se, df, riv, fmi = pooled
    deviations = (estimates - estimate).transpose(1, 2, 0)
    covariance = within + deviations @ deviations.swapaxes(1, 2) * ((1 + 1 / m) / (m - 1))
    set_variances(covariance, se**2)  # free of BLAS, whose rounding depends on its threads
    return Fits(estimate, covariance, df, status, n_used, {"riv": riv, "fmi": fmi})


def confidence_limits(estimate: Floats, se: Floats, df: Floats) -> tuple[Floats, Floats]:
    from scipy.special import ndtri, stdtrit

    level = 0.5 + CONFIDENCE / 2
    quantile = np.full(df.shape, ndtri(level))
    finite = np.isfinite(df)
    distinct, position = np.unique(df[finite], return_inverse=True)  # each t quantile takes a search
    quantile[finite] = stdtrit(distinct, level)[position]
    return estimate - quantile * se, estimate + quantile * se
