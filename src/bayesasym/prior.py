"""A prior density for one real parameter."""

from functools import cached_property
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from bayesasym.errors import ImproperPosteriorError
from bayesasym.exact.distribution import Distribution
from bayesasym.exact.log_sum import LogSum
from bayesasym.expressions import adopt, derivative, evaluate, theta
from bayesasym.inputs import Array, Bounds, as_bounds, as_floats
from bayesasym.logarithms import log_of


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
        self.log_density = log_of(self.density)
        probes = interior_points(self.support)
        undefined = np.isnan(evaluate(self.log_density, theta, probes))
        # A lone NaN may be only 0/0 or an overflow, so SymPy has the last word.
        for point in probes[undefined][:8]:
            value = self.density.evalf(subs={theta: point})
            if value.is_extended_nonnegative is False:
                raise ValueError(
                    f"density must be non-negative on its support, but at theta = {point:g} "
                    f"it is {value.evalf(3)}. Check the formula and the support."
                )

    @cached_property
    def distribution(self) -> Distribution:
        """The normalised prior, with ``pdf``, ``cdf``, ``mean`` and the rest of `Posterior`."""
        try:
            return Distribution(LogSum(self.log_density), self.support)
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


def interior_points(bounds: Bounds) -> Array:
    """Return points spread over an interval, at which to check a formula."""
    lower, upper = bounds
    if np.isfinite(upper - lower):
        return lower + (upper - lower) * np.arange(0.37, 200) / 200
    steps = np.geomspace(1.3e-4, 1.3e4, 100)
    origin = lower if lower > -inf else upper if upper < inf else 0.0
    points = origin + np.concatenate([-steps, steps])
    return points[(points > lower) & (points < upper)]
