"""Simulated regressions, and a comparison of fits in standard deviations."""

import numpy as np
import pytest
from scipy import special


def simulate(seed, rows=60, columns=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return X, rng.random(rows) < special.expit(X @ rng.normal(size=columns) / columns)


def assert_fit(fit, mode, sd, tolerance=1e-6):
    assert (fit.mode - mode) / sd == pytest.approx(0, abs=tolerance)
    assert fit.sd == pytest.approx(sd, rel=tolerance, abs=0)
