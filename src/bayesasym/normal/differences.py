"""Finite differences of a log density, along chosen directions.

The directions are the columns of a matrix `steps`, and every derivative is per step, not per unit
of a parameter. *Curvature* means minus the second derivative, so it is positive at a mode.
"""

from typing import NamedTuple

import numpy as np

from bayesasym._validation import EPS, TINY, Array
from bayesasym.normal.log_density import LogDensity, call_derivative

FARTHEST = 1e100  # a point beyond this has run off to infinity, though its cube is still finite


class Stencil(NamedTuple):
    """A log density's value at a point, and its central differences along each of the steps."""

    point: Array
    value: float
    steps: Array
    slopes: Array
    curvatures: Array


def central_differences(
    log_density: LogDensity, point: Array, value: float, steps: Array
) -> Stencil:
    """Evaluate one step forward and one step back. Leaving the support makes a curvature inf."""
    changes = log_density.at_rows(point + np.concatenate([steps.T, -steps.T])) - value
    forward, back = changes[: steps.shape[1]], changes[steps.shape[1] :]
    return Stencil(point, value, steps, (forward - back) / 2, -(forward + back))


def extrapolate(fine: Array, coarse: Array, ratio: float = 2) -> Array:
    """Cancel the error of order h^2 between steps h and `ratio` times h (Richardson)."""
    return fine + (fine - coarse) / (ratio**2 - 1)


def derivatives(log_density: LogDensity, stencil: Stencil) -> tuple[Array, Array]:
    """Return the gradient and minus the Hessian, from the reader's derivatives if there are any."""
    point, steps, grad, hess = stencil.point, stencil.steps, log_density.grad, log_density.hess
    gradient = stencil.slopes if grad is None else call_derivative(grad, point, 1) @ steps
    if hess is not None:
        return gradient, -steps.T @ call_derivative(hess, point, 2) @ steps
    if grad is not None:
        back = np.array([call_derivative(grad, point - step / 2, 1) for step in steps.T])
        forward = np.array([call_derivative(grad, point + step / 2, 1) for step in steps.T])
        curvature = back @ steps - forward @ steps
        return gradient, (curvature + curvature.T) / 2
    return gradient, _curvature_matrix(log_density, stencil)


def _curvature_matrix(log_density: LogDensity, stencil: Stencil) -> Array:
    """Find each H_ij from the curvature along (e_i + e_j) / 2, which is (H_ii + 2 H_ij + H_jj) / 4.

    Such half steps stay inside any convex support that holds the full steps.
    """
    point, value, steps, _, diagonal = stencil
    curvature = np.diag(diagonal)
    for i in range(1, diagonal.size):  # a row at a time, so that memory is of order d^2
        between = (steps[:, :i] + steps[:, i, None]) / 2
        along = central_differences(log_density, point, value, between).curvatures
        curvature[i, :i] = curvature[:i, i] = 2 * along - (diagonal[:i] + diagonal[i]) / 2
    return np.where(np.isfinite(curvature), curvature, 0)


def target_curvature(value: float, fineness: float = 1.0) -> float:
    """Return the second difference that a step should give, where the log density is `value`.

    The usual 1e-3 makes a step 0.03 standard deviations long. With a large value, the cube root
    balances rounding against the error left by extrapolation, and the last term keeps rounding
    below 1 part in 20,000.
    """
    rounding = EPS * abs(value)
    return max(fineness * max(1e-3, 3 * rounding ** (1 / 3)), 2e4 * rounding)


def scaled_stencil(
    log_density: LogDensity,
    point: Array,
    value: float,
    steps: Array,
    target: float,
    slack: float = 4,
) -> Stencil:
    """Rescale each step until the size of its curvature is within a factor `slack` of `target`.

    A difference is accurate only if its step suits the function's own scale, which is unknown.
    """
    found = [_scale_step(log_density, point, value, step, target, slack) for step in steps.T]
    scaled, slopes, curvatures = map(np.array, zip(*found, strict=True))
    return Stencil(point, value, scaled.T, slopes, curvatures)


def _scale_step(
    log_density: LogDensity, point: Array, value: float, step: Array, target: float, slack: float
) -> tuple[Array, float, float]:
    """Return a multiple of `step`, with its slope and curvature. If none suits, err short."""
    too_short, too_long, length = 0.0, np.inf, 1.0
    best = (step * 0, 0.0, 0.0)
    for _ in range(100):  # at a factor of 1000 each, enough to cross the range of floats
        actual = (point + length * step) - point  # the step that rounding lets us take
        forward = log_density.at_scratch(point + actual) - value
        back = log_density.at_scratch(point - actual) - value
        trial, size = (actual, (forward - back) / 2, -(forward + back)), abs(forward + back)
        if target / slack <= size <= slack * target:
            return trial
        if size < target:
            too_short, best = length, trial
            # Where the function is this straight, a longer step finds only rounding.
            if abs(forward) > 1e6 * target or np.abs(actual).max() > FARTHEST:
                break
        else:
            too_long = length
        if too_long < 2 * too_short:  # the bracket has closed on an edge of the support
            break
        if too_short > 0 and too_long < np.inf:
            length = (too_short * too_long) ** 0.5
        else:  # curvature grows like the square of the step, if the function is near quadratic
            length *= min(max((target / (size + TINY)) ** 0.5, 1e-3), 1e3)
    return best


def oblique(size: int) -> Array:
    """Return a unit vector along no axis or diagonal, so that a step along it tests every entry."""
    vector = np.cos(np.arange(1, size + 1))
    return vector / np.sqrt(vector @ vector)
