"""The proposal of Chapter 15: a mixture of t laws and of sections.

A section draws up to three parameters from a widened table of their Laplace marginal, and the
others from a t law at their conditional mode. Each part turns rows of uniforms into draws.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import interpolate, special

from bayesasym._validation import Array
from bayesasym.normal.log_posterior import cholesky_root, log_t

FLOOR = 0.25  # of the draws, split equally among the parts, so that none is starved by chance
CELLS = 4  # of a section's table, between each two nodes


def draw_t(uniforms: Array, freedom: float) -> Array:
    """Turn rows of d + 1 uniforms into draws from the standard t law in d dimensions."""
    squares = special.chdtri(freedom, uniforms[:, -1:])
    return np.asarray(special.ndtri(uniforms[:, :-1]) * np.sqrt(freedom / squares))


def usual_freedom(size: int) -> float:
    """Return degrees of freedom that lose about a tenth of the draws on a normal posterior."""
    return 4.0 + size


class StudentT:
    """A multivariate t law whose scale matrix is ``root @ root.T``, which may be skewed.

    In standard units z, it is the law of z + skew * (hypot(z, 1) - 1.35) that is t. That shortens
    one tail and lengthens the other, and as 1.35 is the mean of the hypot, it keeps the centre.
    """

    def __init__(self, centre: Array, root: Array, freedom: float, skew: Array | float = 0) -> None:
        self.centre, self.root, self.freedom, self.skew = centre, cholesky_root(root), freedom, skew

    def draw(self, uniforms: Array) -> Array:
        y, shrink = draw_t(uniforms, self.freedom) + 1.35 * self.skew, 1 - self.skew**2
        return self.centre + (y - self.skew * np.sqrt(y**2 + shrink)) / shrink @ self.root.T

    def standardise(self, u: Array) -> Array:
        return (u - self.centre) @ np.linalg.inv(self.root).T

    def logpdf(self, u: Array) -> Array:
        z = self.standardise(u)
        bend = np.sqrt(z**2 + 1)
        log_slopes = np.log((1 + self.skew * z / bend) / self.root.diagonal()).sum(axis=1)
        return log_t(z + self.skew * (bend - 1.35), self.freedom) + log_slopes


class Section:
    """The `held` parameters from a table, and the others from a t law given those.

    `grid` has the nodes along each held parameter. The other arguments have an entry at each node:
    the conditional mode, a root of the conditional covariance, the log of the Laplace marginal, and
    the log of the squared distance from the bulk, by which a variance weighs the mass.
    """

    def __init__(
        self,
        held: list[int],
        grid: list[Array],
        modes: Array,
        roots: Array,
        log_marginal: Array,
        leverage: Array,
    ) -> None:
        self.held, self.others = held, np.delete(np.arange(modes.shape[-1]), held)
        self._below = np.tril_indices(self.others.size, -1)
        # With root = L D, for a unit triangle L and a diagonal D, the log of D is nearly straight.
        lower = cholesky_root(roots[..., self.others, :])
        scales = np.diagonal(lower, axis1=-2, axis2=-1)
        slopes = (lower / scales[..., None, :])[..., *self._below]
        values = np.concatenate([modes[..., self.others], np.log(scales), slopes], axis=-1)
        knots: list[Array] = []
        degrees = tuple(min(3, nodes.size - 1) for nodes in grid)
        for axis, (nodes, degree) in enumerate(zip(grid, degrees, strict=True)):
            spline = interpolate.make_interp_spline(nodes, values, degree, axis=axis)
            values, knots = np.moveaxis(spline.c, 0, axis), [*knots, spline.t]
        self._spline = interpolate.NdBSpline(tuple(knots), values, degrees)

        # Half of the table is the marginal. A quarter is its square root, which is wider, and a
        # quarter follows the variance, or is level where that would rise for ever.
        self.edges = [
            np.interp(np.arange(CELLS * (v.size - 1) + 1) / CELLS, np.arange(v.size), v)
            for v in grid
        ]
        middles = np.stack(
            np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in self.edges), indexing="ij"), -1
        )
        log_volumes = np.log(reduce(np.multiply.outer, map(np.diff, self.edges)))
        height, weight = (interpolate.interpn(grid, v, middles) for v in (log_marginal, leverage))
        mass = height + log_volumes
        tables = [mass, height / 2 + log_volumes, np.minimum(mass + weight, mass.max())]
        cells = [0.5, 0.25, 0.25] @ special.softmax(np.reshape(tables, (3, -1)), axis=1)
        self._cdf = np.append(0, cells.cumsum())
        self._log_table = np.log(cells).reshape(mass.shape) - log_volumes

    def _given(self, v: Array) -> tuple[Array, Array, Array]:
        """Return the conditional mode, the log of D and the entries of L, at each row."""
        size, values = self.others.size, self._spline(v)
        return values[:, :size], values[:, size : 2 * size], values[:, 2 * size :]

    def draw(self, uniforms: Array) -> Array:
        # The first uniform picks a cell, and what is left of it is the place along the last axis.
        count = len(self.held)
        cell, rest = np.divmod(np.interp(uniforms[:, 0], self._cdf, np.arange(self._cdf.size)), 1)
        cells = np.unravel_index(
            cell.astype(int).clip(max=self._cdf.size - 2), self._log_table.shape
        )
        places = np.add(cells, [*uniforms[:, 1:count].T, rest])
        u = np.empty((len(uniforms), count + self.others.size))
        for j, edges, place in zip(self.held, self.edges, places, strict=True):
            u[:, j] = np.interp(place, np.arange(edges.size), edges)
        mode, log_scales, slopes = self._given(u[:, self.held])
        z = draw_t(uniforms[:, count:], usual_freedom(self.others.size)) * np.exp(log_scales)
        for i in reversed(range(1, z.shape[1])):
            z[:, i] += np.vecdot(slopes[:, i * (i - 1) // 2 :][:, :i], z[:, :i])
        u[:, self.others] = mode + z
        return u

    def logpdf(self, u: Array) -> Array:
        cells = np.array(
            [e.searchsorted(u[:, j]) - 1 for j, e in zip(self.held, self.edges, strict=True)]
        )
        inside = ((cells >= 0) & (np.array(self._log_table.shape)[:, None] > cells)).all(axis=0)
        mode, log_scales, slopes = self._given(u[inside][:, self.held])
        z = u[inside][:, self.others] - mode
        for i in range(1, z.shape[1]):  # forward substitution, for all the draws at once
            z[:, i] -= np.vecdot(slopes[:, i * (i - 1) // 2 :][:, :i], z[:, :i])
        found = np.full(len(u), -np.inf)
        found[inside] = log_t(z / np.exp(log_scales), usual_freedom(z.shape[1]))
        found[inside] += self._log_table[*cells[:, inside]] - log_scales.sum(axis=1)
        return found


@dataclass(frozen=True)
class Mixture:
    """A `fitted` t law, a wider one with very heavy tails, and the `fixed` parts, in `shares`."""

    fitted: StudentT
    fixed: list[StudentT | Section]
    shares: Array

    @property
    def parts(self) -> list[StudentT | Section]:
        return [self.fitted, StudentT(self.fitted.centre, 1.5 * self.fitted.root, 2), *self.fixed]

    def draw(self, uniforms: Array) -> Array:
        """Turn rows of d + 2 uniforms into draws. The first of each row picks the part."""
        picked, u = self.shares.cumsum()[:-1].searchsorted(uniforms[:, 0]), uniforms[:, 2:].copy()
        for k, part in enumerate(self.parts):
            u[picked == k] = part.draw(uniforms[picked == k, 1:])
        return u

    def logpdf(self, u: Array) -> Array:
        densities = np.fmax([part.logpdf(u) for part in self.parts], -np.inf)
        return np.asarray(np.logaddexp.reduce(densities + np.log(self.shares)[:, None]))

    def refitted(self, u: Array, weights: Array) -> "Mixture":
        """Move the t laws to the moments of weighted draws, and find the shares by EM.

        The sections stay as they are, so what they reach can never be forgotten.
        """
        old, size = self.fitted, u.shape[1]
        # The heaviest draws are clipped, or one of them might be all that is fitted.
        weights = np.minimum(weights, np.sort(weights)[-3 * size - 10 :][0])
        weights = weights / weights.sum()
        # A mean has d entries and a covariance about d^2, which must each be worth estimating.
        first, second = 1 / (1 + (weights @ weights) * np.array([size, size**2]))
        centre = old.centre + first * (weights @ u - old.centre)
        spread = np.sqrt(second * weights) * (u - weights @ u).T
        fitted = StudentT(centre, np.hstack([spread, np.sqrt(1 - second) * old.root]), old.freedom)
        # The skewness is about -1.7 times the skew, for as long as that is moderate.
        fitted.skew = np.tanh(-first * (weights @ fitted.standardise(u) ** 3) / 1.7).clip(-0.6, 0.6)
        parts, shares = Mixture(fitted, self.fixed, self.shares).parts, self.shares
        densities = special.softmax(np.fmax([part.logpdf(u) for part in parts], -1e300), axis=0)
        for _ in range(10):  # the shares need only be rough
            owned = shares * (densities @ (weights / (shares @ densities)))
            shares = (1 - FLOOR) * owned + FLOOR / max(len(parts), 3)
        return Mixture(fitted, self.fixed, shares / shares.sum())
