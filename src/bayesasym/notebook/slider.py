"""A slider over figures drawn in advance, which needs no kernel and no network."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape
from io import BytesIO
from typing import TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

MOST_FRAMES = 100  # each is a picture stored in the notebook
Value = TypeVar("Value")

_SHOW_FRAME = (
    "const box = this.closest('.bayesasym-slider'), frames = box.querySelectorAll('img');"
    "frames.forEach((frame, i) => frame.style.display = i == this.value ? 'block' : 'none');"
    "const text = frames[this.value].dataset.value;"
    "box.querySelector('output').textContent = text; this.setAttribute('aria-valuetext', text)"
)


class Slider:
    """Call ``draw(value)`` for each value, and show the figures under one slider.

    Where HTML cannot be shown, as in the PDF, the starting frame is shown as a still.

    Parameters
    ----------
    draw : callable
        Draws one Matplotlib figure. If pyplot did not make the figure for this call, `draw`
        must return it, or one of its axes.
    values : iterable
        At most 100 values.
    label : str
        What the slider sets.
    alt : str
        A description of the figure, for readers who cannot see it.
    start : int
        The position of the frame that is shown first.

    Raises
    ------
    ValueError
        If there are no values or too many, if `start` picks none, or if `draw` leaves no figure.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> def draw(slope):
    ...     plt.plot([0, 1], [0, slope])
    >>> ba.Slider(draw, [1, 2, 3], "slope", alt="A line that grows steeper.")
    <Slider over slope: 1, 2, 3>
    """

    def __init__(
        self,
        draw: Callable[[Value], object],
        values: Iterable[Value],
        label: str,
        alt: str,
        start: int = 0,
    ) -> None:
        values = list(values)
        if not 0 <= start < len(values) <= MOST_FRAMES:
            raise ValueError(
                f"values must have 1 to {MOST_FRAMES} entries, and start must pick one."
            )
        self.label, self.alt, self.start = label, alt, start
        # Six digits, or as many more as it takes to tell the values apart.
        floats = {v for v in values if isinstance(v, float)}
        enough = (k for k in range(6, 17) if len({f"{v:.{k}g}" for v in floats}) == len(floats))
        digits = next(enough, 17)
        self.captions = [f"{v:.{digits}g}" if isinstance(v, float) else str(v) for v in values]
        self.frames = [_render(draw, value) for value in values]

    def __repr__(self) -> str:
        return f"<Slider over {self.label}: {', '.join(self.captions)}>"

    def _repr_png_(self) -> bytes:
        return self.frames[self.start]

    def _repr_html_(self) -> str:
        images = "".join(
            f'<img src="data:image/png;base64,{b64encode(frame).decode()}" '
            f'alt="{escape(f"{self.alt} ({self.label} = {caption})")}" '
            f'data-value="{escape(caption)}" '
            f'style="max-width:100%;margin:auto;display:{"block" if i == self.start else "none"}">'
            for i, (frame, caption) in enumerate(zip(self.frames, self.captions, strict=True))
        )
        first = escape(self.captions[self.start])
        return (
            f'<div class="bayesasym-slider tex2jax_ignore mathjax_ignore">{images}'
            '<label style="display:flex;gap:1em;align-items:center;max-width:32em;margin:auto">'
            f'<span style="min-width:8em">{escape(self.label)} = <output>{first}</output></span>'
            f'<input type="range" min="0" max="{len(self.frames) - 1}" value="{self.start}" '
            f'aria-label="{escape(self.label)}" aria-valuetext="{first}" autocomplete="off" '
            f'style="flex:1;min-width:0;height:2.5em" oninput="{escape(_SHOW_FRAME)}">'
            "</label></div>"
        )


def _render(draw: Callable[[Value], object], value: Value) -> bytes:
    """Return the frame as a PNG, and leave open just the figures that were open before."""
    already_open = set(plt.get_fignums())
    try:
        if already_open:
            plt.figure()  # or else plt.plot would draw on one of them
        figure = _returned_figure(draw(value)) or plt.gcf()
        if len(figure.get_children()) == 1:  # its background alone
            raise ValueError(
                f"draw({value!r}) left no figure to show. Return the Figure from draw, "
                "and do not call plt.show() or plt.close() there."
            )
        picture = BytesIO()
        figure.savefig(picture, format="png", facecolor="white", metadata={"Software": None})
        return picture.getvalue()
    finally:
        for number in set(plt.get_fignums()) - already_open:
            plt.close(number)


def _returned_figure(result: object) -> Figure | None:
    """Find the figure behind a result such as ``fig``, ``fig, ax``, axes or a list of lines."""
    if isinstance(result, list | tuple | np.ndarray):
        parts = result.flat if isinstance(result, np.ndarray) else result
        return next(filter(None, map(_returned_figure, parts)), None)
    if isinstance(result, Artist) and result.figure is not None:
        return result.figure.figure  # a subfigure's figure is the whole one
    return None
