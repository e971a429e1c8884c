"""Performance measures from their textbook formulas, one method and term at a time, on plain lists."""

from math import sqrt
from statistics import correlation, mean, median, stdev, variance


def mean_with_mcse(values):
    return mean(values), stdev(values) / sqrt(len(values))


def share_with_mcse(hits):
    share = sum(hits) / len(hits)
    return share, sqrt(share * (1 - share) / len(hits))


def squares_over_their_mean(values):
    centre = mean(values)
    squares = [(value - centre) ** 2 for value in values]
    scale = mean(squares)
    return [square / scale for square in squares]


def relative_variance_of_variance(values):
    n = len(values)
    return variance(squares_over_their_mean(values)) / n + 2 / (n * (n - 1))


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
        "emp_se": (stdev(estimates), stdev(estimates) * sqrt(relative_variance_of_variance(estimates)) / 2),
        "mse": (mse, mse_mcse),
        "rmse": (sqrt(mse), mse_mcse / (2 * sqrt(mse))),
    }


def se_measures(estimates, ses):
    """Both map replication to value. Some replications may lack an SE."""
    squares, values = [se**2 for se in ses.values()], list(estimates.values())
    model_se, n, m = sqrt(mean(squares)), len(squares), len(values)
    ratio = model_se / stdev(values)
    deviations = dict(zip(estimates, squares_over_their_mean(values), strict=True))
    products = sum((se**2 / model_se**2 - 1) * (deviations[k] - 1) for k, se in ses.items())
    covariance = products / sqrt(n * (n - 1) * m * (m - 1))
    of_model = variance(squares) / (n * model_se**4)
    spread = sqrt(of_model + relative_variance_of_variance(values) - 2 * covariance) / 2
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
    n, pairs = len(shared), zip(squares_over_their_mean(own), squares_over_their_mean(other), strict=True)
    spread = variance([a - b for a, b in pairs]) / n + 4 * (1 - correlation(own, other) ** 2) / (n * (n - 1))
    return 100 * (ratio - 1), 100 * ratio * sqrt(spread)
