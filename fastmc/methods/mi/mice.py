"""Multiple imputation by chained equations."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.core.columns import by_position
from fastmc.core.options import ByColumn, Listed, at, by_name
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.method import AuxiliaryMethod, Mentions, Setting
from fastmc.methods.mi.base import Drawer, ImputationMethod
from fastmc.methods.mi.chains import ChainedEquations, ChainImputations
from fastmc.methods.mi.choices import Choices, read_imputer, read_inputs
from fastmc_kernels import IMPUTERS, Imputer, Kind
from fastmc_kernels.imputation import DEFAULT_DONORS

Iterations = Annotated[int, Field(ge=1, le=10_000)]


def _takes_only_labels(given: Any) -> bool:
    given = given.get("imputer") if isinstance(given, Mapping) else given
    imputer = IMPUTERS.named.get(given) if isinstance(given, str) else given
    return isinstance(imputer, Imputer) and not imputer.kinds & Kind.NUMBERS


def name_helpers(details: Details, imputations: Imputations, own: frozenset[int], reason: str) -> Details:
    """Add which columns beyond `own` took part, and which did not."""
    if not isinstance(imputations, ChainImputations) or imputations.model is None:
        return details
    others = {j: column.name for j, column in enumerate(imputations.batch.columns) if j not in own}
    used = set(imputations.model.used)
    if helpers := [name for j, name in others.items() if j in used]:
        details.notes.append(f"auxiliary columns of the imputation model: {quoted(helpers, len(helpers))}")
    if left_out := [name for j, name in others.items() if j not in used]:
        details.notes.append(
            f"left out of the imputation model, as {reason}: {quoted(left_out, len(left_out))}"
        )
    return details


class Mice(ImputationMethod, AuxiliaryMethod):
    m: Annotated[int, Field(ge=2, le=10_000)] = 20
    iterations: Iterations | None = None
    donors: Annotated[int, Field(ge=1, le=2**30)] = DEFAULT_DONORS
    imputers: ByColumn[Any] = Field(default_factory=dict)
    predictors: ByColumn[Listed] = Field(default_factory=dict)
    delta: ByColumn[float] = Field(default_factory=dict)
    interval: Literal["t", "normal"] = "t"

    @classmethod
    def option_names(cls) -> list[str]:
        return [*super().option_names(), "methods"]

    @classmethod
    def read(cls, table: Any) -> Self:
        """`methods`, which is R's word, is another name for `imputers`."""
        if isinstance(table, Mapping) and "methods" in table:
            table = dict(table)
            with at("methods"):
                table["imputers"] = by_name(table.pop("methods")) | by_name(table.get("imputers"))
        return super().read(table)

    def mentions(self) -> Mentions:
        keys = (*self.imputers, *self.predictors, *self.delta)
        labelled = [name for name, imputer in self.imputers.items() if _takes_only_labels(imputer)]
        inputs = (text for texts in self.predictors.values() for text in texts)
        return Mentions((*keys, *inputs), factors=tuple(labelled))

    def has_normal_intervals(self) -> bool:
        return self.interval == "normal"

    def choices(self, setting: Setting) -> Choices:
        columns = setting.columns
        with at("imputers"):
            given = by_position(self.imputers, columns)
            imputers = {j: read_imputer(imputer, setting.factors) for j, imputer in given.items()}
        with at("predictors"):
            predictors = {
                j: read_inputs(texts, columns) for j, texts in by_position(self.predictors, columns).items()
            }
        with at("delta"):
            delta = by_position(self.delta, columns)
            if complete := sorted(delta.keys() - setting.incomplete):
                raise InputError(f"{columns[complete[0]].name} has no missing values to shift")
        factors = frozenset().union(*(analysis.factors for analysis in setting.regressions))
        return Choices(
            imputers,
            predictors=predictors,
            delta=delta,
            donors=self.donors,
            factors=factors,
            auxiliary=self.named_auxiliary(setting),
        )

    def drawer(self, setting: Setting) -> Drawer:
        return ChainedEquations(setting, self.choices(setting), self.m, self.iterations).drawer()

    def details(self, setting: Setting, imputations: Imputations, r: int) -> Details:
        return name_helpers(imputations.details(r), imputations, setting.analysed, "no better than chance")
