"""Detect a jump in the curvature, where there is no Hessian.

A second difference averages the curvatures on the two sides, whatever its step, and so cannot
see the jump. A fifth difference gives its size, and next to nothing if the function is smooth.
"""

import numpy as np

from bayesasym._validation import Array
from bayesasym.normal.differences import central_differences, oblique
from bayesasym.normal.log_density import LogDensity

LARGEST_JUMP = 0.01  # in the curvature at the mode: each side's s.d. is then within 0.25% of ours


def measure_jump(
    log_density: LogDensity, mode: Array, axes: Array, length: float
) -> tuple[float, float]:
    """Return the relative jump within three steps of `mode`, and what noise alone would give.

    The columns of `axes` are a standard deviation long, and a step is `length` times a column.
    The jump is net of twice the noise.
    """
    steps = length * axes
    # Terms that cancel round worse than their sum suggests, so the noise is measured: over far
    # shorter steps, and beside the mode, since at the mode all values would round alike.
    beside = steps @ oblique(steps.shape[1])
    samples = [fifth_differences(log_density, mode + k * beside, steps / 41) for k in (-3, 2, 3)]
    noise = np.median(samples)  # one sample may straddle the jump, or be 0 by chance
    jump = fifth_differences(log_density, mode, steps) - 2 * noise
    if not np.isfinite(jump):  # the steps leave the support, and shorter ones may not
        return np.inf, 0.0
    return float(jump / length**2), float(noise / length**2)


def fifth_differences(log_density: LogDensity, point: Array, steps: Array) -> float:
    """Sum the size of f(3) - 4 f(2) + 5 f(1) - 5 f(-1) + 4 f(-2) - f(-3) over the steps."""
    first, second, third = (
        central_differences(log_density, point, 0.0, k * steps).slopes for k in (1, 2, 3)
    )
    return float(2 * np.abs(5 * first - 4 * second + third).sum())
