"""The conditions on a peak that both kinds of expansion need."""

from copy import copy

import numpy as np

from bayesasym._quadrature.distribution import Distribution
from bayesasym._quadrature.domain import Domain
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.precision import series
from bayesasym._quadrature.search import Cells, first_cells, maximum, poles
from bayesasym._validation import Array, Bounds
from bayesasym.errors import BoundaryError, NoExpansionError
from bayesasym.posterior import Posterior

NEGLIGIBLE = 1e-3  # Laplace's method errs by more in a sample that leaves a pole this much mass


def check_posterior(post: object) -> None:
    """Refuse anything but a `Posterior`."""
    if not isinstance(post, Posterior):
        raise ValueError(f"post must be a Posterior, not a {type(post).__name__}.")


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


def require_interior(support: Bounds, point: float, name: str) -> None:
    """Refuse a centre that is not strictly inside the support."""
    lower, upper = support
    margin = 8 * abs(np.spacing(point))  # a root is found only to within a few floats
    if not lower + margin < point < upper - margin:
        raise BoundaryError(
            f"The {name}, {point:g}, is not inside the support ({lower:g}, {upper:g}), so there "
            "is no peak to expand about. Use the exact posterior."
        )


@np.errstate(all="ignore")
def series_at_peak(
    function: LogDensity, name: str, peak: float, unit: float, order: int
) -> tuple[float, Array]:
    """Return the s.d. of the normal curve that fits at a peak, and the Taylor series in that unit.

    Any `unit` of about the right size keeps the terms in range.
    """
    terms = series(function, name, peak, unit, max(order, 4))
    stretch = (-2 * terms[2]) ** -0.5  # makes the quadratic term -h^2 / 2
    terms *= stretch ** np.arange(len(terms))
    # Rounding leaves a flat top with a trace of curvature, which the next terms then dwarf.
    if not (0 < stretch < np.inf and np.abs(terms[3:5]).max() < 1e6):
        raise NoExpansionError(
            f"The peak at theta = {peak:g} has no curvature (b is not positive), so no normal "
            "curve fits it. Use the exact posterior."
        )
    return float(stretch * unit), terms[: order + 1]
