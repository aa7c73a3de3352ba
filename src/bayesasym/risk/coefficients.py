"""The first two coefficients in the expansion of the Bayes risk, as in Chapter 12.

    R_n = rho_1 / n + rho_2 / n^2 + o(1 / n^2)       (G 5.10)
    rho_1 = the prior mean of 1 / I                  (G 5.12)
    rho_2 = the prior mean of psi - w^2              (12.2)

The conditions under which this holds are tested in `conditions.py`.
"""

from functools import partial

import numpy as np

from bayesasym._validation import Array
from bayesasym.fisher import information_or_nan
from bayesasym.models import Model
from bayesasym.priors import Prior
from bayesasym.risk.conditions import checked_prior_means, require_identifiable, without_rounding
from bayesasym.risk.experiment import Experiment


@np.errstate(all="ignore")
def risk_coefficients(model: Model, prior: Prior) -> tuple[float, float]:
    r"""Return the coefficients of :math:`1/n` and :math:`1/n^2` in the Bayes risk, Ghosh's (5.10).

    The form of :math:`\psi` and the conditions below are proved for the mean parameter of an
    exponential family. For other models they are a conjecture that agrees with `bayes_risk`. If the
    support is unbounded, or reaches an end of the parameter space, laws at different values of
    theta must also stay apart, as a spiral's do not. That is not tested.

    Parameters
    ----------
    model : Model
        Its log density must be normalised, unless it carries a `Statistic`.
    prior : Prior
        It must be proper.

    Returns
    -------
    rho_1, rho_2 : float
        They are :math:`\int \pi/I` and :math:`\int (\psi - w^2)\,\pi`, with
        :math:`w = (\pi/I)'/\pi` and :math:`\psi` as in `Information`.

    Raises
    ------
    NoExpansionError
        Unless the model is regular; distinct points of the support, its ends included, give
        distinct laws; :math:`\pi/I` is continuous and tends to 0 at both ends; and each of
        :math:`\int \pi/I`, :math:`\int \psi\pi` and :math:`\int w^2\pi` is finite.

    Examples
    --------
    >>> first, second = ba.risk_coefficients(ba.models.Normal(), ba.priors.PolynomialContact(6))
    >>> print(f"{first:.6f} {second:.6f}")
    1.000000 -55.000000
    """
    experiment = Experiment(model, prior)
    require_identifiable(experiment)
    bound, cost, gain = checked_prior_means(experiment, partial(_terms, model, prior))
    rho_1 = bound  # (G 5.12)
    rho_2 = cost - gain  # (12.2)
    return float(rho_1), float(rho_2)


def _terms(model: Model, prior: Prior, t: Array) -> Array:
    """Return the information bound 1/I, the model's cost psi and the prior's gain w^2."""
    info = information_or_nan(model, t)
    w = (prior.slope(t) - info.slope / info.fisher) / info.fisher  # (12.1)
    psi = info.psi  # (12.3): gamma^2 / I + 2 b_0^2
    return without_rounding(1 / info.fisher, psi, w**2, info)
