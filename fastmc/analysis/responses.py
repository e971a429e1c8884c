"""What a fitted regression says of the outcome in given rows. Each data set has its own coefficients."""

from collections.abc import Sequence

import numpy as np

from fastmc.analysis.cases import Piece
from fastmc.analysis.regression import Regression
from fastmc.formulas.expressions import Design
from fastmc_kernels.compiler.jit import Floats


def shares(analysis: Regression, piece: Piece) -> Floats:
    """Each row's weight, times its sampling weight; they add up to 1."""
    weight = piece.weight.astype(np.float64)
    if analysis.weights:
        weight = np.where(weight > 0, weight * Design([analysis.weights])(piece.values)[:, 0], 0.0)
    return weight / weight.sum(axis=1, keepdims=True)


def counted(design: Design, values: Floats, share: Floats) -> Floats:
    """The design, with zeros in the rows that do not count, which may hold anything."""
    rows = design(values)
    return rows if share.all() else np.where(share[:, None] > 0, rows, 0.0)


def offset_of(analysis: Regression, values: Floats, share: Floats) -> Floats:
    if analysis.offset is None:
        return np.zeros(share.shape)
    return counted(Design([analysis.offset]), values, share)[:, 0]


def linear_predictor(x: Floats, estimate: Floats, offset: Floats) -> Floats:
    """Term by term, since BLAS would round differently with its threads."""
    eta = offset.copy()
    for j in range(x.shape[1]):
        eta += x[:, j] * estimate[:, j, None]
    return eta


def term_sums(x: Floats, weight: Floats) -> Floats:
    return np.stack([(x[:, j] * weight).sum(axis=1) for j in range(x.shape[1])], axis=1)


def response_labels(analysis: Regression) -> Sequence[object]:
    """The outcome's levels if each has its probability; none if it has a mean."""
    return analysis.outcome.labels if analysis.family.cumulative else ()


def row_responses(analysis: Regression, eta: Floats, estimate: Floats) -> Floats:
    """Each row's mean, or its probability of each level, as (data sets, responses, rows)."""
    if analysis.family.mean:
        return analysis.family.mean(eta)[0][:, None]
    assert analysis.family.cumulative
    cuts = estimate[:, -len(analysis.extra) :, None]
    return np.diff(analysis.family.cumulative(cuts - eta[:, None])[0], axis=1, prepend=0.0, append=1.0)


def average_response(
    analysis: Regression, x: Floats, offset: Floats, estimate: Floats, share: Floats
) -> tuple[Floats, Floats]:
    """The average of the outcome's mean, or of each level's probability, with its gradient.

    x is (data sets, terms, rows). The results are (data sets, responses) and (data sets, responses, terms).
    """
    family, eta, k = analysis.family, linear_predictor(x, estimate, offset), x.shape[1]
    if family.mean:
        mean, slope = family.mean(eta)
        return (mean * share).sum(axis=1)[:, None], term_sums(x, slope * share)[:, None]
    assert family.cumulative
    cuts = len(analysis.extra)
    up_to, gradient = np.zeros((len(x), cuts + 2)), np.zeros((len(x), cuts + 2, k + cuts))
    up_to[:, -1] = 1.0
    for c in range(cuts):
        probability, density = family.cumulative(estimate[:, k + c, None] - eta)
        up_to[:, c + 1] = (probability * share).sum(axis=1)
        gradient[:, c + 1, :k] = -term_sums(x, density * share)
        gradient[:, c + 1, k + c] = (density * share).sum(axis=1)
    return np.diff(up_to, axis=1), np.diff(gradient, axis=1)
