"""Maximise a log posterior along some directions only, from a start that is near the answer."""

import numpy as np
from scipy.linalg import lapack

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError, BoundaryError, NotIdentifiedError
from bayesasym.normal.climb import Peak
from bayesasym.normal.log_density import LogDensity
from bayesasym.normal.log_posterior import Differentiable, LogPosterior
from bayesasym.normal.mode import find_peak

MOST_STEPS = 100  # of Newton's method, halvings included; from a good start it takes 2 or 3
# The last step, in s.d. It is taken, so the error that it leaves in the mode is about its square.
SHORT_STEP = 1e-5
TOLERANCE = 1e-8  # of log det H, which is measured before that step
AT_EDGE = "is highest at the edge of the support"


def conditional_peak(log_posterior: LogPosterior, start: Array, axes: Array) -> Peak:
    """Maximise from `start` along `axes`, whose columns are each about one s.d. long.

    An error's message continues "the posterior ...", in a sentence of the caller's that says where.
    """
    if isinstance(log_posterior, Differentiable):
        return exact_peak(log_posterior, start, axes)
    if not axes.size:
        return Peak(start, float(log_posterior(start[None])[0]), axes, 0.0)
    at = log_posterior.at_one_point()
    try:
        u, value, root = find_peak(
            LogDensity(lambda u: at(start + axes @ u)), np.zeros(len(axes.T))
        )
    except ApproximationError as error:
        raise type(error)(_reason(error)) from None  # its own message is in the units of `axes`
    return Peak(start + axes @ u, value, axes @ root, np.linalg.slogdet(root)[1])


def _reason(error: ApproximationError) -> str:
    """Say why `find_peak` failed."""
    if isinstance(error, BoundaryError):
        return AT_EDGE
    if isinstance(error, NotIdentifiedError):
        return "is level along a ridge"
    return "rises for ever, or has a peak that is not quadratic"


def exact_peak(log_posterior: Differentiable, point: Array, axes: Array) -> Peak:
    """Run Newton's method with exact derivatives, halving any step that loses."""
    step, highest, previous = np.zeros(point.size), -np.inf, None
    for _ in range(MOST_STEPS):
        value, gradient, H = log_posterior.expand(point + step, axes)
        if not axes.size:
            return Peak(point, value, axes, 0.0)
        R, failed = lapack.dpotrf(H)  # H = R'R
        # Near the mode the gain is less than the rounding of the value.
        if failed or not value >= highest - 64 * EPS * abs(highest):
            step = step / 2
            continue
        root = lapack.dtrtri(R)[0]
        shift = gradient @ root
        point, step, highest = point + step, axes @ (root @ shift), value
        distance, log_growth = float(shift @ shift) ** 0.5, -np.log(R.diagonal()).sum()
        if distance < SHORT_STEP:
            # Until a step has shown how fast H changes, suppose that it is 100 times in an s.d.
            before, change = (previous[0], abs(log_growth - previous[1])) if previous else (1, 100)
            # Steps that have stopped shrinking are following rounding, if H is steady. If it is
            # not, they are climbing towards a level that is never reached.
            stalled = distance > before / 2 and change < 1e-5
            if change * distance <= TOLERANCE * before or stalled:
                return Peak(point + step, value + distance**2 / 2, axes @ root, log_growth)
        previous = distance, log_growth
    raise ApproximationError("is too flat for double precision to locate its peak")
