"""A table of text, on its way from a file to typed columns."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.files.file_table import Problems

ROW_NAMES = "row"
# Spaces of every width, and the invisible characters that exports and pasting leave behind.
PADDING = " \t\r\n\0\xa0\u2002\u2003\u2009\u200b\u202f\u3000\ufeff"
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)


@dataclass
class Grid:
    """Named columns of trimmed text, and where in the file each row came from."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    unit: str
    point_is_decimal: bool
    row_names: str | None = None
    decimal: str | None = None  # the mark, if the kind of file settles it
    is_stored_text: bool = False  # the file's type says so, and codes are then kept without asking
    problems: Problems = field(default_factory=Problems)

    def locate(self, name: str, chosen: pa.Array) -> tuple[str, str]:
        """The first chosen value of a column, and the words that point the user to it."""
        row = pc.index(chosen, True).as_py()
        return self.columns[name][row].as_py(), self.place(name, row)

    def place(self, name: str, row: int) -> str:
        return f"column {name!r} has {self.columns[name][row].as_py()!r} on {self.unit} {self.lines[row]}"

    def filled(self, row: int) -> dict[str, str]:
        """The fields of a row that hold anything, by column."""
        return {name: value for name, fields in self.columns.items() if (value := fields[row].as_py())}

    def keep_rows(self, kept: np.ndarray) -> None:
        if kept.all():
            return
        self.lines = self.lines[kept]
        for name, fields in self.columns.items():
            self.columns[name] = fields.filter(kept)


def repeated_name(name: str, count: int) -> str:
    return f"{count} columns are named {name!r}"


def numbered_apart(names: list[str]) -> list[str]:
    """The names with a number after each repeat, as in `a`, `a (2)`."""
    taken, seen, distinct = set(names), set(), []
    for name in names:
        own, number = name, 1
        while name and (own in seen or (number > 1 and own in taken)):
            number += 1
            own = f"{name} ({number})"
        seen.add(own)
        distinct.append(own)
    return distinct
