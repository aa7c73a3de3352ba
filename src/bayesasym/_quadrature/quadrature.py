"""Integrate a density known by its logarithm, with a Chebyshev polynomial on each panel.

A panel is divided until its error is small beside the mass that lies beyond it, on whichever
side has less. That is what keeps small tail probabilities accurate in relative terms.
"""

from copy import copy

import numpy as np

from bayesasym._quadrature import panels as chebyshev
from bayesasym._quadrature.coverage import Coverage
from bayesasym._quadrature.domain import Domain, Integers, divisible
from bayesasym._quadrature.panels import DEGREE, Panels
from bayesasym._quadrature.precision import MOST_TERMS
from bayesasym._quadrature.tails import DOUBT
from bayesasym._validation import EPS, Array, Mask
from bayesasym.errors import ApproximationError

ABSOLUTE = 1e-13  # a panel's error as a share of the whole mass; rounding allows little less
RELATIVE = 1e-11  # and as a share of the mass beyond it, or of the floor if that is more
FIRST_FLOOR = 1e-6  # smaller probabilities are computed only if they are asked for
LAST_FLOOR = 1e-290  # below this, ten digits would underflow
UNDERFLOW = 1e-305  # nothing smaller keeps its digits
MOST_ROUNDING = 2e-3  # of the log density, reached at about 1e13 coin tosses
MOST_PANELS = 60_000  # a dozen megabytes of values, and far more than a smooth density needs


class Quadrature:
    """A normalised density as panels and tails, accurate for probabilities down to `floor`.

    Attributes
    ----------
    left, right
        The ends of the panels, in order. The gaps between them hold no mass that matters.
    centre, spread
        A point where the density has much of its mass, and its rough width there.
    tails, in_tails
        What lies beyond the floats at each end, and its probability.
    log_mass
        The log of the integral by which the density was divided.
    """

    @np.errstate(all="ignore")
    def __init__(self, domain: Domain) -> None:
        self.floor, self._domain = FIRST_FLOOR, domain
        self.coverage = Coverage(domain, np.log(RELATIVE * FIRST_FLOOR))
        self.tails = self.coverage.tails
        self._refine(chebyshev.evaluate(domain, *self.coverage.intervals))

    @np.errstate(all="ignore")
    def deepened(self, floor: float) -> "Quadrature":
        """Return a copy that reaches further into the tails. The work already done is kept."""
        deeper = copy(self)
        deeper.floor = max(floor, LAST_FLOOR)
        deeper.coverage = self.coverage.deepened(np.log(RELATIVE * deeper.floor))
        added = chebyshev.evaluate(self._domain, *deeper.coverage.intervals)
        deeper._refine(self._panels.joined(added))
        return deeper

    def _refine(self, panels: Panels) -> None:
        """Divide the rough panels, and evaluate with mpmath those that rounding spoils."""
        while True:
            mass, error = self._normalise(panels)
            leverage = np.exp(self.coverage.log_leverage(panels.left, panels.right))
            allowed, rounding = self._allowed_error(panels, mass, leverage)
            rough = error > allowed + rounding
            chosen = rough & divisible(panels.left, panels.right)
            if chosen.any() and mass.size < MOST_PANELS:
                tolerance = np.clip(allowed / (mass + UNDERFLOW), ABSOLUTE, RELATIVE)[chosen]
                fresh = chebyshev.subdivide(self._domain, panels.select(chosen), tolerance)
            elif (chosen := self._cancelling(panels, mass, leverage)).any():
                fresh = chebyshev.mend(self._domain, panels.left[chosen], panels.right[chosen])
            else:
                break
            panels = panels.select(~chosen).joined(fresh)
        if not (error[rough].sum() <= DOUBT and panels.noise @ mass <= MOST_ROUNDING):
            raise ApproximationError(
                f"Double precision cannot resolve the posterior near theta = "
                f"{panels.left[np.argmax(error)]:g}: it is too narrow or too rough there, or its "
                "log density is lost in rounding. Shift or rescale the data and the parameter."
            )
        self._antiderivatives = self._coefficients @ chebyshev.INTEGRATE
        heaviest = mass.argmax()
        peak = panels.heights[heaviest].argmax()
        width = self.right[heaviest] - self.left[heaviest]
        self.centre = float(self.left[heaviest] + width * (chebyshev.NODES[peak] + 1) / 2)
        density = np.exp(panels.heights[heaviest, peak] - self.log_mass)
        self.spread = float(mass[heaviest] / density / 2)

    def _normalise(self, panels: Panels) -> tuple[Array, Array]:
        """Take these panels as the density, and return the probability of each, and its error."""
        log_tails = np.array([tail.log_mass for tail in self.tails])
        scaled = panels.heights + np.log((panels.right - panels.left) / 2)[:, None]
        shift = max(scaled.max(), log_tails.max(initial=-np.inf))  # so that exp cannot overflow
        coefficients = np.exp(scaled - shift) @ chebyshev.TO_COEFFICIENTS
        mass, in_tails = np.abs(coefficients @ chebyshev.INTEGRALS), np.exp(log_tails - shift)
        total = mass.sum() + in_tails.sum()
        mass /= total
        self._panels, self.left, self.right = panels, panels.left, panels.right
        self.log_mass = float(shift + np.log(total))
        self._coefficients, self.in_tails = coefficients / total, in_tails / total
        self._below, self._above = _running_sum(mass), _running_sum(mass[::-1])[::-1]
        return mass, chebyshev.truncation_error(self._coefficients) + EPS * mass

    def _allowed_error(self, panels: Panels, mass: Array, leverage: Array) -> tuple[Array, Array]:
        """Return the error that each panel may have, and what rounding adds to that.

        Less is allowed far from the centre, by the `leverage` that mass there has on the variance.
        """
        starts = np.array([tail.start for tail in self.tails])
        below = self._below[:-1] + (starts <= panels.left[:, None]) @ self.in_tails
        above = self._above[1:] + (starts >= panels.right[:, None]) @ self.in_tails
        beyond = np.minimum(below, above) + self.floor / leverage
        absolute = np.where(mass * leverage < FIRST_FLOOR, 1, ABSOLUTE * (1 / leverage + beyond))
        # The last coefficients can be several times the rounding of the values that they fit.
        rounding = 16 * panels.noise * np.minimum(beyond, 4 * mass) + UNDERFLOW
        return np.minimum(absolute, RELATIVE * beyond), rounding

    def _cancelling(self, panels: Panels, mass: Array, leverage: Array) -> Mask:
        """Mark the panels on which terms that cancel spoil the mass or the variance."""
        weight = mass * np.maximum(1, leverage / (mass @ leverage))
        # The bound on rounding is some ten times too high, and the errors mostly average out.
        excess = panels.noise * weight * panels.cancels
        if excess.sum() < 1e-9 or (DEGREE + 1) * self._domain.log_density.terms > MOST_TERMS:
            return np.zeros(mass.size, bool)
        return excess > 1e-9 / mass.size

    def near_centre(self) -> Array:
        """Return points about the centre, from which to seek the peak of a similar function."""
        return self.centre + self.spread * np.array([-32, -8, -3, -1, 1, 3, 8, 32])

    def _locate(self, points: Array) -> tuple[Integers, Array]:
        """Return the panel at or below each point, and the Chebyshev polynomials there."""
        i = np.maximum(self.left.searchsorted(points, "right") - 1, 0)
        position = 2 * (points - self.left[i]) / (self.right[i] - self.left[i]) - 1
        angle = np.arccos(np.clip(position, -1, 1))
        return i, np.cos(angle[..., None] * np.arange(DEGREE + 2))

    def pdf(self, points: Array) -> Array:
        """Return the interpolated density, which is zero outside the panels."""
        i, basis = self._locate(points)
        inside = (points >= self.left[i]) & (points <= self.right[i])
        scaled = np.vecdot(self._coefficients[i], basis[..., :-1])
        return inside * scaled * 2 / (self.right[i] - self.left[i])

    def pdf_in(self, panels: Integers, offsets: Array) -> Array:
        """Return the density at a row of offsets from the left end of each of some panels."""
        half = (self.right - self.left)[panels, None] / 2
        coefficients = self._coefficients[panels].T[..., None]
        return np.polynomial.chebyshev.chebval(offsets / half - 1, coefficients, False) / half

    def cdf(self, points: Array) -> Array:
        """Return the mass below each point."""
        return self.probability(points, -1)

    def probability(self, points: Array, side: int) -> Array:
        """Return the mass below each point if `side` is -1, or above it if `side` is 1."""
        i, basis = self._locate(points)
        if side < 0:
            whole, basis = self._below[i], basis - (-1.0) ** np.arange(DEGREE + 2)
        else:
            whole, basis = self._above[i + 1], 1 - basis
        total = whole + np.vecdot(self._antiderivatives[i], basis)
        for tail, mass in zip(self.tails, self.in_tails.tolist(), strict=True):
            if mass:
                share = tail.share_beyond(points)
                total += mass * (share if (tail.end - tail.start) * side > 0 else 1 - share)
        return np.clip(total, 0, 1)

    def nodes(self, centre: float = 0) -> tuple[Array, Array]:
        """Return the nodes, measured from `centre`, and the probability that each stands for."""
        half = (self.right - self.left)[:, None] / 2
        offsets = (self.left - centre)[:, None] + half * (chebyshev.NODES + 1)
        weights = self._coefficients @ chebyshev.TO_VALUES * chebyshev.WEIGHTS
        return offsets.ravel(), weights.ravel()

    def cells(self, parts: int) -> tuple[Array, Array]:
        """Cut each panel into equal parts. Return a row of cuts for each, and the density there."""
        position = np.linspace(-1, 1, parts + 1)
        half = (self.right - self.left)[:, None] / 2
        values = self._coefficients @ np.polynomial.chebyshev.chebvander(position, DEGREE).T
        return self.left[:, None] + half * (position + 1), np.maximum(values, 0) / half

    def moment(self, centre: float, power: int) -> float:
        """Return E(theta - centre)^power, which is not finite if a tail is too heavy."""
        offsets, weights = self.nodes(centre)
        total = weights @ offsets**power
        size = np.log(weights @ np.abs(offsets) ** power)
        for tail in self.tails:
            log_moment, log_doubt = tail.log_moment(power if np.isinf(tail.end) else 0)
            offset = tail.position() - centre
            scale = power * np.log(abs(offset) + UNDERFLOW) - self.log_mass
            total += np.sign(offset) ** power * np.exp(log_moment + scale)
            if log_doubt + scale > max(size, log_moment + scale) + np.log(10 * DOUBT):
                return np.nan
        self.coverage.check(power, size + self.log_mass)
        return float(total)

    @np.errstate(all="ignore")
    def entropy(self) -> float:
        """Return minus the mean of the log density, which is not finite if a tail is too heavy."""
        total = self.nodes()[1] @ (self._panels.heights.ravel() - self.log_mass).clip(-1e3)
        for tail, mass in zip(self.tails, self.in_tails.tolist(), strict=True):
            total += mass and mass * (tail.mean_height() - self.log_mass)
        return -float(total)


def _running_sum(values: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(values)])
