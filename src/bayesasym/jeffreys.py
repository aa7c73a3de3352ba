"""The root of a model's information as a formula in theta, which is Jeffreys' prior."""

from functools import lru_cache
from itertools import combinations, pairwise
from math import inf

import numpy as np
import sympy as sp
from sympy.codegen.cfunctions import log1p
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from bayesasym._quadrature import information as numerical
from bayesasym._quadrature.observation import derivatives, origins, pieces
from bayesasym._symbolic import information as formulas
from bayesasym._symbolic.expressions import derivative, evaluate, exact_number, numeric, theta, x
from bayesasym._symbolic.information import natural_units, suggested_units
from bayesasym._symbolic.logarithms import Box, log_of
from bayesasym._symbolic.rounding import bracket, rounding_error
from bayesasym._symbolic.switches import interior_points, switches, zeros
from bayesasym._validation import Array, Bounds
from bayesasym.errors import ApproximationError
from bayesasym.fisher import information, require_true_statistic
from bayesasym.models import Model

PLAIN = (sp.Abs, sp.exp, sp.log, log1p, sp.polygamma, HyperbolicFunction)
MOST_OPERATIONS = 100  # taking the log of a longer formula that cancels may take minutes
MOST_POINTS = 16  # a periodic model has special points without end, and each needs panels


@lru_cache(maxsize=64)
@np.errstate(all="ignore")
def root_information(model: Model, bounds: Bounds) -> sp.Expr:
    """Return the square root of the information, up to a constant factor."""
    if model.statistic:
        require_true_statistic(model)
        found = formulas.moments(model.statistic.log_density, model.statistic.mean)[0]
        return formulas.square_root(found, bounds)
    origin, unit = natural_units(model.log_density)
    space = model.parameter_space
    if origin and _continues_past_ends(model):
        space = -inf, inf
    else:
        origin, unit = 0, sp.S.One if np.isfinite(space).all() else unit
    if (origin, unit) == (0, 1):
        return _in_natural_units(model, bounds)
    # The prior is invariant, so find it for (theta - origin) / unit, whose values are ordinary.
    space, bounds = (
        ((lower - origin) / float(unit), (upper - origin) / float(unit))
        for lower, upper in (space, bounds)
    )
    formula = model.log_density.xreplace({theta: exact_number(origin) + unit * theta})
    root = _in_natural_units(Model(formula, space, model.sample_space), bounds)
    return root.xreplace({theta: (theta - exact_number(origin)) / unit})


def _continues_past_ends(model: Model) -> bool:
    """Say whether the score is finite at each finite end of the parameter space."""
    ends, values = np.array(model.parameter_space), _trial_points(model, model.parameter_space)[1]
    score = numeric(derivatives(model.log_density)[1], theta, x)
    scores = score(ends[np.isfinite(ends), None], values[np.isfinite(values)])
    return bool(np.isfinite(scores).all())


def _in_natural_units(model: Model, bounds: Bounds) -> sp.Expr:
    """Return a formula for the root if a rule finds one, and otherwise a table."""
    problem = model.log_density, bounds, model.sample_space
    # These need no integral, so the model may leave out its terms that are free of theta.
    family = formulas.as_exponential_family(*problem)
    found = family.information if family else formulas.of_normal_family(*problem)
    if not (family and numerical.may_lack_only_terms_in_x(family, *problem)):
        numerical.require_constant_total(*problem)
    if found is not None and _positive(found, bounds):
        root = formulas.square_root(found, bounds)
        if not _well_conditioned(root, bounds):
            try:
                return _from_tables(model, bounds)
            except ApproximationError:
                if sp.count_ops(root) > MOST_OPERATIONS:
                    raise
        return root
    _require_regular(model, bounds)
    if (found := formulas.of_few_outcomes(*problem)) is None:
        found = formulas.of_group_family(*problem, *_trial_points(model, bounds))
    return _from_tables(model, bounds) if found is None else formulas.square_root(found, bounds)


def _from_tables(model: Model, bounds: Bounds) -> sp.Expr:
    """Tabulate the information on each stretch between the points where its log is singular."""
    law, (lower, upper) = (model.log_density, model.sample_space), model.parameter_space
    stretches, landmarks = [], _landmarks(model)
    for ends in pairwise([lower, *_singular_points(model), upper]):
        part = max(ends[0], bounds[0]), min(ends[1], bounds[1])
        if part[0] < part[1]:
            logarithm = numerical.log_root_information(*law, ends, part, landmarks)
            stretches.append((logarithm, theta <= exact_number(ends[1])))
    return sp.exp(sp.Piecewise(*stretches[:-1], (stretches[-1][0], True)))


def _singular_points(model: Model) -> list[float]:
    """Return the corners that every x shares, and the points where the score is 0 for every x."""
    formula, space = model.log_density, model.parameter_space
    corners = zeros(frozenset(s for s in switches(formula) if not s.has(x)), space).points
    parts = formulas.parts_in_theta(formula)
    slopes = {theta, *(derivative(u, 1) for u in parts)}
    turns = zeros(frozenset(s for s in slopes if s.has(theta)), space).points
    points = turns[:, None] + np.array([0, 1e-3])[:, None, None]
    values = _trial_points(model, space)[1].ravel()[::7]
    at, beside = np.abs(numeric(derivatives(formula)[1], theta, x)(points, values) + 0 * points)
    # A thousandth away from a zero, the score is far above its rounding error at the zero.
    vanishes = ~(at > 1e-9 * beside + 1e-12).any(axis=1)
    # If it is no larger there, the zero is only where an exponential underflows.
    found = np.union1d(corners, turns[vanishes & ((beside > 0) & (beside < inf)).any(axis=1)])
    return _nearest_zero(found)


def _landmarks(model: Model) -> Array:
    """Return where two special values of x meet, as in a mixture, and the centre of each link."""
    places = origins(model.log_density, pieces(model.sample_space)[0])
    gaps = frozenset(a - b for a, b in combinations(places, 2) if (a - b).has(theta))
    centres = [origin for origin, _ in suggested_units(model.log_density) if origin]
    return np.array(_nearest_zero(np.union1d(zeros(gaps, model.parameter_space).points, centres)))


def _nearest_zero(points: Array) -> list[float]:
    return sorted(sorted(points.tolist(), key=abs)[:MOST_POINTS])


def _trial_points(model: Model, bounds: Bounds) -> tuple[Array, Array]:
    """Return a column of values of theta, each with values of x around every special point."""
    points, offsets = interior_points(bounds)[::7, None], interior_points((-inf, inf))[::5]
    piece = pieces(model.sample_space)[0]
    places = [evaluate(origin, theta, points) for origin in origins(model.log_density, piece)]
    values = np.hstack([place + offsets for place in places])
    values = values if isinstance(piece, sp.Interval) else np.rint(values)
    return points, np.where(model.allows(values.ravel()).reshape(values.shape), values, np.nan)


def _well_conditioned(root: sp.Expr, bounds: Bounds) -> bool:
    """Say whether a formula keeps as many digits as a table would."""
    # Other functions cancel near the ends in ways that mpmath does not follow.
    if not all(isinstance(call, PLAIN) for call in root.atoms(sp.Function)):
        return False
    found = bracket(log_of(root, Box(bounds)), {theta: interior_points(bounds)})
    return bool((rounding_error(found) < numerical.SURE * (1 + np.abs(found.mean(axis=0)))).all())


def _positive(formula: sp.Expr, bounds: Bounds) -> bool:
    """Say whether a formula is positive, but for the extreme points that rounding spoils."""
    values = evaluate(formula, theta, interior_points(bounds))
    return bool((values > 0).sum() > 4 * (values < 0).sum())


def _require_regular(model: Model, bounds: Bounds) -> None:
    """Raise, with the reason, unless the information exists at some ordinary value of theta."""
    points = np.union1d(*(interior_points(e)[10::20] for e in (bounds, model.parameter_space)))
    points = points[(points > bounds[0]) & (points < bounds[1])]
    values, _ = numerical.with_errors(model.log_density, model.sample_space, points)
    if not np.isfinite(values).any():
        information(model, points[len(points) // 2])
        raise ValueError(
            "The model's information is zero, or underflows, wherever it was tried. If its density "
            "does depend on theta, shift or rescale the parameter."
        )
