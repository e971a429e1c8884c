"""Small files for the readers' tests."""

import csv
import zipfile

import openpyxl


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for block in merged:
            sheet.merge_cells(block)
    book.save(path)
    return path


def opendocument(path, rows):
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    return path


def saved(path, rows):
    """The rows as a workbook or a CSV file, by the suffix."""
    if path.suffix == ".xlsx":
        return workbook(path, data=rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path
