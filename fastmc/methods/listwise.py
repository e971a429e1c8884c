"""Listwise deletion: drop a row that lacks a variable of any analysis."""

from collections.abc import Sequence

from fastmc.analysis.analysis import Analysis
from fastmc.analysis.fits import Fits
from fastmc.core.batch import Batch
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler, Method, Setting


class Listwise(Method):
    rows = "complete"

    def analyses(self, setting: Setting) -> Sequence[Analysis]:
        return setting.analyses

    def bind(self, setting: Setting) -> Handler:
        analyses, analysed = self.analyses(setting), setting.analysed

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            keep = batch.complete_rows(analysed)
            return [analysis.fit_rows(batch, keep) for analysis in analyses]

        return Handler(fit, in_blocks=True)
