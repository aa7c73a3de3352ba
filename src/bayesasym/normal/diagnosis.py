"""How far a normal approximation is from the posterior, by importance sampling."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesasym._validation import TINY, Array
from bayesasym.normal.log_posterior import Standardised, log_t

Normals = list[tuple[Array, Array]]  # each one's mean, and a root of its covariance

ACCEPTABLE = 0.1  # the book's convention, from Chapter 14
FEWEST_EFFECTIVE = 0.02  # 80 of the usual 4000 draws: with fewer, the error is itself unreliable
GROUPS = 20  # for the jackknife, which then knows the standard error to a sixth
NEXT = "Use ba.JointPosterior(fit), or fit.laplace_marginal(name) for one parameter."


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The verdict of `Fit.diagnose`. Print it to read the verdict in words.

    Other peaks are sought from dispersed starts, and count towards the distance. One that is narrow
    and distant, and is no mirror image or relabelling of the first, can still be missed.

    Attributes
    ----------
    distance : float
        The total variation distance, from 0 to 1: the largest error in the probability of
        any event. It is half of the L1 distance.
    error : float
        The Monte Carlo standard error of `distance`. It errs on the large side when the tails
        are heavy, since it takes no credit for the even spacing of the draws there.
    effective_share : float
        The effective number of draws, as a share of all of them.

    Examples
    --------
    >>> verdict = ba.logistic(*ba.datasets.bioassay()).diagnose()
    >>> verdict.ok, round(verdict.distance, 2)
    (False, 0.24)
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
                "carry nearly all the weight, and the distance cannot be measured.\n" + NEXT
            )
        size = (
            f"The probability of any event is off by at most about {self.distance:.3f}\n"
            f"(total variation distance; standard error {self.error:.3f})."
        )
        if self.ok and self.distance < ACCEPTABLE / 2:
            return f"Good. {size}"
        if self.ok:
            return f"Fair. {size}\nThat will do for a summary, but not for tail probabilities."
        return f"Poor. {size}\n{NEXT}"


def diagnose(
    log_posterior: Standardised, root: Array, others: Normals, draws: int | None, seed: int
) -> Diagnosis:
    """Compare a posterior in standard units with the standard normal, given its other peaks."""
    if draws is None:
        # Enough to explore each parameter's own tails, but no more than fit in 80 MB.
        size = len(root)
        draws = max(4000, min(100 * size, 10**7 // size))
        # A few draws can miss a second mode. But a concave log posterior has none, and if it is
        # well within "good" where they fall, it can hide little mass elsewhere.
        if log_posterior.concave:
            pilot = _estimate(log_posterior, root, others, max(400, min(20 * size, draws)), seed)
            if pilot.ok and pilot.distance + 2 * pilot.error < ACCEPTABLE / 5:
                return pilot
    return _estimate(log_posterior, root, others, draws, seed)


def _estimate(
    log_posterior: Standardised, root: Array, others: Normals, draws: int, seed: int
) -> Diagnosis:
    rng = np.random.default_rng(seed)
    heavy = heavy_directions(log_posterior, root, rng)
    z, log_proposal = defensive_draws(root, heavy, others, draws, rng)
    log_normal = -(z**2).sum(axis=1) / 2
    log_weights = np.array([log_posterior(z), log_normal]) - log_proposal
    if not np.isfinite(log_weights[0]).any():
        return Diagnosis(1.0, 0.0, 0.0)
    weights = special.softmax(log_weights, axis=1)

    group = np.arange(draws) * GROUPS // draws
    jackknife = [_total_variation(weights[:, group != g]) for g in range(GROUPS)]
    error = float(np.std(jackknife) * np.sqrt(GROUPS - 1))
    effective_draws = float(1 / (weights[0] @ weights[0]))
    return Diagnosis(_total_variation(weights), error, effective_draws / draws)


def _total_variation(weights: Array) -> float:
    posterior, normal = weights / (weights.sum(axis=1, keepdims=True) + TINY)
    return float(np.abs(posterior - normal).sum() / 2)


# --------------------------------------------------------------------------------------------------
# Draws that reach into a posterior's tails, for importance sampling in standard units.
#
# The normal alone would give weights of infinite variance whenever the posterior has exponential
# tails. A wide multivariate t mends that. But it is wide in all directions at once, so with many
# parameters it never lands where just one is far out. For that there are draws that are heavy along
# one direction, and normal across it.

FREEDOM, WIDE = 3, 1.5  # of the multivariate t: few enough degrees to outlast exponential tails
CAUCHY_SCALE = 4.0  # along one direction: half of its draws lie beyond the normal's reach
SEARCHES = 2  # each costs 2d evaluations, and the second may find another tail or side


def defensive_draws(
    root: Array, found: Array, others: Normals, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return draws, one in each row, and the log density of the mixture that they come from.

    Half are normal, a sixth are from the wide t, and a third are heavy along one direction:
    a parameter's own, which is its row of `root`, or a row of `found`. If there are `others`, the
    peaks elsewhere, they take a third of the normal draws.
    """
    size = len(root)
    z, kind = rng.standard_normal((draws, size)), np.arange(draws) % 6
    wide, heavy = np.flatnonzero(kind == 0), np.flatnonzero((kind == 2) | (kind == 4))
    z[wide] *= WIDE * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (wide.size, 1)))

    directions = _unit(np.vstack([root, found]))
    # The found directions share a fifth or so of the heavy draws.
    turns = np.r_[np.arange(size), np.repeat(size + np.arange(len(found)), 1 + size // 8)]
    chosen = np.resize(rng.permutation(turns), heavy.size)
    used, counts = np.unique(chosen, return_counts=True)
    for index, count in zip(used, counts, strict=True):
        # Stratified, so that even a few draws visit both tails.
        levels = (rng.permutation(count) + rng.random(count)) / count
        lengths = CAUCHY_SCALE * np.tan(np.pi * (levels - 0.5))
        rows = heavy[chosen == index]
        z[rows] += np.outer(lengths - z[rows] @ directions[index], directions[index])

    moved = np.flatnonzero(kind == 1)[: draws * bool(others)]
    groups = [moved[k :: len(others)] for k in range(len(others))]
    for rows, (mean, axes) in zip(groups, others, strict=True):
        z[rows] = mean + z[rows] @ axes.T

    log_normal = -np.vecdot(z, z) / 2 - size / 2 * np.log(2 * np.pi)
    # A heavy component is the normal with its factor along one direction replaced.
    along = (z @ directions[used].T) ** 2
    ratios = along / 2 - np.log((CAUCHY_SCALE + along / CAUCHY_SCALE) * np.sqrt(np.pi / 2))
    components = [
        np.log(draws - wide.size - heavy.size - moved.size) + log_normal,
        np.log(wide.size) + log_t(z / WIDE, FREEDOM) - size * np.log(WIDE),
        np.logaddexp.reduce(np.log(counts) + ratios, axis=1) + log_normal,
    ]
    for rows, (mean, axes) in zip(groups, others, strict=True):
        squares = (np.linalg.solve(axes, (z - mean).T) ** 2).sum(axis=0) + size * np.log(2 * np.pi)
        components.append(np.log(rows.size) - squares / 2 - np.linalg.slogdet(axes)[1])
    return z, special.logsumexp(components, axis=0) - np.log(draws)


def heavy_directions(log_posterior: Standardised, root: Array, rng: np.random.Generator) -> Array:
    """Look for heavy tails that belong to no one parameter. Return a direction in each row.

    Far out, the log posterior less the normal's rises along such a direction, and no other.
    So its gradient at a random point, 6 standard deviations out on each axis, points the way.
    """
    size = len(root)
    found = []
    for _ in range(SEARCHES if size > 2 else 0):  # in a plane, the wide t covers every direction
        point = 6 * rng.standard_normal(size)
        for _ in range(2):  # the second step leaves only the heaviest of several tails
            # Forward differences over 0.01 s.d., since only the rough direction matters.
            z = point + 0.01 * np.vstack([np.zeros(size), np.eye(size)])
            excess = log_posterior(z) + (z**2).sum(axis=1) / 2
            if not np.isfinite(excess).all() or not np.ptp(excess):
                break
            direction = _unit(excess[1:] - excess[0])
            point = 6 * direction
        else:
            found.append(direction)
    return np.reshape(found, (-1, size))


def _unit(rows: Array) -> Array:
    return rows / np.hypot.reduce(rows, axis=-1, keepdims=True, initial=0.0)
