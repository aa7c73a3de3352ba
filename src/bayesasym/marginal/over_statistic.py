"""The marginal law of an exponential family: a sum or an integral over its sufficient sum."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from bayesasym.errors import ApproximationError
from bayesasym.expressions import derivative, magnitude, n, numeric, theta, x
from bayesasym.inputs import EPS, Array
from bayesasym.marginal.adaptive import Unsettled, gauss, integrate
from bayesasym.marginal.samples import Samples, Setting, posterior_moments, weighted_values
from bayesasym.statistic import Statistic

MOST_TERMS = 2_000_000
DEPTH = 46  # a likelihood this far below its top is ignored
ROWS = 256


class OverStatistic:
    """Each value of the statistic gets its own panels in theta, around its own likelihood."""

    def __init__(self, setting: Setting, statistic: Statistic) -> None:
        self.setting, self.statistic = setting, statistic
        squared_error = statistic.variance / statistic.mean.diff(theta) ** 2
        self.edges = setting.trimmed_edges(partial(self._at, squared_error))
        if np.abs(self.edges).max() > 1e100:
            raise ApproximationError(
                "The risk is infinite, or too nearly so to compute: the prior's tail is too "
                "heavy for this model. Use a prior with lighter tails."
            )
        self.constant, self.varying = statistic.log_density.as_independent(theta, as_Add=True)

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
            reach = 10 * sd + 40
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
            return (1e-11 + noise) * totals + [0, 0, 1e-12 * np.sqrt(totals[1] * totals[2])]

        try:
            return integrate(values, self._outer_edges(mean, sd), tolerance)
        except Unsettled as error:
            raise ApproximationError(
                f"The integral does not settle near a sufficient sum of {error.point:g}. The "
                "estimate may be unbounded or undefined there, and its risk infinite."
            ) from None

    def _outer_edges(self, mean: Array, sd: Array) -> Array:
        """Place edges around the statistic's mean at each prior edge, no closer than is useful."""
        steps = np.array([-10, -5, -2, 0, 2, 5, 10])
        points, widths = (mean[:, None] + sd[:, None] * steps).ravel(), np.repeat(sd, steps.size)
        order = np.argsort(points)
        kept = [points[order[0]]]
        for point, width in zip(points[order], widths[order], strict=True):
            if point - kept[-1] > 2 * width:
                kept.append(point)
        far = (mean + sd * np.array([[10], [20], [DEPTH]])).max(axis=1)
        # Estimates jump where the MLE leaves the support.
        ends = self._at(self.statistic.mean, np.array(self.setting.support))
        ends = ends[(ends > kept[0]) & (ends < far[-1])]
        return np.unique(np.clip([*kept, *far, *ends], *self.statistic.bounds))

    def _values(self, function: Callable[[Samples], Any], sums: Array) -> Array:
        setting = self.setting
        mle = np.clip(self._at(self.statistic.mle, sums, sums), *setting.support)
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

    def _reach(self, sums: Array, top: Array, end: float) -> Array:
        """Go from the top towards an end until the likelihood has fallen by DEPTH or so."""
        floor = self._at(self.varying, top, sums) - DEPTH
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
