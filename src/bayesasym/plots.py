"""One-line plots of exact against approximate, in the book's style.

The exact answer is always a solid black line. Approximations take the Okabe-Ito colours,
which colour-blind readers can tell apart, each with its own dashes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import matplotlib.pyplot as plt
import numpy as np
from contourpy import contour_generator
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from matplotlib.typing import LineStyleType
from numpy.typing import ArrayLike
from scipy import stats

from bayesasym._quadrature.law import HasDensity
from bayesasym._validation import Array, Bounds, as_bounds, as_level
from bayesasym.joint.grid import GridPosterior
from bayesasym.joint.posterior import JointPosterior, narrowness, smoothed
from bayesasym.joint.target import Transform
from bayesasym.normal.fit import Fit
from bayesasym.normal.log_posterior import cholesky_root
from bayesasym.normal.weights import read_weights
from bayesasym.tables import slope

__all__ = [
    "COLOURS",
    "EXACT",
    "GUIDE",
    "compare",
    "contours",
    "pairs",
    "panels",
    "rates",
    "use_style",
]

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
EXACT: dict[str, Any] = {"color": "black", "linestyle": "-", "linewidth": 2.0}
GUIDE: dict[str, Any] = {"color": "0.5", "linestyle": "-", "linewidth": 0.8, "zorder": 1}
_DASHES: list[LineStyleType] = ["--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 2))]
_MARKERS = "os^Dvp"


class HasQuantiles(HasDensity, Protocol):
    """A law whose quantiles say where to draw it."""

    def ppf(self, q: ArrayLike, /) -> Array:
        """Return the point with probability `q` below it."""


def use_style() -> None:
    """Set Matplotlib's defaults to the book's.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> with plt.rc_context():  # leave this out to keep the style for a whole notebook
    ...     ba.plots.use_style()
    ...     print(plt.rcParams["figure.dpi"])
    110.0
    """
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
    """Return a row of axes, in a new figure as wide as the page.

    Parameters
    ----------
    count : int
        The number of panels.
    height : float
        The height of the figure, in inches.
    **options
        Passed to ``plt.subplots``, such as ``sharey``.

    Returns
    -------
    ndarray of Axes
        Or the one `Axes`, if `count` is 1.

    Examples
    --------
    >>> left, right = ba.plots.panels(2, sharey=True)
    """
    return plt.subplots(1, count, figsize=(7.2, height), **options)[1]


def compare(
    exact: HasQuantiles,
    approximations: HasDensity | Mapping[str, HasDensity],
    span: Bounds | None = None,
    ax: Axes | None = None,
    legend: bool = True,
    **settings: object,
) -> None:
    """Draw an exact density with one approximation, or with several by name.

    Parameters
    ----------
    exact : Posterior, or anything with ``pdf`` and ``ppf``
        Drawn in black, and shaded.
    approximations : anything with ``pdf``, or a mapping from labels to such things
        Drawn in colour, and dashed.
    span : pair of numbers, optional
        The range to draw. By default it holds nearly all of the exact probability.
    ax : Axes, optional
        Where to draw. By default a new figure is made.
    legend : bool
        Whether to add a legend.
    **settings
        Passed to ``ax.set``, such as ``xlabel`` or ``title``.

    Examples
    --------
    >>> post = ba.Posterior(ba.models.Linkage(), ba.priors.Uniform(), *ba.datasets.linkage())
    >>> ba.plots.compare(post, {"normal": ba.expand(post, order=0)}, title="linkage")
    """
    ax = ax or plt.subplots()[1]
    span = _central_span(exact) if span is None else span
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
    **settings: object,
) -> None:
    """Draw a two-parameter posterior's contours with the ellipses of its normal fit.

    Parameters
    ----------
    fit : Fit
        From `laplace` or `logistic`, with two parameters.
    levels : sequence of float
        The probability that each contour, and each ellipse, encloses.
    ax : Axes, optional
        Where to draw. By default a new figure is made.
    legend : bool
        Whether to add a legend.
    **settings
        Passed to ``ax.set``, such as ``xlabel`` or ``title``.

    Raises
    ------
    ValueError
        If the fit has not two parameters, or `GridPosterior` cannot integrate its posterior.

    Examples
    --------
    >>> fit = ba.logistic(*ba.datasets.bioassay())
    >>> ba.plots.contours(fit, levels=[0.5, 0.95], ylabel="slope")
    """
    grid = GridPosterior(fit)
    ax = ax or plt.subplots()[1]
    heights = sorted(np.log(grid.level(level)) for level in levels)
    log_density = np.log(grid.density + 1e-300)  # finite even outside the support
    lines = ax.contour(*grid.points, log_density, heights, colors="black", linestyles="-")
    exact = [np.asarray(path.vertices) for path in lines.get_paths()]
    for curve in exact:  # unseen copies, which the legend knows to avoid
        ax.plot(*curve.T, alpha=0, **EXACT)
    ellipses = [ellipse(fit.mode, fit.root, level) for level in levels]
    for curve in ellipses:
        ax.plot(*curve.T, **_look(0))
    ax.plot(*fit.mode, "o", color=COLOURS[0])

    drawn = np.vstack(exact + ellipses)
    margin = np.ptp(drawn, axis=0) / 15
    xlim, ylim = np.transpose([drawn.min(axis=0) - margin, drawn.max(axis=0) + margin])
    # A column's name is plain text, but a label that the reader passes may hold TeX.
    ax.set_xlabel(fit.names[0], parse_math=False)
    ax.set_ylabel(fit.names[1], parse_math=False)
    for name in {"xlabel", "ylabel"} & set(settings):
        getattr(ax, f"set_{name}")(settings.pop(name), parse_math=True)
    ax.set(**{"xlim": xlim, "ylim": ylim, **settings})
    if legend:
        ax.plot([], label="exact", **EXACT)
        ax.plot([], label="normal", **_look(0))
        ax.legend()


def pairs(
    joint: JointPosterior,
    names: Sequence[str | int] | None = None,
    levels: Sequence[float] = (0.5, 0.9),
) -> None:
    """Draw each parameter's density, and each pair's contours, beside those of the normal fit.

    The fit is normal in the log or logit of a bounded parameter, so there its ellipses are bent.

    Parameters
    ----------
    joint : JointPosterior
        Its contours are smoothed from its draws. A smaller `tolerance` makes them steadier.
    names : sequence of str or int, optional
        Up to 8 parameters, by name or position. The default is the first 5.
    levels : sequence of float
        The probability that each contour, and each ellipse, encloses.

    Examples
    --------
    >>> ba.plots.pairs(ba.JointPosterior(ba.logistic(*ba.datasets.bioassay())))
    """
    curves = pair_curves(joint, names, levels)
    count = len(curves.names)
    side = min(2.6 * count, 7.2)
    _, axes = plt.subplots(count, count, figsize=(side, side * 0.85), squeeze=False)
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        exact, normal = curves.panels[row, column]
        for curve in exact:
            ax.plot(*curve.T, **EXACT | {"linewidth": 1.4})
        for curve in normal:
            ax.plot(*curve.T, **_look(0), linewidth=1.4)
        ax.set(xlim=curves.spans[column])
        diagonal: dict[str, Any] = {"yticks": [], "ylim": (0, None)}
        ax.set(**diagonal if row == column else {"ylim": curves.spans[row]})
        ax.tick_params(labelbottom=row == count - 1, labelleft=column == 0, labelsize="small")
        ax.locator_params(axis="x" if row == column else "both", nbins=4)
        if row == count - 1:
            ax.set_xlabel(curves.names[column], parse_math=False)
        if column == 0:
            ax.set_ylabel(curves.names[row] if row else "density", parse_math=False)
    axes[0, -1].plot([], label="posterior", **EXACT)
    if joint.fit is not None:
        axes[0, -1].plot([], label="normal fit", **_look(0))
    axes[0, -1].legend(loc="upper right")


def rates(
    sizes: ArrayLike,
    errors: Mapping[str, ArrayLike],
    ax: Axes | None = None,
    slopes: bool = True,
    **settings: object,
) -> None:
    """Draw the size of each named error against n on log axes, with its slope in the legend.

    Parameters
    ----------
    sizes : array_like
        The sample sizes.
    errors : mapping
        A label for each line, and its error at each size.
    ax : Axes, optional
        Where to draw. By default a new figure is made.
    slopes : bool
        Whether to give the slopes, which are fitted to the last half of the points.
    **settings
        Passed to ``ax.set``, such as ``xlabel`` or ``title``.

    Raises
    ------
    ValueError
        If a slope cannot be fitted, as when an error is zero.

    Examples
    --------
    >>> ba.plots.rates([10, 100, 1000], {"mode": [2e-2, 2e-3, 2e-4]})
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


def _central_span(law: HasQuantiles) -> Bounds:
    """Cover 99.8% of the law with a margin, but cut off a heavy tail that would dwarf the peak."""
    lower, first_quartile, third_quartile, upper = law.ppf([0.001, 0.25, 0.75, 0.999])
    spread = third_quartile - first_quartile
    lower, upper = max(lower, first_quartile - 5 * spread), min(upper, third_quartile + 5 * spread)
    return lower - spread / 2, upper + spread / 2


def _look(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": _DASHES[i % len(_DASHES)]}


# --------------------------------------------------------------------------------------------------
# The curves that show a joint posterior, and its normal fit, two parameters at a time.

MOST_SHOWN = 8  # more panels than this across a page cannot be read
EDGES = np.linspace(-3, 3, 201)  # in the arcsinh of a parameter in units of about 2 s.d.

Panel = tuple[list[Array], list[Array]]


class PairCurves(NamedTuple):
    """For each panel (row, column), the posterior's curves and the fit's, with a point a row."""

    names: list[str]
    spans: list[Array]
    panels: dict[tuple[int, int], Panel]


@np.errstate(all="ignore")
def pair_curves(
    joint: JointPosterior, names: Sequence[str | int] | None, levels: Sequence[float]
) -> PairCurves:
    """Return densities for the diagonal, and contours for the panels below it."""
    if not isinstance(joint, JointPosterior):
        raise ValueError("joint must be a JointPosterior. For a fit, pass ba.JointPosterior(fit).")
    chosen = range(len(joint.names))[:5] if names is None else names
    chosen = [chosen] if isinstance(chosen, str | int) else chosen
    shown = [int(read_weights(name, joint.names).argmax()) for name in chosen]
    if not 0 < len(set(shown)) == len(shown) <= MOST_SHOWN:
        raise ValueError(f"names must list from 1 to {MOST_SHOWN} different parameters.")
    panels = {
        (row, column): _contours(joint, [shown[column], shown[row]], levels)
        for row in range(len(shown))
        for column in range(row)
    }
    spans = []
    for k, i in enumerate(shown):
        marginal = joint.marginal(i)
        # Show every contour of the posterior, and the bulk of the marginal.
        reach = [np.array(marginal.interval(0.96))] + [
            curve[:, int(k == row)]
            for (row, column), (exact, _) in panels.items()
            for curve in exact
            if k in (row, column) and row != column
        ]
        ends = np.quantile(np.concatenate(reach), [0, 1])
        spans.append(np.clip(ends + np.ptp(ends) * np.array([-0.2, 0.2]), *joint.bounds[i]))
        t = np.linspace(spans[k][0], spans[k][1], 301)[1:-1]
        panels[k, k] = [np.column_stack([t, marginal.pdf(t)])], _normal_density(joint, i, t)
    return PairCurves([joint.names[i] for i in shown], spans, panels)


def ellipse(centre: Array, root: Array, level: float) -> Array:
    """Return points on the ellipse that holds probability `level` of N(centre, root @ root.T)."""
    radius = np.sqrt(-2 * np.log1p(-as_level(level)))  # chi-squared with 2 degrees of freedom
    angles = np.linspace(0, 2 * np.pi, 200)
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ root.T


def _normal_density(joint: JointPosterior, i: int, t: Array) -> list[Array]:
    if joint.fit is None:
        return []
    transform = Transform(*joint.bounds[[i]].T)
    u = transform.to_line(t[:, None])
    log_density = stats.norm.logpdf(u[:, 0], joint.fit.mode[i], joint.fit.sd[i])
    return [np.column_stack([t, np.exp(log_density - transform.from_line(u)[1])])]


def _contours(joint: JointPosterior, pair: list[int], levels: Sequence[float]) -> Panel:
    """Find the contours where the fit is normal, and carry them to the reader's parameters."""
    transform = Transform(*joint.bounds[pair].T)
    u, weights = transform.to_line(joint.points[:, pair]), joint.weights
    # Smooth in units that undo the correlation. Far draws are left out of finding those units.
    ends = np.quantile(u, [0.02, 0.98], axis=0, weights=weights, method="inverted_cdf")
    central = weights * ((u >= ends[0]) & (u <= ends[1])).all(axis=1)
    centre = np.average(u, axis=0, weights=central)
    root = 2.5 * cholesky_root((u - centre).T * np.sqrt(central / central.sum()))
    s = np.arcsinh(np.linalg.solve(root, (u - centre).T))
    masses = np.histogram2d(s[0], s[1], bins=(EDGES, EDGES), weights=weights)[0]
    # The rate n^(-1/10) suits this kernel.
    widths = np.array([narrowness(row, weights) for row in s])
    bandwidth = 0.5 * widths * joint.effective_draws**-0.1 / (EDGES[1] - EDGES[0])
    middles = (EDGES[1:] + EDGES[:-1]) / 2
    density = smoothed(masses, bandwidth) / np.outer(np.cosh(middles), np.cosh(middles))

    # Each height is set by the draws themselves, so that its contour holds the right share.
    order = np.argsort(-density, axis=None)
    held = masses.ravel()[order].cumsum()
    lines = contour_generator(middles, middles, density.T)
    exact = [
        centre + np.sinh(np.asarray(line)) @ root.T
        for level in levels
        for line in lines.lines(float(np.interp(as_level(level), held, density.ravel()[order])))
    ]
    normal = []
    if (fit := joint.fit) is not None:
        normal = [ellipse(fit.mode[pair], cholesky_root(fit.root[pair]), level) for level in levels]
    return [transform.from_line(c)[0] for c in exact], [transform.from_line(c)[0] for c in normal]
