"""The exact posterior of two parameters, on a grid."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import interpolate

from bayesasym._floats import first_true
from bayesasym._validation import Array, Bounds, as_floats, as_level, require
from bayesasym.joint.expectation import Function, expectation
from bayesasym.joint.mesh import SPACING, STRETCH, Mesh, settled_mesh
from bayesasym.joint.shifts import contour_density
from bayesasym.normal.fit import Fit


class GridPosterior:
    """The posterior that a two-parameter `Fit` approximates, by the trapezoidal rule.

    The grid follows the fit's axes and widens away from the mode. It is extended and refined
    until probabilities and moments (in standard deviations) move by less than 1e-5. It can
    miss a second mode that lies far from the first. A peak that is made by rounding, out where
    the posterior is negligible, is left out.

    Parameters
    ----------
    fit : Fit
    along : array_like, mapping or str, optional
        The linear combination, or the named parameter, that is constant along each row.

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
        self._mesh = settled_mesh(fit, _turn(fit, along))
        self._volume = float(abs(np.linalg.det(fit.root)))

    @cached_property
    def _drawn(self) -> Mesh:
        return _fine(self._mesh)

    @cached_property
    def points(self) -> Array:
        """The two parameters at each point of a grid fine enough to draw, with shape (2, m, m)."""
        return self._drawn.parameters(self._drawn.z)

    @cached_property
    def weights(self) -> Array:
        """The probability that each of the `points` stands for, with shape (m, m)."""
        return self._drawn.weights

    @cached_property
    def density(self) -> Array:
        """The posterior density at each of the `points`, with shape (m, m)."""
        return self.weights / self._drawn.areas / self._volume

    @property
    def log_evidence(self) -> float:
        """The log of the integral of the unnormalised posterior, if the fit has an evidence."""
        self.fit.require_evidence()
        return self._mesh.log_mass + float(np.log(self._volume))

    def expect(self, function: Function) -> Any:
        """Return the posterior mean of ``function(first, second)``, which takes arrays.

        The grid is extended and refined for the function. The error is below 1e-5 of the
        function's standard deviation if it is smooth, and 1e-3 if it jumps, or all but does.
        For an indicator it is below 1e-3. The function may be undefined where the posterior has
        no mass. A spike on a smooth function can be missed if it is narrower than a tenth of the
        parameters' standard deviations.

        Raises
        ------
        ApproximationError
            If the mean is infinite or undefined, or cannot be found to that accuracy.

        Examples
        --------
        >>> import bayesasym as ba
        >>> grid = ba.GridPosterior(ba.logistic(*ba.datasets.bioassay()))
        >>> print(f"{grid.expect(lambda intercept, slope: slope > 10):.2f}")
        0.55
        """
        if not callable(function):
            raise ValueError(f"function must be a function of two arrays, not {function!r}.")
        return expectation(self._mesh, function)

    def mean(self) -> Array:
        """Return the posterior mean."""
        return self._mesh.parameters(self._mesh.integrate(self._mesh.z))

    def cov(self) -> Array:
        """Return the posterior covariance."""
        points = self._mesh.parameters(self._mesh.z).reshape(2, -1)
        return np.cov(points, aweights=self._mesh.weights.ravel(), ddof=0)

    def distance(self) -> float:
        """Return the total variation distance from the normal fit, to about 1% of its value."""
        normal = np.exp(-(self._mesh.z**2).sum(axis=0) / 2) * self._mesh.areas / (2 * np.pi)
        return float(np.abs(self._mesh.weights - normal).sum() / 2)

    def level(self, probability: float) -> float:
        """Return the density on the contour that encloses `probability`."""
        return contour_density(self._mesh, as_level(probability)) / self._volume

    def marginal(self, weights: Any) -> "Marginal":
        """Return the exact law of ``weights @ parameters``, or of one named parameter."""
        mesh = _fine(settled_mesh(self.fit, _turn(self.fit, weights)))
        normal = self.fit.marginal(weights)
        return Marginal(mesh.axis, mesh.weights.sum(axis=1), normal.mean(), normal.std())


def _fine(mesh: Mesh) -> Mesh:
    """Refine the coarsest mesh, which does for integrals but not for contours or small tails."""
    return (mesh.finer() if mesh.spacing == SPACING else None) or mesh


def _turn(fit: Fit, along: Any) -> Array:
    """Return the rotation of the standard units that makes `along` their first coordinate."""
    first = fit.weights(along) @ fit.root
    return np.array([first, [-first[1], first[0]]]).T / np.hypot(*first)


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
