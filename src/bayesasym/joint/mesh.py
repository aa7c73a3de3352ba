"""A posterior tabulated on a square mesh, for the trapezoidal rule.

The nodes are evenly spaced in u, and lie at z = STRETCH sinh(u) in the fit's standard units. So
they are evenly spread near the mode, and a few more reach far into a heavy tail.
"""

import numpy as np
from scipy import ndimage

from bayesasym._validation import Array, Mask
from bayesasym.errors import ApproximationError
from bayesasym.normal.fit import Fit

TOLERANCE = 1e-5  # the accuracy that `GridPosterior` states, for probabilities and in s.d.
STRETCH = 2.0  # nodes are nearly even out to 2 standard deviations, where most of the mass lies
SPACING = 1 / 8  # a quarter of a standard deviation at the mode
REACH = 2.5  # 12 standard deviations
RIM = 0.25  # the width in u of the border whose mass is a guide to all that lies beyond
MOST_NODES = 801  # along a side: some seconds of calls to a Python function


class RoundingError(ApproximationError):
    """No negligible valley parts the posterior's mass from the region that rounding spoils."""


class Mesh:
    """The log posterior at each node, and the probability that the node stands for.

    `rotation` turns the standard units. `log_values` holds the log posterior where it is already
    known, and NaN elsewhere.
    """

    def __init__(self, fit: Fit, rotation: Array, spacing: float, log_values: Array) -> None:
        self.fit, self.rotation, self.spacing, self._computed = fit, rotation, spacing, log_values
        self.axis: Array = (
            np.arange(len(log_values), dtype=float) - len(log_values) // 2
        ) * spacing
        self.z, self.areas = nodes(self.axis, self.axis), areas(self.axis, self.axis)
        new = np.isnan(log_values)
        log_values[new] = self.log_posterior(self.z[:, new])
        self.spurious = self._spurious_peaks()
        self.log_values = np.where(self.spurious, -np.inf, log_values)
        masses = np.exp(self.log_values - self.log_values.max()) * self.areas
        self.weights = masses / masses.sum()
        self.log_mass = float(self.log_values.max() + np.log(masses.sum()))

    def wider(self) -> "Mesh | None":
        """Return a mesh that reaches further, or None if it would be too large."""
        # An even number of nodes, so that every other node still makes the coarser mesh.
        extra = round(max(2 * RIM, self.axis[-1] / 8) / self.spacing / 2) * 2
        return self._next(self.spacing, np.pad(self._computed, extra, constant_values=np.nan))

    def finer(self) -> "Mesh | None":
        """Return a mesh of half the spacing, or None if it would be too large."""
        return self._next(self.spacing / 2, _interleaved(self._computed))

    def _next(self, spacing: float, log_values: Array) -> "Mesh | None":
        if len(log_values) > MOST_NODES:
            return None
        return _tabulate(self.fit, self.rotation, spacing, log_values)

    def log_posterior(self, z: Array) -> Array:
        """Evaluate at each column of `z`."""
        return self.fit.target((self.rotation @ z).T)

    def parameters(self, z: Array) -> Array:
        """Convert from standard units, with the two coordinates along the first axis."""
        columns = self.fit.mode[:, None] + self.fit.root @ self.rotation @ z.reshape(2, -1)
        return columns.reshape(z.shape)

    def integrate(self, values: Array) -> Array:
        """Apply the trapezoidal rule over the last two axes."""
        return np.tensordot(values, self.weights, 2)

    def spacing_error(self, values: Array) -> Array:
        """Return how far the integral moves when every other row and column is left out."""
        coarse = np.tensordot(values[..., ::2, ::2], 4 * self.weights[::2, ::2], 2)
        return np.abs(coarse - self.integrate(values))

    def rim(self) -> Array:
        """Return 1 at the outermost nodes, and 0 elsewhere."""
        outer = np.abs(self.axis) > self.axis[-1] - RIM
        return (outer[:, None] | outer).astype(float)

    def edge(self, width: int) -> Mask:
        """Mark the nodes that have both mass and a point outside the support within a square."""
        outside = ndimage.maximum_filter(self._computed == -np.inf, width)
        # No ratio of two parameters is large enough to make a smaller weight matter.
        return outside & ndimage.maximum_filter(self.weights > 1e-30, width)

    def rounding_on_the_way(self, z: Array) -> bool:
        """Say whether rounding swamps the log posterior somewhere between the mode and `z`.

        Over such short steps a fourth difference of a smooth function is all rounding.
        """
        length = np.hypot(*z)
        # At 32 places, spaced like the nodes, take five points 1e-5 of the radius apart.
        radii = np.sinh(np.linspace(0, np.arcsinh(length), 32))
        shares = np.outer(radii / length, 1 + 1e-5 * np.arange(-2, 3))
        log_values = self.log_posterior(np.outer(z, shares)).reshape(shares.shape)
        log_values = log_values[np.isfinite(log_values).all(axis=1)]
        noise = np.abs(np.diff(log_values, 4))[:, 0]
        # A fourth difference has 8 times the noise of one value, hence the 10 tolerances.
        # The second term excuses the ordinary rounding of a very low value.
        return bool((noise > 10 * TOLERANCE + 1e-11 * np.abs(log_values[:, 0])).any())

    def _spurious_peaks(self) -> Mask:
        """Mark the patches of mass that lie beyond a negligible valley and are made by rounding.

        A difference of huge terms, such as two log gamma functions, is noise far from the mode,
        and can be higher there than at the mode itself.
        """
        middle = (self.axis.size // 2,) * 2
        # Each node's share of the variance, per unit area in u, as if the mass were the normal's.
        leverage = self.areas / self.spacing**2 * (1 + (self.z**2).sum(axis=0)) / (2 * np.pi)
        # An exponential tail that is cut where this is 100 tolerances loses about one.
        matters = self._computed - self._computed[middle] + np.log(leverage) > np.log(
            100 * TOLERANCE
        )
        patches, _ = ndimage.label(matters)
        spurious = np.zeros_like(matters)
        for label, box in enumerate(ndimage.find_objects(patches), start=1):
            patch = patches[box] == label
            top = self.z[:, *box][:, patch][:, self._computed[box][patch].argmax()]
            if top.any() and self.rounding_on_the_way(top):
                if label == patches[middle]:
                    raise RoundingError(
                        "Rounding swamps the log density in a tail that still holds mass, towards "
                        f"{self.parameters(top).round(2)}. Rewrite it so that no huge terms "
                        "cancel there, or use a prior with a lighter tail."
                    )
                spurious[box] |= patch
        return spurious


def nodes(rows: Array, columns: Array) -> Array:
    """Return z, of shape (2, m, m), for the given values of u along each side."""
    z = np.empty((2, rows.size, columns.size))
    z[0], z[1] = STRETCH * np.sinh(rows)[:, None], STRETCH * np.sinh(columns)
    return z


def areas(rows: Array, columns: Array) -> Array:
    """Return the area in z that each node stands for."""
    return np.outer(np.cosh(rows), np.cosh(columns)) * (STRETCH * (rows[1] - rows[0])) ** 2


def _interleaved(log_values: Array) -> Array:
    """Put a row and a column of unknown log_values between each two known ones."""
    finer = np.full((2 * len(log_values) - 1,) * 2, np.nan)
    finer[::2, ::2] = log_values
    return finer


def _tabulate(fit: Fit, rotation: Array, spacing: float, log_values: Array) -> Mesh:
    try:
        return Mesh(fit, rotation, spacing, log_values)
    except RoundingError as error:
        if spacing < SPACING:
            raise ApproximationError(str(error)) from None
        # The coarsest mesh can step right over the valley.
        return _tabulate(fit, rotation, spacing / 2, _interleaved(log_values))


def settled_mesh(fit: Fit, rotation: Array) -> Mesh:
    """Widen and refine a mesh until its mass and first two moments stop changing."""
    size = 2 * round(REACH / SPACING) + 1
    mesh: Mesh | None = _tabulate(fit, rotation, SPACING, np.full((size, size), np.nan))
    while mesh is not None:
        leverage = 1 + (mesh.z**2).sum(axis=0)
        # The change is the coarser mesh's error, and far above ours. So the second moments,
        # which settle last, are allowed 10 tolerances.
        moments = np.array([np.ones_like(leverage), *mesh.z, *mesh.z**2 / 10])
        if not mesh.integrate(leverage * mesh.rim()) < TOLERANCE * mesh.integrate(leverage):
            mesh = mesh.wider()
        elif mesh.spacing_error(moments).max() > TOLERANCE:
            mesh = mesh.finer()
        else:
            return mesh
    raise ApproximationError(
        "No grid settles on this posterior: its tails are too heavy, or it is cut off or too "
        "sharply curved. Change to parameters that are unbounded, or use JointPosterior."
    )
