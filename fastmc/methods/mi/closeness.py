"""How closely columns hold one another in place, and so how many sweeps their chains need."""

from collections.abc import Mapping

import numpy as np

from fastmc.methods.mi.linear_search import inverse_of
from fastmc_kernels.chained.feedback import feedback_sweeps
from fastmc_kernels.chained.mixing import needed_sweeps
from fastmc_kernels.chained.survey import thinned_design
from fastmc_kernels.compiler.jit import Flags, Floats, Integers
from fastmc_kernels.numerics.correlations import correlation
from fastmc_kernels.numerics.thinning import SURVEYED_ROWS, sampled_rows

_FLOOR = 1e-4  # of the correlations' eigenvalues


class Closeness:
    """Of the columns that are `members`, judged on a completed data set."""

    def __init__(self, completed: Floats, holes: Flags, levels: Integers, members: Flags) -> None:
        design, owners, n = thinned_design(completed, np.ones_like(holes), levels)
        taken = members[owners]
        if 2 * np.count_nonzero(taken) > n:  # too few rows to allow for the complete columns too
            taken &= holes[owners].any(axis=1)
        self._owners, self._cases, self._columns = owners[taken], holes.shape[1], len(levels)
        self._sample = np.ascontiguousarray(thinned_design(completed, ~holes, levels)[0][taken, :n])
        # With nearly as many columns as rows, a chain drifts toward a relation that the data do not have.
        floor = max(_FLOOR, (np.count_nonzero(taken) / (2 * n)) ** 2)
        self._correlations = correlation(np.ascontiguousarray(design[taken, :n]))
        self._precision = inverse_of(self._correlations, floor) if taken.any() else np.empty((0, 0))

    def sweeps(self, blocks: Integers, tails: Mapping[int, Flags], at_least: int) -> int:
        """A column with `tails` is there twice: with its gaps, and in one block of all with its tails."""
        twice = np.flatnonzero(np.isin(self._owners, list(tails))) if tails else np.zeros(0, np.int64)
        precision, sample, blocks = self._precision, self._sample, blocks[self._owners]
        if len(twice):
            variables = np.concatenate([np.arange(len(sample)), twice])
            rows = sampled_rows(self._cases, SURVEYED_ROWS)
            in_tail = np.array([tails[j][rows] for j in self._owners[twice].tolist()])
            precision, sample = precision[np.ix_(variables, variables)], sample[variables]
            sample[twice] = np.where(in_tail, 0.0, sample[twice])
            sample[-len(twice) :] = np.where(in_tail, np.nan, 0.0)
            sample = np.tile(sample, 2)  # so that the rows are no scarcer beside the variables
            blocks = np.concatenate([blocks, np.full(len(twice), self._columns)])
        return needed_sweeps(precision, sample, blocks, self._cases, at_least)

    def feedback_sweeps(self) -> int:
        """Those that the models need, which no block makes fewer."""
        return feedback_sweeps(self._correlations, self._sample, self._cases, 1)

    def strengths(self) -> Floats:
        """Each pair of columns' partial correlation, less what chance gives; a factor's is canonical."""
        belongs = self._owners == np.arange(self._columns)[:, None]
        size, n = self._sample.shape
        if n < 2 * size or size == 0:
            return np.zeros((self._columns, self._columns))
        own_blocks = np.where(self._owners == self._owners[:, None], self._precision, 0.0)
        whitening = np.linalg.inv(np.linalg.cholesky(own_blocks))
        squares = belongs @ (whitening @ self._precision @ whitening.T) ** 2 @ belongs.T
        widths = belongs.sum(axis=1)
        return np.sqrt(np.maximum(squares - np.outer(widths, widths) / (n - size), 0.0)).round(9)
