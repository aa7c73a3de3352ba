"""Look for peaks other than the one that a search has found, from dispersed starts."""

import numpy as np

from bayesasym._validation import Array
from bayesasym.normal.climb import AtRows, Peak, climb
from bayesasym.normal.log_posterior import log_determinant, standard_deviations

STARTS = 16  # of each kind, about each peak
MOST_PEAKS = 8  # enough for the six labellings of a mixture of three
NEGLIGIBLE = 12.0  # in log mass: such a peak matters to no interval
EVALUATIONS = 1500  # for one iteration of all the searches about a peak, each of which takes d^2


def log_mass(peak: Peak) -> float:
    """Return Laplace's estimate of the log of the mass about a peak, less a constant."""
    return peak.value + log_determinant(peak.axes)


@np.errstate(all="ignore")
def all_peaks(log_density: AtRows, first: Peak) -> list[Peak]:
    """Return the `first` peak, and then each other that was found and holds any mass."""
    rng, size = np.random.default_rng(0), first.point.size
    peaks = [first]
    for peak in peaks:  # each new peak is searched about in its turn
        starts = _past_a_valley(log_density, _dispersed(peak, rng), peak.point)
        for start in starts[: np.clip(EVALUATIONS // size**2, 1, 6)]:
            if len(peaks) < MOST_PEAKS and _is_new(start, peaks):
                found = climb(log_density, start, peak.axes, iterations=25)
                high = found.settled and log_mass(found) > max(map(log_mass, peaks)) - NEGLIGIBLE
                if high and _is_new(found.point, peaks):
                    peaks.append(found)
    return peaks


def _dispersed(peak: Peak, rng: np.random.Generator) -> Array:
    """Return starts of three kinds: far from a peak, with signs changed, and relabelled."""
    point, size = peak.point, peak.point.size
    lengths = np.geomspace(3, 100, STARTS)[:, None]
    far = point + lengths * rng.standard_normal((STARTS, size)) @ peak.axes.T
    flips = rng.random((STARTS, size)) < np.linspace(1, 1 / size, STARTS)[:, None]
    # The two parameters of a swap have like spreads, if they are the same thing in two components.
    i, j = np.triu_indices(size, 1)
    log_sd = np.log(standard_deviations(peak.axes))
    alike = np.argsort(np.abs(log_sd[i] - log_sd[j]))[: 2 * STARTS]
    swapped, rows = np.tile(point, (alike.size, 1)), np.arange(alike.size)
    swapped[rows, i[alike]], swapped[rows, j[alike]] = point[j[alike]], point[i[alike]]
    return np.unique(np.vstack([far, np.where(flips, -point, point), swapped]), axis=0)


def _past_a_valley(log_density: AtRows, starts: Array, peak: Array) -> Array:
    """Return the highest point past a valley on each line from a peak to a start, the best first.

    Where the density only falls along the line, a search would most likely climb back.
    """
    points = peak + np.linspace(1 / 6, 1, 6)[:, None, None] * (starts - peak)
    heights = log_density(points.reshape(-1, peak.size)).reshape(points.shape[:2])
    heights[~(heights > np.minimum.accumulate(heights) + 0.01)] = -np.inf  # more than rounding
    best = heights.max(axis=0)
    lines = np.argsort(-best)[: np.isfinite(best).sum()]
    return points[heights.argmax(axis=0)[lines], lines]


def _is_new(point: Array, peaks: list[Peak]) -> bool:
    """Say whether a point lies more than 2 standard deviations from every peak."""
    return all(np.linalg.norm(np.linalg.solve(p.axes, point - p.point)) > 2 for p in peaks)
