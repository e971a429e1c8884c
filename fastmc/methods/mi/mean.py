"""Fill in the observed mean."""

import dataclasses

from fastmc.methods.method import Setting
from fastmc.methods.mi.base import Drawer, ImputationMethod
from fastmc.methods.mi.chains import ChainedEquations
from fastmc.methods.mi.choices import Choices
from fastmc_kernels.imputers.regression import REGRESSION


class Mean(ImputationMethod):
    def drawer(self, setting: Setting) -> Drawer:
        every_column = frozenset(range(len(setting.columns)))
        choices = Choices(
            baseline=dataclasses.replace(REGRESSION, name="mean"), predicts=False, auxiliary=every_column
        )
        return ChainedEquations(setting, choices, m=1, iterations=1).drawer()
