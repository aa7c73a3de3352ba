"""The exact posterior of two parameters, on a grid."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate, optimize

from bayesasym.errors import ApproximationError
from bayesasym.exact.floats import first_true
from bayesasym.fit import Fit
from bayesasym.inputs import Array, Bounds, as_floats, as_level, require

TOLERANCE = 1e-5
STRETCH = 2.0


class GridPosterior:
    """The posterior that a two-parameter `Fit` approximates, by the trapezoidal rule.

    The grid follows the fit's axes and widens away from the mode. It is extended and refined
    until probabilities and moments (in standard deviations) move by less than 1e-5. It can
    miss a second mode that lies far from the first.

    Parameters
    ----------
    fit : Fit
    along : array_like or str, optional
        The linear combination, or the named parameter, that is constant along each row.

    Attributes
    ----------
    points : ndarray of shape (2, m, m)
    density, weights : ndarray of shape (m, m)
        The posterior density at each point, and the probability that the point stands for.

    Examples
    --------
    >>> import bayesasym as ba
    >>> GridPosterior(ba.logistic(*ba.datasets.bioassay())).mean().round(3)
    array([ 1.315, 11.636])
    """

    def __init__(self, fit: Fit, along: Any = (1, 0)) -> None:
        if not isinstance(fit, Fit) or fit.mode.size != 2:
            raise ValueError("fit must come from laplace or logistic, with exactly two parameters.")
        self.fit = fit
        first = fit.weights(along) @ fit.root
        self._turn = np.array([first, [-first[1], first[0]]]).T / np.linalg.norm(first)
        reach, spacing = 2.5, 1 / 16
        while reach / spacing <= 400:
            self._lay(reach, spacing)
            leverage = self.weights * (1 + (self._z**2).sum(axis=0))
            if not leverage.sum() - leverage[4:-4, 4:-4].sum() < TOLERANCE * leverage.sum():
                reach += 1
            elif np.abs(self._summary(1) - self._summary(2)).max() > TOLERANCE:
                spacing /= 2
            else:
                return
        raise ApproximationError(
            "No grid settles on this posterior: its tails are too heavy, or it is cut off or too "
            "sharply curved. Change to parameters that are unbounded, or use MCMC."
        )

    def _lay(self, reach: float, spacing: float) -> None:
        self._axis = np.linspace(-reach, reach, 2 * round(reach / spacing) + 1)
        self._z = STRETCH * np.sinh(np.array(np.meshgrid(self._axis, self._axis, indexing="ij")))
        standard = np.moveaxis(self._z, 0, -1) @ self._turn.T
        self.points = np.moveaxis(self.fit.mode + standard @ self.fit.root.T, -1, 0)
        heights = self.fit.target(standard.reshape(-1, 2)).reshape(standard.shape[:2])
        widths = STRETCH * np.cosh(self._axis) * spacing
        self._areas = np.outer(widths, widths)
        relative = np.exp(heights - heights.max())
        mass = (relative * self._areas).sum()
        volume = abs(np.linalg.det(self.fit.root))
        self.weights, self.density = relative * self._areas / mass, relative / mass / volume
        self._log_mass = float(heights.max() + np.log(mass * volume))

    @property
    def log_evidence(self) -> float:
        """The log of the integral of the unnormalised posterior, if the fit has an evidence."""
        self.fit.require_evidence()
        return self._log_mass

    def _summary(self, stride: int) -> Array:
        z, weights = self._z[:, ::stride, ::stride], self.weights[::stride, ::stride] * stride**2
        return (np.array([np.ones_like(weights), *z, *z**2 / 10]) * weights).sum(axis=(1, 2))

    def expect(self, function: Callable[[Array, Array], Any]) -> Any:
        """Return the posterior mean of ``function(first, second)``, which takes arrays."""
        return (np.asarray(function(*self.points)) * self.weights).sum(axis=(-2, -1))

    def mean(self) -> Array:
        """Return the posterior mean."""
        return self.expect(lambda *point: point)

    def cov(self) -> Array:
        """Return the posterior covariance."""
        return np.cov(self.points.reshape(2, -1), aweights=self.weights.ravel(), ddof=0)

    def distance(self) -> float:
        """Return the total variation distance from the normal fit, to about 1% of its value."""
        normal = np.exp(-(self._z**2).sum(axis=0) / 2) * self._areas / (2 * np.pi)
        return float(np.abs(self.weights - normal).sum() / 2)

    def level(self, probability: float) -> float:
        """Return the density on the contour that encloses `probability`."""
        target, heights = as_level(probability), np.log(self.density + 1e-300)
        # A cell that the contour crosses counts in part, by how the height changes across it.
        ramp = np.hypot(*np.gradient(heights)) + 1e-12

        def excess(height: float) -> float:
            return (self.weights * np.clip(0.5 + (heights - height) / ramp, 0, 1)).sum() - target

        return float(np.exp(optimize.brentq(excess, heights.max() - 2000, heights.max() + 2000)))

    def marginal(self, weights: Any) -> "Marginal":
        """Return the exact law of ``weights @ parameters``, or of one named parameter."""
        turned, normal = GridPosterior(self.fit, weights), self.fit.marginal(weights)
        return Marginal(turned._axis, turned.weights.sum(axis=1), normal.mean(), normal.std())


class Marginal:
    """One linear combination under a `GridPosterior`, with pdf, cdf, ppf and interval."""

    def __init__(self, axis: Array, masses: Array, centre: float, sd: float) -> None:
        self._centre, self._scale, self._reach = centre, STRETCH * sd, axis[-1]
        self._density = interpolate.make_interp_spline(axis, masses / (axis[1] - axis[0]), k=5)
        self._integral = self._density.antiderivative()

    def _position(self, t: Any) -> Array:
        return np.arcsinh((as_floats(t, "t") - self._centre) / self._scale)

    def pdf(self, t: Any) -> Any:
        """Return the density at `t`."""
        u = self._position(t)
        inside = np.clip(u, -self._reach, self._reach)
        return (
            np.maximum(self._density(inside), 0) * (u == inside) / self._scale / np.cosh(inside)
        )[()]

    def cdf(self, t: Any) -> Any:
        """Return the probability below `t`."""
        u = np.clip(self._position(t), -self._reach, self._reach)
        return np.clip(self._integral(u) / self._integral(self._reach), 0, 1)[()]

    def ppf(self, q: Any) -> Any:
        """Return the point with probability `q` below it."""
        levels = as_floats(q, "q")
        require((levels > 0) & (levels < 1), levels, "q", "lie between 0 and 1")
        half = np.full(levels.size, self._scale * np.sinh(self._reach))
        found = first_true(
            lambda t: self.cdf(t) >= levels.reshape(-1, 1), self._centre - half, self._centre + half
        )
        return found.reshape(levels.shape)[()]

    def interval(self, level: float = 0.95) -> Bounds:
        """Return the interval of probability `level` that leaves equal tails."""
        lower, upper = self.ppf((1 + np.array([-1, 1]) * as_level(level)) / 2)
        return float(lower), float(upper)
