"""One-line plots of exact against approximate, in the book's style.

The exact answer is always a solid black line. Approximations take the Okabe-Ito colours,
which colour-blind readers can tell apart, each with its own dashes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from bayesasym._validation import as_bounds, as_level
from bayesasym.distances import HasDensity
from bayesasym.joint.grid import GridPosterior
from bayesasym.normal.fit import Fit
from bayesasym.tables import slope

__all__ = ["COLOURS", "EXACT", "GUIDE", "compare", "contours", "panels", "rates", "use_style"]

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
EXACT: dict[str, Any] = {"color": "black", "linestyle": "-", "linewidth": 2.0}
GUIDE: dict[str, Any] = {"color": "0.5", "linestyle": "-", "linewidth": 0.8, "zorder": 1}
_DASHES: list[Any] = ["--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 2))]
_MARKERS = "os^Dvp"


def use_style() -> None:
    """Set Matplotlib's defaults to the book's."""
    style: dict[Any, Any] = {
        "axes.prop_cycle": cycler(color=COLOURS, linestyle=_DASHES),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": "medium",
        "figure.constrained_layout.use": True,
        "figure.dpi": 110,
        "figure.facecolor": "white",
        "figure.figsize": (6.4, 3.4),
        "font.size": 11,
        "legend.fontsize": 10,
        "legend.frameon": False,
        "lines.linewidth": 1.8,
        "lines.markersize": 4.5,
    }
    plt.rcParams.update(style)


def panels(count: int, height: float = 3.2, **options: Any) -> Any:
    """Return a row of axes, in a new figure as wide as the page."""
    return plt.subplots(1, count, figsize=(7.2, height), **options)[1]


def compare(
    exact: Any,
    approximations: HasDensity | Mapping[str, HasDensity],
    span: Any = None,
    ax: Axes | None = None,
    legend: bool = True,
    **settings: Any,
) -> None:
    """Draw an exact density with one approximation, or with several by name.

    Parameters
    ----------
    exact : Posterior, or anything with ``pdf`` and ``ppf``
    approximations : anything with ``pdf``, or a mapping from labels to such things
    span : pair of numbers, optional
        The range to draw. By default it holds nearly all of the exact probability.
    ax : Axes, optional
    legend : bool
    **settings
        Passed to ``ax.set``, such as ``xlabel`` or ``title``.
    """
    ax = ax or plt.subplots()[1]
    if span is None:
        lower, first, third, upper = exact.ppf([0.001, 0.25, 0.75, 0.999])
        middle = third - first
        span = (
            max(lower, first - 5 * middle) - middle / 2,
            min(upper, third + 5 * middle) + middle / 2,
        )
    points = np.linspace(*as_bounds(span, "span"), 500)
    heights = exact.pdf(points)
    ax.fill_between(points, heights, color="0.92", linewidth=0)
    ax.plot(points, heights, label="exact", **EXACT)
    if not isinstance(approximations, Mapping):
        approximations = {"approximation": approximations}
    for i, (label, approximation) in enumerate(approximations.items()):
        ax.plot(points, approximation.pdf(points), label=label, **_look(i))
    ax.set(**{"xlabel": r"$\theta$", "ylabel": "density", "xlim": span, **settings})
    if legend:
        ax.legend()


def contours(
    fit: Fit,
    levels: Sequence[float] = (0.5, 0.9, 0.99),
    ax: Axes | None = None,
    legend: bool = True,
    **settings: Any,
) -> None:
    """Draw a two-parameter posterior's contours with the ellipses of its normal fit.

    Each contour and each ellipse encloses one of the probabilities in `levels`. The other
    arguments are those of `compare`.
    """
    grid = GridPosterior(fit)
    ax = ax or plt.subplots()[1]
    heights = sorted(np.log(grid.level(level)) for level in levels)
    surface = np.log(grid.density + 1e-300)
    lines = ax.contour(*grid.points, surface, heights, colors="black", linestyles="-")
    for path in lines.get_paths():  # unseen copies, which the legend knows to avoid
        ax.plot(*np.transpose(path.vertices), alpha=0, **EXACT)
    angles = np.linspace(0, 2 * np.pi, 200)
    drawn = [path.vertices for path in lines.get_paths()]
    for level in levels:
        radius = np.sqrt(-2 * np.log1p(-as_level(level)))
        drawn.append(
            fit.mode + radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ fit.root.T
        )
        ax.plot(*np.transpose(drawn[-1]), **_look(0))
    ax.plot(*fit.mode, "o", color=COLOURS[0])
    low, high = np.vstack(drawn).min(axis=0), np.vstack(drawn).max(axis=0)
    xlim, ylim = np.transpose([low - (high - low) / 15, high + (high - low) / 15])
    ax.set_xlabel(fit.names[0], parse_math=False)
    ax.set_ylabel(fit.names[1], parse_math=False)
    for name in {"xlabel", "ylabel"} & set(settings):
        getattr(ax, f"set_{name}")(settings.pop(name), parse_math=True)
    ax.set(**{"xlim": xlim, "ylim": ylim, **settings})
    if legend:
        ax.plot([], label="exact", **EXACT)
        ax.plot([], label="normal", **_look(0))
        ax.legend()


def rates(
    sizes: Any,
    errors: Mapping[str, Any],
    ax: Axes | None = None,
    slopes: bool = True,
    **settings: Any,
) -> None:
    """Draw the size of each named error against n on log axes, with its slope in the legend.

    The slope is fitted to the last half of the points. `settings` go to ``ax.set``.
    """
    ax = ax or plt.subplots()[1]
    sizes = np.asarray(sizes)
    last = slice((sizes.size - 1) // 2, None)
    for i, (label, error) in enumerate(errors.items()):
        size = np.abs(np.asarray(error))
        text = f"{label}: slope {slope(sizes[last], size[last]):z.2f}" if slopes else label
        text = text.replace("slope -", "slope \N{MINUS SIGN}")
        ax.loglog(sizes, size, marker=_MARKERS[i % len(_MARKERS)], label=text, **_look(i))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set(**{"xlabel": "sample size $n$", "ylabel": "error", **settings})
    ax.legend()


def _look(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": _DASHES[i % len(_DASHES)]}
