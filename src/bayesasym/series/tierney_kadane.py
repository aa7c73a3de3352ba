"""A posterior mean as the ratio of two Laplace approximations."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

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
from bayesasym._validation import EPS, Array, as_floats
from bayesasym.errors import ApproximationError, ImproperPosteriorError
from bayesasym.normal.fit import Fit
from bayesasym.normal.log_density import LogDensity, describe
from bayesasym.normal.log_posterior import Differentiable, FittedDensity, Standardised, log_t
from bayesasym.normal.mode import central_differences, derivatives, extrapolate, find_peak
from bayesasym.normal.profile import Profile, exact_peak, outline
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


# --------------------------------------------------------------------------------------------------
# A reader's positive function g of the parameters, by which a posterior is multiplied.

MOST_EXCEPTIONAL = 1e-3  # the posterior probability with which g may fail to be positive
DRAWS = 1000  # from a t, whose tails put a dozen or more in a region of that probability
FREEDOM = 4  # of that t


class LogFactor(LogDensity):
    """log g in a fit's standard units, less its value at the mode so that units add no rounding."""

    def __init__(self, fit: Fit, g: Callable[..., ArrayLike]) -> None:
        self._fit, self._g, self.at_mode = fit, LogDensity(lambda t: g(*t)), _at_mode(fit, g)
        self.of_parameters = LogDensity(lambda t: np.log(np.divide(g(*t), self.at_mode)))
        super().__init__(lambda z: self.of_parameters.at_scratch(fit.mode + fit.root @ z))

    def at_rows(self, points: Array) -> Array:
        """Evaluate at each row. Only g itself is called a row at a time."""
        values = np.log(self._g.at_rows(self._fit.mode + points @ self._fit.root.T) / self.at_mode)
        return np.where(np.isfinite(values), values, -np.inf)

    def require_positive(self) -> None:
        """Estimate by importance sampling the probability that g is not positive."""
        fit, size, rng = self._fit, self._fit.mode.size, np.random.default_rng(0)
        z = rng.standard_normal((DRAWS, size))
        z /= np.sqrt(rng.chisquare(FREEDOM, (DRAWS, 1)) / FREEDOM)
        z = z[self.at_rows(z) == -np.inf]
        if not z.size:
            return
        # The density of the t, times Laplace's (2 pi)^(d/2) for the integral of the posterior.
        log_proposal = log_t(z, FREEDOM) + size / 2 * np.log(2 * np.pi)
        weights = np.exp(fit.target(z) - fit.target(np.zeros((1, size))) - log_proposal)
        if (mass := min(weights.sum() / DRAWS, 1)) > MOST_EXCEPTIONAL:
            where = describe(fit.mode + fit.root @ z[weights.argmax()])
            raise _not_positive(f"it fails at {where}, and with probability about {mass:.1g}")


def _at_mode(fit: Fit, g: Callable[..., ArrayLike]) -> float:
    usage = f"g must be a function with one argument for each of {fit.names}"
    if not callable(g) or hasattr(g, "free_symbols"):
        raise ValueError(f"For a fit, {usage}, not {g!r}.")
    try:
        value = as_floats(g(*fit.mode), "g")
    except (TypeError, IndexError) as error:
        raise ValueError(f"{usage}, but calling it so raised {error!r}.") from error
    if value.size != 1:
        raise ValueError(f"g must return one number, but returned shape {value.shape}.")
    if not 0 < value.item() < np.inf:
        raise _not_positive(f"at the mode, {describe(fit.mode)}, it is {value.item():.3g}")
    return value.item()


def _not_positive(fact: str) -> ValueError:
    return ValueError(
        f"g must be positive where the posterior has mass, but {fact}. For the mean of a parameter "
        "use fit.corrected_mean(); otherwise add a constant to g, and subtract it from the result."
    )


# --------------------------------------------------------------------------------------------------
# The ratio of the two approximations.

# A g that overcomes a heavy tail also widens the peak. In a large sample it does so by O(1/n).
WIDENED = 1.05
PROBE = 6  # s.d.; a tail that has fallen there by only half as much as a normal one may be heavy
MOST_FOLLOWED = 3  # parameters, of those that move g most: each costs dozens of maximisations
STEP = 0.01  # s.d., for differences of log g: extrapolation and rounding each leave about 1e-10
SMOOTH = 1e-3  # the most that the two steps may differ, as a share of the least curvature


@dataclass(frozen=True)
class _Tilted:
    """log(g pi) in standard units, where the derivatives of log pi are known exactly."""

    posterior: Differentiable
    target: Standardised
    log_g: LogFactor

    def expand(self, point: Array, axes: Array) -> tuple[float, Array, Array]:
        """Add the differences of log g to the derivatives of log pi."""
        mode, root, log_g = self.target.mode, self.target.root, self.log_g
        value, gradient, H = self.posterior.expand(mode + root @ point, root @ axes)
        here = log_g(point)
        near, far = (central_differences(log_g, point, here, h * axes) for h in (STEP / 2, STEP))
        near_slopes, near_H = derivatives(log_g, near)
        far_slopes, far_H = derivatives(log_g, far)
        gradient += extrapolate(2 * near_slopes, far_slopes) / STEP
        H += extrapolate(4 * near_H, far_H) / STEP**2
        error = (np.abs(4 * near_H - far_H).max() + 16 * EPS * (1 + abs(here))) / STEP**2
        if not (np.isfinite(error) and error < SMOOTH * np.linalg.eigvalsh(H)[0]):
            raise ApproximationError("has no curvature that the differences can measure")
        return value + here, gradient, H


@np.errstate(all="ignore")
def tilted_mean(fit: Fit, g: Callable[..., ArrayLike]) -> float:
    """Return the ratio of the Laplace approximations to the integrals of g pi and of pi."""
    target, log_g = fit.target, LogFactor(fit, g)
    log_g.require_positive()
    posterior, origin = target.log_posterior, np.zeros(fit.mode.size)
    if isinstance(posterior, Differentiable):
        with suppress(ApproximationError):  # the search by values copes with more, or says why not
            peak = exact_peak(_Tilted(posterior, target, log_g), origin, np.eye(origin.size))
            log_peak = posterior.expand(target.mode, target.root[:, :0])[0]
            return float(log_g.at_mode * np.exp(peak.value - log_peak + peak.log_growth))

    at = posterior.at_one_point()

    def log_tilted(z: Array) -> float:
        log_posterior = at(target.mode + target.root @ z)
        return log_posterior + log_g(z) if log_posterior > -np.inf else -np.inf

    try:
        z, value, root, *_ = find_peak(LogDensity(log_tilted), origin)
    except ApproximationError as error:
        raise type(error)(
            "No normal curve fits g times the posterior: it rises for ever or up to an edge, or "
            "its peak is not quadratic. The mean of g may be infinite. If it is not, use "
            "ba.JointPosterior(fit).expect(g)."
        ) from None
    if not target.concave:  # a concave log posterior has no heavy tails
        _require_finite(fit, log_g.of_parameters, z, root)
    return float(log_g.at_mode * np.exp(value - log_tilted(origin) + np.linalg.slogdet(root)[1]))


def _require_finite(fit: Fit, log_g: LogDensity, z: Array, widening: Array) -> None:
    """Follow the tails of g times a posterior from `laplace`, if they may be heavy."""
    at = fit.target.log_posterior.at_one_point()
    log_tilted = LogDensity(lambda t: log_g(t) + at(t))
    mode, root = fit.mode + fit.root @ z, fit.root @ widening
    falls = log_tilted(mode) - log_tilted.at_rows(mode + PROBE * np.vstack([root.T, -root.T]))
    if np.linalg.norm(widening, 2) < WIDENED and falls.min() > PROBE**2 / 4:
        return
    tilted = Standardised(FittedDensity(log_tilted, mode, root), mode, root, concave=False)
    changes = np.abs(log_g.at_rows(mode + np.diag(fit.sd)) - log_g(mode))
    for j in np.argsort(-changes)[: min(np.count_nonzero(changes), MOST_FOLLOWED)]:
        try:
            outline(Profile(tilted, mode[j], root[j], fit.names[j]))
        except ImproperPosteriorError:
            raise ApproximationError("The posterior mean of g is infinite.") from None
        except ApproximationError:  # no conditional mode, which shows nothing about the mean
            continue
