"""Ordinary posteriors of 2 to 60 parameters, written once for NumPy and for JAX.

Each takes the array library and its special functions. Its log density takes a point, or one in
each row, and the last `positive` parameters are bounded below by 0.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from statsmodels.datasets import spector

import bayesasym as ba


class Case(NamedTuple):
    log_density: Callable[[NDArray], NDArray]
    size: int
    positive: int


def logit(X: NDArray, y: NDArray, xp: ModuleType, _: ModuleType) -> Case:
    signed = np.column_stack([np.ones(len(y)), X]).T * (1 - 2.0 * y)
    return Case(lambda t: -xp.logaddexp(0, t @ signed).sum(axis=-1), len(signed), 0)


def simulated_logit(rows: int, size: int, xp: ModuleType, functions: ModuleType) -> Case:
    rng = np.random.default_rng(size)
    X = rng.normal(size=(rows, size - 1))
    y = rng.random(rows) < special.expit(X @ rng.normal(size=size - 1) / size**0.5)
    return logit(X, y, xp, functions)


def linear(rows: int, size: int, xp: ModuleType, _: ModuleType) -> Case:
    """A regression on uncentred, correlated columns, with an unknown scale."""
    rng = np.random.default_rng(size)
    X = np.vstack([np.ones(rows), rng.normal(3, 1, (size - 2, rows)) + rng.normal(size=rows)])
    y = rng.normal(size=size - 1) @ X + rng.normal(0, 2, rows)

    def log_density(t: NDArray) -> NDArray:
        squares = ((y - t[..., :-1] @ X) ** 2).sum(axis=-1)
        return -rows * xp.log(t.T[-1]) - squares / (2 * t.T[-1] ** 2)

    return Case(log_density, size, 1)


def mixture(xp: ModuleType, _: ModuleType) -> Case:
    """Two normal components, with the logit of the first one's share."""
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(-2, 1, 350), rng.normal(3, 1.5, 150)]

    def log_density(t: NDArray) -> NDArray:
        low, high, odds, first, second = t.T[..., None]
        left = odds - xp.log(first) - ((y - low + 1) / first) ** 2 / 2
        right = -xp.log(second) - ((y - high - 1) / second) ** 2 / 2
        likelihood = xp.logaddexp(left, right) - xp.logaddexp(0, odds)
        return likelihood.sum(axis=-1) - (t**2).sum(axis=-1) / 18

    def in_order(t: NDArray) -> NDArray:  # or else NUTS would find only one of two labellings
        return xp.where(t.T[0] - 1 < t.T[1] + 1, log_density(t), -xp.inf)

    return Case(in_order, 5, 2)


def schools(xp: ModuleType, _: ModuleType) -> Case:
    y, errors = (np.asarray(column, float) for column in ba.datasets.eight_schools())

    def log_density(t: NDArray) -> NDArray:
        z, mu, tau = t[..., :8], t[..., 8:9], t[..., 9:]
        squares = (((y - mu - tau * z) / errors) ** 2 + z**2).sum(axis=-1)
        return -squares / 2 - t.T[8] ** 2 / 50 - xp.log1p((t.T[9] / 5) ** 2)

    return Case(log_density, 10, 1)


def pumps(xp: ModuleType, functions: ModuleType) -> Case:
    failures, hours = (np.asarray(column, float) for column in ba.datasets.pumps())

    def log_density(t: NDArray) -> NDArray:
        rates, a, b = t[..., :10], t.T[10], t.T[11]
        each = (failures + t[..., 10:11] - 1) * xp.log(rates) - rates * (hours + t[..., 11:])
        return each.sum(axis=-1) + (10 * a - 0.9) * xp.log(b) - 10 * functions.gammaln(a) - a - b

    return Case(log_density, 12, 12)


def groups(centred: bool, xp: ModuleType, _: ModuleType) -> Case:
    """Twelve well-measured groups, whose non-centred form has a thin, bent ridge."""
    y = np.random.default_rng(12).normal(1, 1, 12)

    def log_density(t: NDArray) -> NDArray:
        u, mu, tau = t[..., :12], t[..., 12:13], t[..., 13:]
        effects, z = (u, (u - mu) / tau) if centred else (mu + tau * u, u)
        terms = ((y - effects) / 0.2) ** 2 + z**2 + 2 * centred * xp.log(tau)
        return -terms.sum(axis=-1) / 2 - t.T[12] ** 2 / 50 - t.T[13] ** 2 / 8

    return Case(log_density, 14, 1)


def saturating(xp: ModuleType, _: ModuleType) -> Case:
    """A dose-response curve whose top is barely reached, with log-normal priors."""
    dose = np.repeat([0, 0.5, 1, 2, 4, 8], 4)
    y = 1 + 6 * dose / (5 + dose) + np.random.default_rng(4).normal(0, 0.5, dose.size)

    def log_density(t: NDArray) -> NDArray:
        base, top, half, noise = t.T[..., None]
        terms = ((y - base - top * dose / (half + dose)) / noise) ** 2 / 2 + xp.log(noise)
        logs = xp.log(t[..., 1:])
        return -terms.sum(axis=-1) - (logs + (logs - 1) ** 2 / 4).sum(axis=-1)

    return Case(log_density, 4, 3)


_GRADES = spector.load()
CASES = {
    "shuttle": partial(logit, *ba.datasets.challenger()),
    "linear, 400 rows": partial(linear, 400, 3),
    "Spector and Mazzeo": partial(logit, np.asarray(_GRADES.exog), np.asarray(_GRADES.endog)),
    "dose-response curve": saturating,
    "mixture, 500 rows": mixture,
    "linear, 40 rows": partial(linear, 40, 8),
    "eight schools": schools,
    "pumps": pumps,
    "12 groups, centred": partial(groups, True),
    "12 groups, non-centred": partial(groups, False),
    "logistic, 200 rows": partial(simulated_logit, 200, 15),
    "linear, 2,000 rows": partial(linear, 2000, 25),
    "logistic, 500 rows": partial(simulated_logit, 500, 30),
}
BEYOND = {
    "logistic, 1,000 rows": partial(simulated_logit, 1000, 60),
}
