"""A user's own components of every kind."""

import math

import numpy as np
import statsmodels.formula.api as smf
from numba import njit

import fastmc
from fastmc_kernels import (
    GAUSSIAN,
    OK,
    Imputer,
    Kind,
    fit_regression,
    imputed_values,
    kept_values,
    match_donors,
    options_of,
    room_to_keep,
    single_index_family,
    training_data,
)


def ols(table):
    return smf.ols("y ~ x", table).fit()


@njit
def complete_rows(rng, values, observed):
    rows = values[observed[:, 1]]
    fit = fit_regression(np.column_stack((np.ones(len(rows)), rows[:, 0])), rows[:, 1].copy(), GAUSSIAN)
    return fit.estimate, fit.se, fit.status, len(rows)


def nearest(rng, x, y, x_missing):
    """Matching on the first predictor, among resampled donors."""
    rows = rng.integers(0, len(y), len(y))
    return y[rows][match_donors(rng, x[rows, 0], x_missing[:, 0].copy(), 5)]


compiled_nearest = njit(nearest)


@njit
def _fit_mean(chain, j):
    kept = kept_values(chain, j)
    kept[0], kept[1] = training_data(chain, j)[1].mean(), kept[1] + 1
    return OK


@njit
def _draw_mean(rng, chain, j):
    """The mean, plus the option, plus a tenth for each fit so far."""
    mean, fits = kept_values(chain, j)
    imputed_values(chain, j)[:] = mean + options_of(chain, j)[0] + fits / 10
    return OK


@njit
def _room(shape):
    return room_to_keep(2)


SHIFTED_MEAN = Imputer("shifted", Kind.NUMBERS, _draw_mean, _fit_mean, _room, {"by": 1.0}, Kind.NUMBERS)


@njit
def _unit_normal(y, eta):
    return -0.5 * (y[0] - eta) ** 2 - 0.5 * math.log(2 * math.pi), y[0] - eta, 1.0


UNIT_NORMAL = single_index_family("unit-normal", _unit_normal)


class HotDeck(fastmc.ImputationMethod):
    m: int = 3

    def drawer(self, setting):
        def draw(execution, batch):
            imputations = fastmc.Imputations.empty(batch, self.m)
            y, seen = batch.values[0, 1], batch.observed[0, 1]
            imputations.values[0] = execution.rng.choice(y[seen], (self.m, np.sum(~seen)))
            return imputations

        return fastmc.Drawer(draw, self.m)


def error(complete, incomplete, imputed):
    holes = incomplete["y"].isna()
    return np.mean([(table["y"] - complete["y"])[holes].mean() for table in imputed])


def matched(rng, data):
    seen = data.dropna()
    donors = match_donors(rng, seen["x"].to_numpy(), data["x"].to_numpy(), 3)
    return data.assign(y=data["y"].where(data["y"].notna(), seen["y"].to_numpy()[donors]))


def studies():
    """Between them they have one of everything."""
    first = fastmc.Study(
        population={"n": 40, "x": {"dist": "normal"}, "y": {"dist": "normal", "coef": {"x": 2}}},
        missing={"columns": ["y"], "prop": 0.3},
        analysis={"formula": "y ~ x"},
        methods={
            "compiled": complete_rows,
            "matched": matched,
            "plain": {"method": "mice", "m": 2, "imputers": {"y": nearest}},
            "jitted": {"method": "mice", "m": 2, "imputers": {"y": compiled_nearest}},
            "record": {"method": "mice", "m": 2, "imputers": {"y": SHIFTED_MEAN}},
            "class": HotDeck,
        },
        measures={"gap": error},
        replications=4,
    )
    analyses = [
        {"function": ols, "truth": {"x": 2}, "name": "function"},
        {"formula": "y ~ x", "family": UNIT_NORMAL, "truth": {"Intercept": 0, "x": 2}},
    ]
    return first, first.replace(analysis=analyses, methods={"listwise": {}, "mice": {"m": 2}})
