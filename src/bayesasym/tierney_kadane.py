"""A posterior mean as the ratio of two Laplace approximations."""

import numpy as np
import sympy as sp

from bayesasym.errors import ApproximationError, ImproperPosteriorError
from bayesasym.expansion import check_posterior, likelihood_series, require_interior, standardise
from bayesasym.expressions import adopt, evaluate, special_points, theta
from bayesasym.inputs import Array
from bayesasym.logarithms import log_of
from bayesasym.posterior import Posterior
from bayesasym.prior import Prior, interior_points
from bayesasym.series.taylor import taylor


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
    try:
        prior = Prior(g * post.prior.density, post.support())
        tilted = Posterior(post.model, prior, post.data, post.counts)
    except ImproperPosteriorError as error:
        raise ApproximationError(f"The posterior mean of g = {g} is infinite.") from error
    sd, series = _peak(post, "posterior mode")
    tilted_sd, _ = _peak(tilted, "mode of g times the posterior")
    shift = (tilted.mode - post.mode) / sd
    # In a large sample the two heights are huge and nearly equal, so the series is more accurate.
    if abs(shift) ** 7 < post.log_density.noise(np.array(post.mode)):
        drop = np.polynomial.polynomial.polyval(shift, series)
    else:
        drop = np.diff(post.log_density(np.array([post.mode, tilted.mode])))[0]
    return float(tilted_sd / sd * np.exp(drop + evaluate(log_of(g), theta, tilted.mode)))


def _peak(post: Posterior, name: str) -> tuple[float, Array]:
    """Return the normal curve's s.d. at the mode, and the log posterior's series in that unit."""
    require_interior(post, post.mode, name)
    prior = taylor(post.prior.log_density, "prior, or g,", post.mode, post.quadrature.spread, 6)
    return standardise(likelihood_series(post, post.mode, 6) + prior, post, post.mode)


def _require_positive(g: sp.Expr, post: Posterior) -> None:
    lower, upper = post.support()
    zeros = np.array([0, *sum(special_points(g), ())], dtype=float)
    points = np.concatenate([interior_points((lower, upper)), zeros, post.quadrature.left[1:]])
    points = points[(points > lower) & (points < upper)]
    for point in points[~(evaluate(log_of(g), theta, points) > -np.inf)][:8]:
        if not (value := g.subs(theta, sp.Float(point)).evalf(3)).is_extended_positive:
            raise ValueError(
                f"g must be positive on the support ({lower:g}, {upper:g}), but at theta = "
                f"{point:g} it is {value}. For the mean of theta use expand(post, 3).mean(); "
                "otherwise add a constant to g, and subtract it from the result."
            )
