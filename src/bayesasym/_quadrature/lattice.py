"""A sum over evenly spaced integers, as a short sum near each origin plus an integral.

The sum passes into the integral at HANDOVER steps from an origin, by a normal cdf of s.d. BLEND.
By Poisson's summation formula the error is about exp(-2 pi^2 BLEND^2).
"""

import numpy as np
import sympy as sp
from scipy import special

from bayesasym._quadrature.domain import Integers
from bayesasym._symbolic.expressions import evaluate, theta
from bayesasym._validation import Array

HANDOVER, BLEND = 24, 2
_OVERLAP = 8 * BLEND  # beyond 8 s.d. a normal tail is below rounding
_NEAR = np.arange(-HANDOVER - _OVERLAP, HANDOVER + _OVERLAP + 1)


class Lattice:
    """Evenly spaced integers, with the places of their origins at each theta."""

    def __init__(self, piece: sp.Set, starts: tuple[sp.Expr, ...], points: Array) -> None:
        self.step = abs(float(getattr(piece, "step", 1)))
        self.lower, self.upper = float(piece.inf), float(piece.sup)
        self.nearest_integrated = self.step * (HANDOVER - _OVERLAP)
        places = np.array([evaluate(origin, theta, points) for origin in starts])
        self.places = np.clip(np.nan_to_num(places), self.lower, self.upper)

    def share_of_integral(self, values: Array, owner: Integers) -> Array:
        """Return the share of the term at each value of x that is integrated, and not summed."""
        steps = np.abs(values - self.places[:, owner, None]) / self.step
        return special.ndtr((steps - HANDOVER) / BLEND).prod(axis=0)

    def near_origins(self) -> tuple[Array, Array]:
        """Return a row of values of x for each theta, and the share of each that is summed."""
        member = next((end for end in (self.lower, self.upper) if np.isfinite(end)), 0)
        nearest = np.rint((self.places.T - member) / self.step)[..., None]
        values = np.sort(member + self.step * (nearest + _NEAR).reshape(len(nearest), -1))
        counted = (values >= self.lower) & (values <= self.upper)
        counted[:, 1:] &= np.diff(values) > 0
        return values, counted * (1 - self.share_of_integral(values, np.arange(len(values))))
