"""The highest point of a log density, by the same branch and bound that finds its mass."""

import numpy as np
from scipy import optimize

from bayesasym._quadrature.domain import Domain, Mask, divisible
from bayesasym._quadrature.search import Cells, refine
from bayesasym._validation import Array, Bounds
from bayesasym.errors import ApproximationError, NoExpansionError, NotIdentifiedError

TIE = 1e-9  # maxima whose logs differ by less than this, or by rounding, are equally high
MOST_PEAKS = 64  # of equally high peaks; two are enough to refuse


@np.errstate(all="ignore")
def maximum(domain: Domain, cells: Cells, name: str, prefer: Bounds) -> float:
    """Return the global maximiser, which may be an end; `prefer` is a range that breaks ties."""
    ends = domain.anchors
    poles = ends[domain.log_density(ends) == np.inf] if 0 < ends.size < 1000 else ends[:0]
    best = [(pole, pole) for pole in poles] or _Search(domain, cells, name).maxima()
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


class _Search:
    """Divide the cells that may reach the top, until each can hold only one maximum."""

    def __init__(self, domain: Domain, cells: Cells, name: str) -> None:
        self.domain, self.function = domain, domain.log_density
        self.cells = refine(domain, cells, self._priority)
        if ((self._unsettled > -np.inf) & divisible(self.cells.left, self.cells.right)).any():
            raise NotIdentifiedError(
                f"The {name} cannot be singled out, because there are too many peaks to compare. "
                "If the model is periodic, restrict its parameter space to one period."
            )

    def _priority(self, cells: Cells) -> Array:
        heights = np.append(cells.at_left, cells.at_right)
        best = heights.argmax()
        noise = self.function.noise(np.append(cells.left, cells.right)[best : best + 1])[0]
        self.tie = TIE + (16 * noise if noise < np.inf else 0)
        self.contenders = (cells.upper >= heights[best] - self.tie) & (cells.upper > -np.inf)
        excess = cells.excess()
        simple = (cells.roughness == 0) | (cells.monotone > 0) | (excess < self.tie / 1000)
        simple &= (excess < 5) & (cells.roughness < np.inf)
        self._unsettled = np.where(self.contenders & ~simple, cells.upper, -np.inf)
        return self._unsettled

    def maxima(self) -> list[Bounds]:
        """Return each highest point as an interval, which has no width unless the top is flat."""
        cells = self.cells.select(self.contenders)
        roots = self._stationary_points(cells)
        points = np.concatenate([roots, cells.left, cells.right])
        heights = np.concatenate([self.function(roots), cells.at_left, cells.at_right])
        self.floor = np.nanmax(heights) - self.tie
        winners = np.flatnonzero(heights >= self.floor)
        winners = winners[np.argsort(points[winners])]
        groups = [winners]
        if winners.size > 1:
            middles = (points[winners[1:]] + points[winners[:-1]]) / 2
            apart = divisible(points[winners[:-1]], points[winners[1:]])
            dips = apart & ~(self.function(middles) >= self.floor - self.tie)
            groups = np.split(winners, np.flatnonzero(dips) + 1)
        return [self._top(points[g], heights[g], g < roots.size) for g in groups]

    def _stationary_points(self, cells: Cells) -> Array:
        left, right = self.domain.inner(cells.left, cells.right)
        width = right - left
        # Bounds that rest on samples give no sign for the curvature, but they do give its size.
        scale = width / np.sqrt(np.where(cells.roughness > 0, cells.roughness, 1))
        before, after = self._slope(np.array([left, right]), scale)
        turning = np.flatnonzero((before > 0) & (after <= 0))
        turning = turning[np.argsort(-cells.upper[turning])[:MOST_PEAKS]]

        def root(i: int) -> float:
            known = {left[i]: before[i], right[i]: after[i]}  # a second sum may round otherwise

            def slope(t: float) -> float:
                return known[t] if t in known else float(self._slope(np.array(t), scale[i]))

            return optimize.brentq(
                lambda t: np.fmax(slope(t), -1e300),
                left[i],
                right[i],
                xtol=1e-17 * width[i],
                maxiter=500,
            )

        return np.array([root(i) for i in turning.tolist()])

    def _slope(self, points: Array, scale: Array) -> Array:
        """Return the derivative or, if SymPy knows none, a central difference."""
        try:
            return self.function.derivative(points)
        except NoExpansionError:
            step = 1e-5 * scale  # near the cube root of rounding
            return (self.function(points + step) - self.function(points - step)) / (2 * step)

    def _top(self, points: Array, heights: Array, stationary: Mask) -> Bounds:
        """Say what a run of equally high points with no dip between them amounts to."""
        (lower, upper), cells = self.domain.support, self.cells
        first = lower if points[0] == cells.left[0] else points[0]
        last = upper if points[-1] == cells.right[-1] else points[-1]
        if first < last and (flat := self._flat_stretch(first, last)):
            return flat
        for end in (first, last):
            if np.isinf(end) or (end in (lower, upper) and not stationary.any()):
                return end, end
        best = np.median(points[stationary]) if stationary.any() else points[heights.argmax()]
        near = np.abs(self.domain.ends - best) < 1e-13 * abs(best) + 1e-140
        return (self.domain.ends[near][0],) * 2 if near.any() else (best, best)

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
