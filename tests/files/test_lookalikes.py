"""Statistics that look like cases, and codes that look like numbers."""

import numpy as np
import pandas as pd
import pytest

from fastmc.errors import InputError
from fastmc.files.reading import read_table
from tests.files.samples import saved


@pytest.fixture(params=[".csv", ".xlsx"])
def path(request, tmp_path):
    return tmp_path / f"a{request.param}"


def cases(seed=1, n=40):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"a": rng.normal(100, 10, n).round(1), "b": rng.gamma(2, 5, n).round(1)})


@pytest.mark.parametrize(
    "statistics", [["mean", "std"], ["std"], ["median", "mean"], ["count", "sem", "max"]]
)
@pytest.mark.parametrize(("has_id", "gap"), [(True, [[]]), (True, []), (False, [[]])])
def test_unlabelled_statistics_are_no_cases(path, statistics, has_id, gap):
    data = cases()
    rows = [["id", "a", "b"], *([k + 1, *row] for k, row in enumerate(data.to_numpy().tolist()))]
    below = [["", *row] for row in data.agg(statistics).round(2).to_numpy().tolist()]
    saved(path, [row if has_id else row[1:] for row in rows + gap + below])
    with pytest.raises(InputError, match="--last-case 41 if the cases end above it"):
        read_table(path)
    assert read_table(path, last_case=41)[["a", "b"]].equals(data)


@pytest.mark.parametrize("statistics", [["mean", "std"], ["std"], ["sum"]])
def test_statistics_directly_below_the_cases_are_found_by_their_values(path, statistics):
    data = cases()
    saved(path, [["a", "b"], *pd.concat([data, data.agg(statistics).round(2)]).to_numpy().tolist()])
    with pytest.raises(InputError, match="--last-case 41 if the cases end above it"):
        read_table(path)


def test_a_last_case_that_repeats_the_largest_values_is_a_case(path):
    rows = [[k, k**2 / 8] for k in (*range(500), 499)]
    assert len(read_table(saved(path, [["a", "b"], *rows]))) == 501


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("is_scale", [False, True])
def test_cases_below_an_empty_line_stay_cases(tmp_path, is_scale):
    refused = 0
    for seed in range(60):
        data = (cases(seed) % 5).astype(int) + 1 if is_scale else cases(seed)
        rows = [["a", "b"], *data.to_numpy().tolist()]
        try:
            assert len(read_table(saved(tmp_path / "a.csv", [*rows[:-3], [], *rows[-3:]]))) == 40
        except InputError:
            refused += 1
    assert refused <= 1


@pytest.mark.parametrize(
    "codes", [["250.1", "250.10", "401.9"], ["250.00", "250.0", "38.9"], ["1.1", "1.100"], ["1E1", "2E3"]]
)
def test_codes_do_not_become_numbers_unasked(path, codes):
    saved(path, [["code", "x"], *([code, k] for k, code in enumerate(codes * 9))])
    with pytest.raises(InputError, match=r"'code' has .* --text code if they are codes"):
        read_table(path)
    assert read_table(path, text="code")["code"].tolist() == codes * 9
    assert read_table(path, decimal=".")["code"].tolist() == list(map(float, codes * 9))


@pytest.mark.parametrize(
    "numbers", [["1.50", "2.25", "1.05"], ["5", "5.0", "2.50"], ["1E+2", "1E3", "1e-05"]]
)
def test_numbers_with_spare_zeros_are_numbers(path, numbers):
    saved(path, [["a", "x"], *([number, k] for k, number in enumerate(numbers * 9))])
    assert read_table(path)["a"].tolist() == list(map(float, numbers * 9))


def test_measurements_that_were_typed_in_two_ways_get_a_warning(path):
    numbers = [*map(str, cases()["a"]), "70.5", "70.50"]
    saved(path, [["a", "x"], *([number, k] for k, number in enumerate(numbers))])
    with pytest.warns(UserWarning, match="read as one number"):
        assert read_table(path)["a"].tolist() == list(map(float, numbers))
