"""Decide whether a climb ended at a round peak, and measure it if so."""

import numpy as np

from bayesasym._validation import EPS, Array
from bayesasym.normal.differences import Peak, Surface, standard_bend
from bayesasym.normal.newton import Summit

MOST_ELONGATED = 1e10  # ratio of the longest to the shortest axis, after rescaling parameters


def polish(surface: Surface, summit: Summit) -> Peak | None:
    """Return the mode and a root of the covariance, or None if the peak is not round.

    Derivatives at two step lengths are extrapolated to length zero. If the two disagree,
    and go on disagreeing as the steps shrink, the surface is not quadratic here.
    """
    point, basis, height = summit.point, summit.basis, summit.height
    shrunk, previous = np.abs(summit.rises.sum(axis=1)).min() < standard_bend(height) / 100, None
    jitters = np.ones(1)
    for _ in range(40 if basis.any(axis=0).all() else 0):
        rounding = EPS * max(abs(height), 1)
        coarse, fine = (_average(surface, point, basis, k * jitters) for k in (1, 2))
        gradient, curvature = ((4 * f - c) / 3 for f, c in zip(fine, coarse, strict=True))
        if not (np.isfinite(curvature).all() and np.isfinite(gradient).all()):
            basis, shrunk, previous = basis / 4, True, None
            continue
        values, vectors = np.linalg.eigh(curvature)
        noise = 3 * rounding / np.abs(values).min() / jitters.size**0.5  # relative
        if noise > 1e-5 and rounding > 1e-9 and jitters.size == 1:
            # Under a large constant, average away its rounding over slightly different steps.
            jitters, previous = np.linspace(1, 1.2, 40), None
            continue
        if not noise < 5e-5:
            return None
        whiten = vectors / np.sqrt(np.abs(values))
        root, step = basis @ whiten, whiten.T @ gradient * (values > 0)
        if np.linalg.cond(root / np.abs(root).max(axis=1, keepdims=True)) > MOST_ELONGATED:
            return None
        if _size(fine[1] - coarse[1], whiten) > 3e-3 + 4 * noise:
            basis, shrunk, previous = basis / (4 if noise < 1e-6 else 2), True, None
            continue
        moved = point + root @ step
        # Beside a ridge or a cusp the surface is quadratic on a tiny scale. But then the
        # curvature changes as we move, or the move outruns the steps that measured it.
        steady = not shrunk or (
            previous is not None and _size(curvature - previous, whiten) < 1e-4 + 4 * noise
        )
        short = (
            np.abs(step).max() < 1e-5 + 5 * (noise * rounding) ** 0.5
            and np.abs(whiten @ step).max() < 0.01
        )
        if values[0] > 0 and steady and (short or np.array_equal(moved, point)):
            return Peak(moved, root, surface(moved))
        if np.abs(step).max() > 1:
            return None
        point, height, previous = moved, surface(moved), curvature
    return None


def _size(change: Array, whiten: Array) -> float:
    """Measure a change in the curvature relative to the curvature itself."""
    return float(np.abs(whiten.T @ change @ whiten).max())


def _average(surface: Surface, point: Array, basis: Array, divisors: Array) -> list[Array]:
    # The centre's own rounding would be common to all, so each takes a slightly different one.
    centres = (point + (k / divisors.mean() - 1) * basis.sum(axis=1) / 8 for k in divisors)
    found = [
        _measure(surface, c, surface(c), basis / k, k)
        for c, k in zip(centres, divisors, strict=True)
    ]
    return [np.add.reduce(parts) / len(found) for parts in zip(*found, strict=True)]


def _measure(
    surface: Surface, point: Array, height: float, basis: Array, shrunk: float
) -> tuple[Array, Array]:
    """Return derivatives in units of the unshrunk steps."""
    actual = (point[:, None] + basis) - point[:, None]
    rises = surface.both_ways(point, actual) - height
    rows = np.abs(basis).max(axis=1, keepdims=True) + 1e-300
    if not (np.isfinite(rises).all() and np.linalg.slogdet(actual / rows)[0]):
        return np.full(point.size, np.nan), np.full(basis.shape, np.nan)
    gradient, curvature = surface.derivatives(point, height, actual, rises)
    change = np.linalg.solve(actual / rows, shrunk * basis / rows)
    return gradient @ change, change.T @ curvature @ change


def confirms(plain: Surface, peak: Peak) -> bool:
    """Say whether the function's own values agree with a peak found from supplied derivatives."""
    mode, root, height = peak
    length = standard_bend(height) ** 0.5
    oblique = np.cos(np.arange(mode.size) + 1)
    steps = length * np.column_stack([root, root @ oblique / np.linalg.norm(oblique)])
    forward, back = (plain.both_ways(mode, steps) - height).T
    errors = [(forward - back) / (2 * length), (forward + back) / length**2 + 1]
    return bool(np.abs(errors).max() < 1e-3)


def check_supplied(surface: Surface, peak: Peak) -> None:
    """Raise if a reader's derivatives disagree with a peak found from the function alone."""
    mode, root, height = peak
    length = 1e-4
    rises = np.full((mode.size, 2), -(length**2) / 2)
    for name, alone in (("grad", (surface.grad, None)), ("hess", (None, surface.hess))):
        if any(alone):
            gradient, curvature = Surface(surface, *alone).derivatives(
                mode, height, length * root, rises
            )
            errors = [*gradient / length, *(curvature / length**2 - np.eye(mode.size)).flat]
            if np.abs(errors).max() > 1e-3:
                what = "gradient" if name == "grad" else "Hessian"
                raise ValueError(
                    f"{name} is not the {what} of log_density. Correct it, or leave it out."
                )
