"""Built-in models. Each function returns a plain `Model`."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from bayesasym.expressions import adopt, evaluate, exact_number, theta, x
from bayesasym.inputs import as_bounds, as_number
from bayesasym.model import Model
from bayesasym.prior import interior_points

__all__ = ["Bernoulli", "Categorical", "Cauchy", "Exponential", "Linkage", "Normal", "Poisson"]


def Normal(sd: float = 1) -> Model:
    r"""Observations from :math:`N(\theta, \mathrm{sd}^2)`, with sd known."""
    variance = exact_number(as_number(sd, "sd", positive=True)) ** 2
    return Model(-((x - theta) ** 2) / (2 * variance) - sp.log(2 * sp.pi * variance) / 2)


def Bernoulli() -> Model:
    r"""Observations equal to 1 with probability :math:`\theta`, and otherwise 0."""
    return Model(x * sp.log(theta) + (1 - x) * sp.log(1 - theta), (0, 1), sp.FiniteSet(0, 1))


def Poisson() -> Model:
    r"""Counts with mean :math:`\theta`."""
    return Model(x * sp.log(theta) - theta - sp.loggamma(x + 1), (0, inf), sp.Naturals0)


def Exponential() -> Model:
    r"""Waiting times with rate :math:`\theta`, and so with mean :math:`1/\theta`."""
    return Model(sp.log(theta) - theta * x, (0, inf), sp.Interval(0, sp.oo))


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
    probes = interior_points(as_bounds(parameter_space, "parameter_space"))
    values = np.array([evaluate(p, theta, probes) for p in cells])
    values = values[:, np.isfinite(values).all(axis=0)]
    if (values < -1e-12).any() or not np.allclose(values.sum(axis=0), 1, rtol=1e-9):
        raise ValueError("probabilities must be non-negative and sum to 1 for every theta.")
    terms = [sp.Piecewise((1, sp.Eq(x, k)), (0, True)) * sp.log(p) for k, p in enumerate(cells)]
    return Model(sp.Add(*terms), parameter_space, sp.FiniteSet(*range(len(cells))))


def Linkage() -> Model:
    r"""Classes 0, 1, 2 with probabilities :math:`(2+\theta)/4, (1-\theta)/2, \theta/4`."""
    return Categorical([(2 + theta) / 4, (1 - theta) / 2, theta / 4])
