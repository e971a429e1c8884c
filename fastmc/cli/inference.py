"""What the command `fit` says after its table, if asked."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from fastmc.analysis.estimates import Estimates, as_lines, format_table
from fastmc.core.options import at
from fastmc.errors import InputError, unknown
from fastmc.files.file_table import FileTable

_FACTOR = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*\*?\s*")


class Questions(NamedTuple):
    tests: list[str] | None
    contrasts: list[str] | None
    marginals: list[str] | None
    ratios: bool
    cov: bool
    r_squared: bool
    new: FileTable | None
    precision: float | None


def _leading_term(text: str, terms: list[str]) -> str | None:
    """The longest term that the text begins with, before a sign or its end. A name may hold any sign."""
    whole = [term for term in terms if text.startswith(term) and text[len(term) :].lstrip()[:1] in "+-"]
    return max(whole, key=len, default=None)


def read_contrast(text: str, terms: list[str]) -> dict[str, float]:
    """The weights of a sum such as `a - 0.5 * b`."""
    plain = {term.replace("`", ""): term for term in terms}  # a name may come in backticks or without
    weights, rest, terms = dict[str, float](), text.replace("`", "").strip(), list(plain)
    while rest:
        weight = -1.0 if rest[0] == "-" else 1.0
        rest = rest[1:].lstrip() if rest[0] in "+-" else rest
        if _leading_term(rest, terms) is None and (factor := _FACTOR.match(rest)):
            weight, rest = weight * float(factor[1]), rest[factor.end() :]
        if (term := _leading_term(rest, terms)) is None:
            raise unknown("coefficient", re.split(r"\s[+-]", rest)[0].strip(), terms)
        weights[plain[term]], rest = weights.get(plain[term], 0.0) + weight, rest[len(term) :].lstrip()
    return weights


def _summands(text: str) -> list[str]:
    """Split at each plus that is outside brackets."""
    return [part.strip() for part in re.split(r"\+(?![^(\[]*[)\]])", text)]


def _marginal(estimates: Estimates, entry: str) -> pd.DataFrame:
    assert estimates.model
    columns = {column.name: column for column in estimates.model.batch.columns}
    entry = entry if entry in columns else entry.replace("`", "")
    if entry in columns or "=" not in entry:
        return estimates.marginal(entry)
    name, _, listed = entry.partition("=")
    values = [value.strip() for value in listed.split(",")]
    if name in columns and columns[name].coded:
        return estimates.marginal(name, values)
    try:
        numbers = [int(value) if value.lstrip("-").isdecimal() else float(value) for value in values]
    except ValueError:
        raise InputError(f"the values of {name} must be numbers, as in {name}=0,1; got {listed!r}") from None
    return estimates.marginal(name, numbers)


def _predictions(estimates: Estimates, new: FileTable) -> pd.DataFrame:
    assert estimates.model
    analysis, batch = estimates.model
    new.check({batch.columns[j].name for j in analysis.x.inputs})
    return estimates.predict(new.frame.set_axis(pd.RangeIndex(1, len(new.frame) + 1)))


def _headed(heading: str, table: pd.DataFrame) -> str:
    return as_lines(heading, format_table(table), notes=())


def answers(estimates: Estimates, asked: Questions) -> Iterator[str]:
    terms = [str(term) for term in estimates.table.index]
    if asked.ratios:
        table = estimates.ratios()
        assert estimates.model
        yield _headed(f"{estimates.model.analysis.family.ratio.capitalize()} ratios", table)
    if asked.cov:
        yield as_lines("Covariances", estimates.cov.to_string(index_names=False), notes=())
    for text in asked.tests or ():
        with at("--test"):
            yield as_lines(f"Test of {text}: {estimates.test(_summands(text))}", notes=())
    if asked.contrasts:
        with at("--contrast"):
            contrasts = {text: read_contrast(text, terms) for text in asked.contrasts}
            yield _headed("Contrasts", estimates.contrast(contrasts))
    if asked.marginals:
        with at("--marginal"):
            yield _headed(
                "Marginal effects", pd.concat([_marginal(estimates, one) for one in asked.marginals])
            )
    if asked.r_squared:
        if (share := estimates.r_squared) is None:
            raise InputError("--r-squared: this family or method has none")
        yield f"R-squared: {share:.4f}"
    if asked.precision is not None:
        with at("--precision"):
            m = estimates.imputations_needed(asked.precision)
            yield f"For SEs that vary by {100 * asked.precision:g}% between seeds, take --m {m}"
    if asked.new is not None:
        with at("--predict"):
            yield _headed("Predictions, by row", _predictions(estimates, asked.new))
