r"""Weighted draws, and what they say about a posterior mean and its error, as in Chapter 15.

A draw u from the proposal q has the weight w = posterior(u) / q(u), scaled so that the weights sum
to 1. The posterior mean of g is then about the sum of w g. The draws come in independent sets, and
the spread between the sets gives the standard error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.stats import qmc

from bayesasym._validation import Array
from bayesasym.joint.proposal import Mixture
from bayesasym.normal.log_posterior import log_determinant

SETS = 16  # their spread then gives a standard error to within a fifth
RARE = 1e-5  # a probability this small is within the error of one that is 0
BITS = 30  # of each coordinate of a Sobol point


def sobol_points(dimension: int, seed: list[int], skip: int, count: int) -> Array:
    """Return evenly spread points of the unit cube, dealt in turn from the independent sets.

    Each set is one scrambled Sobol sequence with its binary digits flipped at random. Scrambling
    each afresh has the same variance, and takes longer than a small posterior does.
    """
    rng = np.random.default_rng(seed)
    flips = rng.integers(2**BITS, size=(SETS, dimension))
    first, last = skip // SETS, (skip + count) // SETS
    sequence = qmc.Sobol(dimension, bits=BITS, rng=rng).random_base2((last - 1).bit_length())
    digits = (sequence[first:last] * 2**BITS).astype(np.int64)
    return ((digits[:, None] ^ flips).reshape(-1, dimension) + 0.5) / 2**BITS


def effective_number(weights: Array) -> float:
    """Return the number of equal weights that would give a mean the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass(frozen=True)
class Sample:
    """Draws from one proposal, one in each row of `u`, and the same as the reader's `points`.

    `spent` counts them together with the draws from the proposals that came before.
    """

    proposal: Mixture
    spent: int
    u: Array
    points: Array
    log_density: Array
    log_proposal: Array

    def __len__(self) -> int:
        return len(self.u)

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

    @cached_property
    def error_of_tails(self) -> float:
        """The largest standard error of the probability below a parameter's 5% or 95% point."""
        below = np.vstack([v <= self.quantiles(v, [0.05, 0.95])[:, None] for v in self.points.T])
        return float(self.error(self.weights * (below - (below @ self.weights)[:, None])).max())

    def distance_from_normal(self, mean: Array, root: Array) -> float:
        """Return the total variation distance from the law N(mean, root @ root.T) of u."""
        z = np.linalg.solve(root, (self.u - mean).T).T
        log_normal = (
            -np.vecdot(z, z) / 2 - mean.size / 2 * np.log(2 * np.pi) - log_determinant(root)
        )
        normal = np.exp(log_normal - self.log_proposal) / len(self)
        # If the draws cover the normal too, scaling it as the weights are cancels their error.
        if abs(normal.sum() - 1) < 0.01:
            normal /= normal.sum()
        return float(np.maximum(self.weights - normal, 0).sum())

    def reach(self, values: Array) -> float:
        """Return the value above which there is little mass, and under 5 effective draws of it."""
        order = np.argsort(-values)
        mass, squares = self.weights[order].cumsum(), (self.weights[order] ** 2).cumsum()
        lost = (mass < RARE) & ~((mass**2 > 5 * squares) & (squares > 0))
        lost[:-1] &= np.diff(values[order]) < 0  # a run of equal values stands or falls together
        return float(values[order][np.flatnonzero(lost).max(initial=-1) + 1])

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
