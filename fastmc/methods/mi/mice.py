"""Multiple imputation by chained equations."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.core.columns import by_position, locate
from fastmc.core.options import ByColumn, Listed, at, by_name
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.method import AuxiliaryMethod, Mentions, Setting
from fastmc.methods.mi.base import Drawer, ImputationMethod
from fastmc.methods.mi.chains import ChainedEquations, ChainImputations
from fastmc.methods.mi.choices import Choices, read_auxiliary, read_imputer, read_inputs
from fastmc_kernels import IMPUTERS, Imputer, Kind
from fastmc_kernels.imputation import DEFAULT_DONORS

Iterations = Annotated[int, Field(ge=1, le=10_000)]


def _takes_only_labels(given: Any) -> bool:
    given = given.get("imputer") if isinstance(given, Mapping) else given
    imputer = IMPUTERS.named.get(given) if isinstance(given, str) else given
    return isinstance(imputer, Imputer) and not imputer.kinds & Kind.NUMBERS


def name_helpers(details: Details, imputations: Imputations, own: frozenset[int]) -> Details:
    """Add which columns beyond `own` took part."""
    model = imputations.model if isinstance(imputations, ChainImputations) else None
    if model and (helpers := [imputations.batch.columns[j].name for j in model.used if j not in own]):
        details.notes.append(f"auxiliary columns of the imputation model: {quoted(helpers)}")
    return details


class Mice(ImputationMethod, AuxiliaryMethod):
    m: Annotated[int, Field(ge=2, le=10_000)] = 20
    iterations: Iterations | None = None
    donors: Annotated[int, Field(ge=1, le=2**30)] = DEFAULT_DONORS
    imputers: ByColumn[Any] = Field(default_factory=dict)
    predictors: ByColumn[Listed] = Field(default_factory=dict)
    delta: ByColumn[float] = Field(default_factory=dict)
    categorical: Listed = ()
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
        keys = (*self.imputers, *self.predictors, *self.delta, *self.categorical)
        labelled = [name for name, imputer in self.imputers.items() if _takes_only_labels(imputer)]
        inputs = (text for texts in self.predictors.values() for text in texts)
        return Mentions((*keys, *inputs), factors=(*self.categorical, *labelled))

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
        with at("categorical"):
            factors = frozenset(locate(name, columns) for name in self.categorical)
            if unlisted := [columns[j].name for j in factors if not columns[j].labels]:
                raise InputError(f"{min(unlisted)} has no fixed set of levels")
        with at("auxiliary"):
            auxiliary = read_auxiliary(self.auxiliary, columns)
        factors = factors.union(*(analysis.factors for analysis in setting.regressions))
        return Choices(
            imputers,
            predictors=predictors,
            delta=delta,
            donors=self.donors,
            factors=factors,
            auxiliary=auxiliary,
        )

    def equations(self, setting: Setting, m: int) -> ChainedEquations:
        return ChainedEquations(setting, self.choices(setting), m, self.iterations)

    def drawer(self, setting: Setting) -> Drawer:
        return self.equations(setting, self.m).drawer()

    def details(self, setting: Setting, imputations: Imputations, r: int) -> Details:
        return name_helpers(imputations.details(r), imputations, setting.analysed)
