"""Say why a climb found no round peak."""

from typing import NoReturn

import numpy as np

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError, BoundaryError, NotIdentifiedError
from bayesasym.normal.differences import FARTHEST, Surface, describe, standard_bend
from bayesasym.normal.newton import Summit, climb

IMPROPER = "The posterior may be improper. Check the sign, or add a proper prior."


def explain(surface: Surface, summit: Summit, start: Array) -> NoReturn:
    """Raise the error that fits what the surface does around the end of the climb."""
    point, height, where = summit.point, summit.height, describe(summit.point)
    bend = standard_bend(height)
    floor = height - bend / 1000 - 64 * EPS * abs(height)
    nudges = np.diag(1e-7 * np.maximum(np.abs(point), np.abs(start)) + 1e-200)
    at_edge = _hits_a_wall(surface, summit, nudges, drop=10 * bend)
    if max(np.abs(point).max(), height) > FARTHEST or (
        not at_edge and _runs_off(surface, point, start, floor)
    ):
        raise ApproximationError(f"There is no mode: the log density never turns down. {IMPROPER}")
    rounding = ApproximationError(
        f"The log density is {height:.3g} near {where}, so large that rounding hides its "
        "curvature. Leave out its constant terms, or start nearer to the mode."
    )
    if bend > 0.5:
        raise rounding
    if _is_funnel(surface, summit, start):
        limit = ", as far as the edge of where it can be computed" if at_edge else ""
        raise (BoundaryError if at_edge else ApproximationError)(
            f"The log density rises into an ever narrower funnel near {where}{limit}, so no mode "
            "describes the posterior. This happens when a scale can shrink to zero, as in a "
            "hierarchical model. Integrate out the parameters that it scales, or use MCMC."
        )
    if not at_edge:
        _check_level_directions(surface, summit, start, floor)
    steps = 4 * summit.basis[:, np.abs(summit.basis).max(axis=0) < 1e30]
    if at_edge or (summit.walled() and _hits_a_wall(surface, summit, steps, drop=50)):
        raise BoundaryError(
            f"The log density is highest at the edge of its support, near {where}, so no normal "
            "curve fits it. Change to an unbounded parameter (a log or a logit, with its "
            "Jacobian), or use the exact Posterior."
        )
    if not summit.finished:
        raise ApproximationError(
            f"No mode was found: the search was still climbing at {where}. Try a better start."
        )
    if abs(height) > 1e8:
        raise rounding
    raise ApproximationError(
        f"The peak at {where} is not quadratic: it has a flat top, a corner or a spike, or the "
        "function is noisy there. No normal curve fits it; use the exact Posterior, or MCMC."
    )


def _is_funnel(surface: Surface, summit: Summit, start: Array) -> bool:
    """Say whether the search stalled because the peak narrowed until rounding stopped it."""
    sizes = np.maximum(np.abs(summit.point), np.abs(start) + (start == 0))
    steps = np.diag(1e-9 * sizes)  # far below any width that a peak could be measured with
    drops = summit.height - surface.both_ways(summit.point, steps)
    at_start = np.abs((surface(start) - surface.both_ways(start, steps)).sum(axis=1))
    narrow = np.isfinite(drops).all(axis=1) & (drops.min(axis=1) > standard_bend(summit.height))
    return bool((narrow & (at_start < 1e-6 * drops.sum(axis=1))).any())


def _runs_off(surface: Surface, point: Array, start: Array, floor: float) -> bool:
    """Say whether the surface rose along the way that the climb was heading, and stays high."""
    ways = [way for way in (point - start, point) if (np.abs(way) > 1e-3 * np.abs(start)).any()]
    return any(
        [surface(point + k * way) > floor for k in (-0.999, 1, 30, 1000)] == [False, *[True] * 3]
        for way in ways
    )


def _check_level_directions(surface: Surface, summit: Summit, start: Array, floor: float) -> None:
    """Raise if a long step, with the other parameters free to follow, loses no height."""
    point, bend = summit.point, standard_bend(summit.height)
    sizes = np.maximum(np.abs(point), np.where(start, np.abs(start), 1))
    axes = surface.calibrate(point, summit.height, np.diag(sizes / 100), bend)[0]
    components = np.abs(summit.basis.T) / (np.abs(axes.diagonal()) + 1e-300)
    lengths = components.max(axis=1)
    bent = np.abs(summit.rises.sum(axis=1)) >= bend / 4
    for column in (j for j in np.argsort(-lengths) if lengths[j]):
        # Beyond a million times the width of a ridge, a step along it measures only rounding.
        step = summit.basis[:, column] / max(1, lengths[column] / 1e6)
        if not bent[column]:  # a step that a wall cut short would be level for being tiny
            step = step * max(1, 0.1 / np.abs(step / sizes).max())
        others = np.delete(axes, components[column].argmax(), axis=1)
        heights = [_profile(surface, point + s, others) for s in (step, -step)]
        forward, back = (height > floor for height in heights)
        blocked = not bent[column] and min(heights) == -np.inf and max(heights) < floor + bend
        if back and (not forward or step[np.abs(step).argmax()] < 0):
            step = -step
        where, direction = describe(point), describe(step / np.abs(step).max(), digits=2)
        # A flat top is nearly level too, but not for four times as far.
        level = (forward and back) or (blocked and (forward or back))
        if level and not -np.inf < _profile(surface, point + 4 * step, others) < floor:
            raise NotIdentifiedError(
                f"The log density is level along a ridge through {where}, in the direction "
                f"{direction}, so the parameters are not identified. Drop or fix a parameter, "
                "or add a proper prior."
            )
        if (
            summit.finished
            and forward != back
            and _profile(surface, point + 1000 * step, others) > floor
        ):
            raise ApproximationError(
                f"There is no mode: beyond {where} the log density keeps rising, or levels off, "
                f"in the direction {direction}. {IMPROPER}"
            )


def _hits_a_wall(surface: Surface, summit: Summit, steps: Array, drop: float) -> bool:
    """Say whether some step leaves the support before the log density has fallen by `drop`."""
    for step in np.vstack([steps.T, -steps.T]):
        if surface(summit.point + step) == -np.inf:
            heights = (surface(summit.point + step / 2**k) for k in range(1, 60))
            if next((h for h in heights if h > -np.inf), summit.height) > summit.height - drop:
                return True
    return False


def _profile(surface: Surface, point: Array, others: Array) -> float:
    """Return the greatest height within reach of `point` along the other directions."""
    if not others.size or surface(point) == -np.inf:
        return surface(point)
    return climb(surface, point, others, steps=15, enough=1e-9).height
