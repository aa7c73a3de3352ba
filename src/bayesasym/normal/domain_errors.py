"""Tell a point outside the support from a bug, by the exception that a function raises there."""

import math
import re
from collections.abc import Callable
from traceback import walk_tb

import numpy as np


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
