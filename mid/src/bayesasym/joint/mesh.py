"""A posterior tabulated on a square mesh, for the trapezoidal rule.

The nodes are evenly spaced in u, and lie at z = STRETCH sinh(u) in the fit's standard units. So
they are evenly spread near the mode, and a few more reach far into a heavy tail.
"""

import numpy as np
from scipy import ndimage

from bayesasym._validation import Array
from bayesasym.errors import ApproximationError
from bayesasym.normal.fit import Fit

TOLERANCE = 1e-5
STRETCH = 2.0
SPACING = 1 / 8  # a quarter of a standard deviation at the mode
REACH = 2.5  # 12 standard deviations
RIM = 0.25  # the width in u of the border whose mass stands for all that lies beyond
MOST_NODES = 801  # along a side: some seconds of calls to a Python function


class RoundingError(ApproximationError):
    """No negligible valley parts the posterior's mass from the region that rounding spoils."""


class Mesh:
    """The log posterior at each node, and the probability that the node stands for.

    `turn` is a rotation of the standard units. `heights` holds the log posterior where it is
    already known, and NaN elsewhere.
    """

    def __init__(self, fit: Fit, turn: Array, spacing: float, heights: Array) -> None:
        self.fit, self.turn, self.spacing, self._raw = fit, turn, spacing, heights
        self.axis: Array = (np.arange(len(heights), dtype=float) - len(heights) // 2) * spacing
        self.z, self.areas = nodes(self.axis, self.axis), areas(self.axis, self.axis)
        new = np.isnan(heights)
        heights[new] = self.log_posterior(self.z[:, new])
        self.spurious = self._spurious_peaks()
        self.heights = np.where(self.spurious, -np.inf, heights)
        masses = np.exp(self.heights - self.heights.max()) * self.areas
        self.weights = masses / masses.sum()
        self.log_mass = float(self.heights.max() + np.log(masses.sum()))

    def wider(self) -> "Mesh | None":
        """Return a mesh that reaches further, or None if it would be too large."""
        extra = round(max(2 * RIM, self.axis[-1] / 8) / self.spacing / 2) * 2
        return self._next(self.spacing, np.pad(self._raw, extra, constant_values=np.nan))

    def finer(self) -> "Mesh | None":
        """Return a mesh of half the spacing, or None if it would be too large."""
        return self._next(self.spacing / 2, _interleaved(self._raw))

    def _next(self, spacing: float, heights: Array) -> "Mesh | None":
        if len(heights) > MOST_NODES:
            return None
        return _tabulate(self.fit, self.turn, spacing, heights)

    def log_posterior(self, z: Array) -> Array:
        """Evaluate at each column of `z`."""
        return self.fit.target((self.turn @ z).T)

    def parameters(self, z: Array) -> Array:
        """Convert from standard units, with the two coordinates along the first axis."""
        columns = self.fit.mode[:, None] + self.fit.root @ self.turn @ z.reshape(2, -1)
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

    def rounding_on_the_way(self, z: Array) -> bool:
        """Say whether rounding swamps the log posterior somewhere between the mode and `z`.

        Over such short steps a fourth difference of a smooth function is all rounding.
        """
        length = np.hypot(*z)
        radii = np.sinh(np.linspace(0, np.arcsinh(length), 32))
        shares = np.outer(radii / length, 1 + 1e-5 * np.arange(-2, 3))
        heights = self.log_posterior(np.outer(z, shares)).reshape(shares.shape)
        heights = heights[np.isfinite(heights).all(axis=1)]
        noise = np.abs(np.diff(heights, 4))[:, 0]
        # The second term excuses the ordinary rounding of a very low value.
        return bool((noise > 10 * TOLERANCE + 1e-11 * np.abs(heights[:, 0])).any())

    def _spurious_peaks(self) -> Array:
        """Mark the patches of mass that lie beyond a negligible valley and are made by rounding.

        A difference of huge terms, such as two log gamma functions, is noise far from the mode,
        and can be higher there than at the mode itself.
        """
        middle = (self.axis.size // 2,) * 2
        # Each node's share of the variance, per unit area in u, as if the mass were the normal's.
        leverage = self.areas / self.spacing**2 * (1 + (self.z**2).sum(axis=0)) / (2 * np.pi)
        # An exponential tail that is cut where this is 100 tolerances loses about one.
        matters = self._raw - self._raw[middle] + np.log(leverage) > np.log(100 * TOLERANCE)
        patches, _ = ndimage.label(matters)
        spurious = np.zeros_like(matters)
        for label, box in enumerate(ndimage.find_objects(patches), start=1):
            patch = patches[box] == label
            top = self.z[:, *box][:, patch][:, self._raw[box][patch].argmax()]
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


def _interleaved(heights: Array) -> Array:
    """Put a row and a column of unknown heights between each two known ones."""
    finer = np.full((2 * len(heights) - 1,) * 2, np.nan)
    finer[::2, ::2] = heights
    return finer


def _tabulate(fit: Fit, turn: Array, spacing: float, heights: Array) -> Mesh:
    try:
        return Mesh(fit, turn, spacing, heights)
    except RoundingError as error:
        if spacing < SPACING:
            raise ApproximationError(str(error)) from None
        # The coarsest mesh can step right over the valley.
        return _tabulate(fit, turn, spacing / 2, _interleaved(heights))


def settled_mesh(fit: Fit, turn: Array) -> Mesh:
    """Widen and refine a mesh until its mass and first two moments stop changing."""
    size = 2 * round(REACH / SPACING) + 1
    mesh: Mesh | None = _tabulate(fit, turn, SPACING, np.full((size, size), np.nan))
    while mesh is not None:
        leverage = 1 + (mesh.z**2).sum(axis=0)
        moments = np.array([np.ones_like(leverage), *mesh.z, *mesh.z**2 / 10])
        if not mesh.integrate(leverage * mesh.rim()) < TOLERANCE * mesh.integrate(leverage):
            mesh = mesh.wider()
        elif mesh.spacing_error(moments).max() > TOLERANCE:
            mesh = mesh.finer()
        else:
            return mesh
    raise ApproximationError(
        "No grid settles on this posterior: its tails are too heavy, or it is cut off or too "
        "sharply curved. Change to parameters that are unbounded, or use MCMC."
    )
