"""Multiple imputation by chained equations."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from fastmc.analysis.fits import Details
from fastmc.analysis.imputations import Imputations
from fastmc.core.columns import by_position, locate
from fastmc.core.options import ByColumn, Listed, at, by_name
from fastmc.core.text import quoted
from fastmc.errors import InputError
from fastmc.methods.method import EVERY_COLUMN, AuxiliaryMethod, Handler, Mentions, Setting, joined
from fastmc.methods.mi.base import Drawer, ImputationMethod
from fastmc.methods.mi.chain_run import ChainImputations
from fastmc.methods.mi.chains import ChainedEquations
from fastmc.methods.mi.choices import Choices, factor_names, read_imputer, read_inputs, unvouched_columns
from fastmc.methods.mi.clusters import keeping_clusters_whole
from fastmc.methods.mi.compatibility import Target
from fastmc.methods.mi.departures import TrialOptions
from fastmc.methods.mi.knowledge import KnowledgeOptions
from fastmc.methods.mi.model import ImputationModel
from fastmc.methods.mi.unasked import sparing_the_unasked
from fastmc_kernels import IMPUTERS, Imputer, Kind
from fastmc_kernels.imputation import DEFAULT_DONORS

Iterations = Annotated[int, Field(ge=1, le=10_000)]


def _takes_only_labels(given: Any) -> bool:
    given = given.get("imputer") if isinstance(given, Mapping) else given
    imputer = IMPUTERS.named.get(given) if isinstance(given, str) else given
    return isinstance(imputer, Imputer) and not imputer.kinds & Kind.NUMBERS


def _read_cluster(given: Any) -> str | Literal[False] | None:
    if given is None or given is False:
        return given
    if given is True or not isinstance(given, str | int):
        raise InputError(f"must be the name of one column, or false to ignore the clusters; got {given!r}")
    return str(given)


def name_helpers(details: Details, imputations: Imputations, own: frozenset[int], reason: str) -> Details:
    """Add which columns beyond `own` took part, and which did not."""
    if not isinstance(imputations, ChainImputations) or imputations.model is None:
        return details
    choices = imputations.model.choices
    own |= choices.departures.in_reference | choices.unvouched
    own |= choices.knowledge.set_aside.union([] if choices.cluster is None else [choices.cluster])
    others = {j: column.name for j, column in enumerate(imputations.batch.columns) if j not in own}
    used = set(imputations.model.used)
    if helpers := [name for j, name in others.items() if j in used]:
        details.notes.append(f"auxiliary columns of the imputation model: {quoted(helpers, len(helpers))}")
    if left_out := [name for j, name in others.items() if j not in used]:
        details.notes.append(
            f"left out of the imputation model, as {reason}: {quoted(left_out, len(left_out))}"
        )
    return details


class Mice(ImputationMethod, AuxiliaryMethod, KnowledgeOptions, TrialOptions):
    models_clusters = True

    m: Annotated[int, Field(ge=2, le=10_000)] = 20
    iterations: Iterations | None = None
    donors: Annotated[int, Field(ge=1, le=2**30)] = DEFAULT_DONORS
    imputers: ByColumn[Any] = Field(default_factory=dict)
    predictors: ByColumn[Listed] = Field(default_factory=dict)
    interval: Literal["t", "normal"] = "t"
    compatible: bool = True
    cluster: Annotated[Any, BeforeValidator(_read_cluster)] = None  # a name, or False for none
    _imputers_key: str = "imputers"  # as it was typed, for messages

    @classmethod
    def option_names(cls) -> list[str]:
        return [*super().option_names(), "methods"]

    @classmethod
    def read(cls, table: Any) -> Self:
        """`methods`, which is R's word, is another name for `imputers`. One imputer is for every column."""
        if isinstance(table, Mapping):
            typed = "methods" if "methods" in table else "imputers"
            table, imputers = dict(table), dict[str, Any]()
            for key in ("methods", "imputers"):
                given = table.pop(key, None)
                is_one = isinstance(given, str | Imputer) or callable(given)
                with at(key):
                    imputers |= {EVERY_COLUMN: given} if is_one else by_name(given)
            method = super().read(table | {"imputers": imputers})
            method._imputers_key = typed
            return method
        return super().read(table)

    @property
    def _inputs(self) -> list[str]:
        return [text for texts in self.predictors.values() for text in texts]

    def mentions(self) -> Mentions:
        named = {name: imputer for name, imputer in self.imputers.items() if name != EVERY_COLUMN}
        clusters = [self.cluster] if self.cluster else []
        keys = (*named, *self.predictors, *self.trial_terms(), *self.mentioned(), *clusters)
        labelled = [name for name, imputer in named.items() if _takes_only_labels(imputer)]
        labelled += factor_names(self._inputs).values()
        return Mentions((*keys, *self._inputs), factors=(*labelled, *self.arm_names, *clusters))

    def has_normal_intervals(self) -> bool:
        return self.interval == "normal"

    def cluster_column(self, setting: Setting) -> int | None:
        with at("cluster"):
            return locate(self.cluster, setting.columns) if self.cluster else super().cluster_column(setting)

    def choices(self, setting: Setting) -> Choices:
        columns = setting.columns
        with at(self._imputers_key):
            given = {name: read_imputer(own, setting.factors) for name, own in self.imputers.items()}
            everywhere = given.pop(EVERY_COLUMN, None)
            imputers = by_position(given, columns)
        with at("predictors"):
            predictors = {
                j: read_inputs(texts, columns) for j, texts in by_position(self.predictors, columns).items()
            }
        knowledge = self.knowledge(columns)
        departures, delta = self.departures(setting, knowledge)
        factors = departures.arms.union(
            *(
                analysis.factors - ({analysis.cluster_column} - analysis.covariates)
                for analysis in setting.regressions
            )
        )
        factors |= {locate(name, columns) for name in factor_names(self._inputs).values()}
        if both := sorted(knowledge.derived.keys() & {*imputers, *predictors, *delta}):
            raise InputError(
                f"{columns[both[0]].name} is derived, so it takes no imputer, predictors or delta"
            )
        choices = Choices(
            imputers,
            everywhere,
            predictors=predictors,
            delta=delta,
            donors=self.donors,
            factors=factors,
            auxiliary=self.named_auxiliary(setting),
            compatible=self.compatible,
            knowledge=knowledge,
            departures=departures,
            cluster=None if self.cluster is False else self.cluster_column(setting),
            ignores_clusters=self.cluster is False,
        )
        if departures.reference:
            choices = self._with_named_helpers_only(choices, setting)
        for target in self._targets(setting, choices):
            factors |= target.few_valued() & setting.incomplete
        return dataclasses.replace(choices, factors=factors)

    def _with_named_helpers_only(self, choices: Choices, setting: Setting) -> Choices:
        """Any other may have been measured off treatment. "." has them imputed, but vouches for none."""
        named = {locate(name, setting.columns) for name in self.auxiliary or () if name != EVERY_COLUMN}
        named = named.union(*(analysis.inputs for analysis in setting.regressions))
        unvouched = unvouched_columns(choices, named, len(setting.columns))
        return dataclasses.replace(choices, unvouched=unvouched, auxiliary=choices.auxiliary or frozenset())

    @staticmethod
    def _targets(setting: Setting, choices: Choices, skewed: frozenset[int] = frozenset()) -> list[Target]:
        """The analyses that need imputations of their own."""
        targets = [Target(analysis, setting.columns, choices) for analysis in setting.regressions]
        return [target for target in targets if target.needs_compatibility(setting.incomplete, skewed)]

    def chains(self, setting: Setting, m: int, fills_all: bool = False) -> tuple[Drawer, ImputationModel]:
        """With the model of a large data set. Unless it `fills_all`, a helper may keep some holes."""
        choices = self.choices(setting)
        if any(imputer.selection for imputer in choices.named_imputers):
            if choices.knowledge.ignore:
                raise InputError("an imputer with a selection equation takes no ignore")
            if choices.cluster is not None:
                raise InputError(
                    "an imputer with a selection equation has no random effects; set cluster to false"
                )
        departures, knowledge = choices.departures, choices.knowledge
        equations = ChainedEquations(setting, choices, m, self.iterations)
        drawer = equations.drawer()
        if not fills_all and choices.cluster is None:
            drawer = sparing_the_unasked(drawer, setting, choices)
        draw, notes = departures.after(drawer.draw, knowledge, m), drawer.notes + departures.notes
        if names := [setting.columns[j].name for j in sorted(choices.unvouched)]:
            notes += (
                f"{quoted(names)} did not help to impute the visits, since a measure taken off treatment "
                f"would remove the effect twice; name in {'use' if fills_all else 'auxiliary'} any that was "
                "taken at baseline or on treatment",
            )
        draw = keeping_clusters_whole(draw, choices.cluster, knowledge.by)
        return dataclasses.replace(drawer, draw=draw, notes=notes), equations.model

    def bind(self, setting: Setting) -> Handler:
        """An analysis that needs compatible imputations has its own, and the others share theirs."""
        if len(setting.analyses) < 2:
            return super().bind(setting)
        apart = [
            target.analysis for target in self._targets(setting, self.choices(setting), setting.incomplete)
        ]
        shared = tuple(analysis for analysis in setting.analyses if analysis not in apart)
        groups = [group for group in (shared, *((analysis,) for analysis in apart)) if group]
        bind = super().bind
        return joined(
            setting, {group: bind(dataclasses.replace(setting, analyses=group)) for group in groups}
        )

    def drawer(self, setting: Setting) -> Drawer:
        return self.chains(setting, self.m)[0]

    def details(self, setting: Setting, imputations: Imputations, r: int) -> Details:
        return name_helpers(imputations.details(r), imputations, setting.analysed, "no better than chance")
