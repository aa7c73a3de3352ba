"""A distribution on the line, known by its unnormalised log density."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesasym.errors import ApproximationError
from bayesasym.exact.floats import first_true
from bayesasym.exact.log_sum import LogSum
from bayesasym.exact.quadrature import Quadrature
from bayesasym.exact.survey import survey
from bayesasym.inputs import Array, Bounds, as_floats, as_level, require


class Distribution:
    """A density normalised by quadrature, with the methods of a frozen SciPy distribution."""

    @np.errstate(all="ignore")
    def __init__(self, log_density: LogSum, support: Bounds) -> None:
        self.log_density, self._support = log_density, support
        self.survey = survey(log_density, support)
        self.quadrature = Quadrature(log_density, self.survey, floor=1e-5)

    @cached_property
    def _far_tails(self) -> Quadrature:
        return Quadrature(self.log_density, self.survey, floor=1e-290)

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
        tiny = (mass < 1e-8) & (flat > lower) & (flat < upper)
        if tiny.any():
            mass[tiny] = self._far_tails.probability(flat[tiny], side)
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
        table = self.quadrature if mass.min() > 1e-8 else self._far_tails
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
