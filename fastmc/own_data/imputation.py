"""Multiple imputation of a user's table."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fastmc.analysis.imputations import Imputations
from fastmc.analysis.regression import default_family, find_family
from fastmc.analysis.sampling import Sampling
from fastmc.core.columns import Column
from fastmc.core.frames import count_observed, encode, holds_numbers
from fastmc.core.options import listed
from fastmc.core.polars_frames import Frame
from fastmc.core.text import quoted
from fastmc.errors import InputError, whole_number
from fastmc.methods.method import EVERY_COLUMN
from fastmc.methods.mi.chain_run import ChainImputations
from fastmc.methods.mi.mice import Mice
from fastmc.methods.mi.model import ImputationModel
from fastmc.own_data.arguments import Table, known, mentioned, naming_options, read_frame, read_seed
from fastmc.own_data.cluster_hints import cluster_hints, names_clusters
from fastmc.own_data.filling import fit_to_dtype
from fastmc.own_data.formula import Formula
from fastmc.own_data.imputed import Imputed, by_column
from fastmc.own_data.long_data import read_layout
from fastmc.own_data.replication import Replication, executing
from fastmc.own_data.roles import as_predictor, check_not_numbers, why_carried, with_categories
from fastmc.own_data.rules import IGNORED, with_rules
from fastmc_kernels import OK, Family, Kind
from fastmc_kernels.imputation import DEFAULT_DONORS


def _check_column(name: str, series: pd.Series, is_carried: bool) -> None:
    check_not_numbers(name, series)
    if is_carried:
        return
    if (count := count_observed(series)) < min(len(series), 2):
        problem = "has too few observed values" if count else "has no observed value"
        raise InputError(f"column {name!r} {problem}; drop it or carry it")
    if holds_numbers(series):
        encode(series, Column(name))  # which refuses an infinite value


def _variables(
    table: Table, asked: list[str], carry: list[str], cluster: str | None
) -> tuple[Table, list[str]]:
    """The columns to model, and notes on those that fastmc chose to carry. All refusals come at once."""
    if both := [name for name in carry if name in asked]:
        raise InputError(f"{quoted(both)} cannot be both carried and used")
    variables, notes, refusals = {}, [], []
    for name, series in table.items():
        if name in carry:
            continue
        if name == cluster:
            variables[name] = series
            continue
        if cluster and name not in asked and names_clusters(series, table[cluster]):
            holes = " and keeps its holes" if series.hasnans else ""
            notes.append(f"{name!r} is another label for {cluster!r}, so it predicts nothing{holes}")
            continue
        reason = None if name in asked else why_carried(name, table)
        try:
            _check_column(name, series, is_carried=reason is not None)
        except InputError as error:
            refusals.append(str(error))
        if reason is None:
            variables[name] = series
        elif (order := as_predictor(name, table)) is not None:
            variables[name], unit = order, "" if holds_numbers(order) else " of days"
            notes.append(f"{name!r} is related to other columns, so it predicts them, as a number{unit}")
        else:
            holes = " and keeps its holes" if series.hasnans else ""
            notes.append(
                f"{name!r} looks like {reason}, so it predicts nothing{holes}; "
                f"name it in use (--use) if it should"
            )
    if refusals:
        raise InputError(";\n".join(refusals))
    if not variables:
        raise InputError("every column is carried, so there is nothing to impute")
    return variables, notes


def _check_dtypes(model: ImputationModel, table: Table) -> None:
    for column, imputer in zip(model.columns, model.imputers, strict=True):
        draws_fractions = column.kind == Kind.BINARY and Kind.BINARY in imputer.new_values
        if draws_fractions and table[column.name].dtype.kind != "f":
            raise InputError(
                f"{imputer.name} cannot impute column {column.name!r}, which holds no quantity; "
                "leave the default"
            )


def _if_successful(drawn: Imputations, replication: Replication) -> ChainImputations:
    if drawn.failures and drawn.failures[0].error:
        raise drawn.failures[0].error
    if drawn.status[0] != OK:
        replication.check_finite()
        raise InputError(drawn.notes[0][-1])
    assert isinstance(drawn, ChainImputations)
    return drawn


@dataclass(frozen=True)
class _Request:
    """All that a call of `mice` asks but its analysis, so that it can be made again for another."""

    m: int
    options: dict[str, Any]
    factors: list[str]
    carried: list[str]
    used: list[str]
    seed: int
    workers: int | None
    progress: bool

    def impute(
        self,
        data: pd.DataFrame,
        formula: str | None,
        family: str | Family | None,
        sampling: Sampling | None = None,
    ) -> Imputed:
        given = read_frame(data)
        known([*self.factors, *self.carried, *self.used], given)
        table, options = with_rules(with_categories(given, self.factors), self.options)
        method = Mice.read(options)
        mentions = method.mentions()
        named, parsed = mentioned(mentions.terms, table), None
        if formula is not None:
            set_aside = (*self.carried, IGNORED)
            parsed = Formula(
                formula,
                {name: own for name, own in table.items() if name not in set_aside},
                sampling=sampling,
            )
        implied = parsed and (parsed.grouping or parsed.sampling.cluster)
        cluster = method.cluster or implied or None
        asked = [*named, *self.factors, *(parsed.names if parsed else ()), *self.used]
        known([cluster] if cluster else [], table)
        variables, notes = _variables(table, asked, self.carried, cluster)
        family = find_family(family or default_family(formula))
        replication = Replication(variables, parsed, family, factors=mentions.factors, named=named)
        drawer, model = method.chains(replication.setting, self.m, fills_all=True)
        _check_dtypes(model, table)
        with executing("Imputing", self.seed, self.workers, self.progress) as execution:
            drawn = _if_successful(drawer.draw(execution, replication.batch), replication)
        imputed = by_column(drawn)
        if rounded := [name for name, values in imputed.items() if fit_to_dtype(name, table[name], values)]:
            notes.append(
                f"imputations of {quoted(rounded)} were rounded to fit an integer type; floats keep fractions"
            )
        if replication.constant:
            notes.append(f"constant, so they predict nothing: {quoted(replication.constant)}")
        notes += [*drawn.notes.get(0, ()), *drawer.notes, *replication.hints]
        if imputed:
            notes += cluster_hints(table, method, replication.setting, self.carried)
        data = data.copy()  # last, when the chains have given their memory back
        for name in method.derived:
            if name not in given:
                data[name] = table[name]
            elif not given[name].count():
                data.isetitem(list(given).index(name), table[name])
        return Imputed(data, self.factors, drawn, self.seed, notes, self.impute, self.carried)


@naming_options
def mice(
    data: Frame,
    m: int = 20,
    iterations: int | None = None,
    *,
    methods: Any = None,
    predictors: Mapping[Any, Any] | None = None,
    donors: int = DEFAULT_DONORS,
    delta: Mapping[Any, Any] | None = None,
    formula: str | None = None,
    family: str | Family | None = None,
    compatible: bool = True,
    derived: Mapping[Any, str] | None = None,
    bounds: Mapping[Any, Any] | None = None,
    applies: Mapping[Any, str] | None = None,
    by: Any = None,
    cluster: Any = None,
    ignore: Any = None,
    visits: Any = None,
    reference: Mapping[str, Any] | None = None,
    long: Mapping[str, Any] | None = None,
    categorical: Any = (),
    carry: Any = (),
    use: Any = (),
    seed: int | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Imputed:
    """Impute every missing value m times, by chained equations.

    Args:
        data: A pandas or Polars frame.
        m: The number of imputations.
        iterations: Sweeps of each chain; by default 5, or as many more as the data and the analysis need.
        methods: An imputer's name such as lrd, pmm or cart, or a function or `Imputer` of your own; or such
            by column.
        predictors: By column, the columns or expressions that predict it; by default all others.
        donors: The near cases that `lrd` and `pmm` draw from.
        delta: By column, a shift of its imputations (of their log-odds, if it is binary); or shifts by
            condition, as in {"y3": {"arm == 1": -2}}.
        formula: The analysis to come, which the imputations are then made to suit.
        family: That of the formula.
        compatible: False for plain chained equations, whatever the analysis.
        derived: By column, the expression that gives it, such as "weight / height^2". It may be a new
            column.
        bounds: By column, its least and greatest value; None for an open end.
        applies: By column, the condition under which it has a value at all, such as 'sex == "f"'.
        by: Complete columns within whose groups the models are fitted apart.
        cluster: The column that labels schools, patients or other clusters, for two-level imputation. A
            mixed model's formula implies it, unless it is False.
        ignore: Rows that are imputed but inform no model: true or false for each, their labels, or a
            condition.
        visits: A trial's outcome columns, from the first to the last; with `long`, the visits' labels.
        reference: For after dropout, as in {"strategy": "jump", "arm": "arm", "control": 0}; or copy,
            increments.
        long: For a row for each patient and visit, those columns: {"patient": "id", "visit": "week"}.
        categorical: Numeric columns whose values are labels.
        carry: Columns to leave as they are, holes and all.
        use: Columns to model although they look like identifiers or dates. Beside a `reference`, the
            auxiliary columns, none of which may have been measured off treatment.
        seed: By default a new one, which the result records.
        workers: Chains that run at once; by default one for each core.
        progress: Whether to show a progress bar.

    Returns:
        The data with their imputations, to fit models to, check or write.

    Examples:
        >>> import fastmc, pandas as pd
        >>> data = pd.DataFrame({"x": range(2, 10), "y": [2.1, 2.8, None, 5.2, 5.9, None, 8.1, 8.9]})
        >>> imputed = fastmc.mice(data, m=5, seed=1)
        >>> int(imputed.complete(0)["y"].count())
        8
        >>> float(imputed.fit("y ~ x").table.loc["x", "estimate"].round())
        1.0
    """
    data, layout = read_layout(data, long, formula, visits)
    m = whole_number("m", m, 1, 10_000)
    if family is not None and formula is None:
        raise InputError("family goes with a formula")
    options = {"iterations": iterations, "donors": donors, "methods": methods, "predictors": predictors}
    options |= {"delta": delta, "compatible": compatible, "derived": derived, "bounds": bounds}
    options |= {
        "applies": applies,
        "by": by,
        "cluster": cluster,
        "ignore": copy.copy(ignore),
    }
    options = layout.options(options | {"visits": visits, "reference": reference})
    given = {name: value for name, value in options.items() if value is not None}
    factors, carried, used = (listed(layout.names(names)) for names in (categorical, carry, use))
    given["auxiliary"] = [EVERY_COLUMN, *used]
    request = _Request(m, given, factors, carried, used, read_seed(seed), workers, progress)
    imputed = request.impute(data, formula and layout.formula(formula), family)
    imputed.layout = layout
    return imputed
