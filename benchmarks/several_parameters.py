"""`laplace` beside SciPy's BFGS followed by statsmodels' numerical Hessian."""

from functools import partial

import numpy as np
from scipy import optimize
from statsmodels.tools.numdiff import approx_hess
from timing import race

import bayesasym as ba


def time_laplace(rows: int, size: int) -> None:
    """Fit a Poisson regression that is given only as a function."""
    rng = np.random.default_rng(size)
    X = rng.normal(size=(rows, size)) + rng.normal(size=(rows, 1))
    y = rng.poisson(np.exp(X @ rng.normal(size=size) / size))

    def log_density(t: np.ndarray) -> float:
        predictor = X @ t
        return y @ predictor - np.exp(predictor).sum()

    def by_scipy() -> tuple[np.ndarray, np.ndarray]:
        mode = optimize.minimize(lambda t: -log_density(t), np.zeros(size)).x
        return mode, np.linalg.inv(-approx_hess(mode, log_density))

    fit, (mode, cov) = ba.laplace(log_density, np.zeros(size)), by_scipy()
    assert np.abs((mode - fit.mode) / fit.sd).max() < 1e-3
    assert np.allclose(np.sqrt(np.diag(cov)), fit.sd, rtol=1e-2)
    ours = partial(ba.laplace, log_density, np.zeros(size))
    race(
        f"`laplace`, {size} parameters, {rows:,} rows",
        ours,
        {"BFGS, `approx_hess`": (by_scipy)},
    )


def run() -> None:
    for rows, size in [(50, 2), (1000, 8), (10_000, 30)]:
        time_laplace(rows, size)
