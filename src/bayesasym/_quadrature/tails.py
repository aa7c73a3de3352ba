"""The mass between the last point that floats can follow and an end of the support.

Let s be the number of factors of e by which the distance to the end has changed. Nearly every
density times that distance falls exponentially in s, and the rate decides whether the posterior
is proper and which moments it has. Any other is followed much further with mpmath.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import mpmath
import numpy as np
import sympy as sp
from scipy import interpolate
from sympy.codegen.cfunctions import log1p

from bayesasym._floats import LARGEST
from bayesasym._quadrature.domain import ORDINARY
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.precision import TRUSTED, checked, differences
from bayesasym._symbolic.expressions import theta
from bayesasym._validation import Array
from bayesasym.errors import ApproximationError, ImproperPosteriorError

FLAT = 1e-8  # a fall this small may be rounding, as may 1e-14 of the level, which is about s
DOUBT = 1e-7  # the most that an extrapolation may leave uncertain, as a share of the whole
LOG_LEAST = -700  # the log of nearly the least float
STEEP = 200  # a rate of decay at which every moment that can be asked for exists
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


@dataclass(frozen=True)
class Tail:
    """The stretch from `start` to `end`. The log density of s is `base` at the start.

    At each of `steps` it is `levels` more than that. From the third last step on, the level
    is continued as a straight line.
    """

    start: float
    end: float
    base: float
    steps: Array
    levels: Array

    def decays(self) -> tuple[float, float]:
        """Return the rate at which the level falls over each of the last two steps."""
        (s0, s1, s2), (l0, l1, l2) = self.steps[-3:].tolist(), self.levels[-3:].tolist()
        return (l0 - l1) / (s1 - s0), (l1 - l2) / (s2 - s1)

    def resolution(self) -> float:
        """Return the least rate that can be told from none, over the last step."""
        return float((FLAT + 1e-14 * self.steps[-1]) / (self.steps[-1] - self.steps[-2]))

    @cached_property
    def log_mass(self) -> float:
        """The log of the tail's integral."""
        return self.log_moment(0)[0]

    def log_moment(self, power: float) -> tuple[float, float]:
        """Return the log integral of (theta / start)^power, and the log of its uncertainty."""
        first, second = (decay - power for decay in self.decays())
        if not min(first, second) > self.resolution():
            return np.inf, np.inf
        last = self.levels[-3] + power * self.steps[-3] - np.log(first)
        doubt = last + np.log(abs(second / first - 1))
        if self.steps.size > 3:
            last = np.logaddexp(last, self._log_curved_part(np.zeros(1), power)[0])
        return float(self.base + last), float(self.base + doubt)

    def mean_height(self) -> float:
        """Return the mean of the log density of theta, as a derivative of log(integral of f^t)."""
        side, origin = (1, 0.0) if np.isinf(self.end) else (-1, self.end)
        step = 1e-5 * min(self.decays()[0], 1)  # near the cube root of rounding
        above, below = (
            replace(self, base=0.0, levels=(1 + t) * self.levels).log_moment(-side * t)[0]
            for t in (step, -step)
        )
        return self.base - float(np.log(abs(self.start - origin))) + (above - below) / (2 * step)

    def position(self) -> float:
        """Return the mean of a tail at a finite end, and otherwise the start."""
        if np.isinf(self.end):
            return self.start
        decay = self.decays()[0]
        return self.end + (self.start - self.end) * decay / (decay + 1)

    def share_beyond(self, points: Array) -> Array:
        """Return the share of the tail's mass that lies between each point and `end`."""
        if np.isfinite(self.end):
            ratio = (points - self.end) / (self.start - self.end)
        else:
            ratio = 1 / np.maximum(points / self.start, 1)
        ratio, decay = np.clip(ratio, 0, 1), self.decays()[0]
        if self.steps.size == 3:
            return ratio**decay
        within = (ratio > 0) & (ratio < 1)
        steps = -np.log(ratio[within])
        line = self.levels[-3] - decay * np.maximum(steps - self.steps[-3], 0) - np.log(decay)
        beyond = np.logaddexp(line, self._log_curved_part(steps, 0))
        ratio[within] = np.exp(beyond - (self.log_mass - self.base))
        return ratio

    def _log_curved_part(self, firsts: Array, power: float) -> Array:
        """Integrate a spline through the levels, from each of `firsts` to the third last step."""
        curve = interpolate.make_interp_spline(self.steps, self.levels, min(7, self.steps.size - 1))
        edges = np.maximum(self.steps[:-2], np.minimum(firsts, self.steps[-3])[:, None])
        half = np.diff(edges)[..., None] / 2
        nodes = edges[:, :-1, None] + half * (_NODES + 1)
        terms = curve(nodes) + power * nodes + np.log(half * _WEIGHTS)
        return np.logaddexp.reduce(np.logaddexp.reduce(terms, axis=2), axis=1)


def fit_tails(log_density: LogDensity, starts: Array, ends: Array, log_total: float) -> list[Tail]:
    """Fit each tail that is not empty, given a rough value of the log of the whole mass.

    Raises `ImproperPosteriorError` if one has an infinite integral.
    """
    origins = np.where(np.isfinite(ends), ends, 0)[:, None]
    # Beside a non-zero end we use the few floats that are nearer still, if they are accurate.
    # Towards 0 or infinity the next step might overflow, so we step back instead.
    noisy = ~(log_density.noise(ends + (starts - ends) / 256) < TRUSTED)
    nearer = (ends != 0) & ~(noisy & (np.abs(starts / ends - 1) < 1e-3))
    # The steps are short if rounding has stopped the search not far from the mass.
    factors = np.where(np.abs(np.log(np.abs(starts - origins[:, 0]))) < ORDINARY, 2.0, 16.0)
    ratios = np.where(nearer, 1 / factors, factors)[:, None]
    points = origins + (starts[:, None] - origins) * ratios ** np.arange(3)
    log_distances = np.log(np.abs(points - origins))
    heights, errors, failed = checked(log_density, points, TRUSTED)
    levels, noise = heights + log_distances, errors[:, 0]
    steps = (log_distances - log_distances[:, :1]) * np.where(np.isfinite(ends), -1, 1)[:, None]
    bases = levels[:, 0].copy()
    inwards = steps[:, 1] < 0  # the same line is then carried outwards
    levels[inwards], steps[inwards] = 2 * levels[inwards, :1] - levels[inwards], -steps[inwards]

    tails = []
    for i in np.flatnonzero(np.isfinite(bases)):
        base = float(bases[i])
        # An end with many digits, such as pi, is rounded, and mpmath would pass the true one.
        exact = np.frexp(origins[i, 0])[0] * 2**32 % 1 == 0
        if not np.isfinite(levels[i]).all() or (failed[i, 0] and not exact):
            if base > log_total + np.log(10 * DOUBT):
                raise _out_of_reach(ends[i])
            continue
        tail = Tail(float(starts[i]), float(ends[i]), base, steps[i], levels[i] - base)
        if base < log_total + LOG_LEAST and tail.decays()[0] > STEEP:
            continue
        by_floats = True
        # Where it is cheap, mpmath is called well before the doubt would mean a refusal.
        allowed = DOUBT / 1e4 if log_density.terms < 1000 else 10 * DOUBT
        if exact and _in_doubt(tail, noise[i], log_total + np.log(allowed)):
            tail = _follow(log_density, tail, cancels=failed[i, 0] or not noise[i] < FLAT / 100)
            by_floats = tail.steps.size == 3 and tail.levels[1] < 0  # the fall itself overflowed
        if by_floats and base < log_total + LOG_LEAST and not noise[i] < TRUSTED:
            continue  # rounding hides the rate, where the density is far below the least float
        _check(tail, log_total)
        tails.append(tail)
    return tails


def _in_doubt(tail: Tail, noise: float, log_allowed: float) -> bool:
    """Say whether a straight line leaves the mass, or the existence of a moment, uncertain."""
    first, second = tail.decays()
    error = abs(second - first) + noise
    rising = max(first, second) < -1 - 4 * noise
    if error < FLAT / 10 or (rising and not 1 / LARGEST < abs(tail.start) < LARGEST):
        return False
    # Beyond a rate of 2 both moments exist; the margin is for a rate that is still drifting.
    if min(first, second) < (3 if np.isinf(tail.end) else 0.5) + 4 * noise:
        return True
    return bool(tail.log_mass + np.log(error / first) > log_allowed)


def _follow(log_density: LogDensity, tail: Tail, cancels: bool) -> Tail:
    """Evaluate with mpmath at steps that grow by a quarter, until the level is straight in them."""
    side, steps, levels = 1 if np.isinf(tail.end) else -1, np.zeros(0), np.zeros(0)
    origin = tail.end if np.isfinite(tail.end) else 0.0
    start = tail.start - origin
    if origin:
        log_density = _shifted(log_density, origin)
        # The shift changes what cancels, so compare two precisions.
        rough, fine = (differences(log_density, [start / 1e90], digits) for digits in (40, 200))
        cancels = not np.allclose(rough, fine)
    # The digits must reach from the largest term, which may be a square, down to the rate.
    first = abs(np.log(abs(start))) + np.log10(1 + abs(tail.base))
    # Terms that cancel need more digits at every step, so s stops at 1600 and not 3e9.
    plan = 4 * (1.25 ** np.arange(28 if cancels else 92) - 1)
    for some in np.split(plan, np.arange(4, plan.size, 4)):
        digits = 40 + cancels * int(first + some[-1])
        with mpmath.workdps(digits):
            points = [start * mpmath.exp(side * step) for step in [0, *some.tolist()]]
        heights = differences(log_density, points, digits)
        base, found = heights[0] + np.log(abs(start)), heights[1:] + side * some
        if not np.isfinite(found).all():
            break
        steps, levels = np.append(steps, some), np.append(levels, found)
        tail = replace(tail, base=base, steps=steps, levels=levels)
        earlier, later = tail.decays()
        if abs(later - earlier) < tail.resolution() / 10 or found[-1] + 2 * some[-1] < LOG_LEAST:
            break
    return tail


def _shifted(log_density: LogDensity, origin: float) -> LogDensity:
    """Measure theta from an end, so that a distance such as 1 - theta needs no subtraction."""

    def shift(formula: sp.Expr) -> sp.Expr:
        moved = formula.xreplace({theta: theta + sp.Rational(origin)})
        return moved.replace(log1p, lambda u: sp.log(1 + u) if u.subs(theta, 0) == -1 else log1p(u))

    shifted = copy(log_density)
    shifted.summed, shifted.rest = shift(shifted.summed), shift(shifted.rest)
    return shifted


def _check(tail: Tail, log_total: float) -> None:
    log_mass, log_doubt = tail.log_moment(0)
    if log_mass == np.inf:
        raise ImproperPosteriorError(
            f"The likelihood times the prior has an infinite integral near theta = {tail.end:g}, "
            "so there is no posterior. Use a proper prior, or one with less weight there."
        )
    if tail.levels[1] > 0:  # a peak lies further out, and the steps are too long to measure it
        log_doubt = log_mass
    if log_doubt > max(log_mass, log_total) + np.log(10 * DOUBT):
        raise _out_of_reach(tail.end)


def _out_of_reach(end: float) -> ApproximationError:
    return ApproximationError(
        f"The mass near theta = {end:g} dies away too slowly, or lies too close to it, to be "
        "summed; the posterior may be improper. Change the parameter (to log theta or "
        "1 - theta, say), or use a prior with less weight there."
    )
