"""A prior density for one real parameter."""

from functools import cached_property
from math import inf
from typing import Any

import sympy as sp

from bayesasym.errors import ImproperPosteriorError
from bayesasym.exact.distribution import Distribution
from bayesasym.exact.log_density import LogDensity
from bayesasym.expressions import adopt, derivative, evaluate, theta
from bayesasym.inputs import as_bounds, as_floats
from bayesasym.logarithms import Box, log_of
from bayesasym.signs import check_assumption, excluded_by_assumption, first_wrong_sign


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
