"""Arithmetic on factors, such as "$effect * 2"."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc.core.options import at
from fastmc.errors import InputError
from fastmc.formulas.expressions import Design, translate
from fastmc.formulas.syntax import names_in, parse

# A dollar sign within a word, a quoted name or a level is no reference.
_REFERENCE = re.compile(r"""`[^`]*+`?|"[^"]*+"?|'[^']*+'?|\[[^\]]*+\]?|(?<!\w)(\$[^\W\d]\w*+(?:\.\w++)*+)""")


def references_in(text: str) -> list[str]:
    return [reference for reference in _REFERENCE.findall(text) if reference]


def _numeral(reference: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e308:
        raise InputError(f"{reference} must be a finite number to be used in arithmetic, not {value!r:.60}")
    return f"({value})" if str(value).startswith("-") else str(value)


def calculate(text: str, values: Mapping[str, Any]) -> int | float | str:
    """The result, or the text with its numbers filled in if it is a formula or also names columns."""
    with at(repr(text[:100])):
        filled = _REFERENCE.sub(
            lambda found: _numeral(found[1], values[found[1]]) if found[1] else found[0], text
        )
        if "~" in filled or names_in(tree := parse(filled)):
            return filled
        result = Design([translate(tree, [])])(np.zeros((1, 1, 1))).item()
        if not math.isfinite(result):
            raise InputError(f"{filled} is not a finite number")
    result = float(f"{result:.15g}")  # so that 30 * 0.1 is 3
    return int(result) if result.is_integer() and abs(result) < 2**53 else result
