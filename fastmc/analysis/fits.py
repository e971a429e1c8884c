"""What a method returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmc.core.functions import Failure
from fastmc_kernels import BOUNDARY, rubin
from fastmc_kernels.compiler.jit import Floats, Integers
from fastmc_kernels.status import ERROR

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Fits:
    """One analysis of each replication. The numbers are (replications, terms), NaN for a failed fit."""

    estimate: Floats
    se: Floats
    df: Floats
    status: Integers
    n_used: Integers
    details: dict[str, Any] = field(default_factory=dict)  # particular to the method; first axis replications
    failure: Failure | None = None
    limits: Floats | None = None  # (2, replications, terms), from a method with intervals of its own

    def __post_init__(self) -> None:
        failed = self.status > BOUNDARY
        if failed.any():
            self.estimate[failed] = self.se[failed] = self.df[failed] = np.nan

    @classmethod
    def failed(cls, terms: int, failure: Failure) -> "Fits":
        """One replication in which a user's function raised."""
        estimate, se, df = np.empty((3, 1, terms))
        return cls(estimate, se, df, np.array([ERROR]), np.array([0]), failure=failure)

    @classmethod
    def joined(cls, parts: Sequence["Fits"]) -> "Fits":
        """Successive replications, without their details."""
        fields = zip(
            *((part.estimate, part.se, part.df, part.status, part.n_used) for part in parts), strict=True
        )
        estimate, se, df, status, n_used = map(np.concatenate, fields)
        return cls(estimate, se, df, status, n_used)


def pool_fits(
    estimates: Floats, variances: Floats, df_complete: float, status: Integers, n_used: Integers
) -> Fits:
    """Rubin's rules on (imputations, replications, terms) arrays."""
    m, shape = len(estimates), estimates.shape[1:]
    pooled = rubin(estimates.reshape(m, -1), variances.reshape(m, -1), float(max(df_complete, 1)))
    estimate, se, df, riv, fmi = (part.reshape(shape) for part in pooled)
    return Fits(estimate, se, df, status, n_used, {"riv": riv, "fmi": fmi})


def confidence_limits(estimate: Floats, se: Floats, df: Floats) -> tuple[Floats, Floats]:
    from scipy.special import ndtri, stdtrit

    level = 0.5 + CONFIDENCE / 2
    quantile = np.full(df.shape, ndtri(level))
    finite = np.isfinite(df)
    distinct, position = np.unique(df[finite], return_inverse=True)  # each t quantile takes a search
    quantile[finite] = stdtrit(distinct, level)[position]
    return estimate - quantile * se, estimate + quantile * se
