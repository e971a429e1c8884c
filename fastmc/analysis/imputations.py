"""What an imputation method draws, for every analysis to share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fastmc.analysis.fits import Details, no_details
from fastmc.core.batch import Batch
from fastmc.core.frames import to_frame
from fastmc.core.functions import Failure
from fastmc_kernels import OK
from fastmc_kernels.compiler.jit import Flags, Floats, Integers


@dataclass
class Imputations:
    """m imputations of each replication of a batch.

    `values[r, i]` starts with one value for each place where `left[r]` is False: column by column, in the
    order of the rows. What is left includes the holes of any column that took no part.
    """

    batch: Batch
    left: Flags
    values: Floats  # (replications, m, room)
    status: Integers
    notes: dict[int, list[str]] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    details: Callable[[int], Details] = no_details
    blank: frozenset[int] = frozenset()  # the columns whose value is NaN where they do not apply

    @classmethod
    def empty(cls, batch: Batch, m: int) -> "Imputations":
        """Room for every missing value."""
        values = np.empty((len(batch), m, batch.most_missing()))
        return cls(batch, batch.observed, values, np.zeros(len(batch), np.int64))

    @property
    def m(self) -> int:
        return self.values.shape[1]

    def completed(self, r: int, i: int) -> Batch:
        filled, values = ~self.left[r], self.batch.values[r].copy()
        values[filled] = self.values[r, i, : np.count_nonzero(filled)]
        return Batch(
            self.batch.columns, values[None], (self.batch.observed[r] | (filled & ~np.isnan(values)))[None]
        )

    def frames(self, r: int) -> list[pd.DataFrame]:
        """A replication's completed data sets; none if it could not be imputed."""
        if self.status[r] != OK:
            return []
        return [to_frame(self.completed(r, i), 0) for i in range(self.m)]
