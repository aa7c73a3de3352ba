"""The law of one quantity, from weighted draws."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from bayesasym._quadrature.law import ProperLaw
from bayesasym._validation import Array, Bounds, Values, as_floats
from bayesasym.joint.sample import Sample
from bayesasym.joint.target import Transform

# The density's bins are equal in arcsinh(r), for a deviation r of unit scale. So they are fine
# where it usually falls, and a few of them reach r = 4 million.
WIDTH = 0.02
EDGES = np.arange(-800, 801) * WIDTH


class WeightedMarginal(ProperLaw):
    """A law whose cdf joins up the weighted draws, and whose density is a kernel estimate.

    `moment` returns the mean when given 1 and the variance when given 2, or raises.
    """

    def __init__(
        self, name: str, sample: Sample, values: Array, ends: Bounds, moment: Callable[[int], float]
    ) -> None:
        self._name, self._ends, self._moment = name, ends, moment
        self._values, self._below = sample.steps(values)
        # The tail beyond each of these holds too few draws for its weight to be an estimate.
        self._reach = [sample.reach(side * values) * side for side in (-1, 1)]
        self._draws, self._weights, self._effective = values, sample.weights, sample.effective

    def support(self) -> Bounds:
        """Return the parameter's bounds."""
        return self._ends

    def cdf(self, t: ArrayLike) -> Values:
        """Return the probability below `t`. It is 0 or 1 beyond the reach of the draws."""
        points = as_floats(t, "t")
        inside = np.interp(points, self._values, self._below)
        return np.where(points < self._reach[0], 0, np.where(points >= self._reach[1], 1, inside))[
            ()
        ]

    def sf(self, t: ArrayLike) -> Values:
        """Return the probability above `t`."""
        return 1 - self.cdf(t)

    def _cut_off(self, mass: Array, side: int) -> Array:
        return np.interp(mass if side < 0 else 1 - mass, self._below, self._values)

    @np.errstate(all="ignore")
    def pdf(self, t: ArrayLike) -> Values:
        """Return the density at `t`, which is good to a few per cent of its peak."""
        points = as_floats(t, "t")
        transform, centre, scale, heights = self._smoothed
        u = transform.to_line(points[..., None])
        r = (u[..., 0] - centre) / scale
        density = np.interp(np.arcsinh(r), EDGES[:-1] + WIDTH / 2, heights, 0, 0)
        density /= np.hypot(1, r) * scale * np.exp(transform.from_line(u)[1])
        return np.where((points <= self._ends[0]) | (points >= self._ends[1]), 0, density)[()]

    @cached_property
    def _smoothed(self) -> tuple[Transform, float, float, Array]:
        """Smooth on the unbounded scale, where no mass can leak past a bound."""
        transform = Transform(*np.reshape(self._ends, (2, 1)))
        lower, centre, upper = transform.to_line(self.ppf([[0.16], [0.5], [0.84]]))[:, 0]
        scale = upper - lower
        r = (transform.to_line(self._draws[:, None])[:, 0] - centre) / scale
        bandwidth = 0.35 * self._effective ** (-1 / 9)  # the rate that suits the kernel below
        # The bias grows with the square of the bandwidth, so this combination cancels it.
        bins = np.histogram(np.arcsinh(r), EDGES, weights=self._weights)[0]
        fine, coarse = (ndimage.gaussian_filter1d(bins, k * bandwidth / WIDTH) for k in (1, 2**0.5))
        masses = np.maximum(2 * fine - coarse, 0)
        return transform, centre, scale, masses / masses.sum() / WIDTH

    def mean(self) -> float:
        """Return the mean."""
        return self._moment(1)

    def var(self) -> float:
        """Return the variance."""
        return self._moment(2)

    def __repr__(self) -> str:
        return f"Marginal of {self._name}"
