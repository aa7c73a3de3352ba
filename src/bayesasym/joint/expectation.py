"""The posterior mean of a reader's function, with checks that it exists and has converged."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, stats

from bayesasym._validation import EPS, Array
from bayesasym.errors import ApproximationError
from bayesasym.joint.mesh import TOLERANCE, Mesh, areas, nodes
from bayesasym.joint.shifts import (
    interpolation_error,
    lattice_error,
    shift_counts,
    shifted_moments,
    shifted_nodes,
)

Function = Callable[[Array, Array], ArrayLike]

JUMP_TOLERANCE = 1e-3  # in standard deviations; the error at a jump falls only like the spacing
FAR = 14.0  # in u: a million standard deviations, by when an exponential has overtaken any power
HEAVY_TAIL = (
    "The posterior mean of this function is infinite, or depends on tails too far out to "
    "integrate. Use a quantile, or the mean of its logarithm."
)
UNSETTLED = (
    "The posterior mean of this function does not settle on any grid. It may not exist, as when "
    "the function divides by a parameter that can be 0. Use a quantile or a probability. If the "
    "function is steep at an edge of the support, change to unbounded parameters."
)


@np.errstate(all="ignore")
def expectation(mesh: Mesh, function: Function) -> Array:
    """Widen and refine `mesh` until it suits `function`, and return the mean."""
    while True:
        integrand = _Integrand(mesh, function)
        # The mass beyond the rim is 20 times the rim's if the integrand decays like z^(-1.2).
        if integrand.exceeds(20 * mesh.integrate(integrand.sizes * mesh.rim())):
            larger, complaint = mesh.wider(), HEAVY_TAIL
        else:
            integrand.require_light_tails()
            if (mean := integrand.converged_mean()) is not None:
                return mean.reshape(integrand.shape)[()]
            larger, complaint = mesh.finer(), UNSETTLED
        if larger is None:
            raise ApproximationError(complaint)
        mesh = larger


class _Integrand:
    """A function on one mesh. Each array has a first axis for the function's several values."""

    def __init__(self, mesh: Mesh, function: Function) -> None:
        self.mesh, self.function = mesh, function
        # The mode is often a round number, where a function such as sin(a) / a is undefined.
        # A shift of 1e-10 of a cell avoids it, and changes no sum that we could notice.
        values = self._evaluate(shifted_nodes(mesh, np.full(2, 1e-10)))
        self.undefined = ~np.isfinite(values)
        self._require_defined(values)

        # The centre and the spread are measured between the nodes, since the mode may be a pole.
        # Any shift would do that is not a simple fraction.
        between = self._evaluate(shifted_nodes(mesh, np.full(2, 0.37)))
        self.centre = mesh.integrate(np.where(np.isfinite(between), between, 0))
        self.deviations = self._centred(values)
        self.sizes = np.abs(self.deviations)
        # The mean absolute deviation is below the s.d., and exists whenever the mean does.
        spread = mesh.integrate(np.abs(self._centred(between)))
        rounding = 64 * EPS * np.abs(self.centre)  # of a sum over thousands of nodes
        seems_constant = spread <= rounding
        spread = np.where(seems_constant, mesh.integrate(self.sizes), spread)

        self.is_indicator = ((values == 0) | (values == 1)).all(axis=(1, 2))
        self.is_step = self.is_indicator | seems_constant  # much can hide between its nodes
        smooth = TOLERANCE * spread + rounding
        # An indicator's error is mostly at its jump, so the tails and the mesh get a tenth.
        self.tolerance = np.where(self.is_indicator, JUMP_TOLERANCE / 10, smooth)

    def exceeds(self, errors: Array) -> bool:
        """Say whether the error in any of the function's values is beyond its tolerance."""
        return not (errors <= self.tolerance).all()

    def converged_mean(self) -> Array | None:
        """Return the mean, or None if the posterior itself needs a finer mesh."""
        mesh = self.mesh
        trapezoid = mesh.integrate(self.deviations)
        if self._is_smooth(trapezoid):
            # Halving the spacing cuts the error by 4 at least, so a third of the change is left.
            if self.exceeds(mesh.spacing_error(self.deviations) / 3):
                return None
            return self.centre + trapezoid
        if self.exceeds(2 * interpolation_error(mesh, self.deviations)):  # twice an estimate
            return None
        for count in shift_counts(mesh):
            means, sizes, squares = shifted_moments(mesh, self._deviations_at, count)
            mean, square = means.mean(axis=(1, 2)), squares.real.mean(axis=(1, 2))
            # What is 0 at every node is an indicator only if, between them, it is its own square.
            indicator = self.is_indicator & ((self.centre > 0) | np.isclose(square, mean, atol=0))
            at_jumps = JUMP_TOLERANCE * np.where(indicator, 1, np.sqrt(np.abs(square)))
            # |f| is checked for poles too, since those of f could cancel by symmetry.
            if self._accurate(means, at_jumps) and not any(map(self._has_pole, (means, sizes))):
                mean += self.centre
                return np.where(indicator, np.clip(mean.real, 0, 1), mean)
        if mesh.edge(3).any():  # the pole may lie on an edge, where the posterior vanishes faster
            return None
        raise ApproximationError(UNSETTLED)

    def _is_smooth(self, trapezoid: Array) -> bool:
        """Say whether a shift of the mesh leaves the mean and the variance as they are."""
        means, _, squares = shifted_moments(self.mesh, self._deviations_at, 1)
        moved = np.abs(means[..., 0] - trapezoid[:, None]).max(axis=1)
        steady = lattice_error(squares) <= JUMP_TOLERANCE * np.abs(squares).min(axis=(1, 2))
        return bool((steady & ~self.is_step).all()) and not self.exceeds(moved)

    def _accurate(self, means: Array, at_jumps: Array) -> bool:
        errors = lattice_error(means)
        # At the two edges of a strip the lattices can agree by chance, to within one shift's share.
        share = np.ptp(means.real, axis=(1, 2)) / means[0].size
        # Agreement to a hundredth of the tolerance for smooth functions is no accident.
        beyond_chance = ~self.is_step & (errors <= self.tolerance / 100)
        return bool((beyond_chance | (errors + share <= at_jumps)).all())

    def _has_pole(self, means: Array) -> bool:
        """Averaging over shifts removes most of their scatter at a jump, and none at a pole."""
        # An average of 13 or more shifts leaves less than an eighth of it at a jump.
        scatter = stats.iqr(means.real, axis=(1, 2))
        return self.exceeds(np.where(self.is_step, 0, lattice_error(means) - scatter / 8))

    def require_light_tails(self) -> None:
        """Raise if the integrand still matters where it cannot be computed, or far outside."""
        mesh = self.mesh
        lost = mesh.spurious | (self.undefined & (mesh.weights > 0))
        border = ndimage.maximum_filter(lost, size=(1, 3, 3)) | (mesh.weights < 1e-200)  # underflow
        if self.exceeds(mesh.integrate(self.sizes * border)) or self._rises_far_out():
            raise ApproximationError(HEAVY_TAIL)

    def _rises_far_out(self) -> bool:
        """Look beyond the mesh for an integrand that rises again, as exp does against a t tail."""
        mesh = self.mesh
        axis = np.arange(-FAR, FAR + 0.25, 0.5)
        z, outer = nodes(axis, axis), np.abs(axis) > mesh.axis[-1]
        excess = np.log(np.abs(self._deviations_at(z))) - np.log(self.tolerance)[:, None, None]
        # So coarse a sum is only good to a factor of 100 or so.
        log_sizes = np.fmax.reduce(excess) + np.log(areas(axis, axis) / 100) - mesh.log_mass
        # The posterior is evaluated only where it would matter if it stayed as high as on the rim.
        at_rim = mesh.log_values[mesh.rim() > 0].max()
        suspect = (outer[:, None] | outer) & np.isfinite(log_sizes) & (log_sizes + at_rim > 0)
        if not suspect.any():
            return False
        z = z[:, suspect]
        terms = log_sizes[suspect] + mesh.log_posterior(z)
        return terms.max() > 0 and not mesh.rounding_on_the_way(z[:, terms.argmax()])

    def _deviations_at(self, z: Array) -> Array:
        return self._centred(self._evaluate(z))

    def _centred(self, values: Array) -> Array:
        return np.where(np.isfinite(values), values - self.centre[:, None, None], 0)

    def _evaluate(self, z: Array) -> Array:
        values = np.asarray(self.function(*self.mesh.parameters(z)))
        if values.dtype.kind not in "biufc" or values.shape[-2:] not in ((), z.shape[1:]):
            raise ValueError(
                f"function must return a number for each pair of entries of its two arrays, of "
                f"shape {z.shape[1:]}, but returned {values.dtype} of shape {values.shape}."
            )
        self.shape = values.shape[:-2]
        return (values * np.ones(z.shape[1:])).reshape(-1, *z.shape[1:])

    def _require_defined(self, values: Array) -> None:
        masses = self.undefined * self.mesh.weights
        if masses.sum(axis=(1, 2)).max() > TOLERANCE / 10:  # less can be left out unnoticed
            worst = np.unravel_index(masses.argmax(), masses.shape)
            first, second = self.mesh.parameters(self.mesh.z[:, worst[1], worst[2]])
            raise ApproximationError(
                f"The function is {values[worst]} at ({first:.3g}, {second:.3g}), where the "
                "posterior has mass, so it has no mean. Define it there, or restrict the prior."
            )
