"""The BFGS update, in the product form of Brodlie, Gourlay and Greenstadt.

It keeps a factor of the inverse curvature, ``axes.T @ axes``, so the rows of `axes` are conjugate
directions about one standard deviation long. Along them, the Newton step is the gradient itself.
"""

import math

from bayesasym._validation import Array


def bfgs_update(axes: Array, step: Array, before: Array, after: Array) -> tuple[Array, Array]:
    """Return new axes that fit the gradients `before` and `after` a step, and `after` along them.

    The step and both gradients are given along the old axes.
    """
    fall = before - after
    curvature = float(step @ fall)
    if not curvature > 0:  # no concave quadratic fits
        return axes, after
    change = step / math.sqrt(curvature * (step @ step)) - fall / curvature
    return axes + change[:, None] * (step @ axes), after + change * (step @ after)
