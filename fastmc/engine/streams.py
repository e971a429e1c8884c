"""Random streams that depend on what is drawn, and never on when or where."""

import hashlib

import numpy as np

from fastmc.study.grid import Cell, cell_key
from fastmc_kernels.compiler.jit import Generator


class Streams:
    def __init__(self, seed: int, cell: Cell) -> None:
        self._prefix = (seed, cell_key(cell))

    def __call__(self, stage: str, first_replication: int) -> Generator:
        digest = hashlib.sha256(repr((*self._prefix, stage, first_replication)).encode()).digest()
        return np.random.Generator(np.random.SFC64(np.frombuffer(digest, "<u4", 4)))
