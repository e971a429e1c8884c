from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fastmc.errors import InputError
from fastmc.files.reading import read_table
from tests.files.samples import opendocument, values, workbook


def test_a_sheet_as_people_lay_it_out(tmp_path):
    rows = [
        ["Trial"],
        [],
        [None, "site", "id", "x", "n", "ok", "day"],
        [None, "A", "007", 1.234, -99, True, date(2024, 1, 2)],
        [None, None, "008", "n/a", 3, False, None],
    ]
    path = workbook(tmp_path / "a.XLSX", merged=["B4:B5"], notes=[["Read"], ["me"]], data=rows)
    assert values(read_table(path, missing=[-99])) == {
        "site": ["A", "A"],
        "id": ["007", "008"],
        "x": [1.234, None],
        "n": [None, 3],
        "ok": [True, False],
        "day": ["2024-01-02", None],
    }


def test_typed_decimal_commas_leave_a_sheets_own_numbers_alone(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["x", "y"], [1.234, "1,5"], [2, "2,5"]])
    with pytest.raises(InputError, match="--decimal"):
        read_table(path)
    assert values(read_table(path, decimal=",")) == {"x": [1.234, 2], "y": [1.5, 2.5]}


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path / "a.xlsx", one=[["x", "y"], [1, 2]], two=[["x", "y"], [3, 4], [5, "six"]])
    with pytest.raises(InputError, match=r"one, two.*--sheet"):
        read_table(path)
    with pytest.raises(InputError, match="'six' on row 3"):
        read_table(path, sheet="Two")
    assert values(read_table(path, sheet=2)) == {"x": [1], "y": [2]}


def test_an_opendocument_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("x", "1"))
    assert values(read_table(opendocument(tmp_path / "a.ods", rows))) == {"x": [1]}


def test_parquet_keeps_its_types_and_takes_missing_codes(tmp_path):
    table = {
        "id": [2**62 + 1, None, 5],
        "x": pa.array([-9.9, 1.5, None], pa.float32()),
        "n": pa.array([-99, 1, 2], pa.int8()),
        "site": ["1", "2", "-99"],
        "arm": pa.array(["b", "-99", "b "]).dictionary_encode(),
        "price": [Decimal("1.234"), None, Decimal("2.500")],
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet", missing=[-99, -9.9])
    text = str(pd.Series(["a"]).dtype)  # it depends on the version of pandas
    assert list(map(str, frame.dtypes)) == ["Int64", "float32", "Int64", text, "category", "float64"]
    assert values(frame) == {
        "id": [2**62 + 1, None, 5],
        "x": [None, 1.5, None],
        "n": [None, 1, 2],
        "site": ["1", "2", None],
        "arm": ["b", None, "b"],
        "price": [1.234, None, 2.5],
    }
    assert values(read_table(tmp_path / "a.parquet", text="id"))["id"] == [str(2**62 + 1), None, "5"]


@pytest.mark.parametrize(
    ("name", "write"), [("a.sav", pyreadstat.write_sav), ("a.DTA", pyreadstat.write_dta)]
)
def test_value_labels(tmp_path, name, write):
    frame = pd.DataFrame(
        {"dose": [2, 1, 9], "scale": [1, 3, 9], "x": [0.5, -99, np.nan], "s": ["a", "", "b"]}
    )
    labels = {"dose": {1: "low", 2: "high", 9: "Refused"}, "scale": {1: "never", 9: "Refused"}}
    write(frame, tmp_path / name, variable_value_labels=labels)
    with pytest.warns(UserWarning, match="'scale' keeps its codes.*1 = never"):
        frame = read_table(tmp_path / name, missing=[-99, "refused"])
    assert list(frame["dose"].cat.categories) == ["low", "high"]
    assert frame["scale"].dtype == "Int64"
    assert values(frame) == {
        "dose": ["high", "low", None],
        "scale": [1, 3, None],
        "x": [0.5, None, None],
        "s": ["a", None, "b"],
    }


def test_a_files_own_missing_codes(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"x": [1, 98]}), tmp_path / "a.sav", missing_ranges={"x": [98]})
    pyreadstat.write_dta(pd.DataFrame({"x": [1, "a"]}), tmp_path / "a.dta", missing_user_values={"x": ["a"]})
    assert (
        values(read_table(tmp_path / "a.sav")) == values(read_table(tmp_path / "a.dta")) == {"x": [1, None]}
    )


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".dta", ".sav", ".pdf"])
def test_an_absent_or_wrong_file_gets_one_line(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with pytest.raises(InputError, match="No such file"):
        read_table(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=rf"\A.*a\{suffix}: .*\Z"):
        read_table(path)
