"""An analysis that is a user's function of a complete table."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.fits import Fits
from fastmc.analysis.imputations import Imputations
from fastmc.analysis.returned import pool_returned, read_returned, require_terms
from fastmc.core.batch import Batch
from fastmc.core.frames import to_frame
from fastmc.core.functions import Factors, Failure, name_of
from fastmc_kernels import OK, TOO_FEW_ROWS
from fastmc_kernels.compiler.jit import Flags


class FunctionAnalysis(Analysis):
    """`function(table, **factors)` gets the columns in `inputs`. Only `terms` of its result are kept."""

    def __init__(
        self,
        function: Callable[..., Any],
        factors: Factors,
        terms: tuple[str, ...],
        inputs: frozenset[int],
        name: str | None,
    ) -> None:
        super().__init__(name_of(function), terms, inputs, name)
        self._function, self._call = function, factors.fill(function, ["table"])

    @property
    def identity(self) -> str:
        return repr((id(self._function), self._call.keywords, self.coefficients, sorted(self.inputs)))

    @property
    def runs_user_code(self) -> bool:
        return True

    def _table(self, batch: Batch, r: int) -> pd.DataFrame:
        frame = to_frame(batch, r)
        return frame if len(self.inputs) == len(batch.columns) else frame.iloc[:, sorted(self.inputs)]

    def _fit(self, tables: Iterable[pd.DataFrame], rows: int) -> Fits:
        if rows == 0:
            return Fits.failed(len(self.terms), TOO_FEW_ROWS)
        try:
            results = [read_returned(self._call(table)).in_a_study() for table in tables]
            for result in results:
                require_terms(result, self.coefficients, every=True)
        except Exception as error:
            return Fits.failed(len(self.terms), failure=Failure.of(error, f"the analysis {self.title}"))
        return pool_returned(results, self.coefficients, rows)

    def fit_rows(self, batch: Batch, keep: Flags) -> Fits:
        tables = (self._table(batch, r)[keep[r]].reset_index(drop=True) for r in range(len(batch)))
        return Fits.joined([self._fit([table], len(table)) for table in tables])

    def fit_imputed(self, imputations: Imputations) -> Fits:
        parts = []
        for r, status in enumerate(imputations.status.tolist()):
            if status == OK:
                tables = (self._table(imputations.completed(r, i), 0) for i in range(imputations.m))
                parts.append(self._fit(tables, imputations.left.shape[2]))
            else:
                parts.append(Fits.failed(len(self.terms), status))
        return Fits.joined(parts)
