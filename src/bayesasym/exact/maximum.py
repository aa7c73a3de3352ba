"""The highest point of a surveyed log density."""

from functools import lru_cache

import numpy as np
import sympy as sp
from scipy import optimize

from bayesasym.errors import ApproximationError, NotIdentifiedError
from bayesasym.exact.log_sum import LogSum
from bayesasym.exact.survey import Survey
from bayesasym.expressions import theta, with_safe_logs
from bayesasym.inputs import Array, Bounds


@lru_cache(maxsize=256)
def _derivative(formula: sp.Expr) -> sp.Expr:
    # SymPy would differentiate these as functions of a complex number, or into deltas.
    formula = formula.replace(sp.Abs, lambda u: sp.Piecewise((-u, u < 0), (u, True)))
    formula = formula.replace(sp.sign, lambda u: sp.Piecewise((-1, u < 0), (1, True)))
    return formula.diff(theta).replace(sp.DiracDelta, lambda *_: sp.S.Zero)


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
        _derivative(log_density.log_prior),
        _derivative(with_safe_logs(log_density.log_density)),
        log_density.data,
        log_density.counts,
        constants=True,
    )
    tops = np.array([_climb(log_density, slope, survey, run[0], run[-1]) for run in runs])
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

    def rise(t: float) -> float:
        if log_density(np.array(t)) > -np.inf:
            return float(np.nan_to_num(slope(np.array(t))))
        return float(points[first] - t)  # off a cliff, point back to the top

    if not rise(left) > 0 > rise(right):
        return float(points[first])
    top = optimize.brentq(rise, left, right, xtol=1e-17 * (right - left), maxiter=500)
    nearby = top + np.spacing(top) * np.array([0, 1, -1, 2, -2, 4, -4, 8, -8])
    return float(nearby[np.argmax(log_density(nearby) > survey.heights[first] - 1)])
