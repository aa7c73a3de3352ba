"""Exact risks under squared error, averaged over the prior."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesasym.errors import ApproximationError
from bayesasym.estimates import refuse_infinite_risk
from bayesasym.inputs import as_integer
from bayesasym.marginal.over_counts import sum_over_counts
from bayesasym.marginal.over_statistic import OverStatistic
from bayesasym.marginal.samples import Samples, Setting
from bayesasym.model import Model
from bayesasym.prior import Prior

LARGEST_SAMPLE = 1e8
OfSamples = Callable[[Samples], Any]


@np.errstate(all="ignore")
def marginal_mean(model: Model, prior: Prior, n: int, function: OfSamples) -> float:
    r"""Return the mean of ``function(samples)`` under the marginal law :math:`P_\pi`.

    It sums or integrates over the sufficient statistic, to about ten digits.

    Parameters
    ----------
    model : Model
        It must carry a `Statistic`, as the normal, Bernoulli, Poisson and exponential models
        do, or have a finite sample space.
    prior : Prior
        It must be proper.
    n : int
        At most 1e8. A sum may have 2 million terms, or 5 million tables of counts, which for
        three classes allows n = 3160.
    function : callable
        Takes `Samples`, and returns one number for each.

    Examples
    --------
    >>> import bayesasym as ba
    >>> model, prior = ba.models.Bernoulli(), ba.priors.Uniform()
    >>> round(marginal_mean(model, prior, 9, lambda samples: samples.statistic == 0), 12)
    0.1
    """
    setting = Setting(model, prior, as_integer(n, "n", 1, LARGEST_SAMPLE))
    if model.statistic:
        mass, _, total = OverStatistic(setting, model.statistic).totals(function)
    elif (outcomes := model.outcomes()) is not None:
        mass, _, total = sum_over_counts(setting, outcomes, function)
    else:
        raise ValueError(
            "model must have a finite sample space or carry a Statistic, for an exact sum over "
            "all samples. Give it one, or use risk_coefficients."
        )
    if not abs(mass - 1) < 1e-6:
        raise ValueError(
            f"The probabilities of all samples total {mass:.6g}, not 1. Check that the law of "
            "the model's statistic includes its constant terms."
        )
    if not np.isfinite(total):
        raise ApproximationError("The estimate is infinite or undefined for some possible sample.")
    return float(total / mass)


def bayes_risk(model: Model, prior: Prior, n: int) -> float:
    r"""Return :math:`R_n(\pi)`, the mean squared error of the posterior mean under the prior.

    The arguments and their limits are those of `marginal_mean`.

    Examples
    --------
    >>> import bayesasym as ba
    >>> round(1 / bayes_risk(ba.models.Bernoulli(), ba.priors.Uniform(), 10), 8)
    72.0
    """
    return marginal_mean(model, prior, n, lambda samples: samples.posterior_var)


def excess_risk(model: Model, prior: Prior, n: int, estimate: OfSamples) -> float:
    r"""Return an estimate's integrated risk minus the Bayes risk.

    It is computed as :math:`E(T - \text{posterior mean})^2`, which loses no digits to a
    subtraction. `estimate` is a function of `Samples`, such as those in `estimates`.
    """
    refuse_infinite_risk(model, prior, estimate)
    return marginal_mean(model, prior, n, lambda s: (estimate(s) - s.posterior_mean) ** 2)


def integrated_risk(model: Model, prior: Prior, n: int, estimate: OfSamples) -> float:
    r"""Return :math:`R(\pi, T)`, an estimate's mean squared error averaged over the prior.

    Examples
    --------
    >>> import bayesasym as ba
    >>> model, prior = ba.models.Normal(), ba.priors.Uniform()
    >>> round(integrated_risk(model, prior, 50, lambda s: s.statistic / s.n), 10)
    0.02
    """
    refuse_infinite_risk(model, prior, estimate)
    return marginal_mean(
        model, prior, n, lambda s: s.posterior_var + (estimate(s) - s.posterior_mean) ** 2
    )
