"""The mass between the last point that floats can reach and an end of the support.

There the density is continued as a power of the distance. The power also decides whether
the posterior is proper and which moments it has.
"""

from dataclasses import dataclass

import numpy as np

from bayesasym.errors import ApproximationError, ImproperPosteriorError
from bayesasym.exact.log_sum import LogSum
from bayesasym.exact.survey import Survey
from bayesasym.inputs import Array

FLAT = 1e-8  # a decay this slow cannot be told from none


@dataclass(frozen=True)
class Tail:
    """The stretch from `start` to `end`, whose mass falls as a power `decay` of the distance."""

    start: float
    end: float
    decay: float
    log_mass: float

    def share_beyond(self, points: Array) -> Array:
        """Return the share of the tail's mass that lies between each point and `end`."""
        if np.isfinite(self.end):
            ratio = (points - self.end) / (self.start - self.end)
        else:
            ratio = 1 / np.maximum(points / self.start, 1)
        return np.clip(ratio, 0, 1) ** self.decay

    def log_moment_factor(self, centre: float, power: int) -> float:
        """Return log E|theta - centre|^power within the tail; it is infinite if that is."""
        distance = power * np.log(abs(self.start - centre) + 1e-300)
        if np.isfinite(self.end):
            return float(distance)
        if self.decay <= power + FLAT:
            return np.inf
        return float(distance + np.log(self.decay / (self.decay - power)))


def find_tails(log_density: LogSum, survey: Survey, log_total: float) -> list[Tail]:
    """Fit a power law beside each end, given a rough value of the whole log mass."""
    tails = []
    for lower, upper in zip(survey.ends[:-1], survey.ends[1:], strict=True):
        between = np.flatnonzero((survey.points > lower) & (survey.points < upper))
        for end, i in ((lower, between[0]), (upper, between[-1])) if between.size else ():
            if survey.heights[i] == -np.inf:
                continue
            tail = _fit(log_density, survey.points[i], end, survey.noise[i], log_total)
            if tail and (tail.log_mass > log_total - 2000 or (np.isinf(end) and tail.decay < 3)):
                tails.append(tail)
    return tails


def _fit(
    log_density: LogSum, start: float, end: float, noise: float, log_total: float
) -> Tail | None:
    origin = end if np.isfinite(end) else 0.0
    # Beside a non-zero end the floats are sparse, so use the few that are nearer still.
    ratio = 1 / 16 if origin else np.abs(start) ** -0.1
    points = origin + (start - origin) * ratio ** np.arange(3.0)
    log_distance = np.log(np.abs(points - origin))
    levels = log_density(points) + log_distance
    first, second = np.diff(levels) / np.diff(log_distance) * (1 if np.isfinite(end) else -1)
    if not first > FLAT + 4 * noise:
        if np.isnan(first) or (noise > 0.01 and levels[0] < log_total - 700):
            return None
        raise ImproperPosteriorError(
            f"The likelihood times the prior has an infinite integral near theta = {end:g}, so "
            "there is no posterior. Use a proper prior, or one with less weight there."
        )
    log_mass, doubt = float(levels[0] - np.log(first)), float(abs(second / first - 1))
    if doubt * np.exp(min(log_mass - log_total, 0)) > 1e-6:
        raise ApproximationError(
            f"The mass near theta = {end:g} dies away too slowly, or lies too close to it, to be "
            "summed in double precision; the posterior may be improper. Change the parameter "
            "(to log theta or 1 - theta, say), or use a prior with less weight there."
        )
    return Tail(float(start), float(end), float(first), log_mass)
