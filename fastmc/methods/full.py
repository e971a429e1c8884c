"""The analysis before any value is removed."""

from fastmc.analysis.fits import Fits
from fastmc.core.batch import Batch
from fastmc.methods.execution import Execution
from fastmc.methods.method import Handler, Method, Setting


class Full(Method):
    needs_true_values = True

    def bind(self, setting: Setting) -> Handler:
        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            complete = Batch.complete(batch.columns, batch.values)
            return [analysis.fit_available(complete) for analysis in setting.analyses]

        return Handler(fit, in_blocks=True)
