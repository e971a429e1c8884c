"""One imputation by trees, with the chain around it, beside scikit-learn's fit and `apply` alone."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import fastmc_kernels as kernels

PEERS = {
    "cart": lambda y: DecisionTreeRegressor(min_samples_leaf=5, min_impurity_decrease=1e-4 * y.var()),
    "rf": lambda y: RandomForestRegressor(10, max_features="sqrt", min_samples_split=6),
}


def contestants(name, rows):
    """Each imputes `rows` values from as many donors with 10 predictors. The true values come last."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(2 * rows, 10))
    y = x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=len(x))
    data, observed = np.c_[x, y], np.ones((len(x), 11), bool)
    observed[rows:, 10] = False
    plan = kernels.default_plan(np.zeros(11, np.int64))
    plan.imputers[10] = getattr(kernels, name.upper())

    def ours():
        return kernels.impute(rng, data, observed, plan, 1, 1).cells[0]

    def peer():
        model = PEERS[name](y[:rows]).fit(x[:rows], y[:rows])
        model.apply(x[rows:])
        return model

    return ours, peer, x[rows:], y[rows:]


@pytest.mark.parametrize("rows", [500, 100_000])
@pytest.mark.parametrize("name", PEERS)
def test_trees(race, name, rows):
    ours, peer, x_new, truth = contestants(name, rows)
    is_small = rows == 500
    if is_small:  # the mean of many draws predicts as well as the peer's leaves do
        drawn, predicted = np.mean([ours() for _ in range(200)], axis=0), peer().predict(x_new)
        assert np.std(drawn - truth) == pytest.approx(np.std(predicted - truth), rel=0.1)
    race(
        f"One `{name}` imputation of {rows:,} rows from {rows:,} x 10",
        ours,
        "scikit-learn",
        peer,
        target=10 if is_small else None,
        rounds=30 if is_small else 2,
        calls=(10 if is_small else 1, 1),
    )
