"""A shortcut for large samples, whose log density is costly but nearly a polynomial."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev

from bayesasym.exact.log_sum import LogSum
from bayesasym.exact.survey import Survey
from bayesasym.inputs import Array

DEGREE = 40


def stand_in(
    log_density: LogSum, survey: Survey, left: float, right: float
) -> Callable[[Array], Array]:
    """Return one polynomial that equals the log density to within rounding, or else the density."""
    inside = (survey.points >= left) & (survey.points <= right)
    if not log_density.costly or ((survey.breaks > left) & (survey.breaks < right)).sum() > 1:
        return log_density
    top = survey.heights.max()
    polynomial = Chebyshev.interpolate(lambda t: log_density(t) - top, DEGREE, (left, right))
    misses = polynomial(survey.points[inside]) + top - survey.heights[inside]
    errors = np.abs(np.append(misses, polynomial.coef[-4:]))
    if errors.max() < 8 * survey.noise[inside].min():
        return lambda points: polynomial(points) + top
    return log_density
