"""The curves that show a joint posterior, and its normal fit, two parameters at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from scipy import stats

from bayesasym._validation import Array, as_level
from bayesasym.joint.posterior import JointPosterior, smoothed
from bayesasym.joint.target import Transform
from bayesasym.normal.log_posterior import cholesky_root
from bayesasym.normal.weights import read_weights

MOST_SHOWN = 8  # more panels than this across a page cannot be read
EDGES = np.linspace(-3, 3, 201)  # in the arcsinh of a parameter in units of about 2 s.d.

Panel = tuple[list[Array], list[Array]]


class PairCurves(NamedTuple):
    """For each panel (row, column), the posterior's curves and the fit's, with a point a row."""

    names: list[str]
    spans: list[Array]
    panels: dict[tuple[int, int], Panel]


@np.errstate(all="ignore")
def pair_curves(
    joint: JointPosterior, names: Sequence[str | int] | None, levels: Sequence[float]
) -> PairCurves:
    """Return densities for the diagonal, and contours for the panels below it."""
    if not isinstance(joint, JointPosterior):
        raise ValueError("joint must be a JointPosterior. For a fit, pass ba.JointPosterior(fit).")
    chosen = range(len(joint.names))[:5] if names is None else names
    chosen = [chosen] if isinstance(chosen, str | int) else chosen
    shown = [int(read_weights(name, joint.names).argmax()) for name in chosen]
    if not 0 < len(set(shown)) == len(shown) <= MOST_SHOWN:
        raise ValueError(f"names must list from 1 to {MOST_SHOWN} different parameters.")
    panels = {
        (row, column): _contours(joint, [shown[column], shown[row]], levels)
        for row in range(len(shown))
        for column in range(row)
    }
    spans = []
    for k, i in enumerate(shown):
        marginal = joint.marginal(i)
        # Show every contour of the posterior, and the bulk of the marginal.
        reach = [np.array(marginal.interval(0.96))] + [
            curve[:, int(k == row)]
            for (row, column), (exact, _) in panels.items()
            for curve in exact
            if k in (row, column) and row != column
        ]
        ends = np.quantile(np.concatenate(reach), [0, 1])
        spans.append(np.clip(ends + np.ptp(ends) * np.array([-0.2, 0.2]), *joint.bounds[i]))
        t = np.linspace(spans[k][0], spans[k][1], 301)[1:-1]
        panels[k, k] = [np.column_stack([t, marginal.pdf(t)])], _normal_density(joint, i, t)
    return PairCurves([joint.names[i] for i in shown], spans, panels)


def ellipse(centre: Array, root: Array, level: float) -> Array:
    """Return points on the ellipse that holds probability `level` of N(centre, root @ root.T)."""
    radius = np.sqrt(-2 * np.log1p(-as_level(level)))  # chi-squared with 2 degrees of freedom
    angles = np.linspace(0, 2 * np.pi, 200)
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ root.T


def _normal_density(joint: JointPosterior, i: int, t: Array) -> list[Array]:
    if joint.fit is None:
        return []
    transform = Transform(*joint.bounds[[i]].T)
    u = transform.to_line(t[:, None])
    log_density = stats.norm.logpdf(u[:, 0], joint.fit.mode[i], joint.fit.sd[i])
    return [np.column_stack([t, np.exp(log_density - transform.from_line(u)[1])])]


def _contours(joint: JointPosterior, pair: list[int], levels: Sequence[float]) -> Panel:
    """Find the contours where the fit is normal, and carry them to the reader's parameters."""
    transform = Transform(*joint.bounds[pair].T)
    u, weights = transform.to_line(joint.points[:, pair]), joint.weights
    # Smooth in units that undo the correlation. Far draws are left out of finding those units.
    ends = np.quantile(u, [0.02, 0.98], axis=0, weights=weights, method="inverted_cdf")
    central = weights * ((u >= ends[0]) & (u <= ends[1])).all(axis=1)
    centre = np.average(u, axis=0, weights=central)
    root = 2.5 * cholesky_root((u - centre).T * np.sqrt(central / central.sum()))
    s = np.arcsinh(np.linalg.solve(root, (u - centre).T))
    masses = np.histogram2d(s[0], s[1], bins=(EDGES, EDGES), weights=weights)[0]
    # The rate n^(-1/10) suits this kernel.
    bandwidth = 0.5 * joint.effective_draws**-0.1 / (EDGES[1] - EDGES[0])
    middles = (EDGES[1:] + EDGES[:-1]) / 2
    density = smoothed(masses, bandwidth) / np.outer(np.cosh(middles), np.cosh(middles))

    # Each height is set by the draws themselves, so that its contour holds the right share.
    order = np.argsort(-density, axis=None)
    held = masses.ravel()[order].cumsum()
    lines = contour_generator(middles, middles, density.T)
    exact = [
        centre + np.sinh(np.asarray(line)) @ root.T
        for level in levels
        for line in lines.lines(float(np.interp(as_level(level), held, density.ravel()[order])))
    ]
    normal = []
    if (fit := joint.fit) is not None:
        normal = [ellipse(fit.mode[pair], cholesky_root(fit.root[pair]), level) for level in levels]
    return [transform.from_line(c)[0] for c in exact], [transform.from_line(c)[0] for c in normal]
