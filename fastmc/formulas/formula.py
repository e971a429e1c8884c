"""Model formulas, as in R: `y ~ a * b + C(g) + I(x^2) + log(w) - 1`."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fastmc.core.columns import Column, locate
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, Expression, indicator, translate
from fastmc.formulas.syntax import Node, names_in, parse

INTERCEPT = "Intercept"
MOST_TERMS = 2000

_Term = tuple[Node, ...]  # the factors of an interaction; none for the intercept
_TILDE = re.compile(r"((?:[^~`'\"]|`[^`]*`|'[^']*'|\"[^\"]*\")*+)~(.*)", re.DOTALL)


def split_formula(formula: str) -> tuple[str, str]:
    """The text on each side of the tilde."""
    sides = _TILDE.fullmatch(formula)
    if sides is None or not sides[1].strip() or not sides[2].strip():
        raise InputError(
            f"a formula has an outcome and predictors, as in 'y ~ x1 + x2' or 'y ~ 1'; got {formula!r}"
        )
    return sides[1].strip(), sides[2].strip()


def categorised_in(node: Node) -> list[str]:
    """The columns that a formula wraps in C()."""
    if node.kind == "call" and node.value == "C":
        return names_in(node)
    return [name for part in node.parts for name in categorised_in(part)]


def _distinct(terms: Sequence[_Term]) -> list[_Term]:
    if len(terms) > 10 * MOST_TERMS:
        raise InputError(f"a formula may have at most {MOST_TERMS:,} terms")
    first: dict[frozenset[Node], _Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _cross(left: list[_Term], right: list[_Term]) -> list[_Term]:
    pairs = itertools.islice(itertools.product(left, right), 10 * MOST_TERMS + 1)
    return _distinct([tuple(dict.fromkeys(a + b)) for a, b in pairs])


def _add(terms: list[_Term], parts: Sequence[Node], others: list[_Term]) -> list[_Term]:
    for part in parts:
        if part.kind == "negative" or part.source == "0":
            removed = [()] if part.source == "0" else _expand(part.parts[0], others)
            terms = [term for term in terms if set(term) not in map(set, removed)]
        else:
            terms = terms + _expand(part, others)
    return _distinct(terms)


def _expand(node: Node, others: list[_Term]) -> list[_Term]:
    """The terms that a tree stands for; `others` are those of a dot."""
    if node.source in ("1", "."):
        return [()] if node.source == "1" else others
    if node.kind == "sum":
        return _add([], node.parts, others)
    if node.kind in ("*", ":"):
        left, right = (_expand(part, others) for part in node.parts)
        return _distinct([*left, *right, *_cross(left, right)]) if node.kind == "*" else _cross(left, right)
    if node.kind == "^" and len(base := _expand(node.parts[0], others)) > 1 and node.parts[1].value.isdigit():
        terms = base
        for _ in range(min(int(node.parts[1].value), len(base)) - 1):
            terms = _distinct(terms + _cross(terms, base))
        return terms
    if node.kind in ("number", "negative", "/"):
        raise InputError(f"{node.source} is not a term of a formula; put arithmetic in I(), as in I(a / b)")
    return [(node,)]


def _reference(call: Node, column: Column) -> int:
    """The baseline of C(g), C(g, "b"), C(g, ref="b") or C(g, Treatment("b"))."""
    if len(call.parts) == 1:
        return 0
    node = call.parts[1]
    while node.kind == "=" or (node.kind == "call" and node.value == "Treatment"):
        node = node.parts[-1]
    if node.kind not in ("text", "number") or len(call.parts) > 2:
        raise InputError(f"cannot read {call.source}; name the baseline as in C(g, ref='b')")
    return column.find_label(float(node.value) if node.kind == "number" else node.value)


def _code(factor: Node, columns: Sequence[Column], contrasts: bool) -> list[tuple[str, Expression]]:
    """One named expression for a numeric factor; for a categorical one, one per level or contrast."""
    wrapped = factor.kind == "call" and factor.value == "C"
    inner = factor.parts[0] if wrapped else factor
    if inner.kind != "name" and not wrapped:
        return [(factor.source, translate(factor, columns))]
    j = locate(inner.value or inner.source, columns)
    column = columns[j]
    if not (wrapped or column.coded):
        return [(column.name, translate(factor, columns))]
    if not column.labels:
        raise InputError(
            f"{factor.source} needs a column with a fixed set of levels, and {column.name} has none"
        )
    name, baseline = (f"C({column.name})", _reference(factor, column)) if wrapped else (column.name, 0)
    prefix = "T." if contrasts else ""
    return [
        (f"{name}[{prefix}{label}]", indicator(j, column, level))
        for level, label in enumerate(column.labels)
        if not (contrasts and level == baseline)
    ]


def _blocks(
    term: _Term, factors: list[Node], spanned: set[frozenset[Node]]
) -> list[tuple[frozenset[Node], frozenset[Node]]]:
    """What a term adds to the margins that are `spanned`, which it joins; `factors` are its categorical ones.

    A block is a product of contrasts and numbers, times all the levels of its second set.
    """
    numeric = frozenset(term) - set(factors)
    sizes = range(len(factors) + 1)
    margins = [numeric | set(some) for size in sizes for some in itertools.combinations(factors, size)]
    blocks = {margin: frozenset[Node]() for margin in margins if margin not in spanned}
    spanned.update(margins)
    # A margin, and its product with a factor's contrasts, make all of that one's levels.
    for factor in factors:
        for margin, whole in list(blocks.items()):
            if factor not in margin and blocks.get(margin | {factor}) == whole:
                del blocks[margin | {factor}]
                blocks[margin] = whole | {factor}
    return list(blocks.items())


@dataclass(frozen=True)
class Predictors:
    """The right-hand side of a formula, resolved against columns."""

    names: tuple[str, ...]
    design: Design
    factors: frozenset[int]  # the columns in C()


def read_predictors(
    text: str, columns: Sequence[Column], outcome: frozenset[int], intercept: bool = True
) -> Predictors:
    """Treatment coding: a factor loses its baseline when the rest of its term is in the model.

    Without `intercept`, the model holds one implicitly: factors lose their baselines, and it gets no term.
    """
    tree = parse(text)
    others: list[_Term] = [(Node("name", c.name, c.name),) for j, c in enumerate(columns) if j not in outcome]
    terms = sorted(_add([()], tree.parts if tree.kind == "sum" else [tree], others), key=len)
    spanned: set[frozenset[Node]] = set() if intercept else {frozenset()}
    coded: dict[str, Expression] = {}
    for term in terms:
        levels = {factor: _code(factor, columns, contrasts=False) for factor in term}
        contrasts = {factor: _code(factor, columns, contrasts=True) for factor in term}
        factors = [factor for factor in term if levels[factor] != contrasts[factor]]
        if len(coded) + math.prod(max(len(levels[factor]), 2) for factor in factors) > MOST_TERMS:
            raise InputError(
                f"a formula may have at most {MOST_TERMS:,} terms, each level of a factor counted"
            )
        for present, whole in _blocks(term, factors, spanned):
            parts = [(levels if f in whole else contrasts)[f] for f in term if f in present | whole]
            for choice in itertools.product(*reversed(parts)):
                name = ":".join(name for name, _ in reversed(choice)) or INTERCEPT
                coded[name] = math.prod((expression for _, expression in choice), start=Expression())
    if not coded:
        raise InputError(f"{text!r} leaves no term to estimate")
    in_c = frozenset(locate(name, columns) for name in categorised_in(tree) if name != ".")
    return Predictors(tuple(coded), Design(coded.values()), in_c)
