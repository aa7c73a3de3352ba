import numpy as np
import pytest
import sympy as sp

import bayesasym as ba
from bayesasym import theta


def stirling(shape, rate):
    return (shape - 1) * (np.log((shape - 1) / rate) - 1) + np.log(shape - 1) / 2 - np.log(rate)


@pytest.mark.parametrize(
    ("g", "shape", "rate"), [(theta, 1, 0), (theta**-2, -2, 0), (sp.exp(-theta), 0, 1)]
)
def test_gamma_posterior_gives_a_ratio_of_stirling_formulas(g, shape, rate):
    post = ba.Posterior(ba.models.Exponential(), ba.priors.Gamma(3, 2), [0.5], [10])
    expected = np.exp(stirling(13 + shape, 7 + rate) - stirling(13, 7))
    assert ba.tierney_kadane(post, g) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "g", [theta, theta**2, (theta - 7) ** 2, sp.log(theta), -sp.exp(theta), -1, 0]
)
def test_g_must_be_positive(g):
    post = ba.Posterior(ba.models.Normal(), ba.priors.Flat(), [0.5], [10])
    with pytest.raises(ValueError, match="g must be positive"):
        ba.tierney_kadane(post, g)


def test_other_refusals():
    post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Uniform(), [0], [10])
    with pytest.raises(ba.BoundaryError, match="posterior mode"):
        ba.tierney_kadane(post, theta)
    with pytest.raises(ba.ApproximationError, match="is infinite"):
        ba.tierney_kadane(post, 1 / theta)


def test_a_huge_sample_loses_no_digits():
    post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Uniform(), [1, 0], [4e11, 6e11])
    assert ba.tierney_kadane(post, theta) == pytest.approx((4e11 + 1) / (1e12 + 2), rel=1e-13)
