"""What a release has stored opens, whole, in every later one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fastmc

STORED = sorted((Path(__file__).parents[1] / "data").glob("format-*"))


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_run_and_its_study_open(folder, tmp_path):
    results = fastmc.open_run(shutil.copytree(folder / "run", tmp_path / "run"))
    keys = ["mechanism", "replication", "method", "term"]
    raw = pd.read_parquet(folder / "run" / "estimates").sort_values(keys, ignore_index=True)
    pd.testing.assert_frame_equal(results.estimates().sort_values(keys, ignore_index=True)[raw.columns], raw)
    then = pd.read_csv(folder / "run" / "summary.csv")
    assert results.summary()["bias"].to_numpy() == pytest.approx(then["bias"].to_numpy())
    assert results.timings()["replications"].to_list() == [4] * 6
    assert "stored" in results.report().read_text("utf-8")
    assert len(fastmc.run(folder / "study.toml").estimates()) == len(raw)
