"""Exact risks under squared error, averaged over the prior."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesasym._validation import Array, as_integer
from bayesasym.errors import ApproximationError
from bayesasym.estimates import refuse_infinite_risk
from bayesasym.models import Model
from bayesasym.posterior import common_support
from bayesasym.priors import Prior
from bayesasym.risk.over_counts import sum_over_counts
from bayesasym.risk.over_statistic import OverStatistic
from bayesasym.samples import NEGLIGIBLE, Samples, Setting

LARGEST_SAMPLE = 1e8
TRUNCATION = 1e-9  # the most that the samples left out may add, relative to the result
PROBABILITIES = (NEGLIGIBLE, 1e-22, 1e-36, 1e-60)  # of the samples left out, in each attempt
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
        Takes `Samples`, and returns one number for each. It may jump, but a continuous
        statistic is sampled about four times in each standard deviation, so a narrower spike
        can be missed. So can one among samples whose total probability is below 1e-14.

    Examples
    --------
    >>> import bayesasym as ba
    >>> model, prior = ba.models.Bernoulli(), ba.priors.Uniform()
    >>> round(marginal_mean(model, prior, 9, lambda samples: samples.statistic == 0), 12)
    0.1
    """
    n = as_integer(n, "n", 1, LARGEST_SAMPLE)
    if not callable(function):
        raise ValueError(f"function must be a function of Samples, not {function!r}.")
    previous = np.nan
    for negligible in PROBABILITIES:
        mean, size, largest = _summarise(Setting(model, prior, n, negligible), function)
        # The samples left out are rare, but the function may be large enough there to matter.
        if np.fmin(negligible * largest, abs(mean - previous)) <= TRUNCATION * size:
            return mean
        previous = mean
    raise ApproximationError(
        "The mean is infinite, or too nearly so to compute: ever rarer samples keep adding to it. "
        "Use a prior with lighter tails, or an estimate that is bounded."
    )


def _summarise(setting: Setting, function: OfSamples) -> tuple[float, float, float]:
    """Return the function's mean, the mean of its modulus, and the largest modulus seen."""
    model, moduli = setting.model, []

    def watched(samples: Samples) -> Array:
        values = np.asarray(function(samples), float)
        moduli.append(np.abs(values[np.isfinite(values)]).max(initial=0))
        return values

    if model.statistic:
        mass, _, total, size = OverStatistic(setting, model.statistic).totals(watched)
    elif (outcomes := model.outcomes()) is not None:
        mass, _, total, size = sum_over_counts(setting, outcomes, watched)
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
    return float(total / mass), float(size), max(moduli)


def bayes_risk(model: Model, prior: Prior, n: int) -> float:
    r"""Return :math:`R_n(\pi)`, the mean squared error of the posterior mean under the prior.

    The arguments and their limits are those of `marginal_mean`.

    Examples
    --------
    >>> import bayesasym as ba
    >>> round(1 / bayes_risk(ba.models.Bernoulli(), ba.priors.Uniform(), 10), 8)
    72.0
    """
    _require_finite_bayes_risk(model, prior)
    return marginal_mean(model, prior, n, lambda samples: samples.posterior_var)


def excess_risk(model: Model, prior: Prior, n: int, estimate: OfSamples) -> float:
    r"""Return an estimate's integrated risk minus the Bayes risk.

    It is computed as :math:`E(T - \text{posterior mean})^2`, which loses no digits to a
    subtraction. `estimate` is a function of `Samples`, such as those in `estimates`.
    """
    _require_finite_bayes_risk(model, prior)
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
    _require_finite_bayes_risk(model, prior)
    refuse_infinite_risk(model, prior, estimate)
    return marginal_mean(
        model, prior, n, lambda s: s.posterior_var + (estimate(s) - s.posterior_mean) ** 2
    )


def _require_finite_bayes_risk(model: Model, prior: Prior) -> None:
    """Finitely many possible samples cannot make an infinite prior variance finite."""
    if np.isinf(common_support(model, prior)).any() and model.sample_space.is_finite_set:
        law = Setting(model, prior, 1).law
        try:
            law.var()
        except ApproximationError:
            raise ApproximationError(
                "The risk is infinite, because the prior has no variance and the sample space is "
                "finite. Use a prior with lighter tails."
            ) from None
