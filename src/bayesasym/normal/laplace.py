r"""The normal approximation to any log density, as in Chapter 2.

Let H be minus the Hessian of the log posterior at its mode. The gradient is zero there, so

    log posterior(t) = log posterior(mode) - (t - mode)' H (t - mode) / 2 + remainder.    (2.1)

Without the remainder, the posterior is

    N(mode, H^-1).                                                                        (2.2)
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._validation import as_vector
from bayesasym.normal.fit import Fit
from bayesasym.normal.log_density import Function, LogDensity
from bayesasym.normal.log_posterior import FittedDensity, Standardised, cholesky_root
from bayesasym.normal.mode import find_peak

MOST_PARAMETERS = 1000  # one Hessian then takes a million evaluations


@np.errstate(all="ignore")
def laplace(
    log_density: Function,
    start: ArrayLike,
    grad: Function | None = None,
    hess: Function | None = None,
    names: Sequence[str] | None = None,
) -> Fit:
    r"""Fit :math:`N(\tilde\theta, H^{-1})` at the mode that lies uphill from `start`.

    The mode and the standard deviations are found to about 1e-4 of a standard deviation or
    better, though rounding can prevent that if the log density exceeds 1e9 in size.

    Keep the normalising constants of the prior and the likelihood. The fit does not depend on
    them, but without them `Fit.log_evidence` is not the evidence, and cannot compare models.

    Parameters
    ----------
    log_density : callable
        Takes a 1-D array and returns the log of the prior times the likelihood. Outside the
        support it may return NaN or minus infinity, or raise an ArithmeticError, a LinAlgError
        or a domain error from `math` or `scipy.stats`. Any other exception is passed on. The fit
        calls it again for `Fit.diagnose` and the like, and raises a ValueError if its values
        have changed.
    start : array_like
        A point where `log_density` is finite, with at most 1000 entries.
    grad, hess : callable, optional
        The gradient and the Hessian of `log_density`. By default they come from differences.
    names : sequence of str, optional
        Names for the parameters.

    Returns
    -------
    Fit
        The mode, the covariance :math:`H^{-1}`, and methods to use and check them.

    Raises
    ------
    NotIdentifiedError
        If the log density is level along a ridge.
    BoundaryError
        If it is highest at the edge of its support.
    ApproximationError
        If it has no mode, or a peak that is not quadratic: a flat top, a corner, or a jump of
        more than about 1% in the curvature.
    ValueError
        If `start` is outside the support, or `grad` or `hess` does not match `log_density`.

    Examples
    --------
    >>> import numpy as np
    >>> ba.laplace(lambda t: 13 * np.log(t[0]) + 4 * np.log1p(-t[0]), [0.5], names=["p"])
    parameter    mode      sd    2.5%   97.5%
            p  0.7647  0.1029  0.5631  0.9663
    """
    log_posterior = LogDensity(log_density, grad, hess)
    start = as_vector(start, "start").copy()
    if start.size > MOST_PARAMETERS:
        raise ValueError(f"start has {start.size} entries; the most is {MOST_PARAMETERS}.")
    names = read_names(names, start.size)

    # The terms of (2.1). In place of H we get a matrix with root @ root.T == H^-1, which keeps
    # twice as many digits. The search, and the measuring of H, are in `mode.py`.
    mode, log_peak, root, *_ = find_peak(log_posterior, start)

    # In the standard units z, where t = mode + R z and R R' = H^-1, (2.2) is the standard normal.
    R = cholesky_root(root)  # which does not depend on the path that the search took
    target = Standardised(FittedDensity(log_posterior, mode, R), mode, R, concave=False)
    return Fit(mode, R, target, names, log_peak=log_peak)


def read_names(names: Sequence[str] | None, size: int) -> list[str]:
    """Return a different name for each of `size` parameters."""
    if names is None:
        return [f"t[{i}]" for i in range(size)]
    labels = [names] if isinstance(names, str) and size == 1 else [str(name) for name in names]
    if len(labels) != size:
        raise ValueError(f"names has {len(labels)} entries, but start has {size}.")
    if len(set(labels)) < size:
        raise ValueError(f"names must all differ, but they are {labels}.")
    return labels
