"""The posterior that importance sampling aims at, with each parameter mapped to the whole line."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._validation import EPS, Array, Mask, as_bounds, as_floats, as_vector
from bayesasym.errors import ApproximationError, NotIdentifiedError
from bayesasym.normal.climb import AtRows, Peak, climb
from bayesasym.normal.fit import Fit
from bayesasym.normal.laplace import laplace, read_names
from bayesasym.normal.log_density import Function, LogDensity, is_domain_error
from bayesasym.normal.log_posterior import FittedDensity, standard_deviations

# --------------------------------------------------------------------------------------------------
# The change of variables that takes bounded parameters to the whole line.

# A function can square a parameter within this factor of 1 without overflow.
FLOAT_RANGE = 1e150


class Transform:
    """The log of the distance from a parameter's one bound, or the logit between its two.

    Each method takes one point, or one in each row. ``u`` is a point on the line.
    """

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper = lower, upper
        self.bounded = np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))
        low, high = lower[self.bounded], upper[self.bounded]
        self._width = high - low
        self._between = np.isfinite(self._width)
        self._log_width = np.log(self._width, where=self._between, out=np.zeros(low.size))
        self._end = np.where(np.isfinite(low), low, high)
        self._inward = np.where(np.isfinite(low), 1.0, -1.0)

    def to_line(self, parameters: Array) -> Array:
        """Return the u of a point that lies inside the bounds."""
        u, t = parameters.copy(), parameters[..., self.bounded]
        rest = np.where(self._between, self.upper[self.bounded] - t, 1)
        u[..., self.bounded] = self._inward * np.log(np.abs(t - self._end) / rest)
        return u

    def from_line(self, u: Array) -> tuple[Array, Array]:
        """Return the parameters, and the log of the Jacobian."""
        parameters = u.copy()
        log_distance = log_slope = self._inward * u[..., self.bounded]
        if self._between.any():
            log_odds_plus_one = self._between * np.logaddexp(0, log_distance)
            log_distance = log_distance + self._log_width - log_odds_plus_one
            log_slope = log_distance - log_odds_plus_one
        parameters[..., self.bounded] = self._end + self._inward * np.exp(log_distance)
        return parameters, log_slope.sum(axis=-1)

    def resolved_range(self, margin: float = 1.0) -> tuple[Array, Array]:
        """Return the range that floats can tell from the bounds and from overflow.

        Each end is moved inwards by the factor `margin`.
        """
        far = FLOAT_RANGE / margin
        with np.errstate(invalid="ignore"):
            lowest = self.lower + margin * EPS * np.abs(self.lower) + 1 / far
            highest = self.upper - margin * EPS * np.abs(self.upper) - 1 / far
        return np.fmax(lowest, -far), np.fmin(highest, far)

    def label(self, names: list[str]) -> list[str]:
        """Name the entries of u."""
        labels = list(names)
        for i, between in zip(self.bounded, self._between, strict=True):
            labels[i] = f"{'logit' if between else 'log'} {names[i]}"
        return labels


def within(points: Array, ends: tuple[Array, Array]) -> Mask:
    """Say for each entry whether it lies strictly between its two ends."""
    return (points > ends[0]) & (points < ends[1])


def read_bounds(bounds: ArrayLike | None, start: Array, names: list[str]) -> Transform:
    """Check a pair ``(lower, upper)`` for each parameter, in which None is no bound."""
    pairs = [None] * start.size if bounds is None else _pairs(bounds, names)
    ends = []
    for name, pair, value in zip(names, pairs, start, strict=True):
        if isinstance(pair, tuple | list) and len(pair) == 2:
            pair = [-np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]]
        lower, upper = (-np.inf, np.inf) if pair is None else as_bounds(pair, f"bounds of {name}")
        if not lower < value < upper:
            raise ValueError(
                f"start must lie strictly inside the bounds, but {name} starts at {value:g}, "
                f"and its bounds are ({lower:g}, {upper:g})."
            )
        ends.append((lower, upper))
    return Transform(*np.transpose(ends))


def _pairs(bounds: object, names: list[str]) -> list[object]:
    if isinstance(bounds, dict):
        if unknown := [name for name in bounds if name not in names]:
            raise ValueError(f"bounds names {unknown[0]!r}, but the parameters are {names}.")
        return [bounds.get(name) for name in names]
    if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != len(names):
        raise ValueError(
            f"bounds must list a pair (lower, upper) for each of {names}, not be {bounds!r}."
        )
    return list(bounds)


# --------------------------------------------------------------------------------------------------
# The log posterior in those unbounded parameters, from a fit or from a reader's function.

MOST_PARAMETERS = 200  # far beyond where importance sampling is the right tool
# How many times farther out, or nearer to a bound, a line is followed. A vague prior has turned
# down by the last, which still leaves six digits in the other parameters.
FACTORS = np.array([1e6, 1e8, 1e10])


class Target:
    """A log posterior of the unbounded parameters u. Its `peak` is a start if it is not settled."""

    def __init__(
        self,
        log_density: AtRows,
        peak: Peak,
        transform: Transform,
        names: list[str],
        fit: Fit | None,
    ) -> None:
        self._log_density, self.peak, self.transform = log_density, peak, transform
        self.names, self.fit, self.concave = names, fit, fit is not None and fit.target.concave
        self.sd, self.evaluations = standard_deviations(peak.axes), 0

    def __call__(self, u: Array) -> Array:
        """Evaluate at each row."""
        self.evaluations += len(u)
        return self._log_density(u)

    def parameters(self, u: Array) -> Array:
        """Return the reader's parameters at each row."""
        return self.transform.from_line(u)[0]

    def is_noisy(self, u: Array) -> Mask:
        """Mark the rows at which the last digits of the point move the log density by 0.05.

        The search for such noise leaves out the depths, where a large value is rounded harmlessly.
        """
        heights = self(np.concatenate([u * (1 + k * EPS) for k in (0, 16, -48)])).reshape(3, -1)
        return np.asarray((np.ptp(heights, axis=0) > 0.05) & (heights[0] > self.peak.value - 1e6))


class Lines:
    """Integrals that are known to diverge, however far out that happens.

    By Fubini's theorem, an integral is infinite if it is so along the lines through typical points,
    the `bases`, on which only one parameter moves. Only the lines on which the posterior falls no
    faster than a power are kept, so there are seldom any.
    """

    def __init__(self, target: Target, bases: Array) -> None:
        size, bounded = target.sd.size, target.transform.bounded
        lengths, log_spacing = np.outer(target.sd, FACTORS), np.tile(np.log(FACTORS), (size, 1))
        lengths[bounded], log_spacing[bounded] = np.log(FACTORS), 0  # their u is a log already
        steps = lengths[:, :, None] * np.eye(size)[:, None]
        steps = np.concatenate([-steps, steps])
        # A line starts from the peak's own value if that is farther along it.
        behind = np.maximum(np.sign(steps) * (target.peak.point - bases[:, None, None]), 0)
        u = bases[:, None, None] + steps + np.sign(steps) * behind  # by base, line and factor
        # This is the mass in each unit of log distance.
        log_mass = target(u.reshape(-1, size)).reshape(u.shape[:-1]) + np.tile(log_spacing, (2, 1))
        slow = (np.diff(log_mass) > -50).all(axis=(0, 2))  # a power above about -10
        self._log_mass = log_mass[:, slow]
        self._names = [target.names[line % size] for line in np.flatnonzero(slow)]
        self.points = target.parameters(u[:, slow].reshape(-1, size))

    def diverging(self, values: Array) -> str | None:
        """Name a parameter along which a function with these `values` at `points` has no mean."""
        rises = np.diff(self._log_mass + np.log(np.abs(values)).reshape(self._log_mass.shape))
        # Rounding would not rise twice by the same amount, nor a hundred times as much again.
        steady = (np.ptp(rises, axis=2) < 0.5) | (np.abs(rises[..., 1] / rises[..., 0] - 100) < 1)
        diverges = (steady & (rises.min(axis=2) > -1e-3)).all(axis=0)  # a smaller fall is rounding
        return self._names[diverges.argmax()] if diverges.any() else None


def from_fit(fit: Fit) -> Target:
    """Aim at the posterior that `fit` approximates."""
    _require_few(fit.mode.size)
    peak = Peak(fit.mode, float(fit._at_rows(fit.mode[None])[0]), fit.root, 0.0)
    return Target(fit._at_rows, peak, read_bounds(None, fit.mode, fit.names), fit.names, fit)


@np.errstate(all="ignore")
def from_function(
    function: Function,
    start: ArrayLike,
    bounds: ArrayLike | None,
    names: Sequence[str] | None,
    vectorized: bool,
) -> Target:
    """Aim at a reader's log density, once it is unbounded and its peak is found."""
    point = as_vector(start, "start")
    _require_few(point.size)
    labels = read_names(names, point.size)
    transform = read_bounds(bounds, point, labels)
    own = _Vectorized(function) if vectorized else LogDensity(function)
    try:
        own.at_start(point)
    except (TypeError, ValueError, IndexError) as error:
        takes = "a 2-D array with a point in each row" if vectorized else "one 1-D array"
        error.add_note(f"With vectorized={vectorized}, log_density is called with {takes}.")
        raise
    density = _Unbounded(own, transform)
    origin = transform.to_line(point)
    fit = _try_fit(density, origin, transform.label(labels))
    if fit is None:  # there is a corner, an edge or a funnel, or the search was only slow
        peak = climb(density.at_rows, origin, np.eye(point.size), iterations=40)
        fit = _try_fit(density, peak.point, transform.label(labels)) if peak.settled else None
    if fit is not None:
        peak = Peak(fit.mode, density(fit.mode), fit.root, 0.0)
    elif not peak.settled:
        peak = Peak(origin, density(origin), np.eye(point.size) / 2, 0.0, settled=False)
    return Target(FittedDensity(density, peak.point, peak.axes), peak, transform, labels, fit)


def _try_fit(density: "_Unbounded", start: Array, names: list[str]) -> Fit | None:
    """Return the normal fit, unless there is none or the search goes on and on down a funnel."""
    density.calls_left = 3000 + 15 * start.size**2  # a fit seldom takes a tenth of this
    try:
        return laplace(density.at_point, start, names=names)
    except NotIdentifiedError as error:
        raise NotIdentifiedError(
            f"{error} As it stands, the posterior is improper. The entries are {', '.join(names)}."
        ) from None
    except ApproximationError:
        return None
    finally:
        density.calls_left = np.inf


class _Vectorized(LogDensity):
    """A reader's function that takes a point in each row."""

    def __init__(self, function: Function) -> None:
        self._of_rows = LogDensity(function).function
        super().__init__(lambda point: self._checked(point[None]))

    def at_rows(self, points: Array) -> Array:
        try:
            values = self._checked(points.copy())
        except (ValueError, ArithmeticError) as error:
            if not is_domain_error(error):
                raise
            return super().at_rows(points)  # one point outside the support spoils its batch
        return np.where(np.isfinite(values), values, -np.inf)

    def _checked(self, points: Array) -> Array:
        values = as_floats(self._of_rows(points), "log_density(points)")
        if values.shape not in ((len(points),), (len(points), 1)):
            raise ValueError(
                f"With vectorized=True, log_density must return a number for each row, but for "
                f"points of shape {points.shape} it returned shape {values.shape}."
            )
        return values.ravel()


class _Unbounded(LogDensity):
    """The log density of the unbounded parameters, which has the Jacobian in it."""

    def __init__(self, own: LogDensity, transform: Transform) -> None:
        self._own, self._transform, self._ends = own, transform, transform.resolved_range()
        self.calls_left = np.inf
        super().__init__(self.at_point)

    def at_rows(self, points: Array) -> Array:
        parameters, log_jacobian = self._transform.from_line(points)
        inside = within(parameters, self._ends).all(axis=1)
        values = np.full(len(points), -np.inf)
        if inside.any():
            values[inside] = self._own.at_rows(parameters[inside]) + log_jacobian[inside]
        return values

    def at_point(self, point: Array) -> float:
        self.calls_left -= 1
        if self.calls_left < 0:
            raise ApproximationError("The search for a mode has not ended.")
        if not self._transform.bounded.size:
            return self._own.at_scratch(point)
        parameters, log_jacobian = self._transform.from_line(point)
        inside = within(parameters, self._ends).all()
        return self._own.at_scratch(parameters) + float(log_jacobian) if inside else -np.inf


def _require_few(size: int) -> None:
    if size > MOST_PARAMETERS:
        raise ValueError(f"There are {size} parameters; the most is {MOST_PARAMETERS}. Use MCMC.")
