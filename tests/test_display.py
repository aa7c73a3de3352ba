import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesasym as ba


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_a_table_rounds_and_keeps_text_as_text():
    table = ba.Table({"a|b": ["<i>"], "x": [-1.23456e-9], "zero": [-1e-9]}, {"zero": ".2f"})
    assert table._repr_markdown_().splitlines() == [
        r"| a\|b | x | zero |",
        "|--:|--:|--:|",
        r"| \<i> | $-1.235{\times}10^{-9}$ | 0.00 |",
    ]
    assert "<td>&lt;i&gt;</td>" in table.html()


def test_a_fit_shows_enough_digits_far_from_zero():
    fit = ba.laplace(lambda t: -(((t[0] - 1.5e-7) / 2e-12) ** 2) / 2, [1e-7])
    assert repr(fit).split()[-4:-2] == ["1.50000000e-07", "2.000e-12"]


def test_expect_error_fails_when_no_error_comes():
    with pytest.raises(AssertionError, match="no error"), ba.expect_error():
        pass


def test_compare_draws_the_two_densities():
    post = ba.Posterior(ba.models.Bernoulli(), ba.priors.Uniform(), [1, 0], [2, 5])
    ba.plots.compare(post, stats.norm(0.3, 0.1))
    exact, approximate = plt.gca().lines
    assert exact.get_ydata() == pytest.approx(stats.beta(3, 6).pdf(exact.get_xdata()))
    assert approximate.get_ydata() == pytest.approx(stats.norm(0.3, 0.1).pdf(exact.get_xdata()))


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


def test_a_slider_escapes_its_text_and_closes_its_figures():
    slider = ba.Slider(lambda k: plt.plot(np.arange(k)), [2, 3], "<b>", 'a "line"', start=1)
    assert "<b>" not in slider._repr_html_()
    assert "a &quot;line&quot;" in slider._repr_html_()
    assert slider._repr_png_() == slider.frames[1] != slider.frames[0]
    assert not plt.get_fignums()
    with pytest.raises(ValueError, match="1 to 100"):
        ba.Slider(print, range(101), "k", "")
