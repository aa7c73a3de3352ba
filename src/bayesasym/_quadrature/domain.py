"""The support of a log density, with the points at which the function is not smooth."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bayesasym._floats import LARGEST
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.precision import TRUSTED, checked, spoiled
from bayesasym._symbolic.rounding import rounding_error
from bayesasym._symbolic.switches import (
    linear_root,
    may_jump,
    singular_points,
    singularities,
    switches,
    zeros,
)
from bayesasym._validation import Array, Bounds, Mask

Integers = NDArray[np.intp]
FINEST = 1024  # an interval this many floats wide is not divided again
ORDINARY = np.log(2000)  # the log distance from an end past which mpmath follows only a tail
MOST_ENDS = 8  # singular points that are examined even where the density around them is negligible
# Powers of 2 for distances from an end: many to see how far floats can be trusted, few to search.
_MANY = np.array([0, 2, 4, 7, 10, 14, 19, 25, 32, 42, 60, 90, 140, 220, 340, 490])
_FEW = np.array([0, 3, 7, 16, 50])


class Domain:
    """Where a log density is to be integrated, and the points that an interval must not straddle.

    Attributes
    ----------
    breaks
        Where the function may jump, have a corner or be singular.
    ends
        The ends of the support, and the singular points that every sample shares.
    anchors
        The points towards which intervals are divided geometrically.
    cancels
        Whether `pieces` has met terms that cancel more and more, as they do towards a 0/0.
    """

    def __init__(self, log_density: LogDensity) -> None:
        self.log_density, self.support = log_density, log_density.support
        support = self.support
        formulas, data = (log_density.summed, log_density.rest), log_density.data
        singular = frozenset().union(*map(singularities, formulas))
        # Solving any other for every observation is costly, and the search closes in on it anyway.
        by_datum = frozenset(
            f for f in singular if len(f.free_symbols) > 1 and linear_root(f) is not None
        )
        each = [singular_points(f, support) for f in singular if len(f.free_symbols) == 1]
        shared = np.concatenate([np.zeros(0), *each])
        corners = zeros(frozenset().union(*map(switches, formulas)), support, data)
        self.singular = _union(shared, zeros(by_datum, support, data).points)
        self.breaks, self.reach = _union(self.singular, corners.points), corners.reach
        self.ends = _union(np.array(support), shared[np.argsort(np.abs(shared))[:MOST_ENDS]])
        self.anchors = _union(self.singular, self.ends[np.isfinite(self.ends)])
        self.cancels = False
        self.continuous = not any(map(may_jump, formulas))

    def pieces(self, guesses: Array | None = None) -> list[Array]:
        """Return a row of points for each stretch between two ends, as far as floats can follow.

        What lies beyond the first and the last point of each row is a tail.
        """
        function, rows = self.log_density, []
        if guesses is None:  # they save a few rounds if theta is a location
            guesses = function.typical()
        for ends in pairwise(self.ends.tolist()):
            points = _graded_points(ends, fine=True)
            bounds = function.rough(points)
            heights, errors = bounds.mean(axis=0), rounding_error(bounds)
            self.cancels |= bool(
                (spoiled(heights, errors, TRUSTED / 100) & (errors < np.inf)).any()
            )
            if (reached := points[_reached(function, points, heights, errors, ends)]).size:
                first, last = reached[[0, -1]]
                points = _union(_graded_points(ends, fine=False), np.append(guesses, [first, last]))
                rows.append(points[(points >= first) & (points <= last)])
        return rows

    def tail_ends(self, pieces: list[Array]) -> tuple[Array, Array]:
        """Return where each tail of the `pieces` starts, and the end that it runs to."""
        starts = np.array([(points[0], points[-1]) for points in pieces]).ravel()
        return starts, self.ends[self.ends.searchsorted(starts) - 1 + np.arange(starts.size) % 2]

    def breaks_inside(self, left: Array, right: Array) -> Integers:
        """Count the breaks strictly inside each interval."""
        return self.breaks.searchsorted(right) - self.breaks.searchsorted(left, "right")

    def smooth(self, left: Array, right: Array) -> Mask:
        """Say which intervals have no break inside."""
        if not self.breaks.size:
            return np.ones(left.size, bool)
        return (self.breaks_inside(left, right) <= 0) & (np.maximum(-left, right) <= self.reach)

    def inner(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Move each end that is a break just inside, so that it gives the one-sided limit."""
        if not self.breaks.size:
            return left, right
        # A break's place is uncertain by a few floats, in theta or in the formula's larger terms.
        width = right - left
        left_step, right_step = (
            np.minimum(4 * np.spacing(size) + 1e-13 * np.minimum(size, width), width / 4)
            * among(end, self.breaks)
            for end, size in ((left, np.abs(left)), (right, np.abs(right)))
        )
        return left + left_step, right - right_step

    def divide(self, left: Array, right: Array, parts: Integers) -> tuple[Array, Array, Integers]:
        """Cut each interval into parts, and return their ends and the interval of each.

        The cuts are at breaks if there are any inside. Otherwise they are even, or geometric if
        one end is far nearer than the other to an anchor or to 0.
        """
        if self.breaks.size:
            first = self.breaks.searchsorted(left, "right")
            inside = self.breaks_inside(left, right)
            parts = np.where(inside > 0, np.minimum(inside + 1, 16), parts)  # most hold no mass
        parent = np.repeat(np.arange(left.size), parts)
        last = np.cumsum(parts) - 1
        position = np.arange(parent.size) - (last - parts + 1)[parent]
        share = position / parts[parent]
        cuts = left[parent] + (right - left)[parent] * share
        anchor, start, ratio = self._distances(left, right)
        if (wide := (ratio > 8) | (ratio < 1 / 8)).any():  # even cuts would need another round
            cuts = np.where(
                wide[parent], anchor[parent] + start[parent] * ratio[parent] ** share, cuts
            )
        if self.breaks.size:
            chosen = first[parent] + position * (inside[parent] + 1) // parts[parent] - 1
            cuts = np.where(inside[parent] > 0, self.breaks.take(chosen, mode="clip"), cuts)
        cuts[last - parts + 1] = left
        ends = np.append(cuts[1:], 0.0)
        ends[last] = right
        return cuts, ends, parent

    def _distances(self, left: Array, right: Array) -> tuple[Array, Array, Array]:
        """Return the nearest anchor, the left end's offset from it, and the right's over that."""
        anchor = np.zeros(left.size)
        start, stop = left, right
        usable = left * np.sign(right) > 0
        if self.anchors.size:
            above = self.anchors.searchsorted((left + right) / 2)
            gap = np.where(usable, np.minimum(np.abs(left), np.abs(right)), np.inf)
            for point in self.anchors.take([above - 1, above], mode="clip"):
                distance = np.maximum(left - point, point - right)
                nearer = (distance >= 0) & (distance < gap)
                anchor, gap = np.where(nearer, point, anchor), np.where(nearer, distance, gap)
            usable, least = gap < np.inf, finest(anchor) / 2
            start = np.where(left == anchor, least, left - anchor)
            stop = np.where(right == anchor, -least, right - anchor)
        return anchor, start, np.where(usable, stop / start, 1.0)


def finest(points: Array) -> Array:
    """Return the width of the narrowest interval that is divided at each point."""
    return FINEST * np.spacing(np.abs(points)) + 1 / LARGEST


def divisible(left: Array, right: Array) -> Mask:
    """Say which intervals hold enough floats to be divided."""
    return right - left > finest(np.maximum(-left, right))


def among(points: Array, members: Array) -> Mask:
    """Say which points are in a sorted array. It is `np.isin` without its overhead."""
    if not members.size:
        return np.zeros(points.shape, bool)
    return members.take(members.searchsorted(points), mode="clip") == points


def _reached(
    function: LogDensity, points: Array, heights: Array, errors: Array, ends: Bounds
) -> Mask:
    """Mark the runs of points between two ends that hold mass, as far as floats can follow them.

    Where the mass runs on beyond that, at an ordinary distance, mpmath takes over.
    """
    trusted = ~spoiled(heights, errors, TRUSTED)
    origins = [end for end in ends if np.isfinite(end)] or [0.0]
    log_distances = np.log(np.abs(points[:, None] - origins).min(axis=1) + (points == 0))
    untried = ~trusted & (np.abs(log_distances) < ORDINARY)
    while True:
        levels = np.where(trusted, np.fmax(heights + log_distances, -np.inf), -np.inf)
        high = levels >= levels.max() - 30  # exp(-30) of the mass may be left to a tail
        if not (beside := ndimage.binary_dilation(high) & untried).any():
            runs = np.cumsum(~trusted)
            return trusted & np.isin(runs, runs[high & trusted])
        heights[beside], errors, _ = checked(function, points[beside], TRUSTED)
        trusted[beside], untried[beside] = ~spoiled(heights[beside], errors, TRUSTED), False


def _union(first: Array, second: Array) -> Array:
    return np.union1d(first, second) if first.size + second.size else first


@lru_cache(maxsize=256)
def _graded_points(ends: Bounds, fine: bool) -> Array:
    """Return points between two ends, at distances of every size from each."""
    lower, upper = ends
    powers = _MANY if fine else _FEW
    outwards, width = 2.0**powers, upper - lower
    outwards = outwards[outwards < width / 16]
    points = [np.zeros(1), outwards, -outwards]
    if np.isfinite(width):
        points.append(np.linspace(lower, upper, 9))
    steps = np.concatenate([outwards, min(width / 8, 1) * 2.0**-powers, [0]])
    for end, side in ((lower, 1), (upper, -1)):
        if np.isfinite(end):
            points.append(end + side * np.maximum(steps, finest(np.array(end))))
    found = np.unique(np.concatenate(points))
    return found[(found > lower) & (found < upper)]
