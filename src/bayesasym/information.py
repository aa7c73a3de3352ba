"""A model's Fisher information, and the higher moments that second-order risks need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from bayesasym.errors import NoExpansionError
from bayesasym.exact.distribution import Distribution
from bayesasym.exact.log_sum import LogSum
from bayesasym.expressions import derivative, evaluate, n, numeric, theta, x
from bayesasym.inputs import Array, as_finite, require
from bayesasym.logarithms import with_safe_logs
from bayesasym.model import Model

MOST_VALUES = 2**20


@dataclass(frozen=True)
class Information:
    r"""The result of `information`: moments of one observation's log density :math:`\ell`.

    Attributes
    ----------
    fisher
        :math:`I = E\,\ell'^2`.
    l3, mu11
        :math:`l_3 = E\,\ell'''` and :math:`\mu_{11} = E\,\ell'\ell''`.
    curvature
        Efron's :math:`\gamma^2 = (\operatorname{Var}\ell'' - \mu_{11}^2/I)/I^2`.
    """

    fisher: Any
    l3: Any
    mu11: Any
    curvature: Any

    @property
    def slope(self) -> Any:
        r"""The derivative of the information, :math:`I' = -(l_3 + \mu_{11})`."""
        return -(self.l3 + self.mu11)

    @property
    def bias(self) -> Any:
        r"""The limit of n times the MLE's bias, :math:`b_0 = (\mu_{11} + l_3/2)/I^2`."""
        return (self.mu11 + self.l3 / 2) / self.fisher**2

    @property
    def psi(self) -> Any:
        r"""The part of the second-order risk that no prior affects, :math:`\gamma^2/I + 2b_0^2`."""
        return self.curvature / self.fisher + 2 * self.bias**2


@np.errstate(all="ignore")
def information(model: Model, t: Any) -> Information:
    """Return the model's information and higher moments at each value `t` of the parameter.

    Examples
    --------
    >>> import bayesasym as ba
    >>> found = information(ba.models.Cauchy(), 0)
    >>> print(f"{found.fisher:.6f} {found.curvature:.6f}")
    0.500000 2.500000
    """
    points = as_finite(t, "t")
    lower, upper = model.parameter_space
    require((points > lower) & (points < upper), points, "t", "lie inside the parameter space")
    flat = points.ravel()
    if statistic := model.statistic:
        # Each derivative is linear in the statistic, so two points with its mean and variance do.
        mean, variance = (
            evaluate(f.subs(n, 1), theta, flat) for f in (statistic.mean, statistic.variance)
        )
        values = mean[:, None] + np.sqrt(variance)[:, None] * [-1, 1]
        found = _moments(statistic.log_density.subs(n, 1), flat[:, None], values, np.array(0.5))
    elif (outcomes := model.outcomes()) is not None:
        found = _moments(model.log_density, flat[:, None], outcomes, model.probabilities(flat))
    else:
        rules = ((point, *_rule(model, point)) for point in flat)
        found = np.array([_moments(model.log_density, *rule) for rule in rules]).reshape(-1, 4).T
    return Information(*(row.reshape(points.shape)[()] for row in found))


def _moments(log_density: sp.Expr, points: Any, values: Array, weights: Array) -> Array:
    formulas = tuple(derivative(with_safe_logs(log_density), j) for j in (1, 2, 3))
    first, second, third = (
        np.where(weights > 0, d, 0) + 0 * (points + values)
        for d in numeric(formulas, theta, x)(points, values)
    )

    def mean(quantity: Array) -> Array:
        return (weights * quantity).sum(axis=-1, keepdims=True)

    fisher, mu11 = mean(first**2), mean(first * second)
    # Where the information vanishes, the terms of the second sum cancel.
    if (np.abs(fisher + mean(second)) > 1e-4 * (fisher + mean(np.abs(second)))).any():
        raise NoExpansionError(
            "The model is not regular: the variance of its score is not its mean curvature. "
            "Its support may depend on theta, or its log density may have a corner."
        )
    residual = (second + fisher - mu11 / fisher * first) / fisher
    return np.array([fisher, mean(third), mu11, mean(residual**2)])[..., 0]


def _rule(model: Model, point: float) -> tuple[Array, Array]:
    """Return observations and weights with which to take expectations at one theta."""
    space = model.sample_space
    total: float
    if isinstance(space, sp.Interval):
        swapped = model.log_density.xreplace({x: theta, theta: x})
        law = LogSum(sp.S.Zero, swapped, np.array([point]), constants=True)
        quadrature = Distribution(law, (float(space.inf), float(space.sup))).quadrature
        values, weights = quadrature.nodes()
        total = np.exp(quadrature.log_mass)
    else:
        size, total, values, weights = 64, 0.0, np.zeros(0), np.zeros(0)
        while size <= MOST_VALUES and not (
            total > 0.99 and weights[np.abs(values) > size / 8].sum() < 1e-20
        ):
            values = np.arange(-size, size + 1.0)
            values = values[model.allows(values)]
            weights = np.exp(numeric(with_safe_logs(model.log_density), theta, x)(point, values))
            size, total = 4 * size, weights.sum()
    if not abs(total - 1) < 1e-6:
        raise ValueError(
            f"log_density must be normalised here, but at theta = {point:g} its total over the "
            f"sample space is {total:.6g}. Include its constant terms."
        )
    return values, weights
