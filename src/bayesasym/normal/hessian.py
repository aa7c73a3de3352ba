"""Measure the mode and the Hessian accurately, and check that the peak is quadratic."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesasym._validation import EPS, TINY, Array
from bayesasym.normal.differences import (
    Stencil,
    central_differences,
    derivatives,
    extrapolate,
    oblique,
    target_curvature,
)
from bayesasym.normal.log_density import LogDensity

TOLERANCE = 1e-5  # in standard deviations: a tenth of the error that `laplace` allows itself
MOST_NOISE = 5e-5  # relative, in the curvature: four times this is an error of 1e-4 in an s.d.
MOST_DISAGREEMENT = 3e-3  # between two step lengths: extrapolation leaves about its square
MOST_ELONGATED = 1e10  # longest axis over shortest, in rescaled parameters: six digits are left


class Peak(NamedTuple):
    """A mode, the log density there, and a matrix R with R R' equal to the inverse of H."""

    mode: Array
    value: float
    root: Array


class NewtonStep(NamedTuple):
    """The top of a quadratic, and its standard units."""

    least_curvature: float
    whiten: Array  # W, with W' H W = I in the coordinates of the steps
    shift: Array  # from the centre to the top, in standard units


def newton_step(gradient: Array, curvature: Array) -> NewtonStep:
    """Solve H shift = gradient along the axes of H, staying put along any that curves upwards."""
    eigenvalues, axes, failed = lapack.dsyevd(curvature)
    whiten = axes / np.sqrt(np.abs(eigenvalues))
    least = np.nan if failed else eigenvalues[0]
    return NewtonStep(least, whiten, gradient @ whiten * (eigenvalues > 0))


def refine_peak(log_density: LogDensity, stencil: Stencil) -> Peak | None:
    """Return the peak that a search ended near, or None if it is not quadratic.

    Derivatives at two step lengths are extrapolated to length zero. If the two disagree, and go
    on disagreeing as the steps shrink, there is no Hessian. Unlike `newton`, this takes its steps
    with no line search, since their gains are below the rounding of the log density.
    """
    point, value, steps = stencil.point, stencil.value, stencil.steps
    if not steps.any(axis=0).all():
        return None
    # Steps a tenth of the usual length, or less, show that the search has already met trouble.
    shrunk = float(np.abs(stencil.curvatures).min()) < target_curvature(value) / 100
    repeats, previous = 1, None
    best, least_jump = None, LARGEST_JUMP
    for _ in range(40):  # the steps would by then have shrunk to nothing
        coarse = _averaged_derivatives(log_density, point, steps, 1, repeats)
        fine = _averaged_derivatives(log_density, point, steps, 2, repeats)
        gradient, curvature = map(extrapolate, fine, coarse)
        if not (np.isfinite(curvature).all() and np.isfinite(gradient).all()):
            steps, shrunk, previous = steps / 4, True, None
            continue
        least_curvature, whiten, shift = newton_step(gradient, curvature)
        root = steps @ whiten

        # A second difference holds three roundings. `noise` is their share of the least curvature.
        rounding = EPS * max(abs(value), 1)
        noise = 3 * rounding * (whiten**2).sum(axis=0).max() / repeats**0.5
        if noise > TOLERANCE and rounding > 1e-9 and repeats == 1:
            repeats, previous = 40, None  # a constant beyond 5e6: averaging cuts its noise by 6
            continue
        if not noise < MOST_NOISE or _elongation(root) > MOST_ELONGATED:
            break
        # Quartering the steps makes 16 times the noise, so only halve them if it is near the limit.
        factor = 4 if noise < 1e-6 else 2
        if _relative(fine[1] - coarse[1], whiten) > MOST_DISAGREEMENT + 4 * noise:
            steps, shrunk, previous = steps / factor, True, None
            continue

        # Beside a ridge or a cusp the function is quadratic on a tiny scale. But then the
        # curvature changes as we move, or the move outruns the steps that measured it.
        steady = not shrunk or (
            previous is not None
            and _relative(curvature - previous, whiten) < 10 * TOLERANCE + 4 * noise
        )
        shift_noise = (noise * rounding) ** 0.5
        arrived = np.abs(shift).max() < TOLERANCE + 5 * shift_noise
        well_within_steps = np.abs(whiten @ shift).max() < 0.01
        moved = point + root @ shift
        stopped = (arrived and well_within_steps) or np.array_equal(moved, point)
        if least_curvature > 0 and steady and stopped:
            # A jump in the curvature beside the mode spoils the extrapolation, until the steps
            # are short enough to clear it. One at the mode is never cleared.
            jump, jump_noise = measure_jump(log_density, moved, root, least_curvature**0.5 / 3)
            if jump < least_jump:
                best, least_jump = Peak(moved, log_density(moved), root), jump
            # Go on only if the jump matters, and the noise of shorter steps would not.
            if not jump > 10 * TOLERANCE > factor**2 * jump_noise / point.size:
                break
            steps, shrunk, previous = steps / factor, True, None
        elif np.abs(shift).max() > 1:  # the search did not end near a mode after all
            break
        else:
            point, value, previous = moved, log_density(moved), curvature
    return best


def _elongation(root: Array) -> float:
    return float(np.linalg.cond(root / np.abs(root).max(axis=1, keepdims=True)))


def _relative(change: Array, whiten: Array) -> float:
    """Measure a change in the curvature relative to the curvature itself."""
    return float(np.abs(whiten.T @ change @ whiten).max())


def _averaged_derivatives(
    log_density: LogDensity, point: Array, steps: Array, divisor: float, repeats: int
) -> tuple[Array, Array]:
    """Difference over ``steps / divisor``, and average over stencils that round differently."""
    gradient, curvature = np.zeros(point.size), np.zeros(steps.shape)
    # Steps within 20% of each other, about centres that differ by a hundredth of a step, have
    # much the same truncation error but independent rounding.
    factors = np.linspace(1, 1.2, repeats)
    for factor, offset in zip(factors, (factors / factors.mean() - 1) / 8, strict=True):
        centre = point + offset * steps.sum(axis=1)
        found = _derivatives_per_step(log_density, centre, steps, divisor * factor)
        gradient += found[0]
        curvature += found[1]
    return gradient / repeats, curvature / repeats


def _derivatives_per_step(
    log_density: LogDensity, point: Array, steps: Array, divisor: float
) -> tuple[Array, Array]:
    """Difference over the nearest floats to ``steps / divisor``, and convert back to `steps`."""
    actual = (point[:, None] + steps / divisor) - point[:, None]
    stencil = central_differences(log_density, point, log_density(point), actual)
    units = np.abs(steps).max(axis=1, keepdims=True) + TINY
    if not (np.isfinite(stencil.curvatures).all() and np.linalg.slogdet(actual / units)[0]):
        return np.full(point.size, np.nan), np.full(steps.shape, np.nan)
    gradient, curvature = derivatives(log_density, stencil)
    change = np.linalg.solve(actual / units, steps / units)
    return gradient @ change, change.T @ curvature @ change


# --------------------------------------------------------------------------------------------------
# Detect a jump in the curvature, where there is no Hessian.
#
# A second difference averages the curvatures on the two sides, whatever its step, and so cannot see
# the jump. A fifth difference gives its size, and next to nothing if the function is smooth.

LARGEST_JUMP = 0.01  # in the curvature at the mode: each side's s.d. is then within 0.25% of ours


def measure_jump(
    log_density: LogDensity, mode: Array, axes: Array, length: float
) -> tuple[float, float]:
    """Return the relative jump within three steps of `mode`, and what noise alone would give.

    The columns of `axes` are a standard deviation long, and a step is `length` times a column.
    The jump is net of twice the noise.
    """
    steps = length * axes
    # Terms that cancel round worse than their sum suggests, so the noise is measured: over far
    # shorter steps, and beside the mode, since at the mode all values would round alike.
    beside = steps @ oblique(steps.shape[1])
    samples = [fifth_differences(log_density, mode + k * beside, steps / 41) for k in (-3, 2, 3)]
    noise = np.median(samples)  # one sample may straddle the jump, or be 0 by chance
    jump = fifth_differences(log_density, mode, steps) - 2 * noise
    if not np.isfinite(jump):  # the steps leave the support, and shorter ones may not
        return np.inf, 0.0
    return float(jump / length**2), float(noise / length**2)


def fifth_differences(log_density: LogDensity, point: Array, steps: Array) -> float:
    """Sum the size of f(3) - 4 f(2) + 5 f(1) - 5 f(-1) + 4 f(-2) - f(-3) over the steps."""
    first, second, third = (
        central_differences(log_density, point, 0.0, k * steps).slopes for k in (1, 2, 3)
    )
    return float(2 * np.abs(5 * first - 4 * second + third).sum())


# --------------------------------------------------------------------------------------------------
# Check a reader's gradient and Hessian against the log density itself.

# In standard units. Plain central differences are good to about this, and a slip in a formula
# is far larger.
MOST_MISMATCH = 1e-3


def values_confirm(log_density: LogDensity, peak: Peak) -> bool:
    """Say whether the function's values agree with a peak that was found from its derivatives."""
    length = target_curvature(peak.value) ** 0.5
    directions = np.column_stack([peak.root, peak.root @ oblique(peak.mode.size)])
    stencil = central_differences(log_density, peak.mode, peak.value, length * directions)
    errors = [stencil.slopes / length, stencil.curvatures / length**2 - 1]
    return bool(np.abs(errors).max() < MOST_MISMATCH)


def require_true_derivatives(log_density: LogDensity, peak: Peak) -> None:
    """Raise if `grad` or `hess` disagrees with a peak that was found from values alone."""
    size = peak.mode.size
    length = (
        1e-4  # in s.d.: a gradient's differences can be short, as they lose half as many digits
    )
    exact = Stencil(
        peak.mode, peak.value, length * peak.root, np.zeros(size), np.full(size, length**2)
    )
    for name, what, alone in (
        ("grad", "gradient", LogDensity(log_density.function, grad=log_density.grad)),
        ("hess", "Hessian", LogDensity(log_density.function, hess=log_density.hess)),
    ):
        if alone.has_derivatives:
            gradient, curvature = derivatives(alone, exact)
            errors = np.vstack([gradient / length, curvature / length**2 - np.eye(size)])
            if np.abs(errors).max() > MOST_MISMATCH:
                raise ValueError(
                    f"{name} is not the {what} of log_density. Correct it, or leave it out."
                )
