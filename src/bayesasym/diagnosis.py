"""How far a normal approximation is from the posterior, by importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesasym.inputs import Array

ACCEPTABLE = 0.1
FEWEST_EFFECTIVE = 0.02
FREEDOM = 3
WIDE = 1.5
GROUPS = 20


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The verdict of `Fit.diagnose`. Print it to read the verdict in words.

    The draws show only what lies within their reach, so a second, distant mode can be missed.

    Attributes
    ----------
    distance : float
        The total variation distance, from 0 to 1: the largest error in the probability of
        any event. It is half of the L1 distance.
    error : float
        The Monte Carlo standard error of `distance`.
    effective_share : float
        The effective number of draws, as a share of all of them.
    """

    distance: float
    error: float
    effective_share: float

    @property
    def ok(self) -> bool:
        """Whether the distance is below 0.1 by two standard errors, on enough effective draws."""
        reliable = self.effective_share >= FEWEST_EFFECTIVE
        return reliable and self.distance + 2 * self.error < ACCEPTABLE

    def __repr__(self) -> str:
        if self.effective_share < FEWEST_EFFECTIVE:
            return (
                "Poor. The posterior is so unlike its normal approximation that a few draws\n"
                "carry nearly all the weight, and the distance cannot be measured. Use MCMC."
            )
        size = (
            f"The probability of any event is off by at most about {self.distance:.3f}\n"
            f"(total variation distance; standard error {self.error:.3f})."
        )
        if self.ok and self.distance < ACCEPTABLE / 2:
            return f"Good. {size}"
        if self.ok:
            return f"Fair. {size}\nThat will do for a summary, but not for tail probabilities."
        return f"Poor. {size}\nChange the parameters, or use the exact posterior or MCMC."


def diagnose(
    log_posterior: Callable[[Array], Array], size: int, draws: int, seed: int
) -> Diagnosis:
    """Compare a posterior in standard units with the standard normal.

    Half of the draws are normal and half come from a widened t distribution. The normal alone
    would give weights of infinite variance whenever the posterior has exponential tails.
    """
    rng = np.random.default_rng(seed)
    draws -= draws % (2 * GROUPS)
    z = rng.standard_normal((draws, size))
    z[::2] *= WIDE * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (draws // 2, 1)))
    squared = (z**2).sum(axis=1)
    log_normal = -squared / 2 - size / 2 * np.log(2 * np.pi)
    log_t = (
        special.gammaln((FREEDOM + size) / 2)
        - special.gammaln(FREEDOM / 2)
        - size / 2 * np.log(FREEDOM * np.pi * WIDE**2)
        - (FREEDOM + size) / 2 * np.log1p(squared / (FREEDOM * WIDE**2))
    )
    log_proposal = np.logaddexp(log_normal, log_t)
    log_weights = np.array([log_posterior(z), log_normal]) - log_proposal
    if not np.isfinite(log_weights[0]).any():
        return Diagnosis(1.0, 0.0, 0.0)
    weights = special.softmax(log_weights, axis=1)

    group = np.arange(draws) * GROUPS // draws
    jackknife = [_total_variation(weights[:, group != g]) for g in range(GROUPS)]
    error = float(np.std(jackknife) * np.sqrt(GROUPS - 1))
    return Diagnosis(_total_variation(weights), error, float(1 / (weights[0] @ weights[0]) / draws))


def _total_variation(weights: Array) -> float:
    posterior, normal = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
    return float(np.abs(posterior - normal).sum() / 2)
