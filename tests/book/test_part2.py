"""The slopes and constants of Part II, and each received formula beside its correction."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special, stats

import bayesasym as ba
from bayesasym import theta
from bayesasym.models import Bernoulli, Cauchy, Exponential, Linkage, Normal
from bayesasym.priors import Beta, Uniform

n, b, h1, a3, a4, r1, r2 = sp.symbols("n b h1 a3 a4 r1 r2")


def proportion(size):
    return ba.Posterior(Bernoulli(), Beta(2, 3), [1, 0], [size / 4, 3 * size / 4])


def cauchy(size, scale=16):
    maize = ba.datasets.maize()
    return ba.Posterior(Cauchy(scale), ba.priors.Normal(0, 30), maize, np.full(15, size // 15))


def improper(size):
    return ba.Posterior(Exponential(), ba.Prior(1 / theta, (0, np.inf)), [1], [size])


def values_on(post):
    s = ba.expand(post, 2)
    return {n: post.n, b: s.b, a3: s.a[3], a4: s.a[4], r1: s.r[1], r2: s.r[2]}


@pytest.mark.parametrize("family", [proportion, cauchy, improper])
@pytest.mark.parametrize("distance", [ba.kolmogorov_distance, ba.l1_distance])
@pytest.mark.parametrize("order", range(5))
def test_ch7_johnsons_slopes(family, distance, order):
    sizes = [1620, 14_580]
    errors = [distance(post, ba.expand(post, order)) for post in map(family, sizes)]
    assert ba.slope(sizes, errors) == pytest.approx(-(order + 1) / 2, abs=0.04)


def test_ch7_the_cauchy_posterior_itself_against_mpmath():
    def kernel(t):
        terms = (1 / (1 + (int(d) - t) ** 2 / 256) for d in ba.datasets.maize())
        return mpmath.fprod(terms) ** 4 * mpmath.exp(-(t**2) / 1800) * 1e40

    below, above = (
        mpmath.quad(kernel, [-99, 0, 15, 20, 25]),
        mpmath.quad(kernel, [25, 30, 40, 60, 150]),
    )
    assert cauchy(60).cdf(25) == pytest.approx(float(below / (below + above)), abs=1e-12)


def test_ch6_the_quadratic_term_needs_its_half():
    post = proportion(10**6)
    drop = np.diff(stats.binom.logpmf(post.n / 4, post.n, [0.25, 0.2501]))[0]
    received = -post.n * ba.expand(post, 0).b * 1e-8
    assert drop == pytest.approx(received / 2, rel=1e-3)
    assert drop != pytest.approx(received, rel=0.4)


def test_ch6_the_normalising_constant():
    derived = ba.formulas(2).denominator / sp.sqrt(2 * sp.pi / b)
    received = derived + (15 * a3**2 / (72 * b**6) - 5 * a3**2 / (24 * b**3)) / n
    values = values_on(proportion(8000))
    peak = special.xlogy([2001, 6002], [0.25, 0.75]).sum()
    exact = np.sqrt(8000 * values[b] / (2 * np.pi)) * np.exp(special.betaln(2002, 6003) - peak)
    assert abs(8000 * (derived.subs(values) - exact)) < 0.01
    assert abs(8000 * (received.subs(values) - exact)) > 1


def test_ch6_the_density():
    values, points = values_on(proportion(8000)), np.linspace(-2, 2, 41)
    derived = ba.formulas(2).density
    wrong_exponent = derived * sp.exp((b - 1) * h1**2 / 2)
    bell = sp.exp(-b * h1**2 / 2)
    wrong_variable = bell * (derived / bell).subs(h1, sp.sqrt(b) * h1)
    exact = stats.beta(2002, 6003).pdf(0.25 + points / 8000**0.5) / 8000**0.5
    errors = [
        8000 * np.abs(sp.lambdify(h1, formula.subs(values))(points) - exact).max()
        for formula in (derived, wrong_exponent, wrong_variable)
    ]
    assert errors[0] < 0.1
    assert min(errors[1:]) > 100


def test_ch6_shape_of_the_error_and_stirlings_series():
    size, h = 10**6, np.linspace(-3, 3, 13)
    error = size**0.5 * (stats.gamma(size).cdf(size + h * size**0.5) - stats.norm.cdf(h))
    assert error == pytest.approx(-stats.norm.pdf(h) * ((h**2 - 1) / 3 + 1 - 1), abs=1e-3)
    case = {sp.Symbol(f"a{j}"): (-1) ** (j - 1) * sp.factorial(j - 1) for j in range(3, 9)}
    case |= {sp.Symbol(f"r{j}"): 0 for j in range(1, 7)} | {b: 1, n: 30}
    exact = mpmath.factorial(30) * mpmath.e**30 / 30**30.5
    assert float(ba.formulas(6).denominator.subs(case)) == pytest.approx(float(exact), rel=1e-9)


def test_ch7_digits_negativity_and_divergence():
    linkage = ba.Posterior(Linkage(), Uniform(), *ba.datasets.linkage())
    t = np.linspace(0, 1, 20_001)
    cdf = integrate.cumulative_simpson((2 + t) ** 125 * (1 - t) ** 38 * t**34, initial=0)
    errors = [np.abs(ba.expand(linkage, k).cdf(t) - cdf / cdf[-1]).max() for k in (0, 4)]
    assert np.log10(errors[0] / errors[1]) / 4 == pytest.approx(0.82, abs=0.01)
    assert ba.expand(proportion(8), 1).pdf(t - 0.5).min() < -0.1
    post = cauchy(15, scale=8)
    errors = [ba.kolmogorov_distance(post, ba.expand(post, k)) for k in (0, 2, 16)]
    assert errors[1] < errors[0] < errors[2]


@pytest.mark.parametrize("mean", [0.3, 0.01, 0.001])
def test_ch7_the_constant_grows_towards_the_end(mean):
    post = ba.Posterior(Normal(), Beta(6, 6), [mean], [1e12])
    limit = (5 / mean - 5 / (1 - mean)) / np.sqrt(2 * np.pi)
    assert 1e6 * ba.kolmogorov_distance(post, ba.expand(post, 0)) == pytest.approx(limit, rel=1e-4)


def test_ch8_received_means_fail_where_the_corrected_one_passes():
    size = 4000
    values, gap = values_on(proportion(size)), size * ((size / 4 + 2) / (size + 5) - 0.25)
    derived = ba.formulas(1).mean.coeff(n, -1)
    assert abs(derived.subs(values) - gap) < 1e-3
    assert abs((a3 / (2 * b) + r1 / b).subs(values) - gap) > 2
    assert abs(-derived.subs(values) - gap) > 1


def test_ch8_rates_and_constants():
    sizes = np.array([1000, 2000, 4000])
    found = [
        (p.mle, p.mode, ba.expand(p, 1).mean(), ba.tierney_kadane(p, theta), ba.expand(p, 3).mean())
        for p in map(proportion, sizes)
    ]
    errors = np.transpose(found) - (sizes / 4 + 2) / (sizes + 5)
    assert [ba.slope(sizes, e) for e in errors] == pytest.approx([-1, -1, -2, -2, -3], abs=0.02)
    scaled = sizes**2 * errors[2:4]
    lindley, tierney_kadane = 2 * scaled[:, 2] - scaled[:, 1]  # extrapolated to n = infinity
    assert (lindley, tierney_kadane) == pytest.approx((3.75, 0.0625), abs=1e-4)
    # So the two agree to O(n^-2), and not to o(n^-2) as received.
    assert tierney_kadane - lindley == pytest.approx(-3.6875, abs=1e-4)


def test_ch8_variance():
    sizes = [1000, 4000]
    exact = [stats.beta(k / 4 + 2, 3 * k / 4 + 3).var() for k in sizes]
    for order, rate in [(0, -2), (2, -3)]:
        errors = np.subtract([ba.expand(proportion(k), order).var() for k in sizes], exact)
        assert ba.slope(sizes, errors) == pytest.approx(rate, abs=0.02)
