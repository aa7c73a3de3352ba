import matplotlib.pyplot as plt
import pandas as pd
import pytest
from scipy import stats

import bayesasym as ba


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    plt.close("all")
    yield
    plt.close("all")


def test_compare_draws_the_two_densities():
    post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Uniform(), [1, 0], [2, 5])
    ba.plots.compare(post, stats.norm(0.3, 0.1))
    exact, approximate = plt.gca().lines
    assert exact.get_ydata() == pytest.approx(
        stats.beta(3, 6).pdf(exact.get_xdata()), rel=1e-6, abs=0
    )
    assert approximate.get_ydata() == pytest.approx(
        stats.norm(0.3, 0.1).pdf(exact.get_xdata()), rel=1e-6, abs=0
    )


def test_contours_of_a_normal_lie_on_its_ellipses():
    law = stats.multivariate_normal([1, 2], [[4, 1], [1, 1]])
    ba.plots.contours(ba.laplace(law.logpdf, [0, 0]), levels=[0.9], legend=False)
    for points in (
        plt.gca().collections[0].get_paths()[0].vertices,
        plt.gca().lines[1].get_xydata(),
    ):
        assert law.pdf(points) == pytest.approx(0.1 * law.pdf([1, 2]), rel=0.02)


def test_a_column_name_is_not_read_as_tex():
    temperature, distress = ba.datasets.challenger()
    ba.plots.contours(ba.logistic(pd.Series(temperature, name=r"$\cost in $"), distress))
    plt.gcf().canvas.draw()
    assert plt.gca().get_ylabel() == r"$\cost in $"
