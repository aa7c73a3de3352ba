import numpy as np
import pytest
from scipy import special, stats

import bayesasym as ba


def test_the_bioassay_is_flagged():
    fit = ba.logistic(*ba.datasets.bioassay())
    verdict, grid = fit.diagnose(), ba.GridPosterior(fit)
    assert not verdict.ok
    assert str(verdict).startswith("Poor")
    assert verdict.distance == pytest.approx(grid.distance(), abs=3 * verdict.error)
    assert (abs(fit.corrected_mean() - grid.mean()) < abs(fit.mode - grid.mean()) / 3).all()


@pytest.mark.parametrize(("rows", "columns"), [(2000, 2), (3000, 5), (8000, 8)])
def test_thousands_of_balanced_rows_pass(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns))
    fit = ba.logistic(X, rng.random(rows) < special.expit(X @ rng.normal(size=columns) / 2))
    assert fit.diagnose().ok


def test_distance_and_its_error_are_calibrated():
    fit = ba.laplace(lambda t: 3 * np.log(t[0]) - t[0], [1])
    exact = ba.l1_distance(stats.gamma(4), fit.marginal([1])) / 2
    verdicts = [fit.diagnose(1000, seed) for seed in range(40)]
    scores = np.array([(v.distance - exact) / v.error for v in verdicts])
    assert abs(scores.mean()) < 0.5
    assert 0.6 < scores.std() < 1.5
    assert fit.diagnose(1000, 0) == verdicts[0]


def test_a_hopeless_fit_is_not_given_a_number():
    rng = np.random.default_rng(0)
    fit = ba.logistic(rng.normal(size=(60, 50)), rng.random(60) < 0.5, prior_scale=30)
    assert not fit.diagnose().ok
    assert "cannot be measured" in str(fit.diagnose())


def test_corrected_mean_has_error_of_order_n_to_the_minus_two():
    dose, deaths, animals = ba.datasets.bioassay()
    copies = [20, 40, 80]
    fits = [ba.logistic(dose, k * deaths, k * animals) for k in copies]
    errors = [fit.corrected_mean()[1] - ba.GridPosterior(fit).mean()[1] for fit in fits]
    assert ba.slope(copies, errors) == pytest.approx(-2, abs=0.1)
