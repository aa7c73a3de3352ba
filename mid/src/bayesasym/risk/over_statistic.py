"""The marginal law of an exponential family: a sum or an integral over its sufficient sum."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy as sp
from scipy.optimize import elementwise

from bayesasym._quadrature.gauss import Unsettled, gauss, integrate
from bayesasym._symbolic.expressions import derivative, magnitude, n, numeric, theta, x
from bayesasym._validation import EPS, Array, Bounds
from bayesasym.errors import ApproximationError
from bayesasym.models import Statistic
from bayesasym.samples import Samples, Setting, posterior_moments, weighted_values

MOST_TERMS = 2_000_000
ROWS = 256


class OverStatistic:
    """Each value of the statistic gets its own panels in theta, around its own likelihood."""

    def __init__(self, setting: Setting, statistic: Statistic) -> None:
        self.setting, self.statistic = setting, statistic
        self.most_sds = np.sqrt(2 * setting.depth)  # where a normal log density falls by the depth
        squared_error = statistic.variance / statistic.mean.diff(theta) ** 2
        self.edges = setting.trimmed_edges(partial(self._at, squared_error))
        if np.abs(self.edges).max() > 1e100:
            raise ApproximationError(
                "The risk is infinite, or too nearly so to compute: the prior's tail is too "
                "heavy for this model. Use a prior with lighter tails."
            )
        self.constant, self.varying = statistic.log_density.as_independent(theta, as_Add=True)
        self._check_mean()

    def _check_mean(self) -> None:
        """The score is linear in the sum, and must vanish where the sum equals its mean."""
        point = self.setting.rough_ppf([0.4])
        mean, variance = (
            self._at(f, point) for f in (self.statistic.mean, self.statistic.variance)
        )
        score = partial(self._at, derivative(self.varying, 1), point)
        if not abs(score(mean)) < 1e-3 * abs(score(mean + np.sqrt(variance))):
            raise ValueError(
                f"The statistic's mean must be that of its law, but {self.statistic.mean} is not. "
                "It is the mean of the sum of n observations."
            )

    def _at(self, formula: sp.Expr, points: Any, sums: Any = 0.0) -> Array:
        return numeric(formula, theta, x, n)(points, sums, float(self.setting.n)) + np.zeros(
            np.shape(points)
        )

    def totals(self, function: Callable[[Samples], Any]) -> Array:
        """Return the totals of `weighted_values` over every value of the statistic."""
        statistic, values = self.statistic, partial(self._values, function)
        mean, sd = (
            self._at(statistic.mean, self.edges),
            np.sqrt(self._at(statistic.variance, self.edges)),
        )
        if statistic.discrete:
            reach = self.most_sds * sd + self.setting.depth
            lower, upper = np.clip([(mean - reach).min(), (mean + reach).max()], *statistic.bounds)
            if not upper - lower < MOST_TERMS:
                raise ValueError(
                    f"n is too large for this prior: the sum would have {upper - lower:.1e} terms, "
                    f"and the most is {MOST_TERMS:,}. Use risk_coefficients."
                )
            sums = np.arange(np.floor(lower), upper + 1)
            return values(sums[self._at(self.constant, sums, sums) > -np.inf]).sum(axis=1)

        size = self._at(magnitude(statistic.log_density), self.edges, mean)
        noise = EPS * np.median(size)

        def tolerance(totals: Array) -> Array:
            # A squared gap between two estimates is known only as well as the gap is.
            gap = 1e-12 * np.sqrt(totals[1] * totals[2])
            return (1e-11 + noise) * totals + [0, 0, gap, totals[3]]  # the modulus is a yardstick

        try:
            return integrate(values, self._outer_edges(mean, sd), tolerance)
        except Unsettled as error:
            raise ApproximationError(
                f"The integral does not settle near a sufficient sum of {error.point:g}. The "
                "estimate may be unbounded or undefined there, and its risk infinite."
            ) from None

    def _outer_edges(self, mean: Array, sd: Array) -> Array:
        """Place edges around the statistic's mean at each prior edge, no closer than is useful."""
        steps = self.most_sds * np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])
        points, widths = (mean[:, None] + sd[:, None] * steps).ravel(), np.repeat(sd, steps.size)
        order = np.argsort(points)
        kept = [points[order[0]]]
        for point, width in zip(points[order], widths[order], strict=True):
            if point - kept[-1] > 2 * width:
                kept.append(point)
        # A skewed statistic may have a tail that is only exponential.
        reaches = np.array([[self.most_sds], [2 * self.most_sds], [self.setting.depth]])
        far = np.append((mean - sd * reaches).min(axis=1), (mean + sd * reaches).max(axis=1))
        # Estimates jump where the MLE leaves the support.
        ends = self._at(self.statistic.mean, np.array(self.setting.support))
        ends = ends[(ends > far.min()) & (ends < far.max())]
        return np.unique(np.clip([*kept, *far, *ends], *self.statistic.bounds))

    def _values(self, function: Callable[[Samples], Any], sums: Array) -> Array:
        setting = self.setting
        mle = self._mle(sums)
        top = np.clip(mle, self.edges[0], self.edges[-1])
        left, right = (self._reach(sums, top, end) for end in self.edges[[0, -1]])
        blocks = (slice(i, i + ROWS) for i in range(0, sums.size, ROWS))
        mass, mean, variance = np.hstack(
            [self._moments(sums[b], left[b], top[b], right[b]) for b in blocks]
        )

        def differentiate(j: int, points: Array) -> Array:
            return self._at(derivative(self.varying, j), points, sums)

        samples = Samples(
            setting.model,
            setting.prior,
            setting.n,
            sums,
            mean,
            variance,
            lambda: mle,
            differentiate,
        )
        return weighted_values(function, samples, mass)

    def _mle(self, sums: Array) -> Array:
        """Solve mean(theta) = sum. Beyond the range of the mean, return the nearer end."""
        grid, means, (below, above) = self._table_of_means
        mle = np.interp(sums, means, grid)
        mle[sums <= means[0]], mle[sums >= means[-1]] = below, above

        def gap(points: Array, sums: Array) -> Array:
            return self._at(self.statistic.mean, points) - sums

        # Interpolation is already exact if the mean is linear.
        cell = np.clip(np.searchsorted(means, sums), 1, means.size - 1)
        rounding = 8 * EPS * np.maximum(np.abs(means[cell - 1]), np.abs(means[cell]))
        rough = (np.abs(gap(mle, sums)) > rounding) & (sums > means[0]) & (sums < means[-1])
        if rough.any():
            bracket = grid[cell[rough] - 1], grid[cell[rough]]
            mle[rough] = elementwise.find_root(gap, bracket, args=(sums[rough],)).x
        return mle

    @cached_property
    def _table_of_means(self) -> tuple[Array, Array, Bounds]:
        """Values of theta, the statistic's mean at each, and the ends, in order of the mean."""
        grid = self.setting.edges_to_ends()
        means = self._at(self.statistic.mean, grid)
        grid, means = grid[np.isfinite(means)], means[np.isfinite(means)]
        order = 1 if means[-1] > means[0] else -1
        grid, means, ends = grid[::order], means[::order], self.setting.support[::order]
        if (np.diff(means) < -1e-12 * np.abs(means[1:])).any():
            raise ValueError(f"mean must be one-to-one in theta, but {self.statistic.mean} is not.")
        return grid, np.maximum.accumulate(means), (ends[0], ends[1])

    def _reach(self, sums: Array, top: Array, end: float) -> Array:
        """Go from the top towards an end until the likelihood has fallen by the depth or so."""
        floor = self._at(self.varying, top, sums) - self.setting.depth
        near, far = np.full(sums.size, -256.0), np.zeros(sums.size)  # log2 of a share of the way
        for _ in range(12):
            middle = (near + far) / 2
            high = self._at(self.varying, top + (end - top) * 2**middle, sums) > floor
            near, far = np.where(high, middle, near), np.where(high, far, middle)
        return np.where(far == 0, end, top + (end - top) * 2**far)

    def _moments(self, sums: Array, left: Array, top: Array, right: Array) -> Array:
        first, last = np.searchsorted(self.edges, [left, right])
        of_prior = self.edges.take(first[:, None] + np.arange((last - first).max()), mode="clip")
        own = [
            np.linspace(left, top, 3, endpoint=False, axis=1),
            np.linspace(top, right, 4, axis=1),
        ]
        edges = np.sort(np.hstack([*own, np.minimum(of_prior, right[:, None])]))
        nodes, weights = gauss(edges)
        law, atoms = self.setting.law, np.ones((sums.size, 1))
        log_weights = np.log(weights) + law.log_density(nodes) - law.quadrature.log_mass
        nodes = np.hstack([nodes, atoms * self.setting.atoms])
        log_weights = np.hstack([log_weights, atoms * self.setting.log_atoms])
        log_weights += self._at(self.varying, nodes, sums[:, None])
        log_weights += self._at(self.constant, sums, sums)[:, None]
        return np.array(posterior_moments(nodes, np.fmax(log_weights, -np.inf)))
