"""Two distances between distributions on the line.

The gap F - G between two distribution functions turns only where the densities cross. Its
largest size is the Kolmogorov distance, and its total rise and fall is the L1 distance.
"""

from typing import Any, Protocol

import numpy as np

from bayesasym.exact.floats import between, first_true
from bayesasym.inputs import Array


class HasDensity(Protocol):
    """Anything with a vectorised density and distribution function."""

    def pdf(self, t: Any, /) -> Any:
        """Return the density."""

    def cdf(self, t: Any, /) -> Any:
        """Return the distribution function."""


def kolmogorov_distance(first: HasDensity, second: HasDensity) -> float:
    r"""Return :math:`\sup_t |F(t) - G(t)|`, the worst error in a tail probability.

    Each argument is anything with ``pdf`` and ``cdf``, such as a `Posterior` or a frozen
    SciPy distribution.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(kolmogorov_distance(norm(0, 1), norm(1, 1)), 6)
    0.382925
    """
    return float(np.abs(_gap_at_turns(first, second)).max())


def l1_distance(first: HasDensity, second: HasDensity) -> float:
    r"""Return :math:`\int |f - g|`, which is twice the worst error in any probability.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(l1_distance(norm(0, 1), norm(1, 1)), 6)
    0.76585
    """
    return float(np.abs(np.diff(_gap_at_turns(first, second))).sum())


@np.errstate(all="ignore")
def _gap_at_turns(first: HasDensity, second: HasDensity) -> Array:
    for name, value in (("first", first), ("second", second)):
        if not (hasattr(value, "pdf") and hasattr(value, "cdf")):
            raise ValueError(f"{name} must have pdf and cdf methods, but is {value!r}.")
    # A posterior's own panels are accurate enough here, and cost nothing per observation.
    first, second = (getattr(d, "quadrature", d) for d in (first, second))
    points, cdfs = _cover(first, second)

    def first_is_higher(t: Array) -> Any:
        return first.pdf(t) - second.pdf(t) > 0

    # Where neither has mass, rounding alone decides which density is the larger.
    moving = np.flatnonzero(np.abs(np.diff(cdfs)).max(axis=0) > 1e-16)
    before, after = first_is_higher(points[[moving, moving + 1]])
    turns, after = moving[before != after], after[before != after]
    crossings = first_true(
        lambda t: first_is_higher(t) == after[:, None],
        points[turns],
        points[turns + 1],
    )
    gaps = np.append(cdfs[0] - cdfs[1], first.cdf(crossings) - second.cdf(crossings))
    return np.concatenate([[0.0], gaps[np.argsort(np.append(points, crossings))], [0.0]])


def _cover(first: HasDensity, second: HasDensity) -> tuple[Array, Array]:
    """Lay points so closely that neither distribution function moves much between two."""
    fresh = between(np.array(-1e150), np.array(1e150), 128)
    points, cdfs = np.zeros(0), np.zeros((2, 0))
    while fresh.size:
        points, order = np.unique(np.append(points, fresh), return_index=True)
        cdfs = np.hstack([cdfs, [first.cdf(fresh), second.cdf(fresh)]])[:, order]
        if np.isnan(cdfs).any():
            name = "first" if np.isnan(cdfs[0]).any() else "second"
            raise ValueError(f"{name} has a cdf that is not a number. Check its parameters.")
        # Fifth roots magnify the tails, where small probabilities need closer points.
        stretched = (
            np.sign(cdfs) * np.abs(cdfs) ** 0.2 - np.sign(1 - cdfs) * np.abs(1 - cdfs) ** 0.2
        )
        stretched = np.arcsinh(stretched + 2 * cdfs)
        wide = np.abs(np.diff(stretched)).max(axis=0) > 0.02
        fresh = np.setdiff1d(between(points[:-1][wide], points[1:][wide], 8), points)
        fresh = fresh[np.abs(fresh) > 1e-280]  # SciPy's beta.pdf raises nearer to a pole than this
    return points, cdfs
