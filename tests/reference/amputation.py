"""The probability that a row goes missing."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit


def missing_probabilities(data, rows, weights, prop, shape, scale):
    """For the `rows` that follow one pattern, whose intercept is solved on all rows."""
    score = (data if scale == "raw" else data / data.std(axis=0, ddof=1)) @ weights
    if scale == "score":
        score = score / score.std(ddof=1)
    distance = np.abs(score - score.mean())
    shaped = {"right": score, "left": -score, "mid": -distance, "tail": distance}[shape]
    return expit(brentq(lambda a: expit(a + shaped).mean() - prop, -1e4, 1e4, xtol=1e-13) + shaped)[rows]
