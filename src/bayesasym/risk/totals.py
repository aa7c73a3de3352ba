"""The arithmetic that a sum over counts and an integral over a statistic share."""

import numpy as np

from bayesasym._validation import TINY, Array
from bayesasym.samples import OfSamples, Samples


def posterior_moments(nodes: Array, log_joint: Array) -> Array:
    """Return each sample's marginal probability, posterior mean and posterior variance.

    `log_joint` has a row for each sample: the log likelihood plus the prior's log weights.
    """
    # The floors give an impossible sample the probability 0, and not NaN.
    peak = np.maximum(log_joint.max(axis=1, keepdims=True), -1 / TINY)
    weights = np.exp(log_joint - peak)
    total = np.maximum(weights.sum(axis=1), TINY)
    mean = np.vecdot(weights, nodes) / total
    variance = np.vecdot(weights, (nodes - mean[:, None]) ** 2) / total
    return np.array([total * np.exp(peak[:, 0]), mean, variance])


def weighted_values(function: OfSamples, samples: Samples, mass: Array) -> Array:
    """Return the mass times each of 1, the posterior variance, the function and its modulus."""
    values = np.asarray(function(samples), float)
    if values.shape not in ((), mass.shape):
        raise ValueError(
            f"The function must return one number for each sample, not {values.shape}."
        )
    rows = [mass, mass * samples.posterior_var, mass * values, mass * np.abs(values)]
    return np.where(mass > 0, rows, 0)
