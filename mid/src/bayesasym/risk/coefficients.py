"""The first two coefficients in the expansion of the Bayes risk."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from bayesasym._quadrature.gauss import Unsettled, integrate
from bayesasym._validation import Array
from bayesasym.errors import NoExpansionError
from bayesasym.fisher import Information, information, moments_or_nan
from bayesasym.models import Model
from bayesasym.priors import Prior
from bayesasym.risk.identifiability import same_law
from bayesasym.risk.improper import LEAST_DECAY, LEAST_POINTS, Approach, approach
from bayesasym.samples import Setting

# Where the log prior is below this the model is not consulted. It lies far below underflow,
# so that a 1/I that grows faster than the prior falls is seen to overflow first.
LEAST_LOG_PRIOR = -3000


@np.errstate(all="ignore")
def risk_coefficients(model: Model, prior: Prior) -> tuple[float, float]:
    r"""Return the coefficients of :math:`1/n` and :math:`1/n^2` in the Bayes risk, Ghosh's (5.10).

    They are :math:`\int \pi/I` and :math:`\int (\psi - w^2)\,\pi`, with :math:`w = (\pi/I)'/\pi`
    and :math:`\psi` as in `Information`. The form of :math:`\psi` and the conditions below are
    proved for normal data. For other models they are a conjecture that agrees with `bayes_risk`.

    Raises
    ------
    NoExpansionError
        Unless the model is regular; distinct points of the support, its ends included, give
        distinct laws; :math:`\pi/I` is continuous and tends to 0 at both ends; and each of
        :math:`\int \pi/I`, :math:`\int \psi\pi` and :math:`\int w^2\pi` is finite.

    Examples
    --------
    >>> import bayesasym as ba
    >>> first, second = ba.risk_coefficients(ba.models.Normal(), ba.priors.PolynomialContact(6))
    >>> print(f"{first:.6f} {second:.6f}")
    1.000000 -55.000000
    """
    setting = Setting(model, prior, 1)
    if pair := same_law(setting):
        first, second = np.round(pair, 10)
        raise _no_expansion(f"theta = {first:z.4g} and theta = {second:z.4g} give the same law")
    bound, cost, gain = _integrals(setting, partial(_integrands, setting))
    return float(bound), float(cost - gain)


def _integrands(setting: Setting, points: Array) -> Array:
    """Return the prior times 1/I, psi and w^2, or NaN where the model's moments fail."""
    log_prior, rows = setting.law.logpdf(points), np.zeros((3, points.size))
    live = log_prior > LEAST_LOG_PRIOR
    moments = Information(*moments_or_nan(setting.model, points[live]))
    w = (setting.prior.slope(points[live]) - moments.slope / moments.fisher) / moments.fisher
    bound, cost, gain = 1 / moments.fisher, moments.psi, w**2
    # Rounding leaves a trace where psi or w is zero, which might be taken for a divergence.
    scale = bound + (moments.mu11 / moments.fisher**2) ** 2
    cost[cost < 1e-13 * scale], gain[gain < 1e-26 * scale] = 0, 0
    rows[:, live] = np.exp(log_prior[live]) * [bound, cost, gain]
    return rows


def _tolerance(sizes: Array) -> Array:
    """Ask for ten digits of each coefficient, or as many as the rounding of psi and w leaves."""
    bound, cost, gain = sizes
    rounding = [0, 1e-15 * bound, 1e-13 * np.sqrt(bound * gain)]
    return 1e-10 * np.array([bound, cost + gain, cost + gain]) + rounding


def _integrals(setting: Setting, integrands: Callable[[Array], Array]) -> Array:
    """Check and integrate over each stretch between the points where pi/I may jump."""
    lower, upper = setting.support
    ends = [lower, *setting.breaks, upper]
    stretches = [
        (approach(integrands, setting, left, right), approach(integrands, setting, right, left))
        for left, right in pairwise(ends)
    ]
    sides = [side for stretch in stretches for side in stretch]
    for side in sides:
        _check_reached(setting, side)
    _check_continuity(sides)
    for side in sides:
        _check_convergence(setting, side)

    totals = np.zeros(3)
    for left, right in stretches:
        (left_edges, below), (right_edges, above) = left.edges(setting), right.edges(setting)
        edges = np.union1d(left_edges, right_edges)
        edges = np.union1d(edges, np.clip(setting.edges, edges[0], edges[-1]))
        try:
            totals += below + integrate(integrands, edges, _tolerance) + above
        except Unsettled as error:
            information(setting.model, error.point)  # it raises if the fault is the model's
            raise _diverges(error.point) from None
    return totals


def _check_reached(setting: Setting, side: Approach) -> None:
    """The model's moments may fail only so far out that a power law can take over."""
    if side.failure is None:
        return
    mass_beyond = np.ptp(setting.rough_cdf(np.array([side.failure, side.end])))
    if side.points.size < LEAST_POINTS or (mass_beyond > 0.01 and not side.diverges()):
        information(setting.model, side.failure)
        raise _diverges(side.failure)


def _check_continuity(sides: list[Approach]) -> None:
    for side in (sides[0], sides[-1]):
        before, last = side.values[0, -2:]
        if last > (1 - LEAST_DECAY) * before:
            raise _no_expansion(
                f"the prior over the information does not fall to 0 at theta = {side.end:g}"
            )
    for below, above in zip(sides[1:-1:2], sides[2::2], strict=True):
        before, last = np.transpose([below.values[0, -2:], above.values[0, -2:]])
        # A continuous function has at most a few more steps like its last one to go.
        if np.ptp(last) > 100 * np.abs(last - before).sum() + 1e-8 * last.max():
            raise _no_expansion(f"the prior over the information jumps at theta = {below.end:g}")


def _check_convergence(setting: Setting, side: Approach) -> None:
    if side.diverges():
        raise _diverges(side.end, "" if side.failure is None else ", or overflows on the way")
    if side.doubts()[-1] > 1e-7:
        if side.failure is not None:
            information(setting.model, side.failure)
        raise _diverges(side.end, ", or converges too slowly to tell")


def _diverges(point: float, proviso: str = "") -> NoExpansionError:
    place = f"{round(point, 10):z.4g}"
    return _no_expansion(f"the integral for a coefficient diverges at theta = {place}{proviso}")


def _no_expansion(reason: str) -> NoExpansionError:
    return NoExpansionError(
        f"The Bayes risk has no expansion in 1/n and 1/n^2, because {reason}. Use bayes_risk."
    )
