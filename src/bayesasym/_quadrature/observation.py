"""Expectations over one observation, for many values of theta at once."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from bayesasym._quadrature.domain import Integers
from bayesasym._quadrature.gauss import Intervals, integrate_many
from bayesasym._quadrature.lattice import Lattice
from bayesasym._quadrature.rays import (
    Ray,
    derivatives,
    derivatives_along,
    listed,
    origins,
    pieces,
    ray_lengths,
    y,
)
from bayesasym._symbolic.expressions import evaluate, numeric, theta, x
from bayesasym._symbolic.rounding import bracket, rounding_error
from bayesasym._symbolic.switches import singularities, zeros
from bayesasym._validation import TINY, Array

# The products whose means are taken, as powers of the log density's first three derivatives.
POWERS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [2, 0, 0], [1, 1, 0], [0, 2, 0], [3, 0, 0]]
)
SQUARED_FIRST, SQUARED_SECOND = 4, 6  # rows of POWERS
TOLERANCE = 1e-11  # for each panel, so that the whole has ten digits
ACCURACY = 1e-6  # moments that are less sure than this are of no use
UNDERESTIMATE = 1e3  # the factor by which a quadrature may understate its own error
MOST_PANELS = 40  # the first panels fit the peaks, so a ray that needs more is following noise
MOST_CUTS = 1000  # a peak takes about a hundred, but rounding error makes peaks without end
RADIUS = 0.2  # about a 0/0; the parameter of a shape has no units, and its law changes slowly
MOST_LIMITS = 16  # singular points that are tried, of a periodic formula's endless list
DEPTH = 300  # a moment that still grows where the log density is this low is taken to be infinite
# The first values of y are few, since the log density points to a peak from far away.
_STEPS = 2.0 ** np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 30, 40])
_GRID = np.concatenate([-_STEPS[::-1], [0], _STEPS])
_FINE_GRID = np.union1d(_GRID, np.arange(-256, 257) / 8)  # an eighth apart, over 28 decades of x


def score_moments(
    log_density: sp.Expr, sample_space: sp.Set, points: Array, reach: float = np.inf
) -> Array:
    """Return the means of the products in `POWERS`, the means of their moduli, and the errors.

    Each of the three has a row for each product, and a column for each theta. A ray is followed
    as far as |y| = `reach`.
    """
    found = _integrate(log_density, sample_space, points, reach)
    singular = frozenset(f for f in singularities(derivatives(log_density)[0]) if not f.has(x))
    # Near a 0/0 the derivatives are lost in rounding, though their moments are smooth.
    for centre in zeros(singular, (-np.inf, np.inf)).points[:MOST_LIMITS].tolist():
        near = np.abs(points - centre) < RADIUS / 20
        if near.any() and (series := _across(log_density, sample_space, centre)) is not None:
            found[..., near] = chebyshev.chebval((points[near] - centre) / RADIUS, series)
    return found


@lru_cache(maxsize=64)
def _across(log_density: sp.Expr, sample_space: sp.Set, centre: float) -> Array | None:
    """Return a Chebyshev series for the moments about a point, unless they are singular there."""
    nodes = chebyshev.chebpts1(24)  # an even number, so that none is at the centre
    found = _integrate(log_density, sample_space, centre + RADIUS * nodes, np.inf)
    series = np.linalg.solve(chebyshev.chebvander(nodes, 23), found.reshape(-1, 24).T)
    series = series.reshape(24, *found.shape[:2])
    series[1:, 1:] = 0  # the moduli and the errors need only their average size
    smooth = np.abs(series[-2:, 0]) < ACCURACY / 100 * natural_sizes(found[1]).min(axis=1)
    return np.asarray(series, float) if smooth.all() else None


def _integrate(log_density: sp.Expr, sample_space: sp.Set, points: Array, reach: float) -> Array:
    def search(points: Array, grid: Array) -> Array:
        grid = grid[np.abs(grid) <= reach]
        parts = [_over_piece(log_density, piece, points, grid) for piece in pieces(sample_space)]
        return np.sum(parts, axis=0)

    found = search(points, _GRID)
    # One narrow peak can hide behind another, as in a mixture. Then some of the mass is missing.
    total, error = found[[0, 2], 0]
    if (short := (total > 0) & (1 - total > ACCURACY + UNDERESTIMATE * error)).any():
        found[..., short] = search(points[short], _FINE_GRID)
    return found


def natural_sizes(sizes: Array) -> Array:
    """Add the matching power of the information, since a product may be all rounding error."""
    return sizes + sizes[SQUARED_FIRST] ** (POWERS @ [1, 2, 3] / 2)[:, None]


def _products(weights: Array, first: Array, second: Array, third: Array) -> Array:
    """Return the weighted products. A point that overflows is dropped, and the total shows it."""
    usable = (weights > 0) & np.isfinite(weights + first + second + third)
    weights, first, second, third = (
        np.where(usable, a, 0) for a in (weights, first, second, third)
    )
    by_first, by_second = weights * first, weights * second
    by_square = by_first * first
    linear = [weights, by_first, by_second, weights * third]
    return np.array([*linear, by_square, by_first * second, by_second * second, by_square * first])


def _sum(log_density: sp.Expr, points: Array, values: Array, shares: Array) -> Array:
    height, *slopes = numeric(derivatives(log_density), theta, x)(points[:, None], values)
    terms = _products(shares * np.exp(height + 0 * points[:, None] + 0 * values), *slopes)
    return np.array([terms.sum(axis=-1), np.abs(terms).sum(axis=-1), np.zeros(terms.shape[:2])])


def _over_piece(log_density: sp.Expr, piece: sp.Set, points: Array, grid: Array) -> Array:
    if (members := listed(piece)) is not None:
        return _sum(log_density, points, members, np.ones(1))
    starts = origins(log_density, piece)
    total = np.zeros((3, len(POWERS), points.size))
    lattice = None if isinstance(piece, sp.Interval) else Lattice(piece, starts, points)
    if lattice:
        total += _sum(log_density, points, *lattice.near_origins())
    least = np.log(lattice.nearest_integrated) if lattice else grid[0]
    for ray, lengths in ray_lengths(starts, piece, points).items():
        if (lengths > 0).any():
            logs = np.clip(grid, least, np.fmax(np.log(lengths), least)[:, None])
            count = 1 if not lattice and _same_for_all(log_density, ray, lengths) else points.size
            total += _along_ray(log_density, ray, points[:count], logs[:count], lattice)
    return total


def _same_for_all(log_density: sp.Expr, ray: Ray, lengths: Array) -> bool:
    """A shortcut: in a location family theta cancels, and one integral serves for every theta."""
    formulas = sp.Tuple(*derivatives_along(log_density, ray))
    return not formulas.has(theta) and bool((lengths == lengths[0]).all())


def _along_ray(
    log_density: sp.Expr, ray: Ray, points: Array, grid: Array, lattice: Lattice | None
) -> Array:
    formulas = derivatives_along(log_density, ray)
    origin = evaluate(ray.origin, theta, points)
    # Underflow would cut a divergent integral short. The squared curvature is the first to diverge.
    remote = np.zeros(points.size)

    def log_weight(logs: Array, owner: Integers) -> Array:
        bounds = bracket(formulas[0] + y, {theta: points[owner], y: logs})
        # Far out a log density may be all rounding error, as in a difference of log gammas.
        # Keep a weight that has two digits, or whose logarithm has six.
        height = bounds.mean(axis=0)
        return np.where(rounding_error(bounds) < 1e-2 - ACCURACY * height, height, -np.inf)

    def integrands(logs: Array, owner: Integers) -> Array:
        heights = log_weight(logs, owner[:, None])
        weights = np.exp(heights)
        if lattice:
            values = origin[owner, None] + ray.direction * np.exp(logs)
            weights *= lattice.share_of_integral(values, owner) / lattice.step
        products = _products(weights, *numeric(formulas[1:], theta, y)(points[owner, None], logs))
        panel, node = np.nonzero((heights < -DEPTH) & (weights > 0))
        np.maximum.at(remote, owner[panel], np.abs(products[SQUARED_SECOND, panel, node]))
        return products

    def tolerance(sizes: Array) -> Array:
        # A ray that holds little of the mass needs few digits of its own.
        return TOLERANCE * natural_sizes(sizes) / np.clip(sizes[0], ACCURACY, 1) + TINY

    panels = _first_panels(log_weight, grid)
    found = integrate_many(
        integrands, panels, owners=points.size, tolerance=tolerance, most_panels=MOST_PANELS
    )
    found.errors[SQUARED_SECOND] += remote
    return np.array(found[:3])


def _first_panels(log_weight: Callable[[Array, Integers], Array], grid: Array) -> Intervals:
    """Close in on each peak in y. Return the panels that hold any mass.

    However narrow a peak is, the log density points to it from far away.
    """
    distinct = np.diff(grid, prepend=-np.inf) > 0
    logs, owner = grid[distinct], np.nonzero(distinct)[0]
    heights = log_weight(logs, owner)
    while True:
        joined = np.diff(owner) == 0
        rise = np.where(joined, np.nan_to_num(np.diff(heights)), 0)
        before, after = np.append(0, rise), -np.append(rise, 0)
        fall = np.maximum(before, after)
        # The last point of a ray may be level with its one neighbour, and a peak lie between them.
        last = np.append(~joined, True)
        fall[last] = np.maximum(fall, np.roll(fall, 1))[last]
        # One panel can follow a fall of 8 from a peak, which is 4 s.d. of a normal curve.
        sharp = (np.minimum(before, after) >= 0) & (fall > 8)
        width = np.diff(logs)
        wide = width > 1e-12 * np.maximum(np.abs(logs[1:]), 1)  # or else it is a jump
        few = np.bincount(owner)[owner[1:]] < grid.shape[1] + MOST_CUTS
        chosen = np.flatnonzero((sharp[:-1] | sharp[1:]) & joined & wide & few)
        if not chosen.size:
            break
        cuts = (logs[chosen, None] + width[chosen, None] * [1 / 3, 2 / 3]).ravel()
        after_left = np.repeat(chosen + 1, 2)
        heights = np.insert(heights, after_left, log_weight(cuts, owner[after_left]))
        logs = np.insert(logs, after_left, cuts)
        owner = np.insert(owner, after_left, owner[after_left])
    live = joined & (np.maximum(heights[1:], heights[:-1]) > -DEPTH)
    return Intervals(logs[:-1][live], logs[1:][live], owner[1:][live])
