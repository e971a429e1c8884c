"""Data as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmc.errors import unknown
from fastmc_kernels.compiler.jit import Flags, Floats


@dataclass(frozen=True)
class Column:
    """`labels` lists the possible values, where they are few and known.

    A `coded` column is categorical and stores positions in `labels`; any other stores its numbers.
    """

    name: str
    labels: tuple[Any, ...] = ()
    coded: bool = False

    @property
    def levels(self) -> int:
        """The number of categories, or 0 for a numeric column."""
        return len(self.labels) if self.coded or self.labels == (0, 1) else 0

    @property
    def stored(self) -> tuple[float, ...]:
        """What stands in the array for each label."""
        return tuple(map(float, range(len(self.labels)) if self.coded else self.labels))

    def find_label(self, label: object) -> int:
        """The position of a label, which may be given as text."""
        for position, own in enumerate(self.labels):
            if own == label or str(own) == label:
                return position
        raise unknown(f"level of {self.name}", label, self.labels)


def locate(name: str, columns: Sequence[Column]) -> int:
    for position, column in enumerate(columns):
        if column.name == name:
            return position
    raise unknown("column", name, [column.name for column in columns])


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
