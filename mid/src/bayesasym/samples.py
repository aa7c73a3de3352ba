"""A batch of possible samples, and what an estimate may know about each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from bayesasym._quadrature.distribution import Distribution
from bayesasym._quadrature.gauss import gauss
from bayesasym._symbolic.expressions import x
from bayesasym._symbolic.switches import switch_points
from bayesasym._validation import Array, Bounds
from bayesasym.models import Model
from bayesasym.posterior import common_support
from bayesasym.priors import Prior

NEGLIGIBLE = 1e-14


class Setting:
    """A model, a proper prior and a sample size, with the prior cut into smooth panels.

    Samples may be left out if their total probability is `negligible`.
    """

    def __init__(self, model: Model, prior: Prior, n: int, negligible: float = NEGLIGIBLE) -> None:
        self.model, self.prior, self.n, self.negligible = model, prior, n, negligible
        self.depth = 14 - np.log(negligible)  # a log likelihood may fall this far and still count
        self.support: Bounds = common_support(model, prior)
        inside = prior if self.support == prior.support else Prior(prior.density, self.support)
        self.law: Distribution = inside.distribution
        table = self.law.quadrature
        self.edges = np.union1d(table.left, table.right)
        self.breaks = self._find_breaks()
        self.edges = np.union1d(self.edges, np.clip(self.breaks, self.edges[0], self.edges[-1]))
        if negligible < NEGLIGIBLE:
            outer = self.edges_to_ends()
            self.edges = np.union1d(self.edges, outer[self.law.logpdf(outer) > -2 * self.depth])
        beside_poles = [t for t in table.tails if np.isfinite(t.end)]
        # The mass that floats cannot reach beside a pole is held at the last point they can.
        atoms = np.array([[t.start, t.log_mass - table.log_mass] for t in beside_poles]).reshape(
            -1, 2
        )
        self.atoms, self.log_atoms = atoms[atoms[:, 1] > np.log(NEGLIGIBLE)].T

    def _find_breaks(self) -> Array:
        """Return the points at which the prior or the model may jump or have a corner."""
        formulas = self.prior.density, *_parts_without_x(self.model.log_density)
        points = np.unique(np.concatenate([switch_points(f, self.support) for f in formulas]))
        # Rounding may split one point in two, or move it just inside an end.
        room = np.minimum(np.diff(points, prepend=self.support[0]), self.support[1] - points)
        points = points[room > 1e-13 * np.abs(points)]
        # A periodic switch goes on for ever, but matters only where the prior has not underflowed.
        step = 1e-3 * self.law.quadrature.spread
        return points[self.law.pdf(points - step) + self.law.pdf(points + step) > 0]

    def edges_to_ends(self) -> Array:
        """Continue the edges in geometric steps, as near to each end as floats can go."""
        # Tails fall faster towards an infinite end, so the steps there are shorter.
        steps, outer = 2.0 ** np.arange(1, 500), []
        middle = self.edges[self.edges.size // 2]
        for end, edge in zip(self.support, self.edges[[0, -1]], strict=True):
            if np.isfinite(end):
                outer.append(end + (edge - end) / steps)
            else:
                outer.append(middle + (edge - middle) * np.sqrt(steps))
        edges = np.union1d(self.edges, outer)
        return edges[(edges > self.support[0]) & (edges < self.support[1])]

    @cached_property
    def masses(self) -> Array:
        """The prior probability of each panel."""
        nodes, weights = gauss(self.edges)
        return (weights * self.law.pdf(nodes)).reshape(self.edges.size - 1, -1).sum(axis=1)

    @cached_property
    def modes(self) -> Array:
        """The edges at which the prior is higher than at their neighbours, beyond rounding."""
        edges = self.trimmed_edges()
        rises = np.diff(self.law.logpdf(edges))
        moves = np.flatnonzero(np.abs(rises) > 1e-9)
        turns = np.diff(np.sign(rises[moves])) < 0
        return edges[moves[1:][turns]]

    def rough_cdf(self, points: Array) -> Array:
        """Return the prior's cdf as if its density were constant on each panel."""
        return np.interp(points, self.edges, np.cumsum([0, *self.masses]) / self.masses.sum())

    def rough_ppf(self, levels: list[float]) -> Array:
        """Invert `rough_cdf`."""
        return np.interp(levels, self.rough_cdf(self.edges), self.edges)

    def trimmed_edges(self, size: Callable[[Array], Array] = np.ones_like) -> Array:
        """Drop the outer panels that add nothing to the mass, or to the mean of `size`."""
        masses = self.masses
        weighted = np.nan_to_num(masses * size((self.edges[1:] + self.edges[:-1]) / 2))
        kept = np.flatnonzero(np.fmax(masses, weighted / weighted.sum()) > self.negligible)
        return self.edges[kept[0] : kept[-1] + 2]


def _parts_without_x(formula: sp.Basic) -> list[sp.Expr]:
    """Return the largest parts of a formula that hold only theta. A condition becomes a step."""
    if not formula.has(x) and isinstance(formula, sp.Expr):
        return [formula]
    if not formula.has(x) and formula.is_Relational:
        return [sp.Piecewise((1, formula), (0, True))]
    return [part for argument in formula.args for part in _parts_without_x(argument)]


@dataclass
class Samples:
    """Many possible samples at once. An estimate is a function of this that returns an array.

    Attributes
    ----------
    model, prior, n
        What they are samples of.
    statistic : ndarray
        The sufficient sum of each sample or, for a finite sample space, its row of counts.
    mle : ndarray
        The MLE, or the nearest end of the prior's support if it lies outside.
    posterior_mean, posterior_var : ndarray
        The exact posterior moments.
    """

    model: Model
    prior: Prior
    n: int
    statistic: Array
    posterior_mean: Array
    posterior_var: Array
    _find_mle: Callable[[], Array]
    _differentiate: Callable[[int, Array], Array]

    @cached_property
    def mle(self) -> Array:
        return self._find_mle()

    def derivative(self, j: int) -> Array:
        """Return :math:`a_j`: the log likelihood's jth derivative at `mle`, divided by n."""
        return self._differentiate(j, self.mle) / self.n


def posterior_moments(nodes: Array, log_weights: Array) -> tuple[Array, Array, Array]:
    """Return the total weight of each row, and the mean and variance of the nodes under it."""
    peak = np.maximum(log_weights.max(axis=1, keepdims=True), -1e300)
    weights = np.exp(log_weights - peak)
    total = np.maximum(weights.sum(axis=1), 1e-300)
    mean = np.vecdot(weights, nodes) / total
    variance = np.vecdot(weights, (nodes - mean[:, None]) ** 2) / total
    return total * np.exp(peak[:, 0]), mean, variance


def weighted_values(function: Callable[[Samples], Any], samples: Samples, mass: Array) -> Array:
    """Return the mass times each of 1, the posterior variance, the function and its modulus."""
    values = np.asarray(function(samples), float)
    if values.shape not in ((), mass.shape):
        raise ValueError(
            f"The function must return one number for each sample, not {values.shape}."
        )
    rows = [mass, mass * samples.posterior_var, mass * values, mass * np.abs(values)]
    return np.where(mass > 0, rows, 0)
