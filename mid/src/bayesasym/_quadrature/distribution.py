"""A distribution on the line, known by its unnormalised log density."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._quadrature.domain import Domain
from bayesasym._quadrature.law import Law, bisect_tail
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.quadrature import LAST_FLOOR, Quadrature
from bayesasym._validation import Array, Bounds, Values, as_floats
from bayesasym.errors import ApproximationError


class Distribution(Law):
    """A density normalised by quadrature, with the methods of a frozen SciPy distribution."""

    @np.errstate(all="ignore")
    def __init__(self, log_density: LogDensity) -> None:
        self.log_density, self._support = log_density, log_density.support
        self.domain = Domain(log_density)
        self.quadrature = self._deepest = Quadrature(self.domain)

    def _down_to(self, probability: float) -> Quadrature:
        """Return a quadrature that gives probabilities this small to about ten digits."""
        if max(probability, LAST_FLOOR) < self._deepest.floor:
            self._deepest = self._deepest.deepened(probability / 1e4)  # to spare the next call
        return self._deepest

    def support(self) -> Bounds:
        """Return the ends of the interval outside which the density is zero."""
        return self._support

    def logpdf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the density at `t`."""
        points = as_floats(t, "t")
        heights = self.log_density(points) - self.quadrature.log_mass
        outside = (points < self._support[0]) | (points > self._support[1]) | np.isnan(heights)
        return np.where(outside & ~np.isnan(points), -np.inf, heights + 0 * np.sign(points))[()]

    @np.errstate(over="ignore")
    def pdf(self, t: ArrayLike) -> Values:
        """Return the density at `t`."""
        return np.exp(self.logpdf(t))

    def cdf(self, t: ArrayLike) -> Values:
        """Return the probability below `t`, with relative accuracy far into the left tail."""
        return self._probability(as_floats(t, "t"), -1)[()]

    def sf(self, t: ArrayLike) -> Values:
        """Return the probability above `t`, with relative accuracy far into the right tail."""
        return self._probability(as_floats(t, "t"), 1)[()]

    @np.errstate(all="ignore")
    def _probability(self, points: Array, side: int) -> Array:
        flat = points.ravel()
        mass = self.quadrature.probability(flat, side)
        lower, upper = self._support
        tiny = (mass < self.quadrature.floor / 100) & (flat > lower) & (flat < upper)
        if tiny.any():
            # The density at the farthest point gives a first guess of the least probability.
            farthest = side * (side * flat[tiny]).max()
            least = min(float(self.pdf(farthest)) * self.quadrature.spread, mass[tiny].max() + 1e-9)
            mass[tiny] = self._down_to(least).probability(flat[tiny], side)
            if (least := mass[tiny].min()) < self._deepest.floor:
                mass[tiny] = self._down_to(least).probability(flat[tiny], side)
        mass[flat <= lower], mass[flat >= upper] = side > 0, side < 0
        return mass.reshape(points.shape)

    def _cut_off(self, mass: Array, side: int) -> Array:
        tail = partial(self._down_to(mass.min()).probability, side=side)
        return bisect_tail(tail, mass, side, *self._support)

    def mean(self) -> float:
        """Return the mean, or raise `ApproximationError` if there is none."""
        centre = float(self.quadrature.centre)
        return centre + self._moment(centre, 1, "mean")

    def var(self) -> float:
        """Return the variance, or raise `ApproximationError` if there is none."""
        mean = self.mean()
        return self._moment(mean, 2, "variance") - self._moment(mean, 1, "mean") ** 2

    def __repr__(self) -> str:
        return f"Distribution(support=({self._support[0]:g}, {self._support[1]:g}))"

    @np.errstate(all="ignore")
    def _moment(self, centre: float, power: int, name: str) -> float:
        value = self.quadrature.moment(centre, power)
        if not np.isfinite(value):
            raise ApproximationError(
                f"The {name} does not exist, because a tail of the density is too heavy. "
                "Use median() and interval(), or a prior with lighter tails."
            )
        return value
