"""A log prior plus a log likelihood, as a fast function of theta."""

from functools import lru_cache
from math import factorial
from typing import NamedTuple

import numpy as np
import sympy as sp

from bayesasym.expressions import evaluate, magnitude, numeric, special_points, switches, theta, x
from bayesasym.inputs import EPS, Array
from bayesasym.logarithms import with_safe_logs

BLOCK = 2**15  # entries of a theta-by-data table that stay in the processor's cache
_mean = sp.Dummy("mean", real=True)


class _Split(NamedTuple):
    """A log density as sum(statistics * factors) + rest, where only `rest` ties x to theta."""

    statistics: tuple[sp.Expr, ...]
    factors: tuple[sp.Expr, ...]
    rest: sp.Expr


@lru_cache(maxsize=256)
def _split(log_density: sp.Expr, constants: bool) -> _Split:
    pairs, rest = [], sp.S.Zero
    for term in sp.Add.make_args(with_safe_logs(log_density)):
        statistic, factor = term.as_independent(theta, as_Add=False)
        if not (constants or term.has(theta)):
            continue
        if not factor.has(x):
            pairs.append((statistic, factor))
        elif term.is_polynomial(x) and not term.has(sp.Piecewise):
            # Powers of x itself would cancel badly when the data lie far from 0.
            for k in range(sp.degree(term, x) + 1):
                pairs.append(((x - _mean) ** k, term.diff(x, k).subs(x, _mean) / factorial(k)))
        else:
            rest += term
    return _Split(tuple(p[0] for p in pairs), tuple(p[1] for p in pairs), rest)


@lru_cache(maxsize=256)
def _magnitudes(formulas: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
    return tuple(map(magnitude, formulas))


class LogSum:
    """The function ``log_prior(theta) + sum(counts * log_density(theta, data))``.

    Terms free of theta are dropped, unless `constants` is set. Terms that factor into a
    statistic times a function of theta are summed over the data once, so they cost the
    same for any sample size.
    """

    def __init__(
        self,
        log_prior: sp.Expr,
        log_density: sp.Expr = sp.S.Zero,
        data: Array | None = None,
        counts: Array | None = None,
        constants: bool = False,
    ) -> None:
        self.log_prior, self.log_density = log_prior, log_density
        self.data = np.zeros(1) if data is None else data
        self.counts = np.ones(1) if counts is None else counts
        statistics, factors, self._rest = _split(log_density, constants)
        self._mean = self.counts @ self.data / self.counts.sum()
        with np.errstate(all="ignore"):
            columns = numeric(statistics, x, _mean)(self.data, self._mean)
            self._weights = [1.0, *(float((self.counts * column).sum()) for column in columns)]
        self._factors = (log_prior, *factors)
        self.costly = self._rest != 0 and self.data.size > 100
        # The size of the rounding error can be judged from a few typical observations.
        few = self._quantiles(16), np.full(16, self.counts.sum() / 16)
        self._few = few if self.costly else (self.data, self.counts)

    def _quantiles(self, count: int) -> Array:
        ranks = np.cumsum(self.counts)
        return self.data[np.searchsorted(ranks, np.linspace(0, ranks[-1], count))]

    def __call__(self, points: Array) -> Array:
        """Evaluate at an array of values of theta."""
        return self._total(self._factors, self._weights, self._rest, points, self.data, self.counts)

    def noise(self, points: Array) -> Array:
        """Estimate the rounding error of the value at each point."""
        *factors, rest = _magnitudes((*self._factors, self._rest))
        return EPS * self._total(
            tuple(factors), list(map(abs, self._weights)), rest, points, *self._few
        )

    def _total(
        self,
        factors: tuple[sp.Expr, ...],
        weights: list[float],
        rest: sp.Expr,
        points: Array,
        data: Array,
        counts: Array,
    ) -> Array:
        flat = points.ravel()
        total = np.zeros(flat.size)
        with np.errstate(all="ignore"):
            values = numeric(factors, theta, _mean)(flat, self._mean)
            for weight, value in zip(weights, values, strict=True):
                if weight:  # no successes: 0 * log(0) counts as 0
                    total += weight * value
            if self._rest != 0:
                table, rows = numeric(rest, theta, x), max(1, BLOCK // data.size)
                for i in range(0, flat.size, rows):
                    for j in range(0, data.size, BLOCK):
                        block = table(flat[i : i + rows, None], data[j : j + BLOCK])
                        total[i : i + rows] += block @ counts[j : j + BLOCK]
        return total.reshape(points.shape)

    def continuous(self) -> bool:
        """Say whether the formulas have no switch at which the density could drop to zero."""
        return not any(
            formula.has(sp.Piecewise, sp.Heaviside, sp.Max, sp.Min) and switches(formula)
            for formula in (self.log_prior, self.log_density)
        )

    def landmarks(self) -> tuple[Array, Array]:
        """Return values of theta that may hide a peak, and values where a panel must end."""
        peaks, corners = special_points(self.log_density)
        most = max(32, 100_000 // self.data.size)  # keeps the search linear in the data
        some = self._quantiles(most) if self.data.size > most else self.data
        of_prior = np.array(sum(special_points(self.log_prior), ()), dtype=float)
        hints = [of_prior, *(evaluate(root, x, some) for root in peaks + corners)]
        breaks = [of_prior, *(evaluate(root, x, self.data) for root in corners)]
        return np.unique(np.concatenate(hints)), np.unique(np.concatenate(breaks))
