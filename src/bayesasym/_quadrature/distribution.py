"""A distribution on the line, known by its unnormalised log density."""

from copy import copy
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._quadrature.domain import Domain
from bayesasym._quadrature.expectation import expectation
from bayesasym._quadrature.integrand import Function, Integrand
from bayesasym._quadrature.law import ProperLaw, bisect_tail
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.maximum import maximum
from bayesasym._quadrature.precision import accurately
from bayesasym._quadrature.quadrature import LAST_FLOOR, Quadrature
from bayesasym._symbolic.expressions import theta
from bayesasym._validation import TINY, Array, Bounds, Values, as_floats, as_integer
from bayesasym.errors import ApproximationError

CELLS = 128  # in each panel; a straight density in each is then out by under 1e-6 in probability


class Distribution(ProperLaw):
    """A density normalised by quadrature, with the methods of a frozen SciPy distribution."""

    @np.errstate(all="ignore")
    def __init__(self, log_density: LogDensity) -> None:
        self.log_density, self._support = log_density, log_density.support
        self.domain = Domain(log_density)
        self.quadrature = self._deepest = Quadrature(self.domain)

    def _down_to(self, probability: float) -> Quadrature:
        """Return a quadrature that gives probabilities this small to about ten digits."""
        if max(probability, LAST_FLOOR) < self._deepest.floor:
            self._deepest = self._deepest.deepened(probability / 1e4)  # and spare the next call
        return self._deepest

    def support(self) -> Bounds:
        """Return the ends of the interval outside which the density is zero."""
        return self._support

    def logpdf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the density at `t`."""
        points = as_floats(t, "t")
        inside = (points >= self._support[0]) & (points <= self._support[1])
        heights = np.where(np.isnan(points), np.nan, -np.inf)
        heights[inside] = np.fmax(accurately(self.log_density, points[inside]), -np.inf)
        return (heights - self.quadrature.log_mass)[()]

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
        # A hundredth of the floor still has nine digits.
        tiny = (mass < self.quadrature.floor / 100) & (flat > lower) & (flat < upper)
        if tiny.any():
            # The density at the farthest point gives a first guess of the least probability.
            farthest = side * (side * flat[tiny]).max()
            guess = float(self.pdf(farthest)) * self.quadrature.spread
            least = min(guess, self.quadrature.floor / 100)
            mass[tiny] = self._down_to(least).probability(flat[tiny], side)
            if (least := mass[tiny].min()) < self._deepest.floor:
                mass[tiny] = self._down_to(least).probability(flat[tiny], side)
        mass[flat <= lower], mass[flat >= upper] = side > 0, side < 0
        return mass.reshape(points.shape)

    def logcdf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the probability below `t`, however small that is."""
        return self._beyond_floats(super().logcdf(t), as_floats(t, "t"), -1)

    def logsf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the probability above `t`, however small that is."""
        return self._beyond_floats(super().logsf(t), as_floats(t, "t"), 1)

    @np.errstate(all="ignore")
    def _beyond_floats(self, logs: Values, points: Array, side: int) -> Values:
        """Where a tail's probability has underflowed, integrate that tail as a law of its own."""
        logs, (lower, upper) = np.array(logs), self._support
        lost = (logs < np.log(LAST_FLOOR)) & np.isfinite(self.logpdf(points))
        for i in np.flatnonzero(lost & (points > lower) & (points < upper)):
            tail, point = copy(self.log_density), float(points.flat[i])
            tail.support = (lower, point) if side < 0 else (point, upper)
            logs.flat[i] = Quadrature(Domain(tail)).log_mass - self.quadrature.log_mass
        return logs[()]

    def _cut_off(self, mass: Array, side: int) -> Array:
        tail = partial(self._down_to(mass.min()).probability, side=side)
        return bisect_tail(tail, mass, side, *self._support)

    @cached_property
    def mode(self) -> float:
        """The value of theta where the density is highest; it may be an end.

        Reading it raises `NotIdentifiedError` if two peaks tie or the top is flat.
        """
        return maximum(self.domain, self.quadrature.coverage.cells, "mode", prefer=self._support)

    def mean(self) -> float:
        """Return the mean, or raise `ApproximationError` if there is none."""
        centre = float(self.quadrature.centre)
        return centre + self._moment(centre, 1, "mean")

    def var(self) -> float:
        """Return the variance, or raise `ApproximationError` if there is none."""
        mean = self.mean()
        return self._moment(mean, 2, "variance") - self._moment(mean, 1, "mean") ** 2

    def expect(self, g: Function = theta) -> float:
        """Return the mean of g, to about 1e-10 of the mean of its absolute value.

        Parameters
        ----------
        g : sympy.Expr or callable
            A formula in ``theta``, a condition such as ``theta > 1``, or a function of a number or
            an array. Prefer a formula, whose every jump and pole is known. A callable is only
            sampled, so it can hide a spike narrower than 0.01 s.d., and a pole or an overflow that
            lies where the posterior has next to no mass.

        Raises
        ------
        ApproximationError
            If the mean is infinite or undefined, or depends on probabilities below 1e-290.
        """
        return expectation(Integrand(g, self._support), self.domain, self._down_to)

    def moment(self, order: int) -> float:
        """Return the mean of ``theta**order``, or raise `ApproximationError` if there is none.

        Parameters
        ----------
        order : int
            From 0 to 100.
        """
        return self.expect(theta ** as_integer(order, "order", 0, 100))

    def stats(self, moments: str = "mv") -> float | tuple[float, ...]:
        """Return some of the mean, variance, skewness and excess kurtosis, in that order.

        Parameters
        ----------
        moments : str
            Any of the letters "mvsk".
        """
        if not moments or set(moments) - set("mvsk"):
            raise ValueError(f"moments must be some of the letters 'mvsk', not {moments!r}.")

        def standardised(power: int) -> float:
            return self.expect(((theta - self.mean()) / self.std()) ** power)

        every = [self.mean, self.var, lambda: standardised(3), lambda: standardised(4) - 3]
        found = [get() for letter, get in zip("mvsk", every, strict=True) if letter in moments]
        return tuple(found) if len(found) > 1 else found[0]

    def entropy(self) -> float:
        """Return the mean of minus the log density."""
        if not np.isfinite(found := self.quadrature.entropy()):
            raise ApproximationError(
                "The entropy is infinite, or depends on a tail that is too heavy to sum."
            )
        return found

    @np.errstate(all="ignore")
    def _from_uniform(self, uniforms: Array) -> Array:
        """Find each draw's cell in a fine table, and invert a straight density within it."""
        left, width, below, mass, slope = self._cells
        i = np.maximum(below.searchsorted(uniforms) - 1, 0)
        share, slope = (uniforms - below[i]) / mass[i], slope[i]
        position = 2 * share / (1 - slope + np.sqrt((1 - slope) ** 2 + 4 * slope * share))
        draws = left[i] + width[i] * position
        in_no_cell = ~((share >= 0) & (share <= 1))
        draws[in_no_cell] = self.ppf(uniforms[in_no_cell])
        return draws

    @cached_property
    def _cells(self) -> Array:
        """For each cell: its start and width, the mass below and in it, and a relative slope."""
        cuts, density = self.quadrature.cells(CELLS)
        below = np.maximum.accumulate(self.quadrature.cdf(cuts).ravel()).reshape(cuts.shape)
        slope = np.diff(density) / (density[:, 1:] + density[:, :-1] + TINY)
        table = [cuts[:, :-1], np.diff(cuts), below[:, :-1], np.diff(below), slope]
        return np.reshape(table, (len(table), -1))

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
