"""Evaluate a formula with mpmath, for the few points at which its terms cancel in floats."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import mpmath
import sympy as sp

from bayesasym._symbolic.special import written_out

# exp(exp(1e13)) would fill the memory, so past this many bits an argument counts as infinite.
MOST_BITS = 10_000
ROUNDING = 4e-15  # a few roundings of a constant in a formula, or of an end of its range


@lru_cache(maxsize=256)
def multiprecise(formula: Any, *symbols: sp.Symbol) -> Callable[..., Any]:
    """Compile a formula, or a tuple of them, for mpmath's numbers at its working precision."""
    names = {"exp": _guarded(mpmath.exp), "expm1": _guarded(mpmath.expm1), "log1p": mpmath.log1p}
    names |= {name: _periodic(getattr(mpmath, name)) for name in ("sin", "cos", "tan")}
    # lambdify would use mpmath's function of this name that is not regularised.
    names["betainc_regularized"] = partial(mpmath.betainc, regularized=True)
    several = isinstance(formula, tuple)
    body = written_out(sp.Tuple(*formula) if several else formula)
    body = body.xreplace({number: as_meant(number) for number in body.atoms(sp.Float)})
    return sp.lambdify(
        symbols, list(body) if several else body, [names, "mpmath"], docstring_limit=0
    )


def as_meant(number: sp.Float) -> sp.Expr:
    """Return the number for which a float stands, since its rounding would split a 0/0.

    That is a simple fraction or, as SymPy writes exp(theta + 1.5) as 4.48 exp(theta), e to one.
    """
    # With a larger denominator, some fraction fits any float by chance.
    fraction = sp.Rational(number).limit_denominator(10**7)
    power = sp.Rational(sp.log(abs(number) or 1.0)).limit_denominator(10**4)
    for simple in fraction, sp.sign(number) * sp.exp(power):
        if abs(simple.evalf(20) - number) <= ROUNDING * abs(number):
            return simple
    return sp.Rational(number)


def _periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: mpmath.nan if mpmath.mag(z) > MOST_BITS else function(z)


def _guarded(exponential: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: exponential(z * mpmath.inf if mpmath.mag(z) > MOST_BITS else z)
