import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastmc
from fastmc.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)  # main replaces it
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"id": [f"p{i}" for i in range(60)], "body mass": rng.normal(size=60).round(2)})
    data["y"] = (data["body mass"] + rng.normal(size=60)).round(2).mask(data.index % 4 == 0, -99)
    data.to_csv("in.csv", sep=";", decimal=",", index=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fastmc", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


def test_impute_writes_the_long_format(command):
    code, printed = command(
        "impute", "in.csv", "--out", "out.csv", "--m", "3", "--seed", "1", "--missing", "-99"
    )
    assert code == 0
    assert "'id' looks like an identifier" in printed
    long = pd.read_csv("out.csv")
    assert long.y.isna().groupby(long[".imp"]).sum().to_dict() == {0: 15, 1: 0, 2: 0, 3: 0}
    assert long[".id"].tolist() == list(range(1, 61)) * 4
    expected = fastmc.mice(fastmc.read_table("in.csv", missing=-99), m=3, seed=1).long()
    pd.testing.assert_frame_equal(long, expected)
    assert "already" in command("impute", "out.csv", "--out", "again.csv")[1]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_impute_never_overwrites_its_input(command, tmp_path, link):
    before = (tmp_path / "in.csv").read_bytes()
    if link:
        link("in.csv", "link.csv")
    for names in (("in.csv", "link.csv"), ("link.csv", "in.csv")) if link else (("in.csv", "./in.csv"),):
        code, printed = command("impute", names[0], "--out", names[1])
        assert (code, "is the input file" in printed) == (1, True)
    assert (tmp_path / "in.csv").read_bytes() == before


def test_fit_prints_the_table(command):
    formula, data = "y ~ `body mass`", fastmc.read_table("in.csv", missing=-99)
    options = ["--method", "mice", "--seed", "1", "--delta", "y=0.5", "--missing", "-99"]
    expected = fastmc.fit(formula, data, method="mice", seed=1, delta={"y": 0.5})
    assert command("fit", "in.csv", formula, *options) == (0, f"{expected}\n")
    assert command("fit", "in.csv", "y > 0 ~ I(y > 0.001)", "--family", "logit")[0] == 1


def test_help_loads_nothing_heavy():
    code = "import sys, fastmc.cli; assert not {'numpy', 'pandas', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
