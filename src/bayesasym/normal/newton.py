"""Newton's method with a line search, which gets near a mode from any start.

The steps of the differences are turned and rescaled at each iteration, so that the curvature
along them is near a multiple of the identity, however the parameters are scaled or correlated.
"""

from typing import NamedTuple

import numpy as np

from bayesasym._validation import EPS, TINY, Array, Integers
from bayesasym.normal.differences import (
    FARTHEST,
    Stencil,
    derivatives,
    scaled_stencil,
    target_curvature,
)
from bayesasym.normal.log_density import LogDensity

MOST_ITERATIONS = 2000  # a narrow curved valley, such as Rosenbrock's, can take hundreds
TOLERANCE = 1e-5  # of the squared distance to the mode, in s.d.: well inside one stencil


class Search(NamedTuple):
    """The last stencil of a search, and whether it stopped because nothing more could be gained."""

    stencil: Stencil
    finished: bool


def newton(
    log_density: LogDensity,
    start: Array,
    steps: Array,
    *,
    iterations: int = MOST_ITERATIONS,
    tolerance: float = TOLERANCE,
    fineness: float = 1.0,
) -> Search:
    """Maximise from `start` within the span of `steps`. A `fineness` below 1 shortens the steps."""
    point, value, stalled = start, log_density(start), 0
    for _ in range(iterations):
        target = target_curvature(value, fineness)
        stencil = scaled_stencil(log_density, point, value, steps, target)
        steps = stencil.steps
        if not steps.any(axis=0).all():  # on an edge of the support, with no room for a step
            return Search(stencil, finished=True)
        gradient, curvature = derivatives(log_density, stencil)
        lost = _lost_to_rounding(steps)
        gradient[lost], curvature[lost], curvature[:, lost] = 0, 0, 0
        curvature[lost, lost] = target

        # Dividing by |eigenvalue| makes the step go uphill even where the function is not concave.
        # The floor lets a level direction's step grow at most 1000 times in one iteration.
        eigenvalues, axes = np.linalg.eigh(curvature)
        sizes = np.maximum(np.abs(eigenvalues), 1e-6 * target)
        slopes = axes.T @ gradient
        squared_distance = slopes @ (slopes / sizes)
        negligible = target / 50  # a smaller eigenvalue may be the error of the differences
        concave = eigenvalues[0] > negligible
        if concave and squared_distance < tolerance:
            return Search(stencil, finished=True)

        # Within a third of a standard deviation of a mode, Newton's step is long enough.
        extend = squared_distance > 0.1 or not concave
        step = steps @ (axes @ (slopes / sizes))
        moved, reached = _line_search(log_density, point, value, step, extend=extend)
        if eigenvalues[0] < -negligible and reached - value < target:
            off_saddle = steps @ axes[:, 0] * (-1 if slopes[0] < 0 else 1)
            moved, reached = _line_search(log_density, moved, reached, off_saddle, extend=True)

        # A gain of the size of rounding is none. But new steps may help, so allow three more tries.
        stalled = stalled + 1 if reached - value <= 1e-11 + 8 * EPS * abs(value) else 0
        if stalled > 3:
            return Search(stencil, finished=True)
        point, value = moved, reached
        if max(np.abs(point).max(), value) > FARTHEST:
            break
        steps = steps @ axes * np.sqrt(target / sizes)
    return Search(scaled_stencil(log_density, point, value, steps, target), finished=False)


def _lost_to_rounding(steps: Array) -> Integers:
    """List the steps so long beside the others that their own rounding is all they measure."""
    scaled = steps / (np.abs(steps).max(axis=1, keepdims=True) + TINY)
    if steps.shape[0] != steps.shape[1] or not np.linalg.slogdet(scaled)[0]:
        return np.zeros(0, int)
    condition = (np.abs(np.linalg.inv(scaled)) @ np.abs(scaled)).max(axis=0)  # Skeel's, by column
    return np.flatnonzero(condition > 1e11)  # which leaves fewer than five digits


def _line_search(
    log_density: LogDensity, point: Array, value: float, step: Array, *, extend: bool
) -> tuple[Array, float]:
    """Shorten the step until it gains; if it gains at once, lengthen it while that pays.

    It only compares values, so it works at corners and edges, where interpolation misleads.
    """
    for attempt in range(60):  # down to 1e-28 of the step
        if (reached := log_density(point + step)) > value:
            extend = extend and attempt == 0
            break
        step = step / 3
    else:
        return point, value
    if (halfway := log_density(point + step / 2)) > reached:
        return point + step / 2, halfway  # the step had crossed the maximum and gone far down again
    while extend and np.abs(step).max() < FARTHEST:
        if not (further := log_density(point + 3 * step)) > reached:
            break
        step, reached = 3 * step, further
    return point + step, reached
