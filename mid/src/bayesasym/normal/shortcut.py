"""A shortcut for smooth log densities: quasi-Newton steps, and then a single Hessian.

A Hessian costs d^2 evaluations and everything else here costs a multiple of d. The result stands
only if fresh differences at the mode bear it out. If not, Newton's method starts afresh.

Directions are the rows of `axes`, with ``axes.T @ axes`` the current estimate of the covariance.
So every step and every derivative along them is in standard deviations.
"""

import math

import numpy as np
from scipy.linalg import lapack

from bayesasym._validation import EPS, Array
from bayesasym.normal.bfgs import bfgs_update
from bayesasym.normal.differences import Peak, Surface, standard_bend

TOLERANCE = 1e-5  # in standard deviations: a tenth of the error that `laplace` allows itself
RATIO = 1.87  # of two step lengths: not 2, at which coarsely rounded values often agree exactly


def quick_peak(surface: Surface, start: Array, height: float, scales: Array) -> Peak | None:
    """Return the peak above `start`, or None if anything on the way is awkward."""
    found = _quasi_newton(surface, start, height, scales)
    if found is None:
        return None
    point, height, axes = found
    # Long enough that rounding is 1e-7 of a second difference, and otherwise so short that a
    # fourth derivative of 10 stays within the tolerance.
    usual = min(max(math.sqrt(1e7 * EPS * abs(height)), 3e-3), 0.3)
    # A Hessian that fails the check still gives better axes. Shorter steps then suit a sharply
    # bent peak, and longer ones a function whose terms cancel and so carry more rounding.
    for length in (usual, usual / 4, 4 * usual):
        steps = length * axes.T
        rises = surface.both_ways(point, steps) - height
        gradient, curvature = surface.derivatives(point, height, steps, rises)
        values, vectors, failed = lapack.dsyevd(curvature)
        if failed or not (values[0] > 0 and math.isfinite(gradient @ gradient)):
            return None
        whiten = vectors / np.sqrt(values)
        root = steps @ whiten
        point = point + root @ (gradient @ whiten)
        height, axes = surface(point), root.T
        if peak := _checked(surface, point, height, root, length):
            return peak
    return None


def _checked(
    surface: Surface, point: Array, height: float, root: Array, length: float
) -> Peak | None:
    """Return the peak if, along each column of `root`, the slope is 0 and the curvature is 1.

    Both are measured at two step lengths and extrapolated to length zero.
    """
    near = _differences(surface, point, height, root, length)
    far = _differences(surface, point, height, root, RATIO * length)
    slopes, curvatures = [], []
    for (slope, curvature), (far_slope, far_curvature) in zip(near, far, strict=True):
        slope_bias = (far_slope - slope) / (RATIO**2 - 1)
        curvature_bias = (far_curvature - curvature) / (RATIO**2 - 1)
        slopes.append(slope - slope_bias)
        curvatures.append(curvature - curvature_bias)
        errors = abs(slopes[-1]), abs(curvatures[-1] - 1), abs(slope_bias), abs(curvature_bias)
        if not sum(errors) < 2 * TOLERANCE:  # an s.d. has half the error of its curvature
            return None
    return Peak(point + root @ slopes, root / np.sqrt(curvatures), height)


def _differences(
    surface: Surface, point: Array, height: float, root: Array, length: float
) -> list[tuple[float, float]]:
    """Return the slope and the curvature along each column of `root`."""
    return [
        ((forward - back) / (2 * length), (2 * height - forward - back) / length**2)
        for forward, back in surface.both_ways(point, length * root).tolist()
    ]


def _quasi_newton(
    surface: Surface, point: Array, height: float, scales: Array
) -> tuple[Array, float, Array] | None:
    """Run BFGS on a factor of the covariance. Return the last point, its height and the axes."""
    basis, rises = surface.calibrate(
        point, height, np.diag(scales / 100), standard_bend(height), slack=1e3
    )
    forward, back = rises.T
    widths = np.abs(forward + back) ** -0.5
    axes, gradient = (basis * widths).T, (forward - back) * widths / 2
    for _ in range(100 + 5 * point.size):
        squared = float(gradient @ gradient)
        if not squared < 1e30:  # the log density is straight or undefined along some axis
            return None
        direction = gradient @ axes
        # A last step of 20 tolerances leaves about one, and rounding would hide a smaller gain.
        if squared < (20 * TOLERANCE) ** 2 + 16 * EPS * abs(height):
            return point + direction, surface(point + direction), axes
        stride, reached = _line_search(surface, point, height, direction, squared)
        if not stride:
            return (point, height, axes) if squared < 1 else None
        point, height = point + stride * direction, reached
        fresh = _forward_gradient(surface, point, height, axes)
        axes, gradient = bfgs_update(axes, stride * gradient, gradient, fresh)
    return None


def _forward_gradient(surface: Surface, point: Array, height: float, axes: Array) -> Array:
    """Take forward differences, less the bias that a curvature of 1 would cause."""
    length = 4 * math.sqrt(EPS * max(abs(height), 100))  # balances rounding against that bias
    return (surface.at_rows(point + length * axes) - (height - length**2 / 2)) / length


def _line_search(
    surface: Surface, point: Array, height: float, direction: Array, slope: float
) -> tuple[float, float]:
    """Return a multiple of `direction` that gains height, or 0, and the height reached.

    Each trial goes to the top of the parabola through the last, within a factor of 10.
    """
    best, highest, stride = 0.0, height, 1.0
    for _ in range(12):
        reached = surface(point + stride * direction)
        if reached > highest:
            best, highest = stride, reached
        elif best:
            break
        share = (reached - height) / (stride * slope)  # of the gain that the slope promises
        if 0.45 < share < 0.55:  # at the top of a parabola it is one half
            break
        stride *= max(0.5 / (1 - share), 0.1) if share < 0.875 else 4
    return best, highest
