"""The expansion of a posterior about the MLE, evaluated on data."""

from math import factorial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from bayesasym._symbolic.expressions import evaluate, theta
from bayesasym._symbolic.logarithms import Box, with_safe_logs
from bayesasym._symbolic.taylor import exponential, taylor
from bayesasym._validation import Array, Bounds, as_floats
from bayesasym.errors import BoundaryError, NoExpansionError
from bayesasym.posterior import Posterior
from bayesasym.series.recurrence import Recurrence, as_order


def expand(post: Posterior, order: int = 2) -> "Expansion":
    r"""Expand a posterior about the MLE, through the term in :math:`n^{-\mathrm{order}/2}`.

    The density is :math:`\phi(h)\{1 + \sum_{j=1}^{k} n^{-j/2} P_j(h)\}`, with
    :math:`h = \sqrt{nb}(\theta - \hat\theta)`. Order 0 is :math:`N(\hat\theta, 1/(nb))`, and the
    highest order is 16. The series sees only the highest peak of the likelihood, and need not
    converge at a fixed n: compare it with `post` before you rely on it.

    Raises
    ------
    BoundaryError
        If the MLE is on the boundary, or outside the prior's support.
    NoExpansionError
        If :math:`b \le 0`, or if the model or the prior is not smooth at the MLE.
    NotIdentifiedError
        If the likelihood has two equally high peaks.

    Examples
    --------
    >>> import bayesasym as ba
    >>> post = ba.Posterior(ba.models.Linkage(), ba.priors.Uniform(), *ba.datasets.linkage())
    >>> print(f"{expand(post, 1).mean():.6f} {expand(post, 3).mean():.6f} {post.mean():.6f}")
    0.622708 0.622807 0.622806
    """
    order = as_order(order)
    check_posterior(post)
    require_interior(post.support(), post.mle, "maximum likelihood estimate")
    if evaluate(post.prior.log_density, theta, post.mle) == -np.inf:
        raise BoundaryError(
            f"The prior is zero at the maximum likelihood estimate, {post.mle:g}, so there is "
            "no expansion about it. Use the exact posterior."
        )
    sd, likelihood = _likelihood_series(post, order + 4)
    log_prior = taylor(post.prior.log_density, "prior", post.mle, sd, order)
    return Expansion(post.n, post.mle, sd, likelihood[2 : order + 3], exponential(log_prior))


class Expansion:
    """The result of `expand`. Its density integrates to 1, but may be negative in the tails.

    Attributes
    ----------
    order, n, mle, b
        The order, the sample size, the MLE and the curvature for each observation.
    a, r : dict
        ``a[j]`` and ``r[j]`` are the derivatives that this order uses, as in `Formulas`.
    """

    def __init__(self, n: int, mle: float, sd: float, likelihood: Array, prior: Array) -> None:
        self.order, self.n, self.mle, self.b = len(prior) - 1, n, mle, 1 / (n * sd**2)
        with np.errstate(all="ignore"):
            unit = np.float64(sd)
            self.a = {j: float(c * factorial(j) / n / unit**j) for j, c in enumerate(likelihood, 2)}
            self.r = {j: float(c * factorial(j) / unit**j) for j, c in enumerate(prior)}
        # Each coefficient already holds its power of n, so the terms are simply added.
        self._sd, self._series = sd, Recurrence(likelihood.tolist(), prior.tolist())
        self._density, self._cdf = (
            sum(map(Polynomial, series), Polynomial([0.0]))
            for series in (self._series.density, self._series.cdf)
        )

    def _standard(self, t: Any) -> tuple[Array, Array]:
        h = np.clip((as_floats(t, "t") - self.mle) / self._sd, -40, 40)  # phi(40) is 0 in floats
        return h, np.exp(-(h**2) / 2) / np.sqrt(2 * np.pi)

    @np.errstate(over="ignore", under="ignore")
    def pdf(self, t: Any) -> Any:
        """Return the approximate density at `t`."""
        h, phi = self._standard(t)
        return phi * self._density(h) / self._sd

    @np.errstate(over="ignore", under="ignore")
    def cdf(self, t: Any) -> Any:
        """Return the approximate probability below `t`."""
        h, phi = self._standard(t)
        return special.ndtr(h) - phi * self._cdf(h)

    @np.errstate(over="ignore", under="ignore")
    def sf(self, t: Any) -> Any:
        """Return the approximate probability above `t`."""
        h, phi = self._standard(t)
        return special.ndtr(-h) + phi * self._cdf(h)

    def mean(self) -> float:
        """Return the approximate mean; at order 1 it is Lindley's, Ghosh's (5.4g)."""
        return self.mle + self._sd * sum(self._series.mean)

    def var(self) -> float:
        """Return the approximate variance; a poor series can make it negative."""
        return self._sd**2 * sum(self._series.variance)

    def __repr__(self) -> str:
        return f"Expansion(order={self.order}, n={self.n}, mle={self.mle:.6g}, b={self.b:.6g})"


def check_posterior(post: Any) -> None:
    """Refuse anything but a `Posterior`."""
    if not isinstance(post, Posterior):
        raise ValueError(f"post must be a Posterior, not a {type(post).__name__}.")


def require_interior(support: Bounds, point: float, name: str) -> None:
    """Refuse a centre that is not strictly inside the support."""
    lower, upper = support
    margin = 8 * abs(np.spacing(point))
    if not lower + margin < point < upper - margin:
        raise BoundaryError(
            f"The {name}, {point:g}, is not inside the support ({lower:g}, {upper:g}), so there "
            "is no peak to expand about. Use the exact posterior."
        )


def no_curvature(point: float) -> NoExpansionError:
    """Build the error for a flat top."""
    return NoExpansionError(
        f"The peak at theta = {point:g} has no curvature (b is not positive), so no normal "
        "curve fits it. Use the exact posterior."
    )


@np.errstate(all="ignore")
def _likelihood_series(post: Posterior, order: int) -> tuple[float, Array]:
    """Return the unit of h, and the log likelihood's Taylor coefficients in h at the MLE."""
    formula = with_safe_logs(post.model.log_density, Box(post.support()))
    unit = post.quadrature.spread  # any unit of about the right size keeps the terms in range
    series = taylor(formula, "model", post.mle, unit, order, post.data, post.counts)
    stretch = (-2 * series[2]) ** -0.5
    standard = series * stretch ** np.arange(len(series))
    # Rounding leaves a flat top with a trace of curvature, which the next terms then dwarf.
    if not (0 < stretch < np.inf and np.abs(standard[3:5]).max() < 1e6):
        raise no_curvature(post.mle)
    return float(stretch * unit), standard
