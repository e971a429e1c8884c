"""What the user has said about a file, and which spellings then stand for a missing value."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

# What spreadsheets write to a CSV file for a formula that failed.
ERRORS_BY_PROGRAM = {
    "Excel": "#div/0! #n/a #name? #null! #num! #ref! #value! #spill! #calc! #field! #blocked! #connect! "
    "#busy! #unknown! #python! #getting_data",
    "Excel in German": "#nv #wert! #bezug! #zahl!",
    "Excel in French": "#valeur! #nom? #nombre! #nul!",
    "Excel in Spanish": "#¡div/0! #¡valor! #¡ref! #¿nombre? #¡num! #¡nulo! #n/d",
    "Excel in Italian and Portuguese": "#valore! #valor! #rif! #nome?",
    "Excel in Dutch": "#deel/0! #waarde! #verw! #naam? #getal! #n/b",
    "Google Sheets": "#error!",
    "LibreOffice": " ".join(f"err:{number}" for number in range(501, 541)),
}
ERROR_WORDS = frozenset(word for words in ERRORS_BY_PROGRAM.values() for word in words.split())
MISSING_WORDS = ERROR_WORDS | {"na", "n/a", "n.a.", "#na", "<na>", "nan", "null", "\\n", "missing", ".", "?"}
DASHES = frozenset({"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"})


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_table`."""

    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    merge_case: bool = False
    header: int | None = None
    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    first_case: int | None = None
    last_case: int | None = None

    @cached_property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for code in self.missing:
            with suppress(ValueError):
                numbers.append(float(code.replace(",", "" if self.decimal == "." else ".")))
        return numbers

    @cached_property
    def missing_codes(self) -> set[str]:
        """The user's own codes in lower case, whole numbers and dates in each usual spelling."""
        whole = [int(number) for number in self.missing_numbers if number.is_integer()]
        spellings = {f"{number}{zeros}" for number in whole for zeros in ("", ".0", ".00", ",0", ",00")}
        days = [code for code in self.missing if re.fullmatch(r"\d+([-/.])\d+\1\d+", code)]
        spellings |= {f"{day}{time}" for day in days for time in (" 00:00", " 00:00:00", "t00:00:00")}
        return spellings | {code.lower() for code in self.missing}

    @cached_property
    def missing_words(self) -> set[str]:
        return {"", *self.missing_codes, *(MISSING_WORDS | DASHES) - {word.lower() for word in self.keep}}
