"""Values that a format stores in a way of its own arrive unchanged."""

import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fastmc.errors import InputError
from fastmc.files.reading import read_table
from tests.files.samples import opendocument, values, workbook

WRITERS = {"a.sav": pyreadstat.write_sav, "a.dta": pyreadstat.write_dta}


def labelled(path, columns, **metadata):
    WRITERS[path.name](pd.DataFrame(columns), path, **metadata)
    return path


@pytest.mark.parametrize("code", [-99.9, 99999999])
def test_a_code_in_a_stata_float(tmp_path, code):
    pd.DataFrame({"x": np.float32([25.5, code, 30])}).to_stata(tmp_path / "a.dta", write_index=False)
    assert values(read_table(tmp_path / "a.dta", missing=code)) == {"x": [25.5, None, 30]}


def test_a_code_that_was_once_in_single_precision(tmp_path):
    path = labelled(tmp_path / "a.sav", {"x": [float(np.float32(-99.9)), -99.9, -99.90001]})
    assert values(read_table(path, missing=-99.9)) == {"x": [None, None, -99.90001]}


def test_spss_durations_do_not_wrap_round(tmp_path):
    columns = {"stay": [30 * 3600, -90.5, np.nan], "days": [86400, 0, 1], "clock": [3600, 86399, np.nan]}
    formats = {"stay": "TIME11.2", "days": "DTIME11", "clock": "TIME8"}
    assert values(read_table(labelled(tmp_path / "a.sav", columns, variable_format=formats))) == {
        "stay": [timedelta(hours=30), timedelta(seconds=-90.5), None],
        "days": [timedelta(days=1), timedelta(0), timedelta(seconds=1)],
        "clock": [time(1), time(23, 59, 59), None],
    }


@pytest.mark.parametrize("name", WRITERS)
def test_dates_come_back_as_written(tmp_path, name):
    columns = {
        "day": [date(1931, 2, 3), None, date(2024, 2, 29)],
        "moment": [datetime(1959, 12, 31, 23, 59, 58), datetime(2024, 1, 2, 3, 4, 5), None],
        "clock": [time(8, 30), None, time(0)],
    }
    assert values(read_table(labelled(tmp_path / name, columns))) == columns


@pytest.mark.parametrize(
    ("name", "form", "stored", "code"),
    [("a.dta", "%td", 23377, -99), ("a.dta", "%td", 23377, 99999999), ("a.sav", "DATE11", 13923532800, -99)],
)
def test_a_code_among_stored_dates(tmp_path, name, form, stored, code):
    metadata = {"variable_format": {"day": form}, "variable_value_labels": {"day": {code: "Not seen"}}}
    path = labelled(tmp_path / name, {"day": [float(stored), code], "x": [1, 2]}, **metadata)
    for missing in (code, "not seen"):
        assert values(read_table(path, missing=missing))["day"] == [date(2024, 1, 2), None]


def test_a_code_that_can_be_no_date_is_refused(tmp_path):
    columns = {"day": [13923532800, 999], "x": [1, 2]}
    path = labelled(tmp_path / "a.sav", columns, variable_format={"day": "DATE11"})
    with pytest.raises(InputError, match=r"'day' has 999 among dates.*--missing 999"):
        read_table(path)
    assert values(read_table(path, columns="x")) == {"x": [1, 2]}


def test_a_date_as_a_code(tmp_path):
    days = {
        "day": [date(1900, 1, 1), date(2024, 1, 2)],
        "at": [datetime(1900, 1, 1), datetime(1900, 1, 1, 9)],
    }
    pq.write_table(pa.table(days), tmp_path / "a.parquet")
    found = values(read_table(tmp_path / "a.parquet", missing="1900-01-01"))
    assert found == {name: [None, column[1]] for name, column in days.items()}


def test_a_code_in_a_workbooks_date_column(tmp_path):
    book = openpyxl.Workbook()
    for row in [["day", "x"], [45293, 1], [-99, 2], [999, 3]]:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.number_format = "yyyy-mm-dd"
    book.save(tmp_path / "a.xlsx")
    assert values(read_table(tmp_path / "a.xlsx", missing=[-99, 999]))["day"] == ["2024-01-02", None, None]
    assert values(read_table(tmp_path / "a.xlsx"))["day"][1] == "-99"


def test_labelled_text_codes_are_values_however_they_are_spelled(tmp_path):
    columns = {"region": ["NA", "EU", ""], "type": ["a", "A", "."], "version": ["1.10", "1.1", "2"]}
    labels = {
        "region": {"NA": "North America", "EU": "Europe"},
        "type": {"a": "minor", "A": "major", ".": "none"},
        "version": {"1.10": "new", "1.1": "old", "2": "next"},
    }
    assert values(read_table(labelled(tmp_path / "a.sav", columns, variable_value_labels=labels))) == {
        "region": ["North America", "Europe", None],
        "type": ["minor", "major", "none"],
        "version": ["new", "old", "next"],
    }


@pytest.mark.parametrize(("code", "label"), [(5, "Don't know"), (-9, "keine Angabe"), (999, "weiss nicht")])
def test_a_labelled_non_answer_is_not_taken_for_an_amount(tmp_path, code, label):
    path = labelled(tmp_path / "a.sav", {"x": [1, 4, code]}, variable_value_labels={"x": {code: label}})
    with pytest.raises(InputError, match=f"{code} = {label} among numbers"):
        read_table(path)
    assert values(read_table(path, missing=label)) == {"x": [1, 4, None]}
    with pytest.warns(UserWarning, match="keeps its codes"):
        assert values(read_table(path, keep=label)) == {"x": [1, 4, code]}


@pytest.mark.parametrize("name", ["a.parquet", *WRITERS])
def test_stored_text_keeps_its_spelling(tmp_path, name):
    text = {"v": ["1.10", "1.1"], "icd": ["038.9", "250.1"], "well": ["1E5", "2E3"], "code": ["+1", "2"]}
    columns, path = text | {"amount": ["1.5", "2"]}, tmp_path / name
    if name in WRITERS:
        labelled(path, columns)
    else:
        pq.write_table(pa.table(columns), path)
    assert values(read_table(path)) == text | {"amount": [1.5, 2]}
    assert values(read_table(path, decimal="."))["v"] == [1.1, 1.1]


@pytest.mark.parametrize("from_pandas", [True, False])
def test_parquets_categories_of_numbers_stay_categories(tmp_path, from_pandas):
    columns = {
        "site": pd.Categorical([30, 10, None, -99]),
        "dose": pd.Categorical([2.5, 1, 1, 1], ordered=True),
    }
    table = pa.table(pd.DataFrame(columns))
    pq.write_table(table if from_pandas else table.replace_schema_metadata(), tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet", missing=-99)
    assert frame.dtypes.tolist() == [
        pd.CategoricalDtype([10, 30]),
        pd.CategoricalDtype([1, 2.5], ordered=True),
    ]
    assert values(frame) == {"site": [30, 10, None, None], "dose": [2.5, 1, 1, 1]}


def test_parquets_row_names_are_kept(tmp_path):
    pd.DataFrame({"x": np.float16([1, -99.9])}, index=["a", "A"]).to_parquet(tmp_path / "a.parquet")
    assert values(read_table(tmp_path / "a.parquet", missing=-99.9)) == {"row": ["a", "A"], "x": [1, None]}


def with_results(path, replacements):
    """A workbook of two formulas, with the results that another program would have saved."""
    rows = [["x", "twice"], [1, 2], [2, "=A3*2"], [3, "=A4*2"]]
    with zipfile.ZipFile(workbook(path, data=rows)) as book:
        parts = {name: book.read(name).decode().replace("<v></v>", "<v />") for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, text in parts.items():
            for old, new in replacements.items():
                text = text.replace(old, new)
            book.writestr(name, text)
    return path


@pytest.mark.parametrize("stored", ["<v />", "", "<v>0</v>"])
def test_formulas_without_results_are_not_missing_values_or_zeros(tmp_path, stored):
    path = with_results(tmp_path / "a.xlsx", {"<v />": stored})
    with pytest.raises(InputError, match=r"'twice' has '=A3\*2' on row 3, a formula .* without its result"):
        read_table(path)
    assert values(read_table(path, columns="x")) == {"x": [1, 2, 3]}


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"A3*2</f><v />": "A3*2</f><v>0</v>", "<v />": "<v>6</v>"}, [2, 0, 6]),
        ({"<v />": "<v>0</v>", 'fullCalcOnLoad="1"': ""}, [2, 0, 0]),
        ({"><f>": ' t="str"><f>'}, [2, None, None]),
    ],
)
def test_formulas_with_results_give_them(tmp_path, replacements, expected):
    assert values(read_table(with_results(tmp_path / "a.xlsx", replacements)))["twice"] == expected


def test_an_opendocument_sheets_merged_cells_and_formulas(tmp_path):
    def cell(text, attributes=""):
        opening = f'<table:table-cell office:value-type="string"{attributes}>'
        return f"{opening}<text:p>{text}</text:p></table:table-cell>"

    rows = [
        [cell("x"), cell("site"), cell("twice")],
        [cell(1), cell("A", ' table:number-rows-spanned="2"'), cell(2, ' table:formula="of:=[.A2]*2"')],
        [cell(2), "<table:covered-table-cell/>", '<table:table-cell table:formula="of:=[.A3]*2"/>'],
    ]
    content = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    path = opendocument(tmp_path / "a.ods", content)
    assert values(read_table(path, columns="site")) == {"site": ["A", "A"]}
    with pytest.raises(InputError, match="on row 3, a formula"):
        read_table(path)
