import numpy as np
import pytest
import sympy as sp

import bayesasym as ba

n, b, h, h1, mle, a3, a4, a5, r1, r2, r3 = sp.symbols("n b h h1 thetahat a3 a4 a5 r1 r2 r3")


def test_the_first_two_orders_by_hand():
    found, root = ba.formulas(2), sp.sqrt(n)
    first = a3 * h1**3 / 6 + r1 * h1
    second = a4 * h1**4 / 24 + a3**2 * h1**6 / 72 + r2 * h1**2 / 2 + a3 * r1 * h1**4 / 6
    constant = a4 / (8 * b**2) + 5 * a3**2 / (24 * b**3) + r2 / (2 * b) + a3 * r1 / (2 * b**2)
    bell = sp.exp(-b * h1**2 / 2)
    expected = {
        "prior": 1 + r1 * h1 / root + r2 * h1**2 / (2 * n),
        "log_likelihood": -b * h1**2 / 2 + a3 * h1**3 / (6 * root) + a4 * h1**4 / (24 * n),
        "numerator": bell * (1 + first / root + second / n),
        "denominator": sp.sqrt(2 * sp.pi / b) * (1 + constant / n),
        "density": sp.sqrt(b / (2 * sp.pi)) * bell * (1 + first / root + (second - constant) / n),
        "mean": mle + (a3 / (2 * b**2) + r1 / b) / n,
        "variance": 1 / (n * b)
        + (a3**2 / b**4 + a3 * r1 / b**3 + a4 / (2 * b**3) + (r2 - r1**2) / b**2) / n**2,
    }
    for name, formula in expected.items():
        assert sp.expand(getattr(found, name) - formula) == 0, name


def test_second_term_of_the_mean():
    expected = (
        5 * a3**3 / (8 * b**5)
        + a3**2 * r1 / b**4
        + 2 * a3 * a4 / (3 * b**4)
        - a3 * r1**2 / (2 * b**3)
        + a3 * r2 / b**3
        + a4 * r1 / (2 * b**3)
        + a5 / (8 * b**3)
        - r1 * r2 / (2 * b**2)
        + r3 / (2 * b**2)
    )
    assert sp.expand(ba.formulas(3).mean.coeff(n, -2) - expected) == 0


@pytest.mark.parametrize("order", [0, 1, 5])
def test_symbols_and_floats_give_the_same_series(order):
    post = ba.Posterior(ba.models.Linkage(), ba.priors.Beta(2.5, 3), [0, 1, 2], [25, 8, 7])
    series, found = ba.expand(post, order), ba.formulas(order)
    values = {n: post.n, b: series.b, mle: post.mle, h1: 0.7, h: 0.7 * np.sqrt(series.b)}
    values |= {sp.Symbol(f"{k}{j}"): v for k in "ar" for j, v in getattr(series, k).items()}
    t = post.mle + 0.7 / np.sqrt(post.n)
    expected = [series.pdf(t) / np.sqrt(post.n), series.cdf(t), series.mean(), series.var()]
    for formula, value in zip(
        [found.density, found.cdf, found.mean, found.variance], expected, strict=True
    ):
        assert float(formula.xreplace(values)) == pytest.approx(value, rel=1e-11, abs=0)


def test_terms_print_in_falling_powers_of_n():
    assert str(ba.formulas(3).prior) == "1 + h1*r1/sqrt(n) + h1**2*r2/(2*n) + h1**3*r3/(6*n**(3/2))"
    text = sp.latex(ba.formulas(3).density)
    places = [
        text.index(rf"\frac{{1}}{{{power}}}\left(")
        for power in [r"\sqrt{n}", "n", r"n^{\frac{3}{2}}"]
    ]
    assert places == sorted(places)


def test_order_twelve_has_the_normal_prior_term():
    # With a normal likelihood and r_j = 0 except r_12, the term is r_12 (h^12 - 11!!) / 12!.
    last, r12 = ba.formulas(12).polynomials[12], sp.Symbol("r12")
    assert sp.expand(last.coeff(r12) - (h1**12 - sp.factorial2(11) / b**6) / sp.factorial(12)) == 0
