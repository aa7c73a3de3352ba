"""The slow road, for data on which plain Newton steps prove nothing."""

from typing import Any

import numpy as np

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError
from bayesasym.regression.design import Design
from bayesasym.regression.newton import TOLERANCE, Regression
from bayesasym.regression.separation import (
    check_misclassifies,
    check_rank,
    check_separation,
    has_full_rank,
    triangular_factor,
)


def careful_fit(design: Design, problem: Regression) -> tuple[Array, Array]:
    """Return the mode and a root of the covariance, or raise the reason why there is none.

    The step is Newton's, with a line search, and with X'VX = R'R factored by QR so that
    nearly collinear columns lose only half as many digits.
    """
    flat = not problem.penalty.size
    if flat:
        check_rank(design)
        check_separation(design, problem)
    gamma, previous = np.zeros(len(design.names)), np.inf
    for _ in range(300):
        weighted = ((b.columns * np.sqrt(b.residuals(gamma)[1])).T for b in problem.blocks())
        factor = triangular_factor(weighted, problem.penalty)
        if not (np.abs(factor.diagonal()) > 0).all():
            break
        root: Any = np.linalg.inv(factor)
        standardised = problem.derivatives(gamma, hessian=False)[0] @ root
        step, length = root @ standardised, float(np.linalg.norm(standardised))
        before, change = gamma @ problem.columns, step @ problem.columns
        # A row that is certain both before and after the step has no say in either derivative.
        certain = (np.abs(before) > 460) & (np.sign(before) * (before + change) > 460)
        moves = np.abs(change[~certain]).max(initial=0)
        progress = max(length, moves)
        # Stop at the tolerance, or a little above it if rounding allows no further progress.
        if progress < TOLERANCE or previous / 2 < progress < 1000 * TOLERANCE:
            # A small step proves that a mode exists only if the rows with a say identify it.
            proved = not (flat and certain.any()) or has_full_rank(design, ~certain)
            if proved and _resolved(design, factor, gamma, root):
                return gamma + step, root
            break
        gamma, previous = gamma + step * _step_length(problem, gamma, step, moves), progress
    if flat:  # the linear program can miss a margin that is thin beside a row's largest entry
        check_misclassifies(design, problem, gamma)
    raise ApproximationError(
        "The columns of X are so nearly collinear, or the outcomes so nearly separated, that "
        "double precision cannot locate the mode. Drop a column, or pass a milder prior_scale."
    )


def _resolved(design: Design, factor: Array, gamma: Array, root: Array) -> bool:
    """Say whether rounding is negligible in the factor, and in the return to the reader's units."""
    rounding = EPS * np.abs(design.restore) @ np.abs(gamma)
    within = rounding < 1e-5 * np.linalg.norm(design.restore @ root, axis=1)
    return bool(within.all() and np.linalg.cond(factor / np.linalg.norm(factor, axis=0)) < 1e13)


def _step_length(problem: Regression, gamma: Array, step: Array, moves: float) -> float:
    """Return a power of 2 that stops short of the maximum along the step, but not far short."""

    def rising(length: float) -> bool:
        return bool(problem.derivatives(gamma + length * step, hessian=False)[0] @ step > 0)

    length = 1.0
    if moves > 0.1:
        while length < 1e6 and rising(2 * length):
            length *= 2
        while length > 1e-300 and not rising(length):
            length /= 2
    return length
