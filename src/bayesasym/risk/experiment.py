"""The two-stage experiment of Part III: draw theta from the prior, and then the data."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesasym._quadrature.distribution import Distribution
from bayesasym._quadrature.domain import Tail
from bayesasym._quadrature.gauss import DEGREE, LOBATTO_NODES, gauss, lobatto
from bayesasym._symbolic.expressions import x
from bayesasym._symbolic.switches import switches, zeros
from bayesasym._validation import Array, Bounds
from bayesasym.models import Model
from bayesasym.posterior import common_support
from bayesasym.priors import Prior

NEGLIGIBLE = 1e-14  # a probability that hardly shows beside 1 in double precision
LOG_MARGIN = 14  # a million things that are each e^14 below negligible are negligible together


class Experiment:
    """A model, a proper prior and a sample size, with the means to integrate over the prior.

    Attributes
    ----------
    law
        The prior, normalised over `support`, which is its overlap with the parameter space.
    breaks
        The points at which the prior or the model may jump or have a corner.
    edges
        The ends of panels on each of which the prior is smooth.
    negligible
        Samples may be left out if their total probability is this small.
    depth
        How far a log likelihood may fall from its peak and still count.
    """

    def __init__(
        self, model: Model, prior: Prior, n: int = 1, negligible: float = NEGLIGIBLE
    ) -> None:
        self.model, self.prior, self.n = model, prior, n
        self.negligible, self.depth = negligible, LOG_MARGIN - np.log(negligible)
        self.support: Bounds = common_support(model, prior)
        model.require_no_covariates("A risk, or a mean over samples,")
        inside = prior if self.support == prior.support else Prior(prior.density, self.support)
        self.law: Distribution = inside.distribution
        self.breaks = self._find_breaks()
        edges = np.union1d(self.law.quadrature.left, self.law.quadrature.right)
        self.edges = np.union1d(edges, np.clip(self.breaks, edges[0], edges[-1]))
        if negligible < NEGLIGIBLE:
            # The prior's own panels stop too soon. Twice the depth allows for very wide ones.
            outer = self.edges_to_ends()
            self.edges = np.union1d(self.edges, outer[self.law.logpdf(outer) > -2 * self.depth])

    def _find_breaks(self) -> Array:
        of_model = {f for f in switches(self.model.log_density) if not f.has(x)}
        points = zeros(switches(self.prior.density) | of_model, self.support).points
        # Rounding may split one point in two, some hundred floats apart, or move it off an end.
        room = np.minimum(np.diff(points, prepend=self.support[0]), self.support[1] - points)
        points = points[room > 1e-13 * np.abs(points)]
        # A periodic switch goes on for ever, but matters only where the prior has not underflowed.
        step = 1e-3 * self.law.quadrature.spread  # off the switch itself, where it may be 0
        return points[self.law.pdf(points - step) + self.law.pdf(points + step) > 0]

    def rule(self, edges: Array) -> tuple[Array, Array]:
        """Return nodes and log weights for a mean over the prior, from each row of edges."""
        nodes, weights = gauss(edges)
        log_mass = self.law.quadrature.log_mass
        log_weights = np.log(weights) + self.law.log_density(nodes) - log_mass
        for tail in self._tails:
            _correct_beside(tail, edges, log_weights)
        # The mass that floats cannot reach beside an end is held at the last point that they can.
        rows = np.ones((*edges.shape[:-1], 1))
        atoms = rows * [tail.start for tail in self._tails]
        log_atoms = rows * [tail.log_mass - log_mass for tail in self._tails]
        return np.hstack([nodes, atoms]), np.hstack([log_weights, log_atoms])

    @cached_property
    def _tails(self) -> list[Tail]:
        """The prior's tails that run to a finite point and hold some mass."""
        least = self.law.quadrature.log_mass + np.log(NEGLIGIBLE)
        return [t for t in self.law.quadrature.tails if np.isfinite(t.end) and t.log_mass > least]

    def edges_to_ends(self) -> Array:
        """Continue the edges in geometric steps, as near to each end as floats can go."""
        steps = 2.0 ** np.arange(1, 500)  # the square of the last is still finite
        middle, outer = self.edges[self.edges.size // 2], []
        for end, edge in zip(self.support, self.edges[[0, -1]], strict=True):
            if np.isfinite(end):
                outer.append(end + (edge - end) / steps)
                # The panel beside it may span a hundred decades, so cut that at every sixth.
                outer.append(end + (middle - end) / steps[19::20])
            else:  # tails fall faster towards an infinite end, so the steps are shorter
                outer.append(middle + (edge - middle) * np.sqrt(steps))
        edges = np.union1d(self.edges, np.concatenate(outer))
        return edges[(edges > self.support[0]) & (edges < self.support[1])]

    def trimmed_edges(self, size: Callable[[Array], Array] = np.ones_like) -> Array:
        """Drop the outer panels that add nothing to the mass, or to the mean of `size`."""
        weighted = np.nan_to_num(self._masses * size((self.edges[1:] + self.edges[:-1]) / 2))
        kept = np.flatnonzero(np.fmax(self._masses, weighted / weighted.sum()) > self.negligible)
        return self.edges[kept[0] : kept[-1] + 2]

    def refined(self, edges: Array) -> Array:
        """Halve panels until each resolves every likelihood. The sample space must be finite."""
        while True:
            middle, half = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
            nodes = middle[:, None] + half[:, None] * LOBATTO_NODES
            chances = np.moveaxis(self.model.probabilities(nodes), -1, 0)
            # The root probabilities move at the speed sqrt(I) / 2, which gives the width in
            # standard errors. Over three of them, Gauss's rule is exact to rounding.
            arcs = np.linalg.norm(np.diff(np.sqrt(chances)), axis=0).sum(axis=1)
            wide = 2 * np.sqrt(self.n) * arcs > 3
            # At small n the probabilities may oscillate or turn sharply within a standard error.
            errors = lobatto(chances)[2].max(axis=0) * np.diff(self.rough_cdf(edges))
            middles = np.setdiff1d(middle[wide | (errors > 10 * NEGLIGIBLE)], edges)
            if not middles.size:
                return edges
            edges = np.union1d(edges, middles)

    @cached_property
    def modes(self) -> Array:
        """The edges at which the prior is higher than at their neighbours."""
        edges = self.trimmed_edges()
        rises = np.diff(self.law.logpdf(edges))
        moves = np.flatnonzero(np.abs(rises) > 1e-9)  # less may be rounding on a flat stretch
        turns = np.diff(np.sign(rises[moves])) < 0
        return edges[moves[1:][turns]]

    def rough_cdf(self, points: Array) -> Array:
        """Return the prior's cdf as if its density were constant on each panel."""
        return np.interp(points, self.edges, np.cumsum([0, *self._masses]) / self._masses.sum())

    def rough_ppf(self, levels: list[float]) -> Array:
        """Invert `rough_cdf`, for a scale. The exact quantiles would cost a bisection."""
        return np.interp(levels, self.rough_cdf(self.edges), self.edges)

    @cached_property
    def _masses(self) -> Array:
        """The prior probability of each panel, accurate however small it is."""
        nodes, weights = gauss(self.edges)
        return (weights * self.law.pdf(nodes)).reshape(self.edges.size - 1, -1).sum(axis=1)


def _correct_beside(tail: Tail, edges: Array, log_weights: Array) -> None:
    """Correct the log weights of Gauss's rule, in place, on the panels next to a tail."""
    width = tail.start - tail.end
    # A tail is a thousand floats wide. A million widths away, rounding a node does no harm.
    near = np.abs(edges[..., :-1] - tail.end) < 1e6 * abs(width)
    panels = np.column_stack([edges[..., :-1][near], edges[..., 1:][near]])
    rounded = (gauss(panels)[0] - tail.end) / width
    exact = gauss(panels - tail.end)[0] / width
    # Beside a pole, rounding a node changes the density in its fourth digit. The tail's power law
    # gives the density where the node should be.
    change = np.where(rounded >= 1, (tail.decays()[0] - 1) * np.log(exact / rounded), 0)
    change[(rounded >= 0) & (rounded < 1)] = -np.inf  # these are in the tail, which has an atom
    log_weights.reshape(*near.shape, DEGREE)[near] += change
