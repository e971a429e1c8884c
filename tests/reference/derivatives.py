"""Finite differences."""

import numpy as np


def derivative(function, at, step=1e-4):
    """The gradient of a scalar function, or the transposed Jacobian of a vector one, to fourth order."""

    def across(shift):
        return np.subtract(function(at + shift), function(at - shift))

    return np.array([(8 * across(h) - across(2 * h)) / (12 * step) for h in step * np.eye(len(at))])


def information(loglik, at):
    return -derivative(lambda theta: derivative(loglik, theta, 1e-3), at, 1e-3)


def standard_errors(information):
    return np.sqrt(np.diag(np.linalg.inv(information)))
