"""How many sweeps compatible imputation needs.

Its models are fitted to the completed data, so they forget the random start only as fast as their information
is observed. A sweep keeps about 1 - r s of it, where r is the share of rows that have a term and the outcome,
and s those rows' share of the term's leverage. A skewed covariate whose tail is missing has a small s.
"""

import math

import numpy as np

from fastmc.core.batch import Batch
from fastmc.formulas.expressions import Design
from fastmc.methods.mi.compatibility import Target
from fastmc_kernels.chained.mixing import MOST_ITERATIONS
from fastmc_kernels.compiler.jit import Floats, Integers

PILOT_SWEEPS = 10
_LEAST_SWEEPS = 20
_NEGLIGIBLE = 0.05  # of a standard error


def _leverages(design: Floats) -> Floats:
    """(replications, terms, rows): each row's share of what the other terms leave of a term."""
    design = np.nan_to_num(design - design.mean(axis=2, keepdims=True), posinf=0.0, neginf=0.0)
    design /= np.linalg.norm(design, axis=2, keepdims=True).clip(1e-150)
    ridged = design @ design.swapaxes(1, 2) + 1e-9 * np.eye(design.shape[1])
    squares = (np.linalg.inv(ridged) @ design) ** 2 + 1e-150
    return squares / squares.sum(axis=2, keepdims=True)


def compatible_sweeps(target: Target, batch: Batch, completed: Floats | None) -> Integers:
    """For each replication. Without a pilot chain's `completed` values, all rows have the same leverage."""
    terms = list(dict.fromkeys(target.terms or target.outcome))
    is_seen = np.stack([batch.complete_rows(term.inputs | target.in_outcome) for term in terms], axis=1)
    share = is_seen.mean(axis=2)
    leverage = share if completed is None else (_leverages(Design(terms)(completed)) * is_seen).sum(axis=2)
    kept = (1 - (share * leverage).min(axis=1)).clip(1e-3, 1 - 1e-3)
    needed = math.log(_NEGLIGIBLE / math.sqrt(batch.values.shape[2])) / np.log(kept)
    return np.ceil(needed).clip(_LEAST_SWEEPS, MOST_ITERATIONS).astype(np.int64)
