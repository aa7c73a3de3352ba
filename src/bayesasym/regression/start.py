"""Shortcuts that change where Newton's method begins, and so never its answer.

For large data the start is so good that one full Hessian is enough. BFGS differs from `newton`
in needing only gradients, which cost a wide X far less than a Hessian.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesasym._validation import Array
from bayesasym.normal.mode import bfgs_update
from bayesasym.regression.arithmetic import (
    cholesky,
    invert,
    is_well_conditioned,
    solve,
    weighted_square,
)
from bayesasym.regression.data import Data
from bayesasym.regression.newton import TOLERANCE, newton

if TYPE_CHECKING:
    from bayesasym.regression.logistic import LogisticPosterior

SMALL = 40_000  # entries of X; with fewer, a Hessian costs little more than a gradient
MOST_STEPS = 40  # of BFGS, which needs about 10 if it is going to help


def starting_point(posterior: "LogisticPosterior") -> Array:
    """Fit a subsample if there are rows to spare, and refine that or the first guess by BFGS."""
    length, width = posterior.data.X.shape
    if length * width < SMALL:
        return first_guess(posterior)[0]
    # With 32 rows for each column, a subsample's Hessian gains most of a digit at each step. One
    # of 600 rows, or a fortieth of them, costs next to nothing, so it is never made smaller.
    stride = length // max(32 * width, 600, length // 40)
    if stride >= 3:
        stride -= 1 - stride % 2  # an even stride would see only one row of each pair
        subsample = _subsample(posterior, stride)
        # Its sampling error makes it pointless to do more than prove that it has a mode.
        beta, H, converged = newton(subsample, first_guess(subsample)[0], tolerance=1)
        if converged and is_well_conditioned(H, invert(H)):
            return _bfgs(posterior, beta, stride * H)
    return _bfgs(posterior, *first_guess(posterior))


def first_guess(posterior: "LogisticPosterior") -> tuple[Array, Array]:
    """Return a lengthened Newton step from zero, where mu is 1/2, and H at zero.

    The step itself is least squares. It always falls short, the more so the more that it explains.
    """
    gradient, H, trials = np.zeros(1), posterior.penalty.T @ posterior.penalty, 0.0
    for X, successes, failures in posterior.data.blocks:
        m = (successes + failures).reshape(-1, len(X))[0]  # the same in every data set
        gradient = gradient + (successes - failures) @ X / 2
        H += weighted_square(X, m / 4)
        trials += m.sum()
    step = solve(H, gradient)
    explained = np.vecdot(step, gradient) / trials
    return step * (1 + explained)[..., None], H


def _subsample(posterior: "LogisticPosterior", stride: int) -> "LogisticPosterior":
    """Keep one row in `stride`, and weaken the prior in proportion."""
    parts = posterior.data.rows(slice(None, None, stride))
    data = Data(*(part.copy(order="F") for part in parts))
    return replace(posterior, data=data, penalty=posterior.penalty / np.sqrt(stride))


def _bfgs(posterior: "LogisticPosterior", beta: Array, H: Array) -> Array:
    """Take quasi-Newton steps, which need no further Hessian, for as long as they help."""
    axes = cholesky(invert(H)).T
    gradient = axes @ posterior.gradient(beta)
    for _ in range(MOST_STEPS):
        step = gradient @ axes
        # The columns have spread near 1, so the log odds move by about the length of the step.
        if np.linalg.norm(step) < TOLERANCE:
            return beta + step
        after = axes @ posterior.gradient(beta + step)
        if not after @ after < gradient @ gradient:
            break
        beta = beta + step
        # Oren and Luenberger's scaling, since V may be far smaller than where H was taken.
        change = gradient - after
        scale = np.sqrt(gradient @ change / (change @ change))
        axes, gradient = bfgs_update(
            scale * axes, gradient / scale, scale * gradient, scale * after
        )
    return beta
