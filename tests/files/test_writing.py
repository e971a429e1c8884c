import csv

import numpy as np
import pandas as pd
import pytest

from fastmc.errors import InputError
from fastmc.files import writing
from fastmc.files.reading import read_table
from fastmc.files.writing import check_writable, write_csv, write_table

TABLE = pd.DataFrame(
    {
        "id": ["007", "1234567890123456789", None],
        "x": [1.0, np.nan, -2.0],
        "count": pd.array([None, 2, -3], "Int64"),
        "ok": pd.array([True, False, None], "boolean"),
        "note, long": ['Zoë said "a;b"', None, "two\nlines"],
    }
)


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.parquet"])
def test_frames_are_stacked_and_read_back_unchanged(tmp_path, name, monkeypatch):
    monkeypatch.setattr(writing, "ROWS_AT_A_TIME", 2)
    write_table((TABLE for _ in range(3)), tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), pd.concat([TABLE] * 3, ignore_index=True))


def test_floats_round_trip_exactly(tmp_path):
    rng = np.random.default_rng(1)
    values = [*(rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)), np.inf, -np.inf, 5e-324, 0.1]
    write_csv(pd.DataFrame({"x": values}), tmp_path / "out.csv")
    assert [float(line) for line in (tmp_path / "out.csv").read_text().split()[1:]] == values
    assert read_table(tmp_path / "out.csv")["x"].tolist() == values


def test_missing_values_are_a_bare_na_in_every_type(tmp_path):
    frame = TABLE.assign(group=pd.Categorical(["a"] * 3), day=pd.Timestamp("2024-01-02")).reindex([9])
    write_csv(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == ",".join(["NA"] * 7)


@pytest.mark.parametrize(
    ("text", "guard"),
    [(text, "'") for text in ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "-1 + A1"]]
    + [(text, "") for text in ["-5", "-1.5e-3", "+", "+/-", "A+", "-5 to 10", "a=b", "-inf", "-5%"]],
)
def test_only_formulas_are_guarded(tmp_path, text, guard):
    write_csv(pd.DataFrame({text: [text], "c": pd.Categorical([text]), "x": [-1.5]}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [[guard + text, "c", "x"], [guard + text, guard + text, "-1.5"]]


def test_a_table_without_rows_keeps_its_header(tmp_path):
    write_csv(TABLE[["id", "x"]][:0], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,x\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="differ in columns"):
        write_table([TABLE, TABLE[["x"]]], tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("out.xlsx", "file type"), ("no/out.csv", "does not exist")])
def test_a_bad_path_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / name)
