"""The functions of Part III beside the SciPy or SymPy that a reader would write instead."""

import numpy as np
from scipy import integrate
from timing import race

import bayesasym as ba


def time_risk(size: int) -> None:
    def moment(mean: float, power: int) -> float:
        def integrand(t: float) -> float:
            return (t - mean) ** power * (t * (1 - t)) ** 5 * np.exp(-size * (t - mean) ** 2 / 2)

        return integrate.quad(
            integrand, max(0, mean - reach), min(1, mean + reach), epsabs=1e-18, epsrel=1e-9
        )[0]

    def weighted_variance(mean: float) -> float:
        mass, first, second = (moment(mean, power) for power in range(3))
        return 2772 * np.sqrt(size / (2 * np.pi)) * (second - first**2 / mass)

    def by_quad() -> float:
        return integrate.quad(
            weighted_variance, -0.8 * reach, 1 + 0.8 * reach, epsabs=0, epsrel=1e-9
        )[0]

    def ours() -> float:
        return ba.bayes_risk(ba.models.Normal(), ba.priors.PolynomialContact(6), size)

    reach = 9 / np.sqrt(size)
    assert abs(by_quad() / ours() - 1) < 1e-8
    race(f"`bayes_risk`, normal, n = {size:,}", (ours), {"nested `quad`": (by_quad)})


def run() -> None:
    for size in (100, 10_000):
        time_risk(size)
