"""Built-in models. Each function returns a plain `Model`."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from bayesasym.expressions import adopt, evaluate, exact_number, n, theta, x
from bayesasym.inputs import as_bounds, as_number
from bayesasym.model import Model
from bayesasym.signs import check_assumption, excluded_by_assumption, interior_points
from bayesasym.statistic import Statistic

__all__ = [
    "Bernoulli",
    "Categorical",
    "Cauchy",
    "CurvedTrinomial",
    "Exponential",
    "Linkage",
    "Normal",
    "Poisson",
]


def Normal(sd: float = 1) -> Model:
    r"""Observations from :math:`N(\theta, \mathrm{sd}^2)`, with sd known."""
    variance = exact_number(as_number(sd, "sd", positive=True)) ** 2
    law = -((x - n * theta) ** 2) / (2 * n * variance) - sp.log(2 * sp.pi * n * variance) / 2
    return _exponential_family(Statistic(law, n * theta, sp.Reals), (-inf, inf), sp.Reals)


def Bernoulli() -> Model:
    r"""Observations equal to 1 with probability :math:`\theta`, and otherwise 0."""
    orderings = sp.loggamma(n + 1) - sp.loggamma(x + 1) - sp.loggamma(n - x + 1)
    kernel = x * sp.log(theta) + (n - x) * sp.log(1 - theta)
    statistic = Statistic(orderings + kernel, n * theta, sp.Naturals0)
    return Model(kernel.subs(n, 1), (0, 1), sp.FiniteSet(0, 1), statistic)


def Poisson() -> Model:
    r"""Counts with mean :math:`\theta`."""
    law = x * sp.log(theta) + x * sp.log(n) - n * theta - sp.loggamma(x + 1)
    return _exponential_family(Statistic(law, n * theta, sp.Naturals0), (0, inf), sp.Naturals0)


def Exponential() -> Model:
    r"""Waiting times with rate :math:`\theta`, and so with mean :math:`1/\theta`."""
    law, times = (
        n * sp.log(theta) - theta * x + (n - 1) * sp.log(x) - sp.loggamma(n),
        sp.Interval(0, sp.oo),
    )
    return _exponential_family(Statistic(law, n / theta, times), (0, inf), times)


def Cauchy(scale: float = 1) -> Model:
    r"""Cauchy observations with median :math:`\theta` and a known scale."""
    width = exact_number(as_number(scale, "scale", positive=True))
    return Model(-sp.log(1 + (x - theta) ** 2 / width**2) - sp.log(sp.pi * width))


def Categorical(probabilities: Sequence[sp.Expr], parameter_space: Any = (0, 1)) -> Model:
    """Observations 0, 1, 2, ... with the given probabilities, each a formula in ``theta``.

    Examples
    --------
    >>> Categorical([theta**2, 2 * theta * (1 - theta), (1 - theta) ** 2]).sample_space
    {0, 1, 2}
    """
    cells = [adopt(p, "probabilities", theta) for p in probabilities]
    bounds = as_bounds(parameter_space, "parameter_space")
    for given, cell in zip(probabilities, cells, strict=True):
        check_assumption(excluded_by_assumption(given, sp.log(cell), bounds), bounds)
    probes = interior_points(bounds)
    values = np.array([evaluate(p, theta, probes) for p in cells])
    values = values[:, np.isfinite(values).all(axis=0)]
    if (values < -1e-12).any() or not np.allclose(values.sum(axis=0), 1, rtol=1e-9):
        raise ValueError("probabilities must be non-negative and sum to 1 for every theta.")
    terms = [sp.Piecewise((1, sp.Eq(x, k)), (0, True)) * sp.log(p) for k, p in enumerate(cells)]
    return Model(sp.Add(*terms), parameter_space, sp.FiniteSet(*range(len(cells))))


def Linkage() -> Model:
    r"""Classes 0, 1, 2 with probabilities :math:`(2+\theta)/4, (1-\theta)/2, \theta/4`."""
    return Categorical([(2 + theta) / 4, (1 - theta) / 2, theta / 4])


def CurvedTrinomial() -> Model:
    r"""Classes with probabilities :math:`\theta/2, (1-\theta)^2/2, (1+\theta-\theta^2)/2`.

    Both its statistical curvature and the bias of its MLE differ from zero.
    """
    return Categorical([theta / 2, (1 - theta) ** 2 / 2, (1 + theta - theta**2) / 2])


def _exponential_family(statistic: Statistic, parameter_space: Any, sample_space: sp.Set) -> Model:
    """Build the model whose observation is the statistic of a sample of one."""
    return Model(statistic.log_density.subs(n, 1), parameter_space, sample_space, statistic)
