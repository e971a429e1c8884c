"""Which of a file's columns a fit needs, so that the others block nothing."""

from typing import Any

import pandas as pd

from fastmc.files.file_table import FileTable
from fastmc.formulas.formula import split_formula
from fastmc.formulas.syntax import names_in, parse
from fastmc.methods.method import EVERY_COLUMN, AuxiliaryMethod, Method
from fastmc.methods.registry import find_method


def columns_for_fit(
    table: FileTable, formula: str, method: str, options: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """The table without the unreadable columns, and a note on each that the method might have taken.

    An unreadable column that the formula or an option asks for is refused.
    """
    unreadable = table.problems.of_columns
    if not unreadable:
        return table.select(), []
    kind, implied = find_method(method)
    chosen = kind.read(implied | {name: options[name] for name in kind.option_names() if name in options})
    outcome, predictors = split_formula(formula)
    added, removed = _added_and_removed(predictors)
    needed = {*names_in(parse(outcome)), *added, *_named_by(chosen, table)}
    auxiliary = (chosen.auxiliary or ()) if isinstance(chosen, AuxiliaryMethod) else ()
    if EVERY_COLUMN in added or EVERY_COLUMN in auxiliary:
        needed |= unreadable.keys() - removed
    table.check(needed)

    left_out = [name for name in unreadable if name not in removed]
    notes = [f"left out of the method's choice of columns: {unreadable[name]}" for name in left_out]
    return table.frame.drop(columns=left_out), list(dict.fromkeys(notes)) if _chooses(chosen) else []


def _added_and_removed(side: str) -> tuple[set[str], set[str]]:
    """The names in the terms of a formula's side, and those that it takes away, as in `. - id`."""
    tree = parse(side)
    added: set[str] = set()
    removed: set[str] = set()
    for term in tree.parts if tree.kind == "sum" else [tree]:
        is_removed = term.kind == "negative" and term.parts[0].kind == "name"
        (removed if is_removed else added).update(names_in(term))
    return added, removed


def _named_by(method: Method, table: FileTable) -> list[str]:
    """The columns in a method's options, each an exact name or an expression."""
    mentions = method.mentions()
    names = list(method.auxiliary or ()) if isinstance(method, AuxiliaryMethod) else []
    for text in (*mentions.terms, *mentions.equations):
        names += [text] if text in table.frame.columns else names_in(parse(text))
    return names


def _chooses(method: Method) -> bool:
    """Whether it takes columns that nobody has named."""
    if isinstance(method, AuxiliaryMethod) and method.auxiliary is None:
        return True
    return any(EVERY_COLUMN in names_in(parse(side)) for side in method.mentions().equations)
