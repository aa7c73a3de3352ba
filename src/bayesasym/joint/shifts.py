"""Integrate a function that the mesh is too coarse for, such as an indicator.

The posterior is smooth and costly, and the function is rough and cheap. So the whole mesh is
shifted by fractions of a cell. The function is evaluated afresh, and the weights are interpolated.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage, special

from bayesasym._validation import Array
from bayesasym.joint.mesh import Mesh, areas, nodes

STENCIL = np.arange(-4, 4)  # local, so that a tail is interpolated from its own small weights
# The error of that interpolation, averaged over a cell, is this multiple of the eighth difference.
ERROR_CONSTANT = 2497 / 3628800


def fibonacci_shifts(count: int) -> Array:
    """Return three interleaved lattices of `count` shifts, of shape (3, count, 2).

    A Fibonacci lattice is evenly spread in every direction, so it resolves a jump along any line.
    """
    generator = np.array([1, round(count * (np.sqrt(5) - 1) / 2)])
    # The odd offsets keep every shift away from the nodes and from simple fractions.
    offsets = np.array([[0.13, 0.55], [0.46, 0.88], [0.79, 0.21]])
    return (np.arange(count)[:, None] * generator + offsets[:, None]) / count % 1


def shift_counts(mesh: Mesh) -> list[int]:
    """Return the sizes of lattice to try in turn on `mesh`.

    They are prime Fibonacci numbers, so that no direction is favoured. The first resolves a jump
    to 1/700 in u, which a probability needs for an error of 1e-3. The last takes about a second.
    """
    first, *others = (count for count in (13, 89, 233, 1597) if count / mesh.spacing > 700)
    return [first, *(count for count in others if count * mesh.weights.size < 1e7)]


def shifted_nodes(mesh: Mesh, shift: Array) -> Array:
    """Return z for the mesh moved back by `shift`, which is a fraction of a cell on each axis."""
    return nodes(*_shifted_axes(mesh, shift))


def shifted_moments(mesh: Mesh, function: Callable[[Array], Array], count: int) -> Array:
    """Return the means of f, |f| and |f|^2, where f is `function` of z, on each shifted mesh.

    The result has shape (3, values of the function, lattices, shifts in each).
    """
    moments = []
    for shift, weights in _shifted_weights(mesh, count):
        values = function(shifted_nodes(mesh, shift)).reshape(-1, weights.size)
        sizes = np.abs(values)
        moments.append([power @ weights.ravel() for power in (values, sizes, sizes**2)])
    return np.moveaxis(np.array(moments), 0, -1).reshape(3, -1, 3, count)


def contour_density(mesh: Mesh, probability: float) -> float:
    """Return the density in z on the contour that encloses `probability`."""
    densities, masses = [], []
    # The contour is a jump, so it takes the smallest lattice, unless the mesh is as fine already.
    for shift, weights in _shifted_weights(mesh, 13 if mesh.spacing > 1 / 64 else 1):
        matters = weights > 1e-14  # the rest are most of a wide mesh, and none of its mass
        densities.append((weights / areas(*_shifted_axes(mesh, shift)))[matters])
        masses.append(weights[matters])
    density, mass = np.concatenate(densities), np.concatenate(masses)
    return float(np.quantile(density, 1 - probability, weights=mass, method="inverted_cdf"))


def lattice_error(means: Array) -> Array:
    """Return the widest gap between the three lattices' averages, for each function value."""
    averages = means.mean(axis=2)
    return np.abs(averages - np.roll(averages, 1, axis=1)).max(axis=1)


def interpolation_error(mesh: Mesh, values: Array) -> Array:
    """Estimate the error that interpolating the weights adds to the mean of `values`."""
    orders = np.arange(STENCIL.size + 1)
    difference = (-1) ** orders * special.binom(STENCIL.size, orders)
    errors = [ndimage.correlate1d(mesh.weights, difference, k, mode="constant") for k in (0, 1)]
    return ERROR_CONSTANT * np.abs([np.tensordot(values, e, 2) for e in errors]).sum(axis=0)


def _shifted_axes(mesh: Mesh, shift: Array) -> tuple[Array, Array]:
    return mesh.axis - mesh.spacing * shift[0], mesh.axis - mesh.spacing * shift[1]


def _shifted_weights(mesh: Mesh, count: int) -> Iterator[tuple[Array, Array]]:
    """Yield each shift, and the weights there by Lagrange's formula in its barycentric form."""
    shifts = fibonacci_shifts(count).reshape(-1, 2)
    signed = (-1.0) ** STENCIL * special.binom(STENCIL.size - 1, STENCIL - STENCIL[0])
    terms = signed / (shifts[..., None] + STENCIL)
    # A polynomial spills over an edge of the support, where a function such as a ratio may be
    # huge. With few shifts we can afford the true weights there.
    edge = mesh.edge(STENCIL.size + 1) & (count == 1)
    for shift, (down, across) in zip(shifts, terms / terms.sum(axis=2, keepdims=True), strict=True):
        rows = ndimage.correlate1d(mesh.weights, down, axis=0, mode="constant")
        weights = ndimage.correlate1d(rows, across, axis=1, mode="constant")
        if edge.any():
            log_values = mesh.log_posterior(shifted_nodes(mesh, shift)[:, edge])
            cells = areas(*_shifted_axes(mesh, shift))[edge]
            weights[edge] = np.exp(log_values - mesh.log_mass) * cells
        yield shift, weights
