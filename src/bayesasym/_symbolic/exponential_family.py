"""The moments of the score in an exponential family, from the law and the mean of its sum.

The score is eta' (x - mean), where eta is the natural parameter, so they need no integral.
"""

from functools import lru_cache

import numpy as np
import sympy as sp

from bayesasym._symbolic.expressions import derivative, n, numeric, theta, x
from bayesasym._symbolic.signs import interior_points
from bayesasym._validation import Bounds

AGREEMENT = 1e-6  # the accuracy that `information` promises


@lru_cache(maxsize=256)
def moments(law: sp.Expr, mean: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """Return I, l3 and mu11 for one observation."""
    eta_1 = derivative(law.subs(n, 1), 1).diff(x)
    mean_1 = derivative(mean.subs(n, 1), 1)
    fisher, mu11 = eta_1 * mean_1, derivative(eta_1, 1) * mean_1
    return fisher, -2 * mu11 - eta_1 * derivative(mean_1, 1), mu11


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def agrees(
    log_density: sp.Expr, law: sp.Expr, mean: sp.Expr, bounds: Bounds, space: sp.Set
) -> bool:
    """Say whether a log density l has these moments, in which case l'' = (mu11 / I) l' - I."""
    fisher, _, mu11 = moments(law, mean)
    first = derivative(log_density, 1)
    formulas = numeric((derivative(first, 1), -mu11 / fisher * first, fisher), theta, x)
    points = interior_points(bounds)[:, None]
    values = interior_points((float(space.inf), float(space.sup)))
    values = values if isinstance(space, sp.Interval) else np.unique(np.rint(values))
    terms = np.array(np.broadcast_arrays(*formulas(points, values)), float)
    gaps = np.abs(terms.sum(axis=0)) / np.abs(terms).sum(axis=0)
    # Rounding may spoil some extreme points, but a wrong formula is wrong nearly everywhere.
    return bool((gaps > AGREEMENT).sum() <= (gaps <= AGREEMENT).sum())
