import numpy as np
import pytest
from scipy import integrate, stats

import bayesasym as ba


@pytest.mark.parametrize(("centre", "sd"), [(0, 1), (4321, 1e-3), (-1e-30, 1e-33), (1e20, 1e19)])
@pytest.mark.parametrize("shift", [1e-5, 1, 50])
def test_shifted_normals(centre, sd, shift):
    first, second = stats.norm(centre, sd), stats.norm(centre + shift * sd, sd)
    exact = 2 * stats.norm.cdf((second.mean() - centre) / sd / 2) - 1
    assert ba.kolmogorov_distance(first, second) == pytest.approx(exact, rel=1e-8)
    assert ba.l1_distance(first, second) == pytest.approx(2 * exact, rel=1e-8)


def test_densities_that_jump_or_are_infinite():
    assert ba.l1_distance(stats.uniform(0, 1), stats.uniform(0.25, 1)) == pytest.approx(0.5)
    assert ba.l1_distance(stats.uniform(0, 1), stats.uniform(2, 1)) == pytest.approx(2)
    assert ba.kolmogorov_distance(stats.beta(0.5, 1), stats.uniform()) == pytest.approx(0.25)
    assert ba.kolmogorov_distance(stats.halfnorm(), stats.norm()) == pytest.approx(0.5)


def test_posterior_against_brute_force():
    post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Beta(2, 3), [1, 0], [6, 14])
    beta, normal, t = stats.beta(8, 17), stats.norm(0.3, 0.1), np.linspace(-1, 1.5, 500_001)
    worst = np.abs(beta.cdf(t) - normal.cdf(t)).max()
    area = integrate.trapezoid(np.abs(beta.pdf(t) - normal.pdf(t)), t)
    assert ba.kolmogorov_distance(post, normal) == pytest.approx(worst, rel=1e-7)
    assert ba.l1_distance(post, normal) == pytest.approx(area, rel=1e-7)
    assert ba.l1_distance(post, beta) < 1e-11


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="second must have pdf"):
        ba.l1_distance(stats.norm(), stats.poisson(3))
    with pytest.raises(ValueError, match="first has a cdf that is not a number"):
        ba.l1_distance(stats.norm(0, -1), stats.norm())
