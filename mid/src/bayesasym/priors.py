"""A prior for one real parameter. Each built-in one is a `Prior` with no normalising constant."""

from functools import cached_property
from math import inf
from typing import Any

import sympy as sp

from bayesasym._quadrature.distribution import Distribution
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._symbolic.expressions import adopt, derivative, evaluate, exact_number, theta
from bayesasym._symbolic.logarithms import Box, log_of
from bayesasym._symbolic.signs import check_assumption, excluded_by_assumption, first_wrong_sign
from bayesasym._validation import as_bounds, as_floats, as_number
from bayesasym.errors import ImproperPosteriorError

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


class Prior:
    r"""A prior :math:`\pi(\theta)`, which may be unnormalised or improper.

    Parameters
    ----------
    density : sympy.Expr
        The density, up to a constant factor, as a formula in ``theta``.
    support : pair of numbers
        The ends of the interval outside which the density is zero.

    Examples
    --------
    >>> from sympy import exp
    >>> prior = Prior(theta**2 * exp(-2 * theta), support=(0, inf))
    >>> round(prior.distribution.mean(), 9)
    1.5
    """

    def __init__(self, density: sp.Expr | float, support: Any = (-inf, inf)) -> None:
        self.density = adopt(density, "density", theta)
        self.support = as_bounds(support, "support")
        if self.density.is_number and not (self.density.is_positive and self.density.is_finite):
            raise ValueError(f"density must be positive, but is {self.density}.")
        self.log_density = log_of(self.density, Box(self.support))
        self.excluded = excluded_by_assumption(density, self.log_density, self.support)
        if (point := first_wrong_sign(self.density, self.support, zero_allowed=True)) is not None:
            raise ValueError(
                f"density must be non-negative on its support, but at theta = {point:g} "
                f"it is {self.density.evalf(3, {theta: point})}. Check the formula and the support."
            )

    @cached_property
    def distribution(self) -> Distribution:
        """The normalised prior, with ``pdf``, ``cdf``, ``mean`` and the rest of `Posterior`."""
        check_assumption(self.excluded, self.support)
        try:
            return Distribution(LogDensity(self.log_density, self.support))
        except ImproperPosteriorError as error:
            raise ValueError(
                "prior must be proper here, but its density has an infinite integral. "
                "Give it a bounded support or lighter tails."
            ) from error

    def slope(self, t: Any) -> Any:
        r"""Return :math:`\pi'/\pi`, the slope of the log density, at `t`."""
        return evaluate(derivative(self.log_density, 1), theta, as_floats(t, "t"))[()]

    def __repr__(self) -> str:
        return f"Prior({self.density}, support=({self.support[0]:g}, {self.support[1]:g}))"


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
