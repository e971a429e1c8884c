"""Which terms the observed data say nothing of. Imputation would give them a number from its model alone."""

import itertools

import numpy as np

from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.text import quoted
from fastmc_kernels import BOUNDARY, SINGULAR
from fastmc_kernels.compiler.jit import Flags, Floats

_LEAST_TOGETHER = 2  # rows, for two columns to show any relation


def left_open(design: Floats) -> Flags:
    """The rows of a (terms, cases) design whose coefficients these cases do not determine."""
    lengths = np.linalg.norm(design, axis=1, keepdims=True)
    square = np.linalg.qr((design / np.where(lengths > 0, lengths, 1.0)).T, mode="r")
    _, sizes, directions = np.linalg.svd(square)
    free = directions[np.count_nonzero(sizes > 1e-11) :]
    return np.asarray(np.linalg.norm(free, axis=0) > 1e-6)


def _never_together(analysis: Regression, batch: Batch) -> tuple[int, int] | None:
    for pair in itertools.combinations(sorted(analysis.inputs), 2):
        if np.count_nonzero(batch.complete_rows(pair)) < _LEAST_TOGETHER:
            return pair
    return None


def _without_outcome(analysis: Regression, batch: Batch) -> Flags:
    """The terms that are open in the rows that have the outcome.

    Rows that have every column may be few or none, so each term is judged in those that have its own,
    beside the other terms that all of these rows have.
    """
    design, terms = analysis.x(batch.values)[0], analysis.x.expressions
    has_term = np.array([batch.complete_rows(term.inputs)[0] for term in terms])
    has_outcome, is_open = batch.complete_rows(analysis.y.inputs)[0], np.zeros(len(analysis.terms), bool)
    for inputs in {term.inputs for term in terms}:
        rows = has_outcome & batch.complete_rows(inputs)[0]
        members = np.flatnonzero(has_term[:, rows].all(axis=1))
        if len(members) > np.count_nonzero(rows):
            members = np.flatnonzero([term.inputs <= inputs for term in terms])
        part = design[np.ix_(members, rows)]
        if analysis.family.centred:
            part = part - part[:, :1]
        is_open[members] |= left_open(part) if part.size and np.isfinite(part).all() else not rows.any()
    return is_open


def withhold_unidentified(analysis: Regression, batch: Batch, fits: Fits) -> None:
    """Take from imputed fits the estimates that the data cannot give, and say why."""
    doubtful = (fits.status <= BOUNDARY) & ~analysis.complete_rows_suffice(batch)
    for r in np.flatnonzero(doubtful).tolist():
        own = batch[r : r + 1]
        if pair := _never_together(analysis, own):
            is_open = np.ones(len(analysis.terms), bool)
            cause = f"{quoted(batch.columns[j].name for j in pair)} are never observed together"
        else:
            is_open = _without_outcome(analysis, own)
            cause = f"they are constant or collinear where they and {analysis.outcome_text} are observed"
        if is_open.any():
            names = quoted(term for term, lost in zip(analysis.terms, is_open, strict=True) if lost)
            fits.withhold(r, is_open, SINGULAR, f"the data cannot identify {names}: {cause}")
