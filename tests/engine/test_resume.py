"""A run directory is added to, never mixed and never overwritten."""

import errno
import json
import os
import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.engine.directory import RunDirectory
from tests.studies import SMALL, assert_same_rows, one_cell, small


def snapshot(folder):
    return {
        path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in (folder / "estimates").iterdir()
    }


def test_only_what_is_missing_is_computed(tmp_path):
    fastmc.run(small(), tmp_path, replications=70, where={"n": 40}, methods=["mice"])
    first = snapshot(tmp_path)
    larger = small(grid={**SMALL["grid"], "n": [40, 60, 80]}, methods={**SMALL["methods"], "mean": {}})
    resumed = fastmc.run(larger, tmp_path)
    second = snapshot(tmp_path)
    assert first.items() < second.items()
    assert_same_rows(resumed, fastmc.run(larger))
    assert_same_rows(fastmc.run(small(), tmp_path, replications=10), resumed)
    assert snapshot(tmp_path) == second


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 4}, "seed was 3 and is now 4"),
        ({"methods": {"mice": {"m": 4}}}, "methods.mice.m was 3 and is now 4"),
        ({"missing": [{**SMALL["missing"][0], "prop": 0.2}]}, "missing[0].prop was 0.3 and is now 0.2"),
        ({"grid": {"n": [40], "mechanism": {"mar": {"x": 2}}}}, "grid.mechanism.mar.x was 1 and is now 2"),
        ({"analysis": {"formula": "y ~ 1"}}, "analysis[0].formula"),
        ({"population": {**SMALL["population"], "x": {"dist": "uniform"}}}, "population.x.dist"),
        (
            {"grid": {**SMALL["grid"], "m": [3]}, "methods": {"other": {"method": "mice", "m": "$m"}}},
            "factors were",
        ),
    ],
)
def test_a_changed_study_is_refused(changes, words, tmp_path):
    before = fastmc.run(small(), tmp_path, replications=5).estimates()
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.name != ".lock"}
    with pytest.raises(fastmc.RunError) as refusal:
        fastmc.run(small(**changes), tmp_path)
    assert words in str(refusal.value)
    assert {path: path.read_bytes() for path in files} == files
    assert_same_rows(fastmc.open_run(tmp_path), before)


def test_columns_in_another_order_are_another_study(tmp_path):
    columns = {"x": {"dist": "normal"}, "y": {"dist": "normal"}}
    fastmc.run(one_cell({"n": 9, **columns}), tmp_path, replications=1)
    with pytest.raises(fastmc.RunError, match="order of the population"):
        fastmc.run(one_cell({"n": 9, **dict(reversed(columns.items()))}), tmp_path)


def test_a_report_made_during_a_run_does_not_outlive_it(tmp_path):
    def reporter(rng, data):
        (tmp_path / "report.html").write_text("so far")
        return data

    fastmc.run(small(methods={"reporter": reporter}), tmp_path, replications=2, workers=1)
    assert not (tmp_path / "report.html").exists()


def test_a_fraction_can_join_whole_levels(tmp_path):
    def study(means):
        return one_cell(
            {"n": 9, "y": {"dist": "normal", "mean": "$mean"}}, grid={"mean": means}, replications=3
        )

    fastmc.run(study([0, 1]), tmp_path)
    fastmc.run(study([0, 0.5]), tmp_path)
    assert_same_rows(
        fastmc.run(study([0, 1, 2]), tmp_path).estimates().sort_values("mean", kind="stable"),
        fastmc.run(study([0, 0.5, 1, 2])),
    )
    assert sorted(pd.read_parquet(tmp_path / "estimates")["mean"].unique()) == [0, 0.5, 1, 2]


def refuse_flock(monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)


@pytest.mark.parametrize("flock_error", [None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_two_runs_cannot_write_one_directory(flock_error, tmp_path, monkeypatch):
    if flock_error:
        refuse_flock(monkeypatch, flock_error)

    def intruder(rng, data):
        fastmc.run(small(), tmp_path)

    with pytest.raises(fastmc.RunError, match="another run is writing"):
        fastmc.run(small(methods={"intruder": intruder}), tmp_path, replications=1, methods="intruder")
    assert_same_rows(fastmc.run(small(), tmp_path), fastmc.run(small()))


def test_without_flock_the_hold_of_a_killed_run_lapses(tmp_path, monkeypatch):
    refuse_flock(monkeypatch, errno.ENOSYS)
    lease = tmp_path / ".lease"
    lease.write_text("another-machine 1")
    with pytest.raises(fastmc.RunError, match="another run is writing"):
        fastmc.run(small(), tmp_path, replications=1)
    os.utime(lease, (0, 0))
    fastmc.run(small(), tmp_path, replications=1)
    lease.write_text(f"{socket.gethostname()} {2**30}")
    fastmc.run(small(), tmp_path, replications=2)
    assert not lease.exists()


def test_another_programs_files_are_left_alone(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(fastmc.RunError, match=r"holds summary\.csv but no run\.json"):
        fastmc.run(small(), tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_a_copied_file_is_not_counted_twice(tmp_path):
    fastmc.run(small(), tmp_path, replications=2)
    shutil.copy(next((tmp_path / "estimates").iterdir()), tmp_path / "estimates" / "copy.parquet")
    with pytest.raises(fastmc.RunError, match=r"copy\.parquet is not one of this run's files"):
        fastmc.open_run(tmp_path)


def test_a_flipped_byte_is_noticed(tmp_path):
    study = one_cell({"n": 9, "y": {"dist": "normal"}})
    estimate = fastmc.run(study, tmp_path, replications=1).estimates()["estimate"].to_numpy().tobytes()
    (file,) = (tmp_path / "estimates").iterdir()
    file.write_bytes(file.read_bytes().replace(estimate, estimate[::-1]))
    with pytest.raises(fastmc.RunError, match="delete it and run the study again"):
        fastmc.open_run(tmp_path).estimates()


def test_a_full_disk_stops_the_run_and_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    write, written = Path.write_bytes, []

    def write_until_full(path, content):
        written.append(path)
        if len(written) > 2:
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(fastmc.RunError, match="No space left"):
            fastmc.run(small(), tmp_path)
    assert len(snapshot(tmp_path)) == 2
    assert_same_rows(fastmc.run(small(), tmp_path), fastmc.run(small()))


def test_a_newer_format_is_refused_and_another_version_is_not_mixed_in(tmp_path):
    fastmc.run(small(), tmp_path, replications=2)
    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"versions": {"fastmc": "0.0.1"}}))
    assert len(fastmc.open_run(tmp_path).summary()) == 24
    with pytest.raises(fastmc.RunError, match=r"version of fastmc was '0\.0\.1'"):
        fastmc.run(small(), tmp_path)
    (tmp_path / "run.json").write_text(json.dumps(record | {"format": 99}))
    with pytest.raises(fastmc.RunError, match="format 99"):
        fastmc.open_run(tmp_path)


def test_target_mcse_gives_each_cell_what_it_needs(tmp_path):
    population = {"n": 25, "y": {"dist": "normal", "sd": "$sd"}}
    study = one_cell(
        population, analysis={"formula": "y ~ 1"}, grid={"sd": [0.1, 2, 4, 50]}, replications=20_000
    )
    results = fastmc.run(study, tmp_path, target_mcse=0.01)
    summary = results.summary().set_index("sd")
    assert summary.loc[[0.1, 50], "n_ok"].to_list() == [200, 20_000]
    exact = (np.array([2, 4]) / 5 / 0.01) ** 2
    # The pilot's variance has a relative SE of 10%, and the plan adds two of those.
    assert summary.loc[[2, 4], "n_ok"].to_numpy() == pytest.approx(1.2 * exact, rel=0.35)
    assert (summary.loc[[0.1, 2, 4], "bias_mcse"] < 0.011).all()
    before = snapshot(tmp_path)
    fastmc.run(study, tmp_path, target_mcse=0.01)
    assert snapshot(tmp_path) == before


def test_replay_gives_the_data_behind_the_stored_fits(tmp_path):
    rows = fastmc.run(small(), tmp_path).estimates({"n": 80, "mechanism": "mar"}).query("replication == 77")
    again = fastmc.replay(tmp_path, {"n": 80, "mechanism": "mar"}, 77)
    assert_same_rows(again.fits, rows)
    assert again.incomplete.fillna(again.complete).equals(again.complete)
    kept = again.incomplete.dropna()
    assert np.polyfit(kept["x"], kept["y"], 1)[::-1] == pytest.approx(
        rows.query("method == 'listwise'")["estimate"].to_numpy()
    )
    with pytest.raises(fastmc.InputError, match=r"one level of mechanism.*mcar, mar"):
        fastmc.replay(tmp_path, {"n": 80}, 0)
    with pytest.raises(fastmc.InputError, match="from 0 to 119"):
        fastmc.replay(tmp_path, {"n": 80, "mechanism": "mar"}, 120)


def test_rows_can_be_narrowed_and_changed(tmp_path):
    fastmc.run(small(), tmp_path, methods="mice")
    fastmc.run(small(), tmp_path)
    directory, cell = RunDirectory.open(tmp_path), {"n": 40, "mechanism": "mar"}
    rows = directory.rows(cell)
    some = directory.rows(cell, before=60, methods=["full", "mice"], columns=["term", "estimate"])
    wanted = rows.query("replication < 60 and method != 'listwise'")[["term", "estimate"]]
    assert_same_rows(some, wanted)
    assert some["term"].dtype == "category"
    some.loc[0, "estimate"] = 0.0
