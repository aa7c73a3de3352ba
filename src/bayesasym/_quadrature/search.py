"""Find where a density has its mass, by branch and bound.

The support is cut into cells. Interval arithmetic on the formula bounds the log density, its
slope and its curvature over each. A cell is set aside only if the bounds show that its mass is
negligible, and is accepted only if they show that no narrow peak can hide in it. Every other cell
is divided.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bayesasym._quadrature.domain import Domain, among, divisible
from bayesasym._quadrature.precision import TRUSTED, checked, spoiled
from bayesasym._validation import EPS, Array, Mask
from bayesasym.errors import ApproximationError

# If curvature varies by less than this over the squared width, the log density is within 2 of
# a parabola, and a bump too narrow for the quadrature's nodes holds under 1e-5 of the cell's mass.
MILD = 32.0
BROKEN = np.inf  # the roughness of a cell with a break inside it or a singular end
UNKNOWN = 1e300  # the roughness of a cell whose curvature has no bound
SHARP = 5.0  # a peak that may rise more than this above its cell's ends has not yet been located
MOST_CELLS = 60_000  # a second or two of work
MOST_AT_ONCE = 1000  # cells divided in one round, so that the highest are settled first
PATIENCE = 4000  # cells that may be spent on bounds before smooth values are believed instead
DEPTH = 750  # a density this far below the top is 0 in floats, and not worth mpmath's time
RUN = 7  # neighbouring cells whose values must all be smooth


class Cells(NamedTuple):
    """Intervals in order, and what is known of the log density on each."""

    left: Array
    right: Array
    at_left: Array
    at_right: Array
    left_error: Array  # of those two values
    right_error: Array
    cancels: Array  # 1 if terms cancel so far that bounds are of no use
    lower: Array  # bounds over the whole cell
    upper: Array
    roughness: Array  # the spread of the curvature times the squared width, or 0 if of one sign
    concave: Array  # 1 if so
    monotone: Array  # 1 if so

    def select(self, chosen: Mask) -> "Cells":
        """Keep some cells."""
        return Cells(*np.array(self)[:, chosen])

    def log_masses(self) -> tuple[Array, Array]:
        """Return lower and upper bounds on the log of each cell's integral."""
        log_width = np.log(self.right - self.left)
        return self.lower + log_width, self.upper + log_width

    def highest(self) -> Array:
        """Return the higher of the values at the two ends."""
        return np.maximum(self.at_left, self.at_right)

    def excess(self) -> Array:
        """Return how far the log density may rise above its value at both ends."""
        return self.upper - self.highest()


def first_cells(domain: Domain, pieces: list[Array]) -> Cells:
    """Return the cells between the points of each piece."""
    left = np.concatenate([np.zeros(0), *(points[:-1] for points in pieces)])
    right = np.concatenate([np.zeros(0), *(points[1:] for points in pieces)])
    if not left.size:
        raise _nowhere()
    return _bound(domain, left, right, _first_bins(domain), np.ones(left.size, bool))


def refine(domain: Domain, cells: Cells, priority: Callable[[Cells], Array]) -> Cells:
    """Divide each cell whose `priority` is above minus infinity, until none is or we give up."""
    terms = domain.log_density.terms
    # Where values are costly it pays to take more rounds, with fewer points in each.
    bins, most_parts = _first_bins(domain), 32 if not terms else 16 if terms < 2000 else 6
    for rounds in count():
        hopeless = (cells.cancels > 0) | (cells.left.size > PATIENCE + 4 * domain.breaks.size)
        if hopeless.any():
            cells = _believe_values(domain, cells, hopeless & (priority(cells) > -np.inf))
        rank = priority(cells)
        broken = domain.breaks_inside(cells.left, cells.right) > 0
        chosen = (rank > -np.inf) & (divisible(cells.left, cells.right) | broken)
        if not chosen.any() or cells.left.size > MOST_CELLS + 4 * domain.breaks.size:
            break
        if chosen.sum() > MOST_AT_ONCE:
            # A high bound may be only a loose one, so high values count too.
            chosen = _highest(rank, chosen) | _highest(cells.highest(), chosen)
        old = cells.select(chosen)
        fall = old.upper - np.minimum(old.at_left, old.at_right)
        # Roughness falls faster than the squared width, and a peak's fall as fast.
        needed = np.where(old.roughness > MILD, (old.roughness / MILD) ** 0.4, np.sqrt(fall / 4))
        least = 4 if old.left.size < 4 else 2  # a round costs as much as a dozen cells
        parts = np.maximum(np.fmin(needed + 1, most_parts), least).astype(np.intp)
        left, right, parent = domain.divide(old.left, old.right, parts)
        # Finer bins cannot help a cell that holds a break, or whose terms cancel.
        if rounds and ((old.roughness < BROKEN) & (old.cancels == 0)).any():
            bins = min(2 * bins, max(terms, bins))
        wanted = old.highest() >= cells.highest().max() - DEPTH
        kept = left < right
        fresh = _bound(domain, left[kept], right[kept], bins, wanted[parent[kept]])
        table = np.concatenate([np.array(cells)[:, ~chosen], fresh], axis=1)
        cells = Cells(*table[:, np.argsort(table[0])])
    if not (cells.highest() > -np.inf).any():
        raise _nowhere()
    return cells


def _nowhere() -> ApproximationError:
    return ApproximationError(
        "The likelihood times the prior is zero, undefined or lost in rounding at every "
        "theta. Check that the data are possible under the model and the prior."
    )


def _highest(scores: Array, eligible: Mask) -> Mask:
    """Mark the eligible cells with the highest scores: half as many as one round may divide."""
    candidates, marked = np.flatnonzero(eligible), np.zeros(eligible.size, bool)
    marked[candidates[np.argsort(scores[candidates])[-MOST_AT_ONCE // 2 :]]] = True
    return marked


def _first_bins(domain: Domain) -> int:
    """Return a number of bins at which bounds cost less than values, however many the data."""
    return max(16, int(domain.log_density.terms**0.5))


def _bound(domain: Domain, left: Array, right: Array, bins: int, wanted: Mask) -> Cells:
    """Evaluate at the ends of each cell, and bound the log density in three ways between them.

    Where floats fail, the density counts as zero unless the cell is `wanted`.
    """
    start, stop = domain.inner(left, right)
    value, slope, curvature = domain.log_density.enclose(start, stop, bins)
    (at_left, at_right), errors, failed = _at_ends(domain, start, stop, wanted)
    width, smooth = stop - start, domain.smooth(left, right)
    highest, lowest = np.maximum(at_left, at_right), np.minimum(at_left, at_right)
    # NaN marks a bound that does not hold, which fmin and fmax then pass over.
    usable = np.where(lowest > -np.inf, 1.001, np.nan)  # the margin covers rounding
    run = width * (usable if domain.continuous else np.where(smooth, usable, np.nan))
    squared = np.where(smooth, usable * width * width, np.nan)

    # No steeper than the slope allows, from either end.
    rise, drop = np.maximum(slope.upper, 0) * run, np.maximum(-slope.lower, 0) * run
    by_slope = np.fmin(at_left + rise, at_right + drop)
    monotone = np.minimum(rise, drop) == 0
    # No higher than the most curved parabola through both ends.
    arch, sag = np.maximum(-curvature.lower, 0) * squared, np.maximum(curvature.upper, 0) * squared
    overshoot = np.maximum(arch / 2 - (highest - lowest), 0)
    by_curvature = highest + overshoot * (overshoot / (2 * arch + 1e-300))

    upper = np.fmin(np.fmin(by_slope, by_curvature), value.upper)
    # With no bound at all, a cell is taken to be outside the support if both of its ends are.
    upper = np.where(np.isnan(upper), np.where(highest > -np.inf, np.inf, -np.inf), upper)
    upper[~wanted & (errors.min(axis=0) == np.inf)] = -np.inf
    lower = np.fmax(np.fmax(lowest - np.where(monotone, 0, sag / 8), value.lower), -np.inf)

    spread = np.fmin((curvature.upper - curvature.lower) * squared, UNKNOWN)
    roughness = np.where(np.minimum(arch, sag) == 0, 0, spread)
    if domain.breaks.size:
        singular = among(left, domain.singular) | among(right, domain.singular)
        roughness[~smooth | singular] = BROKEN
    upper, lower = np.maximum(upper, highest), np.minimum(lower, lowest)
    # Bounds are computed in floats, and are loose in the proportion that rounding is magnified.
    concave, cancels = sag == 0, failed.any(axis=0) & wanted & (highest > -np.inf)
    lower[cancels], upper[cancels] = -np.inf, np.inf
    concave[cancels], monotone[cancels] = False, False
    roughness[cancels] = np.maximum(roughness[cancels], UNKNOWN)
    cancels |= (upper == np.inf) & ~wanted
    if domain.cancels:
        cancels |= errors.min(axis=0) > 30 * EPS * (np.abs(highest) + domain.log_density.size)
    return Cells(
        left,
        right,
        at_left,
        at_right,
        errors[0],
        errors[1],
        cancels,
        lower,
        upper,
        roughness,
        concave,
        monotone,
    )


def _at_ends(domain: Domain, left: Array, right: Array, wanted: Mask) -> Array:
    """Return the values, errors and failures of floats, each for the left ends and the right."""
    points, index = np.unique([left, right], return_inverse=True)
    needed = np.isin(points, [left[wanted], right[wanted]])
    heights, errors, failed = checked(domain.log_density, points, TRUSTED, needed)
    lost = spoiled(heights, errors, TRUSTED)
    heights[lost | ~(heights < np.inf)], errors[lost] = -np.inf, np.inf
    return np.array([heights, errors, failed])[:, index.reshape(2, -1)]


def _believe_values(domain: Domain, cells: Cells, unsettled: Mask) -> Cells:
    """Accept each long run of unsettled cells whose values lie on a smooth curve.

    When large terms cancel, bounds stay loose on every cell, however narrow. A hidden peak is
    different: it leaves one cell unsettled among settled ones.
    """
    tried = np.flatnonzero(unsettled & (cells.roughness < BROKEN))
    # The points are irregular, so that a periodic function cannot pass for a straight line.
    share = np.random.default_rng(0).uniform(0.3, 0.7, tried.size)
    points = cells.left[tried] + share * (cells.right - cells.left)[tried]
    chord = cells.at_left[tried] + share * (cells.at_right - cells.at_left)[tried]
    wanted = cells.highest()[tried] >= cells.highest().max() - DEPTH
    values = checked(domain.log_density, points, TRUSTED, wanted).values
    # Far below the top, where there is no bound at all, it is enough that the values do not turn.
    deep = ~wanted & (cells.upper[tried] == np.inf)
    gaps = np.where(deep, np.fmax(values - cells.highest()[tried], 0) + 1, np.abs(values - chord))
    margin = np.full(cells.left.size, np.inf)
    margin[tried] = np.fmin(4 * gaps, np.inf)
    margin = ndimage.grey_closing(margin, RUN)  # infinite except in a run of that length

    highest = cells.highest()
    smooth = margin < 0.1  # which is above any rounding that is trusted
    believed = smooth | (margin < (highest.max() - highest) / 20)  # or too low to matter
    return cells._replace(
        lower=np.where(believed, np.minimum(cells.at_left, cells.at_right) - margin, cells.lower),
        upper=np.where(believed, np.minimum(highest + margin, cells.upper), cells.upper),
        roughness=np.where(smooth, 0, cells.roughness),
    )
