"""Built-in priors. Each function returns a plain `Prior`, without its normalising constant."""

from math import inf
from typing import Any

import sympy as sp

from bayesasym.expressions import exact_number, theta
from bayesasym.inputs import as_bounds, as_number
from bayesasym.prior import Prior

__all__ = [
    "Beta",
    "Cauchy",
    "Flat",
    "FlatContact",
    "Gamma",
    "Normal",
    "PolynomialContact",
    "Uniform",
]


def Flat(lower: float = -inf, upper: float = inf) -> Prior:
    """A constant density, which is improper if either end is infinite."""
    return Prior(1, (lower, upper))


def Uniform(lower: float = 0, upper: float = 1) -> Prior:
    """The uniform distribution on a bounded interval."""
    return Beta(1, 1, (lower, upper))


def Beta(alpha: float, beta: float, support: Any = (0, 1)) -> Prior:
    r"""The density :math:`(\theta - A)^{\alpha-1} (B - \theta)^{\beta-1}` on :math:`(A, B)`.

    Examples
    --------
    >>> Beta(2, 3)
    Prior(theta*(1 - theta)**2, support=(0, 1))
    """
    lower, upper = _finite_ends(support)
    rising = (theta - lower) ** (_positive(alpha, "alpha") - 1)
    return Prior(rising * (upper - theta) ** (_positive(beta, "beta") - 1), support)


def PolynomialContact(K: float, support: Any = (0, 1)) -> Prior:
    r"""Ghosh's (5.5), :math:`\{u(1-u)\}^{K-1}`, where u runs from 0 to 1 over the support.

    Its order of contact is K - 1.
    """
    as_number(K, "K", positive=True)
    return Beta(K, K, support)


def FlatContact(support: Any = (0, 1)) -> Prior:
    r"""Ghosh's (5.6), :math:`\exp[-1/\{u(1-u)\}]`, where u runs from 0 to 1 over the support.

    Every derivative vanishes at both ends.
    """
    lower, upper = _finite_ends(support)
    return Prior(sp.exp(-((upper - lower) ** 2) / ((theta - lower) * (upper - theta))), support)


def Gamma(shape: float, rate: float) -> Prior:
    r"""The density :math:`\theta^{\mathrm{shape}-1} e^{-\mathrm{rate}\,\theta}`."""
    power = theta ** (_positive(shape, "shape") - 1)
    return Prior(power * sp.exp(-_positive(rate, "rate") * theta), (0, inf))


def Normal(mean: float = 0, sd: float = 1) -> Prior:
    """The normal distribution with the given mean and standard deviation."""
    offset = theta - exact_number(as_number(mean, "mean"))
    return Prior(sp.exp(-(offset**2) / (2 * _positive(sd, "sd") ** 2)))


def Cauchy(median: float = 0, scale: float = 1) -> Prior:
    """The Cauchy distribution with the given median and scale."""
    offset = theta - exact_number(as_number(median, "median"))
    return Prior(1 / (1 + offset**2 / _positive(scale, "scale") ** 2))


def _positive(value: float, name: str) -> sp.Expr:
    return exact_number(as_number(value, name, positive=True))


def _finite_ends(support: Any) -> list[sp.Expr]:
    return [exact_number(as_number(end, "support")) for end in as_bounds(support, "support")]
