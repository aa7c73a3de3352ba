"""The conditions on a peak that both kinds of expansion need."""

import numpy as np

from bayesasym._validation import Bounds
from bayesasym.errors import BoundaryError, NoExpansionError
from bayesasym.posterior import Posterior


def check_posterior(post: object) -> None:
    """Refuse anything but a `Posterior`."""
    if not isinstance(post, Posterior):
        raise ValueError(f"post must be a Posterior, not a {type(post).__name__}.")


def require_interior(support: Bounds, point: float, name: str) -> None:
    """Refuse a centre that is not strictly inside the support."""
    lower, upper = support
    margin = 8 * abs(np.spacing(point))  # a root is found only to within a few floats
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
