"""The sample space as rays, x = origin ± exp(y), from each point where the density is special.

The origins are the ends of the sample space and such points as x = theta in a location family.
The substitution is made in the formula, so a pole keeps its digits wherever it lies, and a change
in the data's location or scale only shifts y.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from bayesasym._symbolic.expressions import derivative, evaluate, exact_number, theta, x
from bayesasym._symbolic.logarithms import log_of, with_safe_logs
from bayesasym._validation import Array

y = sp.Symbol("y", real=True)
MOST_LISTED = 1000  # beyond this many integers, an integral along a ray is quicker than their sum


@dataclass(frozen=True)
class Ray:
    """The points x = origin + direction * exp(y). The origin is a formula in theta."""

    origin: sp.Expr
    direction: int


def pieces(space: sp.Set) -> tuple[sp.Set, ...]:
    """Return the parts of a union, or the set itself."""
    return space.args if isinstance(space, sp.Union) else (space,)


def listed(space: sp.Set) -> Array | None:
    """Return the members of a set if they are few enough to visit one by one."""
    few = isinstance(space, sp.FiniteSet) or (space.is_finite_set and len(space) <= MOST_LISTED)
    return np.array(list(space), float) if few else None


@lru_cache(maxsize=256)
def origins(log_density: sp.Expr, piece: sp.Set) -> tuple[sp.Expr, ...]:
    """Return the finite ends of a set, and the zero of each argument that is linear in x."""
    arguments = {a for f in log_density.atoms(sp.Function) for a in f.args}
    arguments |= {a for power in log_density.atoms(sp.Pow) for a in power.args}
    arguments |= {r.lhs - r.rhs for r in log_density.atoms(Relational)}
    found = {_exact(end) for end in (piece.inf, piece.sup) if end.is_finite}
    for argument in arguments:
        if isinstance(argument, sp.Expr) and argument.has(x) and argument.is_polynomial(x):
            line = _exact(argument)
            slope = line.diff(x)
            if slope != 0 and not slope.has(x):
                found.add(sp.expand_mul(-line.subs(x, 0) / slope))
    return tuple(sorted(found or {sp.S.Zero}, key=sp.default_sort_key))


def ray_lengths(starts: tuple[sp.Expr, ...], piece: sp.Set, points: Array) -> dict[Ray, Array]:
    """Give each x to its nearest origin, and return the length of each ray at each theta."""
    lower, upper = float(piece.inf), float(piece.sup)
    places = np.array([evaluate(origin, theta, points) for origin in starts])
    places[~((places >= lower) & (places <= upper))] = np.nan
    # Where two origins coincide, the first serves for both.
    for i in range(1, len(starts)):
        places[i, (places[:i] == places[i]).any(axis=0)] = np.nan
    lengths = {}
    for origin, place in zip(starts, places, strict=True):
        for direction, end in ((-1, lower), (1, upper)):
            gaps = direction * (places - place)
            halfway = np.where(gaps > 0, gaps / 2, np.inf).min(axis=0)
            lengths[Ray(origin, direction)] = np.minimum(halfway, direction * (end - place))
    return lengths


@lru_cache(maxsize=256)
def derivatives_along(log_density: sp.Expr, ray: Ray) -> tuple[sp.Expr, ...]:
    """Return the log density and its first three derivatives in theta at fixed x, in terms of y."""
    if ray.origin.has(theta):
        return tuple(_substitute(formula, ray) for formula in derivatives(log_density))
    # Substituting first lets the logarithms be made safe where exp(y) itself overflows.
    return derivatives(_substitute(log_density, ray))


@lru_cache(maxsize=256)
def derivatives(log_density: sp.Expr) -> tuple[sp.Expr, ...]:
    """Return the log density and its first three derivatives in theta."""
    formulas = [with_safe_logs(log_density)]
    for _ in range(3):
        formulas.append(derivative(formulas[-1], 1))
    return tuple(formulas)


def _substitute(formula: sp.Expr, ray: Ray) -> sp.Expr:
    """Put the ray in place of x. A polynomial that is 0 at the origin is made to show it."""
    distance = sp.Dummy(positive=True)
    place = {x: ray.origin + ray.direction * distance}
    vanishing = {}
    for term in formula.atoms(sp.Add):
        if term.has(x) and term.is_polynomial(x):
            exact = _exact(term)
            if sp.expand_mul(exact.xreplace({x: ray.origin})) == 0:
                vanishing[term] = sp.factor_terms(sp.expand(exact.xreplace(place)))
    along = formula.xreplace(vanishing | place).xreplace({distance: sp.exp(y)})
    # Where the formula is not real, as log(0) and sqrt(-exp(y)) are not, there is no density.
    along = along.xreplace({sp.I: sp.nan, sp.zoo: sp.nan})
    # In (exp(y) / 2) ** theta the base would underflow long before the power does.
    return along.replace(
        lambda e: e.is_Pow and e.exp.has(theta) and e.base.has(y) and e.base.is_positive,
        lambda e: sp.exp(e.exp * log_of(e.base)),
    )


def _exact(formula: sp.Expr) -> sp.Expr:
    return formula.xreplace({f: exact_number(f) for f in formula.atoms(sp.Float)})
