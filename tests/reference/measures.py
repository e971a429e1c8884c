"""Performance measures from their textbook formulas, one method and term at a time, on plain lists."""

from math import sqrt
from statistics import correlation, mean, median, stdev, variance


def mean_with_mcse(values):
    return mean(values), stdev(values) / sqrt(len(values))


def share_with_mcse(hits):
    share = sum(hits) / len(hits)
    return share, sqrt(share * (1 - share) / len(hits))


def point_measures(estimates, truth):
    """{measure: (value, Monte Carlo SE)} for a fixed truth other than 0."""
    errors = [estimate - truth for estimate in estimates]
    rel_bias, rel_bias_mcse = mean_with_mcse([error / truth for error in errors])
    mse, mse_mcse = mean_with_mcse([error**2 for error in errors])
    return {
        "bias": mean_with_mcse(errors),
        "median_bias": (median(errors), None),
        "rel_bias": (rel_bias, rel_bias_mcse),
        "arb": (abs(rel_bias), rel_bias_mcse),
        "mare": mean_with_mcse([abs(error / truth) for error in errors]),
        "emp_se": (stdev(estimates), stdev(estimates) / sqrt(2 * (len(estimates) - 1))),
        "mse": (mse, mse_mcse),
        "rmse": (sqrt(mse), mse_mcse / (2 * sqrt(mse))),
    }


def se_measures(estimates, ses):
    squares = [se**2 for se in ses]
    model_se, n = sqrt(mean(squares)), len(squares)
    ratio = model_se / stdev(estimates)
    spread = sqrt(variance(squares) / (4 * n * model_se**4) + 1 / (2 * (len(estimates) - 1)))
    return {
        "model_se": (model_se, sqrt(variance(squares) / (4 * n * model_se**2))),
        "rel_error": (100 * (ratio - 1), 100 * ratio * spread),
    }


def interval_measures(estimates, intervals, truth):
    centre = mean(estimates)
    return {
        "coverage": share_with_mcse([low <= truth <= high for low, high in intervals]),
        "be_coverage": share_with_mcse([low <= centre <= high for low, high in intervals]),
        "power": share_with_mcse([low > 0 or high < 0 for low, high in intervals]),
        "width": mean_with_mcse([high - low for low, high in intervals]),
    }


def precision_gain(estimates, reference):
    """Both map replication to estimate."""
    shared = [replication for replication in estimates if replication in reference]
    own, other = [estimates[k] for k in shared], [reference[k] for k in shared]
    ratio = variance(other) / variance(own)
    return 100 * (ratio - 1), 200 * ratio * sqrt((1 - correlation(own, other) ** 2) / (len(shared) - 1))
