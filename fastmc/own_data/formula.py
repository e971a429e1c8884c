"""A formula, resolved against a user's table."""

from collections.abc import Collection, Sequence

from fastmc.errors import InputError
from fastmc.formulas.formula import categorised_in, split_formula
from fastmc.formulas.syntax import Node, names_in, parse
from fastmc.own_data.arguments import Table, known
from fastmc.own_data.roles import is_usable


def spell_out(text: str, table: Table, outcomes: Collection[str]) -> str:
    """The right-hand side of a formula, with its dot replaced by every other usable column."""
    if "." not in names_in(parse(text)):
        return text
    names = [name for name in table if name not in outcomes and is_usable(name, table)]
    others = " + ".join(f"Q({name!r})" if "`" in name else f"`{name}`" for name in names) or "1"

    def spelled(node: Node) -> str:
        if node.source == "." or "." not in names_in(node):
            return f"({others if node.source == '.' else node.source})"
        parts = [f"-{spelled(p.parts[0])}" if p.kind == "negative" else spelled(p) for p in node.parts]
        if node.kind not in ("sum", "*", ":", "^"):
            raise InputError(f"the dot cannot stand in {node.source}")
        return f"({('+' if node.kind == 'sum' else node.kind).join(parts)})"

    return spelled(parse(text))


class Formula:
    """Its text without a dot, and the columns that it and any further `equations` need."""

    def __init__(self, text: str, table: Table, equations: Sequence[str] = ()) -> None:
        if not isinstance(text, str):
            raise InputError(f"the formula must be text, as in 'y ~ x', not {type(text).__name__}")
        left, right = split_formula(text)
        self.outcomes = known(names_in(parse(left)), table)
        if not self.outcomes:
            raise InputError(f"the outcome {left} names no column; write a numeric name in `backticks`")
        right = spell_out(right, table, self.outcomes)
        self.text = f"{left} ~ {right}"
        sides = [parse(right), *(parse(spell_out(side, table, self.outcomes)) for side in equations)]
        self.predictors = known([name for side in sides for name in names_in(side)], table)
        self.factors = {name for side in sides for name in categorised_in(side)}
        self.names = [name for name in table if name in self.outcomes or name in self.predictors]
