"""The marginal law of a model with a finite sample space: a sum over all tables of counts."""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from bayesasym.expressions import derivative, numeric, theta, x
from bayesasym.inputs import Array
from bayesasym.logarithms import with_safe_logs
from bayesasym.marginal.adaptive import gauss
from bayesasym.marginal.samples import Samples, Setting, posterior_moments, weighted_values

MOST_TABLES = 5_000_000
ROWS = 512


def sum_over_counts(setting: Setting, outcomes: Array, function: Callable[[Samples], Any]) -> Array:
    """Return the totals of `weighted_values` over every table of counts."""
    model, n = setting.model, setting.n
    if (tables := comb(n + outcomes.size - 1, outcomes.size - 1)) > MOST_TABLES:
        raise ValueError(
            f"n = {n} is too large: {outcomes.size} outcomes give about 1e{len(str(tables)) - 1} "
            f"tables of counts, and the most is {MOST_TABLES:,}. Use risk_coefficients."
        )
    edges = _fine_edges(setting)
    nodes, weights = gauss(edges)
    nodes, log_weights = (
        np.append(nodes, setting.atoms),
        np.log(weights) + setting.law.logpdf(nodes),
    )
    log_weights = np.append(log_weights, setting.log_atoms)
    at_edges, at_nodes = (np.log(model.probabilities(t) + 1e-300).T for t in (edges, nodes))

    counts = _tables(n, outcomes.size)
    log_factorials = special.gammaln(np.arange(n + 1) + 1)
    orderings = log_factorials[n] - log_factorials[counts].sum(axis=1)
    # Most tables are all but impossible under every theta, and the rest under most.
    best, first, last = np.zeros((3, len(counts)), int)
    rows: Any
    for rows in (slice(i, i + 4 * ROWS) for i in range(0, len(counts), 4 * ROWS)):
        heights = counts[rows].astype(float) @ at_edges
        possible = heights > -60 - orderings[rows, None]
        best[rows] = np.where(possible.any(axis=1), heights.argmax(axis=1), -1)
        first[rows], last[rows] = (
            possible.argmax(axis=1),
            edges.size - possible[:, ::-1].argmax(axis=1),
        )
    order = np.flatnonzero(best >= 0)
    order = order[np.argsort(best[order], kind="stable")]

    found = []
    for rows in np.array_split(order, order.size // ROWS + 1):
        low, high = (
            edges[max(first[rows].min() - 1, 0)],
            edges[min(last[rows].max(), edges.size - 1)],
        )
        band = (nodes >= low) & (nodes <= high)
        joint = counts[rows].astype(float) @ at_nodes[:, band] + log_weights[band]
        mass, mean, variance = posterior_moments(nodes[band], joint + orderings[rows, None])
        found.append([mass, mean, variance])
    mass, mean, variance = np.hstack(found)
    counts = counts[order].astype(float)
    differentiate = partial(_differentiate, setting, outcomes, counts)
    find_mle = partial(_find_mle, setting, outcomes, counts, edges, best[order])
    samples = Samples(model, setting.prior, n, counts, mean, variance, find_mle, differentiate)
    return weighted_values(function, samples, mass).sum(axis=1)


def _tables(n: int, classes: int) -> Any:
    """List every way of putting n observations into the classes."""
    tables, left = np.zeros((1, 0), np.int32), np.array([n])
    for _ in range(classes - 1):
        parent = np.repeat(np.arange(left.size), left + 1)
        taken = np.arange(parent.size) - (np.cumsum(left + 1) - left - 1)[parent]
        tables, left = np.column_stack([tables[parent], taken]), left[parent] - taken
    return np.column_stack([tables, left])


def _fine_edges(setting: Setting) -> Array:
    """Halve the prior's panels until each is under three standard errors wide."""
    edges = setting.edges
    while True:
        steps = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0, 1, 9)
        roots = np.sqrt(setting.model.probabilities(steps))
        errors = 2 * np.sqrt(setting.n) * np.linalg.norm(np.diff(roots, axis=1), axis=2).sum(axis=1)
        middles = np.setdiff1d(steps[errors > 3, 4], edges)
        if not middles.size:
            return edges
        edges = np.union1d(edges, middles)


def _differentiate(
    setting: Setting, outcomes: Array, counts: Array, j: int, points: Array
) -> Array:
    formula = derivative(with_safe_logs(setting.model.log_density), j)
    each = numeric(formula, theta, x)(points[:, None], outcomes)
    return np.where(counts > 0, counts * each, 0).sum(axis=1)


def _find_mle(setting: Setting, outcomes: Array, counts: Array, edges: Array, best: Any) -> Array:
    """Solve the likelihood equation between the edges on either side of the highest one."""
    ends = np.array(setting.support)
    inner = np.where(
        np.isfinite(ends), ends + np.array([1e-12, -1e-12]) * np.ptp(edges), edges[[0, -1]]
    )
    padded = np.clip(np.concatenate([inner[:1], edges, inner[1:]]), *inner)

    def score(points: Array, rows: Any) -> Array:
        return _differentiate(setting, outcomes, counts[rows], 1, points)

    rows, left, right = np.arange(len(counts)), padded[best], padded[best + 2]
    # Beside an end the edges are so close that rounding may pick the wrong one.
    left = np.where(score(left, rows) > 0, left, inner[0])
    right = np.where(score(right, rows) < 0, right, inner[1])
    root = elementwise.find_root(score, (left, right), args=(rows,))
    nearest = np.where(np.isfinite(ends), ends, inner)[(score(right, rows) > 0).astype(int)]
    return np.where(root.success, root.x, nearest)
