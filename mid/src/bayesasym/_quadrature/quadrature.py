"""Integrate a density known by its logarithm, with a Chebyshev polynomial on each panel.

A panel is divided until its error is small beside the mass that lies beyond it, on whichever
side has less. That is what keeps small tail probabilities accurate in relative terms.
"""

from copy import copy

import numpy as np

from bayesasym._quadrature import panels as chebyshev
from bayesasym._quadrature.coverage import Coverage
from bayesasym._quadrature.domain import Domain, Integers, Mask, divisible
from bayesasym._quadrature.panels import DEGREE, Panels
from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError

ABSOLUTE = 1e-13  # a panel's error as a share of the whole mass; rounding allows little less
RELATIVE = 1e-11  # and as a share of the mass beyond it, or of the floor if that is more
FIRST_FLOOR = 1e-6  # smaller probabilities are computed only if they are asked for
LAST_FLOOR = 1e-290
MOST_PANELS = 60_000
MOST_PRECISE_TERMS = 200_000  # some seconds of mpmath


class Quadrature:
    """A normalised density as panels and tails, accurate for probabilities down to `floor`.

    Attributes
    ----------
    left, right
        The ends of the panels, in order. The gaps between them hold no mass that matters.
    centre, spread
        A point where the density has much of its mass, and its rough width there.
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
        log_tails = np.array([tail.log_mass for tail in self.tails])
        starts = np.array([tail.start for tail in self.tails])
        while True:
            log_half = np.log((panels.right - panels.left) / 2)
            scaled = panels.heights + log_half[:, None]
            shift = max(scaled.max(), log_tails.max(initial=-np.inf))
            coefficients = np.exp(scaled - shift) @ chebyshev.TO_COEFFICIENTS
            mass, in_tails = np.abs(coefficients @ chebyshev.INTEGRALS), np.exp(log_tails - shift)
            total = mass.sum() + in_tails.sum()
            below, above = _running_sum(mass), _running_sum(mass[::-1])[::-1]
            beyond = np.minimum(
                below[:-1] + (starts <= panels.left[:, None]) @ in_tails,
                above[1:] + (starts >= panels.right[:, None]) @ in_tails,
            )
            # Far from the centre, less may be neglected, since it moves the variance more.
            leverage = np.exp(self.coverage.log_leverage(panels.left, panels.right))
            beyond += total * self.floor / leverage
            allowed = np.minimum(ABSOLUTE * total / leverage + ABSOLUTE * beyond, RELATIVE * beyond)
            allowed = np.where(mass * leverage < FIRST_FLOOR * total, RELATIVE * beyond, allowed)
            error = np.abs(coefficients[:, -3:]).max(axis=1) + EPS * mass
            rough = error > allowed + 16 * panels.noise * np.minimum(beyond, 4 * mass) + 1e-305
            chosen = rough & divisible(panels.left, panels.right)
            if chosen.any() and mass.size < MOST_PANELS:
                tolerance = np.clip(allowed / (mass + 1e-305), ABSOLUTE, RELATIVE)[chosen]
                fresh = chebyshev.subdivide(self._domain, panels.select(chosen), tolerance)
            elif (chosen := self._cancelling(panels, mass * leverage, mass / total)).any():
                fresh = chebyshev.evaluate(self._domain, *panels.select(chosen)[:2], precise=True)
            else:
                break
            panels = panels.select(~chosen).joined(fresh)
        # Rounding of 2e-3 is reached at about 1e13 observations, and is the stated limit.
        if not (error[rough].sum() <= 1e-7 * total and panels.noise @ mass <= 2e-3 * total):
            raise ApproximationError(
                f"Double precision cannot resolve the posterior near theta = "
                f"{panels.left[np.argmax(error)]:g}: it is too narrow or too rough there, or its "
                "log density is lost in rounding. Shift or rescale the data and the parameter."
            )
        self._panels, self.left, self.right = panels, panels.left, panels.right
        self.log_mass = float(shift + np.log(total))
        self._coefficients = coefficients / total
        self._antiderivatives = self._coefficients @ chebyshev.INTEGRATE
        self._below, self._above = below / total, above / total
        heaviest = mass.argmax()
        peak = panels.heights[heaviest].argmax()
        width = self.right[heaviest] - self.left[heaviest]
        self.centre = float(self.left[heaviest] + width * (chebyshev.NODES[peak] + 1) / 2)
        self.spread = float(width / 4 * mass[heaviest] / np.exp(scaled[heaviest, peak] - shift))

    def _cancelling(self, panels: Panels, moment: Array, share: Array) -> Mask:
        """Mark the panels on which terms that cancel spoil the mass or the variance."""
        weight = np.maximum(share, moment / moment.sum())
        # The estimate of rounding is some ten times too high, and the errors partly average out.
        spoiled = panels.cancels & (panels.noise * weight > 1e-9)
        terms = spoiled.sum() * (DEGREE + 1) * self._domain.log_density.terms
        return spoiled & (terms < MOST_PRECISE_TERMS)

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
        for tail in self.tails:
            if mass := np.exp(tail.log_mass - self.log_mass):
                share = tail.share_beyond(points)
                total += mass * (share if (tail.end - tail.start) * side > 0 else 1 - share)
        return np.clip(total, 0, 1)

    def nodes(self, centre: float = 0) -> tuple[Array, Array]:
        """Return the nodes, measured from `centre`, and the probability that each stands for."""
        half = (self.right - self.left)[:, None] / 2
        offsets = (self.left - centre)[:, None] + half * (chebyshev.NODES + 1)
        weights = self._coefficients @ chebyshev.TO_VALUES * chebyshev.WEIGHTS
        return offsets.ravel(), weights.ravel()

    def moment(self, centre: float, power: int) -> float:
        """Return E(theta - centre)^power, which is not finite if a tail is too heavy."""
        offsets, weights = self.nodes(centre)
        total = weights @ offsets**power
        size = np.log(weights @ np.abs(offsets) ** power)
        for tail in self.tails:
            log_moment, log_doubt = tail.log_moment(power if np.isinf(tail.end) else 0)
            scale = power * np.log(abs(tail.start - centre) + 1e-300) - self.log_mass
            total += np.sign(tail.start - centre) ** power * np.exp(log_moment + scale)
            if log_doubt + scale > max(size, log_moment + scale) + np.log(1e-6):
                return np.nan
        self.coverage.check(power, size + self.log_mass)
        return float(total)


def _running_sum(values: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(values)])
