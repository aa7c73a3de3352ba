"""Panels: intervals with the log density at the Chebyshev points of each."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from bayesasym._quadrature.domain import Domain, Integers
from bayesasym._quadrature.precision import TRUSTED, checked, spoiled
from bayesasym._validation import EPS, Array, Mask
from bayesasym.errors import ApproximationError

DEGREE = 24  # enough for 13 digits of a normal curve over two standard deviations
NODES = chebyshev.chebpts2(DEGREE + 1)
TO_VALUES = chebyshev.chebvander(NODES, DEGREE).T
TO_COEFFICIENTS = np.linalg.inv(TO_VALUES)
INTEGRATE = chebyshev.chebint(np.eye(DEGREE + 1), lbnd=-1).T
INTEGRALS = INTEGRATE.sum(axis=1)
WEIGHTS = TO_COEFFICIENTS @ INTEGRALS
FALL = 6.0  # the fall in the log density that one panel's polynomial follows to full accuracy
FEW_TERMS = 24  # with fewer terms than this, a new value costs less than interpolating old ones
PRECISE = 1e-11  # the rounding that is left in a panel for which mpmath is called


class Panels(NamedTuple):
    """Intervals in order, the rounding error on each, and a row of log densities for each."""

    left: Array
    right: Array
    noise: Array
    heights: Array
    cancels: Mask  # whether the rounding is far more than the size of the values explains

    def select(self, chosen: Mask) -> "Panels":
        """Keep some panels."""
        return Panels._make(column[chosen] for column in self)

    def joined(self, other: "Panels") -> "Panels":
        """Return both sets of panels, in order."""
        order = np.argsort(np.concatenate([self.left, other.left]))
        return Panels(*(np.concatenate(pair)[order] for pair in zip(self, other, strict=True)))


def evaluate(domain: Domain, left: Array, right: Array, precise: bool = False) -> Panels:
    """Evaluate the log density on new panels, with mpmath where floats fall short."""
    function, nodes = domain.log_density, _nodes(left, right)
    nodes[:, 0], nodes[:, -1] = domain.inner(left, right)
    heights = function(nodes)
    noise = function.noise(nodes[np.arange(left.size), heights.argmax(axis=1)])
    top = heights.max(axis=1)
    if (again := precise | spoiled(top, noise, TRUSTED) | ~np.isfinite(top)).any():
        heights[again], errors, _ = checked(function, nodes[again], PRECISE if precise else TRUSTED)
        weights = np.exp(heights[again] - heights[again].max(axis=1, keepdims=True))
        noise[again] = np.fmax.reduce(errors * weights, axis=1, initial=0)
    if not (heights < np.inf).all():
        raise ApproximationError(
            f"The log density is not a number at theta = {nodes[~(heights < np.inf)][0]:g}, "
            "where the posterior may have mass. Check the parameter space, and look for a "
            "step that overflows."
        )
    cancels = spoiled(heights.max(axis=1), noise, PRECISE) & (not precise)
    # Rounding moves the nodes of a narrow panel. If that matters, interpolate where they are.
    actual = (nodes - left[:, None]) * (2 / (right - left))[:, None] - 1
    fall = np.ptp(heights, axis=1)
    error = np.abs(actual - NODES).max(axis=1) * fall
    tolerable = error <= 4 * noise + 1e-12  # it then counts as noise, and mostly averages out
    moved = ~tolerable & (fall < 1e4)  # a steeper panel will be divided anyway
    if moved.any():
        moved[moved] = (np.diff(nodes[moved]) > 0).all(axis=1)
        top, basis = heights[moved, :1], chebyshev.chebvander(actual[moved], DEGREE)
        coefficients = np.linalg.solve(basis, (heights[moved] - top)[..., None])[..., 0]
        heights[moved] = coefficients @ TO_VALUES + top
    noise += np.where(tolerable, error / 16, 0)
    return Panels(left, right, noise, heights, cancels)


def mend(domain: Domain, left: Array, right: Array) -> Panels:
    """Evaluate panels again with mpmath, and as seldom as possible.

    Many small panels crowd round a 0/0, where one polynomial follows the function across them all.
    """
    if left.size == 1:
        return evaluate(domain, left, right, precise=True)
    if not (gaps := np.flatnonzero(left[1:] != right[:-1]) + 1).size:
        whole = evaluate(domain, left[:1], right[-1:], precise=True)
        series = (whole.heights - whole.heights.max()) @ TO_COEFFICIENTS
        if truncation_error(series) < PRECISE + 4 * whole.noise:
            return _interpolate(whole, series, left, right, np.zeros(left.size, np.intp))
    cuts = gaps if gaps.size else [left.size // 2]
    return reduce(
        Panels.joined, map(partial(mend, domain), np.split(left, cuts), np.split(right, cuts))
    )


def subdivide(domain: Domain, panels: Panels, tolerance: Array) -> Panels:
    """Divide panels. Where a polynomial already follows the log density, it gives the new values.

    So a large sample's density, which is costly but nearly a parabola in logs, is evaluated at
    only a few dozen points.
    """
    top = panels.heights.max(axis=1)
    coefficients = (panels.heights - top[:, None]) @ TO_COEFFICIENTS
    fall = top - panels.heights.min(axis=1)
    error = truncation_error(coefficients) + EPS * fall
    costly = domain.log_density.terms > FEW_TERMS
    known = costly & (error < tolerance + 4 * panels.noise)
    # Interpolated values cost little, so many parts can be taken in one round.
    parts = np.fmin(fall / FALL + 2.5, np.where(known, 128, 3 if costly else 8)).astype(np.intp)
    left, right, parent = domain.divide(panels.left, panels.right, parts)
    derived = known[parent]
    if not derived.any():
        return evaluate(domain, left, right)

    panels = panels._replace(noise=np.maximum(panels.noise, error / 4))
    found = _interpolate(panels, coefficients, left[derived], right[derived], parent[derived])
    return (
        found if derived.all() else found.joined(evaluate(domain, left[~derived], right[~derived]))
    )


def _interpolate(panels: Panels, series: Array, left: Array, right: Array, of: Integers) -> Panels:
    """Return parts `of` some panels, given the series of each one's heights less their greatest."""
    offsets = _nodes(left - panels.left[of], right - panels.left[of])
    positions = offsets * (2 / (panels.right - panels.left))[of, None] - 1
    heights = np.asarray(chebyshev.chebval(positions.T, series[of].T, tensor=False), float).T
    heights += panels.heights.max(axis=1)[of, None]
    return Panels(left, right, panels.noise[of], heights, panels.cancels[of])


def truncation_error(coefficients: Array) -> Array:
    """Return the largest of the last three coefficients; symmetry can make any one of them zero."""
    return np.abs(coefficients[:, -3:]).max(axis=1)


def _nodes(left: Array, right: Array) -> Array:
    return left[:, None] + (right - left)[:, None] / 2 * (NODES + 1)
