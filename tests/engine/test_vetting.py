"""A study is judged by what its code does: twice with one seed, and against the stored rows."""

import json
import pickle
import random
import types

import numpy as np
import pandas as pd
import pytest
from numba import njit

import fastmc
from fastmc.engine.planning import with_every_level
from fastmc.engine.threads import ThreadExecutor
from fastmc.study.grid import Grid
from tests.studies import assert_same_rows, small

ELSEWHERE = types.ModuleType("elsewhere")  # a fingerprint knows a module by its name alone
ONE_CELL = {"n": 40, "mechanism": "mar"}
TRUTH = {"formula": "y ~ x", "truth": {"Intercept": 0, "x": 0}}


def estimates(value):
    return pd.DataFrame({"estimate": value, "se": 1.0}, index=["Intercept", "x"])


def using(number):
    """For each place that takes a function, a study in which `number()` enters there."""
    return {
        "population": {
            "population": lambda rng, n: {"x": rng.normal(size=n), "y": rng.normal(size=n) + number()},
            "analysis": TRUTH,
        },
        "missing": {
            "missing": lambda rng, data, mechanism: data.assign(
                y=data.y.mask(rng.random(len(data)) < number() / 2)
            )
        },
        "method": {"methods": {"mine": lambda rng, data: estimates(number())}},
        "imputer": {
            "methods": {"mice": {"m": 2, "imputers": {"y": lambda rng, x, y, new: new[:, 0] + number()}}}
        },
        "analysis": {"analysis": {"function": lambda table: estimates(number()), "truth": {"x": 0}}},
        "measure": {"measures": {"own": lambda complete, incomplete, imputed: number()}},
    }


PLACES = list(using(None))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("replications", [3, 6], ids=["nothing to do", "more"])
def test_a_change_in_another_module_is_refused(place, replications, tmp_path):
    ELSEWHERE.number = 0.3
    study = small(**using(lambda: ELSEWHERE.number)[place])
    fastmc.run(study, tmp_path, replications=3, where=ONE_CELL)
    before, ELSEWHERE.number = files(tmp_path), 0.9
    with pytest.raises(fastmc.RunError, match=r"different study.*a module, a file or a library"):
        fastmc.run(study, tmp_path, replications=replications, where=ONE_CELL)
    assert files(tmp_path) == before
    ELSEWHERE.number = 0.3 * (1 + 1e-14)
    resumed = fastmc.run(study, tmp_path, replications=replications, where=ONE_CELL)
    assert resumed.estimates()["replication"].nunique() == replications


def test_a_change_in_any_one_cell_is_refused(tmp_path):
    def mine(rng, data, n, mechanism):
        return estimates(float(ELSEWHERE.changed == (n, bool(mechanism))))

    study, ELSEWHERE.changed = small(methods={"mine": mine}), None
    fastmc.run(study, tmp_path, replications=1)
    for ELSEWHERE.changed in [(40, False), (40, True), (80, False), (80, True)]:
        with pytest.raises(fastmc.RunError, match=f"estimate of mine.*n={ELSEWHERE.changed[0]}"):
            fastmc.run(study, tmp_path, replications=2)


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"grid": {"n": [50], "mechanism": {"mar": {"x": 1}}}}, {}),
        ({"methods": {"mean": {}}}, {"methods": "mean"}),
    ],
    ids=["other levels", "other methods"],
)
def test_changed_data_are_refused_beside_rows_that_the_study_no_longer_lists(changes, options, tmp_path):
    ELSEWHERE.number = 0.0
    study = small(**using(lambda: ELSEWHERE.number)["population"])
    fastmc.run(study, tmp_path, replications=2, methods="listwise")
    ELSEWHERE.number = 1.0
    with pytest.raises(fastmc.RunError, match="a module, a file or a library"):
        fastmc.run(study.replace(**changes), tmp_path, replications=2, **options)


def test_code_may_be_mended_for_a_cell_without_rows(tmp_path):
    def population(rng, n):
        return {"x": rng.normal(size=n), "y": rng.normal(size=n) + ELSEWHERE.number * (n == 40)}

    ELSEWHERE.number = 1.0
    study = small(population=population, analysis=TRUTH, replications=2)
    fastmc.run(study, tmp_path, where={"n": 80})
    ELSEWHERE.number = 2.0
    fastmc.run(study, tmp_path)
    assert_same_rows(fastmc.open_run(tmp_path), fastmc.run(study))


@pytest.mark.parametrize("target", ["numpy.random.SFC64", "fastmc.engine.parts.confidence_limits"])
def test_a_change_in_numpy_or_fastmc_is_refused(target, tmp_path, monkeypatch):
    fastmc.run(small(), tmp_path, replications=2)
    changed = (
        np.random.PCG64 if "numpy" in target else lambda estimate, se, df: (estimate - se, estimate + se)
    )
    monkeypatch.setattr(target, changed)
    with pytest.raises(fastmc.RunError, match="a module, a file or a library"):
        fastmc.run(small(), tmp_path, replications=4)


def test_a_large_grid_is_checked_in_a_few_cells():
    cells = Grid({"a": [1, 2, 3, 4, 5], "b": [1, 2, 3, 4], "c": [1, 2, 3, 4], "d": [1, 2, 3]}).cells()
    chosen, others = with_every_level(cells)
    assert (len(chosen), len(others)) == (5, 235)
    assert {pair for cell in chosen for pair in cell.items()} == {
        pair for cell in cells for pair in cell.items()
    }


def test_replay_notices_other_data_without_the_full_fit(tmp_path):
    ELSEWHERE.number = 0.0
    study = small(**using(lambda: ELSEWHERE.number)["population"])
    fastmc.run(study, tmp_path, replications=2, methods="listwise")
    assert len(fastmc.replay(tmp_path, ONE_CELL, 1, study=study).complete) == 40
    ELSEWHERE.number = 1.0
    with pytest.raises(fastmc.RunError, match="come out differently"):
        fastmc.replay(tmp_path, ONE_CELL, 1, study=study)


@pytest.mark.parametrize("place", PLACES)
def test_a_draw_from_global_state_is_refused_and_named(place, tmp_path):
    with pytest.raises(fastmc.InputError, match=f"{place}.* gave two results for one seed"):
        fastmc.run(small(**using(lambda: np.random.random())[place]), tmp_path)
    assert not (tmp_path / "run.json").exists()


OUTSIDE = np.random.default_rng(0)


@njit
def compiled(rng, values, observed):
    return np.random.random(2), np.ones(2)


def seeding(rng, data):
    np.random.seed(rng.integers(2**31))
    return estimates(np.random.random())


@pytest.mark.parametrize(
    "method",
    [
        compiled,
        seeding,
        lambda rng, data: estimates(random.random()),
        lambda rng, data: estimates(OUTSIDE.random()),
        lambda rng, data: estimates(np.random.default_rng().random()),
        lambda rng, data: estimates(float(np.random.random() < 0.5)),
        lambda rng, data, n: estimates(np.random.random() if n == 80 else 0.0),
    ],
)
def test_every_source_but_rng_is_refused(method):
    with pytest.raises(fastmc.InputError, match=r"the method mine.*Draw from rng"):
        fastmc.run(small(methods={"mine": method}))


def test_a_draw_without_effect_is_allowed():
    def like_a_library(rng, data):
        np.random.randint(100)
        return data

    rows = fastmc.run(small(methods={"mine": like_a_library}), replications=2).estimates()
    assert set(rows["status"]) == {"ok"}


def test_a_worker_whose_code_differs_is_refused(monkeypatch):
    """Each copy of the work stands for a worker process that has just received it."""

    def execute(self, work, items, deliver):
        for item in items:
            deliver(pickle.loads(pickle.dumps(work))(self._study, item))
        ELSEWHERE.number = 1.0

    ELSEWHERE.number = 0.0
    monkeypatch.setattr(ThreadExecutor, "execute", execute)
    with pytest.raises(fastmc.RunError, match="estimates of mine come out differently on two workers"):
        fastmc.run(small(**using(lambda: ELSEWHERE.number)["method"]))


def test_the_imputers_are_recorded_and_merged_on_resume(tmp_path):
    study = small(replications=1)
    for cell in study.factors.cells():
        handlers = study.scenario(cell).handlers
        name = "norm" if cell["n"] == 40 else "pmm"
        handlers["mice"] = types.SimpleNamespace(**vars(handlers["mice"]) | {"imputers": {"y": name}})
    for n, expected in [(40, ["norm"]), (80, ["norm", "pmm"]), (40, ["norm", "pmm"])]:
        fastmc.run(study, tmp_path, where={"n": n})
        assert json.loads((tmp_path / "run.json").read_text())["imputers"] == {"mice": {"y": expected}}
