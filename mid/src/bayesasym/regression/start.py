"""Shortcuts that change where Newton's method begins, and so never its answer.

For large data the start is so good that one full Hessian is enough.
"""

import numpy as np
from scipy.linalg import lapack

from bayesasym._validation import Array
from bayesasym.normal.bfgs import bfgs_update
from bayesasym.regression.newton import TOLERANCE, Regression, newton, solve

SMALL = 40_000  # entries of X; with fewer, a Hessian costs little more than a gradient


def first_guess(problem: Regression) -> tuple[Array, Array]:
    """Take the step from zero, which is least squares, and lengthen it: it always falls short.

    The second result is the inverse of the curvature at zero.
    """
    one = problem.sets(0) if problem.successes.ndim > 1 else problem  # at zero, all share a V
    trials = one.successes + one.failures
    gradient = (problem.successes - problem.failures) @ problem.columns.T / 2
    if len(one.blocks()) == 1 and not one.penalty.size:
        curvature = one.weighted_square(trials / 4)
    else:
        curvature = one.derivatives(np.zeros(len(one.columns)))[1]
    cov = solve(curvature, None)
    step = gradient @ cov
    explained = np.vecdot(step, gradient) / trials.sum()
    return step * (1 + explained)[..., None], cov


def starting_point(problem: Regression) -> Array:
    """Fit a subsample if there are rows to spare, and refine that or the first guess by BFGS."""
    if problem.columns.size < SMALL:
        return first_guess(problem)[0]
    width, length = problem.columns.shape
    # With 32 rows for each column, a subsample's Hessian gains most of a digit at each step.
    stride = length // max(600, 32 * width, length // 40)
    if stride >= 3:
        stride -= 1 - stride % 2  # an even stride would see only one row of each pair
        subsample = _subsample(problem, stride)
        gamma, cov, trusted = newton(subsample, first_guess(subsample)[0], tolerance=1)
        if trusted:
            return _bfgs(problem, gamma, cov / stride, subsample.columns)
    return _bfgs(problem, *first_guess(problem), problem.columns[:, ::9].copy())


def _subsample(problem: Regression, stride: int) -> Regression:
    some = problem.rows(slice(None, None, stride))
    return Regression(
        some.columns.copy(order="K"),
        some.successes.copy(),
        some.failures.copy(),
        problem.penalty / stride**0.5,
    )


def _bfgs(problem: Regression, gamma: Array, cov: Array, watched: Array) -> Array:
    """Take quasi-Newton steps while they help, until the `watched` rows' predictors settle."""
    axes, failed = lapack.dpotrf(cov)
    if failed:
        return gamma
    gradient = axes @ _gradient(problem, gamma)
    for _ in range(40):
        step = gradient @ axes
        if np.abs(step @ watched).max() < TOLERANCE:
            return gamma + step
        fresh = axes @ _gradient(problem, gamma + step)
        if not fresh @ fresh < gradient @ gradient:
            break
        gamma, fall = gamma + step, gradient - fresh
        # Oren and Luenberger's scaling, since V may be far smaller than where cov was taken.
        scale = np.sqrt(gradient @ fall / (fall @ fall))
        axes, gradient = bfgs_update(
            scale * axes, gradient / scale, scale * gradient, scale * fresh
        )
    return gamma


def _gradient(problem: Regression, gamma: Array) -> Array:
    """Return the gradient as X'(y - m p), which is quick, but loses digits where p is near 1."""
    total = -(problem.penalty @ gamma) @ problem.penalty
    for block in problem.blocks():
        expected = (block.successes + block.failures) / (1 + np.exp(-gamma @ block.columns))
        total += block.columns @ (block.successes - expected)
    return total
