"""Shortcuts that change where Newton's method begins, and so never its answer.

For large data the start is so good that one full Hessian is enough.
"""

import numpy as np

from bayesasym.inputs import Array
from bayesasym.quasi_newton import bfgs_update
from bayesasym.regression.design import BLOCK
from bayesasym.regression.newton import TOLERANCE, Regression, newton, solve


def first_guess(problem: Regression) -> Array:
    """Take the step from zero, which is least squares, and lengthen it: it always falls short."""
    one = problem.sets(0) if problem.successes.ndim > 1 else problem  # at zero, all share a V
    trials = one.successes + one.failures
    gradient = (problem.successes - problem.failures) @ problem.columns.T / 2
    if one.columns.size <= BLOCK and not one.penalty.size:
        curvature = one.weighted_square(trials / 4)
    else:
        curvature = one.derivatives(np.zeros(len(one.columns)))[1]
    step = solve(curvature, gradient) if one is problem else gradient @ solve(curvature, None)
    explained = np.vecdot(step, gradient) / trials.sum()
    return step * (1 + explained)[..., None]


def starting_point(problem: Regression) -> Array:
    """Fit a subsample, then refine with quasi-Newton steps that need only the full gradient."""
    width, length = problem.columns.shape
    stride = length // max(1200, 32 * width, length // 40)
    if stride < 3:
        return first_guess(problem)
    stride -= 1 - stride % 2  # an even stride would see only one row of each pair
    some = problem.rows(slice(None, None, stride))
    parts = (np.ascontiguousarray(a) for a in (some.columns, some.successes, some.failures))
    columns, successes, failures = parts
    subsample = Regression(columns, successes, failures, problem.penalty / stride**0.5)
    gamma, cov, trusted = newton(subsample, first_guess(subsample), tolerance=0.4)
    if not trusted:
        return first_guess(problem)

    cov = cov / stride
    gradient = problem.derivatives(gamma, hessian=False)[0]
    for _ in range(30):
        step = cov @ gradient
        if np.abs(step @ columns).max() < TOLERANCE:
            return gamma + step
        fresh = problem.derivatives(gamma + step, hessian=False)[0]
        if not fresh @ cov @ fresh < step @ gradient:
            break
        change = gradient - fresh
        cov = bfgs_update(cov, step, change)
        gamma, gradient = gamma + step, fresh
    return gamma
