"""Decide whether integrals converge at an end, and sum what lies too near it to reach.

The integrands are sampled at distances that halve, or double towards an infinite end. If one
behaves there like a power of the distance, the power settles both questions. `Tail` does the
same for a density, but from the last floats, long before which a model's moments have failed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesasym._validation import TINY, Array, Mask
from bayesasym.risk.experiment import Experiment

BATCH = 28  # halvings at a time; after these a smooth factor is constant to 8 digits
MOST_BATCHES = 4  # they span 33 decades, in which a power has settled if it ever will
FINE_STEPS = 16  # within the last step before an overflow, they come within 5% of it
LEAST_POINTS = 3  # these give two estimates of the power
LEAST_DECAY = 1e-4  # a power that is this near to divergence cannot be told from it
TOLERANCE = 1e-11  # for each remainder, so that the whole has ten digits


@dataclass(frozen=True)
class Approach:
    """Non-negative integrands, a row for each, at points that close in on an end."""

    end: float
    points: Array
    distances: Array
    values: Array
    failure: float | None = None  # a further point at which the integrands could not be computed

    @cached_property
    def terms(self) -> Array:
        """The integrands with respect to the log of the distance."""
        return self.values * self.distances

    @cached_property
    def decays(self) -> Array:
        """The power of the distance with which the terms fall, over each step."""
        powers = -np.diff(np.log(self.terms)) / np.abs(np.diff(np.log(self.distances)))
        return np.where(np.isfinite(powers), powers, np.inf)

    @cached_property
    def sizes(self) -> Array:
        """A column of rough integrals, against which errors are judged."""
        return self.terms.sum(axis=1, keepdims=True) + TINY

    def diverges(self) -> bool:
        """Say whether some integral is infinite."""
        return bool((self.decays[:, -2:] < LEAST_DECAY).all(axis=1).any())

    def remainder(self) -> Array:
        """Return the integrals from the last point to the end."""
        return self.terms[:, -1] / np.maximum(self.decays[:, -1], LEAST_DECAY)

    def doubts(self) -> Array:
        """Return the relative error of the remainders, if each point were the last."""
        changes = np.abs(np.diff(1 / np.maximum(self.decays, LEAST_DECAY)))
        changes[np.isinf(self.decays[:, 1:]) | (self.decays[:, 1:] < LEAST_DECAY)] = 1
        errors = (self.terms[:, 2:] * changes / self.sizes).max(axis=0)
        return np.concatenate([[np.inf, np.inf], errors])

    def blurred(self) -> Mask:
        """Mark the points so near the end that rounding theta moves an integral's seventh digit."""
        moves = self.terms * np.spacing(np.abs(self.points)) / self.distances
        return (moves / self.sizes).max(axis=0) > 1e-7

    def first(self, count: int | np.intp, failure: float | None = None) -> "Approach":
        """Keep only the first points."""
        kept = self.points[:count], self.distances[:count], self.values[:, :count]
        return Approach(self.end, *kept, failure)

    def computed(self) -> "Approach":
        """Keep the points before the first at which an integrand is not finite."""
        failed = np.flatnonzero(~np.isfinite(self.values).all(axis=0))
        return self.first(failed[0], float(self.points[failed[0]])) if failed.size else self

    def edges_and_remainder(self, experiment: Experiment) -> tuple[Array, Array]:
        """Return edges for a quadrature, no further than is needed, and the integrals beyond."""
        needed = (self.doubts() > TOLERANCE) | _before_a_mode(experiment, self.points, self.end)
        kept = self.first(np.flatnonzero(needed)[-1] + 2)
        return kept.points[::-2], kept.remainder()  # one panel can follow a power over two steps


def approach(
    function: Callable[[Array], Array], experiment: Experiment, end: float, other_end: float
) -> Approach:
    """Sample the integrands towards one end of an interval, until their remainders are sure."""
    points, distances = _geometric_points(experiment, end, other_end)
    batches = []
    for stop in range(BATCH, points.size + BATCH, BATCH):
        batches.append(function(points[stop - BATCH : stop]))
        found = Approach(end, points[:stop], distances[:stop], np.hstack(batches)).computed()
        if found.failure is not None:
            rising = found.points.size >= LEAST_POINTS and found.diverges()
            return _nearer_to_failure(function, found) if rising else found
        if (blurred := found.blurred()).any():
            return found.first(max(int(np.argmax(blurred)), LEAST_POINTS))
        if found.doubts()[-1] < TOLERANCE and not _before_a_mode(experiment, found.points, end)[-1]:
            break
    return found


def _nearer_to_failure(function: Callable[[Array], Array], found: Approach) -> Approach:
    """Divide the step that failed, within which an integrand that was rising may turn and fall."""
    last, distance = found.points[-1], found.distances[-1]
    shares = np.arange(1, FINE_STEPS + 1) / FINE_STEPS
    points = last + shares * (np.array(found.failure) - last)
    distances = distance + np.abs(points - last) * (1 if np.isinf(found.end) else -1)
    return Approach(
        found.end,
        np.append(found.points, points),
        np.append(found.distances, distances),
        np.hstack([found.values, function(points)]),
    ).computed()


def _geometric_points(experiment: Experiment, end: float, other_end: float) -> tuple[Array, Array]:
    """Return points that start on the scale of the prior, and their distances from an origin."""
    low, median, high = experiment.rough_ppf([0.01, 0.5, 0.99])
    powers = 2.0 ** np.arange(MOST_BATCHES * BATCH)
    if np.isinf(end):
        distances = (high - low) / 4 * powers
        origin = max(median, other_end) if end > 0 else min(median, other_end)
        return origin + np.sign(end) * distances, distances
    distances = min(abs(other_end - end) / 4, max(abs(low - end), abs(high - end))) / powers
    # Within 64 floats of the end, a distance has under two digits.
    count = max(np.sum(distances > 64 * np.spacing(abs(end))), LEAST_POINTS)
    points = end + np.sign(other_end - end) * distances[:count]
    return points, np.abs(points - end)


def _before_a_mode(experiment: Experiment, points: Array, end: float) -> Mask:
    """Mark the points beyond which the prior has a peak, which the steps might jump over."""
    modes = experiment.modes[:, None]
    between = (modes > np.minimum(points, end)) & (modes < np.maximum(points, end))
    return between.sum(axis=0) > 0
