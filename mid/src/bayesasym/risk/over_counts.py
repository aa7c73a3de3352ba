"""The marginal law of a model with a finite sample space: a sum over all tables of counts."""

from collections.abc import Callable
from functools import partial
from math import comb
from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from bayesasym._quadrature.gauss import LOBATTO_NODES, Indices, gauss, lobatto
from bayesasym._quadrature.rays import derivatives
from bayesasym._symbolic.expressions import derivative, numeric, theta, x
from bayesasym._validation import Array
from bayesasym.errors import NotIdentifiedError
from bayesasym.models import Model
from bayesasym.samples import Samples, Setting, posterior_moments, weighted_values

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
    edges = _fine_edges(setting, setting.edges)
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
        possible = heights > -14 - setting.depth - orderings[rows, None]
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
    differentiate = partial(_differentiate, model, outcomes, counts)
    find_mle = partial(_find_mle, setting, outcomes, counts)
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


def _fine_edges(setting: Setting, edges: Array) -> Array:
    """Halve the panels until each is under three standard errors wide, and smooth."""
    while True:
        middle, half = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
        nodes = middle[:, None] + half[:, None] * LOBATTO_NODES
        chances = np.moveaxis(setting.model.probabilities(nodes), -1, 0)
        arcs = np.linalg.norm(np.diff(np.sqrt(chances)), axis=0).sum(axis=1)
        wide = 2 * np.sqrt(setting.n) * arcs > 3
        # At small n the probabilities may wind or bend sharply within one standard error.
        errors = lobatto(chances)[2].max(axis=0) * np.diff(setting.rough_cdf(edges))
        middles = np.setdiff1d(middle[wide | (errors > 1e-13)], edges)
        if not middles.size:
            return edges
        edges = np.union1d(edges, middles)


@np.errstate(all="ignore")
def _differentiate(model: Model, outcomes: Array, counts: Array, j: int, points: Array) -> Array:
    """Return the jth derivative of each table's log likelihood, at that table's point."""
    formula = derivative(derivatives(model.log_density)[0], j)
    each = numeric(formula, theta, x)(points[:, None], outcomes)
    return np.where(counts > 0, counts * each, 0).sum(axis=1)


@np.errstate(all="ignore")
def _find_mle(setting: Setting, outcomes: Array, counts: Array) -> Array:
    """Find every local maximum of each table's likelihood, the ends included, and compare them."""
    model = setting.model
    grid = setting.edges_to_ends()
    heights, scores = numeric(derivatives(model.log_density)[:2], theta, x)(grid[:, None], outcomes)
    # Far out a score is lost in rounding, and its sign with it. Then their mean is no longer 0.
    terms = np.exp(heights) * scores
    grid = _fine_edges(setting, grid[np.abs(terms.sum(axis=1)) < 1e-6 * np.abs(terms).sum(axis=1)])
    scores = numeric(derivatives(model.log_density)[1], theta, x)(grid[:, None], outcomes)

    blocks = []
    for start in range(0, len(counts), 4 * ROWS):
        rising = counts[start : start + 4 * ROWS] @ scores.T > 0
        padded = np.pad(rising, [(0, 0), (1, 1)], constant_values=(True, False))
        blocks.append(np.argwhere(padded[:, :-1] > padded[:, 1:]) + [start, 0])
    table, cell = np.vstack(blocks).T
    peaks = grid[np.minimum(cell, grid.size - 1)]
    inside = (cell > 0) & (cell < grid.size)

    def score(points: Array, rows: Indices) -> Array:
        return _differentiate(model, outcomes, counts[rows], 1, points)

    bracket = grid[cell[inside] - 1], grid[cell[inside]]
    root = elementwise.find_root(score, bracket, args=(table[inside],))
    # A bracket fails only if rounding has changed the sign of a score that is zero at one edge.
    nearer = np.where(np.less(*np.abs(root.f_bracket)), *bracket)
    peaks[inside] = np.where(root.success, root.x, nearer)
    heights = _differentiate(model, outcomes, counts[table], 0, peaks)
    peaks[cell == 0], peaks[cell == grid.size] = setting.support
    return _highest(peaks, heights, table, counts, np.ptp(setting.rough_ppf([0.01, 0.99])))


def _highest(peaks: Array, heights: Array, table: Indices, counts: Array, spread: float) -> Array:
    """Return the highest peak of each table, unless one that is well apart from it ties."""
    starts = np.flatnonzero(np.diff(table, prepend=-1))
    top = np.maximum.reduceat(heights, starts)[table]
    tied = np.where(heights >= top - 1e-12 * (1 + np.abs(top)), peaks, np.nan)
    least, most = np.fmin.reduceat(tied, starts), np.fmax.reduceat(tied, starts)
    if (apart := most - least > 1e-6 * spread).any():
        i = np.argmax(apart)
        raise NotIdentifiedError(
            f"The MLE is not unique: for the counts {counts[i].astype(int).tolist()} the "
            f"likelihood is as high at theta = {least[i]:.4g} as at {most[i]:.4g}. Restrict the "
            "prior's support, or use an estimate that does not need the MLE."
        )
    return least
