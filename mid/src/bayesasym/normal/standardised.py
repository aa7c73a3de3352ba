"""A reader's log density in the standard units of its normal approximation."""

import math

import numpy as np

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError
from bayesasym.normal.differences import Surface, describe


class Watched:
    """The `LogPosterior` of a fit from `laplace`.

    The reader's function may read data that change after the fit. So its values at two points
    are kept, and compared with fresh ones before each use.
    """

    def __init__(self, surface: Surface, mode: Array, root: Array) -> None:
        self._surface, self._mode, self._root = surface, mode, root
        # The second is oblique to every axis, so that it sees a change in any slope or curvature.
        oblique = root @ np.cos(np.arange(1, mode.size + 1)) / (20 * math.sqrt(mode.size))
        self._witnesses = [(point, surface(point)) for point in (mode.copy(), mode + oblique)]

    @np.errstate(all="ignore")
    def __call__(self, points: Array) -> Array:
        """Return the unnormalised log posterior at each row of `points`."""
        self._require_unchanged()
        return self._surface.at_rows(points.copy())

    def _require_unchanged(self) -> None:
        for point, then in self._witnesses:
            now = self._surface(point)
            # A sum may round differently from one call to the next, as when threads share it.
            if not math.isclose(now, then, rel_tol=64 * EPS, abs_tol=1e-9):
                raise ValueError(
                    f"log_density has changed since this fit was made: at {describe(point)} it "
                    f"was {then:.12g}, and is now {now:.12g}. It may read a variable that a loop "
                    "has since rebound or altered. Fit again, or give the function its own copy "
                    "of the data, as in `lambda t, y=y.copy(): ...`."
                )

    @np.errstate(all="ignore")
    def third_derivatives(self, mode: Array, root: Array) -> Array:
        """Return the gradient of the trace of the Hessian at z = 0, by extrapolated differences."""
        self._require_unchanged()
        height = abs(self._surface(self._mode))
        step = max(0.02, 2 * (EPS * height) ** 0.2)  # a larger height has more rounding to outgrow
        third = (4 * self._trace_gradient(step / 2) - self._trace_gradient(step)) / 3
        if not np.isfinite(third).all():
            raise ApproximationError(
                "The mode is too near the edge of the support for a correction to mean anything. "
                "Change to an unbounded parameter, or use the exact Posterior."
            )
        return third

    def _trace_gradient(self, step: float) -> Array:
        steps = step * self._root

        def trace(point: Array) -> float:
            return (self._surface.both_ways(point, steps) - self._surface(point)).sum() / step**2

        changes = [trace(self._mode + shift) - trace(self._mode - shift) for shift in steps.T]
        return np.array(changes) / (2 * step)
