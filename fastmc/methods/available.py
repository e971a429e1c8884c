"""Available cases: each analysis drops only the rows that lack one of its own variables."""

from fastmc.analysis.fits import Fits
from fastmc.core.batch import Batch
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler, Method, Setting


class Available(Method):
    rows = "complete"

    def bind(self, setting: Setting) -> Handler:
        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            return [analysis.fit_available(batch) for analysis in setting.analyses]

        return Handler(fit, in_blocks=True)
