import numpy as np
import pytest
from scipy import special, stats

import bayesasym as ba

MAIZE = ba.datasets.maize()


def normal_sample(t):
    return -15 * t[1] - ((MAIZE - t[0]) ** 2).sum() / (2 * np.exp(2 * t[1]))


def test_normal_sample_gives_students_t():
    grid = ba.GridPosterior(ba.laplace(normal_sample, [0, 0]))
    student = stats.t(14, MAIZE.mean(), stats.sem(MAIZE))
    squares = 14 * MAIZE.var(ddof=1)
    assert grid.mean() == pytest.approx([MAIZE.mean(), (np.log(squares / 2) - special.psi(7)) / 2])
    assert grid.cov().diagonal() == pytest.approx(
        [student.var(), special.polygamma(1, 7) / 4], 1e-5
    )
    marginal = grid.marginal([1, 0])
    assert marginal.interval(0.95) == pytest.approx(student.interval(0.95), abs=1e-4)
    assert ba.l1_distance(marginal, student) < 1e-5
    evidence = np.log(2 * np.pi / 15) / 2 + special.gammaln(7) - 7 * np.log(squares / 2) - np.log(2)
    assert grid.log_evidence == pytest.approx(evidence, abs=1e-6)


def test_contour_levels_of_a_normal():
    law = stats.multivariate_normal([1, 2], [[4, 1], [1, 1]])
    grid = ba.GridPosterior(ba.laplace(law.logpdf, [0, 0]))
    assert grid.level(0.9) == pytest.approx(0.1 * law.pdf([1, 2]), rel=0.01)
    assert grid.distance() < 1e-6


def test_a_posterior_that_no_grid_can_hold_is_refused():
    fit = ba.logistic([0, 1, 2, 3], [0, 1, 0, 1])
    fit.target = lambda z: -np.log1p((z**2).sum(axis=1))
    with pytest.raises(ba.ApproximationError, match="No grid settles"):
        ba.GridPosterior(fit)
    with pytest.raises(ValueError, match="exactly two"):
        ba.GridPosterior(ba.laplace(lambda t: -t @ t, [1]))
