"""A log prior plus a log likelihood: its values, their rounding error, and bounds between them."""

from functools import cached_property, lru_cache, reduce
from itertools import product
from math import inf, prod

import numpy as np
import sympy as sp

from bayesasym._quadrature.rows import Bins, Neighbours
from bayesasym._quadrature.sums import row_sums, sum_over_rows
from bayesasym._symbolic.differences import as_products
from bayesasym._symbolic.enclosures import enclose
from bayesasym._symbolic.expressions import BLOCK, columns, derivative, numeric, theta, x
from bayesasym._symbolic.intervals import Enclosure, Interval
from bayesasym._symbolic.logarithms import Box
from bayesasym._symbolic.rounding import bracket, rounding_error
from bayesasym._symbolic.signs import interior_points
from bayesasym._symbolic.terms import free_of_theta_at_zero, mean, split, vertex
from bayesasym._validation import Array, Bounds

FEW = 16  # typical observations, which are enough to judge the size of the rounding error
SHORT = 1024  # entries, up to which a longer table costs no more
LONG = 2**19  # entries, which take a tenth of a second to bound
FINER = 8  # times as many bins if there are covariates, since each must be narrow in every column


@lru_cache(maxsize=256)
def _weighted_sum(
    log_prior: sp.Expr, factors: tuple[sp.Expr, ...], used: tuple[bool, ...]
) -> tuple[sp.Expr, tuple[sp.Symbol, ...]]:
    """Return the terms that are free of x, with a symbol for the total of each statistic."""
    totals = sp.symbols(f"total:{len(factors)}", real=True)
    terms = [t * factor for t, factor, use in zip(totals, factors, used, strict=True) if use]
    return sp.Add(log_prior, *terms), (mean, vertex, *totals)


class LogDensity:
    """The function ``log_prior(theta) + sum(counts * log_likelihood(theta, data))``.

    `data` has a row for x and one for each covariate, in the order that `tally` gives. Terms free
    of theta are `dropped`. Terms that factor into a statistic times a function of theta are summed
    over the data once, and join the prior in `summed`, which costs the same for any sample size.
    The others are `rest`.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        log_prior: sp.Expr,
        support: Bounds,
        log_likelihood: sp.Expr = sp.S.Zero,
        data: Array | None = None,
        counts: Array | None = None,
    ) -> None:
        if data is None or counts is None or not counts.size:
            log_likelihood, data, counts = sp.S.Zero, np.zeros((1, 1)), np.ones(1)
        self.support, self.row = support, columns(len(data))
        reach = _reach(data)
        with_zeros = {
            s: column for s, column in zip(self.row, data, strict=True) if not column.all()
        }
        self.box = Box(support, reach[0], reach[1:])
        self._parts = parts = split(log_likelihood, self.box, tuple(with_zeros))
        self.statistics, self.rest = parts.statistics, parts.rest
        # With no exposure or no dose an observation may be a constant, whose slope is 0 * inf.
        self._sample, self._constant = (data, counts), np.zeros(counts.size, bool)
        for symbol, column in with_zeros.items():
            if symbol is not x and free_of_theta_at_zero(log_likelihood, symbol, support[0] >= 0):
                self._constant |= column == 0
        if self._constant.any():
            data, counts = data.compress(~self._constant, axis=1), counts[~self._constant]
        self.data, self.counts = data, counts
        self.mean = float(counts @ data[0] / (counts.sum() or 1))
        self._centres = (self.mean, self._vertex())
        table = numeric(parts.statistics, *self.row, mean, vertex)(*data, *self._centres)
        totals = [float((counts * column).sum()) for column in table]
        # With no successes, 0 * log(0) counts as 0.
        used = tuple(map(bool, totals))
        self.summed, symbols = _weighted_sum(log_prior, parts.factors, used)
        self.constants = dict(zip(symbols, (*self._centres, *totals), strict=True))
        self.terms = 0 if self.rest is sp.S.Zero else counts.size  # what one value costs
        self.size = float(self._sample[1].sum())
        self._bins: dict[int, Bins] = {}
        self._log_prior, each = log_prior, parts.each if self.terms else sp.S.Zero
        self._products, derived = as_products(each, support[0] >= 0)
        self._columns, self._table = (*self.row, *derived), data
        if derived:
            more = numeric(tuple(derived.values()), *self.row)(*data)
            self._table = np.array(np.broadcast_arrays(*data, *more))

    def _vertex(self) -> float:
        """Return the least squares estimate from the terms that are quadratic in theta, or 0."""
        if not self._parts.parabola:
            return 0.0
        table = numeric(self._parts.parabola, *self.row)(*self.data)
        slope, curvature = ((self.counts * column).sum() for column in table)
        return float(np.clip(-slope / curvature, *self.support)) if curvature < 0 else 0.0

    @np.errstate(all="ignore")
    def free_of_theta(self) -> Array:
        """Return what is dropped from each observation's log density, for being free of theta."""
        data = self._sample[0]
        found = self._each(self._parts.constant, data, 0.0)
        if self._constant.any():
            anywhere = interior_points(self.support)[0]
            found[self._constant] = self._each(self._parts.whole, data[:, self._constant], anywhere)
        return found

    def _each(self, formula: sp.Expr, data: Array, point: float) -> Array:
        """Evaluate for each observation, with 0 * log(0) as 0."""
        total = np.zeros(data.shape[1])
        for term in sp.Add.make_args(formula):
            function = numeric(sp.Mul.make_args(term), theta, *self.row, mean, vertex)
            factors = function(np.float64(point), *data, *self._centres)
            zero = reduce(np.logical_or, (factor == 0 for factor in factors))
            total += np.where(zero, 0, prod(factors))
        return total

    def dropped(self) -> float:
        """Return the sum over the data of the terms that are `free_of_theta`."""
        return float(self._sample[1] @ self.free_of_theta())

    def __call__(self, points: Array) -> Array:
        """Evaluate at an array of values of theta."""
        return self._total(self.summed, self.rest, points)

    def derivative(self, points: Array, order: int = 1) -> Array:
        """Evaluate a derivative, away from any switch."""
        summed, rest = derivative(self.summed, order), derivative(self.rest, order)
        return self._total(summed, rest, points)

    def brackets(self, points: Array, data: Array) -> tuple[Array, Array]:
        """Bound the rounding of `summed` at each point, and of `rest` at each point and datum."""
        columns = dict(zip(self.row, data, strict=False))
        summed = bracket(self.summed, self.constants | {theta: points})
        return summed, bracket(self.rest, columns | {theta: points[:, None]})

    @np.errstate(all="ignore")
    def rough(self, points: Array) -> Array:
        """Bracket the value at each point, with a few observations standing for the others."""
        few = self.bins(FEW, points.size)
        if not self.terms:
            return bracket(self.summed, self.constants | {theta: points})
        summed, rest = self.brackets(points, few.first)
        return summed + rest @ few.counts

    def noise(self, points: Array) -> Array:
        """Estimate the rounding error of the value at each point."""
        blocks = np.array_split(
            points.ravel(), points.size * (FEW if self.terms else 1) // BLOCK + 1
        )
        return rounding_error(np.hstack(list(map(self.rough, blocks)))).reshape(points.shape)

    @np.errstate(all="ignore")
    def _total(self, summed: sp.Expr, rest: sp.Expr, points: Array) -> Array:
        flat = points.ravel()
        total = numeric(summed, theta, *self.constants)(flat, *self.constants.values())
        total = total + (
            sum_over_rows(rest, flat, self.data, self.counts) if self.terms else np.zeros(flat.size)
        )
        return total.reshape(points.shape)

    def typical(self) -> Array:
        """Return a few typical observations."""
        return self.data[0, :: self.terms // 8 + 1] if self.terms else np.array([self.mean])

    def bins(self, count: int, points: int) -> Bins:
        """Group the data into about `count` bins, or as many as suit a table of so many points."""
        least, most = (2 ** (size // (points + 1)).bit_length() for size in (SHORT, LONG))
        count = max(min(count, most), least, FEW)
        if self.terms <= count:
            return Bins(self._table, self._table, self._table, self.counts)
        if count not in self._bins:
            self._bins[count] = self._neighbours.bins(count)
        return self._bins[count]

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._table, self.counts, len(self.data))

    def enclose(self, left: Array, right: Array, bins: int) -> Enclosure:
        """Bound the function and two derivatives on each interval. More bins give closer bounds."""
        box = {s: Interval(v, v) for s, v in self.constants.items()}
        box[theta] = Interval(left, right)
        found = enclose(self.summed, box)
        if not self.terms:
            return found
        groups = self.bins(bins * FINER if len(self.data) > 1 else bins, left.size)
        found = found.plus(self._enclose_sum(self.rest, box, left, right, groups))
        if len(self._columns) == len(self.row):
            return found
        products = self._enclose_sum(self._products, box, left, right, groups)
        upper = (enclose(self._log_prior, box).value + products.value).upper
        return found._replace(value=Interval(found.value.lower, np.fmin(found.value.upper, upper)))

    def _enclose_sum(
        self, term: sp.Expr, box: dict[sp.Symbol, Interval], left: Array, right: Array, bins: Bins
    ) -> Enclosure:
        least, greatest, _, counts = bins
        sums, rows = np.zeros((6, left.size)), max(1, BLOCK // counts.size)
        for i, j in product(range(0, left.size, rows), range(0, counts.size, BLOCK)):
            some, block = slice(i, i + rows), slice(j, j + BLOCK)
            ranges = map(Interval, least[:, block], greatest[:, block])
            known = box | dict(zip(self._columns, ranges, strict=True))
            points = Interval(left[some, None], right[some, None])
            found = enclose(term, known | {theta: points})
            for row, end in enumerate(e for bounds in found for e in (bounds.lower, bounds.upper)):
                sums[row, some] += row_sums(end, counts[block])
        return Enclosure(*map(Interval, sums[::2], sums[1::2]))


def _reach(data: Array) -> tuple[Bounds, ...]:
    """Return the side of 0 and of 1 that each column lies on, so that samples share a `split`."""
    ends = zip(data.min(axis=1).tolist(), data.max(axis=1).tolist(), strict=True)
    return tuple(
        (0 if least >= 0 else -inf, 0 if least < 0 and most <= 0 else 1 if most <= 1 else inf)
        for least, most in ends
    )
