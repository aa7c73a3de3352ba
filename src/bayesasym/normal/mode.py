"""Find a mode and its Hessian by whichever method works, or say why there is none."""

import numpy as np
from scipy import optimize

from bayesasym._validation import Array
from bayesasym.normal.degenerate import cut_short_by_edge, explain_failure
from bayesasym.normal.differences import Stencil
from bayesasym.normal.hessian import Peak, refine_peak
from bayesasym.normal.log_density import LogDensity
from bayesasym.normal.newton import Search, newton
from bayesasym.normal.shortcut import quick_peak
from bayesasym.normal.supplied import require_true_derivatives, values_confirm

RESTARTS = 6  # each follows the edge of the support a little further


def find_peak(log_density: LogDensity, start: Array) -> Peak:
    """Return the peak uphill from `start`, or raise an ApproximationError."""
    value = log_density.at_start(start)
    scales = np.abs(start) + (start == 0)
    steps = np.diag(scales / 100)  # a first guess, which each search rescales
    if not log_density.has_derivatives and (peak := quick_peak(log_density, start, value, steps)):
        return peak

    values_only = LogDensity(log_density.function)
    point = start
    for _ in range(RESTARTS):
        search, peak = _newton_peak(log_density, values_only, point, steps)
        if peak:
            return peak
        if not cut_short_by_edge(search.stencil):
            break
        point = _along_edge(values_only, search.stencil, scales)
        if not values_only(point) > search.stencil.value + 1e-6:  # no gain that matters
            break
    explain_failure(values_only, search, start)


def _newton_peak(
    log_density: LogDensity, values_only: LogDensity, start: Array, steps: Array
) -> tuple[Search, Peak | None]:
    """Return where Newton's method ends, and the peak there if it is quadratic."""
    search = newton(log_density, start, steps)
    peak = refine_peak(log_density, search.stencil)
    if log_density.has_derivatives and not (peak and values_confirm(values_only, peak)):
        search = newton(values_only, search.stencil.point, steps)
        if peak := refine_peak(values_only, search.stencil):
            require_true_derivatives(log_density, peak)
    if not (peak or cut_short_by_edge(search.stencil)):
        # A narrow, curved valley is quadratic only over steps 100 times shorter.
        end = search.stencil
        closer = newton(values_only, end.point, end.steps, tolerance=1e-10, fineness=1e-4)
        peak = refine_peak(values_only, closer.stencil)
    return search, peak


def _along_edge(log_density: LogDensity, end: Stencil, scales: Array) -> Array:
    """Look for a higher point along an edge of the support, where differences cannot be taken."""
    size = end.point.size
    sides = np.maximum(scales, np.abs(end.point)) / 4  # of a simplex that keeps each sign
    result = optimize.minimize(
        lambda z: end.value - log_density(end.point + sides * z),
        np.zeros(size),
        method="Nelder-Mead",
        options={
            "initial_simplex": np.vstack([np.zeros(size), np.eye(size)]),
            "maxfev": 400 * size,  # twice SciPy's default, since many trials fall outside
            "adaptive": size > 2,
        },
    )
    return end.point + sides * result.x
