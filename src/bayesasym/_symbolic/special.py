"""Logarithms of special functions, as SymPy functions that neither overflow nor underflow.

``_imp_`` is the name under which `sympy.lambdify` looks for a function's numerical form.
"""

import numpy as np
import sympy as sp
from scipy import special
from sympy.codegen.cfunctions import expm1, log1p

from bayesasym._validation import TINY, Array


class log_normal_cdf(sp.Function):
    """The logarithm of the standard normal distribution function."""

    is_real = True

    @staticmethod
    def _imp_(z: Array) -> Array:
        return special.log_ndtr(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return normal_hazard(-self.args[0])

    def definition(self) -> sp.Expr:
        return sp.log(sp.erfc(-self.args[0] / sp.sqrt(2)) / 2)


class normal_hazard(sp.Function):
    """The standard normal density over the probability above the point."""

    is_real = True

    @staticmethod
    def _imp_(z: Array) -> Array:
        return np.sqrt(2 / np.pi) / special.erfcx(z / np.sqrt(2))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (self - self.args[0])

    def definition(self) -> sp.Expr:
        z = self.args[0]
        return sp.sqrt(2 / sp.pi) * sp.exp(-(z**2) / 2) / sp.erfc(z / sp.sqrt(2))


class log_normal_mass(sp.Function):
    """The logarithm of the standard normal probability between two points, in either order."""

    is_real = True

    @staticmethod
    def _imp_(first: Array, second: Array) -> Array:
        # The interval or its mirror image, whichever lies to the left, where the cdf is accurate.
        ends = np.minimum(first, -second), np.minimum(second, -first)
        return log_abs_difference._imp_(*map(special.log_ndtr, ends))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        end, other = self.args if argindex == 1 else self.args[::-1]
        return sp.sign(end - other) * sp.exp(-(end**2) / 2 - self) / sp.sqrt(2 * sp.pi)

    def definition(self) -> sp.Expr:
        ends = (sp.Min(a, -b, evaluate=False) for a, b in (self.args, self.args[::-1]))
        return log_abs_difference(*map(log_normal_cdf, ends))


class log_abs_difference(sp.Function):
    """The logarithm of ``abs(exp(a) - exp(b))``."""

    is_real = True

    @staticmethod
    def _imp_(a: Array, b: Array) -> Array:
        gap = np.abs(a - b)
        # Each form keeps its digits on one side of log 2.
        below = np.where(gap < np.log(2), np.log(-np.expm1(-gap)), np.log1p(-np.exp(-gap)))
        return np.maximum(a, b) + below

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        own, other = self.args if argindex == 1 else self.args[::-1]
        return sp.sign(own - other) * sp.exp(own - self)

    def definition(self) -> sp.Expr:
        a, b = self.args
        return sp.Max(a, b) + sp.log(-expm1(-abs(a - b)))


class log_sum(sp.Function):
    """The logarithm of ``exp(a) + exp(b)``."""

    is_real = True

    @staticmethod
    def _imp_(a: Array, b: Array) -> Array:
        # This is six times as fast as np.logaddexp. Equal infinities have a gap of NaN.
        return np.maximum(a, b) + np.log1p(np.exp(np.fmin(-np.abs(a - b), 0)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        own, other = self.args if argindex == 1 else self.args[::-1]
        return logistic_cdf(own - other)

    def definition(self) -> sp.Expr:
        a, b = self.args
        return sp.Max(a, b) + log1p(sp.exp(-abs(a - b)))


class logistic_cdf(sp.Function):
    """The function 1 / (1 + exp(-u)), with a derivative that is accurate in both tails."""

    is_real = True

    @staticmethod
    def _imp_(u: Array) -> Array:
        return special.expit(u)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * logistic_cdf(-self.args[0])

    def definition(self) -> sp.Expr:
        return 1 / (1 + sp.exp(-self.args[0]))


class log_bessel_i(sp.Function):
    """The logarithm of the size of the modified Bessel function I, of an order and an argument."""

    is_real = True

    @staticmethod
    def _imp_(order: Array, z: Array) -> Array:
        size = np.abs(z)
        # SciPy gives up near 1e9, where two terms of the asymptotic series are exact.
        far = -np.log(2 * np.pi * size) / 2 - (4 * order**2 - 1) / (8 * size)
        return np.where(size > 1e8, far, np.log(np.abs(special.ive(order, z)))) + size

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        order, z = self.args
        if argindex == 1:
            return super().fdiff(argindex)
        return sp.sign(z) * sp.exp(log_bessel_i(order + 1, z) - self) + order / z

    def definition(self) -> sp.Expr:
        return sp.log(sp.Abs(sp.besseli(*self.args), evaluate=False))


class log_gamma_tail(sp.Function):
    """The log probability that a Gamma(shape) variable is below z, or above it if `side` is 1."""

    is_real = True

    @staticmethod
    def _imp_(shape: Array, z: Array, side: int) -> Array:
        own, other = (special.gammainc(shape, z), special.gammaincc(shape, z))[::-side]
        found = np.where(own < 0.5, np.log(own), np.log1p(-other))
        if (lost := (own < TINY) & (z > 0)).any():
            a, u = (np.broadcast_to(each, lost.shape)[lost] for each in (shape, z))
            ratio = special.hyperu(1, a + 1, u) if side > 0 else special.hyp1f1(1, a + 1, u) / a
            found[lost] = a * np.log(u) - u - special.gammaln(a) + np.log(ratio)
        return found

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        shape, z, side = self.args
        log_density = (shape - 1) * sp.log(z) - z - sp.loggamma(shape)
        return -side * sp.exp(log_density - self) if argindex == 2 else sp.nan

    def definition(self) -> sp.Expr:
        shape, z, side = self.args
        return sp.log((sp.uppergamma if side > 0 else sp.lowergamma)(shape, z) / sp.gamma(shape))


def written_out(formula: sp.Expr) -> sp.Expr:
    """Replace each function of this module by its definition, which mpmath can evaluate."""
    return formula.replace(
        lambda f: hasattr(f, "definition"), lambda f: written_out(f.definition())
    )
