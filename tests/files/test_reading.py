import pandas as pd
import pytest

from fastmc.errors import InputError
from fastmc.files.reading import read_table

PLAIN = "id,city,age,kg,ok\n007,Köln,34,70.5,TRUE\n008,None,NA,-1.25,FALSE\n009,Málaga,51,NA,NA\n"
SEMICOLONS = PLAIN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009"],
        "city": ["Köln", "None", "Málaga"],
        "age": pd.array([34, None, 51], "Int64"),
        "kg": [70.5, -1.25, None],
        "ok": pd.array([True, False, None], "boolean"),
    }
)
SPELLINGS = {
    "plain": PLAIN,
    "semicolons": SEMICOLONS,
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "aligned": PLAIN.replace(",", "   "),
    "sep line": "sep=;\n" + SEMICOLONS,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "titles": "Trial A\nExported:,today\n\n" + PLAIN,
    "padded title": "Trial A, wave 1;;;;\n;;;;\n" + SEMICOLONS,
    "groups above names": "who,,body,size,\n" + PLAIN,
    "comments": "# a, b, c, d\n" + PLAIN,
    "rule": PLAIN.replace("ok\n", "ok\n,,-,-,\n"),
    "empty ends": "\n" + PLAIN + ",,,,\n\n  \n",
    "spare columns": PLAIN.replace("\n", ",,\n"),
    "a spare field": PLAIN.replace("TRUE", "TRUE,"),
    "spaces": PLAIN.replace(",", " , "),
    "spaced quotes": PLAIN.replace(",Köln", ', "Köln"'),
    "R write.csv": "".join(f'"{n or ""}",{line}\n' for n, line in enumerate(PLAIN.splitlines())),
    "R write.table": '"id"\t"city"\t"age"\t"kg"\t"ok"\n'
    + "".join(f'"{n}",{line}\n' for n, line in enumerate(PLAIN.splitlines()) if n).replace(",", "\t"),
    **{f"missing {word}": PLAIN.replace("NA", word) for word in ["", ".", "n/A", "nan", "NULL", "-", "#N/A"]},
    **{name: PLAIN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-32"]},
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.CSV"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, spelling):
    pd.testing.assert_frame_equal(read(SPELLINGS[spelling]), EXPECTED)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "-99", "-99.0", "Refused"], {"missing": [-99, "refused"]}, [1, None, None, None]),
        (["1,5", "-99,000", "-9,5"], {"missing": ["-99", "-9.5"]}, [1.5, None, None]),
        (["a", "-99"], {"missing": -99.0}, ["a", None]),
        (["1", "2", "3+", "NA"], {"text": "x"}, ["1", "2", "3+", None]),
        (["NA", "EU", ""], {"keep": "NA"}, ["NA", "EU", None]),
        (["++", "-"], {}, ["++", "-"]),
        (["+", "-", ""], {}, ["+", "-", None]),
        (["1234567890123456789", "1"], {}, ["1234567890123456789", "1"]),
        (["0x1F", "0x2A"], {}, ["0x1F", "0x2A"]),
        (["01.02.2024", "03.04.2024"], {}, ["01.02.2024", "03.04.2024"]),
        (["1.234", "5.678"], {"decimal": ","}, [1234, 5678]),
        (["1.234", "5.678"], {"decimal": "."}, [1.234, 5.678]),
        (["1,234", "0,567"], {}, [1.234, 0.567]),
        (["1.234,5", "2.000"], {}, [1234.5, 2000.0]),
        (["1,234,567", "2,000"], {}, [1234567, 2000]),
        (["1 234,5", "\N{MINUS SIGN}2"], {}, [1234.5, -2.0]),
        (["+1", "-2"], {}, [1, -2]),
        (["1e-3", "Inf"], {}, [0.001, float("inf")]),
        (["Male", "male", "male "], {"merge_case": True}, ["male"] * 3),
        (["AA", "Aa", "aa"], {"text": ["x"]}, ["AA", "Aa", "aa"]),
        (["a b", "a  b", "a b\xa0"], {}, ["a b"] * 3),
        (["", "NA"], {}, [None, None]),
    ],
)
def test_values(read, cells, options, expected):
    column = read("n;x\n" + "".join(f"1;{cell}\n" for cell in cells), **options)["x"]
    values = [None if pd.isna(value) else value for value in column.astype(object)]
    assert [(value, type(value)) for value in values] == [(value, type(value)) for value in expected]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("T\n\na,b\n1,2\n3,oops\n5,6\n", "column 'b' has 'oops' on line 5 .*--missing oops.*--text b"),
        ('a,b\n"x\ny",2\nz,None\nw,3\n', "'None' on line 4"),
        ("a,b\n" + "1,2.5\n" * 3000 + "1,2.5.\n", "'2.5.' on line 3002"),
        ("a,b\n" + "1,<LOD\n" * 9 + "1,2\n1,3\n", "'<LOD' on line 2"),
        ("a,b\n1,TRUE\n2,FALSE\n3,maybe\n", "'maybe' on line 4 among TRUE and FALSE"),
        ("a,b\n1,5%\n2,7%\n", "'5%' on line 2, which is not a plain number"),
        ('a,b\n1,"1,234"\n2,15\n', "'1,234' on line 2.*--decimal"),
        ("a;b\n1;1.234\n2;15\n", "'1.234' on line 2.*--decimal"),
        ("a;b\n1;1,5\n2;1.234\n", "'1.234' on line 3.*--decimal"),
        ("a;b\n1;1,5\n2;2,5\n3;3.5\n", "'3.5' on line 4.*--decimal"),
        ("a,b,c\n1,2,3\n4,5\n", "line 3 has 2 fields.*--separator"),
        ("a,b,c\n1,2,3\n4,5,5,6\n7,8,9\n", "line 3 has 4 fields"),
        ("a,b\n1,2,5\n3,4,5\n", "no name|has 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 has a quotation mark"),
        ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        ("a,,c\n1,2,3\n4,5,6\n", "column 2 has a value on line 2 but no name"),
        ("1.5,2\n3,4\n", "line 1 should hold the column names"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "'Total' on line 4"),
        ("a,b\nx,1\ny,2\nSource: us,\n", "total or a note"),
        ("a,b\n1,Male\n2,male\n", "'Male' and 'male'.*--merge-case"),
        ("a,b\n", "no data"),
        ("", "empty"),
    ],
    ids=lambda value: value[:30],
)
def test_doubtful_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_empty_rows_among_the_data_are_reported_and_rows_of_na_kept(read):
    with pytest.warns(UserWarning, match="1 empty row.*line 3"):
        assert read("a,b\n1,2\n,\nNA,NA\n3,4\n")["a"].tolist() == [1, pd.NA, 3]


def test_an_empty_line_in_a_single_column_is_a_missing_value(read):
    assert read("body weight\n1\n\n3\n")["body weight"].tolist() == [1, pd.NA, 3]


def test_real_row_names_are_kept(read):
    assert read('"","x"\n"101",1\n"205",2\n').to_dict("list") == {"row": ["101", "205"], "x": [1, 2]}


def test_numbers_as_column_names(read):
    assert list(read("id,2019,2020\na,1,2\n")) == ["id", "2019", "2020"]
    assert list(read("id,0.5,10\na,1,2\n", header=1)) == ["id", "0.5", "10"]


def test_windows_text_is_read_and_reported(read):
    with pytest.warns(UserWarning, match="Windows-1252"):
        pd.testing.assert_frame_equal(read(PLAIN.encode("cp1252")), EXPECTED)


def test_a_named_encoding_and_separator(read):
    frame = read("город:x\nТверь:1\n".encode("cp1251"), encoding="cp1251", separator=":")  # noqa: RUF001
    assert frame.to_dict("list") == {"город": ["Тверь"], "x": [1]}


@pytest.mark.parametrize(
    "options", [{"text": "no"}, {"encoding": "no"}, {"separator": "no"}, {"decimal": "no"}, {"header": 99}]
)
def test_a_bad_option_is_named(read, options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        read(PLAIN, **options)


def test_an_oversized_file_is_refused(read, monkeypatch):
    monkeypatch.setattr("fastmc.files.reading.MOST_MEGABYTES", 0)
    with pytest.raises(InputError, match="limit"):
        read(PLAIN)
