"""A reader's log density, made safe to call anywhere."""

import math
import re
from collections.abc import Callable
from traceback import walk_tb

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._validation import Array, as_finite, as_floats

Function = Callable[[Array], ArrayLike]


class LogDensity:
    """A function that is minus infinity wherever the reader's is undefined.

    `grad` and `hess` are the reader's own derivatives, if any.
    """

    def __init__(
        self, function: Function, grad: Function | None = None, hess: Function | None = None
    ) -> None:
        for name, given in (("log_density", function), ("grad", grad), ("hess", hess)):
            if not callable(given) and (given is not None or name == "log_density"):
                raise ValueError(f"{name} must be a function of a 1-D array, not {given!r}.")
        self.function, self.grad, self.hess = function, grad, hess

    @property
    def has_derivatives(self) -> bool:
        """Whether the reader gave a gradient or a Hessian."""
        return self.grad is not None or self.hess is not None

    def __call__(self, point: Array) -> float:
        """Evaluate at one point."""
        return self.at_scratch(point.copy())

    def at_rows(self, points: Array) -> Array:
        """Evaluate at each row of an array that the reader's function may overwrite."""
        return np.array([self.at_scratch(point) for point in points])

    def at_scratch(self, point: Array) -> float:
        """Evaluate at a point that the reader's function may overwrite."""
        try:
            value = self.function(point)
        except (ValueError, ArithmeticError) as error:
            if is_domain_error(error):
                return -math.inf
            raise
        value = float(value) if isinstance(value, float) else np.asarray(value, float).item()
        return value if math.isfinite(value) else -math.inf

    def at_start(self, start: Array) -> float:
        """Evaluate at a point that must be inside the support, or say what went wrong there."""
        outside = "start must be inside the support, but log_density({}) {}."
        try:
            result = self.function(start.copy())
        except (ValueError, ArithmeticError) as error:
            if is_domain_error(error):
                raise ValueError(outside.format(describe(start), f"raised {error!r}")) from error
            raise
        value = as_floats(result, "log_density(start)")
        if value.size != 1:
            raise ValueError(
                f"log_density must return one number, but returned shape {value.shape}. "
                "Sum it over the observations."
            )
        if not math.isfinite(value.item()):
            raise ValueError(outside.format(describe(start), f"is {value.item()}"))
        return value.item()


def call_derivative(function: Function, point: Array, order: int) -> Array:
    """Call a reader's gradient (order 1) or Hessian (order 2), and check what it returns."""
    name, shape = "grad(t)" if order == 1 else "hess(t)", (point.size,) * order
    value = as_finite(function(point.copy()), name)
    if value.size != point.size**order:
        raise ValueError(f"{name} must have shape {shape}, but has shape {value.shape}.")
    return value.reshape(shape)


def describe(vector: Array, digits: int = 3) -> str:
    """Write a point for an error message."""
    return "[" + ", ".join(f"{entry:z.{digits}g}" for entry in vector) + "]"


# --------------------------------------------------------------------------------------------------
# Tell a point outside the support from a bug, by the exception that a function raises there.


def _wording(function: Callable[[float], float], argument: float) -> str:
    """Return the fixed part of the complaint that `function` makes about `argument`."""
    try:
        function(argument)
    except ValueError as error:
        return str(error).partition(", got")[0]
    raise AssertionError(f"{function} accepts {argument}.")


# A domain error from `math` is a plain ValueError, known only by its words. Since Python 3.14
# they differ from function to function, so we ask this interpreter for them.
_MATH_DOMAIN_ERRORS = (
    _wording(math.log, -1.0),
    _wording(math.log1p, -2.0),
    _wording(math.sqrt, -1.0),
    _wording(math.lgamma, 0.0),
    _wording(math.gamma, 0.0),
    _wording(math.acos, 2.0),
    _wording(math.acosh, 0.0),
    _wording(math.atanh, 2.0),
    _wording(math.sin, math.inf),
    _wording(lambda base: math.pow(base, 0.5), -1.0),
)


def is_domain_error(error: Exception) -> bool:
    """Say whether `error` is what `math`, SciPy or a factorisation raises where NumPy gives NaN."""
    if isinstance(error, ArithmeticError | np.linalg.LinAlgError):
        return True
    if type(error) is not ValueError:
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    # SciPy checks the values of a law's arguments, and their shapes. Only a shape is a bug.
    by_scipy = any(name.startswith(("scipy.stats", "scipy.linalg")) for name in modules)
    by_scipy = by_scipy and modules[-1].startswith(("scipy.", "numpy."))
    shapes = re.search("shape|dimension|broadcast|length|square", str(error), re.IGNORECASE)
    return str(error).startswith(_MATH_DOMAIN_ERRORS) or (by_scipy and not shapes)
