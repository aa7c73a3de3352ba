"""Estimates built from the MLE.

Each takes a `Posterior` and returns a number, or can be handed to `integrated_risk`. When
the MLE is not inside the prior's support, each returns the nearest end of the support.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesasym.errors import ApproximationError
from bayesasym.fisher import information
from bayesasym.models import Model
from bayesasym.posterior import Posterior, common_support
from bayesasym.priors import Prior
from bayesasym.samples import Samples
from bayesasym.series.expansion import expand

__all__ = ["lindley", "lindley_from_mle", "mle", "truncated"]

Data = Posterior | Samples


def mle(data: Data) -> Any:
    """The MLE, clipped to the prior's support."""
    return np.clip(data.mle, *common_support(data.model, data.prior))


def lindley(data: Data) -> Any:
    r"""Ghosh's :math:`B_n = \hat\theta + \{a_3/(2b^2) + \pi'/(\pi b)\}/n`, his (5.16).

    Examples
    --------
    >>> import bayesasym as ba
    >>> post = ba.Posterior(ba.models.Normal(), ba.priors.PolynomialContact(6), [0.05], [30])
    >>> print(f"{lindley(post):.3f} {truncated(lindley)(post):.3f}")
    3.208 1.000
    """

    def observed(inside: Any) -> tuple[Any, Any]:
        if isinstance(data, Posterior):
            series = expand(data, 1)
            return series.b, series.a[3]
        return -data.derivative(2)[inside], data.derivative(3)[inside]

    return _corrected(data, observed)


def lindley_from_mle(data: Data) -> Any:
    r"""Ghosh's :math:`B'_n`, his (5.20): `lindley` with expected derivatives for observed."""

    def expected(inside: Any) -> tuple[Any, Any]:
        found = information(data.model, np.atleast_1d(data.mle)[inside])
        return found.fisher, found.l3

    return _corrected(data, expected)


def truncated(estimate: Callable[[Data], Any]) -> Callable[[Data], Any]:
    """Return the estimate clipped to the prior's support, as in Ghosh's (5.21)."""
    return lambda data: np.clip(estimate(data), *common_support(data.model, data.prior))


def _corrected(data: Data, derivatives: Callable[[Any], tuple[Any, Any]]) -> Any:
    lower, upper = common_support(data.model, data.prior)
    values = np.atleast_1d(mle(data))
    inside = (values > lower) & (values < upper)
    if inside.any():
        b, a3 = derivatives(inside)
        values[inside] += (a3 / (2 * b**2) + data.prior.slope(values[inside]) / b) / data.n
    return float(values[0]) if isinstance(data, Posterior) else values


def refuse_infinite_risk(model: Model, prior: Prior, estimate: Any) -> None:
    """Raise if an untruncated correction has a pole, which a quadrature might step over."""
    if not callable(estimate):
        raise ValueError("estimate must be a function of Samples, such as estimates.mle.")
    ends = common_support(model, prior)
    if estimate in (lindley, lindley_from_mle) and model.statistic and not model.statistic.discrete:
        for end, limit, inwards in zip(ends, model.parameter_space, (1, -1), strict=True):
            if end != limit:
                step = inwards * 1e-10 * min(ends[1] - ends[0], max(abs(end), 1))
                near, far = np.abs(prior.slope(end + step * np.array([1, 100])))
                if not near <= 9 * far:
                    raise ApproximationError(
                        f"The risk is infinite, because the slope of the log prior has a pole at "
                        f"theta = {end:g}. Use estimates.truncated({estimate.__name__})."
                    )
