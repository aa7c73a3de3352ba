"""Find every peak of a log density, however narrow and however far away.

Far from a narrow peak a density is zero in floating point, but its logarithm still points
the way. So we sample the logarithm at all scales and close in on each local maximum.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayesasym.errors import ApproximationError
from bayesasym.exact.log_sum import LogSum
from bayesasym.inputs import Array, Bounds

FINEST = 1024  # an interval this many floats wide is not divided again
MOST_POINTS = 50_000
_POWERS = np.array([2, 4, 7, 10, 14, 19, 25, 32, 42, 60, 90, 140, 220, 340, 490])
_RUNGS = 2.0 ** np.concatenate([-_POWERS[::-1], [0], _POWERS])


@dataclass(frozen=True)
class Survey:
    """Sorted points, the log density and its rounding error at each, and what bounds them."""

    points: Array
    heights: Array
    noise: Array
    breaks: Array  # where a panel must end
    ends: Array  # the ends of the support, and any poles inside it

    def summits(self) -> NDArray[np.bool_]:
        """Mark the points that are no lower than either neighbour, up to rounding."""
        padded = np.concatenate([[-np.inf], self.heights, [-np.inf]])
        neighbour = np.maximum(padded[:-2], padded[2:])
        return (self.heights + 4 * self.noise >= neighbour) & (self.heights > -np.inf)

    def inside(self) -> NDArray[np.bool_]:
        """Mark the intervals between neighbouring points that do not straddle a pole."""
        return np.diff(np.searchsorted(self.ends, self.points)) == 0


def divisible(left: Array, right: Array) -> NDArray[np.bool_]:
    """Say which intervals hold enough floats to be divided."""
    return right - left > FINEST * np.spacing(np.maximum(np.abs(left), np.abs(right))) + 1e-290


def divide(left: Array, right: Array, anchors: Array, parts: int) -> Array:
    """Cut each interval evenly, or in geometric steps if it is very near an anchor."""
    fractions = np.arange(parts + 1) / parts
    cuts = left[:, None] + (right - left)[:, None] * fractions
    for anchor in anchors[np.isfinite(anchors)]:
        ratio = (right - anchor) / (left - anchor)
        wide = ((ratio > 8) & (ratio < np.inf)) | ((ratio > 0) & (ratio < 1 / 8))
        if wide.any():
            cuts[wide] = anchor + (left[wide, None] - anchor) * ratio[wide, None] ** fractions
    cuts[:, 0], cuts[:, -1] = left, right
    return cuts


def survey(log_density: LogSum, support: Bounds) -> Survey:
    """Sample a log density until no local maximum stands more than 1 above a neighbour."""
    lower, upper = support
    hints, breaks = log_density.landmarks()
    hints = np.append(hints[(hints > lower) & (hints < upper)], [0.0] * (lower < 0 < upper))
    at_hints = log_density(hints)
    ends = np.unique(np.concatenate([support, hints[at_hints == np.inf]]))
    anchors = np.unique(np.append(ends[np.isfinite(ends)], 0.0))

    steps = np.maximum(_RUNGS, FINEST * np.spacing(np.abs(anchors))[:, None])
    points = [(anchors[:, None] + sign * steps).ravel() for sign in (-1, 1)]
    if np.isfinite(upper - lower):
        points.append(lower + (upper - lower) * np.arange(1, 32) / 32)
    if breaks.size:  # the likelihood may be positive only between two corners
        points.append((hints[1:] + hints[:-1]) / 2)
    fresh = np.concatenate(points)
    fresh = fresh[(fresh > lower) & (fresh < upper)]
    usable = np.isfinite(at_hints)
    fresh, heights = (
        np.append(fresh, hints[usable]),
        np.append(log_density(fresh), at_hints[usable]),
    )

    table = np.zeros((3, 0))
    for _ in range(200):
        table = np.hstack([table, _trusted(fresh, heights, log_density.noise(fresh))])
        table = table[:, np.unique(table[0], return_index=True)[1]]
        found = Survey(table[0], table[1], table[2], breaks, ends)
        if not (found.heights > -np.inf).any():
            raise ApproximationError(
                "The likelihood times the prior is zero, undefined or lost in rounding at every "
                "theta tried. Check that the data are possible under the model and the prior."
            )
        steep = np.abs(np.diff(found.heights)) > 1 + 4 * (found.noise[1:] + found.noise[:-1])
        sharp = found.summits() & (np.append(steep, False) | np.append(False, steep))
        left, right = found.points[:-1], found.points[1:]
        chosen = (sharp[:-1] | sharp[1:]) & divisible(left, right) & found.inside()
        if not chosen.any():
            break
        if found.points.size > MOST_POINTS:
            raise ApproximationError(
                "The density has too many peaks to follow. If it is periodic the posterior may be "
                "improper: restrict the parameter space to one period."
            )
        fresh = divide(left[chosen], right[chosen], anchors, 8)[:, 1:-1].ravel()
        heights = log_density(fresh)
    return found


def _trusted(points: Array, heights: Array, noise: Array) -> Array:
    """Drop the values that overflow or cancellation has spoiled; NaN means zero density."""
    finite = np.isfinite(heights)
    ordinary = np.abs(np.log2(np.abs(points))) < 50
    keep = np.where(finite, noise < 0.01 + 1e-9 * np.abs(heights), ordinary)
    return np.array([points, np.where(finite, heights, -np.inf), np.where(finite, noise, 0)])[
        :, keep
    ]
