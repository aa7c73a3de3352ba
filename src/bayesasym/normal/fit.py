"""The normal approximation at the mode, for any number of parameters."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.stats.distributions import rv_frozen

from bayesasym._validation import Array, as_integer, as_level
from bayesasym.normal.climb import Peak
from bayesasym.normal.diagnosis import Diagnosis, diagnose
from bayesasym.normal.laplace_marginal import LaplaceMarginal
from bayesasym.normal.log_posterior import Standardised, log_determinant, standard_deviations
from bayesasym.normal.other_peaks import all_peaks
from bayesasym.normal.profile import Profile
from bayesasym.normal.skewed import Skewed
from bayesasym.normal.weights import Weights, describe_weights, read_weights
from bayesasym.tables import Table, Tabular, to_precision

LARGEST_SEED = 1e15  # a float still holds every whole number up to here


class Fit(Tabular):
    r"""The approximation :math:`N(\tilde\theta, H^{-1})`, from `laplace` or `logistic`.

    Attributes
    ----------
    mode : ndarray
        The posterior mode :math:`\tilde\theta`.
    cov : ndarray
        The inverse of :math:`H`, minus the Hessian of the log posterior at the mode.
    sd : ndarray
        The square roots of the diagonal of `cov`.
    names : list of str
        A name for each parameter.
    root : ndarray
        A matrix with ``root @ root.T == cov``.
    target : callable
        The true log posterior at ``mode + root @ z``, for each row ``z`` of its argument.
    has_evidence : bool
        False if the prior is known to be flat, so that there is no `log_evidence`.

    Examples
    --------
    >>> fit = ba.logistic(*ba.datasets.bioassay())
    >>> fit.interval(0.9).round(2)
    array([[-0.83,  2.52],
           [-0.27, 15.76]])
    >>> print(f"{fit.marginal('x0').sf(0):.3f}")
    0.944
    """

    def __init__(
        self,
        mode: Array,
        root: Array,
        target: Standardised,
        names: Sequence[str],
        *,
        log_peak: float | None = None,
        has_evidence: bool = True,
    ) -> None:
        self.mode, self.root, self.target, self.names = mode, root, target, list(names)
        # The log posterior at the mode. Only a target that owns its data may leave it for later.
        self._log_peak = log_peak
        self.has_evidence = has_evidence
        self.cov = root @ root.T
        self.sd = standard_deviations(root)

    @cached_property
    def log_evidence(self) -> float:
        r"""Laplace's estimate of the log of the integral of the unnormalised posterior.

        It is :math:`\log \pi^*(\tilde\theta) + \frac{d}{2} \log 2\pi - \frac12 \log\det H`.
        It compares models only if the function given to `laplace` has every density's constant.
        Reading it raises a ValueError for a `logistic` fit with a flat prior.
        """
        self.require_evidence()
        size = self.mode.size
        peak = self.target(np.zeros((1, size)))[0] if self._log_peak is None else self._log_peak
        return float(peak + size / 2 * np.log(2 * np.pi) + log_determinant(self.root))

    def _at_rows(self, points: Array) -> Array:
        """Return the true log posterior at each row of `points`, in the parameters' own units."""
        return self.target(self._standardise(points))

    def _standardise(self, points: Array) -> Array:
        """Return z for each row. Scaling by the s.d. first makes the units not matter."""
        scaled = ((points - self.mode) / self.sd).T
        return np.asarray(np.linalg.solve(self.root / self.sd[:, None], scaled), float).T

    def require_evidence(self) -> None:
        """Raise a ValueError if the prior is flat, so that the evidence means nothing."""
        if not self.has_evidence:
            raise ValueError(
                "There is no evidence under a flat prior: the integral changes with the units of "
                "the columns, so it cannot compare models. Pass prior_scale to logistic."
            )

    def interval(self, level: float = 0.95) -> Array:
        """Return a row ``(lower, upper)`` for each parameter: the mode plus or minus z sd.

        Parameters
        ----------
        level : float
            The probability of each interval.
        """
        half = -special.ndtri((1 - as_level(level)) / 2) * self.sd
        return np.column_stack([self.mode - half, self.mode + half])

    def marginal(self, weights: Weights) -> rv_frozen:
        """Return the normal law of ``weights @ parameters``, as a frozen SciPy distribution.

        Parameters
        ----------
        weights : array_like, mapping, str or int
            A weight for each parameter, or the name or position of one. A dict or a pandas Series
            is matched to `names` by its labels, and a parameter that it leaves out has weight 0.

        Raises
        ------
        ValueError
            If a name belongs to no parameter, or to more than one.
        """
        vector = self.weights(weights)
        return stats.norm(vector @ self.mode, np.linalg.norm(vector @ self.root))

    def weights(self, weights: Weights) -> Array:
        """Return the weights of a linear combination in the order of `names`.

        Parameters
        ----------
        weights : array_like, mapping, str or int
            As for `marginal`.
        """
        return read_weights(weights, self.names)

    def sample(self, size: int, seed: int = 0) -> Array:
        """Return draws from the normal approximation, one in each row.

        Parameters
        ----------
        size : int
            The number of draws.
        seed : int
            The same seed gives the same draws.
        """
        rows = as_integer(size, "size", 1, 1e9 // self.mode.size)  # 8 GB
        rng = np.random.default_rng(as_integer(seed, "seed", 0, LARGEST_SEED))
        return self.mode + rng.standard_normal((rows, self.mode.size)) @ self.root.T

    def corrected_mean(self) -> Array:
        r"""Return the posterior mean with error :math:`O(n^{-2})`; the mode's is :math:`O(n^{-1})`.

        With :math:`\Sigma` for `cov` and :math:`T_{jkl}` for the third derivatives of the log
        posterior, entry :math:`i` is
        :math:`\tilde\theta_i + \frac12 \sum_{jkl} \Sigma_{ij} \Sigma_{kl} T_{jkl}`.

        Raises
        ------
        ApproximationError
            If the mode is too near the edge of the support.
        """
        # Equation (14.1). In standard units the covariance is the identity, so only T_jkk is left.
        return self.mode + self.root @ self.target.third_derivatives() / 2

    def skewed(self) -> Skewed:
        r"""Return the skew-symmetric approximation, with ``pdf``, ``logpdf`` and ``rvs``.

        Its error in total variation is :math:`O(n^{-1})`, and never more than the normal's.
        """
        return Skewed(self)

    @np.errstate(all="ignore")
    def laplace_marginal(self, weights: Weights) -> LaplaceMarginal:
        """Return the law of one parameter, with the others integrated out by Laplace's method.

        Parameters
        ----------
        weights : str, int, array_like or mapping
            The parameter's name or position, or a linear combination as for `marginal`.

        Raises
        ------
        ApproximationError
            If the other parameters have no conditional mode, at values that are not negligible.
        ImproperPosteriorError
            If the marginal has an infinite integral.
        """
        vector = self.weights(weights)
        name = describe_weights(vector, self.names)
        return LaplaceMarginal(
            Profile(self.target, float(vector @ self.mode), vector @ self.root, name)
        )

    def diagnose(self, draws: int | None = None, seed: int = 0) -> Diagnosis:
        """Estimate how far this approximation is from the true posterior.

        Parameters
        ----------
        draws : int, optional
            Each costs one evaluation of the log posterior. The default is 4000, or 100 for each
            parameter if that is more. A `logistic` fit, which can have no second mode, stops
            early if a first few hundred show that the distance is below 0.02.
        seed : int
            The same seed gives the same result.

        Returns
        -------
        Diagnosis
        """
        if draws is not None:
            draws = as_integer(draws, "draws", 100, 1e8 // self.mode.size)  # 800 MB
        seed, others = as_integer(seed, "seed", 0, LARGEST_SEED), []
        if not self.target.concave:
            first = Peak(self.mode, float(self._at_rows(self.mode[None])[0]), self.root, 0.0)
            for peak in all_peaks(self._at_rows, first)[1:]:
                units = np.linalg.solve(
                    self.root, np.column_stack([peak.point - self.mode, peak.axes])
                )
                others.append((units[:, 0], units[:, 1:]))
        return diagnose(self.target, self.root, others, draws, seed)

    def _table(self) -> Table:
        lower, upper = self.interval(0.95).T
        columns = {"mode": self.mode, "sd": self.sd, "2.5%": lower, "97.5%": upper}
        return parameter_table(self.names, columns)


def parameter_table(names: list[str], columns: dict[str, Array]) -> Table:
    """Show a row for each parameter, to the fourth significant digit of its entry under "sd"."""
    shown = {
        heading: [to_precision(value, sd) for value, sd in zip(values, columns["sd"], strict=True)]
        for heading, values in columns.items()
    }
    return Table({"parameter": names, **shown})
