"""Newton's method, in a basis that is fitted again to the surface at every step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from bayesasym._validation import EPS, Array
from bayesasym.normal.differences import FARTHEST, Surface, standard_bend


@dataclass(frozen=True)
class Summit:
    """Where a climb stopped, with the last steps and the rise both ways along each."""

    point: Array
    height: float
    basis: Array
    rises: Array
    finished: bool

    def walled(self) -> bool:
        """Say whether the edge of the support, not the curvature, cut a step short."""
        bends = np.abs(self.rises.sum(axis=1))
        short = (bends < standard_bend(self.height) / 4) & (np.abs(self.basis).max(axis=0) < 1e30)
        return bool(short.any())


def climb(
    surface: Surface,
    start: Array,
    basis: Array,
    steps: int = 2000,
    enough: float = 1e-5,
    fineness: float = 1.0,
) -> Summit:
    """Climb from `start`, within the span of `basis`, until a step gains less than `enough`."""
    point, height, idle = start, surface(start), 0
    for _ in range(steps):
        bend = standard_bend(height, fineness)
        basis, rises = surface.calibrate(point, height, basis, bend)
        summit = Summit(point, height, basis, rises, finished=True)
        if not basis.any(axis=0).all():
            return summit
        gradient, curvature = surface.derivatives(point, height, basis, rises)
        blurred = _blurred(basis)
        gradient[blurred], curvature[blurred], curvature[:, blurred] = 0, 0, 0
        curvature[blurred, blurred] = bend
        values, vectors = np.linalg.eigh(curvature)
        # Dividing by |eigenvalue| makes the step go uphill even where the surface is not concave.
        sizes = np.maximum(np.abs(values), 1e-6 * bend)
        along = vectors.T @ gradient
        gain = along @ (along / sizes)
        round_top = values[0] > bend / 50
        if round_top and gain < enough:
            return summit
        step = basis @ (vectors @ (along / sizes))
        moved, reached = line_search(
            surface, point, height, step, stretch=gain > 0.1 or not round_top
        )
        if values[0] < -bend / 50 and reached - height < bend:  # leave a saddle by its rising side
            escape = basis @ vectors[:, 0] * (-1 if along[0] < 0 else 1)
            moved, reached = line_search(surface, moved, reached, escape, stretch=True)
        idle = idle + 1 if reached - height <= 1e-11 + 8 * EPS * abs(height) else 0
        if idle > 3:
            return summit
        point, height = moved, reached
        if max(np.abs(point).max(), height) > FARTHEST:
            break
        basis = basis @ vectors * np.sqrt(bend / sizes)
    return Summit(point, height, *surface.calibrate(point, height, basis, bend), finished=False)


def _blurred(basis: Array) -> Any:
    """List the steps so long beside the others that their own rounding is all they measure."""
    scaled = basis / (np.abs(basis).max(axis=1, keepdims=True) + 1e-300)
    if basis.shape[0] != basis.shape[1] or not np.linalg.slogdet(scaled)[0]:
        return np.zeros(0, int)
    return np.flatnonzero((np.abs(np.linalg.inv(scaled)) @ np.abs(scaled)).max(axis=0) > 1e11)


def line_search(
    surface: Surface, point: Array, height: float, step: Array, stretch: bool
) -> tuple[Array, float]:
    """Shorten the step until it gains; if it gains at once, lengthen it while that pays."""
    for attempt in range(60):
        if (reached := surface(point + step)) > height:
            stretch = stretch and attempt == 0
            break
        step = step / 3
    else:
        return point, height
    if (halfway := surface(point + step / 2)) > reached:
        return point + step / 2, halfway  # the step had crossed the top and gone far down again
    while stretch and np.abs(step).max() < FARTHEST:
        if not (further := surface(point + 3 * step)) > reached:
            break
        step, reached = 3 * step, further
    return point + step, reached


def slide(surface: Surface, summit: Summit, scales: Array) -> Array:
    """Look for higher ground along an edge of the support, where differences cannot be taken."""
    size = summit.point.size
    result = optimize.minimize(
        lambda z: summit.height - surface(summit.point + scales * z),
        np.zeros(size),
        method="Nelder-Mead",
        options={
            "initial_simplex": np.vstack([np.zeros(size), np.eye(size)]),
            "maxfev": 400 * size,
            "adaptive": size > 2,
        },
    )
    return summit.point + scales * result.x
