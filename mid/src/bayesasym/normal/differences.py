"""A reader's log density, and its derivatives along chosen directions.

A difference quotient is accurate only if its step suits the function's own scale. So steps
are the columns of a `basis`, each stretched until the function bends by a set amount over it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesasym._validation import EPS, Array, as_finite
from bayesasym.normal.domain_errors import is_domain_error

FARTHEST = 1e100
Function = Callable[[Array], Any]


class Peak(NamedTuple):
    """A mode, a root of the covariance there, and the log density there."""

    mode: Array
    root: Array
    height: float


class Surface:
    """A log density that is minus infinity wherever the reader's function is undefined."""

    def __init__(self, log_density: Function, grad: Function | None, hess: Function | None) -> None:
        self._log_density, self.grad, self.hess = log_density, grad, hess

    def __call__(self, point: Array) -> float:
        """Evaluate at one point."""
        return self._evaluate(point.copy())

    def at_rows(self, points: Array) -> Array:
        """Evaluate at each row of a scratch array, which the reader's function may overwrite."""
        return np.array([self._evaluate(point) for point in points])

    def both_ways(self, point: Array, steps: Array) -> Array:
        """Evaluate one step forward and one step back, for each column of `steps`."""
        return self.at_rows(point + np.concatenate([steps.T, -steps.T])).reshape(2, -1).T

    def _evaluate(self, point: Array) -> float:
        try:
            value = self._log_density(point)
        except (ValueError, ArithmeticError) as error:
            if is_domain_error(error):
                return -math.inf
            raise
        value = float(value) if isinstance(value, float) else np.asarray(value, float).item()
        return value if math.isfinite(value) else -math.inf

    def calibrate(
        self, point: Array, height: float, basis: Array, bend: float, slack: float = 4
    ) -> tuple[Array, Array]:
        """Stretch each column until its second difference is within a factor `slack` of `bend`.

        Return the new basis, and the rise one step forward and one step back along each column.
        """
        found = [self._stretch(point, height, column, bend, slack) for column in basis.T]
        return np.array([f[0] for f in found]).T, np.array([f[1] for f in found])

    def _stretch(
        self, point: Array, height: float, step: Array, bend: float, slack: float
    ) -> tuple[Array, Any]:
        short, long, length = 0.0, np.inf, 1.0
        best = (step * 0, (0.0, 0.0))
        for _ in range(100):
            exact = (point + length * step) - point  # the step that rounding lets us take
            rise = (self._evaluate(point + exact) - height, self._evaluate(point - exact) - height)
            size = abs(rise[0] + rise[1])
            if bend / slack <= size <= slack * bend:
                return exact, rise
            if size < bend:
                short, best = length, (exact, rise)
                # On a straight slope a longer step finds no bend, only rounding.
                if abs(rise[0]) > 1e6 * bend or np.abs(exact).max() > FARTHEST:
                    break
            else:
                long = length
            if long < 2 * short:
                break
            length *= min(max((bend / (size + 1e-300)) ** 0.5, 1e-3), 1e3)
            if short > 0 and long < np.inf:
                length = (short * long) ** 0.5
        return best

    def derivatives(
        self, point: Array, height: float, basis: Array, rises: Array
    ) -> tuple[Array, Array]:
        """Return the gradient, and minus the Hessian, in the coordinates of `basis`."""
        size = basis.shape[1]
        if self.grad is None:
            gradient = (rises[:, 0] - rises[:, 1]) / 2
        else:
            gradient = self._supplied(self.grad, "grad", point, 1) @ basis
        if self.hess is not None:
            return gradient, -basis.T @ self._supplied(self.hess, "hess", point, 2) @ basis
        if self.grad is not None:
            back, forward = (
                np.array([self._supplied(self.grad, "grad", point + s, 1) for s in steps.T]) @ basis
                for steps in (-basis / 2, basis / 2)
            )
            return gradient, (back - forward + (back - forward).T) / 2
        diagonal = -rises.sum(axis=1)
        curvature = np.diag(diagonal)
        for i in range(1, size):  # a row at a time, so that memory is of order d^2
            # Half steps keep these points inside any convex support that holds the full steps.
            forward, back = self.both_ways(point, (basis[:, :i] + basis[:, i, None]) / 2).T
            mixed = 2 * (2 * height - forward - back) - (diagonal[:i] + diagonal[i]) / 2
            curvature[i, :i] = curvature[:i, i] = mixed
        return gradient, np.where(np.isfinite(curvature), curvature, 0)

    @staticmethod
    def _supplied(function: Function, name: str, point: Array, dimensions: int) -> Array:
        value = as_finite(function(point.copy()), f"{name}(t)")
        if value.size != point.size**dimensions:
            shape = (point.size,) * dimensions
            raise ValueError(f"{name}(t) must have shape {shape}, but has shape {value.shape}.")
        return value.reshape((point.size,) * dimensions)


def describe(vector: Array, digits: int = 3) -> str:
    """Write a point for an error message."""
    return "[" + ", ".join(f"{entry:z.{digits}g}" for entry in vector) + "]"


def standard_bend(height: float, fineness: float = 1.0) -> float:
    """Return a second difference that is small, yet far above the rounding of `height`."""
    rounding = EPS * abs(height)
    return max(fineness * max(1e-3, 3 * rounding ** (1 / 3)), 2e4 * rounding)
