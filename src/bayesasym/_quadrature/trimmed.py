"""A SciPy distribution, evaluated only between the points where its tails run out.

Beyond them SciPy's cdf may be NaN (invgauss), fall back to 0 (norminvgauss), or go round
a circle again (vonmises, which is taken on the one turn about its centre).
"""

import warnings
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import stats

from bayesasym._floats import first_true
from bayesasym._validation import EPS, Array, Mask
from bayesasym.errors import ApproximationError

FARTHEST = 1e150  # its square, which many densities take, is still a float
NEAREST = 1e-280  # SciPy's beta.pdf raises nearer to a pole than this
NEGLIGIBLE = 1e-7  # a probability; SciPy integrates some of its cdfs only to about 1e-8
TAIL = 0.01  # a cdf that stops with more than this to come has failed in the body of its law


class HasDensity(Protocol):
    """Anything with a vectorised density and distribution function."""

    def pdf(self, t: Array, /) -> Array:
        """Return the density."""

    def cdf(self, t: Array, /) -> Array:
        """Return the distribution function."""


def is_scipy(law: object) -> bool:
    """Recognise SciPy's distributions, frozen or not, and a reader's subclasses of them."""
    return isinstance(law, stats.rv_continuous) or type(law).__module__.startswith("scipy.")


class Trimmed:
    """The distribution `law`, with density 0 outside (`lower`, `upper`)."""

    def __init__(self, law: HasDensity, name: str) -> None:
        self.law, self.name = law, name
        # SciPy's newer distributions call it icdf.
        quantile = getattr(law, "ppf" if hasattr(law, "ppf") else "icdf")
        self.median = quantile(0.5)
        if np.ndim(self.median):
            raise ValueError(f"{name} must be one distribution, but its parameters are arrays.")
        if not np.isfinite(self.median):
            raise ValueError(f"{name} has a cdf that is not a number. Check its parameters.")
        spread = np.clip(quantile(0.75) - self.median, np.spacing(abs(self.median)), FARTHEST)
        with warnings.catch_warnings(action="ignore"):  # the search must overshoot each end
            self.lower, self.upper = self._find_end(-1, spread), self._find_end(1, spread)

    def pdf(self, t: Array) -> Array:
        """Return the density."""
        inside = (self.lower < t) & (t < self.upper)
        values = np.zeros(t.shape)
        values[inside] = self.law.pdf(np.copysign(np.maximum(np.abs(t), NEAREST), t)[inside])
        return values

    def cdf(self, t: Array) -> Array:
        """Return the distribution function."""
        inside = (self.lower < t) & (t < self.upper)
        values = np.where(t < self.upper, 0.0, 1.0)
        values[inside] = self.law.cdf(t[inside])
        return values

    def check_ends(self, other_cdf: Callable[[Array], Array]) -> None:
        """Raise if the cdf stops short of its tail, so as to spoil a comparison with another."""
        for side, end in ((-1, self.lower), (1, self.upper)):
            last = np.nextafter([end], self.median)
            if not NEAREST < abs(last) < FARTHEST:
                continue
            (remaining,) = _tail(self.cdf, last, side)
            # A tail, unlike the body, may be lumped at a point that the other law never reaches.
            if remaining < TAIL and min(remaining, *_tail(other_cdf, last, side)) < NEGLIGIBLE:
                continue
            # At a pole like t^(a - 1), the last float holds density x width / a. Allow a = 1e-6.
            if not remaining < 1e6 * self.pdf(last) * np.spacing(abs(last)):
                raise ApproximationError(
                    f"The cdf of {self.name} breaks down at {end:g}, with probability "
                    f"{remaining:.2g} still to come. Pass an object with a more accurate cdf."
                )

    def _find_end(self, side: int, spread: float) -> float:
        """Return the first point on one side at which the tail vanishes or stops falling."""
        # Distances from the median double, in short runs so that none lies far past the end.
        distances, masses = np.zeros(1), np.ones(1)
        while (falling := _is_falling(masses[1:], masses[:-1])).all():
            if distances[-1] > FARTHEST:
                return side * np.inf
            fresh = max(spread, 2 * distances[-1]) * 2.0 ** np.arange(6)
            distances = np.append(distances, fresh)
            masses = np.append(masses, _tail(self.law.cdf, self.median + side * fresh, side))
        last = np.argmin(falling)

        def has_ended(outward: Array) -> Mask:
            return ~_is_falling(_tail(self.law.cdf, side * outward, side), masses[last])

        bracket = side * self.median + distances[last : last + 2]
        return side * first_true(has_ended, bracket[:1], bracket[1:]).item()


def _tail(cdf: Callable[[Array], Array], t: Array, side: int) -> Array:
    return cdf(t) if side < 0 else 1 - cdf(t)


def _is_falling(mass: Array, previous: Array | float) -> Mask:
    return (mass > EPS) & (mass <= previous)
