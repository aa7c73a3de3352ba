r"""Weighted draws, and what they say about a posterior mean and its error, as in Chapter 15.

A draw z from the proposal q has the weight w = posterior(z) / q(z), scaled so that the weights sum
to 1. The posterior mean of g is then about the sum of w g. The draws come in independent sets, and
the spread between the sets gives the standard error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesasym._validation import Array
from bayesasym.joint.adaptation import effective_number
from bayesasym.joint.proposal import Proposal
from bayesasym.joint.sobol import SETS


@dataclass(frozen=True)
class Sample:
    """Draws from one proposal, one in each row of `z`, and the same as the reader's `points`.

    `refits` counts the proposals that came before, and `spent` the draws from them all.
    """

    proposal: Proposal
    z: Array
    points: Array
    log_density: Array
    log_proposal: Array
    refits: int
    spent: int

    def __len__(self) -> int:
        return len(self.z)

    @cached_property
    def weights(self) -> Array:
        """The weights, which sum to 1."""
        return special.softmax(self.log_density - self.log_proposal)

    @property
    def effective(self) -> float:
        """The effective number of draws, which gives no credit for their even spread."""
        return effective_number(self.weights)

    @property
    def log_mass(self) -> float:
        """The log of the integral of the unnormalised posterior: that of the mean raw weight."""
        return float(special.logsumexp(self.log_density - self.log_proposal) - np.log(len(self)))

    def error(self, terms: Array) -> Array:
        """Return the standard error of a sum of `terms` that are centred to sum to 0, by rows."""
        # Draw i belongs to set i % SETS. The variance of the total is SETS times that of a set's
        # own total; `hypot` sums their squares without overflow.
        by_set = terms.reshape(*terms.shape[:-1], -1, SETS).sum(axis=-2)
        return np.asarray(np.hypot.reduce(by_set, axis=-1) * np.sqrt(SETS / (SETS - 1)))

    def distance_from_normal(self) -> float:
        """Return the total variation distance from the standard normal law of z."""
        log_normal = -np.vecdot(self.z, self.z) / 2 - self.z.shape[1] / 2 * np.log(2 * np.pi)
        normal = np.exp(log_normal - self.log_proposal) / len(self)
        # If the draws cover the normal too, scaling it as the weights are cancels their error.
        if abs(normal.sum() - 1) < 0.01:
            normal /= normal.sum()
        return float(np.maximum(self.weights - normal, 0).sum())

    def steps(self, values: Array) -> tuple[Array, Array]:
        """Return `values` in order, and the probability below each, counting half of its own."""
        live = np.flatnonzero(self.weights)
        order = live[np.argsort(values[live])]
        return values[order], self.weights[order].cumsum() - self.weights[order] / 2

    def quantiles(self, values: Array, q: ArrayLike) -> Array:
        """Return the posterior quantiles of a function with these `values` at the draws."""
        ordered, below = self.steps(values)
        return np.interp(np.asarray(q, float), below, ordered)


def pareto_shape(sizes: Array) -> float:
    """Estimate k, where the chance of exceeding a large x falls like x^(-1/k).

    The variance is finite if k < 1/2, and the mean if k < 1. This is Zhang and Stephens's (2009)
    fit of a generalised Pareto law to the largest 3 sqrt(n), as Vehtari and others (2024) use it.
    """
    count = int(min(sizes.size / 5, 3 * np.sqrt(sizes.size)))
    top = np.sort(np.partition(sizes, -count - 1)[-count - 1 :])
    excess = (top[1:] - top[0]) / top[-1]
    quartile = excess[count // 4]
    if not quartile > 0:  # a few draws have all of the weight, or the largest are all equal
        return np.inf if excess[-1] > 0 else -np.inf
    # Average -k / scale over a grid, weighted by its profile likelihood.
    grid = np.arange(0.5, 30 + np.sqrt(count))
    ratios = 1 / excess[-1] + (1 - np.sqrt(grid.size / grid)) / (3 * quartile)
    shapes = np.log1p(-np.outer(ratios, excess)).mean(axis=1)
    ratio = special.softmax(count * (np.log(-ratios / shapes) - shapes)) @ ratios
    return float(np.log1p(-ratio * excess).mean())
