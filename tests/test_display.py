import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from mdit_py_plugins.dollarmath import dollarmath_plugin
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


def rendered(cell):
    """The kind and the content of each piece that a Markdown parser finds in a table's cell."""
    parser = MarkdownIt().enable(["table", "strikethrough"]).use(dollarmath_plugin)
    tokens = parser.parse(ba.Table({"a": [cell], "b": ["end"]})._repr_markdown_())
    _, _, shown, end = (token for token in tokens if token.type == "inline")
    assert end.content == "end"
    return [(t.type, t.content) for t in shown.children if t.content or t.type != "text"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text(r"\<>|&#;`[]()!_~{}a", min_size=1))
@example(r"\<img src=x>")
@example(r"C:\data\|\*a\*")
@example("![a](b) [a](b) &lt; __init__ {sub}`a`")
@example("age*dose*sex, 2 * 3 * 4, p < 0.01**")
@example("$5 to $10, or $5-$10")
def test_a_readers_text_is_shown_as_typed(text):
    assert rendered(text) == [("text", text)]


def test_a_table_keeps_tex_and_emphasis():
    assert rendered(r"at $n_1^* \, [a_2^*]$") == [
        ("text", "at "),
        ("math_inline", r"n_1^* \, [a_2^*]"),
    ]
    assert rendered(r"$0<|h|<\|x\|$") == [("math_inline", r"0\lt \vert h\vert \lt \Vert x\Vert")]
    assert rendered("*<b>*") == [("em_open", ""), ("text", "<b>"), ("em_close", "")]
    assert rendered("**$n$**") == [("strong_open", ""), ("math_inline", "n"), ("strong_close", "")]
    assert rendered("two\nlines") == [("text", "two lines")]


def test_a_repeated_heading_keeps_every_column():
    headings, rows = ["n", "error", "error"], [(1, 0.1, 0.2)]
    for table in (
        ba.Table.from_rows(headings, rows, {"error": ".1f"}),
        ba.Table(pd.DataFrame(rows, columns=headings), ".1f"),
    ):
        assert repr(table).split() == ["n", "error", "error", "1", "0.1", "0.2"]


def test_a_table_takes_any_heading_and_any_format_for_floats():
    table = ba.Table({10: [-1e-9], 0.5: [1234.5]}, {10: "+.2f", 0.5: ">8,.1f"})
    assert table.rows == [("10", "0.5"), ("+0.00", " 1,234.5")]
    assert repr(ba.Table.from_rows(["a", "b"], [])) == "a  b"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ba.Table({"a": [0.5]}, "%.2f"), "format '%.2f' for column 'a'"),
        (lambda: ba.Table({"a": [0.5], "b": [0.5]}, {"b": "d"}), "format 'd' for column 'b'"),
        (lambda: ba.Table({"a": [0.5]}, {"a": 3}), "format 3 for column 'a'"),
        (lambda: ba.Table({"a": [0.5]}, [".2f"]), "formats must be a string or a mapping"),
        (lambda: ba.Table({"a": [1, 2], "b": [1]}), "'a' has 2, 'b' has 1"),
        (lambda: ba.Table({"a": pd.Series([1, 2]), "b": pd.Series([1, 2])[::-1]}), "indexes"),
        (lambda: ba.Table.from_rows("ab", [(1, 2), (3,)]), r"rows\[1\] has 1 entries"),
        (lambda: ba.Table({}), "at least one column"),
    ],
)
def test_a_bad_table_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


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


def test_a_slider_escapes_its_text_and_closes_its_figures():
    slider = ba.Slider(lambda k: plt.plot(np.arange(k)), [2, 3], "<b>", 'a "line"', start=1)
    assert "<b>" not in slider._repr_html_()
    assert "a &quot;line&quot;" in slider._repr_html_()
    assert slider._repr_png_() == slider.frames[1] != slider.frames[0]
    assert not plt.get_fignums()
    with pytest.raises(ValueError, match="1 to 100"):
        ba.Slider(print, range(101), "k", "")


RESULTS = {
    "figure": lambda ax: ax.figure,
    "axes": lambda ax: ax,
    "pair": lambda ax: (ax.figure, ax),
    "array": lambda ax: np.array([[ax]]),
    "lines": lambda ax: list(ax.lines),
    "nothing": lambda ax: None,
}


def drawing(new_figure, result):
    def draw(k):
        ax = new_figure().subplots()
        ax.plot([0, k])
        return RESULTS[result](ax)

    return draw


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("new_figure", [plt.figure, Figure])
def test_a_slider_takes_a_draw_that_makes_its_own_figure(new_figure, result):
    if new_figure is Figure and result == "nothing":
        with pytest.raises(ValueError, match=r"draw\(1\) left no figure to show. Return"):
            ba.Slider(drawing(new_figure, result), [1, 2], "k", "")
    else:
        plain = ba.Slider(lambda k: plt.plot([0, k]), [1, 2], "k", "")
        assert ba.Slider(drawing(new_figure, result), [1, 2], "k", "").frames == plain.frames
    assert not plt.get_fignums()


def test_a_slider_leaves_the_readers_open_figure_alone():
    alone = ba.Slider(lambda k: plt.plot([0, k]), [1, 2], "k", "")
    figure, ax = plt.subplots()
    assert ba.Slider(lambda k: plt.plot([0, k]), [1, 2], "k", "").frames == alone.frames
    with pytest.raises(ZeroDivisionError):
        ba.Slider(lambda k: plt.plot([0, 1 / k]), [0], "k", "")
    assert plt.get_fignums() == [figure.number]
    assert not ax.lines
