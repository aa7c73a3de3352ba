"""Newton's method along chosen directions, from a start that is not far from the peak."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesasym._validation import Array

AtRows = Callable[[Array], Array]  # a log density, at each row of an array

# The step of the differences, in s.d. It is so long that it sees the shape of the bulk, and
# passes over a corner.
WIDE = 0.5


class Peak(NamedTuple):
    """A mode within ``start + span(axes)``, and the normal curve that fits there."""

    point: Array
    value: float
    axes: Array  # along which minus the Hessian is the identity
    log_growth: float = 0.0  # of the volume that they span, over that of the axes given
    settled: bool = True


def climb(
    log_density: AtRows,
    start: Array,
    axes: Array,
    iterations: int = 6,
    length: float = WIDE,
    tolerance: float = 0.05,
) -> Peak:
    """Maximise along the columns of `axes`, until a step gains less than `tolerance`.

    Each iteration turns and rescales the axes so that the curvature along them is 1, and takes its
    differences over `length` of them.
    """
    size = axes.shape[1]
    i, j = np.triu_indices(size, 1)
    stencil = length * np.vstack([np.eye(size), np.eye(size)[i] + np.eye(size)[j]])
    point, value, log_growth = start, float(log_density(start[None])[0]), 0.0
    for _ in range(iterations if size and value > -np.inf else 0):
        steps = stencil @ axes.T
        up, down = log_density(point + np.vstack([steps, -steps])).reshape(2, -1)
        second = (2 * value - up - down) / length**2
        if not np.abs(second).max() < 1e3:  # the steps are far too long, or leave the support
            long = ~(np.abs(second[:size]) < 1e2)
            factors = np.where(long | ~long.any(), 0.25, 1)
            axes, log_growth = axes * factors, log_growth + np.log(factors).sum()
            continue
        H = np.diag(second[:size])
        H[i, j] = H[j, i] = (second[size:] - second[i] - second[j]) / 2
        curvatures, turn = np.linalg.eigh(H)
        # The modulus makes the step go uphill, and the floor lets an axis grow only fourfold.
        factors = np.maximum(np.abs(curvatures), 1 / 16) ** -0.5
        axes, log_growth = axes @ turn * factors, log_growth + np.log(factors).sum()
        step = axes @ ((up - down)[:size] / (2 * length) @ turn * factors)
        before = value
        for shares in np.split(0.5 ** np.arange(12), [1]):  # the whole step first, then parts
            heights = log_density(point + shares[:, None] * step)
            if heights.max() > value:
                point, value = point + shares[heights.argmax()] * step, float(heights.max())
                break
        if value - before < tolerance and curvatures[0] > 1 / 3 and curvatures[-1] < 3:
            return Peak(point, value, axes, log_growth)
    return Peak(point, value, axes, log_growth, settled=not size)
