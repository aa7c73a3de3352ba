"""Draws that reach into a posterior's tails, for importance sampling in standard units.

The normal alone would give weights of infinite variance whenever the posterior has exponential
tails. A wide multivariate t mends that. But it is wide in all directions at once, so with many
parameters it never lands where just one is far out. For that there are draws that are heavy along
one direction, and normal across it.
"""

import numpy as np
from scipy import special

from bayesasym._validation import Array
from bayesasym.normal.log_posterior import Standardised

Normals = list[tuple[Array, Array]]  # each one's mean, and a root of its covariance

FREEDOM, WIDE = 3, 1.5  # of the multivariate t: few enough degrees to outlast exponential tails
CAUCHY_SCALE = 4.0  # along one direction: half of its draws lie beyond the normal's reach
SEARCHES = 2  # each costs 2d evaluations, and the second may find another tail or side


def defensive_draws(
    root: Array, found: Array, others: Normals, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return draws, one in each row, and the log density of the mixture that they come from.

    Half are normal, a sixth are from the wide t, and a third are heavy along one direction:
    a parameter's own, which is its row of `root`, or a row of `found`. If there are `others`, the
    peaks elsewhere, they take a third of the normal draws.
    """
    size = len(root)
    z, kind = rng.standard_normal((draws, size)), np.arange(draws) % 6
    wide, heavy = np.flatnonzero(kind == 0), np.flatnonzero((kind == 2) | (kind == 4))
    z[wide] *= WIDE * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (wide.size, 1)))

    directions = _unit(np.vstack([root, found]))
    # The found directions share a fifth or so of the heavy draws.
    turns = np.r_[np.arange(size), np.repeat(size + np.arange(len(found)), 1 + size // 8)]
    chosen = np.resize(rng.permutation(turns), heavy.size)
    used, counts = np.unique(chosen, return_counts=True)
    for index, count in zip(used, counts, strict=True):
        # Stratified, so that even a few draws visit both tails.
        levels = (rng.permutation(count) + rng.random(count)) / count
        lengths = CAUCHY_SCALE * np.tan(np.pi * (levels - 0.5))
        rows = heavy[chosen == index]
        z[rows] += np.outer(lengths - z[rows] @ directions[index], directions[index])

    moved = np.flatnonzero(kind == 1)[: draws * bool(others)]
    groups = [moved[k :: len(others)] for k in range(len(others))]
    for rows, (mean, axes) in zip(groups, others, strict=True):
        z[rows] = mean + z[rows] @ axes.T

    squared = np.vecdot(z, z)
    log_normal = -squared / 2 - size / 2 * np.log(2 * np.pi)
    # A heavy component is the normal with its factor along one direction replaced.
    along = (z @ directions[used].T) ** 2
    ratios = along / 2 - np.log((CAUCHY_SCALE + along / CAUCHY_SCALE) * np.sqrt(np.pi / 2))
    components = [
        np.log(draws - wide.size - heavy.size - moved.size) + log_normal,
        np.log(wide.size) + _log_t(squared, size),
        np.logaddexp.reduce(np.log(counts) + ratios, axis=1) + log_normal,
    ]
    for rows, (mean, axes) in zip(groups, others, strict=True):
        squares = (np.linalg.solve(axes, (z - mean).T) ** 2).sum(axis=0) + size * np.log(2 * np.pi)
        components.append(np.log(rows.size) - squares / 2 - np.linalg.slogdet(axes)[1])
    return z, special.logsumexp(components, axis=0) - np.log(draws)


def heavy_directions(log_posterior: Standardised, root: Array, rng: np.random.Generator) -> Array:
    """Look for heavy tails that belong to no one parameter. Return a direction in each row.

    Far out, the log posterior less the normal's rises along such a direction, and no other.
    So its gradient at a random point, 6 standard deviations out on each axis, points the way.
    """
    size = len(root)
    found = []
    for _ in range(SEARCHES if size > 2 else 0):  # in a plane, the wide t covers every direction
        point = 6 * rng.standard_normal(size)
        for _ in range(2):  # the second step leaves only the heaviest of several tails
            # Forward differences over 0.01 s.d., since only the rough direction matters.
            z = point + 0.01 * np.vstack([np.zeros(size), np.eye(size)])
            excess = log_posterior(z) + (z**2).sum(axis=1) / 2
            if not np.isfinite(excess).all() or not np.ptp(excess):
                break
            direction = _unit(excess[1:] - excess[0])
            point = 6 * direction
        else:
            found.append(direction)
    return np.reshape(found, (-1, size))


def _unit(rows: Array) -> Array:
    return rows / np.hypot.reduce(rows, axis=-1, keepdims=True, initial=0.0)


def _log_t(squared: Array, size: int) -> Array:
    """Return the wide t's log density from |z|^2. SciPy's would factorise a d by d identity."""
    return (
        special.gammaln((FREEDOM + size) / 2)
        - special.gammaln(FREEDOM / 2)
        - size / 2 * np.log(FREEDOM * np.pi * WIDE**2)
        - (FREEDOM + size) / 2 * np.log1p(squared / (FREEDOM * WIDE**2))
    )
