"""The one quasi-Newton update that both shortcuts use."""

import numpy as np

from bayesasym._validation import Array


def bfgs_update(cov: Array, step: Array, fall: Array) -> Array:
    """Adjust an inverse curvature so that it maps the `fall` in the gradient to the `step`."""
    bend, moved = step @ fall, cov @ fall
    if not bend > 0:
        return cov
    cross = np.outer(moved, step)
    return cov + ((1 + fall @ moved / bend) * np.outer(step, step) - cross - cross.T) / bend
