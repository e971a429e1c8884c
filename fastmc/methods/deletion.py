"""Methods that fit the rows they have."""

import itertools

from fastmc.analysis.fits import Fits
from fastmc.core.batch import Batch, locate
from fastmc.core.options import Names
from fastmc.errors import InputError
from fastmc.methods.method import Handler, Method, Setting
from fastmc_kernels.compiler.jit import Generator


def fit_available(setting: Setting, batch: Batch) -> list[Fits]:
    return [analysis.fit_rows(batch, batch.complete_rows(analysis.inputs)) for analysis in setting.analyses]


def _fit_listwise(setting: Setting, batch: Batch, firth: bool) -> list[Fits]:
    keep = batch.complete_rows(setting.analysed)
    return [analysis.fit_rows(batch, keep, firth) for analysis in setting.analyses]


class Full(Method):
    """The analysis before any value is removed."""

    def bind(self, setting: Setting) -> Handler:
        return Handler(lambda rng, batch: fit_available(setting, Batch.complete(batch.columns, batch.values)))


class Listwise(Method):
    """Drop a row that lacks a variable of any analysis."""

    def bind(self, setting: Setting) -> Handler:
        return Handler(lambda rng, batch: _fit_listwise(setting, batch, firth=False))


class Firth(Method):
    """Listwise deletion, then Firth's penalised logit."""

    def bind(self, setting: Setting) -> Handler:
        setting.require_family("logit")
        return Handler(lambda rng, batch: _fit_listwise(setting, batch, firth=True))


class Available(Method):
    """Each analysis drops only the rows that lack one of its own variables."""

    def bind(self, setting: Setting) -> Handler:
        return Handler(lambda rng, batch: fit_available(setting, batch))


class Locf(Method):
    """Carry the last observation forward along the columns in `order`, then use the available rows."""

    order: Names

    def bind(self, setting: Setting) -> Handler:
        order = [locate(name, setting.columns) for name in self.order]
        kinds = {(c.levels, c.coded and c.labels) for c in (setting.columns[j] for j in order)}
        if len(set(order)) < 2 or len(kinds) > 1:
            raise InputError(
                "order must list two or more columns of one kind, from the earliest to the latest"
            )

        def fit(rng: Generator, batch: Batch) -> list[Fits]:
            values, observed = batch.values.copy(), batch.observed.copy()
            for earlier, later in itertools.pairwise(order):
                gaps = ~observed[:, later]
                values[:, later][gaps] = values[:, earlier][gaps]
                observed[:, later] |= observed[:, earlier]
            return fit_available(setting, Batch(batch.columns, values, observed))

        return Handler(fit)
