"""The normal approximation at the mode, for any number of parameters."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from bayesasym._validation import Array, as_integer, as_level, as_number, as_vector
from bayesasym.normal.diagnosis import Diagnosis, diagnose
from bayesasym.normal.log_posterior import Standardised
from bayesasym.tables import Table, to_precision


class Fit:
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
    has_evidence : bool
        False if the prior is known to be flat, so that there is no `log_evidence`.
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
        self.sd: Any = np.hypot.reduce(root, axis=1, initial=0.0)

    @cached_property
    def log_evidence(self) -> float:
        r"""Laplace's estimate of the log of the integral of the unnormalised posterior.

        It is :math:`\log \pi^*(\tilde\theta) + \frac{d}{2} \log 2\pi - \frac12 \log\det H`.
        Reading it raises a ValueError for a `logistic` fit with a flat prior.
        """
        self.require_evidence()
        size = self.mode.size
        peak = self.target(np.zeros((1, size)))[0] if self._log_peak is None else self._log_peak
        volume = np.linalg.slogdet(self.root / self.sd[:, None])[1] + np.log(self.sd).sum()
        return float(peak + size / 2 * np.log(2 * np.pi) + volume)

    def require_evidence(self) -> None:
        """Raise a ValueError if the prior is flat, so that the evidence means nothing."""
        if not self.has_evidence:
            raise ValueError(
                "There is no evidence under a flat prior: the integral changes with the units of "
                "the columns, so it cannot compare models. Pass prior_scale to logistic."
            )

    def interval(self, level: float = 0.95) -> Array:
        """Return a row ``(lower, upper)`` for each parameter: the mode plus or minus z sd."""
        half = -special.ndtri((1 - as_level(level)) / 2) * self.sd
        return np.column_stack([self.mode - half, self.mode + half])

    def marginal(self, weights: Any) -> Any:
        """Return the normal law of ``weights @ parameters``, as a frozen SciPy distribution.

        `weights` may instead be the name of one parameter. A dict or a pandas Series is matched
        to `names` by its labels, and a parameter that it leaves out has weight 0.
        """
        weights = self.weights(weights)
        return stats.norm(weights @ self.mode, np.linalg.norm(weights @ self.root))

    def weights(self, weights: Any) -> Array:
        """Return the weights of a linear combination in the order of `names`; see `marginal`."""
        if isinstance(weights, str):
            weights = {weights: 1}
        if hasattr(weights, "keys"):
            weights = self._in_order(weights)
        vector = as_vector(weights, "weights")
        if vector.size != self.mode.size or not vector.any():
            raise ValueError(f"weights needs one entry for each of {self.names}, not all zero.")
        return vector

    def _in_order(self, labelled: Any) -> Any:
        """Arrange the entries of a dict or a pandas object by name, with 0 for those left out."""
        if getattr(labelled, "ndim", 1) == 2:  # a data frame with one row, or one column
            labelled = labelled.iloc[0] if len(labelled) == 1 else labelled.squeeze(axis=1)
        keys = list(labelled.keys())
        labels, entries = [str(key) for key in keys], [entry for _, entry in labelled.items()]
        unknown = [label for label in labels if label not in self.names]
        if unknown and keys == list(range(self.mode.size)):  # pandas' default labels are positions
            return entries
        if unknown:
            raise ValueError(f"No parameter is named {unknown[0]!r}; they are {self.names}.")
        by_name = dict(zip(labels, entries, strict=True))
        if len(by_name) < len(labels):
            raise ValueError(f"weights names a parameter twice: its labels are {labels}.")
        return [as_number(by_name.get(name, 0), f"weights[{name!r}]") for name in self.names]

    def sample(self, size: int, seed: int = 0) -> Array:
        """Return `size` draws from the normal approximation, one in each row."""
        shape = as_integer(size, "size", 1, 1e9 // self.mode.size), self.mode.size
        rng = np.random.default_rng(as_integer(seed, "seed", 0, 1e15))
        return self.mode + rng.standard_normal(shape) @ self.root.T

    def corrected_mean(self) -> Array:
        r"""Return the posterior mean with error :math:`O(n^{-2})`; the mode's is :math:`O(n^{-1})`.

        With :math:`\Sigma` for `cov` and :math:`L_{jkl}` for the third derivatives of the log
        posterior, entry :math:`i` is
        :math:`\tilde\theta_i + \frac12 \sum_{jkl} \Sigma_{ij} \Sigma_{kl} L_{jkl}`.
        """
        return self.mode + self.root @ self.target.third_derivatives() / 2

    def diagnose(self, draws: int | None = None, seed: int = 0) -> Diagnosis:
        """Estimate how far this approximation is from the true posterior.

        Each draw costs one evaluation of the log posterior. By default there are 4000, unless
        a first 400 show that the distance is below 0.02. With many parameters both numbers grow
        in proportion, so that each parameter's own tails are still explored.
        """
        size, seed = self.mode.size, as_integer(seed, "seed", 0, 1e15)
        if draws is not None:
            draws = as_integer(draws, "draws", 100, 1e8 // size)
            return diagnose(self.target, self.root, draws, seed)
        draws = max(4000, min(100 * size, 10**7 // size))  # the cap keeps the draws within 80 MB
        first = diagnose(self.target, self.root, max(400, min(20 * size, draws)), seed)
        settled = first.ok and first.distance + 2 * first.error < 0.02
        return first if settled else diagnose(self.target, self.root, draws, seed)

    def _table(self) -> Table:
        lower, upper = self.interval(0.95).T
        columns = {"mode": self.mode, "sd": self.sd, "2.5%": lower, "97.5%": upper}
        # Every entry of a row is shown to the fourth significant digit of that row's sd.
        shown = {
            heading: [to_precision(v, sd) for v, sd in zip(values, self.sd, strict=True)]
            for heading, values in columns.items()
        }
        return Table({"parameter": self.names, **shown})

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table().html()
