"""The highest point of a log density, by the same branch and bound that finds its mass."""

import math

import numpy as np
from scipy import optimize

from bayesasym._quadrature.domain import Domain, among, divisible, finest
from bayesasym._quadrature.precision import TRUSTED, checked
from bayesasym._quadrature.search import SHARP, Cells, refine
from bayesasym._validation import Array, Bounds, Mask
from bayesasym.errors import ApproximationError, NotIdentifiedError

TIE = 1e-9  # maxima whose logs differ by less than this, or by rounding, are equally high
MOST_POLES = 1000  # singular points that are tested; the search itself closes in on any others
MOST_PEAKS = 64  # of equally high peaks; two are enough to refuse


@np.errstate(all="ignore")
def maximum(domain: Domain, cells: Cells, name: str, prefer: Bounds) -> float:
    """Return the global maximiser, which may be an end; `prefer` is a range that breaks ties."""
    best = [(pole, pole) for pole in poles(domain, cells)] or _Search(domain, cells, name).maxima()
    best = [(a, b) for a, b in best if b >= prefer[0] and a <= prefer[1]] or best
    first, last = best[0][0], best[-1][1]
    if first != last:
        where = f"theta = {first:g} and {last:g} do"
        where = f"every theta from {first:g} to {last:g} does" if len(best) == 1 else where
        raise NotIdentifiedError(
            f"The {name} is not unique: {where} equally well. "
            "Restrict the parameter, or use the exact posterior."
        )
    if not np.isfinite(first):
        raise ApproximationError(
            f"There is no {name}: the function does not fall as theta goes to {first:g}."
        )
    return float(first)


def poles(domain: Domain, cells: Cells) -> Array:
    """Return the points where the function is infinite, and not just 0/0."""
    function, anchors = domain.log_density, domain.anchors[:MOST_POLES]
    suspects = anchors[~(function(anchors) < np.inf)]
    if not suspects.size:
        return suspects
    # The function rises towards a pole by equal amounts as the distance shrinks by equal factors.
    nearest = np.abs(np.append(cells.left, cells.right) - suspects[:, None]).min(axis=1)
    nearest *= among(suspects, domain.ends)  # where the cells stop at the reach of floats
    steps = np.maximum(nearest, finest(suspects))[:, None, None] * [[-1], [1]] * [1, 16, 256]
    points = suspects[:, None, None] + steps
    heights, errors, _ = checked(function, points, TRUSTED)
    inner, outer = np.moveaxis(-np.diff(heights), -1, 0)
    inside = (points[..., 2] > domain.support[0]) & (points[..., 2] < domain.support[1])
    rising = (inner > TIE + 16 * errors[..., 0]) & (inner > outer / 2) & (outer > 0)
    return suspects[(inside & rising).any(axis=1)]


def _margins(heights: Array, errors: Array) -> Array:
    """Return a generous bound on the rounding error of each height."""
    return np.where(heights > -np.inf, 8 * errors, 0)


class _Search:
    """Divide the cells that may reach the top, until each can hold only one maximum.

    Beside a 0/0, or far out, rounding can raise a value above the true maximum. So the top is the
    highest value less its rounding error, and each point has its own margin for reaching it.
    """

    def __init__(self, domain: Domain, cells: Cells, name: str) -> None:
        self.domain, self.function = domain, domain.log_density
        self.cells = refine(domain, cells, self._priority)
        if ((self._unsettled > -np.inf) & divisible(self.cells.left, self.cells.right)).any():
            raise NotIdentifiedError(
                f"The {name} cannot be singled out, because there are too many peaks to compare. "
                "If the model is periodic, restrict its parameter space to one period."
            )

    def _priority(self, cells: Cells) -> Array:
        heights = np.array([cells.at_left, cells.at_right])
        margins = _margins(heights, np.array([cells.left_error, cells.right_error]))
        best = (heights - margins).argmax()
        self.top, self.tie = heights.flat[best], TIE + 2 * margins.flat[best]
        reach = cells.upper + margins.min(axis=0)
        self.contenders = (reach >= self.top - self.tie) & (cells.upper > -np.inf)
        self.noisy = margins.min(axis=0) > 100 * self.tie  # and so not worth dividing

        excess = cells.excess()
        simple = (cells.roughness == 0) | (cells.monotone > 0)
        simple |= excess < TIE / 1000 + margins.min(axis=0)
        simple &= (excess < SHARP) & (cells.roughness < np.inf)
        simple |= self.noisy & (excess < margins.max(axis=0))
        self._unsettled = np.where(self.contenders & ~simple, cells.upper, -np.inf)
        return self._unsettled

    def maxima(self) -> list[Bounds]:
        """Return each highest point as an interval, which has no width unless the top is flat."""
        cells = self.cells.select(self.contenders)
        roots = self._stationary_points(self.cells.select(self.contenders & ~self.noisy))
        points = np.concatenate([roots, cells.left, cells.right])
        at_roots, errors, _ = checked(self.function, roots, TRUSTED)
        heights = np.concatenate([at_roots, cells.at_left, cells.at_right])
        margins = _margins(heights, np.concatenate([errors, cells.left_error, cells.right_error]))
        self.floor = np.nanmax(heights - margins) - self.tie
        winners = np.flatnonzero(heights + margins >= self.floor)
        winners = winners[np.argsort(points[winners])]
        groups = [winners]
        if winners.size > 1:
            left, right = points[winners[:-1]], points[winners[1:]]
            # Look off the centre, which between twin peaks may be a singular point.
            between = left + 0.41 * (right - left)
            level, errors, _ = checked(self.function, between, TRUSTED)
            level += _margins(level, errors) + self.tie
            dips = divisible(left, right) & ~(level >= self.floor)
            # No cell covers a singular point, so the two sides of a 0/0 are one top.
            last = self.cells.right.searchsorted(left)
            dips &= (self.cells.right[last] > left) | (
                self.cells.left.take(last + 1, mode="clip") != right
            )
            groups = np.split(winners, np.flatnonzero(dips) + 1)
        certain = heights - margins >= self.floor
        return [
            self._top(points[g], heights[g], margins[g], g < roots.size)
            for g in groups
            if certain[g].any()
        ]

    def _stationary_points(self, cells: Cells) -> Array:
        left, right = self.domain.inner(cells.left, cells.right)
        width = right - left
        # Bounds that rest on samples give no sign for the curvature, but they do give its size.
        scale = width / np.sqrt(np.where(cells.roughness > 0, np.minimum(cells.roughness, 1), 1))
        before, after = self._slope(np.array([left, right]), scale)
        # The tangents limit the height, which rules out the turns of a slope that is all rounding.
        reach = cells.highest() + (before - after) * width + self.tie
        turning = np.flatnonzero((before > 0) & (after <= 0) & (reach >= self.top))
        turning = turning[np.argsort(-cells.highest()[turning])[:MOST_PEAKS]]

        def root(i: int) -> float:
            known = {left[i]: before[i], right[i]: after[i]}  # a second sum may round otherwise

            def slope(t: float) -> float:
                found = known[t] if t in known else self._slope(np.array(t), scale[i])
                return 0.0 if math.isnan(found) else float(found)

            return optimize.brentq(slope, left[i], right[i], xtol=1e-17 * width[i], maxiter=500)

        return np.array([root(i) for i in turning.tolist()])

    def _slope(self, points: Array, scale: Array) -> Array:
        """Return the derivative or, where its formula fails or is unknown, a central difference."""
        slopes = self.function.derivative(points)
        if not (failed := np.isnan(slopes)).any():
            return slopes
        step = 1e-5 * scale  # near the cube root of rounding
        rises = self.function(points + step) - self.function(points - step)
        return np.where(failed, rises / (2 * step), slopes)

    def _top(self, points: Array, heights: Array, margins: Array, stationary: Mask) -> Bounds:
        """Say what a run of equally high points with no dip between them amounts to."""
        (lower, upper), cells = self.domain.support, self.cells
        first = lower if points[0] == cells.left[0] else points[0]
        last = upper if points[-1] == cells.right[-1] else points[-1]
        if first < last and (flat := self._flat_stretch(first, last)):
            return flat
        # Where the function levels off towards an end, the zeros of its slope are only rounding.
        ends = self.domain.ends
        for end in ends[(ends >= first) & (ends <= last)]:
            nearest = np.abs(points - np.clip(end, points[0], points[-1])).argmin()
            if heights[nearest] + margins[nearest] >= (heights - margins).max():
                return end, end
        best = np.median(points[stationary]) if stationary.any() else points[heights.argmax()]
        near = np.abs(ends - best) < 2 * finest(np.array(best))
        return (ends[near][0],) * 2 if near.any() else (best, best)

    def _flat_stretch(self, first: float, last: float) -> Bounds | None:
        """Find where the function is constant. That can begin and end only at a break or an end."""
        edges = np.union1d(self.domain.breaks, self.domain.support)
        edges = edges[(edges >= first) & (edges <= last)]
        reached = np.clip(edges, self.cells.left[0], self.cells.right[-1])
        left, right = reached[:-1, None], reached[1:, None]
        heights = self.function(left + (right - left) * np.array([0.1, 0.4, 0.9]))
        level = np.ptp(heights, axis=1) <= self.tie - TIE + 1e-15
        # Two breaks this close are one, told apart by rounding.
        level &= np.diff(reached) > 1e-12 * np.maximum(-reached[:-1], reached[1:]) + 1e-15
        found = np.flatnonzero(level & (heights.min(axis=1) >= self.floor))
        return (edges[found[0]], edges[found[-1] + 1]) if found.size else None
