"""The order of a column's labels, which a CSV file cannot hold."""

import csv
from collections.abc import Mapping

import pandas as pd

from fastmc.core.frames import holds_numbers
from fastmc.core.options import at
from fastmc.core.text import quoted
from fastmc.errors import InputError, unknown


def _ordered(series: pd.Series, listed: str) -> pd.Categorical:
    given = [label.strip() for label in next(csv.reader([listed], skipinitialspace=True), [])]
    try:
        labels = pd.Index(pd.to_numeric(given) if holds_numbers(series) else given)
    except ValueError:
        raise InputError(f"{series.name} holds numbers, so list those; got {listed!r}") from None
    if len(labels) < 2 or labels.has_duplicates:
        raise InputError(f"list each label of {series.name} once, from the lowest; got {listed!r}")
    values = series if holds_numbers(series) else series.astype(object).map(str, na_action="ignore")
    codes = labels.get_indexer(values)
    if len(absent := values[(codes < 0) & values.notna().to_numpy()].unique()):
        raise InputError(f"{series.name} also has {quoted(absent.tolist())}; list every label")
    return pd.Categorical.from_codes(codes, labels, ordered=True)


def with_orders(data: pd.DataFrame, orders: Mapping[str, str]) -> pd.DataFrame:
    """`orders` has, by column, its labels between commas. One that holds a comma is in double quotes."""
    data = data.copy(deep=False)
    with at("--ordered"):
        for name, listed in orders.items():
            if name not in data:
                raise unknown("column", name, list(data))
            data[name] = _ordered(data[name], listed)
    return data
