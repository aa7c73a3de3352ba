"""Integrate a density known by its logarithm, with a Chebyshev polynomial on each panel.

A panel is divided until its error is small beside the mass that lies beyond it, on whichever
side has less. That is what keeps small tail probabilities accurate in relative terms.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from bayesasym.errors import ApproximationError
from bayesasym.exact.log_sum import LogSum
from bayesasym.exact.stand_in import stand_in
from bayesasym.exact.survey import Survey, divide, divisible
from bayesasym.exact.tails import find_tails
from bayesasym.inputs import EPS, Array

DEGREE = 24
TOLERANCE = 1e-14
MOST_PANELS = 30_000
_NODES = chebyshev.chebpts2(DEGREE + 1)
_TO_VALUES = chebyshev.chebvander(_NODES, DEGREE).T
_TO_COEFFICIENTS = np.linalg.inv(_TO_VALUES)
_INTEGRATE = chebyshev.chebint(np.eye(DEGREE + 1), lbnd=-1).T
_INTEGRALS = _INTEGRATE.sum(axis=1)
_WEIGHTS = _TO_COEFFICIENTS @ _INTEGRALS


class Quadrature:
    """A normalised density as panels and tails, accurate for probabilities down to `floor`."""

    def __init__(self, log_density: LogSum, survey: Survey, floor: float) -> None:
        self._log_density, self._survey, self._floor = log_density, survey, floor
        points, heights = survey.points, survey.heights
        least = np.minimum(heights[1:], heights[:-1]) + np.log(np.diff(points))
        bulk = int(np.argmax(np.where(survey.inside(), least, -np.inf)))
        self.centre, self.spread = points[bulk], points[bulk + 1] - points[bulk]
        self._top = heights[bulk]
        self.tails = find_tails(log_density, survey, least[bulk])
        left, right = self._first_panels(least[bulk])
        self._heights = stand_in(log_density, survey, left[0], right[-1])
        self._refine(left, right)

    def _log_floor(self, left: Array, right: Array) -> Array:
        """Return the mass that may be neglected: less far out, where it moves the variance."""
        distance = np.maximum(right - self.centre, self.centre - left) / self.spread
        return np.log(self._floor) - 2 * np.log1p(distance)

    def _first_panels(self, log_total: float) -> tuple[Array, Array]:
        """Join the survey's intervals into panels, and drop those that hold no mass."""
        survey = self._survey
        points, heights = survey.points, survey.heights
        left, right = points[:-1], points[1:]
        most = np.maximum(heights[1:], heights[:-1]) + np.log(right - left) - log_total
        live = (most > self._log_floor(left, right) + np.log(TOLERANCE)) & survey.inside()
        level = np.floor(np.sqrt(np.abs(self._top - heights) / 2))
        padded = np.concatenate([[False], live, [False]])
        edge = (padded[1:] != padded[:-1]) | (np.diff(level, prepend=-1) != 0)
        edge |= survey.summits() & (np.abs(np.diff(heights, prepend=0)) > 1e-9)
        edges = np.union1d(points[edge], survey.breaks)
        kept = padded[np.searchsorted(points, edges[:-1], side="right")]
        return edges[:-1][kept], edges[1:][kept]

    def _interpolate(self, left: Array, right: Array) -> Array:
        """Return a row for each panel: its ends, log scale, noise and Chebyshev coefficients."""
        half = (right - left)[:, None] / 2
        nodes = left[:, None] + half * (_NODES + 1)
        nodes[:, 0], nodes[:, -1] = np.nextafter(left, right), np.nextafter(right, left)
        heights = self._heights(nodes)
        if not (heights < np.inf).all():
            raise ApproximationError(
                f"The log density is not a number at theta = {nodes[~(heights < np.inf)][0]:g}, "
                "where the posterior may have mass. Check the parameter space, and look for a "
                "step that overflows."
            )
        peak = np.maximum(heights.max(axis=1), -1e300)
        cliffs = ((heights == -np.inf).sum(axis=1) > 1) & (peak > self._top - 20)
        cliffs &= right - left < 1e-3 * self.spread + 4096 * np.spacing(np.abs(left))
        if cliffs.any() and self._log_density.continuous():
            raise ApproximationError(
                f"The log density overflows or underflows near theta = {left[cliffs][0]:g}, where "
                "the posterior has mass. Write the logarithm out term by term."
            )
        values = np.exp(heights - peak[:, None])
        coefficients = values @ _TO_COEFFICIENTS
        # In a narrow panel rounding moves the nodes, so interpolate where they really are.
        moved = (np.spacing(np.abs(left)) > 2e-15 * half[:, 0]) & divisible(
            left, 4 * right - 3 * left
        )
        moved[moved] = (np.diff(nodes[moved]) > 0).all(axis=1)
        if moved.any():
            actual = (nodes[moved] - left[moved, None]) / half[moved] - 1
            basis = chebyshev.chebvander(actual, DEGREE)
            coefficients[moved] = np.linalg.solve(basis, values[moved, :, None])[..., 0]
        highest = nodes[np.arange(left.size), heights.argmax(axis=1)]
        noise = np.nan_to_num(self._log_density.noise(highest), posinf=0)
        return np.column_stack([left, right, peak + np.log(half[:, 0]), noise, coefficients])

    def _refine(self, left: Array, right: Array) -> None:
        panels = self._interpolate(left, right)
        anchors = np.append(self._survey.ends, self.centre)
        while True:
            left, right, log_scale, noise = panels[:, :4].T
            shift = max([log_scale.max(), *(tail.log_mass for tail in self.tails)])
            coefficients = panels[:, 4:] * np.exp(log_scale - shift)[:, None]
            mass = np.abs(coefficients @ _INTEGRALS)
            in_tails = sum(np.exp(tail.log_mass - shift) for tail in self.tails)
            total = mass.sum() + in_tails
            below, above = _running_sum(mass), _running_sum(mass[::-1])[::-1]
            beyond = np.minimum(below[:-1], above[1:]) + total * np.exp(
                self._log_floor(left, right)
            )
            error = np.abs(coefficients[:, -3:]).max(axis=1) + EPS * mass
            rough = error > 16 * (TOLERANCE + noise) * beyond + 1e-305
            chosen = rough & divisible(left, right)
            if not chosen.any() or len(panels) > MOST_PANELS:
                break
            cuts = divide(left[chosen], right[chosen], anchors, 3)
            fresh = self._interpolate(cuts[:, :-1].ravel(), cuts[:, 1:].ravel())
            panels = np.vstack([panels[~chosen], fresh])
            panels = panels[np.argsort(panels[:, 0])]
        if not (error[rough].sum() <= 1e-7 * total and noise @ mass <= 2e-3 * total):
            raise ApproximationError(
                f"Double precision cannot resolve the posterior near theta = "
                f"{left[np.argmax(error)]:g}: it is too narrow or too rough there, or its log "
                "density is lost in rounding. Shift or rescale the data and the parameter."
            )
        self.left, self.right = left, right
        self.log_mass = float(shift + np.log(total))
        self._coefficients = coefficients / total
        self._antiderivatives = self._coefficients @ _INTEGRATE
        self._below, self._above = below / total, above / total

    def _locate(self, points: Array) -> tuple[Any, Array]:
        """Return the panel at or below each point, and the Chebyshev polynomials there."""
        i = np.maximum(np.searchsorted(self.left, points, side="right") - 1, 0)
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
            share = tail.share_beyond(points)
            outward = (tail.end - tail.start) * side > 0
            total += np.exp(tail.log_mass - self.log_mass) * (share if outward else 1 - share)
        return np.clip(total, 0, 1)

    def nodes(self, centre: float = 0) -> tuple[Array, Array]:
        """Return the nodes, measured from `centre`, and the probability that each stands for."""
        half = (self.right - self.left)[:, None] / 2
        offsets = (self.left - centre)[:, None] + half * (_NODES + 1)
        return offsets.ravel(), (self._coefficients @ _TO_VALUES * _WEIGHTS).ravel()

    def moment(self, centre: float, power: int) -> float:
        """Return E(theta - centre)^power, which is not finite if a tail is too heavy."""
        offsets, weights = self.nodes(centre)
        total = weights @ offsets**power
        for tail in self.tails:
            size = np.exp(tail.log_mass - self.log_mass + tail.log_moment_factor(centre, power))
            total += np.sign(tail.start - centre) ** power * size
        return float(total)


def _running_sum(values: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(values)])
