"""Replications whose data are still being made, and some of which may fail at that."""

from dataclasses import dataclass, field

import numpy as np

from fastmc.core.batch import Batch
from fastmc.errors import InputError
from fastmc_kernels.compiler.jit import Flags, Floats


@dataclass(frozen=True)
class Draft(Batch):
    """`spoiled` has the cause for each replication whose data could not be made, and must not be used."""

    spoiled: dict[int, str] = field(default_factory=dict)


def where_valid(batch: Batch, values: Floats, valid: Flags, cause: str) -> Floats:
    """The values (replications, ...), which must all be `valid`.

    In a `Draft`, a replication with any that is not gets spoiled, and a stand-in lets the others go on.
    """
    if valid.all():
        return values
    if not isinstance(batch, Draft):
        raise InputError(cause)
    invalid = ~valid.reshape(len(batch), -1).all(axis=1) if valid.ndim else np.ones(len(batch), bool)
    for replication in np.flatnonzero(invalid).tolist():
        batch.spoiled.setdefault(replication, cause)
    return np.where(valid, values, 1.0)
