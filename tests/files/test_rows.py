"""Rows that are no cases, columns that nobody uses, and refusals that come together."""

import pytest

from fastmc.errors import InputError
from fastmc.files.reading import read_table
from tests.files.samples import saved, values

NAMES = ["ResponseId", "Q1", "age"]
CASES = [[f"R_{k}x", ["Agree", "Disagree"][k % 2], 20 + k] for k in range(12)]
CLEAN = dict(zip(NAMES, map(list, zip(*CASES, strict=True)), strict=True))
QUESTIONS = ["Response ID", "I sleep well,\nmostly", "Your age"]


@pytest.fixture(params=[".csv", ".xlsx"])
def read(request, tmp_path):
    return lambda rows, **options: values(read_table(saved(tmp_path / f"a{request.param}", rows), **options))


@pytest.mark.parametrize(
    "extra",
    [
        [QUESTIONS],
        [QUESTIONS, ['{"ImportId":"_recordId"}', '{"ImportId":"QID1"}', '{"ImportId":"QID2"}']],
        [["Who", "Sleep", "2"], ["{'ImportId': 'id'}", "{'ImportId': 'QID1'}", "{'ImportId': 'QID2'}"]],
    ],
)
def test_a_survey_exports_headings_are_no_cases(read, extra):
    with pytest.warns(UserWarning, match=f"skipped {len(extra)} row"):
        assert read([NAMES, *extra, *CASES]) == CLEAN


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_survey_exports_ticked_boxes_are_no_fractions(read):
    rows = [
        ["id", "Q1"],
        ["ID", "Tick all"],
        ['{"ImportId":"id"}', '{"ImportId":"QID1"}'],
        [1, "1,3"],
        [2, "2"],
    ]
    with pytest.raises(InputError, match=r"'1,3' .*--text Q1"):
        read(rows)
    assert read(rows, text="Q1")["Q1"] == ["1,3", "2"]


def test_questions_and_their_parts_make_one_row_of_names(read):
    head = [["Respondent ID", "Sleep", "Rate", None], [None, "Response", "Food", "Room"]]
    assert read([*head, [11, "ok", 1, 2], [12, "bad", 3, 4]]) == {
        "Respondent ID": [11, 12],
        "Sleep": ["ok", "bad"],
        "Rate - Food": [1, 3],
        "Rate - Room": [2, 4],
    }


@pytest.mark.parametrize(
    "extra", [["Who", "Sleep", "years"], [None, None, "years"], ["Who", "I sleep well", None]]
)
def test_a_row_that_may_be_units_is_asked_about_whatever_the_columns(read, extra):
    with pytest.raises(InputError, match="questions or units; give --first-case 3 "):
        read([NAMES, extra, *CASES], columns="Q1")
    assert read([NAMES, extra, *CASES], first_case=3) == CLEAN


def test_an_unusual_first_or_last_case_stays(read):
    rows = [NAMES, ["first one", "Not at all sure", 1], *CASES, ["R_last", None, None]]
    assert read(rows)["age"] == [1, *CLEAN["age"], None]
    assert read([NAMES, ["a", "b", "refused"], *CASES], missing="refused", first_case=2)["age"][0] is None


@pytest.mark.parametrize(
    "notes",
    [
        [["Ages are in whole years"]],
        [["Notes"], ["Checked"], [], ["* by phone"], ["confidential"]],
        [["Source:", "the registry"]],
        [[None, None, "estimated"]],
        [[None] * 4 + ["Exported by the registry"]],
    ],
)
def test_notes_set_apart_below_the_table_are_no_cases(read, notes):
    head = [*NAMES, None, None]
    with pytest.warns(UserWarning, match="skipped the notes .* 15") as seen:
        assert read([head, *CASES, [], *notes]) == CLEAN
    assert len(seen) == 1


@pytest.mark.parametrize(
    "closing",
    [
        [["Mean", None, 25.5], ["SD", None, 3.6], ["N", None, 12]],
        [["Total", None, 306], [], ["Ages are in whole years", None, None]],
        [[None, None, 306]],
        [[], ["Confidential", None, None]],
        [[], ["Q1", "sleep quality", None], ["BMI", "body mass index", None]],
        [[], [-99, "refused", None]],
        [["Note: by phone", None, None], ["mostly", None, None]],
        [[], ["Legend", None, None], [1, "agrees", None]],
    ],
)
@pytest.mark.filterwarnings("ignore:skipped")
def test_other_closing_rows_are_asked_about_whatever_the_columns(read, closing):
    with pytest.raises(InputError, match="total or a note; give --last-case 13 "):
        read([NAMES, *CASES, *closing], columns="age")
    assert read([NAMES, *CASES, *closing], last_case=13) == CLEAN


@pytest.mark.parametrize(("at", "word"), [(6, "Gesamt"), (3, "Subtotal"), (3, "id")])
def test_a_total_or_header_that_shows_only_in_an_unused_column_is_refused(read, at, word):
    rows = [[k, 10 * k] for k in range(1, 7)]
    rows.insert(at, [word, 60])
    with pytest.raises(InputError, match=f"'{word}' on .* {at + 2}, which looks like a total"):
        read([["id", "x"], *rows], columns="x")


def test_a_case_after_an_empty_row_stays(read):
    with pytest.warns(UserWarning, match="1 empty row"):
        assert read([NAMES, *CASES, [], ["R_99", None, None]])["ResponseId"][-1] == "R_99"


@pytest.mark.parametrize(
    "error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#WERT!", "#¡DIV/0!", "Err:502"]
)
def test_a_spreadsheets_errors_are_missing(read, error):
    rows = [["x", "g"], [1, error], [error, "a"], [3, "b"], [None, error]]
    assert read(rows) == {"x": [1, None, 3], "g": [None, "a", "b"]}


MESSY = [
    ["x", "dose", "sex", "twice", None, "twice", "y"],
    *(
        [k + 0.5, dose, "Mm"[k % 2], 1, "seen", 2, k]
        for k, dose in enumerate([1, 2, "<1", 3, "lost", "4%", 5])
    ),
]


def test_all_refusals_come_in_one_message(read):
    with pytest.raises(InputError) as refusal:
        read([*MESSY, ["Total", *[None] * 5, 21]])
    message = str(refusal.value)
    for cause in (
        "5 things",
        "'Total'",
        "'<1'",
        "'lost'",
        "'4%'",
        "--merge-case",
        "named 'twice'",
        "column 5",
    ):
        assert cause in message


def test_an_unused_column_blocks_nothing(read):
    assert read(MESSY, columns=["y", "x"]) == {"y": list(range(7)), "x": [k + 0.5 for k in range(7)]}
    with pytest.raises(InputError, match=r"\A[^\n]*--merge-case[^\n]*\Z"):
        read(MESSY, columns=["x", "sex"])
    with pytest.raises(InputError, match=r"unknown column .* 'z'"):
        read(MESSY, columns="z")


def test_lists_of_ticked_boxes_do_not_outvote_decimal_points(read):
    assert read([["x", "boxes"], [1.5, "1,2"], [2, "1,3"], [3, "2,3"]], columns="x") == {"x": [1.5, 2, 3]}


def test_lines_that_do_not_fit_are_listed_with_the_columns_problems(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n3\n4,5\n6,7,8\n9,x\n1,2\n,,3\n2,2\n")
    with pytest.raises(InputError, match=r"line 3 has 1 fields.*with 5, 8\)\n.*'x' on line 6"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("options", [{"first_case": 0}, {"last_case": 1}, {"first_case": 99}])
def test_lines_outside_the_data_are_refused(read, options):
    with pytest.raises(InputError, match=r"--(first|last)-case"):
        read([NAMES, *CASES], **options)
