"""Interval arithmetic: from bounds on the arguments to bounds on the result.

Bounds are arrays, so one operation serves many intervals. They are not rounded outwards, and
so hold up to rounding error. NaN means that the result is undefined, or that nothing is known.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesasym._validation import Array

Bound: TypeAlias = Array | float


class Interval:
    """The numbers from `lower` to `upper`, each of which is a float or an array."""

    __slots__ = ("lower", "upper")

    def __init__(self, lower: Bound, upper: Bound) -> None:
        self.lower, self.upper = lower, upper

    def __add__(self, other: "Interval") -> "Interval":
        if self is ZERO or other is ZERO:
            return other if self is ZERO else self
        return Interval(self.lower + other.lower, self.upper + other.upper)

    def __neg__(self) -> "Interval":
        return self.scaled(-1.0)

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def __mul__(self, other: "Interval") -> "Interval":
        if self is ZERO or other is ZERO:
            return ZERO
        if isinstance(self.lower, float) and self.lower == self.upper:
            return other.scaled(self.lower)
        if isinstance(other.lower, float) and other.lower == other.upper:
            return self.scaled(other.lower)
        return hull([a * b for a in (self.lower, self.upper) for b in (other.lower, other.upper)])

    def scaled(self, factor: float) -> "Interval":
        """Multiply by a number."""
        if self is ZERO or factor == 1:
            return self
        if factor > 0:
            return Interval(factor * self.lower, factor * self.upper)
        return Interval(factor * self.upper, factor * self.lower) if factor else ZERO

    def absolute(self) -> "Interval":
        """Return bounds on the absolute value."""
        below = -self.lower
        least = np.maximum(np.maximum(self.lower, -self.upper), 0.0)
        return Interval(least, np.maximum(below, self.upper))

    def squared(self) -> "Interval":
        """Return bounds on the square, which unlike ``self * self`` are never negative."""
        if self is ZERO:
            return ZERO
        size = self.absolute()
        return Interval(size.lower * size.lower, size.upper * size.upper)


ZERO = Interval(0.0, 0.0)
ONE = Interval(1.0, 1.0)


def hull(values: Iterable[Bound]) -> Interval:
    """Return the least interval that holds the values. It ignores NaN, which is 0 times inf."""
    values = list(values)
    return Interval(reduce(np.fmin, values), reduce(np.fmax, values))


class Enclosure(NamedTuple):
    """Bounds on a function of theta, and on its first two derivatives, over an interval."""

    value: Interval
    slope: Interval = ZERO
    curvature: Interval = ZERO

    def plus(self, other: "Enclosure") -> "Enclosure":
        """Enclose the sum of two functions."""
        return Enclosure(
            self.value + other.value, self.slope + other.slope, self.curvature + other.curvature
        )

    def times(self, other: "Enclosure") -> "Enclosure":
        """Enclose the product of two functions, by the product rule."""
        (u, du, ddu), (v, dv, ddv) = self, other
        return Enclosure(u * v, du * v + u * dv, ddu * v + (du * dv).scaled(2.0) + u * ddv)

    def chain(self, value: Interval, first: Interval, second: Interval) -> "Enclosure":
        """Enclose g of this function by the chain rule, given bounds on g, g' and g'' there."""
        curvature = second * self.slope.squared() + first * self.curvature
        return Enclosure(value, first * self.slope, curvature)


def constant(value: float) -> Enclosure:
    """Enclose a number."""
    return Enclosure(Interval(value, value))
