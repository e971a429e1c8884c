"""A value that is not a number spoils its own replication's data, and no other's."""

import numpy as np
import pytest

import fastmc
from fastmc import InputError
from tests.studies import one_cell

HOLES = {"columns": ["y"], "prop": 0.3}
LOG = {"coef": {"log(x)": 1}}


@pytest.mark.parametrize(
    ("y", "missing"),
    [
        *[({"dist": dist} | LOG, HOLES) for dist in ("normal", "truncated-normal", "lognormal", "skewed")],
        *[({"dist": dist} | LOG, HOLES) for dist in ("bernoulli", "poisson")],
        ({"dist": "normal", "sd": "x"}, HOLES),
        ({"dist": "normal"}, HOLES | {"weights": {"sqrt(x)": 1}}),
        ({"dist": "normal"}, {"type": "selection", "columns": ["y"]} | LOG),
    ],
)
def test_only_replications_with_a_negative_x_are_spoiled(y, missing):
    scenario = one_cell({"n": 40, "x": {"dist": "normal", "mean": 2.5}, "y": y}, missing).scenario({})

    def make(spoiled):
        rng = np.random.default_rng(1)
        batch = scenario.population.draw(rng, 50, spoiled)
        scenario.removers[0].apply(rng, batch)
        return batch

    batch = make(spoiled := {})
    assert 0 < len(spoiled) < 50
    assert sorted(spoiled) == np.flatnonzero(batch.values[:, 0].min(axis=1) < 0).tolist()
    assert np.isfinite(batch.values).all()
    with pytest.raises(InputError) as refusal:
        make(None)
    assert set(spoiled.values()) == {str(refusal.value)}


def test_a_run_goes_on_without_them(tmp_path):
    def study(x, y):
        population = {"n": 40, "x": {"dist": "normal", "mean": x}, "y": {"dist": "normal"} | y}
        return one_cell(population, HOLES, methods={"listwise": {}, "mice": {"m": 2}})

    rows = fastmc.run(study(2.5, LOG), tmp_path, replications=120).estimates()
    failed = rows[rows.status != "ok"]
    assert 10 < failed.replication.nunique() == len(failed) / 3 < 50
    assert failed.message.str.contains("population.y").all()
    assert failed[["estimate", "lower", "truth", "missing_rate"]].isna().all().all()
    with pytest.raises(fastmc.RunError, match="has no data"):
        fastmc.replay(tmp_path, {}, int(failed.replication.iloc[0]))
    assert (
        fastmc.replay(tmp_path, {}, int(rows[rows.status == "ok"].replication.iloc[0])).complete.x.min() > 0
    )
    with pytest.raises(fastmc.RunError, match="making the data failed in each"):
        fastmc.run(study(0, LOG), replications=120)
