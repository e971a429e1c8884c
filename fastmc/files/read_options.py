"""What the user has said about a file, and which spellings then stand for a missing value."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "#null!", "\\n", "missing", ".", "?"}
)
DASHES = frozenset({"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"})


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_table`."""

    missing: tuple[str, ...]
    keep: tuple[str, ...]
    text: tuple[str, ...]
    merge_case: bool
    header: int | None
    sheet: str | int | None
    separator: str | None
    decimal: str | None
    encoding: str | None

    @cached_property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for code in self.missing:
            with suppress(ValueError):
                numbers.append(float(code.replace(",", "" if self.decimal == "." else ".")))
        return numbers

    @cached_property
    def missing_codes(self) -> set[str]:
        """The user's own codes in lower case, whole numbers in each usual spelling."""
        whole = [int(number) for number in self.missing_numbers if number.is_integer()]
        spellings = {f"{number}{zeros}" for number in whole for zeros in ("", ".0", ".00", ",0", ",00")}
        return spellings | {code.lower() for code in self.missing}

    @cached_property
    def missing_words(self) -> set[str]:
        return {"", *self.missing_codes, *(MISSING_WORDS | DASHES) - {word.lower() for word in self.keep}}
