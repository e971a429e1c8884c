"""The normal model of incomplete data, by EM on one row at a time and numerical derivatives."""

import numpy as np

from tests.reference.derivatives import derivative, information


def em(data):
    mean, covariance = np.nanmean(data, axis=0), np.diag(np.nanvar(data, axis=0))
    while True:
        filled, spread = data.copy(), np.zeros_like(covariance)
        for row in filled:
            lost, seen = np.isnan(row), ~np.isnan(row)
            slopes = covariance[lost][:, seen] @ np.linalg.inv(covariance[seen][:, seen])
            row[lost] = mean[lost] + slopes @ (row[seen] - mean[seen])
            spread[np.ix_(lost, lost)] += covariance[lost][:, lost] - slopes @ covariance[seen][:, lost]
        old = np.c_[mean, covariance]
        mean, covariance = filled.mean(axis=0), np.cov(filled.T, bias=True) + spread / len(data)
        if abs(np.c_[mean, covariance] - old).max() < 1e-10:
            return mean, covariance


def fiml(data, k):
    """Column k on a constant and the columns before it: the estimates and their covariance matrix."""
    p, triangle = data.shape[1], np.triu_indices(data.shape[1])
    masks = np.unique(~np.isnan(data), axis=0)
    groups = [(seen, data[(np.isnan(data) != seen).all(axis=1)][:, seen]) for seen in masks]

    def moments(theta):
        covariance = np.empty((p, p))
        covariance[triangle] = covariance.T[triangle] = theta[p:]
        return theta[:p], covariance

    def loglik(theta):
        (mean, covariance), value = moments(theta), 0.0
        for seen, rows in groups:
            block, distances = covariance[seen][:, seen], rows - mean[seen]
            value -= (
                len(rows) * np.log(np.linalg.det(block))
                + (distances @ np.linalg.inv(block) * distances).sum()
            )
        return value / 2

    def coefficients(theta):
        mean, covariance = moments(theta)
        slopes = np.linalg.solve(covariance[:k, :k], covariance[:k, k])
        return np.r_[mean[k] - mean[:k] @ slopes, slopes]

    mean, covariance = em(data)
    theta = np.r_[mean, covariance[triangle]]
    jacobian = derivative(coefficients, theta)
    return coefficients(theta), jacobian.T @ np.linalg.inv(information(loglik, theta)) @ jacobian
