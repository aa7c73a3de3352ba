"""A posterior mean as the ratio of two Laplace approximations."""

from collections.abc import Callable
from copy import copy

import numpy as np
import sympy as sp
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from bayesasym._quadrature.distribution import Distribution, tilt
from bayesasym._quadrature.domain import Domain
from bayesasym._quadrature.precision import checked
from bayesasym._quadrature.search import Cells, first_cells, maximum, poles
from bayesasym._symbolic.expressions import adopt, evaluate, theta
from bayesasym._symbolic.logarithms import Box, log_of
from bayesasym._symbolic.switches import first_wrong_sign
from bayesasym._validation import Array
from bayesasym.normal.fit import Fit
from bayesasym.normal.tilted import tilted_mean
from bayesasym.posterior import Posterior
from bayesasym.series.expansion import require_interior, series_at_peak

NEGLIGIBLE = 1e-3  # Laplace's method errs by more in a sample that leaves a pole this much mass


@np.errstate(all="ignore")
def tierney_kadane(post: Posterior | Fit, g: sp.Expr | Callable[..., ArrayLike] = theta) -> float:
    r"""Approximate the posterior mean of a positive function g, with error :math:`O(n^{-2})`.

    It is :math:`(\sigma_g/\sigma)\, g(\theta_g)\pi^*(\theta_g) / \pi^*(\tilde\theta)`, where
    :math:`\tilde\theta` and :math:`\sigma^{-2}` are the mode and curvature of :math:`\log\pi^*`,
    and :math:`\theta_g` and :math:`\sigma_g^{-2}` are those of :math:`\log(g\pi^*)`.
    Each sees only its highest peak, so with several peaks the ratio can be far out. A pole at
    an end of the support is passed over if it holds less than 0.001 of the mass. With several
    parameters, each :math:`\sigma` is :math:`(\det H)^{-1/2}`, for minus the Hessian :math:`H`.

    Parameters
    ----------
    post : Posterior or Fit
    g : sympy.Expr or callable
        For a `Posterior`, a formula in ``theta`` that is positive throughout its support. For a
        `Fit`, a function with one argument for each parameter, which is positive except with a
        posterior probability below about 0.001.

    Returns
    -------
    float

    Raises
    ------
    BoundaryError
        If either mode is at an end of the support.
    NoExpansionError
        If either is at a corner, or has no curvature.
    ApproximationError
        If the posterior mean of g is infinite. For a `Fit`, it can be missed if g times the
        posterior is still close to normal six standard deviations from its peak.
    ValueError
        If g is not positive.

    Examples
    --------
    >>> post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Beta(2, 3), [1, 0], [6, 14])
    >>> print(f"{ba.tierney_kadane(post, ba.theta):.5f} {post.mean():.5f}")
    0.31987 0.32000
    >>> fit = ba.logistic(*ba.datasets.bioassay())
    >>> print(f"{ba.tierney_kadane(fit, lambda intercept, slope: slope):.1f}")
    11.5
    """
    if isinstance(post, Fit):
        return tilted_mean(post, g)
    if not isinstance(post, Posterior):
        raise ValueError(f"post must be a Posterior or a Fit, not a {type(post).__name__}.")
    g = adopt(g, "g", theta)
    _require_positive(g, post)
    log_g = log_of(g, Box(post.support()))
    tilted, pieces = tilt(post.log_density, log_g, post.quadrature)  # it raises if E g is infinite
    tilted_mode = highest_peak(tilted, first_cells(tilted, pieces), "mode of g times the posterior")
    mode = highest_peak(post.domain, post.quadrature.coverage.cells, "mode")
    sd, terms = _fit(post, post.domain, mode, "posterior mode")
    tilted_sd, _ = _fit(post, tilted, tilted_mode, "mode of g times the posterior")
    # Equation (8.1), with the ratio of the two heights taken in logs.
    heights, errors, _ = checked(post.log_density, np.array([mode, tilted_mode]), 1e-12)
    h = (tilted_mode - mode) / sd
    # In a large sample the two are huge and nearly equal, and the Taylor series does better.
    rise = polyval(h, terms) if abs(h) ** len(terms) < errors[0] else heights[1] - heights[0]
    return float(tilted_sd / sd * np.exp(evaluate(log_g, theta, tilted_mode) + rise))


def _fit(post: Posterior, domain: Domain, mode: float, name: str) -> tuple[float, Array]:
    """Return the s.d. of the normal curve that fits at a mode, and the series in that unit."""
    require_interior(domain.support, mode, name)
    return series_at_peak(domain.log_density, "posterior, or g,", mode, post.quadrature.spread, 4)


def _require_positive(g: sp.Expr, post: Posterior) -> None:
    lower, upper = post.support()
    if (point := first_wrong_sign(g, (lower, upper), zero_allowed=False)) is not None:
        value = g.subs(theta, sp.Float(point)).evalf(3)
        raise ValueError(
            f"g must be positive on the support ({lower:g}, {upper:g}), but at theta = "
            f"{point:g} it is {value}. For the mean of theta use expand(post, 3).mean(); "
            "otherwise add a constant to g, and subtract it from the result."
        )


def highest_peak(domain: Domain, cells: Cells, name: str) -> float:
    """Return the mode, passing over a pole at an end if it holds a negligible share of the mass."""
    at_ends = np.isin(domain.support, poles(domain, cells))
    if at_ends.any():
        law = Distribution(domain.log_density)
        cuts = np.array([law.ppf(NEGLIGIBLE), law.isf(NEGLIGIBLE)])
        # If the density is already rising inwards there, the pole holds less than was cut off.
        passed = at_ends & (domain.log_density.derivative(cuts) * [1, -1] > 0)
        inner = copy(domain.log_density)
        inner.support = tuple(np.where(passed, cuts, domain.support).tolist())
        domain = Domain(inner)
        cells = first_cells(domain, domain.pieces(law.quadrature.near_centre()))
    return maximum(domain, cells, name, domain.support)
