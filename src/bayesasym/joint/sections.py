"""Choose sections, and follow each out along its profile.

They are found by optimisation, and so reach along a bent ridge, or down a funnel, to places where
no draw has yet been.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError
from bayesasym.joint.proposal import Section
from bayesasym.joint.target import Target
from bayesasym.normal import profile as profiles
from bayesasym.normal.climb import Peak, climb
from bayesasym.normal.log_posterior import (
    LogPosterior,
    Standardised,
    cholesky_root,
    log_determinant,
    standard_deviations,
)

DEPTH = 12  # a walk ends where the mass, and its part in each variance, have fallen by e^12
MOST_NODES = 50  # on each side: at a growth of 1.6, enough to go 1e10 standard deviations
MOST_ON_AXIS = {2: 16, 3: 10}  # nodes along each of two or three parameters that are held together
EVALUATIONS = 15_000  # after which no further section of one parameter is begun
PROBES = 16  # random directions along which the posterior is compared with a parabola
NEARLY_NORMAL = 0.07  # times the root of d: a departure that a t law alone copes with
EXACT = 0.01  # a departure this small shows that the others are normal, given those held


class OpenEnd(NamedTuple):
    """A tail whose walk ended before its part in a variance had died away, or even its mass."""

    parameter: int
    side: int
    remote: float  # the distance from the fit beyond which an answer may not depend on the draws
    has_mass: bool


class _Ending(NamedTuple):
    fall: float  # in the log of the mass, by the last node
    depth: float  # the same, for its part in a variance
    cut: float  # the value of s beyond which the table is not to be trusted


class Explorer:
    """The sections about a peak, or about a start if there is none. It adds to `open_ends`."""

    def __init__(self, target: Target, peak: Peak, open_ends: list[OpenEnd]) -> None:
        self._target, self._peak, self._open_ends = target, peak, open_ends
        self._size = peak.point.size
        self._normals = np.random.default_rng(0).standard_normal((PROBES, self._size))
        self._normals *= max(2.5 / self._size**0.5, 1)  # so as to reach the tails in a plane too
        self._tried: list[list[int]] = []

    def sections(self, wanted: bool) -> Iterator[Section]:
        """Yield those that the posterior's shape calls for, or else one more if it is `wanted`."""
        small, whole = NEARLY_NORMAL * self._size**0.5, self._departure([])
        if not wanted and self._peak.settled and whole < small:
            return
        # The best to hold is the one given which the others are most nearly normal. That is the
        # spread of some random effects, although the effects' own laws look farther from normal.
        departures = np.array([self._departure([j]) for j in range(self._size)])
        start, order = self._target.evaluations, departures.argsort().tolist()
        for j in (j for j in order if [j] not in self._tried):
            # One that leaves the others no nearer to normal is only a precaution, if it is cheap.
            needed = wanted or departures[j] < 0.75 * whole or not self._peak.settled
            spent = self._target.evaluations - start
            if spent < (EVALUATIONS if needed else EVALUATIONS / 3 - 25 * self._size**2):
                yield from self._section([j])
            if departures[j] < EXACT and self._peak.settled and not wanted:
                return
        # Each of several scales makes a funnel of its own, so they must be held together.
        held, trial, least = order[:1], order[:1], float(departures.min())
        while len(trial) < min(3, self._size - 1) and least > (EXACT if wanted else 2 * small):
            options = [sorted([*trial, k]) for k in order if k not in trial]
            departure, trial = min((self._departure(option), option) for option in options)
            if departure < least * (0.7 if wanted else 0.5):  # a gain that is worth the cost
                held, least = trial, departure
        if len(held) > 1 and held not in self._tried:
            yield from self._section(held)

    def _departure(self, held: list[int]) -> float:
        """Measure the cubic and quartic terms of the log density, with some parameters held."""
        axes = _across(self._peak.axes, held)
        steps = np.multiply.outer([1, 0.5, -0.5, -1], self._normals[:, len(held) :] @ axes.T)
        heights = self._target(self._peak.point + steps.reshape(-1, self._size)).reshape(4, -1)
        terms = np.array([[1, -2, 2, -1], [1, -4, -4, 1]]) @ (heights - self._peak.value) / 1.5
        return float(np.log1p(np.fmin(np.abs(terms).sum(axis=0), 100)).mean())

    def _section(self, held: list[int]) -> Iterator[Section]:
        """Yield the section for up to three parameters, unless the others have no mode then."""
        self._tried.append(held)
        peak = climb(self._target, self._peak.point, _across(self._peak.axes, held), iterations=40)
        if not peak.settled and (self._peak.settled or held != self._tried[0] or len(held) > 1):
            return
        with suppress(ApproximationError):
            # Walk along each parameter in turn, through the highest mass that has been found.
            walks = {}
            for j in held + held[:-1]:
                walks[j] = self._walk(peak, j, held)
                peak = max(walks[j], key=lambda node: _log_marginal(node, held))
            grid = [np.array([node.point[j] for node in _thinned(walks[j], held)]) for j in held]
            nodes = walks[held[0]] if len(held) == 1 else self._fill(peak, grid, held)
            shape = [axis.size for axis in grid]
            modes = np.reshape([node.point for node in nodes], (*shape, self._size))
            roots = np.reshape([node.axes for node in nodes], (*shape, *peak.axes.shape))
            heights = np.reshape([_log_marginal(node, held) for node in nodes], shape)
            heights = np.fmax(heights - np.nanmax(heights), -700)
            yield Section(held, grid, modes, roots, heights, self._leverage(modes))

    def _fill(self, peak: Peak, grid: list[Array], held: list[int]) -> list[Peak]:
        """Return the conditional peak at each node of a grid over the last of the `held`."""
        if not grid:
            return [peak]
        profile = self._profile(peak, held[-len(grid)], held)
        places = (grid[0] - profile.centre) / profile.sd
        found = {s: profile.solve(s) for s in sorted(places, key=abs)}
        return [
            node for s in places for node in self._fill(_as_peak(found[s], peak), grid[1:], held)
        ]

    def _profile(self, peak: Peak, j: int, held: list[int]) -> profiles.Profile:
        """Return the profile along parameter j from a conditional peak, with the rest of `held`."""
        line = _across(self._peak.axes, [k for k in held if k != j])
        line = line @ line[j] / np.linalg.norm(line[j])  # one s.d. of j, with the others following
        root = np.column_stack([line, peak.axes])
        # With this search, a profile asks no more of a posterior than its values.
        target = Standardised(cast(LogPosterior, self._target), peak.point, root, concave=False)
        return profiles.Profile(target, peak.point[j], root[j], "", climb)

    def _walk(self, peak: Peak, j: int, held: list[int]) -> list[Peak]:
        """Return conditional peaks in order of parameter j, out into both of its tails."""
        profile = self._profile(peak, j, held)
        # Draws count as remote beyond a factor of e^12 in a bounded parameter, or 1000 s.d.
        far = 12 if j in self._target.transform.bounded else 1e3 * self._target.sd[j]
        for side in (-1, 1):
            end = self._walk_out(profile, side, held)
            cut = side * (profile.centre + profile.sd * end.cut - self._target.peak.point[j])
            # e^-6 of a variance is below its error, so this makes good any walk that was cut short.
            if end.depth > DEPTH / 2:
                self._open_ends[:] = [
                    e for e in self._open_ends if e[:2] != (j, side) or e.remote == far
                ]
            elif len(held) == 1 and peak.settled:
                self._open_ends.append(OpenEnd(j, side, min(cut, far), end.fall < DEPTH / 2))
        if len(profile.sections) < 3:
            raise ApproximationError("There is no room to walk.")
        return [_as_peak(node, peak) for node in profile.sections]

    def _walk_out(self, profile: profiles.Profile, side: int, held: list[int]) -> _Ending:
        """Add nodes to a profile on one side, until its tail dies away or cannot be followed."""
        last = min(profile.sections, key=lambda node: abs(node.s))
        step, fall, depth = 0.7, 0.0, 0.0
        for _ in range(MOST_NODES):
            if not (node := profile.solve(last.s + side * step)) or not self._is_sound(node):
                profile.sections = [known for known in profile.sections if known is not node]
                if (step := step / 3) > 1e-4 * abs(last.s) + 1e-6:
                    continue
                # It has met an edge. If the density rises steeply to it, that is a pole.
                places, heights = np.transpose([(n.s, n.log_marginal) for n in profile.sections])
                pole = last.log_marginal > np.interp(0.99 * last.s, places, heights) + 1
                return _Ending(fall, depth, 0.99 * last.s if pole else side * np.inf)
            fall = max(known.log_mass_beyond for known in profile.sections) - node.log_mass_beyond
            if (depth := fall - float(self._leverage(node.point))) > DEPTH:
                break
            # The next step changes the log of the marginal by about 1.5, or more far down, and the
            # log of each conditional width by at most about 0.7.
            before, after = (_widths(each.axes, held) for each in (last, node))
            stretch = np.abs(np.log(after / before)).max(initial=1e-9) / 0.7
            change = abs(node.log_marginal - last.log_marginal) / (1.5 + fall / 3)
            last, step = node, step * np.clip(1 / max(stretch, change), 0.5, 1.6)
        return _Ending(fall, depth, last.s - side * step)

    def _is_sound(self, node: profiles.Section) -> bool:
        """Say whether rounding leaves a few digits in a node's width and in its height."""
        sd = standard_deviations(node.axes)
        scaled = (node.axes / (sd + 1e3 * EPS * np.abs(node.point) + 1e-300)[:, None])[sd > 0]
        narrowest = np.linalg.svd(scaled, compute_uv=False).min(initial=1)
        floor = 1e3 * EPS * np.max(np.abs(node.point[sd > 0]) / sd[sd > 0], initial=1)
        return bool(narrowest > floor and not self._target.is_noisy(node.point[None])[0])

    def _leverage(self, u: Array) -> Array:
        """Return the log of the greatest squared distance of a parameter from the fit, in s.d."""
        centre, step = self._target.peak.point, self._target.sd / 4
        origin, nearby = self._target.parameters(np.array([centre, centre + step]))
        distances = (self._target.parameters(u) - origin) / (4 * (nearby - origin))
        return 2 * np.log1p(np.abs(distances).max(axis=-1))


def _as_peak(node: profiles.Section | None, first: Peak) -> Peak:
    """Return a node of a profile that began at `first`. One outside the support has no mass."""
    if node is None:
        return first._replace(value=-np.inf)
    return Peak(node.point, first.value + node.log_profile, node.axes, 0.0)


def _log_marginal(node: Peak, held: list[int]) -> float:
    return node.value + log_determinant(np.delete(node.axes, held, axis=0))


def _widths(axes: Array, held: list[int]) -> Array:
    """Return the s.d. of each other parameter, given the held ones and those before it."""
    return cholesky_root(np.delete(axes, held, axis=0)).diagonal()


def _thinned(nodes: list[Peak], held: list[int]) -> list[Peak]:
    chosen = np.linspace(
        0, len(nodes) - 1, min(len(nodes), MOST_ON_AXIS.get(len(held), len(nodes)))
    )
    return [nodes[i] for i in chosen.round().astype(int)]


def _across(axes: Array, held: list[int]) -> Array:
    """Return a root of the covariance of the normal law with these `axes`, given the `held`."""
    if not held:
        return axes
    across = axes @ np.linalg.qr(axes[held].T, mode="complete").Q[:, len(held) :]
    across[held] = 0
    return across
