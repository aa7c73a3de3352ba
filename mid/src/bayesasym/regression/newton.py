"""Newton's method for one logistic regression, or for many that share a design.

The gradient is X'S and minus the Hessian is X'VX. Leading axes of the outcomes and of the
coefficients run over data sets.

A small step also proves that a mode exists. The numbers S - VX(step) solve X'(...) = 0, and
they have the signs of S if no linear predictor moves by 1 or more. A solution with those
signs is impossible under separation.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayesasym._validation import Array
from bayesasym.regression.design import BLOCK, blocks

# The most that the last step may move a linear predictor. The Hessian is taken before that
# step, so each standard deviation is within half of this, relatively, of its value at the mode.
TOLERANCE = 1e-7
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

    @cached_property
    def _blocks(self) -> list["Regression"]:
        return [self.rows(block) for block in blocks(*self.columns.shape)]

    def blocks(self) -> list["Regression"]:
        """Split the observations into blocks that fit in the cache."""
        return [self] if self.columns.size <= BLOCK else self._blocks

    @cached_property
    def _pairs(self) -> Array:
        return (self.columns[:, None] * self.columns).reshape(-1, self.columns.shape[1]).T

    def residuals(self, gamma: Array) -> tuple[Array, Array]:
        """Return S = y - m p and the diagonal m p (1 - p) of V, accurate even for p near 1."""
        odds_against = np.exp(np.minimum(-gamma @ self.columns, 700.0))
        p = 1.0 / (odds_against + 1.0)
        q = odds_against * p
        hits, misses = self.successes * q, self.failures * p
        return hits - misses, hits * p + misses * q

    def weighted_square(self, variances: Array) -> Array:
        """Return X'VX. For a narrow X, one product with the pairs of columns serves every set."""
        width = len(self.columns)
        if width * self.columns.size <= BLOCK // 4:
            return (variances @ self._pairs).reshape(*variances.shape[:-1], width, width)
        if width <= 16:  # the symmetric product below pays only for wider matrices
            return (self.columns * variances[..., None, :]) @ self.columns.T
        weighted = self.columns * np.sqrt(variances)[..., None, :]
        return weighted @ weighted.mT

    def derivatives(self, gamma: Array, hessian: bool = True) -> tuple[Array, Array]:
        """Return the gradient of the log posterior, and minus its Hessian if that is asked for."""
        gradient: Any = 0.0
        curvature: Any = 0.0
        if self.penalty.size:
            gradient = -(gamma @ self.penalty.T) @ self.penalty
            curvature = self.penalty.T @ self.penalty if hessian else 0.0
        for block in self.blocks():
            residuals, variances = block.residuals(gamma)
            gradient += residuals @ block.columns.T
            if hessian:
                curvature += block.weighted_square(variances)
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


def newton(
    problem: Regression, gamma: Array, tolerance: float = TOLERANCE
) -> tuple[Array, Array, Any]:
    """Take plain Newton steps, and return the mode, the covariance and whether to trust them."""
    gamma, curvature, finished = _iterate(problem, gamma, tolerance, steps=20)
    cov = solve(curvature, None)
    inflation = (cov * curvature).diagonal(axis1=-2, axis2=-1)
    return gamma, cov, finished & ((inflation > 0.5) & (inflation < WORST_INFLATION)).all(axis=-1)


def _iterate(
    problem: Regression, gamma: Array, tolerance: float, steps: int
) -> tuple[Array, Array, Any]:
    """Step until some data sets finish, and then go on with the others alone."""
    done: Any = 0
    while steps and not done:
        gradient, curvature = problem.derivatives(gamma)
        step = solve(curvature, gradient)
        gamma, steps = gamma + step, steps - 1
        finished = np.maximum.reduce(np.abs(problem.columns.T @ step.T)) < tolerance
        done = np.count_nonzero(finished)
    if steps and done < finished.size:
        rest = ~finished
        found = _iterate(problem.sets(rest), gamma[rest], tolerance, steps)
        gamma[rest], curvature[rest], finished[rest] = found
    return gamma, curvature, finished


def solve(curvature: Array, gradient: Array | None) -> Any:
    """Return each step or, given no gradient, each inverse. A singular matrix stops nothing."""
    width = curvature.shape[-1]
    if curvature.ndim == 2 and width <= 24:  # here NumPy's overhead is most of the cost
        _, solution, failed = lapack.dposv(
            curvature, np.eye(width) if gradient is None else gradient
        )
        return solution * np.nan if failed else solution
    nudged = curvature + 1e-14 * np.eye(width) * (curvature + 1e-280)
    if gradient is None:
        return np.linalg.inv(nudged)
    return np.linalg.solve(nudged, gradient[..., None])[..., 0]
