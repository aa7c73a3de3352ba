"""The marginal law of an exponential family: a sum or an integral over its sufficient sum."""

from functools import partial

import numpy as np
import sympy as sp

from bayesasym._quadrature.gauss import Unsettled, integrate
from bayesasym._symbolic.expressions import derivative, n, numeric, theta, x
from bayesasym._symbolic.logarithms import Box, with_safe_logs
from bayesasym._symbolic.rounding import bracket, rounding_error
from bayesasym._validation import Array
from bayesasym.errors import ApproximationError
from bayesasym.model import Statistic
from bayesasym.risk.experiment import Experiment
from bayesasym.risk.mle import InverseMean
from bayesasym.risk.totals import posterior_moments, weighted_values
from bayesasym.samples import OfSamples, Samples

MOST_TERMS = 2_000_000  # about half a minute's work
BLOCK = 256  # sums at a time, so that their likelihoods stay in the processor's cache
TOLERANCE = 1e-11  # for each panel, so that the whole has ten digits
FARTHEST = 1e100  # beyond this theta, squared errors times a panel's width would overflow


class OverStatistic:
    """Each value of the statistic gets its own panels in theta, around its own likelihood."""

    def __init__(self, experiment: Experiment, statistic: Statistic) -> None:
        self.experiment, self.statistic = experiment, statistic
        self.most_sds = np.sqrt(2 * experiment.depth)  # a normal log density falls by the depth
        mle_variance = statistic.variance / statistic.mean.diff(theta) ** 2
        self.edges = experiment.trimmed_edges(partial(self._at, mle_variance))
        if np.abs(self.edges).max() > FARTHEST:
            raise ApproximationError(
                "The risk is infinite, or too nearly so to compute: the prior's tail is too "
                "heavy for this model. Use a prior with lighter tails."
            )
        # The density of a large sum overflows, so a log of one is taken factor by factor.
        self.law = with_safe_logs(statistic.log_density, Box(experiment.support, statistic.bounds))
        self.constant, self.log_likelihood = self.law.as_independent(theta, as_Add=True)
        self._check_mean()
        self.mle = InverseMean(experiment, partial(self._at, statistic.mean))

    def totals(self, function: OfSamples) -> Array:
        """Return the totals of `weighted_values` over every value of the statistic."""
        mean = self._at(self.statistic.mean, self.edges)
        sd = np.sqrt(self._at(self.statistic.variance, self.edges))
        if self.statistic.discrete:
            return self._values(function, self._possible_sums(mean, sd)).sum(axis=1)

        bounds = bracket(self.law, {theta: self.edges, x: mean, n: self.experiment.n})
        rounding = np.median(rounding_error(bounds))

        def tolerance(sizes: Array) -> Array:
            _, variance, value, modulus = sizes
            # A squared gap between two estimates is known only as well as the gap is, which is
            # to 1e-12 posterior s.d. The modulus is only a yardstick, and needs no digits.
            gap = 1e-12 * np.sqrt(variance * value)
            return (TOLERANCE + rounding) * sizes + [0, 0, gap, modulus]

        try:
            return integrate(partial(self._values, function), self._sum_edges(mean, sd), tolerance)
        except Unsettled as error:
            raise ApproximationError(
                f"The integral does not settle near a sufficient sum of {error.point:g}. The "
                "estimate may be unbounded or undefined there, and its risk infinite."
            ) from None

    def _at(self, formula: sp.Expr, points: Array, sums: Array | float = 0.0) -> Array:
        """Evaluate a formula in theta, the sum and n, with the shape of the points."""
        values = numeric(formula, theta, x, n)(points, sums, float(self.experiment.n))
        return values + np.zeros(np.shape(points))

    def _check_mean(self) -> None:
        """The score is linear in the sum, and must vanish where the sum equals its mean."""
        point = self.experiment.rough_ppf([0.4])  # off centre, where symmetry cannot hide a slip
        mean = self._at(self.statistic.mean, point)
        sd = np.sqrt(self._at(self.statistic.variance, point))
        score = partial(self._at, derivative(self.log_likelihood, 1), point)
        # A thousandth of an s.d. is far more than rounding, and far less than a wrong formula.
        if not abs(score(mean)) < 1e-3 * abs(score(mean + sd)):
            raise ValueError(
                f"The statistic's mean must be that of its law, but {self.statistic.mean} is not. "
                "It is the mean of the sum of n observations."
            )

    def _possible_sums(self, mean: Array, sd: Array) -> Array:
        """List the values of a discrete sum, given its mean and s.d. at each edge."""
        reach = self.most_sds * sd + self.experiment.depth  # the second term is for a small mean
        lower, upper = np.clip([(mean - reach).min(), (mean + reach).max()], *self.statistic.bounds)
        if not upper - lower < MOST_TERMS:
            raise ValueError(
                f"n is too large, or the prior's tail too long: the sum would have "
                f"{upper - lower:.1e} terms, and the most is {MOST_TERMS:,}. Use "
                "risk_coefficients, or a prior of bounded support."
            )
        sums = np.arange(np.floor(lower), upper + 1)
        return sums[self._at(self.constant, sums, sums) > -np.inf]

    def _sum_edges(self, mean: Array, sd: Array) -> Array:
        """Place the first edges for a continuous sum, given its mean and s.d. at each edge."""
        steps = self.most_sds * np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])  # closer near the peak
        points, sds = (mean[:, None] + sd[:, None] * steps).ravel(), np.repeat(sd, steps.size)
        order = np.argsort(points)
        kept = [points[order[0]]]
        for point, width in zip(points[order], sds[order], strict=True):
            if point - kept[-1] > 2 * width:  # the marginal density is smooth over a few s.d.
                kept.append(point)
        # A skewed statistic may have a tail that is only exponential.
        reaches = np.array([[self.most_sds], [2 * self.most_sds], [self.experiment.depth]])
        far = np.append((mean - sd * reaches).min(axis=1), (mean + sd * reaches).max(axis=1))
        # Estimates jump where the MLE leaves the support.
        ends = self._at(self.statistic.mean, np.array(self.experiment.support))
        ends = ends[(ends > far.min()) & (ends < far.max())]
        return np.unique(np.clip([*kept, *far, *ends], *self.statistic.bounds))

    def _values(self, function: OfSamples, sums: Array) -> Array:
        """Return the `weighted_values` at each of some values of the sum."""
        mle = self.mle(sums)
        peak = np.clip(mle, self.edges[0], self.edges[-1])
        left, right = (self._reach(sums, peak, end) for end in self.edges[[0, -1]])
        blocks = (slice(i, i + BLOCK) for i in range(0, sums.size, BLOCK))
        moments = [self._moments(sums[b], left[b], peak[b], right[b]) for b in blocks]
        mass, mean, variance = np.hstack(moments)

        def differentiate(j: int, points: Array) -> Array:
            return self._at(derivative(self.log_likelihood, j), points, sums)

        model, prior, size = self.experiment.model, self.experiment.prior, self.experiment.n
        samples = Samples(model, prior, size, sums, mean, variance, lambda: mle, differentiate)
        return weighted_values(function, samples, mass)

    def _reach(self, sums: Array, peak: Array, end: float) -> Array:
        """Go from each peak towards an end until the log likelihood has fallen by the depth.

        Bisection on the log of the distance gives it to 4% in 12 steps. That is enough, and a
        root finder would take several times as long.
        """
        floor = self._at(self.log_likelihood, peak, sums) - self.experiment.depth
        near, far = np.full(sums.size, -256.0), np.zeros(sums.size)  # log2 of a share of the way
        for _ in range(12):
            middle = (near + far) / 2
            high = self._at(self.log_likelihood, peak + (end - peak) * 2**middle, sums) > floor
            near, far = np.where(high, middle, near), np.where(high, far, middle)
        return np.where(far == 0, end, peak + (end - peak) * 2**far)

    def _moments(self, sums: Array, left: Array, peak: Array, right: Array) -> Array:
        """Return the `posterior_moments`, from panels that suit the prior and the likelihood."""
        first, last = np.searchsorted(self.edges, [left, right])
        of_prior = self.edges.take(first[:, None] + np.arange((last - first).max()), mode="clip")
        # Three panels on each side of the peak are each about three standard errors wide.
        rising = np.linspace(left, peak, 3, endpoint=False, axis=1)
        falling = np.linspace(peak, right, 4, axis=1)
        edges = np.sort(np.hstack([rising, falling, np.minimum(of_prior, right[:, None])]))
        nodes, log_joint = self.experiment.rule(edges)
        log_joint += self._at(self.log_likelihood, nodes, sums[:, None])
        log_joint += self._at(self.constant, sums, sums)[:, None]
        return posterior_moments(nodes, np.fmax(log_joint, -np.inf))
