"""Continuous columns whose distribution may depend on earlier columns through a linear predictor."""

import math
from collections.abc import Callable
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.core.drafts import where_valid
from fastmc.core.options import Positive, at
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, LinearPredictor, read_expression
from fastmc.populations.random_effects import Predicted
from fastmc.populations.source import Context, Source, shape_of, standard_normal
from fastmc_kernels import truncated_normal_each
from fastmc_kernels.compiler.jit import Floats, Generator

Bound = Annotated[float, Field(allow_inf_nan=True)]


class Linear(Predicted):
    intercept: float = 0.0
    coef: dict[str, float] = Field(default_factory=dict)

    def _predictor(self, context: Context, shortcut: str, value: float | None) -> LinearPredictor:
        """`shortcut` is the key that sets a constant level, and `value` the intercept that it implies."""
        if value is not None and self.model_fields_set & {"intercept", "coef"}:
            raise InputError(f"give either {shortcut}, or intercept and coef")
        return context.predictor(self.intercept if value is None else value, self.coef)


class _LocationScale(Linear):
    """`sd` may be an expression in the earlier columns and `mean`."""

    mean: float | None = None
    sd: Positive | str = 1.0

    def _split(self, icc: float) -> tuple[float, Self]:
        """`sd` is that of the whole error, so the column's variance is the same at every ICC."""
        if self._spread is None:
            raise InputError("icc needs a positive sd that is the same in all rows; or else give random")
        sd = self._spread.item()
        return icc * sd**2, self.model_copy(update={"sd": sd * math.sqrt(1 - icc)})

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
        """The sd, if it is a positive number, or arithmetic such as "sqrt(0.75)" that gives one."""
        if not isinstance(self.sd, str):
            return np.array([[self.sd]])
        try:
            sd = Design([read_expression(self.sd, [])])(np.zeros((1, 1, 1)))[0]
        except InputError:  # it names a column
            return None
        return sd if 0 < sd.item() < math.inf else None


class Normal(_LocationScale):
    def bind(self, context: Context) -> Source:
        predictor, inputs, moments = self._moments(context)

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean, sd = moments(batch)
            error = batch.errors[context.name] = standard_normal(rng, shape_of(batch))
            return mean + sd * error

        return Source(
            (Column(context.name),),
            draw,
            inputs,
            "gaussian",
            predictor.coefficients,
            has_error=True,
            spread=self._spread,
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

        return Source(
            (Column(context.name),), draw, inputs, "gaussian", predictor.coefficients, spread=self._spread
        )


class StudentT(_LocationScale):
    """The error is Student's t times `scale`, or else scaled to have the given `sd`."""

    df: Positive
    scale: Positive = 1.0

    def _split(self, icc: float) -> tuple[float, Self]:
        if "sd" not in self.model_fields_set:
            raise InputError("icc needs the sd, which it divides between clusters and rows")
        return super()._split(icc)

    def bind(self, context: Context) -> Source:
        own_sd = math.sqrt(self.df / (self.df - 2)) if self.df > 2 else None
        unit = self.scale
        if "sd" in self.model_fields_set:
            if "scale" in self.model_fields_set:
                raise InputError("give either scale or sd")
            if own_sd is None:
                raise InputError("with df of 2 or less there is no sd; give scale")
            unit = 1 / own_sd
        predictor, inputs, moments = self._moments(context)

        def draw(rng: Generator, batch: Batch) -> Floats:
            mean, sd = moments(batch)
            return mean + sd * unit * rng.standard_t(self.df, shape_of(batch))

        if self.df <= 1:  # it has no mean
            return Source((Column(context.name),), draw, inputs)
        spread = None if own_sd is None or self._spread is None else self._spread * (unit * own_sd)
        return Source(
            (Column(context.name),), draw, inputs, "gaussian", predictor.coefficients, spread=spread
        )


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


def finite_predictor(
    predictor: LinearPredictor, batch: Batch, name: str, largest: float = math.inf
) -> Floats:
    eta = np.asarray(predictor(batch.values))
    cause = f"the linear predictor of {name} is too large or not a number in some rows"
    return where_valid(batch, eta, (-math.inf < eta) & (eta < largest), cause)
