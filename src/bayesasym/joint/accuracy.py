"""How far a sample is from the accuracy asked of it."""

from typing import NamedTuple

import numpy as np

from bayesasym._validation import EPS, TINY, Array
from bayesasym.joint.sample import Sample, pareto_shape
from bayesasym.joint.sobol import SETS

# Of the tolerance. In 10,000 independent draws, the share below a 5% point is off by 0.0022.
TAIL_PROBABILITY = 0.3
FEWEST = 2048  # draws. With fewer, the Cauchy ones would see too little of the tails.
# The largest share of a sum that one draw may hold. A divergent sum of a million terms leaves about
# 0.07 to its largest, and less where the draws give out, so heavier tails are held to less.
LARGEST_SHARE = {"light": 0.04, "power": 0.003, "divergent": 0.001}
UNRELIABLE = 0.7  # beyond this Pareto shape, an average converges too slowly to trust its error


class Verdict(NamedTuple):
    """What a sample lacks.

    Attributes
    ----------
    shortfall
        The error as a multiple of the one allowed, so that 1 or less will do.
    target_weights
        The weights that a new proposal should be fitted to. The best proposal for the mean of g
        is the posterior times abs(g - mean), so for a mean they lean towards that.
    divergence
        A count of the signs that the sum diverges.
    """

    shortfall: float
    target_weights: Array
    divergence: int


def judge_weights(sample: Sample, tolerance: float) -> Verdict:
    """Judge the weights, their mean, and the 5% and 95% points of each parameter."""
    weights = sample.weights
    # Few of the Cauchy draws land on a thin, bent ridge where it goes on beyond the others.
    fewest = FEWEST * (16 if sample.proposal.is_ridge else 1)
    errors = [np.sqrt(fewest / len(sample)), sample.error(weights - 1 / len(sample)) / tolerance]
    for values in sample.points.T:
        below = values <= sample.quantiles(values, [0.05, 0.95])[:, None]
        terms = weights * (below - (below @ weights)[:, None])
        errors.append(sample.error(terms).max() / (TAIL_PROBABILITY * tolerance))
    # A heavy tail promises draws much heavier than any seen, so those seen must be slight. Without
    # this proviso, weights that are all but equal would fail for the shape of their tiny excess.
    shape = pareto_shape(weights)
    errors.append(np.sqrt(weights.max() / tolerance * (10 if shape > UNRELIABLE else 1)))
    return Verdict(float(np.array(errors).max()), weights, _dominated(weights))


def judge_mean(
    sample: Sample, values: Array, tolerance: float, *, squares: bool = False
) -> Verdict:
    """Judge the estimate of the mean of a function with these `values` at the draws.

    `squares` says that the mean is a variance, whose root is then found as closely as a mean.
    """
    weights = sample.weights
    deviations = values - weights @ values
    size = np.abs(deviations) @ weights  # the mean absolute deviation
    if size <= SETS * EPS * abs(weights @ values) + TINY:  # constant, but for rounding
        return Verdict(0.0, weights, 0)
    deviations /= size
    shares = weights * np.abs(deviations)
    target_weights = (weights + shares) / 2
    sd = float(np.linalg.norm(np.sqrt(weights) * deviations))
    error = float(sample.error(weights * deviations)) / tolerance / (2**0.5 if squares else 1)
    if _is_bounded(values[weights > 0]):  # so its sum converges if that of the weights does
        return Verdict(error / sd, target_weights, 0)

    # If the mean is infinite, the s.d. grows with the error, and so is no measure of it. So cap the
    # s.d. at 4 times the mean absolute deviation, and see that no one draw holds much of the sum.
    # A normal law's `sd` is 1.25 here, and near that the sort in `_tail` is needless.
    tail = _tail(np.abs(deviations), weights, shares, squares) if sd > 1.5 else "light"
    shortfall = max(error / min(sd, 4), np.sqrt(shares.max() / LARGEST_SHARE[tail]))
    return Verdict(shortfall, target_weights, 2 if tail == "divergent" else _dominated(shares))


def _is_bounded(values: Array) -> bool:
    """Say whether the values are an indicator's or a probability's, or there are only two."""
    least, most = values.min(), values.max()
    return bool((least >= 0 and most <= 1) or ((values == least) | (values == most)).all())


def _tail(sizes: Array, weights: Array, shares: Array, squares: bool) -> str:
    """Class a tail by the shares from its probabilities 0.1 to 0.01, 0.01 to 0.001, and so on.

    For a t law with f degrees of freedom, each is 10^(1/f - 1) times the last. That is 1 when the
    mean is infinite and 0.32 when the variance is. The limits below leave room for noise.
    """
    order = np.argsort(-sizes)
    beyond = np.interp(0.1 ** np.arange(1, 8), weights[order].cumsum(), shares[order].cumsum())
    decades = -np.diff(beyond)
    first, later = decades[1:-2], np.minimum(decades[2:-1], decades[3:])
    if ((first > 0.01) & (later > 0.6 * first)).any():
        return "divergent"
    # The squares of any skewed law fall slowly at first.
    return "power" if decades[1] > decades[0] * (0.6 if squares else 0.25) else "light"


def _dominated(shares: Array) -> int:
    # A divergent sum has k >= 1. The margin allows for the error of the fit.
    return int(shares.max() > 0.02 and pareto_shape(shares) > UNRELIABLE)
