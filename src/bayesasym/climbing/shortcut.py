"""A quick climb for well-behaved surfaces, which needs no Hessian on the way up.

Its summit is only a proposal. It must pass the same checks as any other, and if it does not,
the careful climb starts afresh.
"""

import numpy as np

from bayesasym.climbing.ascent import Summit, line_search
from bayesasym.climbing.surface import Surface, standard_bend
from bayesasym.inputs import Array
from bayesasym.quasi_newton import bfgs_update


def quick_climb(surface: Surface, start: Array, basis: Array) -> Summit | None:
    """Take quasi-Newton steps from `start`, or return None as soon as anything is awkward."""
    point, height = start, surface(start)
    # The first leg finds the peak and its axes. The second refines it with better differences.
    for refine, enough in ((False, 1e-5), (True, 1e-11)):
        basis, rises = surface.calibrate(point, height, basis, standard_bend(height))
        bends = -rises.sum(axis=1)
        if not (bends > standard_bend(height) / 4).all():
            return None
        cov, gradient = np.diag(1 / bends), _gradient(surface, point, basis, refine, rises)
        for _ in range(30 + 3 * point.size):
            step = cov @ gradient
            if not step @ gradient > enough:
                break
            if refine:  # gains are now too small to see, so there is no line search
                moved = point + basis @ step
            else:
                moved, height = line_search(surface, point, height, basis @ step, stretch=False)
                step = step * np.abs(moved - point).sum() / np.abs(basis @ step).sum()
            fresh = _gradient(surface, moved, basis, refine)
            cov, point, gradient = bfgs_update(cov, step, gradient - fresh), moved, fresh
        values, vectors = np.linalg.eigh(np.nan_to_num(cov))
        if not (step @ gradient <= enough and values[0] > 0):
            return None
        height = surface(point)
        if not refine:
            basis = basis @ vectors * np.sqrt(values * standard_bend(height))
    return Summit(point, height, basis, rises, finished=True)


def _gradient(
    surface: Surface, point: Array, basis: Array, refine: bool, ends: Array | None = None
) -> Array:
    forward, back = (surface.both_ways(point, basis) if ends is None else ends).T
    if not refine:
        return (forward - back) / 2
    near_forward, near_back = surface.both_ways(point, basis / 2).T
    return (8 * (near_forward - near_back) - (forward - back)) / 6
