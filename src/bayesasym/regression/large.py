"""A shortcut for large data: a start so good that one full Hessian is enough.

It changes only where Newton's method begins, and so never the answer.
"""

import numpy as np

from bayesasym.inputs import Array
from bayesasym.regression.newton import TOLERANCE, Regression, newton


def starting_point(problem: Regression) -> Array:
    """Fit a subsample, then refine with quasi-Newton steps that need only the full gradient."""
    width, length = problem.columns.shape
    zero = np.zeros(width)
    stride = length // max(1500, 50 * width, length // 40)
    if stride < 3:
        return zero
    stride -= 1 - stride % 2  # an even stride would see only one row of each pair
    some = problem.rows(slice(None, None, stride))
    parts = (np.ascontiguousarray(a) for a in (some.columns, some.successes, some.failures))
    columns, successes, failures = parts
    subsample = Regression(columns, successes, failures, problem.penalty / stride**0.5)
    gamma, cov, trusted = newton(subsample, zero)
    if not trusted:
        return zero

    cov = cov / stride
    gradient = problem.derivatives(gamma, hessian=False)[0]
    for _ in range(30):
        step = cov @ gradient
        if step @ gradient < TOLERANCE**2:
            return gamma + step
        fresh = problem.derivatives(gamma + step, hessian=False)[0]
        if not fresh @ cov @ fresh < step @ gradient:
            break
        change = gradient - fresh
        cov = _bfgs_update(cov, step, change)
        gamma, gradient = gamma + step, fresh
    return gamma


def _bfgs_update(cov: Array, step: Array, change: Array) -> Array:
    bend, moved = step @ change, cov @ change
    cross = np.outer(moved, step)
    return cov + ((1 + change @ moved / bend) * np.outer(step, step) - cross - cross.T) / bend
