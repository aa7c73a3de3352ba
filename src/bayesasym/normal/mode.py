"""Find a mode and its Hessian by whichever method works, or say why there is none."""

import math

import numpy as np
from scipy import optimize

from bayesasym._validation import EPS, Array
from bayesasym.normal.degenerate import cut_short_by_edge, explain_failure
from bayesasym.normal.differences import (
    Stencil,
    central_differences,
    derivatives,
    extrapolate,
    scaled_stencil,
    target_curvature,
)
from bayesasym.normal.hessian import (
    LARGEST_JUMP,
    TOLERANCE,
    Peak,
    fifth_differences,
    newton_step,
    refine_peak,
    require_true_derivatives,
    values_confirm,
)
from bayesasym.normal.log_density import LogDensity
from bayesasym.normal.newton import Search, newton

RESTARTS = 6  # each follows the edge of the support a little further


def find_peak(log_density: LogDensity, start: Array) -> Peak:
    """Return the peak uphill from `start`, or raise an ApproximationError."""
    value = log_density.at_start(start)
    scales = np.abs(start) + (start == 0)
    steps = np.diag(scales / 100)  # a first guess, which each search rescales
    if not log_density.has_derivatives and (peak := quick_peak(log_density, start, value, steps)):
        return peak

    values_only = LogDensity(log_density.function)
    point = start
    for _ in range(RESTARTS):
        search, peak = _newton_peak(log_density, values_only, point, steps)
        if peak:
            return peak
        if not cut_short_by_edge(search.stencil):
            break
        point = _along_edge(values_only, search.stencil, scales)
        if not values_only(point) > search.stencil.value + 1e-6:  # no gain that matters
            break
    explain_failure(values_only, search, start)


def _newton_peak(
    log_density: LogDensity, values_only: LogDensity, start: Array, steps: Array
) -> tuple[Search, Peak | None]:
    """Return where Newton's method ends, and the peak there if it is quadratic."""
    search = newton(log_density, start, steps)
    peak = refine_peak(log_density, search.stencil)
    if log_density.has_derivatives and not (peak and values_confirm(values_only, peak)):
        search = newton(values_only, search.stencil.point, steps)
        if peak := refine_peak(values_only, search.stencil):
            require_true_derivatives(log_density, peak)
    if not (peak or cut_short_by_edge(search.stencil)):
        # A narrow, curved valley is quadratic only over steps 100 times shorter.
        end = search.stencil
        closer = newton(values_only, end.point, end.steps, tolerance=1e-10, fineness=1e-4)
        peak = refine_peak(values_only, closer.stencil)
    return search, peak


def _along_edge(log_density: LogDensity, end: Stencil, scales: Array) -> Array:
    """Look for a higher point along an edge of the support, where differences cannot be taken."""
    size = end.point.size
    sides = np.maximum(scales, np.abs(end.point)) / 4  # of a simplex that keeps each sign
    result = optimize.minimize(
        lambda z: end.value - log_density(end.point + sides * z),
        np.zeros(size),
        method="Nelder-Mead",
        options={
            "initial_simplex": np.vstack([np.zeros(size), np.eye(size)]),
            "maxfev": 400 * size,  # twice SciPy's default, since many trials fall outside
            "adaptive": size > 2,
        },
    )
    return end.point + sides * result.x


# --------------------------------------------------------------------------------------------------
# A shortcut for smooth log densities: quasi-Newton steps, and then a single Hessian.
#
# A Hessian costs d^2 evaluations and everything else here costs a multiple of d. The result stands
# only if fresh differences at the mode bear it out. If not, Newton's method starts afresh.
#
# Directions are the rows of `axes`, with ``axes.T @ axes`` the current estimate of the covariance.
# So every step and every derivative along them is in standard deviations.

RATIO = 1.87  # of two step lengths: not 2, at which coarsely rounded values often agree exactly


def quick_peak(log_density: LogDensity, start: Array, value: float, steps: Array) -> Peak | None:
    """Return the peak uphill from `start`, or None if anything on the way is awkward."""
    peak = _quasi_newton(log_density, start, value, steps)
    if peak is None:
        return None
    # Long enough that rounding is 1e-7 of a second difference, and otherwise so short that a
    # fourth derivative of 10 stays within the tolerance.
    length = min(max(math.sqrt(1e7 * EPS * abs(peak.value)), 3e-3), 0.3)
    stencil = central_differences(log_density, peak.mode, peak.value, length * peak.root)
    least_curvature, whiten, shift = newton_step(*derivatives(log_density, stencil))
    if not (least_curvature > 0 and math.isfinite(shift @ shift)):
        return None
    root = stencil.steps @ whiten
    mode = peak.mode + root @ shift
    return _confirm(log_density, Peak(mode, log_density(mode), root), length)


def _confirm(log_density: LogDensity, peak: Peak, length: float) -> Peak | None:
    """Return the peak if, along each column of its root, the slope is 0 and the curvature is 1."""
    mode, value, root = peak
    lengths = np.array([[length], [RATIO * length]])
    both = central_differences(log_density, mode, value, np.hstack([*lengths[..., None] * root]))
    near_slopes, far_slopes = both.slopes.reshape(2, -1) / lengths
    near_curvatures, far_curvatures = both.curvatures.reshape(2, -1) / lengths**2
    slopes = extrapolate(near_slopes, far_slopes, RATIO)
    curvatures = extrapolate(near_curvatures, far_curvatures, RATIO)
    biases = near_slopes - slopes, near_curvatures - curvatures
    errors = np.abs([slopes, curvatures - 1, *biases]).sum(axis=0)
    if not errors.max() < 2 * TOLERANCE:  # an s.d. has half the error of its curvature
        return None

    # A jump J in the curvature biases a slope by J length / (4 (1 + RATIO)). So does skewness,
    # and only more evaluations can tell the two apart.
    jumps = biases[0] * (4 * (1 + RATIO) / length)
    if (total := np.abs(jumps).sum()) > LARGEST_JUMP:
        across = root @ np.copysign(np.sqrt(np.abs(jumps) / total), jumps)
        jump = fifth_differences(log_density, mode, length * across[:, None]) / length**2
        if not jump < LARGEST_JUMP:
            return None
    return Peak(mode + root @ slopes, value, root / np.sqrt(curvatures))


def _quasi_newton(log_density: LogDensity, point: Array, value: float, steps: Array) -> Peak | None:
    """Run BFGS, and return its estimate of the peak."""
    # Only the rough scale of each parameter is needed, so any step up to 10 s.d. will do.
    stencil = scaled_stencil(log_density, point, value, steps, target_curvature(value), slack=1e5)
    widths = np.abs(stencil.curvatures) ** -0.5
    axes, gradient = (stencil.steps * widths).T, stencil.slopes * widths
    for _ in range(100 + 5 * point.size):  # a quadratic takes d; far more means trouble
        squared_distance = float(gradient @ gradient)
        if not squared_distance < 1e30:  # the log density is straight or undefined along some axis
            return None
        direction = gradient @ axes
        # A last step of 20 tolerances leaves about one, and rounding would hide a smaller gain.
        if squared_distance < (20 * TOLERANCE) ** 2 + 16 * EPS * abs(value):
            return Peak(point + direction, log_density.at_scratch(point + direction), axes.T)
        multiple, reached = _line_search(log_density, point, value, direction, squared_distance)
        if not multiple:  # within a standard deviation, the Hessian may still finish the job
            return Peak(point, value, axes.T) if squared_distance < 1 else None
        point, value = point + multiple * direction, reached
        fresh = _forward_gradient(log_density, point, value, axes)
        axes, gradient = bfgs_update(axes, multiple * gradient, gradient, fresh)
    return None


def _forward_gradient(log_density: LogDensity, point: Array, value: float, axes: Array) -> Array:
    """Take forward differences, at half the cost of central ones, less their bias if H = I."""
    length = 4 * math.sqrt(EPS * max(abs(value), 100))  # balances rounding against that bias
    return (log_density.at_rows(point + length * axes) - (value - length**2 / 2)) / length


def _line_search(
    log_density: LogDensity, point: Array, value: float, direction: Array, slope: float
) -> tuple[float, float]:
    """Return a multiple of `direction` that gains, or 0, and the value reached.

    BFGS needs the maximum along the line, where Newton's method needs only a gain. So each trial
    goes to the top of the parabola through the last, but at most 10 times shorter or 4 longer.
    """
    best, highest, multiple = 0.0, value, 1.0
    for _ in range(12):  # down to 1e-12 of the step
        reached = log_density.at_scratch(point + multiple * direction)
        if reached > highest:
            best, highest = multiple, reached
        elif best:
            break
        share = (reached - value) / (multiple * slope)  # of the gain that the slope promises
        if 0.45 < share < 0.55:  # at the top of a parabola it is one half
            break
        multiple *= max(0.5 / (1 - share), 0.1) if share < 0.875 else 4
    return best, highest


# --------------------------------------------------------------------------------------------------
# The BFGS update, in the product form of Brodlie, Gourlay and Greenstadt.
#
# It keeps a factor of the inverse curvature, ``axes.T @ axes``, so the rows of `axes` are conjugate
# directions about one standard deviation long. Along them, the Newton step is the gradient itself.


def bfgs_update(axes: Array, step: Array, before: Array, after: Array) -> tuple[Array, Array]:
    """Return new axes that fit the gradients `before` and `after` a step, and `after` along them.

    The step and both gradients are given along the old axes.
    """
    fall = before - after
    curvature = float(step @ fall)
    if not curvature > 0:  # no concave quadratic fits
        return axes, after
    change = step / math.sqrt(curvature * (step @ step)) - fall / curvature
    return axes + change[:, None] * (step @ axes), after + change * (step @ after)
