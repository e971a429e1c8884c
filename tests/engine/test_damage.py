"""A damaged file gives one line that names it, and never a traceback or other numbers."""

import copy
import json
import shutil
import warnings
from pathlib import Path

import pytest

import fastmc
from fastmc.engine.directory import RunDirectory
from tests.studies import assert_same_rows, small

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1" / "run"
REMOVED = object()


def places(value, above=()):
    yield above
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*above, key))


def with_value(record, place, value):
    holder = root = [copy.deepcopy(record)]
    *above, last = 0, *place
    for key in above:
        holder = holder[key]
    if value is REMOVED:
        del holder[last]
    else:
        holder[last] = value
    return root[0] if root else None


def rows_or_complaint(folder):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            return [rows.to_csv() for rows in RunDirectory.open(folder).cells()]
    except (fastmc.RunError, UserWarning) as complaint:
        return str(complaint)


def assert_harmless_or_named(folder, expected, name, damage):
    found = rows_or_complaint(folder)
    assert found == expected or (isinstance(found, str) and name in found and "\n" not in found), damage


@pytest.fixture(params=["new", "format 1"])
def folder(request, tmp_path):
    if request.param == "new":
        return fastmc.run(small(), tmp_path, replications=2, where={"n": 40, "mechanism": "mar"}).path
    return shutil.copytree(FORMAT_1, tmp_path / "run")


def test_any_value_of_the_record(folder):
    file, expected = folder / "run.json", rows_or_complaint(folder)
    record = json.loads(file.read_text())
    for place in places(record):
        if place[:1] != ("order",) or len(place) < 3:
            for value in (REMOVED, None, "text", [], {}, -1):
                file.write_text(json.dumps(with_value(record, place, value)))
                name = "format" if place == ("format",) else "run.json"
                assert_harmless_or_named(folder, expected, name, (place, value))


@pytest.mark.parametrize("content", [b"", b'{"format": 1', b"\xff\xfe\x00", b"[" * 100_000, b'{"format": 1}'])
def test_a_record_that_is_no_record(content, tmp_path):
    (tmp_path / "run.json").write_bytes(content)
    for use in (fastmc.open_run, lambda folder: fastmc.run(small(), folder)):
        with pytest.raises(fastmc.RunError, match=r"^[^\n]*run\.json is damaged[^\n]*$"):
            use(tmp_path)
    assert (tmp_path / "run.json").read_bytes() == content


def test_any_byte_of_a_footer(folder):
    expected, file = rows_or_complaint(folder), min((folder / "estimates").iterdir())
    content = file.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    for i in range(start, len(content), 5):
        flipped = content[i] ^ 1 << i % 8
        file.write_bytes(content[:i] + bytes([flipped]) + content[i + 1 :])
        assert_harmless_or_named(folder, expected, file.name, i - start)


def test_a_part_with_a_damaged_footer_is_computed_again(tmp_path):
    before = fastmc.run(small(), tmp_path, replications=2).estimates()
    file = min((tmp_path / "estimates").iterdir())
    file.write_bytes(file.read_bytes().replace(b'"all_errors": false', b'"all_errors": true '))
    with pytest.warns(UserWarning, match="damaged and left out"):
        fastmc.open_run(tmp_path)
    assert_same_rows(fastmc.run(small(), tmp_path, replications=2), before)
