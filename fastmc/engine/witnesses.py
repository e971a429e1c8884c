"""Signatures of what a study's code made, by which runs are compared where that code is not at hand.

Every run of a study takes them in the same few cells, whichever cells it computes.
"""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from fastmc.engine.agreement import Signature, same_signature
from fastmc.study.grid import Cell, cell_key

DATA = "the data"

# By what was made, then by cell. A cell has several if its code was mended before it had rows.
Witnesses = dict[str, dict[str, list[Signature]]]


def of_method(label: str) -> str:
    return f"the estimates of {label}"


def witness_key(cell: Cell, values: Mapping[str, Any]) -> str:
    """`values` are what the cell's levels stand for, as plain data."""
    named = {factor: value for factor, value in values.items() if value != cell[factor]}
    text = json.dumps([cell_key(cell), json.loads(json.dumps(named))], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def contradictions(first: Witnesses, second: Witnesses) -> Iterator[tuple[str, str]]:
    """What came out differently, and the key of the cell."""
    for made, cells in first.items():
        for key in cells.keys() & second.get(made, {}).keys():
            pairs = itertools.product(cells[key], second[made][key])
            if not any(same_signature(*pair) for pair in pairs):
                yield made, key


def joined(first: Witnesses, second: Witnesses) -> Witnesses:
    both = {made: dict(cells) for made, cells in first.items()}
    for made, cells in second.items():
        for key, signatures in cells.items():
            known = both.setdefault(made, {}).get(key, [])
            news = [new for new in signatures if not any(same_signature(old, new) for old in known)]
            both[made][key] = known + news
    return both
