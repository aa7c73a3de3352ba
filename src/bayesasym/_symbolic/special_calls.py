"""Numerical forms for the calls of special functions that `sympy.lambdify` gets wrong or lacks."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count

import mpmath
import numpy as np
import sympy as sp
from mpmath.libmp import NoConvergence
from scipy import special
from sympy.utilities.lambdify import implemented_function

from bayesasym._symbolic.multiprecision import multiprecise
from bayesasym._validation import Array

# The functions that lambdify hands to a real-valued NumPy or SciPy function of the same meaning.
_ELEMENTARY = """
    Abs Heaviside Mod Piecewise acos acosh asin asinh atan atan2 atanh beta ceiling cos cosh cot
    coth csc csch erf erfc erfcinv erfinv exp expm1 factorial floor frac gamma im log log1p loggamma
    polygamma re sec sech Si Ci sign sin sinc sinh tan tanh besselj bessely
""".split()  # noqa: SIM905
# SciPy has these too, but they leave the range of floats, or cover only some of their arguments.
_PARTIAL = """
    airyai airybi besseli besselk betainc betainc_regularized Ei lowergamma uppergamma zeta
""".split()  # noqa: SIM905
_IN_SCIPY = {
    "LambertW": lambda z, k=0: np.where((w := special.lambertw(z, k)).imag, np.nan, w.real),
    "erfi": special.erfi,
    "expint": lambda k, z: np.where((k >= 0) & (k % 1 == 0), special.expn(np.int64(k), z), np.nan),
}
MOST_ORDER = 1e4  # mpmath may take minutes where a function's order and argument are both larger
_names = (f"special_{i}" for i in count())


def special_call(formula: sp.Basic) -> sp.Function | None:
    """Return the call, if a formula is one, or is the logarithm, sign or size of one."""
    call = formula
    while isinstance(call, sp.log | sp.sign | sp.Abs) and not isinstance(call.args[0], sp.log):
        call = call.args[0].as_coeff_Mul()[1]
    ordinary = call.func.__name__ in _ELEMENTARY or hasattr(call, "_imp_")
    return call if isinstance(call, sp.Function) and not ordinary else None


def with_numerical_forms(formulas: sp.Basic) -> sp.Basic:
    """Replace each such call. Its logarithm and sign are replaced whole, so as not to underflow."""
    if (call := special_call(formulas)) is not None:
        return _numerical_form(formulas, call)
    arguments = tuple(map(with_numerical_forms, formulas.args))
    return formulas if arguments == formulas.args else formulas.func(*arguments)


def with_plain_arguments(call: sp.Basic) -> tuple[sp.Expr, dict[sp.Expr, sp.Symbol]]:
    """Put a symbol for each argument that is not a constant. Also return which stands for which."""
    arguments = [part for a in call.args for part in (a if isinstance(a, sp.Tuple) else [a])]
    symbols = {a: sp.Symbol(f"z{i}") for i, a in enumerate(arguments) if a.free_symbols}
    return call.xreplace(symbols), symbols


@lru_cache(maxsize=256)
def _numerical_form(formula: sp.Expr, call: sp.Function) -> sp.Expr:
    """Evaluate with SciPy where it can, and with mpmath elsewhere."""
    plain_call, symbols = with_plain_arguments(call)
    plain = formula.xreplace({call: plain_call})
    by_mpmath = np.vectorize(_one_value(plain, tuple(symbols.values())), otypes=[float])
    known = call.func.__name__ in (*_PARTIAL, *_IN_SCIPY)
    modules = [_IN_SCIPY, "scipy", "numpy"]
    by_scipy = sp.lambdify(list(symbols.values()), plain, modules) if known else lambda *_: np.nan
    # Mending an underflow for every observation would take too long, and seldom matters.
    one_symbol = len(call.free_symbols) < 2

    def evaluate(*arguments: Array) -> Array:
        columns = np.broadcast_arrays(*(np.asarray(a, float) for a in arguments))
        values = np.array(by_scipy(*columns) + np.zeros(np.shape(columns)[1:]))
        failed = ~np.isfinite(values) | (values == 0) if one_symbol else np.isnan(values)
        if failed.any():
            again = by_mpmath(*(column[failed] for column in columns))
            values[failed] = np.where(np.isnan(again), values[failed], again)
        return values

    return implemented_function(next(_names), evaluate)(*map(with_numerical_forms, symbols))


def _one_value(formula: sp.Expr, symbols: tuple[sp.Symbol, ...]) -> Callable[..., float]:
    """Return a formula as a function of floats, which is NaN wherever it is not real."""
    orders = [
        i for i, s in enumerate(symbols) if any(_is_order(s, f) for f in formula.atoms(sp.Function))
    ]

    def value(*numbers: float) -> float:
        if not np.isfinite(numbers).all() or any(abs(numbers[i]) > MOST_ORDER for i in orders):
            return np.nan
        try:
            found = mpmath.mpmathify(multiprecise(formula, *symbols)(*map(mpmath.mpf, numbers)))
        except NameError:  # mpmath knows it by another name, or SymPy must first rewrite it
            found = formula.subs(
                dict(zip(symbols, map(sp.nsimplify, numbers), strict=True))
            ).evalf()
            return float(found) if found.is_extended_real else np.nan
        except (ValueError, ArithmeticError, NoConvergence):
            return np.nan
        return np.nan if found.imag else float(found.real)

    return value


def _is_order(symbol: sp.Symbol, call: sp.Function) -> bool:
    orders = call.args if isinstance(call, sp.hyper | sp.meijerg | sp.zeta) else call.args[:-1]
    return any(argument.has(symbol) for argument in orders)
