"""Fill in the least-squares prediction from the other columns, in sweeps if several are incomplete."""

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.methods.method import AuxiliaryMethod, Setting
from fastmc.methods.mi.base import Drawer, ImputationMethod
from fastmc.methods.mi.chains import ChainedEquations
from fastmc.methods.mi.choices import Choices
from fastmc.methods.mi.mice import Iterations, name_helpers
from fastmc_kernels.imputers.regression import REGRESSION


class RegressionImputation(ImputationMethod, AuxiliaryMethod):
    iterations: Iterations = 20

    def drawer(self, setting: Setting) -> Drawer:
        choices = Choices(baseline=REGRESSION, auxiliary=self.named_auxiliary(setting))
        return ChainedEquations(setting, choices, 1, self.iterations).drawer()

    def details(self, setting: Setting, imputations: Imputations, r: int) -> Details:
        reason = "no better than chance, or as incomplete factors"
        return name_helpers(imputations.details(r), imputations, setting.analysed, reason)
