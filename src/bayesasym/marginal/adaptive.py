"""Gauss-Legendre panels, for integrands that are known only as numerical functions."""

from collections.abc import Callable

import numpy as np

from bayesasym.inputs import Array

NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)
_SPARSE = np.polynomial.legendre.leggauss(8)


class Unsettled(ArithmeticError):
    """An integral would not converge near the point given as the argument."""


def gauss(edges: Array, rule: tuple[Array, Array] = (NODES, WEIGHTS)) -> tuple[Array, Array]:
    """Return nodes and weights for the panels between the edges along the last axis."""
    half = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + half * (rule[0] + 1)).reshape(shape), (half * rule[1]).reshape(
        shape
    )


def integrate(
    function: Callable[[Array], Array], edges: Array, tolerance: Callable[[Array], Array]
) -> Array:
    """Return the integral over each panel, of each row of a function that returns several.

    A panel is halved until that changes it by less than ``tolerance(totals)``.
    """

    def over(panels: Array) -> Array:
        nodes, weights = gauss(panels, _SPARSE)
        return (function(nodes.ravel()).reshape(-1, *nodes.shape) * weights).sum(axis=-1)

    panels, origin = np.column_stack([edges[:-1], edges[1:]]), np.arange(edges.size - 1)
    whole = over(panels)
    result = np.zeros_like(whole)
    for _ in range(60):
        middle = panels.mean(axis=1)
        halves = np.column_stack([panels[:, 0], middle, middle, panels[:, 1]]).reshape(-1, 2)
        parts = over(halves)
        refined = parts[:, ::2] + parts[:, 1::2]
        limit = tolerance(np.abs(result).sum(axis=1) + np.abs(refined).sum(axis=1))[:, None]
        done = ((np.abs(refined - whole) <= limit) & np.isfinite(refined)).all(axis=0)
        np.add.at(result.T, origin[done], refined[:, done].T)
        if done.all():
            return result
        worst = middle[~done][0]
        again = np.repeat(~done, 2)
        panels, whole, origin = halves[again], parts[:, again], np.repeat(origin, 2)[again]
        cramped = np.diff(panels)[:, 0] < 16 * np.spacing(np.abs(panels[:, 0]))
        if cramped.any() or len(panels) > 4000 or not np.isfinite(refined).all():
            break
    raise Unsettled(worst)
