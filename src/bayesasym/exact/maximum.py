"""The highest point of a surveyed log density."""

import numpy as np
from scipy import optimize

from bayesasym.errors import ApproximationError, NotIdentifiedError
from bayesasym.exact.log_sum import LogSum
from bayesasym.exact.survey import Survey
from bayesasym.expressions import derivative
from bayesasym.inputs import Array, Bounds
from bayesasym.logarithms import with_safe_logs


@np.errstate(all="ignore")
def maximum(log_density: LogSum, survey: Survey, name: str, prefer: Bounds) -> float:
    """Return the global maximiser, which may be an end; `prefer` is a range that breaks ties."""
    ends = survey.ends[np.isfinite(survey.ends)]
    poles = ends[log_density(ends) == np.inf]
    best = poles if poles.size else _highest(log_density, survey)
    preferred = best[(best >= prefer[0]) & (best <= prefer[1])]
    best = preferred if preferred.size else best
    if not np.allclose(best, best[0], rtol=1e-9, atol=0):
        raise NotIdentifiedError(
            f"The {name} is not unique: theta = {best[0]:g} and {best[-1]:g} do equally well. "
            "Restrict the parameter to one of the peaks, or use the exact posterior."
        )
    if not np.isfinite(best[0]):
        raise ApproximationError(
            f"There is no {name}: the function does not fall as theta goes to {best[0]:g}."
        )
    return float(best[0])


def _highest(log_density: LogSum, survey: Survey) -> Array:
    """Return every local maximum that is as high as the highest, up to rounding."""
    points, heights = survey.points, survey.heights
    summits = np.flatnonzero(survey.summits() & (heights > heights.max() - 2))
    runs = np.split(summits, np.flatnonzero(np.diff(summits) > 1) + 1)
    slope = LogSum(
        derivative(log_density.log_prior, 1),
        derivative(with_safe_logs(log_density.log_density), 1),
        log_density.data,
        log_density.counts,
        constants=True,
    )
    tops: Array = np.array(
        [_climb(log_density, slope, survey, int(run[0]), int(run[-1])) for run in runs]
    )
    reachable = np.clip(tops, points[0], points[-1])
    levels = np.nan_to_num(log_density(reachable), nan=-np.inf, posinf=np.inf)
    noise = np.nan_to_num(log_density.noise(reachable), posinf=0)
    return tops[levels + 16 * noise + 1e-12 >= levels.max()]


def _climb(log_density: LogSum, slope: LogSum, survey: Survey, first: int, last: int) -> float:
    """Find where the slope changes sign beside a run of equally high points."""
    points, ends = survey.points, survey.ends
    if first == 0 and last == points.size - 1:
        raise NotIdentifiedError("Every theta does equally well, so there is no single maximum.")
    if first == 0 or last == points.size - 1:
        return float(ends[0] if first == 0 else ends[-1])
    left, right = points[first - 1], points[last + 1]

    continuous = log_density.continuous() and survey.heights[[first - 1, last + 1]].min() > -np.inf

    def rise(t: float) -> float:
        if continuous or log_density(np.array(t)) > -np.inf:
            return float(np.nan_to_num(slope(np.array(t))))
        return float(points[first] - t)  # off a cliff, point back to the top

    if not rise(left) > 0 > rise(right):
        return float(points[first])
    top = optimize.brentq(rise, left, right, xtol=1e-17 * (right - left), maxiter=500)
    nearby = top + np.spacing(top) * np.array([0, 1, -1, 2, -2, 4, -4, 8, -8])
    return float(nearby[np.argmax(log_density(nearby) > survey.heights[first] - 1)])
