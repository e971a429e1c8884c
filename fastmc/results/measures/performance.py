"""Performance measures and their Monte Carlo SEs (Morris, White and Crowther 2019, table 6).

The SEs of measures of spread are not theirs, which hold for normal estimates only. They come from the delta
method on the sample's own fourth moments.

Arrays have replications on the last axis, and NaN where a replication cannot be used.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmc.core.measure_names import TRUTH_SE

Array = np.ndarray
WithMcse = tuple[Array, Array]


class Moments(NamedTuple):
    n: Array
    mean: Array
    variance: Array

    @property
    def mcse(self) -> Array:
        return np.sqrt(self.variance / self.n)


def performance(
    estimate: Array, se: Array, lower: Array, upper: Array, truth: Array, reference: Array
) -> dict[str, Array]:
    """Every measure, its `_mcse`, and the counts behind them. `reference` holds that method's estimates."""
    with np.errstate(all="ignore"):
        error = estimate - truth
        estimates, errors, variances = moments(estimate), moments(error), moments(se**2)
        squares, widths = moments(error**2), moments(upper - lower)
        mean_truth = moments(np.where(np.isnan(error), np.nan, truth)).mean

        rel_bias = _ratio(errors.mean, mean_truth)
        # The delta method for a ratio of means; with a fixed truth it is the bias's SE over |truth|.
        rel_bias_mcse = moments(error - rel_bias[..., None] * truth).mcse / np.abs(mean_truth)
        relative = moments(_ratio(np.abs(error), np.abs(truth)))
        never_zero = np.where(relative.n == errors.n, 1.0, np.nan)

        emp_se, model_se, rmse = np.sqrt(estimates.variance), np.sqrt(variances.mean), np.sqrt(squares.mean)
        se_ratio = _ratio(model_se, emp_se)
        emp_se_cv, se_ratio_cv = _spread_cvs(estimate, estimates, se**2, variances)

        paired = ~np.isnan(estimate + reference)
        measures = {
            "bias": (errors.mean, errors.mcse),
            "median_bias": _median(error, errors.n),
            "rel_bias": (rel_bias, rel_bias_mcse),
            "arb": (np.abs(rel_bias), rel_bias_mcse),
            "mare": (relative.mean * never_zero, relative.mcse * never_zero),
            "emp_se": (emp_se, emp_se * emp_se_cv),
            "model_se": (model_se, _mcse_of_root(variances)),
            "rel_error": (100 * (se_ratio - 1), 100 * se_ratio * se_ratio_cv),
            "mse": (squares.mean, squares.mcse),
            "rmse": (rmse, _mcse_of_root(squares)),
            "coverage": _share_containing(lower, upper, truth),
            "be_coverage": _share_containing(lower, upper, estimates.mean[..., None]),
            "width": (widths.mean, widths.mcse),
            "power": _share((lower > 0) | (upper < 0), ~np.isnan(lower)),
            "rel_precision": _precision_gain(*(np.where(paired, x, np.nan) for x in (estimate, reference))),
        }
        return {
            **{name: value for name, (value, _) in measures.items()},
            **{f"{name}_mcse": mcse for name, (_, mcse) in measures.items()},
            "truth": np.where(errors.n > 0, mean_truth, moments(truth).mean),
            "mean_estimate": estimates.mean,
            "n_ok": estimates.n,
            "n_truth": errors.n,
            "n_se": variances.n,
            "n_interval": widths.n,
            "n_paired": _count(paired),
        }


def from_the_truth(measures: Any) -> dict[str, Array]:
    """What an error in the truth adds to the SE of each measure that moves with it, by the delta method.

    `measures` is a summary, or its columns as a dict.
    """
    se, truth, bias, rmse = (
        np.asarray(measures[name], float) for name in (TRUTH_SE, "truth", "bias", "rmse")
    )
    with np.errstate(all="ignore"):
        relative, squared = se * np.abs(truth + bias) / truth**2, 2 * se * np.abs(bias)
        parts = {"bias": se, "median_bias": se, "rel_bias": relative, "arb": relative}
        parts |= {"mse": squared, "rmse": squared / (2 * rmse)}
    return {name: np.where(np.isfinite(part), part, 0.0) for name, part in parts.items()}


def _count(flags: Array) -> Array:
    """Along the last axis. Adding up bits is several times as fast as adding up booleans."""
    return np.bitwise_count(np.packbits(flags, axis=-1)).sum(-1, dtype=np.int64)


def _zero_where(absent: Array, values: Array) -> Array:
    return np.where(absent, 0, values) if absent.any() else values


def moments(values: Array) -> Moments:
    absent = np.isnan(values)
    n = values.shape[-1] - _count(absent)
    highest, lowest = np.fmax.reduce(values, -1), np.fmin.reduce(values, -1)
    # A constant must have variance 0, not the rounding error of its mean, which a ratio would blow up.
    mean = np.where(highest == lowest, highest, _zero_where(absent, values).sum(-1) / n)
    deviation = _zero_where(absent, values - mean[..., None])
    return Moments(n, mean, np.where(n > 1, np.vecdot(deviation, deviation) / (n - 1), np.nan))


def _ratio(numerator: Array, denominator: Array) -> Array:
    return numerator / np.where(denominator == 0, np.nan, denominator)


def _mcse_of_root(squares: Moments) -> Array:
    return np.where(squares.mcse == 0, 0, squares.mcse / (2 * np.sqrt(squares.mean)))


def _influence(values: Array, n: Array) -> Array:
    """Each replication's part in the relative error of the mean of n values that are not negative.

    The squares of the parts add up to that error's variance. An absent replication has no part.
    """
    absent = np.isnan(values)
    present = _zero_where(absent, values)
    total, n = present.sum(-1, keepdims=True), n[..., None]
    parts = (present / total - 1 / n) * np.sqrt(n / (n - 1))
    return _zero_where(absent, _zero_where(total == 0, parts))


def _variance_influence(values: Array, known: Moments) -> Array:
    return _influence((values - known.mean[..., None]) ** 2, known.n)


def _from_the_mean(n: Array) -> Array:
    """What estimating the mean adds to the relative variance of a sample variance, in any distribution."""
    return 2 / (n * (n - 1.0))


def _spread_cvs(estimate: Array, estimates: Moments, variance: Array, variances: Moments) -> WithMcse:
    """The relative SEs of the empirical SE, and of the model SE over it. The two may be correlated."""
    empirical = _variance_influence(estimate, estimates)
    both = _influence(variance, variances.n) - empirical
    own, ratio = (
        np.sqrt(np.vecdot(part, part) + _from_the_mean(estimates.n)) / 2 for part in (empirical, both)
    )
    return own, np.where(variances.n > 1, ratio, np.nan)


def _share_containing(lower: Array, upper: Array, target: Array) -> WithMcse:
    return _share((lower <= target) & (target <= upper), ~(np.isnan(lower) | np.isnan(target)))


def _share(hits: Array, counted: Array) -> WithMcse:
    n = _count(counted)
    share = _count(hits) / n
    return share, np.where(n > 1, np.sqrt(share * (1 - share) / n), np.nan)


def _median(values: Array, n: Array) -> WithMcse:
    """The SE is 1 / (2 f sqrt(n)), with the density f read off the order statistics around the median."""
    ordered, last = np.sort(values, -1), np.maximum(n - 1, 0)

    def quantile(level: Array | float) -> Array:
        position = (level * last)[..., None]
        below, above = (np.take_along_axis(ordered, f(position).astype(int), -1) for f in (np.floor, np.ceil))
        return (below + position % 1 * (above - below))[..., 0]

    reach = np.minimum(1 / np.sqrt(n), 0.5)
    sparsity = (quantile(0.5 + reach) - quantile(0.5 - reach)) / (2 * reach)
    return quantile(0.5), np.where(n > 1, sparsity / (2 * np.sqrt(n)), np.nan)


def _precision_gain(estimate: Array, reference: Array) -> WithMcse:
    own, other = moments(estimate), moments(reference)
    # From the variance of the difference, so that a method against itself has correlation exactly 1.
    covariance = (own.variance + other.variance - moments(estimate - reference).variance) / 2
    unexplained = np.maximum(1 - covariance**2 / (own.variance * other.variance), 0)
    ratio = _ratio(other.variance, own.variance)
    both = _variance_influence(reference, other) - _variance_influence(estimate, own)
    cv = np.sqrt(np.vecdot(both, both) + 2 * unexplained * _from_the_mean(own.n))
    # Two points are always perfectly correlated, which would claim an SE of 0.
    return 100 * (ratio - 1), np.where(own.n > 2, 100 * ratio * cv, np.nan)
