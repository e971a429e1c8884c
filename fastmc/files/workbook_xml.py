"""What Calamine does not tell of a sheet, read from the XML of an .xlsx or .ods file."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

Cell = tuple[int, int]  # row and column, from 0
FORMULA_TAG = re.compile(rb"<(\w+:)?f[ >/]")
REFERENCE = re.compile(r"([A-Z]+)\d+")


@dataclass
class SheetDetails:
    formulas: dict[Cell, str] = field(default_factory=dict)  # those that were saved without a result
    numbers: dict[Cell, float] = field(default_factory=dict)  # as stored, behind a date or a time
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)


def _local(name: str) -> str:
    """A tag or attribute without its namespace, which differs between editions of the formats."""
    return name.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_local(name): value for name, value in element.attrib.items()}


def _sheet_member(book: zipfile.ZipFile, workbook: Element, name: str) -> str:
    sheets = {sheet.get("name"): _attributes(sheet)["id"] for sheet in workbook.findall("{*}sheets/{*}sheet")}
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[sheets[name]]
    return f"xl/{target.removeprefix('/').removeprefix('xl/')}"


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _xlsx_cells(book: zipfile.ZipFile, member: str) -> Iterator[tuple[Cell, Element]]:
    """A row or cell without a reference follows the one before it."""
    row = -1
    with book.open(member) as file:
        for _, element in ElementTree.iterparse(file):
            if _local(element.tag) != "row":
                continue
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                reference = REFERENCE.fullmatch(cell.get("r", ""))
                column = _column_number(reference[1]) if reference else column + 1
                yield (row, column), cell
            element.clear()


def xlsx_details(path: Path, name: str, times: Collection[Cell]) -> SheetDetails:
    """The formulas of a sheet that lack a result, and the numbers behind the cells in `times`."""
    details = SheetDetails()
    zeros: dict[int, dict[Cell, str]] = defaultdict(dict)
    calculated = set()
    with zipfile.ZipFile(path) as book:
        workbook = ElementTree.fromstring(book.read("xl/workbook.xml"))
        member = _sheet_member(book, workbook, name)
        if not times and not FORMULA_TAG.search(book.read(member)):
            return details
        for at, cell in _xlsx_cells(book, member):
            parts = {_local(part.tag): part.text or "" for part in cell}
            if at in times and parts.get("v") and cell.get("t", "n") == "n":
                details.numbers[at] = float(parts["v"])
            if "f" not in parts:
                continue
            formula = f"={parts['f'] or 'formula'}"  # cells that share a formula do not repeat its text
            gives_empty_text = "v" in parts and cell.get("t") == "str"
            if parts.get("v") == "0":
                zeros[at[1]][at] = formula
            elif parts.get("v") or gives_empty_text or "is" in parts:
                calculated.add(at[1])
            else:
                details.formulas[at] = formula
    # XlsxWriter and its kin store 0 for every result, and ask for a calculation on opening.
    if any(entry.get("fullCalcOnLoad") in ("1", "true") for entry in workbook.findall("{*}calcPr")):
        for column in zeros.keys() - calculated:
            details.formulas |= zeros[column]
    return details


class _OdsScan:
    """Follows the elements of an OpenDocument file as they open, counting one sheet's rows and columns."""

    def __init__(self, wanted: str) -> None:
        self.details = SheetDetails()
        self._wanted, self._inside = wanted, False
        self._row = self._next_row = self._column = 0

    def open(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._inside = attributes.get("table:name") == self._wanted
        elif self._inside and tag == "table:table-row":
            self._row, self._column = self._next_row, 0
            self._next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif self._inside and tag in ("table:table-cell", "table:covered-table-cell"):
            self._note_cell(attributes)
            self._column += int(attributes.get("table:number-columns-repeated", 1))
        elif self._inside and tag == "text:p":  # the cell shows a result, if only an empty one
            self.details.formulas.pop((self._row, self._column - 1), None)

    def _note_cell(self, attributes: dict[str, str]) -> None:
        at = self._row, self._column
        if (spanned := int(attributes.get("table:number-rows-spanned", 1))) > 1:
            self.details.merged.append((at, (self._row + spanned - 1, self._column)))
        if "table:formula" in attributes and "office:value-type" not in attributes:
            self.details.formulas[at] = f"={attributes['table:formula'].partition('=')[2]}"


def ods_details(path: Path, name: str) -> SheetDetails:
    """The formulas of a sheet that lack a result, and its cells that are merged downwards."""
    scan, parser = _OdsScan(name), expat.ParserCreate()
    parser.StartElementHandler = scan.open
    with zipfile.ZipFile(path) as book, book.open("content.xml") as file:
        parser.ParseFile(file)
    return scan.details
