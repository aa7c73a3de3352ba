"""The normal approximation for logistic regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayesasym._validation import Array, as_number, as_vector, require
from bayesasym.errors import SeparationError
from bayesasym.normal.fit import Fit
from bayesasym.normal.log_posterior import Standardised
from bayesasym.regression.design import (
    BLOCK,
    Design,
    read_design,
    read_many_outcomes,
    read_outcomes,
)
from bayesasym.regression.newton import Regression, newton
from bayesasym.regression.qr_newton import careful_fit
from bayesasym.regression.separation import check_rank
from bayesasym.regression.start import first_guess, starting_point


@np.errstate(all="ignore")
def logistic(
    X: Any, y: Any, trials: Any = None, intercept: bool = True, prior_scale: Any = None
) -> Fit:
    r"""Fit :math:`N(\hat\beta, (X^\top V X)^{-1})` to the posterior of a logistic regression.

    Parameters
    ----------
    X : array_like or data frame
        A row for each observation, and up to 5000 columns. A 1-D array is one column.
    y : array_like
        Outcomes 0 and 1, or numbers of successes if `trials` is given.
    trials : int or array_like, optional
        The number of trials in each row.
    intercept : bool
        Whether to add an intercept, which comes first.
    prior_scale : float, array_like or mapping, optional
        Gives each coefficient, the intercept too, an independent :math:`N(0, s^2)` prior in
        the units of `X`: one scale for all, or one each, in order or by name. Without
        it the prior is flat.

    Raises
    ------
    SeparationError
        If the prior is flat and the outcomes are completely or quasi-completely separated.
    NotIdentifiedError
        If the prior is flat and the columns are collinear.

    Examples
    --------
    >>> import bayesasym as ba
    >>> logistic(*ba.datasets.bioassay())
    parameter   mode     sd    2.5%   97.5%
    intercept  0.847  1.019  -1.151   2.844
           x0  7.749  4.873  -1.802  17.299
    """
    successes, failures = read_outcomes(X, y, trials)
    used = successes + failures > 0
    design = read_design(X, intercept, used)
    if design.columns.shape[1] < used.size:
        successes, failures = successes[used], failures[used]
    scales = _read_scales(prior_scale, design)
    penalty = design.restore[: scales.size] / scales[:, None]
    problem = Regression(design.columns, successes, failures, penalty)

    gamma, cov, trusted = newton(problem, starting_point(problem))
    # Centring can magnify a column's rounding until it passes for signal.
    if trusted and max(map(abs, design.offsets.tolist())) < 1e11:
        root: Any = np.linalg.cholesky(cov)
    else:
        gamma, root = careful_fit(design, problem)
    target = Standardised(_LogPosterior(problem, scales), gamma, root)
    mode, root = design.restore @ gamma, design.restore @ root
    return Fit(mode, root, target, design.names, has_evidence=prior_scale is not None)


@dataclass(frozen=True)
class Fits:
    """Many logistic fits, one along the first axis of each array.

    Attributes
    ----------
    mode, cov : ndarray
        As in `Fit`, and NaN where there is no mode.
    exists : ndarray of bool
        False for each data set that is separated.
    names : list of str
        A name for each coefficient.
    """

    mode: Array
    cov: Array
    exists: NDArray[np.bool_]
    names: list[str]

    @property
    def sd(self) -> Array:
        """The square roots of the diagonal of each covariance."""
        return np.sqrt(np.diagonal(self.cov, axis1=1, axis2=2))


@np.errstate(all="ignore")
def logistic_many(X: Any, Y: Any, intercept: bool = True) -> Fits:
    """Fit `logistic`, with a flat prior, to each row of `Y` on the same covariates `X`.

    Each column of `Y` belongs to a row of `X`. If both have pandas labels, these must agree.

    Examples
    --------
    >>> fits = logistic_many([1, 2, 3, 4], [[0, 1, 0, 1], [0, 0, 1, 1]])
    >>> fits.exists
    array([ True, False])
    >>> fits.mode.round(3)
    array([[-2.27 ,  0.908],
           [   nan,    nan]])
    """
    outcomes = read_many_outcomes(X, Y)
    design = read_design(X, intercept, np.ones(outcomes.shape[1], bool))
    check_rank(design)
    sets, width = len(outcomes), len(design.names)
    problem = Regression(design.columns, outcomes, 1 - outcomes, np.zeros((0, width)))
    gamma, cov = np.zeros((sets, width)), np.zeros((sets, width, width))
    exists, separated = np.zeros((2, sets), bool)

    together = max(1, BLOCK // design.columns.size)
    for some in (slice(i, i + together) for i in range(0, sets, together)):
        batch = problem.sets(some)
        gamma[some], cov[some], exists[some] = newton(batch, first_guess(batch)[0])
        # Coefficients that classify every row correctly are themselves a proof of separation.
        separated[some] = ((2 * outcomes[some] - 1) * (gamma[some] @ design.columns) > 1).all(
            axis=1
        )
    for i in np.flatnonzero(~exists & ~separated):
        try:
            gamma[i], root = careful_fit(design, problem.sets(i))
        except SeparationError:
            continue
        cov[i], exists[i] = root @ root.T, True
    gamma[~exists], cov[~exists] = np.nan, np.nan
    mode, cov = gamma @ design.restore.T, design.restore @ cov @ design.restore.T
    return Fits(mode, cov, exists, design.names)


def _read_scales(prior_scale: Any, design: Design) -> Array:
    if prior_scale is None:
        return np.zeros(0)
    if hasattr(prior_scale, "keys"):
        named = {str(name): scale for name, scale in prior_scale.items()}
        if sorted(named) != sorted(design.names):
            raise ValueError(f"prior_scale must name exactly {design.names}, not {list(named)}.")
        return np.array(
            [as_number(named[n], f"prior_scale[{n!r}]", positive=True) for n in design.names]
        )
    scales = as_vector(prior_scale, "prior_scale")
    require(scales > 0, scales, "prior_scale", "be positive")
    if scales.size not in (1, len(design.names)):
        raise ValueError(f"prior_scale must be one number, or one for each of {design.names}.")
    return scales * np.ones(len(design.names))


@dataclass(frozen=True)
class _LogPosterior:
    """A regression's log posterior with its constants, as the `LogPosterior` of a fit."""

    problem: Regression
    scales: Array

    def __call__(self, gammas: Array) -> Array:
        problem = self.problem
        together = max(8, BLOCK // problem.columns.shape[1])
        values = [
            problem.log_posterior(gammas[i : i + together]) for i in range(0, len(gammas), together)
        ]
        mixed = (problem.successes > 0) & (problem.failures > 0)
        hits, misses = problem.successes[mixed], problem.failures[mixed]
        orderings = -(np.log1p(hits + misses) + special.betaln(hits + 1, misses + 1)).sum()
        return np.concatenate(values) + orderings - np.log(self.scales * np.sqrt(2 * np.pi)).sum()

    @np.errstate(over="ignore")
    def third_derivatives(self, mode: Array, root: Array) -> Array:
        total = np.zeros(mode.size)
        for block in self.problem.blocks():
            rows = root.T @ block.columns
            skew = block.residuals(mode)[1] * np.tanh(mode @ block.columns / 2)
            total += rows @ (skew * (rows**2).sum(axis=0))
        return total
