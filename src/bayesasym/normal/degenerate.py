"""Say why a search found no quadratic peak.

The thresholds here choose only the wording and the class of an error, never a number.
"""

from typing import NoReturn

import numpy as np

from bayesasym._validation import EPS, TINY, Array, Mask
from bayesasym.errors import ApproximationError, BoundaryError, NotIdentifiedError
from bayesasym.normal.differences import (
    FARTHEST,
    Search,
    Stencil,
    central_differences,
    newton,
    scaled_stencil,
    target_curvature,
)
from bayesasym.normal.log_density import LogDensity, describe

IMPROPER = "The posterior may be improper. Check the sign, or add a proper prior."
NON_CENTRED = (
    "In a hierarchical model whose effects are N(mu, tau^2), write each effect as mu + tau * z, "
    "and make the standard normal z the parameter in its place. Or integrate the effects out."
)
UNBOUNDED = 1e30  # a step that grew this long met neither curvature nor an edge


def explain_failure(log_density: LogDensity, search: Search, start: Array) -> NoReturn:
    """Raise the error that fits what the log density does around the end of the search."""
    end = search.stencil
    where, target = describe(end.point), target_curvature(end.value)
    # A search that runs into an edge stops within about seven digits of it.
    nudges = np.diag(1e-7 * np.maximum(np.abs(end.point), np.abs(start)) + 1e-200)
    at_edge = _meets_edge(log_density, end, nudges, drop=10 * target)
    overflowed = max(np.abs(end.point).max(), end.value) > FARTHEST
    if overflowed or (not at_edge and _runs_off(log_density, end, start)):
        raise ApproximationError(f"There is no mode: the log density never turns down. {IMPROPER}")

    rounding = ApproximationError(
        f"The log density is {end.value:.3g} near {where}, so large that rounding hides its "
        "curvature. Start nearer to the mode, or take out its constant terms and add them to "
        "log_evidence afterwards."
    )
    if target > 0.5:  # the steps are most of a standard deviation long
        raise rounding
    if _is_funnel(log_density, end, start):
        limit = ", as far as the edge of where it can be computed" if at_edge else ""
        raise (BoundaryError if at_edge else ApproximationError)(
            f"The log density rises into an ever narrower funnel{limit}, so no mode "
            "describes the posterior. This happens when a scale can shrink to zero. " + NON_CENTRED
        )._at(end.point)
    if not at_edge:
        _refuse_level_directions(log_density, search, start)

    # An edge is to blame if it lies within a few steps, and the density there is not negligible.
    steps = 4 * end.steps[:, np.abs(end.steps).max(axis=0) < UNBOUNDED]
    if at_edge or (cut_short_by_edge(end) and _meets_edge(log_density, end, steps, drop=50)):
        raise BoundaryError(
            f"The log density is highest at the edge of its support, near {where}, so no normal "
            "curve fits it. Change to an unbounded parameter (a log or a logit, with its "
            "Jacobian), or use Posterior, or JointPosterior with bounds."
        )._at(end.point)
    if not search.finished:
        raise ApproximationError(
            f"No mode was found: the search was still going uphill at {where}. Try a better start."
        )
    if abs(end.value) > 1e8:  # only half of the digits are left for the differences
        raise rounding
    raise ApproximationError(
        f"The peak at {where} is not quadratic: it has a flat top, a corner or a spike, or the "
        "function is noisy there. No normal curve fits it; use Posterior or JointPosterior."
    )._at(end.point)


def cut_short_by_edge(stencil: Stencil) -> bool:
    """Say whether the edge of the support, not the curvature, set the length of some step."""
    bounded = np.abs(stencil.steps).max(axis=0) < UNBOUNDED
    return bool((bounded & ~_reached_target(stencil)).any())


def _reached_target(stencil: Stencil) -> Mask:
    """Say for each step whether `scaled_stencil` found its curvature, to the usual slack of 4."""
    return np.abs(stencil.curvatures) >= target_curvature(stencil.value) / 4


def _level_floor(value: float) -> float:
    """Return the least value that counts as level with `value`: no stencil could part them."""
    return value - target_curvature(value) / 1000 - 64 * EPS * abs(value)


def _is_funnel(log_density: LogDensity, end: Stencil, start: Array) -> bool:
    """Say whether the search stalled because the peak narrowed until rounding stopped it."""
    sizes = np.maximum(np.abs(end.point), np.abs(start) + (start == 0))
    steps = np.diag(1e-9 * sizes)  # far below any width that a peak could be measured with
    here = central_differences(log_density, end.point, end.value, steps)
    at_start = central_differences(log_density, start, log_density(start), steps)
    lesser_drop = here.curvatures / 2 - np.abs(here.slopes)
    narrow = lesser_drop > target_curvature(end.value)
    narrowed = np.abs(at_start.curvatures) < 1e-6 * here.curvatures  # by 1000 times, on the way
    return bool((narrow & narrowed).any())


def _runs_off(log_density: LogDensity, end: Stencil, start: Array) -> bool:
    """Say whether the log density rose in the direction of the search, and stays high."""
    floor = _level_floor(end.value)
    for way in (end.point - start, end.point):
        if (np.abs(way) > 1e-3 * np.abs(start)).any():  # long enough to be a direction
            # Stop just short of the origin, which is often on an edge.
            rose = not log_density(end.point - 0.999 * way) > floor
            if rose and all(log_density(end.point + k * way) > floor for k in (1, 30, 1000)):
                return True
    return False


def _refuse_level_directions(log_density: LogDensity, search: Search, start: Array) -> None:
    """Raise if a long step, with the other parameters free to follow, loses nothing."""
    point, value, steps = search.stencil[:3]
    target, floor = target_curvature(value), _level_floor(value)
    sizes = np.maximum(np.abs(point), np.where(start, np.abs(start), 1))
    axes = scaled_stencil(log_density, point, value, np.diag(sizes / 100), target).steps
    components = np.abs(steps.T) / (np.abs(axes.diagonal()) + TINY)
    lengths, curved = components.max(axis=1), _reached_target(search.stencil)
    for column in (j for j in np.argsort(-lengths) if lengths[j]):
        # Beyond a million times the width of a ridge, a step along it measures only rounding.
        step = steps[:, column] / max(1, lengths[column] / 1e6)
        if not curved[column]:  # cut short by an edge, it would be level for being tiny
            step = step * max(1, 0.1 / np.abs(step / sizes).max())
        others = np.delete(axes, components[column].argmax(), axis=1)
        profiles = [_profile(log_density, point + way, others) for way in (step, -step)]
        forward, back = (profile > floor for profile in profiles)
        blocked = not curved[column] and min(profiles) == -np.inf and max(profiles) < floor + target
        if back and (not forward or step[np.abs(step).argmax()] < 0):
            step = -step
        where, direction = describe(point), describe(step / np.abs(step).max(), digits=2)

        # A flat top is nearly level too, but not for four times as far.
        level = (forward and back) or (blocked and (forward or back))
        if level and not -np.inf < _profile(log_density, point + 4 * step, others) < floor:
            raise NotIdentifiedError(
                f"The log density is level along a ridge through {where}, in the direction "
                f"{direction}, so the parameters are not identified. Drop or fix a parameter, "
                "or add a proper prior."
            )
        one_sided = search.finished and forward != back
        if one_sided and _profile(log_density, point + 1000 * step, others) > floor:  # far out too
            raise ApproximationError(
                f"There is no mode: beyond {where} the log density keeps rising, or levels off, "
                f"in the direction {direction}. {IMPROPER}"
            )


def _meets_edge(log_density: LogDensity, end: Stencil, steps: Array, drop: float) -> bool:
    """Say whether some step leaves the support before the log density has fallen by `drop`."""
    for step in np.vstack([steps.T, -steps.T]):
        if log_density(end.point + step) == -np.inf:
            # Sixty halvings use up all the digits of a float.
            nearer = (log_density(end.point + step / 2**k) for k in range(1, 60))
            inside = next((value for value in nearer if value > -np.inf), end.value)
            if inside > end.value - drop:
                return True
    return False


def _profile(log_density: LogDensity, point: Array, others: Array) -> float:
    """Return the greatest log density within reach of `point` along the other directions."""
    if not others.size or log_density(point) == -np.inf:
        return log_density(point)
    # The start is near the ridge, and the answer must be well within the margin of `_level_floor`.
    return newton(log_density, point, others, iterations=15, tolerance=1e-9).stencil.value
