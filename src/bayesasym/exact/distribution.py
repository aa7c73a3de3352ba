"""A distribution on the line, known by its unnormalised log density."""

from typing import Any

import numpy as np

from bayesasym.errors import ApproximationError
from bayesasym.exact.domain import Domain
from bayesasym.exact.floats import first_true
from bayesasym.exact.log_density import LogDensity
from bayesasym.exact.quadrature import LAST_FLOOR, Quadrature
from bayesasym.inputs import Array, Bounds, as_floats, as_level, require


class Distribution:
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

    def logpdf(self, t: Any) -> Any:
        """Return the logarithm of the density at `t`."""
        points = as_floats(t, "t")
        heights = self.log_density(points) - self.quadrature.log_mass
        outside = (points < self._support[0]) | (points > self._support[1]) | np.isnan(heights)
        return np.where(outside & ~np.isnan(points), -np.inf, heights + 0 * np.sign(points))[()]

    @np.errstate(over="ignore")
    def pdf(self, t: Any) -> Any:
        """Return the density at `t`."""
        return np.exp(self.logpdf(t))

    def cdf(self, t: Any) -> Any:
        """Return the probability below `t`, with relative accuracy far into the left tail."""
        return self._probability(as_floats(t, "t"), -1)[()]

    def sf(self, t: Any) -> Any:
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
            least = min(self.pdf(farthest) * self.quadrature.spread, mass[tiny].max() + 1e-9)
            mass[tiny] = self._down_to(least).probability(flat[tiny], side)
            if (least := mass[tiny].min()) < self._deepest.floor:
                mass[tiny] = self._down_to(least).probability(flat[tiny], side)
        mass[flat <= lower], mass[flat >= upper] = side > 0, side < 0
        return mass.reshape(points.shape)

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        """Return the point with probability `q` below it."""
        levels = as_floats(q, "q")
        require((levels >= 0) & (levels <= 1), levels, "q", "lie between 0 and 1")
        result = np.where(levels < 0.5, *self._support)
        for side, mass in ((-1, levels), (1, 1 - levels)):
            if (chosen := (mass > 0) & (mass <= 0.5)).any():
                result[chosen] = self._invert(mass[chosen], side)
        return result[()]

    def _invert(self, mass: Array, side: int) -> Array:
        table = self._down_to(mass.min())
        lower, upper = (np.full(mass.size, end) for end in self._support)
        return first_true(
            lambda t: side * (mass[:, None] - table.probability(t, side)) >= 0, lower, upper
        )

    def median(self) -> float:
        """Return the point with half of the probability on each side."""
        return float(self.ppf(0.5))

    def interval(self, level: float = 0.95) -> Bounds:
        """Return the interval of probability `level` that leaves equal tails."""
        outside = (1 - as_level(level)) / 2
        lower, upper = self.ppf([outside, 1 - outside])
        return float(lower), float(upper)

    def mean(self) -> float:
        """Return the mean, or raise `ApproximationError` if there is none."""
        centre = float(self.quadrature.centre)
        return centre + self._moment(centre, 1, "mean")

    def var(self) -> float:
        """Return the variance, or raise `ApproximationError` if there is none."""
        mean = self.mean()
        return self._moment(mean, 2, "variance") - self._moment(mean, 1, "mean") ** 2

    def std(self) -> float:
        """Return the standard deviation."""
        return float(np.sqrt(self.var()))

    @np.errstate(all="ignore")
    def _moment(self, centre: float, power: int, name: str) -> float:
        value = self.quadrature.moment(centre, power)
        if not np.isfinite(value):
            raise ApproximationError(
                f"The {name} does not exist, because a tail of the density is too heavy. "
                "Use median() and interval(), or a prior with lighter tails."
            )
        return value
