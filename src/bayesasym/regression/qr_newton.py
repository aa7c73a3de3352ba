"""Newton's method for data that are nearly collinear or nearly separated.

It differs from `newton` in two ways. It factors H = R'R by QR without forming H, which loses
half as many digits. And it searches along each step, so it converges from any start.
"""

from typing import TYPE_CHECKING

import numpy as np

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError
from bayesasym.regression.arithmetic import probabilities, triangular_factor
from bayesasym.regression.collinearity import check_rank, has_full_rank
from bayesasym.regression.design import Design
from bayesasym.regression.newton import TOLERANCE
from bayesasym.regression.separation import check_misclassifies, check_separation

if TYPE_CHECKING:
    from bayesasym.regression.logistic import LogisticPosterior

MOST_STEPS = 300  # only a safeguard: with the line search, a mode is seldom 50 steps away
CERTAIN = 460  # log odds; the other outcome then has probability 1e-200
LOOSEST_TOLERANCE = 1e-4  # accepted only once rounding has stopped the steps from shrinking
WORST_CONDITION = 1e13  # of R with unit columns, which leaves its inverse three digits at worst
WORST_ROUNDING = 1e-5  # standard deviations, in the return to the reader's units


def qr_newton(posterior: "LogisticPosterior", design: Design) -> tuple[Array, Array]:
    """Return the mode and a root of the covariance, or raise the reason why there is none."""
    flat = not posterior.penalty.size
    if flat:
        check_rank(design)
        check_separation(design, posterior.data)
    beta, previous = np.zeros(len(design.names)), np.inf
    for _ in range(MOST_STEPS):
        R = _factor(posterior, beta)
        if not (np.abs(R.diagonal()) > 0).all():
            break
        root = np.asarray(np.linalg.inv(R))
        step_in_sd = posterior.gradient(beta) @ root
        step = root @ step_in_sd

        # A row that is certain both before and after the step adds nothing to either derivative.
        eta, change = design.X @ beta, design.X @ step
        certain = (np.abs(eta) > CERTAIN) & (np.sign(eta) * (eta + change) > CERTAIN)
        largest_change = np.abs(change[~certain]).max(initial=0)
        size = max(float(np.linalg.norm(step_in_sd)), largest_change)
        if size < TOLERANCE or previous / 2 < size < LOOSEST_TOLERANCE:
            # A small step proves that a mode exists only if the uncertain rows identify it.
            proved = not (flat and certain.any()) or has_full_rank(design, ~certain)
            if proved and _is_resolved(design, R, beta, root):
                return beta + step, root
            break
        if largest_change > 0.1:  # below this V changes by at most 10%, and the full step is safe
            step *= _line_search(posterior, beta, step)
        beta, previous = beta + step, size
    if flat:  # the linear program can miss a margin that is thin beside a row's largest entry
        check_misclassifies(design, posterior.data, beta)
    raise ApproximationError(
        "The columns of X are so nearly collinear, or the outcomes so nearly separated, that "
        "double precision cannot locate the mode. Drop a column, or pass a milder prior_scale."
    )


def _factor(posterior: "LogisticPosterior", beta: Array) -> Array:
    """Return the triangular R with R'R = H, from the rows of the penalty and of sqrt(V) X."""

    def weighted(X: Array, successes: Array, failures: Array) -> Array:
        mu, one_minus_mu = probabilities(X @ beta)
        return X * np.sqrt((successes + failures) * mu * one_minus_mu)[:, None]

    blocks = (weighted(*block) for block in posterior.data.blocks)
    return triangular_factor(posterior.penalty, blocks)


def _is_resolved(design: Design, R: Array, beta: Array, root: Array) -> bool:
    """Say whether rounding is negligible in R, and in the return to the reader's units."""
    rounding = EPS * np.abs(design.restore) @ np.abs(beta)
    sd = np.linalg.norm(design.restore @ root, axis=1)
    if not (rounding < WORST_ROUNDING * sd).all():
        return False
    return bool(np.linalg.cond(R / np.linalg.norm(R, axis=0)) < WORST_CONDITION)


def _line_search(posterior: "LogisticPosterior", beta: Array, step: Array) -> float:
    """Return a power of 2 that stops short of the maximum along the step, but not far short."""

    def is_rising(length: float) -> bool:
        return bool(posterior.gradient(beta + length * step) @ step > 0)

    length = 1.0
    while length < 1e6 and is_rising(2 * length):  # separated data would rise for ever
        length *= 2
    while length > 1e-300 and not is_rising(length):  # stop before it underflows
        length /= 2
    return length
