"""Evaluate a formula with mpmath, for the few points at which its terms cancel in floats."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import mpmath
import sympy as sp

from bayesasym._symbolic.special import written_out

# exp(exp(1e13)) would fill the memory, so past this many bits an argument counts as infinite.
MOST_BITS = 10_000


@lru_cache(maxsize=256)
def multiprecise(formula: Any, *symbols: sp.Symbol) -> Callable[..., Any]:
    """Compile a formula, or a tuple of them, for mpmath's numbers at its working precision."""
    names = {"exp": _guarded(mpmath.exp), "expm1": _guarded(mpmath.expm1), "log1p": mpmath.log1p}
    names |= {name: _periodic(getattr(mpmath, name)) for name in ("sin", "cos", "tan")}
    # lambdify would use mpmath's function of this name that is not regularised.
    names["betainc_regularized"] = partial(mpmath.betainc, regularized=True)
    several = isinstance(formula, tuple)
    body = list(map(written_out, formula)) if several else written_out(formula)
    return sp.lambdify(symbols, body, [names, "mpmath"], docstring_limit=0)


def _periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: mpmath.nan if mpmath.mag(z) > MOST_BITS else function(z)


def _guarded(exponential: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: exponential(z * mpmath.inf if mpmath.mag(z) > MOST_BITS else z)
