"""What a root of a covariance matrix gives, in whatever units the parameters have."""

import numpy as np

from bayesasym._validation import Array


def standard_deviations(root: Array) -> Array:
    """Return the square roots of the diagonal of root @ root.T, even if that overflows."""
    return np.asarray(np.hypot.reduce(root, axis=1, initial=0.0))


def cholesky_root(root: Array) -> Array:
    """Return the Cholesky root of each root @ root.T, without the loss of digits in forming it."""
    lower = np.asarray(
        np.linalg.qr(root.mT, mode="r")
    ).mT  # if root.T = QR then root @ root.T = R'R
    return np.asarray(lower * np.sign(np.diagonal(lower, axis1=-2, axis2=-1))[..., None, :])


def log_determinant(root: Array) -> float:
    """Return log |det root|. Each row is scaled first, so that its units do not matter."""
    sd = standard_deviations(root)
    return float(np.linalg.slogdet(root / sd[:, None])[1] + np.log(sd).sum())
