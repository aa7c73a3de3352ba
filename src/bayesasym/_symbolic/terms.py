"""Sort the terms of a log density by how much work it takes to sum them over the data."""

from collections.abc import Iterator
from functools import lru_cache
from math import factorial
from typing import NamedTuple

import sympy as sp

from bayesasym._symbolic.expressions import columns, theta, x
from bayesasym._symbolic.logarithms import Box, with_safe_logs
from bayesasym._symbolic.switches import singularities

mean = sp.Symbol("mean_of_x", real=True)
vertex = sp.Symbol("vertex", real=True)  # the theta at which the terms in `parabola` are level
_positive = sp.Dummy(positive=True)  # stands for theta, so that SymPy knows 0**theta to be 0


class Split(NamedTuple):
    """A log density as sum(statistics * factors) + rest + constant.

    Only `rest` ties an observation to theta.
    """

    statistics: tuple[sp.Expr, ...]
    factors: tuple[sp.Expr, ...]
    rest: sp.Expr
    constant: sp.Expr  # the terms free of theta, which only the evidence needs
    whole: sp.Expr  # the log density itself, with safe logarithms
    parabola: tuple[sp.Expr, ...]  # slope at 0 and curvature of the terms expanded about `vertex`
    each: sp.Expr  # sum(statistics * factors) + rest


@lru_cache(maxsize=256)
def split(log_density: sp.Expr, box: Box, with_zeros: tuple[sp.Symbol, ...]) -> Split:
    """Factor each term that allows it into a statistic times a function of theta.

    `with_zeros` are the columns of the data that hold a 0.
    """
    row, whole = columns(1 + len(box.covariates)), with_safe_logs(log_density, box)
    for symbol in with_zeros:
        whole = _with_zero_powers(whole, symbol, box.theta[0] >= 0)
    pairs, rest, quadratic = [], sp.S.Zero, sp.S.Zero
    for term in _terms(whole, row[1:]):
        free, factor = term.as_independent(theta, as_Add=False)
        number, statistic = free.as_independent(*row, as_Add=False)
        smooth, has_covariate = not term.has(sp.Piecewise), term.has(*row[1:])
        guarded = _guarded(term) if has_covariate and term.has(theta) else term
        if not factor.has(*row):
            guard = has_covariate and term.has(theta)
            pairs.append((_guarded(statistic) if guard else statistic, number * factor))
        elif smooth and not has_covariate and term.is_polynomial(x):
            # Powers of x itself would cancel badly when the data lie far from 0.
            for k in range(sp.degree(term, x) + 1):
                pairs.append(((x - mean) ** k, term.diff(x, k).subs(x, mean) / factorial(k)))
        elif smooth and has_covariate and guarded == term and _is_quadratic(term):
            quadratic += term
        else:
            rest += guarded
    parabola: tuple[sp.Expr, ...] = ()
    if quadratic != 0:
        # Powers of theta itself would cancel badly when a regression fits closely.
        for k in range(3):
            statistic = quadratic.diff(theta, k).subs(theta, vertex)
            pairs.append((statistic, (theta - vertex) ** k / factorial(k)))
        parabola = (quadratic.diff(theta).subs(theta, 0), quadratic.diff(theta, 2))
    constant = sp.Add(*(a * b for a, b in pairs if not b.has(theta)))
    pairs = [pair for pair in pairs if pair[1].has(theta)]
    statistics, factors = (tuple(pair[i] for pair in pairs) for i in range(2))
    each = sp.Add(rest, *(a * b for a, b in pairs))
    return Split(statistics, factors, rest, constant, whole, parabola, each)


@lru_cache(maxsize=256)
def free_of_theta_at_zero(log_density: sp.Expr, covariate: sp.Symbol, positive: bool) -> bool:
    """Say whether theta drops out where a covariate is 0, given whether theta is positive."""
    own = _positive if positive else theta
    terms = [t.xreplace({theta: own}) for t in sp.Add.make_args(log_density) if t.has(theta)]
    try:
        return not any(term.xreplace({covariate: sp.S.Zero}).has(own, sp.nan) for term in terms)
    except (TypeError, ValueError):  # a condition or a Max has met log(0)
        return False


def _with_zero_powers(formula: sp.Expr, symbol: sp.Symbol, positive: bool) -> sp.Expr:
    """Write out that x**theta is 0 at x = 0, or else its slope there would be 0 * log(0)."""
    at_zero = {symbol: sp.S.Zero, theta: _positive if positive else theta}
    powers = [p for p in formula.atoms(sp.Pow) if p.exp.has(theta) and not p.base.has(theta)]
    zero = [p for p in powers if p.xreplace(at_zero) == 0]
    return formula.xreplace({p: sp.Piecewise((0, sp.Eq(symbol, 0)), (p, True)) for p in zero})


def _terms(formula: sp.Expr, covariates: tuple[sp.Symbol, ...]) -> Iterator[sp.Expr]:
    """Yield the terms of a sum, with x * (log(theta) + log(years)) as two."""
    for term in sp.Add.make_args(formula):
        weight, factor = term.as_independent(theta, as_Add=False)
        if factor.is_Add and term.has(*covariates):
            for part in factor.args:
                yield from _terms(weight * part, covariates)
        else:
            yield term


def _is_quadratic(term: sp.Expr) -> bool:
    return bool(term.is_polynomial(theta)) and not term.diff(theta, 3)


def _guarded(term: sp.Expr) -> sp.Expr:
    """Make a product 0 where its weight is, even if some row makes another factor infinite."""

    def may_be_infinite(factor: sp.Expr) -> bool:
        # `singularities` looks only at functions of theta, so let each column in turn be theta.
        own = factor.xreplace({theta: sp.Dummy(real=True)})
        each = (own.xreplace({s: theta}) for s in factor.free_symbols - {theta})
        return any(f.has(sp.log) or singularities(f) for f in each)

    risky, others = sp.sift(sp.Mul.make_args(term), may_be_infinite, binary=True)
    weight = sp.Mul(*(f for f in others if f.free_symbols and not f.has(theta)))
    if not risky or weight == 1:
        return term
    return sp.Piecewise((0, sp.Eq(weight, 0)), (term, True))
