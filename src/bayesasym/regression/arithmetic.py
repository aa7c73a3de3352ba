"""The arithmetic in Chapter 3's formulas. Leading axes run over data sets."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from bayesasym._validation import Array, Mask
from bayesasym.regression.data import row_blocks

ROUNDING = 1e-14  # the relative error that a few dozen operations can leave
LARGEST_LOG_ODDS = 700.0  # exp overflows a little above this
# The most by which collinearity may inflate a variance. It costs H^-1 6 of its 16 digits.
WORST_INFLATION = 1e6
# Up to this width we use SciPy's Cholesky solver, which survives a row 1e20 times the others.
# For more it starts threads of its own, which fight with NumPy's and cost several times the fit.
NARROW = 24


def probabilities(eta: Array) -> tuple[Array, Array]:
    """Return mu = expit(eta) and 1 - mu, each to full precision, from one exponential."""
    odds = np.exp(np.minimum(eta, LARGEST_LOG_ODDS))
    one_minus_mu = 1.0 / (1.0 + odds)
    return odds * one_minus_mu, one_minus_mu


def log_probabilities(eta: Array) -> tuple[Array, Array]:
    """Return log(mu) and log(1 - mu). SciPy's log_expit gives the same, ten times more slowly."""
    shared = np.log1p(np.exp(-np.abs(eta)))
    return np.minimum(eta, 0) - shared, np.minimum(-eta, 0) - shared


def weighted_square(X: Array, V: Array) -> Array:
    """Return X'VX, where `V` holds the diagonal."""
    if V.ndim == 2 and len(V) > X.shape[1]:
        return _from_shared_products(X, V)
    weighted = X.T * np.sqrt(V)[..., None, :]
    return weighted @ weighted.mT


def _from_shared_products(X: Array, V: Array) -> Array:
    """Return X'VX for more data sets than columns, multiplying each pair of columns only once."""
    return np.tensordot(V, X.T[:, None] * X.T, axes=(1, 2))


def solve(H: Array, gradient: Array) -> Array:
    """Return H^-1 gradient. Many data sets may share one H, or each have its own."""
    if H.ndim == 2:
        return _solve(H, gradient.T).T
    return _solve(H, gradient[..., None])[..., 0]


def invert(H: Array) -> Array:
    """Return H^-1."""
    return _solve(H, np.eye(H.shape[-1]))


def cholesky(cov: Array) -> Array:
    """Return the lower triangular root of `cov`, or NaN if it is not positive definite."""
    try:
        return np.asarray(np.linalg.cholesky(cov))
    except np.linalg.LinAlgError:
        return cov * np.nan


def _solve(H: Array, right: Array) -> Array:
    """Solve each system. A singular one gives a useless answer, and does not stop the others."""
    if H.ndim == 2 and len(H) <= NARROW:
        _, solution, failed = lapack.dposv(H, right)
        return solution * np.nan if failed else solution
    try:
        return np.asarray(np.linalg.solve(H, right))
    except np.linalg.LinAlgError:
        # Raise the diagonal by a little more than rounding, even where it is zero.
        raised = H + ROUNDING * np.eye(H.shape[-1]) * (H + 1e-280)
        return np.asarray(np.linalg.solve(raised, right))


def is_well_conditioned(H: Array, cov: Array) -> Mask:
    """Judge `cov`, the inverse of H, by its variance inflation factors."""
    inflation = (cov * H).diagonal(axis1=-2, axis2=-1)
    # No factor is truly below 1, so one that is well below shows that rounding has taken over.
    return np.logical_and.reduce((inflation > 0.5) & (inflation < WORST_INFLATION), axis=-1)


def triangular_factor(first: Array, blocks: Iterable[Array]) -> Array:
    """Return the square R with R'R = A'A, where A is `first` with every block stacked below."""
    width = first.shape[1]
    R: Array = np.vstack([first, np.zeros((width, width))])  # square even if A has few rows
    for block in blocks:
        R = np.asarray(np.linalg.qr(np.vstack([R, block]), mode="r"))
    return R


def row_sizes(X: Array) -> Array:
    """Return the size of the largest entry in each row, or 1 for a row of zeros."""
    sizes = np.concatenate([np.abs(X[rows]).max(axis=1) for rows in row_blocks(*X.shape)])
    return np.where(sizes > 0, sizes, 1)
