"""What an imputation method is: it only draws, and this fits and pools."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from fastmc.analysis.fits import Details, Fits
from fastmc.analysis.identification import withhold_unidentified
from fastmc.analysis.imputations import Imputations
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.methods.execution import Execution
from fastmc.methods.method import BIASED_BASELINE, Handler, Method, Setting


@dataclass(frozen=True)
class Drawer:
    """An imputation method, ready for one setting: `draw(execution, batch)` makes m imputations.

    The other fields are those of a `Handler`.
    """

    draw: Callable[[Execution, Batch], Imputations]
    m: int
    notes: tuple[str, ...] = ()
    in_blocks: bool = False
    runs_user_code: bool = False
    imputers: Mapping[str, str] = field(default_factory=dict)


class ImputationMethod(Method):
    """All analyses share one set of imputations."""

    def drawer(self, setting: Setting) -> Drawer:
        raise NotImplementedError(f"{type(self).__name__} must define drawer")

    def has_normal_intervals(self) -> bool:
        return False

    def details(self, setting: Setting, imputations: Imputations, r: int) -> Details:
        return imputations.details(r)

    def finish(self, fits: Fits, setting: Setting, imputations: Imputations, seed: int | None) -> Fits:
        """The fits of the imputations, with what there is to say of these."""

        def details(r: int) -> Details:
            found = self.details(setting, imputations, r)
            if imputations.m == 1:
                found.notes.append(BIASED_BASELINE)
                found.seed = seed  # sweeps start from random values
            else:
                found.title, found.seed = f"{imputations.m} imputations, seed {seed}", seed
            return found

        if self.has_normal_intervals():
            fits.df[~np.isnan(fits.df)] = np.inf
        fits.notes, fits.failures = imputations.notes, fits.failures | imputations.failures
        fits.details, fits.completed = details, imputations.frames
        fits.imputations = imputations
        return fits

    def bind(self, setting: Setting) -> Handler:
        drawer = self.drawer(setting)

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            imputations = drawer.draw(execution, batch)
            results = []
            for analysis in setting.analyses:
                fits = self.finish(analysis.fit_imputed(imputations), setting, imputations, execution.seed)
                if isinstance(analysis, Regression) and drawer.m > 1:
                    withhold_unidentified(analysis, batch, fits)
                results.append(fits)
            return results

        return Handler(fit, drawer.notes, drawer.in_blocks, drawer.runs_user_code, drawer.m, drawer.imputers)
