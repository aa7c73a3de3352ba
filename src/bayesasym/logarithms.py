"""Take the logarithm of a formula so that no step of it overflows or underflows.

People write densities with gamma, erf and exp. Each leaves the range of floats long before
its logarithm does, and a density that seems to be zero would silently cut a posterior short.
"""

from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import special
from sympy.codegen.cfunctions import expm1, log1p
from sympy.codegen.numpy_nodes import logaddexp

_GAMMAS = (sp.factorial, sp.binomial, sp.RisingFactorial, sp.FallingFactorial)
_HYPERBOLIC = (sp.cosh, sp.sinh, sp.sech, sp.csch)


class log_normal_mass(sp.Function):
    """The logarithm of the standard normal probability between two points."""

    @staticmethod
    def _imp_(lower: Any, upper: Any) -> Any:
        flip = lower + upper > 0  # the left tail is the accurate one
        far, near = (
            special.log_ndtr(np.where(flip, -a, b)) for a, b in [(upper, lower), (lower, upper)]
        )
        return near + np.log(-np.expm1(far - near))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        end = self.args[argindex - 1]
        return (-1) ** argindex * sp.exp(-(end**2) / 2 - self) / sp.sqrt(2 * sp.pi)


class log_bessel_i(sp.Function):
    """The logarithm of the modified Bessel function, of an order and an argument."""

    @staticmethod
    def _imp_(order: Any, z: Any) -> Any:
        return np.log(special.ive(order, z)) + np.abs(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        order, z = self.args
        if argindex == 1:
            return super().fdiff(argindex)
        return sp.exp(log_bessel_i(order + 1, z) - self) + order / z


@lru_cache(maxsize=256)
def with_safe_logs(expression: sp.Expr) -> sp.Expr:
    """Apply `log_of` to every logarithm inside a formula."""
    return expression.replace(sp.log, log_of)


@lru_cache(maxsize=256)
def log_of(expression: sp.Expr) -> sp.Expr:
    """Return the logarithm of a formula, which is NaN wherever the formula is negative.

    Examples
    --------
    >>> from bayesasym import theta
    >>> log_of(theta**2 * sp.exp(-200 * theta))
    -200*theta + 2*log(Abs(theta))
    """
    if expression.is_number:
        value = expression.evalf(20)
        if not value.is_positive:
            return sp.nan if value else -sp.oo
        return sp.log(expression if 1e-15 < value < 1e15 else value)
    if expression.is_Add:
        return _log_of_sum(expression)
    if expression.is_Mul or expression.is_Pow or isinstance(expression, sp.exp):
        return _log_of_product(expression)
    if isinstance(expression, sp.Piecewise):
        return sp.Piecewise(*((log_of(value), condition) for value, condition in expression.args))
    if isinstance(expression, _GAMMAS):
        return log_of(expression.rewrite(sp.gamma, piecewise=False))
    if isinstance(expression, _HYPERBOLIC):
        return log_of(expression.rewrite(sp.exp))
    if isinstance(expression, sp.gamma):
        return sp.loggamma(*expression.args)
    if isinstance(expression, sp.beta):
        a, b = expression.args[0], expression.args[-1]
        return sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)
    if isinstance(expression, sp.besseli):
        return log_bessel_i(*expression.args)
    return _log_of_normal_mass(expression) or sp.log(expression)


def _log_of_product(expression: sp.Expr) -> sp.Expr:
    total, signs = sp.S.Zero, sp.S.One
    for factor in sp.Mul.make_args(expression):
        base, power = (factor, sp.S.One) if factor.is_number else factor.as_base_exp()
        whole = power.is_Number and float(power).is_integer()
        # A sum of exponentials or a special function is taken to be positive, as in a density.
        positive = base.is_nonnegative or _may_overflow(base) or isinstance(base, sp.Piecewise)
        if whole and (base.is_negative or not positive):
            total += power * (log_of(-base) if base.is_negative else sp.log(sp.Abs(base)))
            signs *= sp.sign(base) if int(power) % 2 else 1
        else:
            total += power * log_of(base)
    return total + (log_of(signs) if signs.is_number else sp.log(signs))


def _may_overflow(formula: sp.Expr) -> bool:
    special_functions = (sp.gamma, sp.beta, sp.besseli, sp.erf, sp.erfc, *_GAMMAS, *_HYPERBOLIC)
    return formula.has(sp.exp, *special_functions) or any(
        not p.exp.is_number for p in formula.atoms(sp.Pow)
    )


def _log_of_sum(expression: sp.Expr) -> sp.Expr:
    if mass := _log_of_normal_mass(expression):
        return mass
    terms = expression.args
    if not _may_overflow(expression):
        return log1p(expression - 1) if sp.S.One in terms else sp.log(expression)
    if all(term.is_nonnegative for term in terms):
        return reduce(logaddexp, map(log_of, terms))
    # Write each term as weight * exp(exponent), and take out what the exponentials share.
    parts = [sp.sift(sp.Mul.make_args(term), _may_overflow, binary=True) for term in terms]
    exponents = [log_of(sp.Mul(*large)) for large, _ in parts]
    weights = [sp.Mul(*rest) for _, rest in parts]
    shared = reduce(logaddexp, exponents)
    if len(terms) == 2 and weights[0] == -weights[1] and weights[0].is_number:
        larger, smaller = exponents if weights[0] > 0 else exponents[::-1]
        return log_of(abs(weights[0])) + larger + sp.log(-expm1(smaller - larger))
    return shared + sp.log(
        sum(w * sp.exp(e - shared) for w, e in zip(weights, exponents, strict=True))
    )


def _log_of_normal_mass(expression: sp.Expr) -> sp.Expr | None:
    """Recognise a multiple of 1 + erf(u), of 1 - erf(u), or of a difference of two erfs."""
    constant, rest = expression.replace(sp.erfc, lambda u: 1 - sp.erf(u)).as_coeff_Add()
    terms = [term.as_coeff_Mul() for term in sp.Add.make_args(rest)]
    if not all(isinstance(function, sp.erf) for _, function in terms):
        return None
    size = abs(terms[0][0])
    ends = [sp.sign(weight) * sp.sqrt(2) * function.args[0] for weight, function in terms]
    if len(terms) == 1 and constant == size:
        return sp.log(2 * size) + log_normal_mass(-sp.oo, ends[0])
    if len(terms) == 2 and constant == 0 and abs(terms[1][0]) == size:
        return sp.log(2 * size) + log_normal_mass(-ends[1], ends[0])
    return None
