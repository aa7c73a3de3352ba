"""Check a reader's gradient and Hessian against the log density itself."""

import numpy as np

from bayesasym.normal.differences import (
    Stencil,
    central_differences,
    derivatives,
    oblique,
    target_curvature,
)
from bayesasym.normal.hessian import Peak
from bayesasym.normal.log_density import LogDensity

# In standard units. Plain central differences are good to about this, and a slip in a formula
# is far larger.
TOLERANCE = 1e-3


def values_confirm(log_density: LogDensity, peak: Peak) -> bool:
    """Say whether the function's values agree with a peak that was found from its derivatives."""
    length = target_curvature(peak.value) ** 0.5
    directions = np.column_stack([peak.root, peak.root @ oblique(peak.mode.size)])
    stencil = central_differences(log_density, peak.mode, peak.value, length * directions)
    errors = [stencil.slopes / length, stencil.curvatures / length**2 - 1]
    return bool(np.abs(errors).max() < TOLERANCE)


def require_true_derivatives(log_density: LogDensity, peak: Peak) -> None:
    """Raise if `grad` or `hess` disagrees with a peak that was found from values alone."""
    size = peak.mode.size
    length = (
        1e-4  # in s.d.: a gradient's differences can be short, as they lose half as many digits
    )
    exact = Stencil(
        peak.mode, peak.value, length * peak.root, np.zeros(size), np.full(size, length**2)
    )
    for name, what, alone in (
        ("grad", "gradient", LogDensity(log_density.function, grad=log_density.grad)),
        ("hess", "Hessian", LogDensity(log_density.function, hess=log_density.hess)),
    ):
        if alone.has_derivatives:
            gradient, curvature = derivatives(alone, exact)
            errors = np.vstack([gradient / length, curvature / length**2 - np.eye(size)])
            if np.abs(errors).max() > TOLERANCE:
                raise ValueError(
                    f"{name} is not the {what} of log_density. Correct it, or leave it out."
                )
