"""A sufficient statistic and its law."""

from functools import cached_property

import sympy as sp

from bayesasym.expressions import adopt, n, theta, x


class Statistic:
    r"""The sufficient sum of an exponential family, which `bayes_risk` sums or integrates over.

    Parameters
    ----------
    log_density : sympy.Expr
        The normalised log density, or log probability, of the sum, in ``x``, ``theta`` and ``n``.
    mean : sympy.Expr
        The mean of the sum, in ``theta`` and ``n``.
    sample_space : sympy.Set
        An ``Interval`` if the sum is continuous; ``Naturals0`` or ``Integers`` if it is not.

    Examples
    --------
    The sum of squares of :math:`N(0, 1/\theta)` observations has a Gamma law.

    >>> from sympy import Interval, log, loggamma, oo
    >>> law = n / 2 * log(theta * x / 2) - theta * x / 2 - log(x) - loggamma(n / 2)
    >>> Statistic(law, n / theta, Interval(0, oo)).mle
    n/x
    """

    def __init__(self, log_density: sp.Expr, mean: sp.Expr, sample_space: sp.Set) -> None:
        self.log_density = adopt(log_density, "log_density", theta, x, n)
        self.mean = adopt(mean, "mean", theta, n)
        self.discrete = not isinstance(sample_space, sp.Interval)
        if self.discrete and sample_space not in (sp.Naturals0, sp.Integers):
            raise ValueError("sample_space must be a SymPy Interval, Naturals0 or Integers.")
        self.bounds = float(sample_space.inf), float(sample_space.sup)

    @cached_property
    def mle(self) -> sp.Expr:
        """The value of ``theta`` at which the mean equals ``x``."""
        roots = sp.solve(self.mean - x, theta)
        if len(roots) != 1:
            raise ValueError(f"mean must be one-to-one in theta, but {self.mean} is not.")
        return roots[0]

    @cached_property
    def variance(self) -> sp.Expr:
        """The variance of the sum, in ``theta`` and ``n``."""
        return sp.factor(self.mean.diff(theta) / self.log_density.diff(theta).diff(x))
