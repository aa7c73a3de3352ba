"""The highest point of a posterior when one linear combination of its parameters is held fixed.

The combination is measured by s, in standard deviations from the mode. Points are in the log
posterior's own coordinates. Each conditional mode is sought from those already found beside it.
"""

from bisect import bisect, insort
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import asinh
from typing import NamedTuple

import numpy as np
from scipy import interpolate, special
from scipy.linalg import lapack

from bayesasym._quadrature.gauss import gauss
from bayesasym._validation import EPS, TINY, Array, Mask
from bayesasym.errors import ApproximationError, BoundaryError, ImproperPosteriorError
from bayesasym.normal.climb import Peak, climb
from bayesasym.normal.log_density import LogDensity
from bayesasym.normal.log_posterior import (
    Differentiable,
    LogPosterior,
    Standardised,
    standard_deviations,
)
from bayesasym.normal.mode import (
    central_differences,
    confirm,
    extrapolate,
    refine_peak,
    short_length,
    target_curvature,
)

MOST_STEPS = 200  # towards one value of s: enough to cross 30 powers of ten, with setbacks
MOST_FAILURES = 5  # each shortens the step 3 times, so the last search starts almost at its answer
IN_TAIL = 10  # s.d.; mass that lies further out is usually in a tail like a power of s
MOST_CLIMBS, MOST_ITERATIONS = 30, 100  # by differences, and by exact derivatives; 2 or 3 is usual
LEAST_GAIN = 1e-4  # of the last step by differences, which is then about 0.01 s.d. long
# That step may change H by 1e-3. Its diagonal is measured again, and the rest moves log det H by
# only the square of that.
SLACK = 50
# The last step by exact derivatives, in s.d. The error that it leaves is about its square.
SHORT_STEP = 1e-5
DETERMINANT_TOLERANCE = 1e-8  # of log det H, which is measured before that step
AT_EDGE = "is highest at the edge of the support"


def conditional_peak(log_posterior: LogPosterior, start: Array, axes: Array) -> Peak:
    """Maximise from `start` along `axes`, whose columns are each about one s.d. long.

    An error's message continues "the posterior ...", in a sentence of the caller's that says where.
    """
    if isinstance(log_posterior, Differentiable):
        return exact_peak(log_posterior, start, axes)
    at = log_posterior.at_one_point()
    value = at(start.copy())
    if not axes.size:
        return Peak(start, value, axes, 0.0)
    length = short_length(value)
    top = climb(
        lambda rows: np.array([at(row) for row in rows.copy()]),
        start,
        axes,
        MOST_CLIMBS,
        length,
        LEAST_GAIN,
    )
    # `climb` can settle on a corner or a flat top, so fresh differences must bear it out.
    along, units = LogDensity(lambda u: at(top.point + top.axes @ u)), np.eye(axes.shape[1])
    guess = Peak(np.zeros(len(units)), top.value, units)
    steps = target_curvature(top.value) ** 0.5 * units
    peak = confirm(along, guess, length, SLACK)
    if peak := peak or refine_peak(
        along, central_differences(along, guess.point, top.value, steps)
    ):
        growth = top.log_growth + np.linalg.slogdet(peak.axes)[1]
        return Peak(top.point + top.axes @ peak.point, peak.value, top.axes @ peak.axes, growth)
    nearby = np.hstack([axes, top.axes]).T / 10
    if np.isinf(log_posterior(top.point + np.vstack([nearby, -nearby]))).any():
        raise BoundaryError(AT_EDGE)
    raise ApproximationError("rises for ever, or has a ridge, a flat top or a corner")


def exact_peak(log_posterior: Differentiable, point: Array, axes: Array) -> Peak:
    """Run Newton's method with exact derivatives, halving any step that loses."""
    step, highest, previous = np.zeros(point.size), -np.inf, None
    for _ in range(MOST_ITERATIONS):
        value, gradient, H = log_posterior.expand(point + step, axes)
        if not axes.size:
            return Peak(point, value, axes, 0.0)
        R, failed = lapack.dpotrf(H)  # H = R'R
        # Near the mode the gain is less than the rounding of the value.
        if failed or not value >= highest - 64 * EPS * abs(highest):
            step = step / 2
            continue
        root = lapack.dtrtri(R)[0]
        shift = gradient @ root
        point, step, highest = point + step, axes @ (root @ shift), value
        distance, log_growth = float(shift @ shift) ** 0.5, -np.log(R.diagonal()).sum()
        if distance < SHORT_STEP:
            # Until a step has shown how fast H changes, suppose that it is 100 times in an s.d.
            before, change = (previous[0], abs(log_growth - previous[1])) if previous else (1, 100)
            # Steps that have stopped shrinking are following rounding, if H is steady. If it is
            # not, they are climbing towards a level that is never reached.
            stalled = distance > before / 2 and change < 1e-5
            if change * distance <= DETERMINANT_TOLERANCE * before or stalled:
                return Peak(point + step, value + distance**2 / 2, axes @ root, log_growth)
        previous = distance, log_growth
    raise ApproximationError("is too flat for double precision to locate its peak")


class Section(NamedTuple):
    """The peak of the posterior across one value of s."""

    s: float
    point: Array
    axes: Array  # a root of the conditional covariance, with a column for each other parameter
    log_profile: float  # 0 at the mode
    log_width: float  # -1/2 log det H_others, also 0 at the mode

    @property
    def log_marginal(self) -> float:
        """Laplace's approximation to the log of the integral over the other parameters."""
        return self.log_profile + self.log_width

    @property
    def log_mass_beyond(self) -> float:
        """Roughly the log of the mass further out, in a light tail or a power."""
        return self.log_marginal + float(np.log1p(abs(self.s)))


class Profile:
    """The sections of a posterior across ``centre + spread @ z``, for z in standard units.

    `find` takes a log posterior, a start and axes. It returns the peak along them, or raises.
    """

    def __init__(
        self,
        target: Standardised,
        centre: float,
        spread: Array,
        name: str,
        find: Callable[[LogPosterior, Array, Array], Peak] = conditional_peak,
    ) -> None:
        self._find = find
        self.centre, self.sd, self.name = centre, float(np.hypot.reduce(spread, initial=0.0)), name
        direction = spread / self.sd
        self.log_posterior = target.log_posterior
        self.exact = isinstance(self.log_posterior, Differentiable)
        self._line = target.root @ direction  # the normal approximation's conditional modes
        axes = target.root @ np.linalg.qr(direction[:, None], mode="complete").Q[:, 1:]
        # A parameter that is held fixed must not move even by rounding, which long steps magnify.
        sd = standard_deviations(target.root)
        axes[np.hypot.reduce(axes, axis=1, initial=0.0) < 64 * EPS * sd] = 0
        # The parameters whose weight in s is only rounding, which a guess may move as it likes.
        self._free = np.abs(np.linalg.lstsq(target.root.T / (sd + TINY), direction)[0]) < 1e-12
        try:
            point, self._log_peak, axes, *_ = find(self.log_posterior, target.mode, axes)
        except ApproximationError as error:
            raise self.no_mode(0.0, error) from None
        self.sections = [Section(0.0, point, axes, 0.0, 0.0)]
        self.rounding = EPS * abs(self._log_peak)  # of each log_profile

    def solve(self, s: float) -> Section | None:
        """Find the section at `s` in one step, or return None if no guess is in the support."""
        near, guesses = self._guesses(s)
        if abs(near.s - s) <= 64 * EPS * abs(s):  # two sections so close could not guide a third
            return near
        start = guesses[0]
        if not self.exact:
            heights = self.log_posterior(guesses)
            if heights.max() == -np.inf:
                return None
            start = guesses[heights.argmax()]
        point, value, axes, growth, _ = self._find(self.log_posterior, start, near.axes)
        section = Section(s, point, axes, value - self._log_peak, near.log_width + growth)
        insort(self.sections, section, key=lambda known: known.s)
        return section

    def reach(self, s: float) -> Section | None:
        """Find the section at `s` by as many steps as it takes, or None outside the support."""
        here = self._nearest(s, 1)[0].s
        step, failures = max(abs(here), 1.0), 0
        why: ApproximationError = BoundaryError(AT_EDGE)
        for _ in range(MOST_STEPS):
            trial = s if abs(s - here) <= step else here + np.copysign(step, s - here)
            try:
                section = self.solve(trial)
            except ApproximationError as error:
                if (failures := failures + 1) > MOST_FAILURES:
                    raise self.no_mode(trial, error) from None
                section, why = None, error
            if section and trial == s:
                return section
            step = abs(trial - here) * (3 if section else 1 / 3)
            here = trial if section else here
            if step < 1e-6 * abs(here):  # even so short a step leaves the support
                if self.is_blocked(here + 100 * np.copysign(step, s - here)):
                    raise self.no_mode(here, why, "beyond")
                return None
        raise self.no_mode(s, ApproximationError("is too far from the mode to be followed"))

    def log_marginal(self, s: float) -> float:
        """Return the log of the Laplace marginal at `s`, which is 0 at the mode."""
        return section.log_marginal if (section := self.reach(s)) else -np.inf

    def is_blocked(self, s: float) -> bool:
        """Say whether the support goes on at `s`, although the path of the modes has left it."""
        near, guesses = self._guesses(s)
        steps = np.vstack([length * near.axes.T for length in (1, -1, 0.03, -0.03)])
        return bool(np.isfinite(self.log_posterior(guesses[0] + steps)).any())

    def overflows(self, s: float) -> bool:
        """Say whether the log posterior leaves the range of the floats at `s`."""
        at, events = self.log_posterior.at_one_point(), []
        with np.errstate(over="call", under="call", call=lambda *event: events.append(event)):
            at(self._guesses(s)[1][0])
        return bool(events)

    def where(self, s: float) -> str:
        """Write a value of the combination for an error message."""
        return f"{self.name} = {self.centre + self.sd * s:z.4g}"

    def no_mode(self, s: float, why: ApproximationError, place: str = "at") -> ApproximationError:
        """Build the error for a conditional mode that does not exist."""
        return type(why)(
            f"There is no conditional mode {place} {self.where(s)}: as a function of the other "
            f"parameters, the posterior {why}. Change them (to a log or a logit, with its "
            "Jacobian, if they are bounded), or use ba.JointPosterior(fit)."
        )

    def forget(self, section: Section) -> None:
        """Stop using a section as a start for others."""
        self.sections = [known for known in self.sections if known is not section]

    def edge(self, inside: float, outside: float, skip: int = 0) -> float:
        """Return where the guesses leave the support, or infinity if they are in it at `outside`.

        They are made without the `skip` sections that are nearest to `outside`.
        """

        def is_inside(s: float) -> bool:
            return bool(self.log_posterior(self._guesses(s, skip)[1]).max() > -np.inf)

        if self.exact or is_inside(outside):
            return float(np.copysign(np.inf, outside))
        while (middle := (inside + outside) / 2) not in (inside, outside):
            inside, outside = (middle, outside) if is_inside(middle) else (inside, middle)
        return outside

    def slope(self, section: Section) -> float:
        """Return the derivative of the log profile in s.

        The log posterior is level along the other parameters, so any direction that raises s by 1
        gives it. Along the path of the modes, it suffers least from the error in the mode.
        """
        if isinstance(self.log_posterior, Differentiable):
            return float(self.log_posterior.expand(section.point, self._line[:, None])[1][0])
        other = self._nearest(section.s, 2)[1]
        tangent = (other.point - section.point) / (other.s - section.s)
        # Long enough that rounding is 1e-7 of a difference, and short beside the gaps between
        # sections, which close up wherever the profile bends sharply.
        length = max(abs(other.s - section.s) / 100, min(1e7 * self.rounding, 0.1), 1e-4)
        for _ in range(40):  # down to 1e-24 of the step
            steps = length * np.array([0.5, 1, -0.5, -1])
            heights = self.log_posterior(section.point + steps[:, None] * tangent)
            fine, coarse = (heights[:2] - heights[2:]) / (2 * steps[:2])
            if abs(fine - coarse) < 1e-3 * abs(fine) + 10 * self.rounding / length:
                break  # extrapolation leaves about the square of that
            length /= 4
        return float(extrapolate(fine, coarse))

    def _nearest(self, s: float, count: int) -> list[Section]:
        place = bisect(self.sections, s, key=lambda known: known.s)
        around = self.sections[max(place - count, 0) : place + count]
        return sorted(around, key=lambda known: (abs(known.s - s), -known.s * s))[:count]

    def _guesses(self, s: float, skip: int = 0) -> tuple[Section, Array]:
        """Return the nearest section, and a row for each guess at the conditional mode."""
        near, *others = self._nearest(s, 2 + skip)[skip:]
        straight = near.point + (s - near.s) * self._line
        if not others or not near.axes.size:
            return near, straight[None]
        # How far the next nearest mode is from the straight line. In a heavy tail a location goes
        # on in proportion to s, and the log of a scale in proportion to log s.
        other = others[0]
        offset = other.point - near.point - (other.s - near.s) * self._line
        # Rounding in the held direction would grow with each extrapolation.
        offset = near.axes @ np.linalg.lstsq(near.axes, offset)[0]
        in_s = (s - near.s) / (other.s - near.s)
        in_log_s = (asinh(s) - asinh(near.s)) / (asinh(other.s) - asinh(near.s))
        guesses = straight + np.outer([in_s, in_log_s, 0], offset)
        if abs(near.s) > IN_TAIL:
            # A scale itself goes as a power of s. If it shrinks, any straight line overshoots 0.
            ratios = other.point / near.point
            power = near.point * np.where(ratios > 0, ratios, 1) ** in_log_s
            guesses = np.vstack([guesses, np.where(self._free, power, guesses[0])])
        return near, guesses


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
            if failures > MOST_FAILURES or here.log_mass_beyond < -DEPTH / 2:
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
        if section.log_mass_beyond + 2 * np.log1p(abs(section.s)) < -depth or _is_power(path):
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
