"""Newton's method for one logistic regression, or for many that share a design.

The gradient is X'S and minus the Hessian is X'VX. Leading axes of the outcomes and of the
coefficients run over data sets.

A small step also proves that a mode exists. The numbers S - VX(step) solve X'(...) = 0, and
they have the signs of S if no linear predictor moves by 1 or more. A solution with those
signs is impossible under separation.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesasym.inputs import Array
from bayesasym.regression.design import blocks

TOLERANCE = 1e-7  # the last step, in standard deviations and in every linear predictor
WORST_INFLATION = 1e6  # of a variance by collinearity; past it, X'VX loses too many digits


@dataclass(frozen=True)
class Regression:
    """A log posterior: the binomial log likelihood minus |penalty @ gamma|^2 / 2."""

    columns: Array
    successes: Array
    failures: Array
    penalty: Array

    def rows(self, chosen: slice) -> "Regression":
        """Keep some observations of every data set."""
        parts = self.columns[:, chosen], self.successes[..., chosen], self.failures[..., chosen]
        return Regression(*parts, self.penalty)

    def sets(self, chosen: Any) -> "Regression":
        """Keep some data sets."""
        return replace(self, successes=self.successes[chosen], failures=self.failures[chosen])

    def blocks(self) -> list["Regression"]:
        """Split the observations into blocks that fit in the cache."""
        slices = blocks(*self.columns.shape)
        return [self] if len(slices) == 1 else [self.rows(block) for block in slices]

    def residuals(self, gamma: Array) -> tuple[Array, Array]:
        """Return S = y - m p and the diagonal m p (1 - p) of V, accurate even for p near 1."""
        odds_against = np.exp(np.minimum(-gamma @ self.columns, 700))
        p = 1 / (1 + odds_against)
        q = odds_against * p
        hits, misses = self.successes * q, self.failures * p
        return hits - misses, hits * p + misses * q

    def derivatives(self, gamma: Array, hessian: bool = True) -> tuple[Array, Array]:
        """Return the gradient of the log posterior, and minus its Hessian if that is asked for."""
        curvature = self.penalty.T @ self.penalty
        gradient = -(gamma @ self.penalty.T) @ self.penalty
        for block in self.blocks():
            residuals, variances = block.residuals(gamma)
            gradient = gradient + residuals @ block.columns.T
            if hessian:
                weighted = block.columns * np.sqrt(variances)[..., None, :]
                curvature = curvature + weighted @ weighted.mT
        return gradient, curvature

    def log_posterior(self, gamma: Array) -> Array:
        """Return the log posterior, less its constants, for each row of `gamma`."""
        total = -((gamma @ self.penalty.T) ** 2).sum(axis=-1) / 2
        for block in self.blocks():
            predictor = gamma @ block.columns
            size = np.abs(predictor)
            softened = np.log1p(np.exp(-size))
            total -= (softened + np.maximum(-predictor, 0)) @ block.successes
            total -= (softened + np.maximum(predictor, 0)) @ block.failures
        return total


def newton(problem: Regression, gamma: Array, most_steps: int = 20) -> tuple[Array, Array, Any]:
    """Take plain Newton steps, and return the mode, the covariance and whether to trust them."""
    nudge = 1e-14 * np.eye(gamma.shape[-1])  # keeps one singular matrix from stopping a batch
    for steps_left in reversed(range(most_steps)):  # noqa: B007
        gradient, curvature = problem.derivatives(gamma)
        cov: Any = np.linalg.inv(curvature + nudge * (curvature + 1e-280))
        step = (cov @ gradient[..., None])[..., 0]
        gamma = gamma + step
        unfinished = np.abs(np.vecdot(step, gradient)) > TOLERANCE**2
        if not unfinished.all():
            unfinished |= np.abs(step @ problem.columns).max(axis=-1) > TOLERANCE
            if not unfinished.all():
                break
    inflation = np.diagonal(cov * curvature, axis1=-2, axis2=-1)
    # NaN fails both comparisons.
    well_posed = ((inflation > 0.5) & (inflation < WORST_INFLATION)).all(axis=-1)
    trusted = well_posed & ~unfinished
    if steps_left and unfinished.any():
        rest = newton(problem.sets(unfinished), gamma[unfinished], steps_left)
        gamma[unfinished], cov[unfinished], trusted[unfinished] = rest
    return gamma, cov, trusted
