"""Columns whose distribution may depend on earlier columns through a linear predictor."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.drafts import where_valid
from fastmc.core.options import Positive, Share, at
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, LinearPredictor, read_expression
from fastmc.populations.source import Context, Distribution, Source, shape_of
from fastmc_kernels import FAMILIES, truncated_normal_each
from fastmc_kernels.compiler.jit import Floats, Generator
from fastmc_kernels.families.gaussian import GAUSSIAN

Bound = Annotated[float, Field(allow_inf_nan=True)]


class _Linear(Distribution):
    intercept: float = 0.0
    coef: dict[str, float] = Field(default_factory=dict)

    def _predictor(self, context: Context, shortcut: str, value: float | None) -> LinearPredictor:
        """`shortcut` is the key that sets a constant level, and `value` the intercept that it implies."""
        if value is not None and self.model_fields_set & {"intercept", "coef"}:
            raise InputError(f"give either {shortcut}, or intercept and coef")
        with at("coef (which may use the columns above it)"):
            return LinearPredictor(self.intercept if value is None else value, self.coef, context.earlier)


class _LocationScale(_Linear):
    """`sd` may be an expression in the earlier columns and `mean`."""

    mean: float | None = None
    sd: Positive | str = 1.0

    def _moments(
        self, context: Context
    ) -> tuple[LinearPredictor, frozenset[int], Callable[[Batch], tuple[Floats, Floats]]]:
        predictor, own = self._predictor(context, "mean", self.mean), len(context.earlier)
        with at("sd"):
            spread = Design([read_expression(str(self.sd), [*context.earlier, Column("mean")])])

        def moments(batch: Batch) -> tuple[Floats, Floats]:
            mean = predictor(batch.values)
            if not isinstance(self.sd, str):
                return np.asarray(mean), np.asarray(self.sd)
            batch.values[:, own] = mean  # its own place, which the draws then take
            sd = spread(batch.values)[:, 0]
            cause = f"the sd of {context.name}, {self.sd!r}, is not a positive number in every row"
            return np.asarray(mean), where_valid(batch, sd, np.isfinite(sd) & (sd > 0), cause)

        return predictor, predictor.inputs | spread.inputs - {own}, moments

    @property
    def _spread(self) -> Floats | None:
        return None if isinstance(self.sd, str) else np.array([[self.sd]])


class Normal(_LocationScale):
    def bind(self, context: Context) -> Source:
        predictor, inputs, moments = self._moments(context)

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean, sd = moments(batch)
            error = batch.errors[context.name] = rng.standard_normal(shape_of(batch))
            return mean + sd * error

        return Source(
            (Column(context.name),), draw, inputs, GAUSSIAN, predictor, has_error=True, spread=self._spread
        )


class Skewed(_LocationScale):
    """A gamma error, shifted and scaled to the given mean, sd and skewness."""

    skewness: Annotated[float, Field(ge=-50, le=50)] = 2.0

    def bind(self, context: Context) -> Source:
        if abs(self.skewness) < 1e-4:
            raise InputError('skewness is next to zero; use dist = "normal"')
        (predictor, inputs, moments), shape = self._moments(context), 4 / self.skewness**2

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean, sd = moments(batch)
            return mean + sd * (rng.standard_gamma(shape, shape_of(batch)) - shape) * (self.skewness / 2)

        return Source((Column(context.name),), draw, inputs, GAUSSIAN, predictor, spread=self._spread)


class Lognormal(_LocationScale):
    """The mean and sd are those of the logarithm."""

    def bind(self, context: Context) -> Source:
        predictor, inputs, moments = self._moments(context)
        known = not predictor.slopes and not isinstance(self.sd, str)
        means = {context.name: float(np.exp(predictor.intercept + float(self.sd) ** 2 / 2))} if known else {}
        return Source(
            (Column(context.name),),
            lambda rng, batch: rng.lognormal(*moments(batch), shape_of(batch)),
            inputs,
            means=means,
        )


class TruncatedNormal(_LocationScale):
    """The mean and sd are those before truncation."""

    low: Bound = -math.inf
    high: Bound = math.inf

    def bind(self, context: Context) -> Source:
        if not self.low < self.high:
            raise InputError(f"low must be less than high, not {self.low:g} and {self.high:g}")
        _, inputs, moments = self._moments(context)

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean, sd = (np.broadcast_to(part, shape_of(batch)).flatten() for part in moments(batch))
            cause = f"population.{context.name}: its mean is not a number in some rows"
            mean = where_valid(batch, mean, np.isfinite(mean), cause)
            return truncated_normal_each(rng, mean, sd, self.low, self.high).reshape(shape_of(batch))

        return Source((Column(context.name),), draw, inputs)


def _finite_predictor(predictor: LinearPredictor, batch: Batch, name: str, largest: float) -> Floats:
    eta = np.asarray(predictor(batch.values))
    cause = f"the linear predictor of {name} is too large or not a number in some rows"
    return where_valid(batch, eta, (-math.inf < eta) & (eta < largest), cause)


class Bernoulli(_Linear):
    p: Share | None = None
    link: Literal["logit", "probit"] = "logit"

    def bind(self, context: Context) -> Source:
        column, p, probit = Column(context.name, (0, 1)), self.p, self.link == "probit"
        if p in (0, 1):
            raise InputError("p must lie strictly between 0 and 1")
        level = None if p is None else NormalDist().inv_cdf(p) if probit else math.log(p / (1 - p))
        predictor = self._predictor(context, "p", level)

        def draw(rng: Generator, batch: Batch) -> Floats:
            if probit:
                error = batch.errors[context.name] = rng.standard_normal(shape_of(batch))
            else:
                error = rng.logistic(size=shape_of(batch))
            return np.where(_finite_predictor(predictor, batch, context.name, math.inf) + error > 0, 1.0, 0.0)

        mean = (
            NormalDist().cdf(predictor.intercept) if probit else (1 + math.tanh(predictor.intercept / 2)) / 2
        )
        means = {} if predictor.slopes else {context.name: mean}
        shares, family = None if predictor.slopes else (1 - mean, mean), FAMILIES.named[self.link]
        return Source((column,), draw, predictor.inputs, family, predictor, probit, means, shares=shares)


class Poisson(_Linear):
    """The linear predictor is the log of the mean."""

    mean: Positive | None = None

    def bind(self, context: Context) -> Source:
        predictor = self._predictor(context, "mean", None if self.mean is None else math.log(self.mean))

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean = np.exp(_finite_predictor(predictor, batch, context.name, 36.0))
            return rng.poisson(mean, shape_of(batch)).astype(np.float64)

        means = {} if predictor.slopes else {context.name: float(np.exp(predictor.intercept))}
        return Source((Column(context.name, counts=True),), draw, predictor.inputs, means=means)
