"""The normal approximation to any log density."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesasym.climbing.ascent import climb, slide
from bayesasym.climbing.failure import explain
from bayesasym.climbing.shortcut import quick_climb
from bayesasym.climbing.summit import check_supplied, confirms, polish
from bayesasym.climbing.surface import Function, Surface, describe
from bayesasym.errors import ApproximationError
from bayesasym.fit import Fit
from bayesasym.inputs import EPS, Array, as_floats, as_vector

MOST_PARAMETERS = 1000


@np.errstate(all="ignore")
def laplace(
    log_density: Function,
    start: Any,
    grad: Function | None = None,
    hess: Function | None = None,
    names: Sequence[str] | None = None,
) -> Fit:
    r"""Fit :math:`N(\tilde\theta, H^{-1})` at the mode that is reached by climbing from `start`.

    The mode and the standard deviations are found to about 1e-4 of a standard deviation or
    better. Leave constant terms out of the log density: beyond 1e9 their rounding can prevent that.

    Parameters
    ----------
    log_density : callable
        Takes a 1-D array and returns the log posterior, up to a constant. Outside the
        support it may return NaN or minus infinity.
    start : array_like
        A point where `log_density` is finite, with at most 1000 entries.
    grad, hess : callable, optional
        The gradient and the Hessian of `log_density`. Differences stand in for them.
    names : sequence of str, optional
        Names for the parameters.

    Raises
    ------
    NotIdentifiedError
        If the log density is level along a ridge.
    BoundaryError
        If it is highest at the edge of its support.
    ApproximationError
        If it has no mode, or a peak that is not quadratic.

    Examples
    --------
    >>> laplace(lambda t: 13 * np.log(t[0]) + 4 * np.log1p(-t[0]), [0.5], names=["p"])
    parameter    mode      sd    2.5%   97.5%
            p  0.7647  0.1029  0.5631  0.9663
    """
    for name, function in (("log_density", log_density), ("grad", grad), ("hess", hess)):
        if not callable(function) and (function is not None or name == "log_density"):
            raise ValueError(f"{name} must be a function of a 1-D array, not {function!r}.")
    point = first = _checked_start(log_density, start)
    labels = [f"t[{i}]" for i in range(point.size)] if names is None else list(map(str, names))
    if len(labels) != point.size:
        raise ValueError(f"names has {len(labels)} entries, but start has {point.size}.")
    surface, plain = Surface(log_density, grad, hess), Surface(log_density, None, None)
    scales = np.where(point == 0, 1, np.abs(point))

    proposal = (
        None if grad or hess or point.size < 3 else quick_climb(plain, point, np.diag(scales / 100))
    )
    if proposal and (peak := polish(plain, proposal, tries=1)):
        return Fit(*peak, _Standardised(plain, *peak), labels, log_peak=plain(peak[0]))

    for _ in range(6):
        summit = climb(surface, point, np.diag(scales / 100))
        peak = polish(surface, summit)
        if (grad or hess) and not (peak and confirms(plain, *peak)):
            summit = climb(plain, summit.point, np.diag(scales / 100))
            if peak := polish(plain, summit):
                check_supplied(surface, *peak)
        if not (peak or summit.walled()):  # a narrow, curved valley needs shorter steps
            peak = polish(
                plain, climb(plain, summit.point, summit.basis, enough=1e-10, fineness=1e-4)
            )
        if peak:
            return Fit(*peak, _Standardised(plain, *peak), labels, log_peak=plain(peak[0]))
        if not summit.walled():
            break
        point = slide(plain, summit, np.maximum(scales, np.abs(summit.point)) / 4)
        if not plain(point) > summit.height + 1e-6:
            break
    explain(plain, summit, first)


def _checked_start(log_density: Function, start: Any) -> Array:
    point = as_vector(start, "start").copy()
    if point.size > MOST_PARAMETERS:
        raise ValueError(f"start has {point.size} entries; the most is {MOST_PARAMETERS}.")
    height = as_floats(log_density(point.copy()), "log_density(start)")
    if height.size != 1:
        raise ValueError(
            f"log_density must return one number, but returned shape {height.shape}. "
            "Sum it over the observations."
        )
    if not np.isfinite(height):
        raise ValueError(
            f"start must be inside the support, but log_density({describe(point)}) is "
            f"{height.item()}."
        )
    return point


@dataclass(frozen=True)
class _Standardised:
    """A reader's log density as the `Target` of a fit."""

    surface: Surface
    mode: Array
    root: Array

    @np.errstate(all="ignore")
    def __call__(self, z: Array) -> Array:
        return np.array([self.surface(point) for point in self.mode + z @ self.root.T])

    def third_derivatives(self) -> Array:
        axes = np.eye(self.mode.size)
        height = abs(self.surface(self.mode))

        def trace(z: Array, step: float) -> float:
            around = self(z + step * np.vstack([axes, -axes])) - self(z[None])
            return float(around.sum()) / step**2

        def estimate(step: float) -> Array:
            slopes = [trace(step * e, step) - trace(-step * e, step) for e in axes]
            return np.array(slopes) / (2 * step)

        step = max(0.02, 2 * (EPS * height) ** 0.2)
        with np.errstate(invalid="ignore"):
            third = (4 * estimate(step / 2) - estimate(step)) / 3
        if not np.isfinite(third).all():
            raise ApproximationError(
                "The mode is too near the edge of the support for a correction to mean anything. "
                "Change to an unbounded parameter, or use the exact Posterior."
            )
        return third
