"""Tabulate a Laplace marginal: choose the points, and integrate a spline through them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from bayesasym._quadrature.gauss import gauss
from bayesasym._validation import EPS, TINY, Array, Mask
from bayesasym.errors import ApproximationError, BoundaryError, ImproperPosteriorError
from bayesasym.normal.profile import AT_EDGE, MOST_FAILURES, MOST_STEPS, Profile, Section

# --------------------------------------------------------------------------------------------------
# Integrate a density that is costly, and so is known at only a few dozen points.
#
# A spline goes through its logarithm, in a coordinate y in which each tail is nearly straight.
# Beyond the last points the tails are continued as straight lines.

DEGREE = 7  # of the spline; its error is judged by one of degree 5
MOST_POINTS = 600  # a smooth density needs about 40, and each corner or jump 100 more
LEAST_DECAY = 1e-3  # a power that is nearer than this to having no integral is taken to have none
PANELS = 4  # between two points, so that the log density falls by only a few units in each
# The most mass that may be extrapolated past trouble. Were all of it wrong, the end of a 95%
# interval would move by a fiftieth of an s.d.
NEGLIGIBLE = 1e-3
GAP = (
    "The Laplace marginal has a gap, where no point of the support was found. "
    "Use ba.JointPosterior(fit)."
)
TOO_ROUGH = (
    "The Laplace marginal is too rough to integrate: the log density is noisy, or the conditional "
    "mode jumps from peak to peak. Use ba.JointPosterior(fit)."
)


@dataclass(frozen=True)
class Coordinate:
    """A map from the support onto the line, which takes the log of the distance to each end."""

    lower: float
    upper: float
    heavy: bool  # if not, and there is no edge, y is s itself

    def forward(self, s: Array) -> Array:
        """Return y, which is 0 at s = 0."""
        if np.isinf([self.lower, self.upper]).all():
            return np.arcsinh(s / 2) if self.heavy else s
        s = np.clip(s, self.lower, self.upper)
        y = np.zeros(s.shape)
        for end, sign in ((self.lower, 1), (self.upper, -1)):
            if np.isfinite(end):
                y += sign * np.log((end - s) / end)
        return y

    def back(self, y: Array) -> tuple[Array, Array]:
        """Return s, and the log of ds/dy."""
        lower, upper = self.lower, self.upper
        if np.isfinite(lower) and np.isfinite(upper):
            odds = y + np.log(-lower / upper)
            log_slope = np.log(upper - lower) + special.log_expit(odds) + special.log_expit(-odds)
            return lower * special.expit(-odds) + upper * special.expit(odds), log_slope
        if np.isfinite(lower):
            return -lower * np.expm1(y), np.log(-lower) + y
        if np.isfinite(upper):
            return -upper * np.expm1(-y), np.log(upper) - y
        return (2 * np.sinh(y), np.logaddexp(y, -y)) if self.heavy else (y, np.zeros(y.shape))


class Tabulated:
    """An unnormalised density of s. Pairs of values are for the lower and the upper tail."""

    def __init__(self, coordinate: Coordinate, s: Array, log_density: Array) -> None:
        self.coordinate, self.s, self.y = coordinate, s, coordinate.forward(s)
        self.levels = log_density + coordinate.back(self.y)[1]  # the log density of y
        self._logs, self.ends = log_density, self.y[[0, -1]]
        slopes = np.diff(self.levels) / np.diff(self.y)
        self.decays = np.array([slopes[0], -slopes[-1]])
        self._drifts = np.abs(np.diff(slopes)[[0, -1]])
        self._spline = self._interpolate(DEGREE)

    def refined(self, log_density: Callable[[float], float], tolerance: float) -> "Tabulated":
        """Add points until the error of the log density is below `tolerance` where it is high.

        Trouble at a point ends the table there, if the mass beyond it is negligible.
        """
        table, lost = self, 0.0
        while (s := table._doubtful(tolerance, lost + self.tail_masses() + tolerance)).size:
            known, trouble = dict(zip(table.s, table._logs, strict=True)), None
            for point in sorted(s, key=abs):
                try:
                    # A known point is in doubt only at the end of a tail that has levelled off.
                    if point in known or table.s.size + s.size > MOST_POINTS:
                        raise ApproximationError(TOO_ROUGH)
                    if (value := log_density(point)) == -np.inf:
                        raise ApproximationError(GAP)
                except ApproximationError as error:
                    trouble = error
                    break
                known[point] = value
            table = Tabulated(self.coordinate, *np.array(sorted(known.items())).T)
            if trouble:
                kept = table.s / point < 1
                gaps = np.diff(table.y) * (np.exp(table.levels[1:]) + np.exp(table.levels[:-1])) / 2
                lost += gaps[~(kept[1:] & kept[:-1])].sum()
                if not lost < NEGLIGIBLE * gaps.sum():
                    raise trouble
                table = Tabulated(self.coordinate, table.s[kept], table._logs[kept])
        table._accumulate()
        return table

    def log_density(self, s: Array) -> Array:
        """Return the log density of s, normalised."""
        y = self.coordinate.forward(s)
        result = self._level(y) - self.coordinate.back(y)[1] - np.log(self.total)
        return np.where(np.isinf(y), -np.inf, result)

    def probability(self, s: Array, side: int) -> Array:
        """Return the probability below s if `side` is -1, or above it if it is 1."""
        y = self.coordinate.forward(s)
        near, far = (0, 1) if side < 0 else (1, 0)
        inside = np.clip(y, *self.ends)
        mass = self._integral(inside, side)
        mass = np.where(side * (y - inside) > 0, np.exp(self._level(y)) / self.decays[near], mass)
        rest = self.total - np.exp(self._level(y)) / self.decays[far]
        return np.clip(np.where(side * (y - inside) < 0, rest, mass) / self.total, 0, 1)

    def cut_off(self, mass: Array, side: int) -> Array:
        """Return the points with `mass` below them if `side` is -1, or above them if it is 1."""
        near = int(side > 0)
        logs, goal = np.log(self._beyond[near] + TINY)[::-side], np.log(mass * self.total)
        in_tail = self.ends[near] + side * (logs[0] - goal) / self.decays[near]
        # The log of the probability is nearly straight within a panel, so Newton's method is quick.
        y = np.interp(goal, logs, self._edges[::-side])
        panel = np.searchsorted(self._edges[1:-1], y)
        for _ in range(20):  # it takes about four steps
            found = self._integral(y, side)
            step = side * (np.log(found) - goal) * found / np.exp(self._level(y))
            y, before = np.clip(y + step, self._edges[panel], self._edges[panel + 1]), y
            if np.abs(y - before).max() < 1e-7:  # which leaves about its square
                break
        return self.coordinate.back(np.where(goal < logs[0], in_tail, y))[0]

    def is_beyond(self, s: Array) -> Mask:
        """Say whether s is in the support, but past the last points."""
        inside = (s > self.coordinate.lower) & (s < self.coordinate.upper)
        return inside & ((s < self.s[0]) | (s > self.s[-1]))

    def tail_masses(self) -> Array:
        """Return the integral beyond each of the last points, which is infinite if it diverges."""
        return np.where(
            self.decays > LEAST_DECAY, np.exp(self.levels[[0, -1]]) / self.decays, np.inf
        )

    def moment(self, centre: float, power: int) -> float:
        """Return the mean of (s - centre)^power, or NaN if a tail is too heavy to have one."""
        last, log_slopes = self.coordinate.back(self.ends)
        # Where s grows exponentially in y, its power slows the decay.
        decays = self.decays - power * np.exp(log_slopes) / np.abs(last)
        tails = (last - centre) ** power * np.exp(self.levels[[0, -1]]) / decays
        terms = (self.coordinate.back(self._nodes)[0] - centre) ** power * self._masses
        doubt = np.abs(tails) @ (self._drifts / decays)  # from the tails' not being straight
        if decays.min() < LEAST_DECAY or doubt > 1e-3 * np.abs(terms).sum():
            return np.nan
        return float((terms.sum() + tails.sum()) / self.total)

    def _integral(self, y: Array, side: int) -> Array:
        """Integrate from the end of the support on `side` to points within the panels."""
        near = int(side > 0)
        edge = np.searchsorted(self._edges[1:-1], y) + near
        nodes, weights = gauss(np.stack([self._edges[edge], y], axis=-1))
        return self._beyond[near][edge] - side * (np.exp(self._spline(nodes)) * weights).sum(-1)

    def _interpolate(self, degree: int) -> interpolate.BSpline:
        return interpolate.make_interp_spline(self.y, self.levels, min(degree, self.y.size - 1))

    def _doubtful(self, tolerance: float, expected: Array) -> Array:
        """Return the middle of each gap where the spline may be out by more than is allowed.

        But if a tail has levelled off, to hold far more than its `expected` mass, return its end.
        """
        if (level := ~(self.tail_masses() < 2 * expected)).any():
            return self.s[[0, -1]][level]
        middles = (self.y[:-1] + self.y[1:]) / 2
        s = self.coordinate.back(middles)[0]
        if self.y.size <= DEGREE:
            return s
        # Not at the middle, where any two splines agree across a jump.
        probes = middles + np.diff(self.y) * np.array([[-0.2], [0.2]])
        errors = np.abs(self._spline(probes) - self._interpolate(DEGREE - 2)(probes)).max(axis=0)
        # A tail of 1e-8 may have 100 times the relative error. A gap that is short both in s and
        # in y holds little mass, which ends the closing in on a corner or a jump.
        falls = self.levels.max() - np.maximum(self.levels[:-1], self.levels[1:])
        shortness = np.maximum(1e-2 * np.maximum(np.abs(s), 1e-2) / np.diff(self.s), 1)
        shortness = np.minimum(shortness, np.maximum(1e-2 / np.diff(self.y), 1))
        allowed = tolerance * np.exp(np.minimum(falls, 20) / 4) * shortness
        return s[(errors > allowed) & (s > self.s[:-1]) & (s < self.s[1:])]

    def _accumulate(self) -> None:
        """Integrate each panel, and sum from each end, where a small mass keeps its digits."""
        cuts = np.linspace(self.y[:-1], self.y[1:], PANELS, endpoint=False, axis=1)
        self._edges = np.append(cuts, self.y[-1])
        self._nodes, weights = gauss(self._edges)
        self._masses = np.exp(self._spline(self._nodes)) * weights
        panels = self._masses.reshape(cuts.size, -1).sum(axis=1)
        lower, upper = self.tail_masses()
        below, above = np.cumsum([lower, *panels]), np.cumsum([upper, *panels[::-1]])[::-1]
        self._beyond, self.total = (below, above), float(below[-1] + upper)

    def _level(self, y: Array) -> Array:
        inside = np.clip(y, *self.ends)
        return self._spline(inside) - np.abs(y - inside) * np.where(y < 0, *self.decays)


# --------------------------------------------------------------------------------------------------
# Follow a Laplace marginal from the mode into each tail, with steps that suit its own scale.

DEPTH = 36.0  # a tail whose mass is e^-36 is lost in the rounding of 1
FAR, FARTHEST = 1e9, 1e30  # s.d.; a straight tail is left at the first, and any other at the second
# The step aimed at, in the root of twice the fall: 1.5 s.d. of a normal curve. A longer one would
# do for the spline, but would often pass over a second peak that is a seventh as wide.
STRIDE = 1.5
REMOTE = 20  # s.d.; a normal curve has fallen by e^200 there
HEAVY = 100  # s.d.; a tail that reaches further is interpolated in the log of the distance
# In the log density, between two splines of which the better is used. The first is above the
# noise of a Hessian by differences. The second is for exact derivatives.
TOLERANCE, EXACT_TOLERANCE = 1e-4, 1e-6


class Walk(NamedTuple):
    """The sections in one tail, from the mode outwards, and what ended them."""

    sections: list[Section]
    edge: float  # of the support, which may be infinite
    failure: ApproximationError | None  # why there is no conditional mode further out


def tabulate(profile: Profile, depth: float = DEPTH) -> Tabulated:
    """Return the Laplace marginal of s, out to where the mass beyond is exp(-depth).

    Trouble that lies beyond a negligible mass ends the table sooner. Any other raises an error.
    """
    table = outline(profile, depth)
    tolerance = EXACT_TOLERANCE if profile.exact else TOLERANCE
    # Differences lose a third of the digits that rounding has left.
    noise = 30 * profile.rounding ** (1 if profile.exact else 2 / 3)
    table = table.refined(profile.log_marginal, max(tolerance, noise))
    _refuse_poles(profile, table)
    return table


def outline(profile: Profile, depth: float = DEPTH) -> Tabulated:
    """Walk into both tails, and raise unless the marginal exists there and has an integral."""
    down, up = (_walk(profile, side, depth) for side in (-1, 1))
    s, log_marginal = _heights(down.sections[::-1] + up.sections)
    allowed = NEGLIGIBLE * np.trapezoid(np.exp(log_marginal), s)
    down, up = (_retreat(profile, tail, allowed / 10) for tail in (down, up))
    s, log_marginal = _heights(down.sections[:0:-1] + up.sections)
    coordinate = Coordinate(down.edge, up.edge, heavy=np.abs(s).max() > HEAVY)
    table = Tabulated(coordinate, s, log_marginal)
    for tail, last, mass in zip((down, up), s[[0, -1]], table.tail_masses(), strict=True):
        diverges = abs(last) > REMOTE and mass == np.inf  # then the integral is the greater fault
        if tail.failure and not diverges and not max(mass, _unseen(tail)) < allowed:
            raise tail.failure
        if not mass < np.inf:
            raise ImproperPosteriorError(
                f"The Laplace marginal does not integrate: it has not died away by "
                f"{profile.where(last)}. The posterior may be improper; use a proper prior."
            )
    return table


def _retreat(profile: Profile, tail: Walk, spare: float) -> Walk:
    """Give up the last tenth of a walk that failed, unless it holds more mass than we can `spare`.

    Where a conditional mode is about to vanish, its width may go to zero or to infinity.
    """
    with suppress(ApproximationError):
        if tail.failure and (end := profile.reach(0.9 * tail.sections[-1].s)):
            s, log_marginal = _heights([end, *(one for one in tail.sections if one.s / end.s > 1)])
            if abs(np.trapezoid(np.exp(log_marginal), s)) < spare:
                kept = [one for one in tail.sections if one.s / end.s < 0.99]
                return tail._replace(sections=[*kept, end])
    return tail


def _unseen(tail: Walk) -> float:
    """Guess the mass beyond a failure, with a width from before it: there the width may vanish."""
    last = tail.sections[-1]
    before = [one for one in tail.sections if abs(one.s) < 0.9 * abs(last.s)][-1]
    return float(np.exp(last.log_profile + before.log_width) / max(abs(last.s), 1))


def _heights(sections: list[Section]) -> Array:
    """Return a row of the values of s, and a row of the log marginal at each."""
    return np.array([(one.s, one.log_marginal) for one in sections]).T


def _refuse_poles(profile: Profile, table: Tabulated) -> None:
    """Raise if det H falls to zero at a point, as where a conditional mode splits in two."""
    s, widths = np.array([(one.s, one.log_width) for one in profile.sections]).T
    # A pole shows as a width that is e times less on both sides, within a hundredth of an s.d.
    offsets = s - s[:, None]
    narrower = (np.abs(offsets) < 0.01) & (widths < widths[:, None] - 1)
    poles = s[(narrower & (offsets < 0)).any(axis=1) & (narrower & (offsets > 0)).any(axis=1)]
    beyond = np.minimum(table.probability(poles, -1), table.probability(poles, 1))
    if (beyond > NEGLIGIBLE).any():
        flat = ApproximationError("has a flat top, which may split into two peaks")
        raise profile.no_mode(poles[beyond.argmax()], flat)


def _walk(profile: Profile, side: int, depth: float) -> Walk:
    """Step towards `side` until the mass beyond is negligible, or no further step can be taken."""
    path = [profile.reach(0.0) or profile.sections[0]]
    step, failures, failure = 1.0, 0, None
    for _ in range(MOST_STEPS):
        here = path[-1]
        try:
            section = profile.solve(here.s + side * step)
        except ApproximationError as error:
            failures, step = failures + 1, step / 3
            if failures > MOST_FAILURES or _log_mass(path) < -DEPTH / 2:
                failure = error
                break
            continue
        if section is None:
            room = abs(profile.edge(here.s, here.s + side * step) - here.s)
            # Any nearer, and the distance to the edge would have fewer than five digits.
            if room < 1e-9 * abs(here.s) + 1e5 * EPS * abs(profile.centre) / profile.sd:
                if profile.is_blocked(here.s + side * 2 * room):
                    failure = BoundaryError(AT_EDGE)
                break
            step = 0.8 * room
            continue
        stride = abs(_root(section) - _root(here))
        # A curve through a far lower point would swing about. But no step is too short for a jump.
        if stride > 2.5 * STRIDE and step > 1e-6:
            profile.forget(section)
            step /= 3
            continue
        path.append(section)
        # The variance weighs the mass by s^2.
        if _log_mass(path) + 2 * np.log1p(abs(section.s)) < -depth or _is_power(path):
            break
        growth = 2.5 if abs(section.s) < 1e3 else 10  # far out, a tail is nearly straight in log s
        step *= STRIDE / max(stride, STRIDE / growth)
    else:
        failure = ApproximationError("changes too erratically to be followed")
    if len(path) < 2:
        raise profile.no_mode(0.0, failure or BoundaryError(AT_EDGE), "beside")
    edge, last = _edge_ahead(profile, path, side), path[-1].s
    if np.isinf(edge):  # points that bunch up at an obstacle would give the tail a slope of noise
        path = [one for one in path[:-1] if abs(one.s) < 0.99 * abs(last)] + path[-1:]
    # A search fails from rounding alone, if it is very far out or very near to an edge. But where
    # it meets the bounds of the other parameters, those limit a width that seems to grow for ever.
    at_edge = abs(edge - last) < 1e-6 * abs(last)
    widening = isinstance(failure, BoundaryError) and path[-1].log_width > 0
    if not failure or abs(last) > 1e6 or (at_edge and not widening):
        return Walk(path, edge, None)
    return Walk(path, edge, profile.no_mode(last, failure, "beyond"))


def _root(section: Section) -> float:
    """Return the root of twice the fall, which is |s| for a normal curve."""
    return float(np.sqrt(2 * max(-section.log_marginal, 0)))


def _is_power(path: list[Section]) -> bool:
    """Say whether the rest of a tail may be taken to be a power of s."""
    if len(path) < 4 or abs(path[-1].s) < FAR:
        return False
    s, heights = _heights(path[-3:])
    before, now = -np.diff(heights) / np.diff(np.log(np.abs(s)))
    # One with no integral is followed further, in case a vague prior cuts it off.
    return bool((abs(now - before) < TOLERANCE and now > 1.1) or abs(s[-1]) > FARTHEST)


def _log_mass(path: list[Section]) -> float:
    """Return roughly the log of the mass beyond the last section, in a light tail or a power."""
    return path[-1].log_marginal + float(np.log1p(abs(path[-1].s)))


def _edge_ahead(profile: Profile, path: list[Section], side: int) -> float:
    """Return the edge of the support, if there is one within as far again as the walk has come."""
    last = path[-1].s
    edge = profile.edge(last, 2 * last)
    # Far out, what looks like an edge may be only where an exponential can no longer be computed.
    if np.isinf(edge) or len(path) < 3 or (abs(edge) > REMOTE and profile.overflows(1.1 * edge)):
        return side * np.inf
    # A guess can also leave the support by missing a bend. Then an earlier guess leaves elsewhere.
    earlier = profile.edge(path[-2].s, 2 * last, skip=1)
    agree = abs(edge - earlier) < 0.01 * abs(edge - path[-2].s)
    return edge if agree and not profile.is_blocked(edge * (1 + 1e-6)) else side * np.inf
