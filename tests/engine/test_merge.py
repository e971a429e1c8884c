"""Runs and parts of one study become one run, and those of another never join it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fastmc
from tests.studies import SMALL, assert_same_rows, command, small

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1" / "run"
SPLITS = {
    "levels": [{"where": {"n": 80}}, {"where": {"n": 40}}],
    "methods": [{"methods": "mice"}, {"methods": ["full", "listwise"]}],
    "overlapping": [
        {"replications": 70, "methods": ["listwise", "mice"]},
        {"where": {"mechanism": "mar"}},
        {"where": {"mechanism": "mcar"}, "workers": 7},
        {"replications": 20},
    ],
}


@pytest.fixture(scope="module")
def whole():
    return fastmc.run(small())


def copy_parts(source, target):
    shutil.copytree(source / "estimates", target / "estimates", dirs_exist_ok=True)


def run_split(split, folder):
    return [fastmc.run(small(), folder / str(i), **options).path for i, options in enumerate(SPLITS[split])]


def assert_is_whole(folder, whole):
    results = fastmc.open_run(folder)
    assert_same_rows(results, whole)
    assert (results.timings()["replications"] == 120).all()


@pytest.mark.parametrize("split", SPLITS)
def test_merged_runs_are_the_single_run(split, whole, tmp_path):
    runs = run_split(split, tmp_path)
    assert_same_rows(fastmc.merge(runs, tmp_path / "all"), whole)
    fastmc.merge(runs, runs[0])
    for folder in (tmp_path / "all", runs[0]):
        assert_is_whole(folder, whole)
        assert len(pd.read_parquet(folder / "estimates")) == len(whole.estimates())
        assert len(pd.read_csv(folder / "summary.csv")) == 24
    more = fastmc.run(small(), tmp_path / "all", replications=130)
    assert_same_rows(more, fastmc.run(small(), replications=130))


@pytest.mark.parametrize("split", SPLITS)
def test_copied_parts_count_once(split, whole, tmp_path):
    first, *others = run_split(split, tmp_path)
    for other in others:
        copy_parts(other, first)
    assert_is_whole(first, whole)
    fastmc.run(small(), first)
    assert_is_whole(first, whole)
    assert len(pd.read_parquet(first / "estimates")) == len(whole.estimates())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 4}, "seed was"),
        ({"methods": {"mice": {"m": 4}}}, "methods.mice.m was"),
        ({"missing": [{**SMALL["missing"][0], "prop": 0.2}]}, "prop was"),
        ({"grid": {"n": [80], "mechanism": {"mar": {"x": 2}}}}, "grid.mechanism.mar.x was"),
    ],
)
def test_another_study_is_refused(changes, words, tmp_path):
    ours = fastmc.run(small(), tmp_path / "a", replications=2, where={"n": 40}).path
    theirs = fastmc.run(small(**changes), tmp_path / "b", replications=2, where={"n": 80}).path
    with pytest.raises(fastmc.RunError, match=words):
        fastmc.merge([ours, theirs], tmp_path / "c")
    assert not (tmp_path / "c" / "run.json").exists()
    copy_parts(theirs, ours)
    for use in (fastmc.open_run, lambda folder: fastmc.run(small(), folder)):
        with pytest.raises(fastmc.RunError, match=f"parquet is not of the study.*{words}"):
            use(ours)


@pytest.mark.parametrize("changed", ["data", "method"])
def test_the_same_code_reading_another_file_is_another_study(changed, tmp_path):
    def shift(place):
        return float((tmp_path / "shift").read_text()) * (place == changed)

    (tmp_path / "shift").write_text("0")
    study = small(
        population=lambda rng, n: {"x": rng.normal(size=n), "y": rng.normal(size=n) + shift("data")},
        analysis={"formula": "y ~ x", "truth": "complete-data"},
        methods={"mine": lambda rng, data: data + shift("method")},
        replications=2,
    )
    for n in (40, 80):
        (tmp_path / "shift").write_text(str(n))
        fastmc.run(study, tmp_path / str(n), where={"n": n})
    with pytest.raises(fastmc.RunError, match="came out differently"):
        fastmc.merge([tmp_path / "40", tmp_path / "80"], tmp_path / "all")
    copy_parts(tmp_path / "80", tmp_path / "40")
    with pytest.raises(fastmc.RunError, match="came out differently"):
        fastmc.open_run(tmp_path / "40")


def test_shared_rows_must_agree(tmp_path, monkeypatch):
    first = fastmc.run(small(), tmp_path / "a", replications=2).path
    monkeypatch.setattr("fastmc.engine.parts.confidence_limits", lambda mean, se, df: (mean - se, mean + se))
    second = fastmc.run(small(), tmp_path / "b", replications=3).path
    with pytest.raises(fastmc.RunError, match=r"disagree.*the lower of"):
        fastmc.merge([first, second], tmp_path / "c")


def test_old_runs_merge_with_each_other_only(tmp_path):
    assert_same_rows(fastmc.merge([FORMAT_1, FORMAT_1], tmp_path / "old"), fastmc.open_run(FORMAT_1))
    assert_same_rows(fastmc.open_run(tmp_path / "old"), fastmc.open_run(FORMAT_1))
    new = fastmc.run(FORMAT_1.parent / "study.toml", tmp_path / "new", replications=5).path
    with pytest.raises(fastmc.RunError, match="version of fastmc"):
        fastmc.merge([FORMAT_1, new], tmp_path / "both")
    copy_parts(FORMAT_1, new)
    with pytest.raises(fastmc.RunError, match="an older fastmc wrote it"):
        fastmc.open_run(new)


def test_the_command(whole, tmp_path):
    done = command("merge", *run_split("levels", tmp_path), "--out", tmp_path / "all")
    assert done.returncode == 0, done.stderr
    assert "coverage" in done.stdout
    assert_is_whole(tmp_path / "all", whole)
