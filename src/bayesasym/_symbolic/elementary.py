"""Bounds on each elementary function of an enclosed argument.

Between its turning points a function lies between its values at the two ends. The same goes for
its derivatives, and the chain rule does the rest.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import sympy as sp
from scipy import special
from sympy.codegen.cfunctions import expm1, log1p

from bayesasym._symbolic.intervals import ONE, ZERO, Bound, Enclosure, Interval, constant, hull
from bayesasym._symbolic.special import log_abs_difference, log_normal_cdf, log_sum, normal_hazard

Triple = tuple[Bound, Bound, Bound]  # a function and its first two derivatives
Derivatives = Callable[[Bound], Triple]
# A lower bound that overflows is kept finite, so that 0 times it is 0. A slope is also squared.
MOST, LARGE = 1e300, 1e150


def _piecewise_monotone(
    derivatives: Derivatives, turns: Sequence[Bound], u: Enclosure
) -> Enclosure:
    """Enclose g(u), where g, g' and g'' are each monotone between the `turns`."""
    lower, upper = u.value.lower, u.value.upper
    points = [lower, upper, *(np.clip(turn, lower, upper) for turn in turns)]
    return u.chain(*map(hull, zip(*map(derivatives, points), strict=True)))


def smooth_function(derivatives: Callable[[Bound], tuple[Bound, ...]], u: Enclosure) -> Enclosure:
    """Estimate bounds on g(u), for a g with no narrow features, from nine values of u."""
    points = np.linspace(u.value.lower, u.value.upper, 9)
    return u.chain(*(Interval(np.min(g, axis=0), np.max(g, axis=0)) for g in derivatives(points)))


def trigamma(u: Enclosure) -> Enclosure:
    """Enclose the second derivative of log gamma, at a positive argument."""
    return _piecewise_monotone(
        lambda z: (special.zeta(2, z), -2 * special.zeta(3, z), 6 * special.zeta(4, z)), [], u
    )


def _non_negative(u: Interval) -> Interval:
    """Keep the part of an interval where a logarithm or a root is defined, or NaN if none is."""
    least = np.where(u.upper < 0, np.nan, 0.0)
    return Interval(np.maximum(u.lower, least), np.maximum(u.upper, least))


def _exp(u: Enclosure) -> Enclosure:
    least, greatest = np.exp(u.value.lower), np.exp(u.value.upper)
    factor = Interval(np.minimum(least, LARGE), greatest)
    curvature = factor * (u.slope.squared() + u.curvature)
    return Enclosure(Interval(np.minimum(least, MOST), greatest), factor * u.slope, curvature)


def _expm1(u: Enclosure) -> Enclosure:
    return _exp(u)._replace(value=Interval(np.expm1(u.value.lower), np.expm1(u.value.upper)))


def _log(u: Enclosure) -> Enclosure:
    size = _non_negative(u.value)
    reciprocal = Interval(1 / size.upper, 1 / size.lower)
    slope = u.slope * reciprocal
    value = Interval(np.log(size.lower), np.log(size.upper))
    return Enclosure(value, slope, u.curvature * reciprocal - slope.squared())


def _log1p(u: Enclosure) -> Enclosure:
    upper = np.log1p(u.value.upper)
    lower = np.minimum(np.log1p(np.maximum(u.value.lower, -1.0)), upper)
    return _log(u._replace(value=u.value + ONE))._replace(value=Interval(lower, upper))


def power(exponent: float, u: Enclosure) -> Enclosure:
    """Enclose u to a constant power."""
    if exponent == 2:
        return u.chain(u.value.squared(), u.value.scaled(2.0), constant(2.0).value)
    base = u.value if exponent.is_integer() else _non_negative(u.value)
    # These are the two sides of 0 if the base changes sign, and otherwise its ends again.
    ends = [np.asarray(base.lower), np.asarray(base.upper)]
    ends += [np.clip(side * np.finfo(float).smallest_subnormal, *ends) for side in (-1, 1)]
    value, first, second = (hull(end ** (exponent - k) for end in ends) for k in range(3))
    return u.chain(value, first.scaled(exponent), second.scaled(exponent * (exponent - 1)))


def general_power(base: Enclosure, exponent: Enclosure) -> Enclosure:
    """Enclose a power whose exponent varies."""
    return _exp(exponent.times(_log(base)))


def _abs(u: Enclosure) -> Enclosure:
    return u.chain(u.value.absolute(), _step(np.sign, u).value, ZERO)


def _step(function: Callable[[Bound], Bound], u: Enclosure) -> Enclosure:
    """Enclose a rising step function. Its derivatives are those between the steps."""
    return Enclosure(Interval(function(u.value.lower), function(u.value.upper)))


def _sine(phase: float, u: Enclosure) -> Enclosure:
    def shifted(phase: float) -> Interval:
        lower, upper = ((end + phase) / (2 * np.pi) for end in (u.value.lower, u.value.upper))
        ends = hull([np.sin(u.value.lower + phase), np.sin(u.value.upper + phase)])
        crest, trough = (~(np.floor(upper - turn) < lower - turn) for turn in (0.25, 0.75))
        return Interval(np.where(trough, -1, ends.lower), np.where(crest, 1, ends.upper))

    value = shifted(phase)
    return u.chain(value, shifted(phase + np.pi / 2), -value)


def _log_sum(a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose log(e^a + e^b), whose derivatives are the mean and variance of a two-point law."""
    gap = a.value - b.value
    share = Interval(special.expit(gap.lower), special.expit(gap.upper))
    other = Interval(special.expit(-gap.upper), special.expit(-gap.lower))
    lower = log_sum._imp_(np.asarray(a.value.lower), np.asarray(b.value.lower))
    value = Interval(lower, log_sum._imp_(np.asarray(a.value.upper), np.asarray(b.value.upper)))
    variance = share * other * (a.slope - b.slope).squared()
    mean_curvature = share * a.curvature + other * b.curvature
    return Enclosure(value, share * a.slope + other * b.slope, mean_curvature + variance)


def _log_abs_difference(a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose log|e^a - e^b|, as `_log_sum` does but with one of the two shares negative."""
    gap = a.value - b.value
    crosses = (gap.lower < 0) & (gap.upper > 0)
    share, other = (
        hull([-1 / np.expm1(side * gap.lower), -1 / np.expm1(side * gap.upper)])
        + Interval(np.where(crosses, -np.inf, 0), np.where(crosses, np.inf, 0))
        for side in (-1, 1)
    )
    corners = hull(
        log_abs_difference._imp_(np.asarray(first), np.asarray(second))
        for first, second in [(a.value.lower, b.value.upper), (a.value.upper, b.value.lower)]
    )
    value = Interval(np.where(crosses, -np.inf, corners.lower), corners.upper)
    variance = share * other * (a.slope - b.slope).squared()
    mean_curvature = share * a.curvature + other * b.curvature
    return Enclosure(value, share * a.slope + other * b.slope, mean_curvature + variance)


def _loggamma(z: Bound) -> Triple:
    return special.gammaln(z), special.psi(z), special.zeta(2, z)


def _log_normal_cdf(z: Bound) -> Triple:
    hazard = normal_hazard._imp_(-np.asarray(z))
    # Below -1e4 the sum cancels, and the curvature is within 1e-8 of its limit.
    return special.log_ndtr(z), hazard, np.where(z < -1e4, -1, -hazard * (z + hazard))


def _erf(z: Bound) -> Triple:
    slope = 2 / np.sqrt(np.pi) * np.exp(-z * z)
    return special.erf(z), slope, -2 * z * slope


def _tanh(z: Bound) -> Triple:
    slope = np.cosh(z) ** -2
    return np.tanh(z), slope, -2 * np.tanh(z) * slope


def _atan(z: Bound) -> Triple:
    slope = 1 / (1 + z * z)
    return np.arctan(z), slope, -2 * z * slope**2


def _sinh(z: Bound) -> Triple:
    return np.sinh(z), np.cosh(z), np.sinh(z)


def _cosh(z: Bound) -> Triple:
    return np.cosh(z), np.sinh(z), np.cosh(z)


def _asinh(z: Bound) -> Triple:
    slope = 1 / np.hypot(1, z)
    return np.arcsinh(z), slope, -z * slope**3


def _symmetric(derivatives: Derivatives, turn: float) -> Callable[[Enclosure], Enclosure]:
    """Build the rule for a function whose slope turns at 0, and its curvature at +-`turn`."""
    return partial(_piecewise_monotone, derivatives, (-turn, 0.0, turn))


RULES: dict[type, Callable[..., Enclosure]] = {
    sp.exp: _exp,
    expm1: _expm1,
    sp.log: _log,
    log1p: _log1p,
    log_sum: _log_sum,
    log_abs_difference: _log_abs_difference,
    sp.loggamma: partial(_piecewise_monotone, _loggamma, [1.4616321449683623]),  # its minimum
    log_normal_cdf: partial(_piecewise_monotone, _log_normal_cdf, []),
    sp.erf: _symmetric(_erf, 0.5**0.5),
    sp.tanh: _symmetric(_tanh, np.arctanh(3**-0.5)),
    sp.atan: _symmetric(_atan, 3**-0.5),
    sp.asinh: _symmetric(_asinh, 0.5**0.5),
    sp.sinh: partial(_piecewise_monotone, _sinh, [0.0]),
    sp.cosh: partial(_piecewise_monotone, _cosh, [0.0]),
    sp.sin: partial(_sine, 0.0),
    sp.cos: partial(_sine, np.pi / 2),
    sp.Abs: _abs,
    sp.sign: partial(_step, np.sign),
    sp.floor: partial(_step, np.floor),
    sp.ceiling: partial(_step, np.ceil),
    sp.Heaviside: lambda u, tie: _step(lambda z: np.heaviside(z, tie.value.lower), u),
}
