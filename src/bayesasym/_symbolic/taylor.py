"""How a formula behaves near a point: its Taylor series, or its order at an end."""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from math import inf
from typing import Any, NamedTuple, TypeAlias

import mpmath as mp
import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from sympy.core.relational import Relational

from bayesasym._symbolic.expressions import BLOCK, STEPS, numeric, partial_derivative, theta
from bayesasym._symbolic.special import ROUNDING, as_meant, log_sum, multiprecise
from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError

# --------------------------------------------------------------------------------------------------
# Taylor coefficients of a formula in theta, by arithmetic on truncated series.
#
# Differentiating a formula a dozen times can make it grow exponentially. Here the work grows only
# as a power of the order. A series is an array with one row for each power.

JITTER = 8 * EPS  # large enough to survive rounding, and so to overstate it about tenfold


@np.errstate(all="ignore")
def taylor(
    formula: sp.Expr, data: Mapping[sp.Symbol, ArrayLike], centre: float, unit: float, order: int
) -> Array:
    """Return the coefficients in t of formula(centre + unit * t), stacked on their errors.

    Each has a column for each observation in `data`, and 0 for the constant term. The error is
    the change when every step is jittered at random. Bounds, as in `bracket`, would grow
    geometrically with the order. Both are NaN if a derivative has no formula, or overflows.
    """
    table = np.array([np.atleast_1d(column) for column in data.values()])
    found = np.zeros((2, order + 1, table.shape[1]))
    for i in range(0, table.shape[1], BLOCK):
        block = dict(zip(data, table[:, i : i + BLOCK], strict=True))
        plain = _Expander(centre, unit, block, 0)(formula, order + 1)[1:]
        jittered = _Expander(centre, unit, block, JITTER)(formula, order + 1)[1:]
        found[:, 1:, i : i + BLOCK] = plain, np.abs(jittered - plain)
    return found


def exponential(series: Array) -> Array:
    """Return the series of exp(u), from E' = u' E."""
    result = np.zeros_like(series)
    result[0] = np.exp(series[0])
    for k in range(1, len(series)):
        result[k] = sum(j * series[j] * result[k - j] for j in range(1, k + 1)) / k
    return result


def _product(first: Array, second: Array) -> Array:
    return np.array([(first[: k + 1] * second[k::-1]).sum(axis=0) for k in range(len(first))])


def _logarithm(series: Array) -> Array:
    """Return the series of log|u|, from u L' = u'."""
    result, ratio = np.zeros_like(series), series / series[0]
    result[0] = np.log(np.abs(series[0]))
    for k in range(1, len(series)):
        result[k] = ratio[k] - sum(j * result[j] * ratio[k - j] for j in range(1, k)) / k
    return result


class _Expander:
    """Walk a formula from its leaves, with one column for each observation."""

    def __init__(
        self, centre: float, unit: float, data: dict[sp.Symbol, Array], jitter: float
    ) -> None:
        self.centre, self.unit, self.data, self.jitter = centre, unit, data, jitter
        self.size, self.random = len(next(iter(data.values()))), np.random.default_rng(0)
        self.known: dict[tuple[sp.Expr, int], Array] = {}

    def __call__(self, formula: sp.Expr, terms: int) -> Array:
        if (formula, terms) not in self.known:
            series = self._expand(formula, terms)
            if self.jitter and formula.args:
                series = series * (1 + self.jitter * self.random.standard_normal((terms, 1)))
            self.known[formula, terms] = series
        return self.known[formula, terms]

    def _value(self, formula: sp.Basic) -> Array:
        return numeric(formula, theta, *self.data)(np.float64(self.centre), *self.data.values())

    def _expand(self, formula: sp.Expr, terms: int) -> Array:
        series = np.zeros((terms, self.size))
        if formula == theta:
            series[0], series[1:2] = self.centre, self.unit
            return series
        if terms == 1 or not formula.has(theta) or isinstance(formula, STEPS):
            series[0] = self._value(formula)
            return series
        if isinstance(formula, sp.Piecewise):
            for piece, condition in reversed(formula.args):
                series = np.where(self._value(condition), self(piece, terms), series)
            return series
        parts = [self(argument, terms) for argument in formula.args]
        if formula.is_Add or formula.is_Mul:
            return reduce(np.add if formula.is_Add else _product, parts)
        if formula.is_Pow:
            base, power = parts
            if formula.exp.is_Integer and 0 < formula.exp <= 64:  # the base may be zero
                return reduce(_product, [base] * int(formula.exp))
            return exponential(_product(power, _logarithm(base))) * np.sign(base[0]) ** power[0]
        if isinstance(formula, sp.Max | sp.Min):
            choose = np.argmax if isinstance(formula, sp.Max) else np.argmin
            return np.choose(choose([part[0] for part in parts], axis=0), parts)
        if isinstance(formula, sp.Abs):
            return parts[0] * np.sign(parts[0][0])
        if isinstance(formula, sp.exp | sp.log):
            return (exponential if isinstance(formula, sp.exp) else _logarithm)(parts[0])
        if isinstance(formula, log_sum):
            series[0] = np.maximum(parts[0][0], parts[1][0])
            return series + _logarithm(np.add(*(exponential(part - series) for part in parts)))
        return self._integrate_derivative(formula, parts)

    def _integrate_derivative(self, formula: sp.Expr, parts: list[Array]) -> Array:
        """Expand any other function by the chain rule, from its derivative's shorter series."""
        series = np.zeros_like(parts[0])
        series[0] = self._value(formula)
        powers = np.arange(1, len(series))[:, None]
        for i, part in enumerate(parts):
            if formula.args[i].has(theta):
                outer = self(partial_derivative(formula, i), len(powers))
                series[1:] += _product(outer, powers * part[1:]) / powers
        return series


# --------------------------------------------------------------------------------------------------
# The power of the distance with which a formula vanishes or grows at an end of an interval.
#
# The formula is evaluated with mpmath at distances like 2^(-10^12), where every term but the
# leading one has died away. That takes a bounded time, which a symbolic limit does not. A part that
# vanishes by cancellation, such as 1 + cos(theta) at pi, is first replaced by its own power law.
# That law is measured from the part's own zero, since the end is known only as a float.

Number: TypeAlias = Any  # mpmath's numbers have no annotations

HALVINGS = 10**12  # a logarithmic factor then moves the measured power by 1e-12
DISTANCES = [mp.ldexp(1, -k * HALVINGS) for k in (1, 2, 3)]
DIGITS = 40  # the logarithms of the distances take up 13 of these
CANCELLING_DIGITS = 400  # enough for a zero of order 9, at a distance of 1e-40


class _Values(NamedTuple):
    at_distances: list[Number]
    zero: Number | None  # where a part of the formula vanishes, if one does


def order_at(formula: sp.Expr, end: float, inwards: int) -> tuple[float, bool]:
    """Return the limit of log formula over log distance, and whether the power is all there is."""
    with mp.workdps(DIGITS):
        values = _beside(formula, mp.mpf(end), inwards).at_distances
        logs = [mp.log(abs(value), 2) for value in values]
        if mp.isinf(logs[-1]):
            return -float(logs[-1]), True
        before, order = ((logs[k] - logs[k + 1]) / HALVINGS for k in (0, 1))
        if mp.isnan(order):
            raise ApproximationError(f"The prior has no order of contact at theta = {end:g}.")
        change = order - before
    # Over these distances a logarithm moves the power by 1e-12, and flat contact by vastly more.
    if abs(change) > 1e-5:
        return (inf if change > 0 else -inf), True
    pure = abs(change) * HALVINGS < 1e-9  # any power of a logarithm would make this of order 1
    return round(float(order), 10 if pure else 5) + 0.0, bool(pure)


def _beside(formula: sp.Basic, end: Number, inwards: int) -> _Values:
    """Evaluate a formula at each of the DISTANCES from the end."""
    if formula == theta:
        return _Values([end + inwards * distance for distance in DISTANCES], None)
    if not formula.has(theta):
        return _Values([_value(formula, end)] * len(DISTANCES), None)
    if isinstance(formula, sp.Piecewise):
        return _beside(_branch(formula, lambda u: _beside(u, end, inwards)[0][0]), end, inwards)
    parts = [_beside(argument, end, inwards) for argument in formula.args]
    arguments = list(zip(*(part.at_distances for part in parts), strict=True))
    values = [_apply(formula, each) for each in arguments]
    zero = next((part.zero for part in parts if part.zero is not None), None)
    if not _cancels(formula, arguments[0], values[0]):
        return _Values(values, zero)
    with mp.workdps(CANCELLING_DIGITS):
        if zero is None:
            zero = _zero_near(formula, end, inwards)
        return _Values(_power_law(formula, zero, inwards), zero)


def _cancels(formula: sp.Basic, arguments: tuple[Number, ...], value: Number) -> bool:
    """Say whether a sum, or a function at an ordinary point, may have a zero or pole at the end."""
    if formula.is_Add:
        return bool(abs(value) <= ROUNDING * mp.fsum(arguments, absolute=True) < mp.inf)
    # An argument beyond this range is itself tending to 0 or to infinity, and nothing cancels.
    ordinary = formula.is_Function and formula.func != sp.exp and 1e-100 < abs(arguments[-1]) < 1e9
    # At a rounded zero or pole the value is near 1e-16 or 1e16.
    return bool(ordinary and not 1e-12 < abs(value) < 1e12)


def _zero_near(formula: sp.Basic, end: Number, inwards: int) -> Number:
    """Return the zero or pole for which the end is a float, or else the end itself."""
    if not end:
        return end

    def ratio(point: Number) -> Number:
        # The function over its slope has a simple zero at a zero or pole of any order.
        # The step is far below the tolerance, and leaves most of the CANCELLING_DIGITS.
        value, step = _value(formula, point), end * mp.mpf(1e-120)
        return value * step / (_value(formula, point + step) - value)

    # Start just outside the rounding, and finish as near as `_power_law` will look, or nearer.
    points = [end + inwards * abs(end) * ROUNDING * k for k in (8, 4)]
    try:
        zero = mp.findroot(ratio, points, tol=1e-35 * abs(end), maxsteps=8, verify=False)
    except ZeroDivisionError:
        return end
    return mp.re(zero) if abs(zero - end) < 4 * ROUNDING * abs(end) else end


def _power_law(formula: sp.Basic, zero: Number, inwards: int) -> list[Number]:
    """Measure the formula's power near its zero, and continue it to the DISTANCES."""
    # At about 1e-36 the next term of a series is far below the 1e-10 to which powers must agree.
    steps = [mp.ldexp(abs(zero) or 1, -k) for k in (120, 128, 136)]
    values = [_value(formula, zero + inwards * step) for step in steps]
    if not any(values):
        return values
    with mp.workdps(DIGITS):
        logs = [mp.log(abs(value), 2) for value in values]
        before, power = (logs[0] - logs[1]) / 8, (logs[1] - logs[2]) / 8
        if not abs(power - before) < 1e-10 or (formula.is_Add and abs(power) < 1e-10):
            raise ApproximationError(
                f"The order of contact at theta = {float(zero):g} cannot be found, because "
                f"{formula} cancels there and leaves no clear power. Write it as a product."
            )
        # At such distances the least error in a whole power would spoil the next cancellation.
        power = mp.nint(power) if abs(power - mp.nint(power)) < 1e-10 else power
        return [values[-1] * (distance / steps[-1]) ** power for distance in DISTANCES]


def _value(formula: sp.Basic, point: Number) -> Number:
    """Evaluate a formula at a point, in the working precision."""
    if formula == theta:
        return point
    if not formula.has(theta):
        number = as_meant(formula) if formula.is_Float else formula
        return mp.mpf(number.p) / number.q if number.is_Rational else number._to_mpmath(mp.mp.prec)
    if isinstance(formula, sp.Piecewise):
        return _value(_branch(formula, lambda u: _value(u, point)), point)
    return _apply(formula, tuple(_value(argument, point) for argument in formula.args))


def _branch(formula: sp.Piecewise, value: Callable[[sp.Expr], Number]) -> sp.Expr:
    """Return the piece that applies, given a way to evaluate the sides of its condition."""
    for piece, condition in formula.args:
        signs = {r: int(mp.sign(value(r.lhs - r.rhs))) for r in condition.atoms(Relational)}
        if condition.xreplace({r: r.func(sign, 0) for r, sign in signs.items()}):
            return piece
    return sp.S.Zero


def _apply(formula: sp.Basic, arguments: tuple[Number, ...]) -> Number:
    """Apply a formula's outermost operation to the values of its arguments."""
    if formula.is_Add:
        return sum(arguments)
    if formula.is_Mul:
        return mp.fprod(arguments)
    if formula.is_Pow:
        base, power = arguments
        return base ** _capped(power) if base or power > 0 else mp.inf
    if not isinstance(formula, sp.log | sp.Abs | sp.Min | sp.Max):
        arguments = tuple(map(_capped, arguments))
    try:
        return _function(formula.func, len(arguments))(*arguments)
    except (ValueError, ZeroDivisionError):  # mpmath raises at a pole
        return mp.nan


def _capped(value: Number) -> Number:
    """Count a huge number as infinite, since mpmath would never finish its exponential."""
    return value * mp.inf if abs(value) > 1e300 else value


@lru_cache(maxsize=64)
def _function(function: type[sp.Function], arity: int) -> Callable[..., Number]:
    symbols = sp.symbols(f"a:{arity}")
    return multiprecise(function(*symbols), *symbols)
