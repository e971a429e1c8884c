"""A file's columns, with all that stands in the way of using them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fastmc.errors import InputError, unknown


@dataclass
class Problems:
    """What the user must settle: about the rows, which concerns every column, and about single columns."""

    of_rows: list[str] = field(default_factory=list)
    of_columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FileTable:
    """A file as far as it could be read. A column with a problem is text, and stops only those who use it."""

    path: str | Path
    frame: pd.DataFrame
    problems: Problems

    def check(self, needed: Collection[str], advice: str = "") -> None:
        """Refuse, in one message, all that is wrong with the rows and the needed columns.

        `advice` follows the problems of columns, if there are any.
        """
        of_columns = [problem for name, problem in self.problems.of_columns.items() if name in needed]
        found = list(dict.fromkeys([*self.problems.of_rows, *of_columns]))
        if not found:
            return
        listed = found[0] if len(found) == 1 else "\n- ".join([f"{len(found)} things to settle:", *found])
        ending = f"\n{advice}" if advice and of_columns else ""
        raise InputError(f"{self.path}: {listed}{ending}")

    def select(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """These columns, by default all, provided that they could be read."""
        if names is None:
            self.check(self.frame.columns)
            return self.frame
        self.check(names)
        for name in names:
            if name not in self.frame.columns:
                raise unknown(f"column of {self.path}", name, self.frame.columns)
        return self.frame[list(dict.fromkeys(names))]
