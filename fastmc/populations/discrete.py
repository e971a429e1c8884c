"""Binary, ordinal and count columns that may depend on earlier ones through a linear predictor."""

import itertools
import math
from statistics import NormalDist
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.drafts import where_valid
from fastmc.core.options import Positive, Share, at
from fastmc.errors import InputError
from fastmc.formulas.expressions import read_expression
from fastmc.populations.covariates import MOST_LEVELS, Labels, check_labels
from fastmc.populations.random_effects import Predicted
from fastmc.populations.regressions import Linear, finite_predictor
from fastmc.populations.source import Context, Source, shape_of, standard_normal
from fastmc_kernels.compiler.jit import Floats, Generator

_LARGEST_LOG_MEAN = 36.0  # counts up to here are exact as floats
_LOGISTIC_VARIANCE = math.pi**2 / 3


def _expit(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def _logit_for_share(p: float, variance: float) -> float:
    """The a at which expit(a + u) has the mean p, for a normal u."""
    from scipy.optimize import brentq
    from scipy.special import expit

    points = np.linspace(-10, 10, 4001)
    weights, reach = np.exp(-(points**2) / 2), 10 * math.sqrt(variance) + 1 + abs(math.log(p / (1 - p)))
    root = brentq(
        lambda a: np.average(expit(a + math.sqrt(variance) * points), weights=weights) - p, -reach, reach
    )
    return round(root, 9)  # free of one machine's rounding


class Bernoulli(Linear):
    """`icc` is that of the latent variable."""

    p: Share | None = None
    link: Literal["logit", "probit"] = "logit"

    def _split(self, icc: float) -> tuple[float, Self]:
        return icc / (1 - icc) * (1.0 if self.link == "probit" else _LOGISTIC_VARIANCE), self

    def _given_effects(self, variance: float | None) -> Self:
        if self.p is None or self.p in (0, 1):
            return self
        if variance is None:
            raise InputError("with random slopes, give the intercept in the place of p")
        normal = NormalDist()
        if self.link == "probit":
            return self.model_copy(update={"p": normal.cdf(normal.inv_cdf(self.p) * math.sqrt(1 + variance))})
        return self.model_copy(update={"p": _expit(_logit_for_share(self.p, variance))})

    def bind(self, context: Context) -> Source:
        column, p, probit = Column(context.name, (0, 1)), self.p, self.link == "probit"
        if p in (0, 1):
            raise InputError("p must lie strictly between 0 and 1")
        level = None if p is None else NormalDist().inv_cdf(p) if probit else math.log(p / (1 - p))
        predictor = self._predictor(context, "p", level)

        def draw(rng: Generator, batch: Batch) -> Floats:
            if probit:
                error = batch.errors[context.name] = standard_normal(rng, shape_of(batch))
            else:
                error = rng.logistic(size=shape_of(batch))
            return (finite_predictor(predictor, batch, context.name) + error > 0).astype(float)

        mean = NormalDist().cdf(predictor.intercept) if probit else _expit(predictor.intercept)
        means, shares = ({}, None) if predictor.slopes else ({context.name: mean}, (1 - mean, mean))
        return Source(
            (column,), draw, predictor.inputs, self.link, predictor.coefficients, probit, means, shares=shares
        )


class Ordinal(Predicted):
    """Proportional odds: logit P(y <= level k) = cuts[k] - coef'x. The levels are 1, 2, ... by default."""

    cuts: Annotated[tuple[float, ...], Field(min_length=1, max_length=MOST_LEVELS - 1)]
    coef: dict[str, float] = Field(default_factory=dict)
    levels: Labels | None = None

    def _split(self, icc: float) -> tuple[float, Self]:
        return icc / (1 - icc) * _LOGISTIC_VARIANCE, self

    def bind(self, context: Context) -> Source:
        if any(low >= high for low, high in itertools.pairwise(self.cuts)):
            raise InputError(f"cuts must rise, and {list(self.cuts)} do not")
        levels = self.levels or tuple(range(1, len(self.cuts) + 2))
        if len(levels) != len(self.cuts) + 1:
            raise InputError(f"{len(levels)} levels need {len(levels) - 1} cuts, not {len(self.cuts)}")
        check_labels(levels)
        predictor = context.predictor(0.0, self.coef)

        def draw(rng: Generator, batch: Batch) -> Floats:
            latent = finite_predictor(predictor, batch, context.name) + rng.logistic(size=shape_of(batch))
            return np.searchsorted(self.cuts, latent).astype(np.float64)

        column = Column(context.name, levels, coded=True, ordered=True)
        shares = None if predictor.slopes else np.diff([0, *map(_expit, self.cuts), 1]).tolist()
        return Source(
            (column,), draw, predictor.inputs, "ordinal", predictor.slopes, shares=shares, cuts=self.cuts
        )


class Poisson(Linear):
    """The linear predictor, plus the expression `offset`, is the log of the mean."""

    mean: Positive | None = None
    offset: str | None = None

    def _given_effects(self, variance: float | None) -> Self:
        if self.mean is None:
            return self
        if variance is None:
            raise InputError("with random slopes, give the intercept in the place of mean")
        return self.model_copy(update={"mean": self.mean * math.exp(-variance / 2)})

    def _rates(self, rng: Generator, batch: Batch, mean: Floats, name: str) -> Floats:
        return mean

    def bind(self, context: Context) -> Source:
        predictor = self._predictor(context, "mean", None if self.mean is None else math.log(self.mean))
        if self.offset is not None:
            with at("offset (which may use the columns above it)"):
                read_expression(self.offset, context.earlier)
            coef = self.coef | {self.offset: self.coef.get(self.offset, 0.0) + 1}
            predictor = context.predictor(predictor.intercept, coef)

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean = np.exp(finite_predictor(predictor, batch, context.name, _LARGEST_LOG_MEAN))
            return rng.poisson(self._rates(rng, batch, mean, context.name), shape_of(batch)).astype(
                np.float64
            )

        column = Column(context.name, counts=True)
        means = {} if predictor.slopes else {context.name: float(np.exp(predictor.intercept))}
        return Source((column,), draw, predictor.inputs, "poisson", predictor.coefficients, means=means)


class NegativeBinomial(Poisson):
    """A Poisson whose rate is gamma about the same mean, so that the variance is mean + mean^2 / size."""

    size: Positive

    def _rates(self, rng: Generator, batch: Batch, mean: Floats, name: str) -> Floats:
        rates = mean * rng.standard_gamma(self.size, shape_of(batch)) / self.size
        cause = f"population.{name}: some of its values are vast"
        return where_valid(batch, rates, rates < math.exp(_LARGEST_LOG_MEAN), cause)
