from math import inf

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats
from sympy import log

import bayesasym as ba
from bayesasym import estimates, theta, x
from bayesasym.models import Bernoulli, Categorical, Cauchy, Exponential, Linkage, Normal, Poisson
from bayesasym.priors import Beta, Flat, Gamma, PolynomialContact, Uniform
from tests.reference import cases, model_of, prior_of

COIN = Categorical([1 - theta, theta])


@cases("risks")
def test_reference_risks(case):
    model, prior = model_of(case), prior_of(case)
    for n, risk in case["risk"].items():
        assert ba.bayes_risk(model, prior, int(n)) == pytest.approx(risk, rel=1e-9, abs=0)
    if case["a2"] is None:
        with pytest.raises(ba.NoExpansionError):
            ba.risk_coefficients(model, prior)
    else:
        assert ba.risk_coefficients(model, prior) == pytest.approx(
            (case["a1"], case["a2"]), rel=1e-7
        )


def beta_risk(a, b):
    return lambda n: a * b / ((a + b) * (a + b + 1) * (a + b + n))


CONJUGATE = {
    "normal": (Normal(2), ba.priors.Normal(50, 3), lambda n: 1 / (n / 4 + 1 / 9)),
    "wide normal": (Normal(), ba.priors.Normal(0, 1000), lambda n: 1 / (n + 1e-6)),
    "tight normal": (Normal(), ba.priors.Normal(1, 1e-3), lambda n: 1 / (n + 1e6)),
    "jeffreys": (Bernoulli(), Beta(0.5, 0.5), beta_risk(0.5, 0.5)),
    "strong poles": (Bernoulli(), Beta(0.1, 0.2), beta_risk(0.1, 0.2)),
    "by counts": (COIN, Beta(0.5, 2), beta_risk(0.5, 2)),
    "strong prior": (COIN, Beta(300, 2000), beta_risk(300, 2000)),
    "poisson": (Poisson(), Gamma(0.7, 2), lambda n: 0.35 / (n + 2)),
    "exponential": (Exponential(), Gamma(3, 2), lambda n: 3 / (n + 4)),
    "vague exponential": (Exponential(), Gamma(0.5, 1), lambda n: 0.75 / (n + 1.5)),
}


@pytest.mark.parametrize("name", CONJUGATE)
def test_conjugate_closed_forms(name):
    model, prior, risk = CONJUGATE[name]
    for n in [1, 7, 500]:
        assert ba.bayes_risk(model, prior, n) == pytest.approx(risk(n), rel=1e-8, abs=0)
    u = sp.Symbol("u")
    series = sp.series(sp.nsimplify(risk(1 / u), rational=True), u, 0, 3)
    expected = float(series.coeff(u, 1)), float(series.coeff(u, 2))
    assert ba.risk_coefficients(model, prior) == pytest.approx(expected, rel=1e-6)


def test_heavy_tailed_prior_against_browns_identity():
    def integrand(t):
        m = lambda s: stats.cauchy.pdf(s) * stats.norm.pdf(t - s, scale=0.5)  # noqa: E731
        s = np.linspace(t - 5, t + 5, 401)
        return np.trapezoid(m(s) * (s - t), s) ** 2 / np.trapezoid(m(s), s)

    expected = 0.25 - 2 * integrate.quad(integrand, 0, inf, epsabs=1e-11)[0]
    assert ba.bayes_risk(Normal(), ba.priors.Cauchy(), 4) == pytest.approx(expected, rel=1e-8)
    assert ba.risk_coefficients(Normal(), ba.priors.Cauchy()) == pytest.approx((1, -0.5))


def test_four_classes_that_are_two_coins_in_disguise():
    model = Categorical([(1 - theta) ** 2, theta * (1 - theta), theta * (1 - theta), theta**2])
    assert ba.bayes_risk(model, Beta(2, 3), 30) == pytest.approx(beta_risk(2, 3)(60), rel=1e-10)
    estimate = estimates.truncated(estimates.lindley)
    expected = ba.excess_risk(Bernoulli(), Beta(2, 3), 60, estimate)
    assert ba.excess_risk(model, Beta(2, 3), 30, estimate) == pytest.approx(expected, rel=1e-8)


def test_a_readers_own_statistic():
    n = sp.Symbol("n")
    law = n / 2 * log(theta * x / 2) - theta * x / 2 - log(x) - sp.loggamma(n / 2)
    statistic = ba.Statistic(law, n / theta, sp.Interval(0, sp.oo))
    model = ba.Model(log(theta) / 2 - theta * x**2 / 2, (0, inf), statistic=statistic)
    assert ba.bayes_risk(model, Gamma(3, 2), 10) == pytest.approx(3 / (5 + 4), rel=1e-9)


def test_simulation_agrees():
    rng = np.random.default_rng(0)
    truth = rng.beta(4, 4, 1500)
    samples = rng.multinomial(12, np.transpose([(2 + truth) / 4, (1 - truth) / 2, truth / 4]))
    tables, which = np.unique(samples, axis=0, return_inverse=True)
    posteriors = [ba.Posterior(Linkage(), Beta(4, 4), [0, 1, 2], counts) for counts in tables]
    for estimate in (
        estimates.mle,
        estimates.truncated(estimates.lindley),
        estimates.truncated(estimates.lindley_from_mle),
    ):
        losses = (np.array([estimate(post) for post in posteriors])[which] - truth) ** 2
        exact = ba.integrated_risk(Linkage(), Beta(4, 4), 12, estimate)
        assert exact == pytest.approx(losses.mean(), abs=3 * stats.sem(losses))


@pytest.mark.parametrize("name", ["mle", "lindley", "lindley_from_mle"])
def test_estimates_are_the_same_on_one_sample_and_on_all(name):
    estimate, seen, prior = getattr(estimates, name), [], Beta(3, 3, (0.2, 0.9))
    ba.marginal_mean(Linkage(), prior, 7, lambda s: seen.append((s.statistic, estimate(s))) or 0)
    for counts, value in zip(*seen[0], strict=True):
        assert estimate(ba.Posterior(Linkage(), prior, [0, 1, 2], counts)) == pytest.approx(value)


@pytest.mark.parametrize(
    ("own", "built_in", "prior"),
    [
        (
            ba.Model(log(theta) - theta * x, (0, inf), sp.Interval(0, sp.oo)),
            Exponential(),
            Beta(4, 4, (1, 3)),
        ),
        (ba.Model(Poisson().log_density, (0, inf), sp.Naturals0), Poisson(), Gamma(3, 1)),
    ],
)
def test_coefficients_need_no_statistic(own, built_in, prior):
    assert ba.risk_coefficients(own, prior) == pytest.approx(ba.risk_coefficients(built_in, prior))


@pytest.mark.parametrize(
    ("model", "prior", "n", "message"),
    [
        (Cauchy(), Uniform(), 10, "carry a Statistic"),
        (Normal(), Flat(), 10, "must be proper"),
        (Linkage(), Uniform(), 10**6, "too large"),
        (Poisson(), Gamma(3, 1), 10**7, "too large"),
        (Normal(), Uniform(), 0, "n must be"),
        (Normal(), Uniform(), 2.5, "n must be"),
        (Exponential(), ba.Prior(1 / (1 + theta) ** 3, (0, inf)), 10, "infinite"),
        (ba.Model(x * theta, (0, 1), sp.FiniteSet(0, 1)), Uniform(), 5, "normalised"),
    ],
)
def test_risks_that_cannot_be_had(model, prior, n, message):
    with pytest.raises(ValueError, match=message):
        ba.bayes_risk(model, prior, n)


def test_infinite_risks_are_refused():
    for estimate in (estimates.lindley, estimates.lindley_from_mle):
        with pytest.raises(ba.ApproximationError, match="risk is infinite"):
            ba.excess_risk(Normal(), PolynomialContact(13), 10_000, estimate)
    with pytest.raises(ba.ApproximationError, match="does not settle"):
        ba.integrated_risk(Normal(), Uniform(), 10, lambda s: 1 / (s.statistic - 3))
    found = ba.excess_risk(Normal(), ba.priors.Normal(), 10, estimates.lindley)
    assert found == pytest.approx((0.9 - 10 / 11) ** 2 * 1.1)
