"""Two distances between distributions on the line.

The gap F - G between two distribution functions turns only where the densities cross. Its
largest size is the Kolmogorov distance, and its total rise and fall is the L1 distance.
"""

import numpy as np

from bayesasym._floats import between, first_true
from bayesasym._quadrature.law import FARTHEST, NEAREST, NEGLIGIBLE, HasDensity, Trimmed, is_scipy
from bayesasym._validation import Array, Mask
from bayesasym.errors import ApproximationError

# The most that a cdf may move between neighbouring points, on the scale of `_stretch`.
# In the body that is about 1% of the mass, so two crossings seldom share an interval.
WIDEST = 0.02
MOST_POINTS = 3000  # smooth laws need 1000; a pdf that contradicts its cdf would take any number
NO_MASS = 1e-16  # the rounding error of a cdf near 1


def kolmogorov_distance(first: HasDensity, second: HasDensity) -> float:
    r"""Return :math:`\sup_t |F(t) - G(t)|`, the worst error in a tail probability.

    Parameters
    ----------
    first, second : Posterior, Expansion, or a frozen SciPy distribution
        Anything with a vectorised ``pdf`` and ``cdf`` will do.

    Returns
    -------
    float
        The distance, which for two laws lies between 0 and 1.

    Raises
    ------
    ApproximationError
        If both have much of their mass where floats are too sparse to compare them, or if
        SciPy's cdf breaks down where it matters.
    ValueError
        If an argument is not one continuous distribution.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(ba.kolmogorov_distance(norm(0, 1), norm(1, 1)), 6)
    0.382925
    """
    return float(np.abs(_gap_at_turns(first, second)).max())


def l1_distance(first: HasDensity, second: HasDensity) -> float:
    r"""Return :math:`\int |f - g|`, which is twice the worst error in any probability.

    Parameters
    ----------
    first, second : Posterior, Expansion, or a frozen SciPy distribution
        Anything with a vectorised ``pdf`` and ``cdf`` will do.

    Returns
    -------
    float
        The distance, which for two laws lies between 0 and 2.

    Raises
    ------
    ApproximationError
        If both have much of their mass where floats are too sparse to compare them, or if
        SciPy's cdf breaks down where it matters.
    ValueError
        If an argument is not one continuous distribution.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(ba.l1_distance(norm(0, 1), norm(1, 1)), 6)
    0.76585
    """
    return float(np.abs(np.diff(_gap_at_turns(first, second))).sum())


@np.errstate(all="ignore")
def _gap_at_turns(first: HasDensity, second: HasDensity) -> Array:
    """Return F - G at both ends of the line, and in order at each point where it turns."""
    first, second = _read_law(first, "first"), _read_law(second, "second")
    for law, other in ((first, second), (second, first)):
        if isinstance(law, Trimmed):
            law.check_ends(other.cdf)
    points, cdfs = _grid(first, second)
    _check_resolved(points, cdfs)

    def direction(t: Array) -> Array:
        return np.sign(first.pdf(t) - second.pdf(t))

    # Where neither has mass, rounding alone decides which density is the larger.
    moving = np.flatnonzero(np.abs(np.diff(cdfs)).max(axis=0) > NO_MASS)
    ends = np.union1d(moving, moving + 1)
    points, gaps = points[ends], (cdfs[0] - cdfs[1])[ends]
    directions = direction(points)
    rising = directions > 0
    turns = np.flatnonzero(np.diff(rising))
    # Bisection, since a density may jump across the other, where interpolation gains nothing.
    left, right, after = points[turns], points[turns + 1], rising[turns + 1, None]
    crossings = first_true(lambda t: (direction(t) > 0) == after, left, right)
    # A point at which the gap runs straight on would add nothing but the error of the cdfs.
    changes = np.diff(directions, prepend=np.nan, append=np.nan) != 0
    kept = changes[:-1] | changes[1:]
    gaps = np.append(gaps[kept], first.cdf(crossings) - second.cdf(crossings))
    return np.concatenate([[0.0], gaps[np.argsort(np.append(points[kept], crossings))], [0.0]])


def _read_law(law: HasDensity, name: str) -> HasDensity:
    if not (hasattr(law, "pdf") and hasattr(law, "cdf")):
        raise ValueError(f"{name} must have pdf and cdf methods, but is {law!r}.")
    if is_scipy(law):
        return Trimmed(law, name)
    # A posterior's own panels are accurate enough here, and cost nothing per observation.
    return getattr(law, "quadrature", law)


def _grid(first: HasDensity, second: HasDensity) -> tuple[Array, Array]:
    """Lay points so closely that between two, neither cdf moves much and no peak hides."""
    # Start with a point at about every seventh power of 10. Cutting an interval into as many as 8
    # keeps the rounds few, and each round's overhead is more than the cost of its points.
    fresh = between(np.array(-FARTHEST), np.array(FARTHEST), 128)
    points, cdfs = np.zeros(0), np.zeros((2, 0))
    while fresh.size:
        points, order = np.unique(np.append(points, fresh), return_index=True)
        cdfs = np.hstack([cdfs, [first.cdf(fresh), second.cdf(fresh)]])[:, order]
        if np.isnan(cdfs).any():
            name = "first" if np.isnan(cdfs[0]).any() else "second"
            raise ValueError(f"{name} has a cdf that is not a number. Check its parameters.")
        wide = np.abs(np.diff(_stretch(cdfs))).max(axis=0) > WIDEST
        if points.size < MOST_POINTS:
            new = order >= order.size - fresh.size
            cells = np.flatnonzero((new[:-1] | new[1:]) & ~wide)
            for law, masses in zip((first, second), np.diff(cdfs), strict=True):
                wide[cells] |= _hides_mass(law, points[cells], points[cells + 1], masses[cells])
        fresh = np.setdiff1d(between(points[:-1][wide], points[1:][wide], 8), points)
        fresh = fresh[np.abs(fresh) > NEAREST]
    return points, cdfs


def _stretch(cdfs: Array) -> Array:
    """Magnify the tails by fifth roots, since small probabilities need closer points."""
    roots = np.sign(cdfs) * np.abs(cdfs) ** 0.2 - np.sign(1 - cdfs) * np.abs(1 - cdfs) ** 0.2
    # The linear term keeps the body resolved. arcsinh tames an expansion that strays far from 1.
    return np.arcsinh(roots + 2 * cdfs)


def _hides_mass(law: HasDensity, left: Array, right: Array, masses: Array) -> Mask:
    """Mark each interval where Simpson's rule misses the mass, as it does at a narrow peak."""
    heights = law.pdf(np.array([left, (left + right) / 2, right]))
    simpson = (right - left) * (heights[0] + 4 * heights[1] + heights[2]) / 6
    return (np.abs(masses - simpson) > NEGLIGIBLE) & (np.abs(masses) > NEGLIGIBLE)


def _check_resolved(points: Array, cdfs: Array) -> None:
    """Refuse if the gap between the distribution functions could turn where no point sees it."""
    masses = np.diff(cdfs, prepend=0, append=1)
    for name, beyond in zip(("first", "second"), masses[:, [0, -1]], strict=True):
        if not (np.abs(beyond - 0.5) < 0.5 + NEGLIGIBLE).all():
            raise ValueError(f"{name} has a cdf that does not run from 0 to 1.")
    # Wherever it could be split, `_grid` left less than this between two points.
    crowded = masses.min(axis=0) > WIDEST
    if crowded.any():
        where = points[min(int(np.argmax(crowded)), points.size - 1)]
        raise ApproximationError(
            f"Both distributions have much of their mass so near {where:g}, or beyond it, that "
            "double precision cannot compare them. Shift or transform the variable, which "
            "changes neither distance."
        )
