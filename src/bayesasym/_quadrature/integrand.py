"""A reader's function of theta, given as a formula or as a callable."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from bayesasym._quadrature.domain import Domain
from bayesasym._quadrature.log_density import LogDensity
from bayesasym._quadrature.precision import checked
from bayesasym._quadrature.quadrature import Quadrature
from bayesasym._quadrature.tails import fit_tails
from bayesasym._symbolic.expressions import adopt, evaluate, theta
from bayesasym._symbolic.logarithms import Box, log_of, with_safe_logs
from bayesasym._symbolic.switches import singularities, switches, zeros
from bayesasym._validation import Array, Bounds, as_floats
from bayesasym.errors import ApproximationError, ImproperPosteriorError

Function: TypeAlias = sp.Expr | Callable[[Any], ArrayLike]
PARTS = 32  # of each panel, which puts a callable's nodes about 0.01 s.d. apart


class Integrand:
    """Evaluates at an array. A formula also knows its `breaks`: its jumps, corners and poles."""

    def __init__(self, g: Function, support: Bounds) -> None:
        self._formula, self.breaks, self._callable = None, np.zeros(0), g
        self.tolerance = np.inf  # the rounding error that a formula's values may have
        if isinstance(g, sp.Lambda | sp.FunctionClass):
            g = g(theta)
        if isinstance(g, sp.logic.boolalg.BooleanFunction | sp.core.relational.Relational):
            g = sp.Piecewise((1, g), (0, True))  # the mean of a condition is its probability
        if isinstance(g, sp.Basic) or not callable(g):
            self._formula = with_safe_logs(adopt(g, "g", theta), Box(support))
            if self._formula.has(sp.I, sp.DiracDelta):
                raise ValueError(f"g must be a real function, but is {g}.")
            self._function = LogDensity(self._formula, support)
            places = singularities(self._formula) | switches(self._formula)
            self.breaks = zeros(places, support).points

    def cuts(self, quadrature: Quadrature) -> Array:
        """Return where to cut the panels: at the breaks, or finely if those are unknown."""
        if self._formula is not None:
            return self.breaks
        mass = quadrature.cdf(quadrature.right) - quadrature.cdf(quadrature.left)
        heavy = mass > 1e-4  # the rest is seldom asked about
        return quadrature.cells(PARTS)[0][heavy, 1:-1].ravel()

    def __call__(self, points: Array) -> Array:
        values = self._evaluate(points)
        if (poles := np.isinf(values)).any():  # a node may round on to a pole that integrates
            values[poles] = self._evaluate(np.nextafter(points[poles], np.inf))
        return values

    def _evaluate(self, points: Array) -> Array:
        if self._formula is not None:
            return checked(self._function, points, self.tolerance).values
        try:
            values = as_floats(self._callable(points.copy()), "g(theta)")
            if values.shape == points.shape:
                return values.copy()
        except (TypeError, ValueError, ArithmeticError):
            pass  # SciPy's `expect` passes one number at a time, so many functions take only that
        return np.array([self._at(point) for point in points.tolist()])

    def _at(self, point: float) -> float:
        try:
            value = as_floats(self._callable(np.float64(point)), "g(theta)")
        except ArithmeticError:
            return np.inf
        if value.size != 1:
            raise ValueError(f"g must return one number for each theta, not shape {value.shape}.")
        return value.item()

    def require_integrable(self, log_density: LogDensity, quadrature: Quadrature) -> None:
        """Follow a formula into each tail and pole, however little probability lies there."""
        if self._formula is not None:
            size = log_of(sp.Abs(self._formula), Box(log_density.support))
            tilt(log_density, size, quadrature)


def tilt(
    log_density: LogDensity, log_g: sp.Expr, quadrature: Quadrature
) -> tuple[Domain, list[Array]]:
    """Return g times a density, with its pieces, or raise if its integral is infinite."""
    tilted = copy(log_density)
    tilted.summed = log_density.summed + log_g
    domain = Domain(tilted)
    pieces = domain.pieces(quadrature.near_centre())
    log_total = quadrature.log_mass + np.nanmax(
        evaluate(log_g, theta, quadrature.near_centre()[3:5]), initial=-np.inf
    )
    try:
        fit_tails(tilted, *domain.tail_ends(pieces), float(log_total))
    except ImproperPosteriorError as error:
        raise ApproximationError(
            "The posterior mean of g is infinite, or does not exist."
        ) from error
    return domain, pieces
