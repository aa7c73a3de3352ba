"""The first two coefficients in the expansion of the Bayes risk."""

from collections.abc import Callable

import numpy as np

from bayesasym.errors import NoExpansionError
from bayesasym.information import information
from bayesasym.inputs import Array
from bayesasym.marginal.adaptive import Unsettled, integrate
from bayesasym.marginal.samples import Setting
from bayesasym.model import Model
from bayesasym.prior import Prior

RUNGS = 4.0 ** np.arange(14)
LEVEL = 1 - 1e-4  # a ratio this near to 1 between rungs counts as no decay


@np.errstate(all="ignore")
def risk_coefficients(model: Model, prior: Prior) -> tuple[float, float]:
    r"""Return the coefficients of :math:`1/n` and :math:`1/n^2` in the Bayes risk, Ghosh's (5.10).

    They are :math:`\int \pi/I` and :math:`\int (\psi - w^2)\,\pi`, with :math:`w = (\pi/I)'/\pi`
    and :math:`\psi` as in `Information`. The form of :math:`\psi` and the test for failure are
    proved for normal data, and for other models rest on agreement with `bayes_risk`.

    Raises
    ------
    NoExpansionError
        Unless :math:`\pi/I` is continuous and tends to 0 at both ends, and both integrals converge.

    Examples
    --------
    >>> import bayesasym as ba
    >>> first, second = risk_coefficients(ba.models.Normal(), ba.priors.PolynomialContact(6))
    >>> print(f"{first:.6f} {second:.6f}")
    1.000000 -55.000000
    """
    setting = Setting(model, prior, 1)
    law = setting.law

    def integrands(points: Array) -> Array:
        density, rows = law.pdf(points), np.zeros((2, points.size))
        live = density > 1e-60 * law.pdf(law.quadrature.centre)
        found = information(model, points[live])
        w = (prior.slope(points[live]) - found.slope / found.fisher) / found.fisher
        rows[:, live] = density[live] * [1 / found.fisher, found.psi - w**2]
        return rows

    lower, upper = law.ppf([0.01, 0.99])
    middle = (lower + upper) / 2 if np.isfinite(setting.support).all() else law.ppf(0.75)
    ladders = [
        end + (middle - end) / RUNGS
        if np.isfinite(end)
        else middle + np.sign(end) * (upper - lower) * RUNGS
        for end in setting.support
    ]
    _check_continuity(setting, integrands, ladders)
    inner = setting.edges[(setting.edges > ladders[0][-3]) & (setting.edges < ladders[1][-3])]
    edges = np.unique(np.concatenate([*ladders, inner]))
    try:
        parts = integrate(integrands, edges, lambda totals: 1e-9 * (totals + 1e-6 * totals[0]))
    except Unsettled as error:
        raise _diverges(error.args[0]) from None

    totals = parts.sum(axis=1)
    for end, (last, before) in zip(setting.support, (parts.T[:2], parts.T[:-3:-1]), strict=True):
        # The rungs shrink geometrically, so beyond the last the parts form a geometric series.
        ratio = np.where(np.abs(last) > 1e-14 * np.abs(parts).sum(axis=1).max(), last / before, 0)
        if not (ratio < LEVEL).all():
            raise _diverges(end)
        totals += last * ratio / (1 - ratio)
    return float(totals[0]), float(totals[1])


def _check_continuity(
    setting: Setting, integrands: Callable[[Array], Array], ladders: list[Array]
) -> None:
    for end, ladder in zip(setting.support, ladders, strict=True):
        before, last = integrands(ladder[-2:])[0]
        if last > LEVEL * before:
            raise NoExpansionError(
                f"The Bayes risk has no expansion in 1/n and 1/n^2, because the prior over the "
                f"information does not fall to 0 at theta = {end:g}. Use bayes_risk."
            )
    for point in setting.law.survey.breaks:
        if setting.support[0] < point < setting.support[1]:
            sides = setting.law.pdf(
                point + 1e-10 * setting.law.quadrature.spread * np.array([-1, 1])
            )
            if np.ptp(sides) > 1e-6 * setting.law.pdf(setting.law.quadrature.centre):
                raise NoExpansionError(
                    f"The Bayes risk has no expansion in 1/n and 1/n^2, because the prior jumps at "
                    f"theta = {point:g}. Use bayes_risk."
                )


def _diverges(point: float) -> NoExpansionError:
    return NoExpansionError(
        "The Bayes risk has no expansion in 1/n and 1/n^2, because the integral for a coefficient "
        f"diverges at theta = {point:z.4g}. Use bayes_risk."
    )
