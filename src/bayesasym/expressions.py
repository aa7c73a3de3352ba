"""The symbols ``theta`` and ``x``, and the road from a SymPy formula to a NumPy function."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from bayesasym.errors import NoExpansionError
from bayesasym.inputs import Array

theta = sp.Symbol("theta", real=True)
x = sp.Symbol("x", real=True)
n = sp.Symbol("n", positive=True)


def adopt(expression: Any, name: str, *symbols: sp.Symbol) -> sp.Expr:
    """Check a reader's formula, and swap their symbols for ours of the same name."""
    if isinstance(expression, int | float | np.number):
        expression = sp.sympify(expression)
    if not isinstance(expression, sp.Expr):
        raise ValueError(
            f"{name} must be a SymPy expression in {' and '.join(map(str, symbols))}, "
            f"not a {type(expression).__name__}."
        )
    return _rename(expression, name, symbols)


@lru_cache(maxsize=256)
def _rename(expression: sp.Expr, name: str, symbols: tuple[sp.Symbol, ...]) -> sp.Expr:
    allowed = {symbol.name: symbol for symbol in symbols}
    unknown = {str(s) for s in expression.free_symbols | expression.atoms(AppliedUndef)}
    if unknown := unknown - set(allowed):
        raise ValueError(
            f"{name} may contain only {' and '.join(allowed)}, but has {min(unknown)}. "
            "Give it a value with .subs()."
        )
    return expression.xreplace({s: allowed[s.name] for s in expression.free_symbols})


def exact_number(value: float) -> sp.Expr:
    """Return the fraction that a float prints as: 0.1 becomes 1/10."""
    return sp.Rational(repr(float(value))) if np.isfinite(float(value)) else sp.sympify(value)


@lru_cache(maxsize=1024)
def numeric(expression: Any, *symbols: sp.Symbol) -> Callable[..., Any]:
    """Compile a formula, or a tuple of them, for NumPy arrays."""
    several = isinstance(expression, tuple)
    formulas = sp.Tuple(*expression) if several else sp.Tuple(expression)
    # lambdify prints 15 digits of a float, and NumPy takes no integer past 64 bits.
    awkward = [a for a in formulas.atoms(sp.Number) if a.is_Float or (a.is_Integer and a**2 > 1e36)]
    formulas = formulas.xreplace({a: sp.Float(a, 17) for a in awkward})
    body = list(formulas) if several else formulas[0]
    return sp.lambdify(symbols, body, ["scipy", "numpy"], cse=True, docstring_limit=0)


def evaluate(expression: sp.Expr, symbol: sp.Symbol, values: Any) -> Array:
    """Evaluate a formula in one symbol, with the shape of `values` even if it is constant."""
    values = np.asarray(values, float)
    with np.errstate(all="ignore"):
        return numeric(expression, symbol)(values) + np.zeros(values.shape)


@lru_cache(maxsize=256)
def derivative(formula: sp.Expr, order: int) -> sp.Expr:
    """Differentiate in theta, away from any corners."""
    # SymPy would differentiate these as functions of a complex number, or into deltas.
    formula = formula.replace(sp.Abs, lambda u: sp.Piecewise((-u, u < 0), (u, True)))
    formula = formula.replace(sp.sign, lambda u: sp.Piecewise((-1, u < 0), (1, True)))
    found = formula.diff(theta, order).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    if unknown := found.atoms(sp.Derivative):
        raise NoExpansionError(
            f"This needs a derivative that SymPy does not know, of {unknown.pop().expr}. "
            "The exact posterior's other methods do not."
        )
    return found


def magnitude(expression: sp.Expr) -> sp.Expr:
    """Return the size of a formula with no cancellation; its rounding error is eps times this."""
    if expression.is_Add or expression.is_Mul:
        return expression.func(*map(magnitude, expression.args))
    return sp.Abs(expression, evaluate=False) + int(isinstance(expression, sp.log))


@lru_cache(maxsize=256)
def switches(expression: sp.Expr) -> set[sp.Expr]:
    """Return the functions of theta at whose zeros a formula jumps or has a corner."""
    found = {f.args[0] for f in expression.atoms(sp.Abs, sp.sign, sp.Heaviside)}
    found |= {r.lhs - r.rhs for r in expression.atoms(Relational)}
    for extreme in expression.atoms(sp.Max, sp.Min):
        found |= {a - b for i, a in enumerate(extreme.args) for b in extreme.args[:i]}
    return {f for f in found if f.has(theta)}


def linear_roots(candidates: set[sp.Expr]) -> tuple[sp.Expr, ...]:
    """Solve for theta each candidate that is linear in it: ``x - theta`` gives ``x``."""
    roots = set()
    for candidate in candidates:
        if candidate.has(theta) and candidate.is_polynomial(theta):
            slope = candidate.diff(theta)
            if slope != 0 and not slope.has(theta):
                roots.add(-candidate.subs(theta, 0) / slope)
    return tuple(sorted(roots, key=sp.default_sort_key))


@lru_cache(maxsize=256)
def special_points(expression: sp.Expr) -> tuple[tuple[sp.Expr, ...], tuple[sp.Expr, ...]]:
    """Return where a formula may have a narrow peak, and where it may have a corner."""
    return linear_roots(expression.atoms(sp.Add)), linear_roots(switches(expression))
