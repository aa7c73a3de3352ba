"""A posterior mean as the ratio of two Laplace approximations."""

import numpy as np
import sympy as sp

from bayesasym.errors import ApproximationError, ImproperPosteriorError
from bayesasym.exact.domain import Domain
from bayesasym.exact.log_density import LogDensity
from bayesasym.exact.maximum import maximum
from bayesasym.exact.search import first_cells
from bayesasym.exact.tails import fit_tails
from bayesasym.expansion import check_posterior, likelihood_series, require_interior, standardise
from bayesasym.expressions import adopt, evaluate, theta
from bayesasym.inputs import Array
from bayesasym.logarithms import Box, log_of
from bayesasym.posterior import Posterior
from bayesasym.series.taylor import taylor
from bayesasym.signs import first_wrong_sign


def tierney_kadane(post: Posterior, g: sp.Expr = theta) -> float:
    r"""Approximate the posterior mean of a positive function g, with error :math:`O(n^{-2})`.

    It is :math:`(\sigma_g/\sigma)\, g(\theta_g)\pi^*(\theta_g) / \pi^*(\tilde\theta)`, where
    :math:`\tilde\theta` and :math:`\sigma^{-2}` are the mode and curvature of :math:`\log\pi^*`,
    and :math:`\theta_g` and :math:`\sigma_g^{-2}` are those of :math:`\log(g\pi^*)`.

    Parameters
    ----------
    post : Posterior
    g : sympy.Expr
        A formula in ``theta`` that is positive throughout the posterior's support.

    Examples
    --------
    >>> import bayesasym as ba
    >>> post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Beta(2, 3), [1, 0], [6, 14])
    >>> print(f"{tierney_kadane(post, ba.theta):.5f} {post.mean():.5f}")
    0.31987 0.32000
    """
    check_posterior(post)
    g = adopt(g, "g", theta)
    _require_positive(g, post)
    log_g = log_of(g, Box(post.support()))
    tilted_mode = _tilted_mode(post, log_g)
    require_interior(post, post.mode, "posterior mode")
    require_interior(post, tilted_mode, "mode of g times the posterior")
    sd, series = _peak(post, post.prior.log_density, post.mode)
    tilted_sd, _ = _peak(post, post.prior.log_density + log_g, tilted_mode)
    shift = (tilted_mode - post.mode) / sd
    # In a large sample the two heights are huge and nearly equal, so the series is more accurate.
    if abs(shift) ** 7 < post.log_density.noise(np.array(post.mode)):
        drop = np.polynomial.polynomial.polyval(shift, series)
    else:
        drop = np.diff(post.log_density(np.array([post.mode, tilted_mode])))[0]
    return float(tilted_sd / sd * np.exp(drop + evaluate(log_g, theta, tilted_mode)))


@np.errstate(all="ignore")
def _tilted_mode(post: Posterior, log_g: sp.Expr) -> float:
    """Return the mode of g times the posterior, or raise if that has an infinite integral."""
    log_prior = post.prior.log_density + log_g
    tilted = LogDensity(log_prior, post.support(), post.model.log_density, post.data, post.counts)
    domain = Domain(tilted)
    pieces = domain.pieces(post.quadrature.near_centre())
    try:
        fit_tails(
            tilted, *domain.tail_ends(pieces), float(tilted(np.array(post.quadrature.centre)))
        )
    except ImproperPosteriorError as error:
        raise ApproximationError("The posterior mean of g is infinite.") from error
    cells = first_cells(domain, pieces)
    return maximum(domain, cells, "mode of g times the posterior", post.support())


def _peak(post: Posterior, log_prior: sp.Expr, mode: float) -> tuple[float, Array]:
    """Return the normal curve's s.d. at a mode, and the log density's series in that unit."""
    prior = taylor(log_prior, "prior, or g,", mode, post.quadrature.spread, 6)
    return standardise(likelihood_series(post, mode, 6) + prior, post, mode)


def _require_positive(g: sp.Expr, post: Posterior) -> None:
    lower, upper = post.support()
    if (point := first_wrong_sign(g, (lower, upper), zero_allowed=False)) is not None:
        value = g.subs(theta, sp.Float(point)).evalf(3)
        raise ValueError(
            f"g must be positive on the support ({lower:g}, {upper:g}), but at theta = "
            f"{point:g} it is {value}. For the mean of theta use expand(post, 3).mean(); "
            "otherwise add a constant to g, and subtract it from the result."
        )
