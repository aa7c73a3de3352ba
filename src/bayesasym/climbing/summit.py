"""Decide whether a climb ended at a round peak, and if it did not, say what it found."""

from typing import Any, NoReturn

import numpy as np

from bayesasym.climbing.ascent import Summit, climb
from bayesasym.climbing.surface import EPS, FARTHEST, Surface, describe, standard_bend
from bayesasym.errors import ApproximationError, BoundaryError, NotIdentifiedError
from bayesasym.inputs import Array

MOST_ELONGATED = 1e10  # ratio of the longest to the shortest axis, after rescaling parameters


def polish(surface: Surface, summit: Summit) -> tuple[Array, Array] | None:
    """Return the mode and a root of the covariance, or None if the peak is not round.

    Derivatives at two step lengths are extrapolated to length zero. If the two disagree,
    and go on disagreeing as the steps shrink, the surface is not quadratic here.
    """
    point, basis, height = summit.point, summit.basis, summit.height
    if not basis.any(axis=0).all():
        return None
    for _ in range(12):
        coarse, fine = (_measure(surface, point, height, basis / k, k) for k in (1, 2))
        gradient, curvature = ((4 * f - c) / 3 for f, c in zip(fine, coarse, strict=True))
        if not (np.isfinite(curvature).all() and np.isfinite(gradient).all()):
            basis = basis / 4
            continue
        values, vectors = np.linalg.eigh(curvature)
        noise = 64 * EPS * max(abs(height), 1) / values[0]
        if not 0 < noise < 0.01:
            return None
        whiten = vectors / np.sqrt(values)
        if np.abs(whiten.T @ (fine[1] - coarse[1]) @ whiten).max() > 3e-3 + 4 * noise:
            basis = basis / 4
            continue
        root, step = basis @ whiten, whiten.T @ gradient
        if np.linalg.cond(root / np.abs(root).max(axis=1, keepdims=True)) > MOST_ELONGATED:
            return None
        if np.abs(step).max() > 1:
            return None
        moved = point + root @ step
        if np.abs(step).max() < 1e-6 + noise or np.array_equal(moved, point):
            return moved, _lower_triangular(root)
        point, height = moved, surface(moved)
    return None


def _lower_triangular(root: Array) -> Array:
    """Return the Cholesky root, which does not depend on the path that the climb took."""
    upper: Any = np.linalg.qr(root.T, mode="r")
    return upper.T * np.sign(upper.diagonal())


def _measure(
    surface: Surface, point: Array, height: float, basis: Array, shrunk: int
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


def confirms(plain: Surface, mode: Array, root: Array) -> bool:
    """Say whether the function's own values agree with a peak found from supplied derivatives."""
    height = plain(mode)
    length = standard_bend(height) ** 0.5
    oblique = np.cos(np.arange(mode.size) + 1)
    steps = length * np.column_stack([root, root @ oblique / np.linalg.norm(oblique)])
    forward, back = (plain.both_ways(mode, steps) - height).T
    errors = [(forward - back) / (2 * length), (forward + back) / length**2 + 1]
    return bool(np.abs(errors).max() < 1e-3)


def check_supplied(surface: Surface, mode: Array, root: Array) -> None:
    """Raise if a reader's derivatives disagree with a peak found from the function alone."""
    height, length = surface(mode), 1e-4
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


def explain(surface: Surface, summit: Summit) -> NoReturn:
    """Raise the error that says why there is no round peak here."""
    point, height, where = summit.point, summit.height, describe(summit.point)
    no_mode = "The posterior may be improper. Check the sign, or add a proper prior."
    if max(np.abs(point).max(), height) > FARTHEST:
        raise ApproximationError(f"There is no mode: the log density rises for ever. {no_mode}")
    if summit.walled() and _at_edge(surface, summit):
        raise BoundaryError(
            f"The log density is highest at the edge of its support, near {where}, so no normal "
            "curve fits it. Change to an unbounded parameter (a log or a logit, with its "
            "Jacobian), or use the exact Posterior."
        )
    bend = standard_bend(height)
    if bend > 0.5:
        raise ApproximationError(
            f"The log density is {height:.3g} near {where}, so large that rounding hides its "
            "curvature. Leave out its constant terms, or start nearer to the mode."
        )
    floor = height - bend / 1000 - 64 * EPS * abs(height)
    axes = surface.calibrate(point, height, np.diag(np.where(point, point, 1) / 100), bend)[0]
    components = np.abs(summit.basis.T) / (np.abs(axes.diagonal()) + 1e-300)
    lengths = components.max(axis=1)
    for column in np.argsort(-lengths) if lengths.all() else ():
        # Beyond a million times the width of a ridge, a step along it measures only rounding.
        step = summit.basis[:, column] / max(1, lengths[column] / 1e6)
        others = np.delete(axes, components[column].argmax(), axis=1)
        forward, back = (_profile(surface, point + s, others) > floor for s in (step, -step))
        if back and (not forward or step[np.abs(step).argmax()] < 0):
            step = -step
        direction = describe(step / np.abs(step).max(), digits=2)
        if forward and back:
            raise NotIdentifiedError(
                f"The log density is level along a ridge through {where}, in the direction "
                f"{direction}, so the parameters are not identified. Drop or fix a parameter, "
                "or add a proper prior."
            )
        if (forward or back) and _profile(surface, point + 30 * step, others) > floor:
            raise ApproximationError(
                f"There is no mode: beyond {where} the log density keeps rising, or levels off, "
                f"in the direction {direction}. {no_mode}"
            )
    if not summit.finished:
        raise ApproximationError(
            f"No mode was found: the search was still climbing at {where}. Try a better start."
        )
    raise ApproximationError(
        f"The peak at {where} is not quadratic: it has a flat top, a corner or a spike, or the "
        "function is noisy there. No normal curve fits it; use the exact Posterior, or MCMC."
    )


def _at_edge(surface: Surface, summit: Summit) -> bool:
    nudges = np.diag(1e-9 * np.abs(summit.point) + 1e-200)
    steps = np.hstack([4 * summit.basis[:, np.abs(summit.basis).max(axis=0) < 1e30], nudges])
    return bool(np.isinf(surface.both_ways(summit.point, steps)).any())


def _profile(surface: Surface, point: Array, others: Array) -> float:
    """Return the greatest height within reach of `point` along the other directions."""
    if not others.size or surface(point) == -np.inf:
        return surface(point)
    return climb(surface, point, others, steps=15, enough=1e-9).height
