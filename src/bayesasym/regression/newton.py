"""Newton's method for one logistic regression, or for many that share a design.

A small step also proves that a mode exists. The numbers S - VX(step) solve X'(...) = 0, and
they have the signs of S if no log odds move by 1 or more. A solution with those signs is
impossible under separation.
"""

from typing import TYPE_CHECKING

import numpy as np

from bayesasym._validation import Array, Mask

if TYPE_CHECKING:
    from bayesasym.regression.logistic import LogisticPosterior

# The most that the last step may move any log odds. H is taken before that step, so each
# standard deviation is within half of this, relatively, of its value at the mode.
TOLERANCE = 1e-7
MOST_STEPS = 20  # ordinary data need fewer than 10, and separated data would go on for ever


def newton(
    posterior: "LogisticPosterior",
    beta: Array,
    tolerance: float = TOLERANCE,
    steps: int = MOST_STEPS,
) -> tuple[Array, Array, Mask]:
    """Take Newton steps from `beta`. Return the mode, H, and whether the steps converged."""
    for _ in range(steps):
        step, H = posterior.newton_step(beta)
        beta = beta + step
        converged = np.abs(posterior.data.X @ step.T).max(axis=0) < tolerance
        if converged.all():
            break
    return beta, H, converged
