"""The one-parameter functions beside the SciPy or SymPy that a reader would write instead."""

import subprocess
import sys
from functools import partial
from statistics import median
from typing import Any

import mpmath
import numpy as np
from scipy import integrate, optimize, stats
from timing import once, race, report

import bayesasym as ba

FIRST_CALL = """
import time, sympy as sp, bayesasym as ba
u, h = sp.symbols("u h")
small = sum(sp.Symbol(f"a{j + 2}") * h ** (j + 2) * u**j / sp.factorial(j + 2) for j in range(1, 9))
prior = 1 + sum(sp.Symbol(f"r{j}") * (h * u) ** j / sp.factorial(j) for j in range(1, 9))
def cut(series):
    terms = sp.Add.make_args(sp.expand(series))
    return sp.Add(*(term for term in terms if term.as_coeff_exponent(u)[1] <= 8))
def numerator():
    total = power = 1
    for k in range(1, 9):
        power = cut(power * small / k)
        total += power
    return cut(total * prior)
start = time.perf_counter()
CALL
print(time.perf_counter() - start)
"""


def first_call(call: str) -> float:
    """Time a call in fresh interpreters, where no cache can help it."""
    command = [sys.executable, "-c", FIRST_CALL.replace("CALL", call)]
    return median(float(subprocess.check_output(command)) for _ in range(3))


def cauchy(data: Any) -> ba.Posterior:
    return ba.Posterior(ba.models.Cauchy(), ba.priors.Normal(0, 10), data)


def time_posterior(size: int) -> None:
    data = np.random.default_rng(size).standard_cauchy(size) + 3
    peak, sd = cauchy(data).mode, cauchy(data).std()
    points, lower, upper = peak + sd * np.linspace(-4, 4, 200), peak - 40 * sd, peak + 40 * sd
    top = -np.log1p((data - peak) ** 2).sum()

    def density(t: float) -> float:
        return np.exp(-np.log1p((data - t) ** 2).sum() - t**2 / 200 - top)

    def area(function: Any, end: float = upper) -> float:
        return integrate.quad(
            function, lower, end, points=[peak] if end > peak else None, epsabs=1e-9 * sd
        )[0]

    def by_quad(running: bool) -> list[float]:
        mass = area(density)
        mean = area(lambda t: t * density(t)) / mass
        variance = area(lambda t: (t - mean) ** 2 * density(t)) / mass
        if running:
            steps = [
                integrate.quad(density, *ends)[0] for ends in zip(points, points[1:], strict=False)
            ]
            return [mean, variance, *np.cumsum([area(density, points[0]), *steps]) / mass]
        return [mean, variance, *(area(density, t) / mass for t in points)]

    def ours() -> list[float]:
        post = cauchy(data)
        return [post.mean(), post.var(), *post.cdf(points)]

    for running, name in [(False, "`quad` for each value"), (True, "`quad`, as a running sum")]:
        assert np.allclose(ours(), by_quad(running), rtol=0, atol=1e-7)
        peer = partial(by_quad, running)
        race(f"`Posterior`, n = {size:,}", (ours), {name: peer})


def time_expansion(size: int) -> None:
    data = np.random.default_rng(size).standard_cauchy(size)

    def log_likelihood(t: Any) -> Any:
        return -mpmath.fsum(mpmath.log(1 + (value - t) ** 2) for value in data.tolist())

    mle = cauchy(data).mle
    peer = partial(mpmath.taylor, log_likelihood, mle, 6)
    race(
        f"`expand`, order 4, n = {size:,}",
        (lambda: ba.expand(cauchy(data), 4)),
        {"mpmath, derivatives only": peer},
    )


def time_distance() -> None:
    post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Beta(2, 3), [1, 0], [25, 75])
    beta, normal = stats.beta(27, 78), stats.norm(0.25, 0.043)

    def by_quad() -> float:
        return integrate.quad(lambda t: abs(beta.pdf(t) - normal.pdf(t)), -0.2, 0.8, limit=200)[0]

    assert abs(by_quad() - ba.l1_distance(post, normal)) < 1e-7
    race("`l1_distance`", (lambda: ba.l1_distance(post, normal)), {"`quad`": (by_quad)})


def time_tierney_kadane() -> None:
    data = np.random.default_rng(0).exponential(size=100)

    def log_area(power: int) -> float:
        def cost(t: float) -> float:
            return -stats.expon.logpdf(data, scale=1 / t).sum() - (2 + power) * np.log(t) + t

        top = optimize.minimize_scalar(cost, bounds=(0.01, 100), options={"xatol": 1e-9})
        return -top.fun - np.log(cost(top.x + 1e-3) + cost(top.x - 1e-3) - 2 * top.fun) / 2

    def ours() -> float:
        return ba.tierney_kadane(ba.Posterior(ba.models.Exponential(), ba.priors.Gamma(3, 1), data))

    assert abs(np.exp(log_area(1) - log_area(0)) - ours()) < 1e-6
    race(
        "`tierney_kadane`",
        (ours),
        {"`minimize_scalar`": (lambda: log_area(1) - log_area(0))},
    )


def run() -> None:
    for size in (25, 1000, 100_000):
        time_posterior(size)
    for size in (25, 2000):
        time_expansion(size)
    peer = {"`sympy.expand`, numerator only": first_call("numerator()")}
    report("`formulas(8).density`, first call", first_call("ba.formulas(8).density"), peer)
    time_distance()
    time_tierney_kadane()
    print(f"formulas(12).density: {once(lambda: ba.formulas(12).density):.1f} s")
