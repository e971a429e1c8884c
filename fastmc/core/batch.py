"""Data as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fastmc.core.columns import Column
from fastmc_kernels.compiler.jit import Flags, Floats


@dataclass(frozen=True)
class Batch:
    """Replications of one data set, as C-contiguous, writable (replications, columns, rows) arrays.

    `values` may hold anything where `observed` is False; in a study it keeps the true value.
    """

    columns: tuple[Column, ...]
    values: Floats
    observed: Flags
    errors: dict[str, Floats] = field(default_factory=dict)  # standard normal latent errors, by column

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, replications: slice) -> "Batch":
        return Batch(self.columns, self.values[replications], self.observed[replications])

    @classmethod
    def complete(cls, columns: Sequence[Column], values: Floats) -> "Batch":
        return cls(tuple(columns), values, np.ones(values.shape, bool))

    def complete_rows(self, columns: Iterable[int]) -> Flags:
        """(replications, rows): whether all of these columns are observed."""
        keep = np.ones(self.observed[:, 0].shape, bool)
        for j in columns:
            keep &= self.observed[:, j]
        return keep

    def most_missing(self) -> int:
        """The number of missing values in the replication that has most."""
        return self.observed[0].size - int(min(map(np.count_nonzero, self.observed)))

    def with_columns(self, positions: Sequence[int]) -> "Batch":
        """Only these, which are in their own order."""
        if len(positions) == len(self.columns):
            return self
        columns = tuple(self.columns[j] for j in positions)
        return Batch(columns, self.values.take(positions, axis=1), self.observed.take(positions, axis=1))

    def concealed(self) -> "Batch":
        """A copy for a user's code, which must neither read the removed values nor spoil the rest."""
        return Batch(self.columns, np.where(self.observed, self.values, np.nan), self.observed.copy())
