"""The mean of a function, under a density that has been integrated already."""

from collections.abc import Callable

import numpy as np

from bayesasym._quadrature.domain import Domain, Integers
from bayesasym._quadrature.gauss import Intervals, integrate_many
from bayesasym._quadrature.integrand import Integrand
from bayesasym._quadrature.quadrature import LAST_FLOOR, RELATIVE, Quadrature
from bayesasym._quadrature.tails import DOUBT, Tail
from bayesasym._validation import TINY, Array
from bayesasym.errors import ApproximationError

TOLERANCE = 1e-10  # of the mean of |g|; the density itself has about eleven digits in its tails
MOST_PANELS = 1000  # in each of the density's own: enough for hundreds of jumps or oscillations
MODERATE = 1e6  # a function that nowhere exceeds its usual size by this has a mean
HUGE = 1e280  # a value this near to overflow must not matter, since larger ones are lost
_POWERS = np.r_[1:12, np.geomspace(12, 480, 20)]
_RAYS = np.r_[-(2.0**_POWERS), 2.0**_POWERS]


@np.errstate(all="ignore")
def expectation(g: Integrand, domain: Domain, down_to: Callable[[float], Quadrature]) -> float:
    """Integrate g against a quadrature that reaches as far into the tails as g needs.

    ``down_to(p)`` is a quadrature that gives probabilities as small as p to full accuracy.
    """
    quadrature = first = down_to(1.0)
    # The nodes are rounded, which limits the digits if the density is narrow and far from 0.
    tolerance = TOLERANCE + 100 * np.spacing(abs(first.centre)) / first.spread
    g.tolerance = tolerance * np.nan_to_num(np.abs(g(first.near_centre()[3:5])).min())
    # Points at distances of every size from the centre and the ends, and around each break of g.
    gaps = (np.abs(g.breaks[:100, None]) + first.spread) * [-1e-12, 1e-12]
    near = np.r_[
        first.centre + first.spread * _RAYS, 1 / _RAYS, (g.breaks[:100, None] + gaps).ravel()
    ]
    probes = np.concatenate(domain.pieces(near))
    highest = np.nan_to_num(np.abs(g(probes))).max()
    total, size, trouble = _over_panels(g, quadrature, domain, tolerance)
    if not highest < MODERATE * size:
        g.require_integrable(domain.log_density, first)

    while np.isnan(trouble):
        missed = _neglected(g, quadrature, domain, probes, TOLERANCE * size)
        deepest = quadrature.floor <= LAST_FLOOR
        if not missed.size and (size or not highest or deepest):  # else g is 0 until farther out
            tails = zip(quadrature.tails, quadrature.in_tails, strict=True)
            return total + sum(_over_tail(g, tail, mass, size) for tail, mass in tails if mass)
        if deepest:
            raise _out_of_reach(missed[0])
        # Each step doubles the digits, since g may overflow a little farther out than it matters.
        quadrature = down_to(quadrature.floor**2)
        total, size, trouble = _over_panels(g, quadrature, domain, tolerance)
    raise ApproximationError(
        f"g is infinite, undefined or too rough near theta = {trouble:g}, where the posterior has "
        "mass, so its mean may not exist. Use a quantile or a probability."
    )


def _neglected(
    g: Integrand, quadrature: Quadrature, domain: Domain, probes: Array, allowed: float
) -> Array:
    """Return the points, of `probes` and the panels' edges, near which too much may be left out."""
    points = np.concatenate([probes, np.setxor1d(quadrature.left, quadrature.right)])
    reach = np.abs(points - quadrature.centre) + quadrature.spread
    reach = np.minimum(reach, np.abs(points[:, None] - domain.ends).min(axis=1))
    sizes = np.nan_to_num(np.abs(g(points)))
    # The panels leave out a little of the floor, and whatever has underflowed.
    suspect = sizes * (RELATIVE * quadrature.floor + TINY * reach) > allowed
    suspect &= quadrature.pdf(points) * reach < quadrature.floor
    points, log_sizes = points[suspect], np.log(sizes[suspect]) + np.log(reach[suspect])
    return points[domain.log_density(points) - quadrature.log_mass + log_sizes > np.log(allowed)]


def _over_panels(
    g: Integrand, quadrature: Quadrature, domain: Domain, tolerance: float
) -> tuple[float, float, float]:
    """Return the integrals of g and |g|, and a point where they fail to settle, or else NaN."""
    edges = np.unique(np.concatenate([quadrature.left, quadrature.right, g.cuts(quadrature)]))
    panel = quadrature.left.searchsorted(edges[:-1], "right") - 1
    kept = (panel >= 0) & (edges[1:] <= quadrature.right[panel])
    left, right, panel = edges[:-1][kept], edges[1:][kept], panel[kept]
    # In a narrow panel the nodes would be rounded, so they are measured from its end instead.
    origins = np.where(right - left < 1e-3 * np.abs(left), left, 0)

    usual = np.abs(g(quadrature.near_centre()[3:5])).min()
    large = (
        np.nan_to_num(usual, posinf=0) * TOLERANCE / (RELATIVE * quadrature.floor) / 1e3
    )  # 1e3 is a margin

    def integrand(nodes: Array, owner: Integers) -> Array:
        origin, i = origins[owner, None], panel[owner]
        density = quadrature.pdf_in(i, origin - quadrature.left[i, None] + nodes)
        values = g((origin + nodes).ravel()).reshape(nodes.shape)
        # Below the floor the polynomial is only near 0, and a large g would magnify its error.
        width = (quadrature.right - quadrature.left)[i, None]
        if (faint := (density * width < quadrature.floor) & (np.abs(values) > large)).any():
            log_density = domain.log_density((origin + nodes)[faint])
            density[faint] = np.exp(log_density - quadrature.log_mass)
        lost = (density == 0) | (np.isinf(values) & (np.abs(density) < HUGE**-0.5))
        terms = np.where(lost, 0, values * density)
        return np.array([terms, terms * (np.abs(values) > HUGE)])

    found = integrate_many(
        integrand,
        Intervals(left - origins, right - origins, np.arange(left.size)),
        owners=left.size,
        # Each of about a hundred panels has its share of the error.
        tolerance=lambda sizes: np.full_like(
            sizes, tolerance / 100 * sizes[0, np.isfinite(sizes[0])].sum()
        ),
        most_panels=MOST_PANELS,
    )
    total, size, error = (float(part[0].sum()) for part in found[:3])
    if found.sizes[1].sum() > DOUBT * size:
        raise _out_of_reach(left[found.sizes[1].argmax()])
    # Beside a pole, floats cannot divide the last panels, which may leave a little more.
    settled = error <= (DOUBT + tolerance) * size < np.inf
    return total, size, np.nan if settled else found.trouble + origins[found.errors[0].argmax()]


def _over_tail(g: Integrand, tail: Tail, mass: float, size: float) -> float:
    """Integrate beyond the floats, where in the tail's own variable s, g is A + B exp(rate * s).

    That covers a power of the distance, and its logarithm as the rate tends to 0.
    """
    origin, step = (tail.end, 4.0) if np.isfinite(tail.end) else (0.0, 1 / 4)
    points = origin + (tail.start - origin) * step ** np.arange(4)
    values, decay = g(points), tail.decays()[0]
    rises = values[:-1] - values[1:]
    # A change this small is rounding, or is what a smooth function does so close to its end.
    if np.abs(rises).max() * mass <= TOLERANCE * size / 100 and not rises[0] / rises[1] > np.power(
        4, decay
    ):
        return float(mass * values[0])
    rates = np.log(rises[:-1] / rises[1:]) / np.log(4)
    rates[rates == 0] = TINY
    slopes = rises[0] * rates / -np.expm1(-rates * np.log(4))
    first, second = mass * (values[0] + slopes / (decay - rates))
    if not (
        rates.max() < decay - tail.resolution()
        and abs(first - second) <= DOUBT * (size + abs(first))
    ):
        raise _out_of_reach(tail.end)
    return float(first)


def _out_of_reach(point: float) -> ApproximationError:
    return ApproximationError(
        f"The mean of g does not exist, or depends on a tail near theta = {point:g} that is too "
        "remote to sum. Use a quantile, or the mean of log g."
    )
