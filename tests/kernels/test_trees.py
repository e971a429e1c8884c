import numpy as np
import pytest

import fastmc_kernels as kernels
from tests.reference import trees

NUMBERS = np.zeros(3, np.int64)


def outcome(signal, classes):
    return 1.0 * np.digitize(signal, np.linspace(-1, 1, classes + 1)[1:-1]) if classes else signal


def nested(tree, node=0):
    if tree.predictor[node] < 0:
        return None
    children = nested(tree, tree.left[node]), nested(tree, tree.left[node] + 1)
    return tree.predictor[node], pytest.approx(tree.threshold[node]), *children


def leaf_of(tree, row):
    node = 0
    while tree.predictor[node] >= 0:
        node = tree.left[node] + (row[tree.predictor[node]] > tree.threshold[node])
    return node


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(
    ("leaf_size", "node_size", "min_gain", "resampled"),
    [(5, 0, 1e-4, False), (1, 5, 0.0, True), (2, 0, 0.02, False)],
)
def test_splits_on_numbers_equal_the_reference(classes, leaf_size, node_size, min_gain, resampled):
    rng, n = np.random.default_rng(classes), 120
    x, x_new = rng.normal(size=(n, 3)), rng.normal(size=(40, 3))
    x[:, 1], x[:, 2] = x[:, 1].round(), x[:, 2] > 0.5  # ties
    y = outcome(x[:, 0] * x[:, 1] + x[:, 2] + 0.5 * rng.normal(size=n), classes)
    counts = rng.multinomial(n, np.full(n, 1 / n)) if resampled else np.ones(n, np.int64)
    tree = kernels.grow_tree(rng, x, NUMBERS, y, classes, counts, x_new, leaf_size, node_size, min_gain, 3)
    sample = np.repeat(x, counts, axis=0), np.repeat(y, counts)
    least_gain = min_gain * trees.impurity(sample[1], classes)
    assert len(tree.left) > 6
    assert nested(tree) == trees.grow(*sample, classes, leaf_size, node_size, least_gain)
    assert [*tree.leaves, *tree.new_leaves] == [leaf_of(tree, row) for row in np.r_[x, x_new]]


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_no_subset_of_a_factor_splits_a_node_better(classes):
    rng, n, levels = np.random.default_rng(classes), 150, np.array([6, 0, 3])
    x = np.c_[rng.integers(6, size=n), rng.normal(size=n).round(), rng.integers(3, size=n)]
    y = outcome(np.sin(2 * x[:, 0]) + 0.5 * (x[:, 2] == 1) + 0.5 * rng.normal(size=n), classes)
    tree = kernels.grow_tree(rng, x, levels, y, classes, np.ones(n, np.int64), x, 1, 10, 0.0, 3)
    np.testing.assert_array_equal(tree.leaves, tree.new_leaves)

    def rows_of(node):
        return (
            tree.leaves == node
            if tree.left[node] < 0
            else rows_of(tree.left[node]) | rows_of(tree.left[node] + 1)
        )

    assert tree.predictor[0] == 0
    for node in range(len(tree.left)):
        rows = rows_of(node)
        best = trees.best_split(x[rows], levels, y[rows], classes, 1)[0] if rows.sum() > 10 else 0.0
        assert tree.gain[node] == pytest.approx(best / trees.impurity(y, classes), abs=1e-9)
        if tree.left[node] >= 0:
            parts = [trees.impurity(y[rows_of(tree.left[node] + side)], classes) for side in (0, 1)]
            assert trees.impurity(y[rows], classes) - sum(parts) == pytest.approx(best)


def test_each_predictor_is_a_candidate_equally_often():
    rng = np.random.default_rng(1)
    x, ones = rng.normal(size=(30, 3)), np.ones(30, np.int64)
    y = x[:, 0].copy()
    roots = [
        kernels.grow_tree(rng, x, NUMBERS, y, 0, ones, x, 1, 29, 0.0, 1).predictor[0] for _ in range(3000)
    ]
    np.testing.assert_allclose(np.bincount(roots) / 3000, 1 / 3, atol=0.03)


def imputations(imputer, data, levels, missing, m):
    observed, plan = np.ones(data.shape, bool), kernels.default_plan(np.array(levels))
    observed[:missing, -1], plan.imputers[-1] = False, imputer
    result = kernels.impute(np.random.default_rng(1), data, observed, plan, m, 1)
    assert result.status == kernels.OK
    return result.cells


def test_cart_draws_evenly_from_the_leaf_of_the_public_tree():
    rng, levels = np.random.default_rng(2), np.array([5, 0, 2])
    x = np.c_[rng.integers(5, size=160), rng.normal(size=160), rng.integers(2, size=160)]
    y = 2 * (x[:, 0] % 2) + x[:, 1] * x[:, 2] + rng.normal(size=160)
    tree = kernels.grow_tree(rng, x[20:], levels, y[20:], 0, np.ones(140, np.int64), x[:20], 5, 0, 1e-4, 3)
    for drawn, leaf in zip(
        imputations(kernels.CART, np.c_[x, y], [*levels, 0], 20, 4000).T, tree.new_leaves, strict=True
    ):
        values, counts = np.unique(drawn, return_counts=True)
        np.testing.assert_array_equal(values, np.sort(y[20:][tree.leaves == leaf]))
        np.testing.assert_allclose(counts / 4000, 1 / len(values), atol=0.03)


def test_rf_draws_evenly_from_the_pooled_leaves_of_bootstrap_trees():
    rng, x = np.random.default_rng(3), np.random.default_rng(4).normal(size=(45, 4))
    y, levels, expected = x[:, 0] + rng.normal(size=45), np.zeros(4, np.int64), np.zeros((5, 40))
    for _ in range(1000):
        samples = rng.multinomial(40, np.full(40, 1 / 40), 10)
        forest = [
            kernels.grow_tree(rng, x[5:], levels, y[5:], 0, own, x[:5], 1, 5, 0.0, 2) for own in samples
        ]
        pooled = sum(1 * (tree.new_leaves[:, None] == tree.leaves) for tree in forest)
        expected += pooled / pooled.sum(axis=1, keepdims=True) / 1000
    even = kernels.IMPUTERS.number(kernels.IMPUTERS.named["rf"].with_options(reweigh=False))
    drawn = imputations(even, np.c_[x, y], [0] * 5, 5, 8000)
    np.testing.assert_allclose((drawn[:, :, None] == y[5:]).mean(axis=0), expected, atol=0.02)


@pytest.mark.parametrize("imputer", [kernels.CART, kernels.RF])
@pytest.mark.parametrize(("levels", "classes"), [(0, 0), (0, 2), (12, 0), (12, 12), (40, 3)])
def test_trees_recover_a_rule_in_every_kind_of_column(imputer, levels, classes):
    rng = np.random.default_rng(5)
    group = rng.integers(levels or 12, size=1500)
    y = (7 * group) % (classes or 12)
    drawn = imputations(imputer, np.c_[group, y].astype(float), [levels, classes], 300, 2)
    assert (drawn == y[:300]).all()


@pytest.mark.parametrize("imputer", [kernels.CART, kernels.RF])
def test_without_predictors_every_observed_value_is_a_donor(imputer):
    drawn = imputations(imputer, np.arange(12.0)[:, None], [0], 4, 200)
    np.testing.assert_array_equal(np.unique(drawn), np.arange(4, 12))


def test_bad_input_is_refused():
    rng, x, ones = np.random.default_rng(1), np.ones((4, 3)), np.ones(4, np.int64)
    with pytest.raises(ValueError, match="codes 0 to levels - 1"):
        kernels.grow_tree(rng, x, NUMBERS, np.arange(4.0), 3, ones, x, 1, 0, 0.0, 3)
    with pytest.raises(ValueError, match="leaf_size and candidates"):
        kernels.grow_tree(rng, x, NUMBERS, np.arange(4.0), 0, ones, x, 0, 0, 0.0, 3)
    with pytest.raises(ValueError, match="trees must be a whole number from 1"):
        kernels.IMPUTERS.named["rf"].with_options(trees=0)
