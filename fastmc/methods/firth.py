"""Listwise deletion, then Firth's penalised logit."""

from collections.abc import Sequence

from fastmc.analysis.analysis import Analysis
from fastmc.methods.listwise import Listwise
from fastmc.methods.method import Setting
from fastmc_kernels.families.firth import FIRTH


class Firth(Listwise):
    families = ("logit",)

    def analyses(self, setting: Setting) -> Sequence[Analysis]:
        return [analysis.with_family(FIRTH) for analysis in setting.regressions]
