"""A law on the line that can take any shape, and is quick to draw from."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, stats

from bayesasym._validation import Array

# The bins are equal in s = arcsinh(r). So they are fine where a residual r of unit scale
# usually falls, and a few of them reach r = 4 million.
WIDTH, REACH = 0.02, 16.0
EDGES = np.linspace(-REACH, REACH, round(2 * REACH / WIDTH) + 1)
_CAUCHY = np.diff(stats.cauchy(scale=2).cdf(np.sinh(EDGES)))


class Histogram:
    """The law with the given mass in each bin, mixed with a `share` of a Cauchy law."""

    def __init__(self, masses: Array, share: float) -> None:
        masses = (1 - share) * masses / masses.sum() + share * _CAUCHY / _CAUCHY.sum()
        self._below = np.r_[0, masses.cumsum()]
        self._log_heights = np.r_[-np.inf, np.log(masses / WIDTH), -np.inf]

    def ppf(self, q: Array) -> Array:
        """Return the point with probability `q` below it."""
        return np.sinh(np.interp(q, self._below, EDGES))

    def logpdf(self, r: Array) -> Array:
        """Return the log density."""
        return self._log_heights[_bins(r)] - np.log1p(r * r) / 2


def smoothed_masses(r: Array, weights: Array, bandwidth: float) -> Array:
    """Return the weight in each bin, spread over about `bandwidth` in s."""
    masses = np.bincount(_bins(r), weights, minlength=EDGES.size + 1)[1:-1]
    return ndimage.gaussian_filter1d(masses, bandwidth / WIDTH)


def _bins(r: Array) -> NDArray[np.intp]:
    """Number the bins from 1, with one more at each end for what lies beyond them."""
    position = (np.arcsinh(r) + REACH) / WIDTH + 1
    return np.fmin(np.fmax(position, 0), EDGES.size).astype(np.intp)
