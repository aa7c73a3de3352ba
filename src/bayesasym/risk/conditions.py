"""The three conditions of Chapter 12 under which we expect the Bayes risk to have an expansion.

1. The prior over the information is continuous, and tends to 0 at both ends.
2. The prior means of 1/I, psi and w^2 are finite.
3. Distinct values of theta give distinct laws.

The values that test the first two also give the tails of the integrals, so those are taken here.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bayesasym._quadrature.gauss import Unsettled, integrate
from bayesasym._validation import Array
from bayesasym.errors import NoExpansionError
from bayesasym.fisher import Information, information
from bayesasym.risk.experiment import Experiment
from bayesasym.risk.identifiability import same_law
from bayesasym.risk.improper import LEAST_DECAY, LEAST_POINTS, Approach, approach

# Where the log prior is below this the model is not consulted. It lies far below underflow,
# so that a 1/I that grows faster than the prior falls is seen to overflow first.
LEAST_LOG_PRIOR = -3000
ROUNDING = 1e-13  # of the model's moments at their best, relative to the terms that cancel in them
MOST_DOUBT = 1e-7  # in an extrapolated tail, so that a coefficient keeps six digits


def require_identifiable(experiment: Experiment) -> None:
    """Raise if two values of theta that the prior allows give the data the same law."""
    if pair := same_law(experiment):
        first, second = map(_place, pair)
        raise NoExpansionError(
            f"The Bayes risk may have no expansion in 1/n and 1/n^2, because theta = {first} and "
            f"theta = {second} give the same law. Use bayes_risk."
        )


def without_rounding(bound: Array, cost: Array, gain: Array, info: Information) -> Array:
    """Stack 1/I, psi and w^2, less any trace of rounding that could pass for a divergence."""
    scale = bound + (info.mu11 / info.fisher**2) ** 2
    cost = np.where(cost < ROUNDING * scale, 0, cost)
    gain = np.where(gain < ROUNDING**2 * scale, 0, gain)
    return np.array([bound, cost, gain])


def checked_prior_means(experiment: Experiment, terms: Callable[[Array], Array]) -> Array:
    """Return the prior means of 1/I, psi and w^2, or raise if the first two conditions fail.

    `terms` returns those three as rows, with NaN wherever the model's moments fail.
    """

    def integrands(points: Array) -> Array:
        log_prior, rows = experiment.law.logpdf(points), np.zeros((3, points.size))
        live = log_prior > LEAST_LOG_PRIOR
        rows[:, live] = np.exp(log_prior[live]) * terms(points[live])
        return rows

    lower, upper = experiment.support
    sides = [
        approach(integrands, experiment, end, other_end)
        for left, right in pairwise([lower, *experiment.breaks, upper])
        for end, other_end in ((left, right), (right, left))
    ]
    for side in sides:
        _require_reached(experiment, side)
    _require_continuity(sides)
    for side in sides:
        _require_convergence(experiment, side)
    stretches = zip(sides[::2], sides[1::2], strict=True)
    return np.sum([_integral(experiment, integrands, *ends) for ends in stretches], axis=0)


def _integral(
    experiment: Experiment, integrands: Callable[[Array], Array], left: Approach, right: Approach
) -> Array:
    """Integrate over one smooth stretch, and add the tails at its two ends."""
    left_edges, below = left.edges_and_remainder(experiment)
    right_edges, above = right.edges_and_remainder(experiment)
    edges = np.union1d(left_edges, right_edges)
    edges = np.union1d(edges, np.clip(experiment.edges, edges[0], edges[-1]))
    try:
        return below + integrate(integrands, edges, _tolerance) + above
    except Unsettled as error:
        information(experiment.model, error.point)  # it raises if the fault is the model's
        raise _diverges(error.point) from None


def _tolerance(sizes: Array) -> Array:
    """Ask for ten digits of each coefficient, or as many as the rounding of psi and w leaves."""
    bound, cost, gain = sizes
    rounding = [0, 1e-15 * bound, ROUNDING * np.sqrt(bound * gain)]
    return 1e-10 * np.array([bound, cost + gain, cost + gain]) + rounding


def _require_reached(experiment: Experiment, side: Approach) -> None:
    """The model's moments may fail only in the prior's last 1%, where a power law can take over."""
    if side.failure is None:
        return
    mass_beyond = np.ptp(experiment.rough_cdf(np.array([side.failure, side.end])))
    if side.points.size < LEAST_POINTS or (mass_beyond > 0.01 and not side.diverges()):
        information(experiment.model, side.failure)
        raise _diverges(side.failure)


def _require_continuity(sides: list[Approach]) -> None:
    for side in (sides[0], sides[-1]):
        before, last = side.values[0, -2:]
        if last > (1 - LEAST_DECAY) * before:
            reason = f"the prior over the information does not fall to 0 at theta = {side.end:g}"
            raise _no_expansion(reason + _overflow(side))
    for below, above in zip(sides[1:-1:2], sides[2::2], strict=True):
        before, last = np.transpose([below.values[0, -2:], above.values[0, -2:]])
        # Even a cusp like distance^0.02 has under 100 more steps like its last one to go.
        # A jump in the eighth digit may be the error of the information.
        if np.ptp(last) > 100 * np.abs(last - before).sum() + 1e-8 * last.max():
            raise _no_expansion(f"the prior over the information jumps at theta = {below.end:g}")


def _require_convergence(experiment: Experiment, side: Approach) -> None:
    if side.diverges():
        raise _diverges(side.end, _overflow(side))
    if side.doubts()[-1] > MOST_DOUBT:
        if side.failure is not None:
            information(experiment.model, side.failure)
        raise _diverges(side.end, ", or converges too slowly to tell")


def _overflow(side: Approach) -> str:
    return "" if side.failure is None else ", or overflows on the way"


def _place(point: float) -> str:
    return f"{round(point, 10):z.4g}"  # a search that closes in on 0 stops just short of it


def _diverges(point: float, proviso: str = "") -> NoExpansionError:
    return _no_expansion(
        f"the integral for a coefficient diverges at theta = {_place(point)}{proviso}"
    )


def _no_expansion(reason: str) -> NoExpansionError:
    return NoExpansionError(
        f"The Bayes risk has no expansion in 1/n and 1/n^2, because {reason}. Use bayes_risk."
    )
