"""A value that is not a number spoils its own replication's data, and no other's."""

import numpy as np
import pytest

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
