"""The algebra of the posterior expansion, for symbols and for floats alike.

With eps = n^(-1/2), the posterior density of h is proportional to

    phi(h) * exp(sum of likelihood[k] h^(k+2) eps^k) * (sum of prior[k] h^k eps^k).

A polynomial in h is a list of coefficients, lowest power first, and a series is a list with
one entry for each power of eps. A coefficient is anything that can be added and multiplied.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from bayesasym._validation import as_integer

HIGHEST_ORDER = 16
Polynomial = list[Any]


def as_order(order: Any) -> int:
    """Check the order of an expansion."""
    return as_integer(order, "order", 0, HIGHEST_ORDER)


class Recurrence:
    """Every series that follows from the two lists of coefficients, cut at the same order."""

    def __init__(self, likelihood: Sequence[Any], prior: Sequence[Any]) -> None:
        self._likelihood, self._prior = likelihood, prior
        self._orders, self._zero = range(len(prior)), prior[0] * 0

    def _sum(self, terms: list[tuple[Any, int, Polynomial]]) -> Polynomial:
        """Add up terms of the form factor * h^shift * polynomial."""
        total = [self._zero] * max(shift + len(polynomial) for _, shift, polynomial in terms)
        for factor, shift, polynomial in terms:
            for power, coefficient in enumerate(polynomial if factor else (), shift):
                if coefficient:
                    total[power] = total[power] + factor * coefficient
        return total

    @cached_property
    def numerator(self) -> list[Polynomial]:
        """The prior times the likelihood, over phi: Ghosh's (5.4d)."""
        # If E = exp(C) then E' = C' E, which gives each term of E from the earlier ones.
        exponential = [[self._zero + 1]]
        for k in self._orders[1:]:
            terms = [
                (self._likelihood[j] * j / k, j + 2, exponential[k - j]) for j in range(1, k + 1)
            ]
            exponential.append(self._sum(terms))
        return [
            self._sum([(self._prior[j], j, exponential[k - j]) for j in range(k + 1)])
            for k in self._orders
        ]

    @cached_property
    def denominator(self) -> list[Any]:
        """The integral of the numerator against phi: (5.4e)."""
        return [self._normal_mean(polynomial) for polynomial in self.numerator]

    @cached_property
    def density(self) -> list[Polynomial]:
        """The ratio of the two, by long division: (5.4f)."""
        ratio: list[Polynomial] = []
        for k, polynomial in enumerate(self.numerator):
            earlier = [(-self.denominator[j], 0, ratio[k - j]) for j in range(1, k + 1)]
            ratio.append(self._sum([(1, 0, polynomial), *earlier]))
        return ratio

    @cached_property
    def cdf(self) -> list[Polynomial]:
        """The polynomials Q for which the distribution function is Phi - phi * Q."""
        integrals = []
        for polynomial in self.density:
            # The derivative of -phi * Q is phi * (h Q - Q'). Match powers from the top down.
            q = [self._zero] * (len(polynomial) + 1)
            for power in range(len(polynomial) - 1, 0, -1):
                q[power - 1] = polynomial[power] + (power + 1) * q[power + 1]
            integrals.append(q)
        return integrals

    @cached_property
    def mean(self) -> list[Any]:
        """The posterior mean of h."""
        return [self._normal_mean(polynomial, 1) for polynomial in self.density]

    @cached_property
    def variance(self) -> list[Any]:
        """The posterior variance of h."""
        mean = self.mean
        return [
            self._normal_mean(polynomial, 2) - sum(mean[j] * mean[k - j] for j in range(k + 1))
            for k, polynomial in enumerate(self.density)
        ]

    def _normal_mean(self, polynomial: Polynomial, shift: int = 0) -> Any:
        """Return E Z^shift P(Z) for a standard normal Z, whose even moments are 1, 1, 3, 15..."""
        total, moment = self._zero, 1
        for power in range(0, len(polynomial) + shift, 2):
            if power >= shift:
                total = total + polynomial[power - shift] * moment
            moment *= power + 1
        return total
