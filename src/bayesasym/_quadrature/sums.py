"""Sum a formula over the data at many values of theta, in a time that is linear in the rows."""

from functools import reduce

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from bayesasym._symbolic.enclosures import enclose
from bayesasym._symbolic.expressions import BLOCK, columns, numeric, theta
from bayesasym._symbolic.intervals import Interval
from bayesasym._symbolic.switches import switches
from bayesasym._validation import EPS, Array

DEGREE = 20  # a function that is smooth over thrice the range then has an error of 5.8^-20
_NODES = chebyshev.chebpts1(DEGREE + 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, DEGREE))


def sum_over_rows(formula: sp.Expr, points: Array, data: Array, counts: Array) -> Array:
    """Return the sum of counts times formula(theta, data) at each point.

    With a corner for each row, a quadrature needs points between each pair of corners. But the
    rows whose corners lie well outside the points' range sum to a smooth function there, which is
    interpolated. The others are left to each half of the points in turn.
    """
    corners = [switch for switch in switches(formula) if len(switch.free_symbols) > 1]
    if not corners or points.size < 3 * DEGREE or points.size * counts.size < 32 * BLOCK:
        return _directly(formula, points, data, counts)
    middle, half = (points.max() + points.min()) / 2, np.ptp(points) / 2
    box = dict(zip(columns(len(data)), map(Interval, data, data), strict=True))
    box[theta] = Interval(np.array([middle - 3 * half]), np.array([middle + 3 * half]))
    far = reduce(np.minimum, (enclose(c, box).value.absolute().lower for c in corners)) > np.zeros(
        1
    )
    total = np.zeros(points.size)
    if far.mean() > 0.25:  # fewer would not repay the nodes
        values = _directly(formula, middle + half * _NODES, data[:, far], counts[far])
        series = _TO_COEFFICIENTS @ (values - values[0])
        if np.abs(series[-2:]).max() <= 4 * EPS * np.abs(values).min():  # which is rounding
            total = values[0] + chebyshev.chebval((points - middle) / half, series)
            data, counts = data[:, ~far], counts[~far]
    for some in np.array_split(np.argsort(points), 2):
        total[some] += sum_over_rows(formula, points[some], data, counts)
    return total


def _directly(formula: sp.Expr, points: Array, data: Array, counts: Array) -> Array:
    function, total = numeric(formula, theta, *columns(len(data))), np.zeros(points.size)
    rows = BLOCK // (counts.size + 1) + 1
    for i in range(0, points.size, rows):
        for j in range(0, counts.size, BLOCK):
            table = function(points[i : i + rows, None], *data[:, j : j + BLOCK])
            total[i : i + rows] += row_sums(table, counts[j : j + BLOCK])
    return total


def row_sums(table: Array | float, counts: Array) -> Array:
    """Sum over the data a table that may be constant along either axis."""
    table = np.asarray(table, float)
    if table.shape[-1:] == counts.shape:
        return table @ counts
    return table.ravel() * counts.sum()
