"""What every law on the line has in common."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from bayesasym._floats import first_true
from bayesasym._validation import (
    EPS,
    Array,
    Bounds,
    Mask,
    Values,
    as_floats,
    as_integer,
    as_level,
    require,
)
from bayesasym.errors import ApproximationError
from bayesasym.tables import Table, to_precision

MOST_DRAWS = 1e8  # 800 MB
BLOCK = 2**14  # draws at a time, which bounds the memory of the search for their quantiles


class Law(ABC):
    """A law on the line, with the methods of a frozen SciPy distribution.

    A subclass gives the density, the two tail probabilities, the mean and the variance. Each
    method takes a number or an array, and returns the same shape.
    """

    def support(self) -> Bounds:
        """Return the ends of the interval outside which the density is zero."""
        return -np.inf, np.inf

    @abstractmethod
    def pdf(self, t: ArrayLike) -> Values:
        """Return the density at `t`."""

    @abstractmethod
    def cdf(self, t: ArrayLike) -> Values:
        """Return the probability below `t`."""

    @abstractmethod
    def sf(self, t: ArrayLike) -> Values:
        """Return the probability above `t`."""

    @abstractmethod
    def mean(self) -> float:
        """Return the mean."""

    @abstractmethod
    def var(self) -> float:
        """Return the variance."""

    @np.errstate(all="ignore")
    def logpdf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the density at `t`."""
        return np.log(self.pdf(t))

    @np.errstate(all="ignore")
    def logcdf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the probability below `t`."""
        return _log_probability(self.cdf(t), self.sf(t))

    @np.errstate(all="ignore")
    def logsf(self, t: ArrayLike) -> Values:
        """Return the logarithm of the probability above `t`."""
        return _log_probability(self.sf(t), self.cdf(t))

    @np.errstate(all="ignore")
    def ppf(self, q: ArrayLike) -> Values:
        """Return the point with probability `q` below it."""
        return self._quantile(q, -1)

    @np.errstate(all="ignore")
    def isf(self, q: ArrayLike) -> Values:
        """Return the point with probability `q` above it."""
        return self._quantile(q, 1)

    def _quantile(self, q: ArrayLike, towards: int) -> Values:
        levels = as_floats(q, "q")
        require((levels >= 0) & (levels <= 1), levels, "q", "lie between 0 and 1")
        result = np.where(towards * (levels - 0.5) > 0, *self.support())
        # Each tail is solved from its own side, where a small probability keeps its digits.
        for side, mass in ((towards, levels), (-towards, 1 - levels)):
            if (chosen := (mass > 0) & (mass <= 0.5)).any():
                result[chosen] = self._cut_off(mass[chosen], side)
        return result[()]

    def _cut_off(self, mass: Array, side: int) -> Array:
        """Return the points with `mass` below them if `side` is -1, or above them if it is 1."""
        return bisect_tail(self.cdf if side < 0 else self.sf, mass, side, *self.support())

    def median(self) -> float:
        """Return the point with half of the probability on each side."""
        return float(self.ppf(0.5))

    def interval(self, level: float = 0.95) -> Bounds:
        """Return the interval of probability `level` that leaves equal tails."""
        outside = (1 - as_level(level)) / 2
        lower, upper = self.ppf([outside, 1 - outside])
        return float(lower), float(upper)

    def std(self) -> float:
        """Return the standard deviation."""
        if (variance := self.var()) < 0:
            raise ApproximationError(
                f"The approximate variance is {variance:.3g}, so there is no standard deviation. "
                "Use a lower order, or the exact posterior."
            )
        return float(np.sqrt(variance))

    def _repr_html_(self) -> str:
        lower, median, upper = self.ppf([0.025, 0.5, 0.975])
        row = {"mean": _if_any(self.mean), "sd": _if_any(self.std)}
        row |= {"2.5%": lower, "median": median, "97.5%": upper}
        # A quarter of the interval stands for the s.d., which may not exist.
        shown = {
            heading: ["none" if value is None else to_precision(value, (upper - lower) / 4)]
            for heading, value in row.items()
        }
        return Table({"": [repr(self)], **shown}).html()


class ProperLaw(Law):
    """A law whose density is nowhere negative, so that it can be drawn from."""

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
    ) -> Values:
        """Return independent draws.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result, with up to 1e8 entries. By default it is one number.
        random_state : int or Generator, optional
            By default the draws differ from call to call.
        """
        lengths = np.atleast_1d([] if size is None else size)
        shape = tuple(as_integer(length, "size", 0, MOST_DRAWS) for length in lengths)
        count = as_integer(math.prod(shape), "size", 0, MOST_DRAWS)
        legacy = isinstance(random_state, np.random.RandomState)
        rng: Any = random_state if legacy else np.random.default_rng(random_state)
        uniforms = rng.random(count) + 2.0**-55  # never 0, whose quantile may be infinite
        blocks = np.array_split(uniforms, count // BLOCK + 1)
        return np.concatenate([self._from_uniform(u) for u in blocks]).reshape(shape)[()]

    def _from_uniform(self, uniforms: Array) -> Array:
        return self.ppf(uniforms)


def _log_probability(probability: Values, complement: Values) -> Values:
    return np.where(probability < 0.5, np.log(probability), np.log1p(-complement))[()]


def bisect_tail(
    tail: Callable[[Array], Values], mass: Array, side: int, lower: ArrayLike, upper: ArrayLike
) -> Array:
    """Solve ``tail(t) == mass`` between two points, where `tail` falls towards `side`."""
    left, right = (np.full(mass.size, end, float) for end in (lower, upper))
    return first_true(lambda t: side * (mass[:, None] - tail(t)) >= 0, left, right)


def _if_any(moment: Callable[[], float]) -> float | None:
    try:
        return moment()
    except ApproximationError:
        return None


# --------------------------------------------------------------------------------------------------
# A SciPy distribution, evaluated only between the points where its tails run out.
#
# Beyond them SciPy's cdf may be NaN (invgauss), fall back to 0 (norminvgauss), or go round a circle
# again (vonmises, which is taken on the one turn about its centre).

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
