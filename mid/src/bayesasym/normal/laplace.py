"""The normal approximation to any log density."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from bayesasym._validation import Array, as_floats, as_vector
from bayesasym.normal.degenerate import explain
from bayesasym.normal.differences import Function, Peak, Surface, describe
from bayesasym.normal.domain_errors import is_domain_error
from bayesasym.normal.fit import Fit
from bayesasym.normal.hessian import check_supplied, confirms, polish
from bayesasym.normal.log_posterior import Standardised
from bayesasym.normal.newton import climb, slide
from bayesasym.normal.shortcut import quick_peak
from bayesasym.normal.standardised import Watched

MOST_PARAMETERS = 1000


@np.errstate(all="ignore")
def laplace(
    log_density: Function,
    start: ArrayLike,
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
        support it may return NaN or minus infinity, or raise an ArithmeticError, a LinAlgError
        or a domain error from `math`. Any other exception is passed on. The fit calls it again
        for `Fit.diagnose` and the like, and raises a ValueError if its values have changed.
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
    point = as_vector(start, "start").copy()
    if point.size > MOST_PARAMETERS:
        raise ValueError(f"start has {point.size} entries; the most is {MOST_PARAMETERS}.")
    labels = _read_names(names, point.size)
    height = _starting_height(log_density, point)
    scales = np.abs(point) + (point == 0)

    plain = Surface(log_density, None, None)
    peak = None if grad or hess else quick_peak(plain, point, height, scales)
    if peak is None:
        peak = _newton_peak(Surface(log_density, grad, hess), plain, point, scales)
    root = _lower_triangular(peak.root)
    target = Standardised(Watched(plain, peak.mode, root), peak.mode, root)
    return Fit(peak.mode, root, target, labels, log_peak=peak.height)


def _newton_peak(surface: Surface, plain: Surface, start: Array, scales: Array) -> Peak:
    """Find the peak by Newton's method, or raise the error that says why there is none.

    `surface` has the reader's derivatives, if any, and `plain` has none.
    """
    point, basis = start, np.diag(scales / 100)
    for _ in range(6):  # each new attempt follows a search along the edge of the support
        summit = climb(surface, point, basis)
        peak = polish(surface, summit)
        if (surface.grad or surface.hess) and not (peak and confirms(plain, peak)):
            summit = climb(plain, summit.point, basis)
            if peak := polish(plain, summit):
                check_supplied(surface, peak)
        if not (peak or summit.walled()):  # a narrow, curved valley needs shorter steps
            peak = polish(
                plain, climb(plain, summit.point, summit.basis, enough=1e-10, fineness=1e-4)
            )
        if peak:
            return peak
        if not summit.walled():
            break
        point = slide(plain, summit, np.maximum(scales, np.abs(summit.point)) / 4)
        if not plain(point) > summit.height + 1e-6:
            break
    explain(plain, summit, start)


def _lower_triangular(root: Array) -> Array:
    """Return the Cholesky root, which does not depend on the path that the search took."""
    lower = lapack.dgeqrf(root.T)[0].T
    for i in range(len(lower)):
        lower[i, i + 1 :] = 0  # LAPACK keeps its reflections here
    return lower * np.sign(lower.diagonal())


def _read_names(names: Sequence[str] | None, size: int) -> list[str]:
    if names is None:
        return [f"t[{i}]" for i in range(size)]
    labels = [names] if isinstance(names, str) and size == 1 else [str(name) for name in names]
    if len(labels) != size:
        raise ValueError(f"names has {len(labels)} entries, but start has {size}.")
    if len(set(labels)) < size:
        raise ValueError(f"names must all differ, but they are {labels}.")
    return labels


def _starting_height(log_density: Function, start: Array) -> float:
    outside = "start must be inside the support, but log_density({}) {}."
    try:
        value = log_density(start.copy())
    except (ValueError, ArithmeticError) as error:
        if is_domain_error(error):
            raise ValueError(outside.format(describe(start), f"raised {error!r}")) from error
        raise
    height = as_floats(value, "log_density(start)")
    if height.size != 1:
        raise ValueError(
            f"log_density must return one number, but returned shape {height.shape}. "
            "Sum it over the observations."
        )
    if not math.isfinite(height.item()):
        raise ValueError(outside.format(describe(start), f"is {height.item()}"))
    return height.item()
