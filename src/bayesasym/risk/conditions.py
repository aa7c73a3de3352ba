"""The three conditions of Chapter 12 under which we expect the Bayes risk to have an expansion.

1. The prior over the information is continuous, and tends to 0 at both ends.
2. The prior means of 1/I, psi and w^2 are finite.
3. Distinct values of theta give distinct laws.

The values that test the first two also give the tails of the integrals, so those are taken here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp

from bayesasym._quadrature.gauss import Unsettled, integrate
from bayesasym._quadrature.observation import derivatives, listed, origins, pieces
from bayesasym._symbolic.expressions import evaluate, numeric, theta, x
from bayesasym._validation import TINY, Array, Mask
from bayesasym.errors import NoExpansionError
from bayesasym.fisher import Information, information
from bayesasym.models import Model
from bayesasym.risk.experiment import Experiment

# --------------------------------------------------------------------------------------------------
# Decide whether integrals converge at an end, and sum what lies too near it to reach.
#
# The integrands are sampled at distances that halve, or double towards an infinite end. If one
# behaves there like a power of the distance, the power settles both questions. `Tail` does the same
# for a density, but from the last floats, long before which a model's moments have failed.

BATCH = 28  # halvings at a time; after these a smooth factor is constant to 8 digits
MOST_BATCHES = 4  # they span 33 decades, in which a power has settled if it ever will
FINE_STEPS = 16  # within the last step before an overflow, they come within 5% of it
LEAST_POINTS = 3  # these give two estimates of the power
LEAST_DECAY = 1e-4  # a power that is this near to divergence cannot be told from it
TOLERANCE = 1e-11  # for each remainder, so that the whole has ten digits


@dataclass(frozen=True)
class Approach:
    """Non-negative integrands, a row for each, at points that close in on an end."""

    end: float
    points: Array
    distances: Array
    values: Array
    failure: float | None = None  # a further point at which the integrands could not be computed

    @cached_property
    def terms(self) -> Array:
        """The integrands with respect to the log of the distance."""
        return self.values * self.distances

    @cached_property
    def decays(self) -> Array:
        """The power of the distance with which the terms fall, over each step."""
        powers = -np.diff(np.log(self.terms)) / np.abs(np.diff(np.log(self.distances)))
        return np.where(np.isfinite(powers), powers, np.inf)

    @cached_property
    def sizes(self) -> Array:
        """A column of rough integrals, against which errors are judged."""
        return self.terms.sum(axis=1, keepdims=True) + TINY

    def diverges(self) -> bool:
        """Say whether some integral is infinite."""
        return bool((self.decays[:, -2:] < LEAST_DECAY).all(axis=1).any())

    def remainder(self) -> Array:
        """Return the integrals from the last point to the end."""
        return self.terms[:, -1] / np.maximum(self.decays[:, -1], LEAST_DECAY)

    def doubts(self) -> Array:
        """Return the relative error of the remainders, if each point were the last."""
        changes = np.abs(np.diff(1 / np.maximum(self.decays, LEAST_DECAY)))
        changes[np.isinf(self.decays[:, 1:]) | (self.decays[:, 1:] < LEAST_DECAY)] = 1
        errors = (self.terms[:, 2:] * changes / self.sizes).max(axis=0)
        return np.concatenate([[np.inf, np.inf], errors])

    def blurred(self) -> Mask:
        """Mark the points so near the end that rounding theta moves an integral's seventh digit."""
        moves = self.terms * np.spacing(np.abs(self.points)) / self.distances
        return (moves / self.sizes).max(axis=0) > 1e-7

    def first(self, count: int | np.intp, failure: float | None = None) -> "Approach":
        """Keep only the first points."""
        kept = self.points[:count], self.distances[:count], self.values[:, :count]
        return Approach(self.end, *kept, failure)

    def computed(self) -> "Approach":
        """Keep the points before the first at which an integrand is not finite."""
        failed = np.flatnonzero(~np.isfinite(self.values).all(axis=0))
        return self.first(failed[0], float(self.points[failed[0]])) if failed.size else self

    def edges_and_remainder(self, experiment: Experiment) -> tuple[Array, Array]:
        """Return edges for a quadrature, no further than is needed, and the integrals beyond."""
        needed = (self.doubts() > TOLERANCE) | _before_a_mode(experiment, self.points, self.end)
        kept = self.first(np.flatnonzero(needed)[-1] + 2)
        return kept.points[::-2], kept.remainder()  # one panel can follow a power over two steps


def approach(
    function: Callable[[Array], Array], experiment: Experiment, end: float, other_end: float
) -> Approach:
    """Sample the integrands towards one end of an interval, until their remainders are sure."""
    points, distances = _geometric_points(experiment, end, other_end)
    batches = []
    for stop in range(BATCH, points.size + BATCH, BATCH):
        batches.append(function(points[stop - BATCH : stop]))
        found = Approach(end, points[:stop], distances[:stop], np.hstack(batches)).computed()
        if found.failure is not None:
            rising = found.points.size >= LEAST_POINTS and found.diverges()
            return _nearer_to_failure(function, found) if rising else found
        if (blurred := found.blurred()).any():
            return found.first(max(int(np.argmax(blurred)), LEAST_POINTS))
        if found.doubts()[-1] < TOLERANCE and not _before_a_mode(experiment, found.points, end)[-1]:
            break
    return found


def _nearer_to_failure(function: Callable[[Array], Array], found: Approach) -> Approach:
    """Divide the step that failed, within which an integrand that was rising may turn and fall."""
    last, distance = found.points[-1], found.distances[-1]
    shares = np.arange(1, FINE_STEPS + 1) / FINE_STEPS
    points = last + shares * (np.array(found.failure) - last)
    distances = distance + np.abs(points - last) * (1 if np.isinf(found.end) else -1)
    values = np.hstack([found.values, function(points)])
    points, distances = np.append(found.points, points), np.append(found.distances, distances)
    return Approach(found.end, points, distances, values).computed()


def _geometric_points(experiment: Experiment, end: float, other_end: float) -> tuple[Array, Array]:
    """Return points that start on the scale of the prior, and their distances from an origin."""
    low, median, high = experiment.rough_ppf([0.01, 0.5, 0.99])
    powers = 2.0 ** np.arange(MOST_BATCHES * BATCH)
    if np.isinf(end):
        distances = (high - low) / 4 * powers
        origin = max(median, other_end) if end > 0 else min(median, other_end)
        return origin + np.sign(end) * distances, distances
    distances = min(abs(other_end - end) / 4, max(abs(low - end), abs(high - end))) / powers
    # Within 64 floats of the end, a distance has under two digits.
    count = max(np.sum(distances > 64 * np.spacing(abs(end))), LEAST_POINTS)
    points = end + np.sign(other_end - end) * distances[:count]
    return points, np.abs(points - end)


def _before_a_mode(experiment: Experiment, points: Array, end: float) -> Mask:
    """Mark the points beyond which the prior has a peak, which the steps might jump over."""
    modes = experiment.modes[:, None]
    between = (modes > np.minimum(points, end)) & (modes < np.maximum(points, end))
    return between.sum(axis=0) > 0


# --------------------------------------------------------------------------------------------------
# The conditions.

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


# --------------------------------------------------------------------------------------------------
# Search for two values of theta that give the data the same law, as 0 and 2 pi do for an angle.
#
# The log densities at a few fixed observations trace a curve as theta moves. Two such values are a
# point where that curve crosses itself, or where its ends meet.

SEGMENTS = 128  # of the curve; every pair is compared, so the cost is the square of this
DIMENSIONS = 8  # observations; a curve in so many hardly ever crosses itself by chance
MOST_CANDIDATES = 16  # a periodic model has endless crossings, and one is enough
_DISTANCES = 1.37 * 2.0 ** np.arange(-40, 41)  # the factor avoids the zeros of a periodic formula


def same_law(experiment: Experiment) -> tuple[float, float] | None:
    """Return two distant values of theta that the prior allows and the data cannot tell apart."""
    edges = experiment.trimmed_edges()
    grid = np.interp(np.linspace(0, edges.size - 1, SEGMENTS + 1), np.arange(edges.size), edges)
    # The ends count as limits, since the formula may be undefined at them. The step inside
    # changes a squared distance by far less than the test below allows.
    ends = np.where(np.isfinite(experiment.support), experiment.support, grid[[0, -1]])
    ends += np.array([1e-12, -1e-12]) * np.ptp(ends)
    for first, second in [ends, *_crossings(experiment, np.clip(grid, *ends))]:
        between = np.linspace(first, second, 8)[1:]
        distances = _squared_hellinger(experiment.model, first, between)
        # Laws that agree all the way between are only one law approached slowly, as for a logit.
        # So they must part clearly, and then meet again to five digits of the distance.
        if distances[-1] < 1e-10 * distances.max() and distances.max() > 1e-6:
            return float(first), float(second)
    return None


def _crossings(experiment: Experiment, grid: Array) -> Array:
    """Return the pairs of points at which separate segments of the curve come nearest."""
    model, centre = experiment.model, experiment.rough_ppf([0.5])[0]
    values, log_weights = _observations(model, centre)
    log_chances = log_weights + _log_density(model, np.array([centre]), values)[0]
    values = values[np.argsort(-log_chances)[:DIMENSIONS]]
    curve = _log_density(model, grid, values)
    finite = np.isfinite(curve).all(axis=0)
    values, curve = values[finite], curve[:, finite]

    # The curve may bulge out of the box that a segment spans, so each box is doubled.
    middles, reaches = (curve[1:] + curve[:-1]).T / 2, np.abs(np.diff(curve.T))
    allowed = experiment.law.pdf((grid[1:] + grid[:-1]) / 2) > 0
    near = np.triu(allowed & allowed[:, None], 3)  # the boxes of closer segments always meet
    for middle, reach in zip(middles, reaches, strict=True):
        near &= np.abs(middle - middle[:, None]) <= reach + reach[:, None]
    segments = np.argwhere(near)
    if not (segments.size and values.size):
        return np.zeros((0, 2))

    pairs, misses = _closest_points(model, values, grid[segments], grid[segments + 1])
    # A true crossing misses by far less than this. A flat stretch gives NaN, and is left out.
    close = pairs[misses < 1e-3]
    likeliest_first = np.argsort(-experiment.law.logpdf(close).sum(axis=1))
    return close[likeliest_first[:MOST_CANDIDATES]]


def _closest_points(model: Model, values: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Return where each pair of segments comes nearest, and the gap as a share of their length.

    It takes Gauss-Newton steps for all the pairs at once, which SciPy's least squares cannot.
    """
    pairs, signs = (lower + upper) / 2, np.array([[1], [-1]])
    formulas = numeric(derivatives(model.log_density)[:2], theta, x)
    for _ in range(6):  # at a true crossing each step doubles the digits
        heights, slopes, _ = np.broadcast_arrays(*formulas(pairs[..., None], values), values)
        gaps = np.nan_to_num(heights[:, 0] - heights[:, 1])
        steps = (gaps[:, None] @ np.linalg.pinv(np.nan_to_num(signs * slopes)))[:, 0]
        pairs = np.clip(pairs - steps, lower, upper)
    lengths = np.abs(slopes * (upper - lower)[..., None]).max(axis=(1, 2))
    return pairs, np.abs(gaps).max(axis=1) / lengths


def _squared_hellinger(model: Model, point: float, others: Array) -> Array:
    """Return a rough distance from the law at one theta to the law at each of the others."""
    values, log_weights = _observations(model, point)
    logs = _log_density(model, np.append(point, others), values) + log_weights
    own, rest = logs[0], logs[1:]
    top = np.maximum(own.max(), rest.max(axis=1, keepdims=True))
    return ((np.exp((own - top) / 2) - np.exp((rest - top) / 2)) ** 2).sum(axis=1)


def _observations(model: Model, point: float) -> tuple[Array, Array]:
    """Return possible observations on every scale, and the log width that each stands for."""
    offsets = np.concatenate([-_DISTANCES, _DISTANCES])
    rows = []
    for piece in pieces(model.sample_space):
        if (members := listed(piece)) is not None:
            rows.append([members, np.ones(members.size)])
            continue
        for origin in origins(model.log_density, piece):
            values = evaluate(origin, theta, point) + offsets
            if isinstance(piece, sp.Interval):
                rows.append([values, np.abs(offsets)])
            else:
                rows.append([np.rint(values), np.abs(offsets).clip(min=1)])
    values, widths = np.hstack(rows)
    values, first = np.unique(values, return_index=True)
    possible = model.allows(values)
    return values[possible], np.log(widths[first][possible])


def _log_density(model: Model, points: Array, values: Array) -> Array:
    heights = numeric(derivatives(model.log_density)[0], theta, x)(points[:, None], values)
    return np.fmax(heights + np.zeros((points.size, values.size)), -np.inf)
