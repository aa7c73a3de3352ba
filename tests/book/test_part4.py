"""The fits of chapter 14, against statsmodels and mpmath."""

from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import sympy as sp

import bayesasym as ba
from bayesasym import theta, x


def test_the_voters_file_and_its_fit():
    voters = pd.read_csv(Path(__file__).parents[2] / "book" / "part4" / "voters.csv")
    source = sm.datasets.anes96.load_pandas().data
    peer = sm.Logit(source.vote, sm.add_constant(source[["selfLR", "age", "educ", "income"]])).fit(
        disp=0
    )
    fit = ba.logistic(voters.drop(columns="vote"), voters.vote == "Dole")
    assert fit.mode == pytest.approx(peer.params.to_numpy(), rel=1e-8)
    assert fit.sd == pytest.approx(peer.bse.to_numpy(), rel=1e-6)
    assert fit.diagnose().ok


def test_the_truncated_counts():
    density = theta**x * sp.exp(-theta) / (sp.factorial(x) * (1 - sp.exp(-theta)))
    model = ba.Model(sp.log(density), (0, np.inf), sp.Naturals)
    post = ba.Posterior(model, ba.Prior(theta**-0.5, (0, np.inf)), [1, 2, 3, 4], [65, 22, 3, 1])
    mass, first = (
        mpmath.quad(
            lambda t, k=k: 1e20 * t ** (121.5 + k) / mpmath.expm1(t) ** 91, [0, 0.4, 0.6, 0.9, 3]
        )
        for k in (0, 1)
    )
    assert post.mean() == pytest.approx(float(first / mass), rel=1e-10)
