import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import bayesasym as ba


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    plt.close("all")
    yield
    plt.close("all")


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


def test_close_values_get_distinct_captions():
    slider = ba.Slider(lambda v: plt.plot([v]), [1000001.0, 1000002.0], "n", "A point")
    assert slider.captions == ["1000001", "1000002"]
