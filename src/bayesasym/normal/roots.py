"""What a root of a covariance matrix gives, in whatever units the parameters have."""

import numpy as np

from bayesasym._validation import Array


def standard_deviations(root: Array) -> Array:
    """Return the square roots of the diagonal of root @ root.T, even if that overflows."""
    return np.asarray(np.hypot.reduce(root, axis=1, initial=0.0))


def log_determinant(root: Array) -> float:
    """Return log |det root|. Each row is scaled first, so that its units do not matter."""
    sd = standard_deviations(root)
    return float(np.linalg.slogdet(root / sd[:, None])[1] + np.log(sd).sum())
