"""A statistical model with one real parameter."""

from math import inf
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from bayesasym.expressions import adopt, numeric, theta, x
from bayesasym.inputs import Array, as_bounds
from bayesasym.logarithms import with_safe_logs
from bayesasym.signs import assumed_range, excluded_by_assumption
from bayesasym.statistic import Statistic


class Model:
    r"""Independent observations with log density :math:`\ell(\theta; x)`.

    Parameters
    ----------
    log_density : sympy.Expr
        The log density, or log probability, of one observation, in ``theta`` and ``x``.
    parameter_space : pair of numbers
        The ends of the interval in which ``theta`` lies.
    sample_space : sympy.Set
        The possible observations: an ``Interval``, a ``FiniteSet``, a ``Range``,
        ``Naturals0``, ``Integers``, ``Reals`` or a union of these.
    statistic : Statistic, optional
        A sufficient statistic and its law. `bayes_risk` needs one unless the sample space
        is finite.

    Examples
    --------
    >>> from sympy import Interval, log, oo
    >>> Model(log(theta) - theta * x, (0, inf), Interval(0, oo))
    Model(-theta*x + log(theta), parameter_space=(0, inf), sample_space=Interval(0, oo))
    """

    def __init__(
        self,
        log_density: sp.Expr,
        parameter_space: Any = (-inf, inf),
        sample_space: sp.Set = sp.Reals,
        statistic: Statistic | None = None,
    ) -> None:
        self.log_density = adopt(log_density, "log_density", theta, x)
        self.parameter_space = as_bounds(parameter_space, "parameter_space")
        self.sample_space, self.statistic = sample_space, statistic
        _members(sample_space, np.zeros(0))
        self.assumed_x = assumed_range(log_density, "x")
        self.excluded = excluded_by_assumption(log_density, self.log_density, self.parameter_space)

    def allows(self, data: Array) -> NDArray[np.bool_]:
        """Say of each observation whether it lies in the sample space."""
        return _members(self.sample_space, data)

    def outcomes(self) -> Array | None:
        """Return the sample space as an array if it is finite, and otherwise None."""
        return (
            np.array(sorted(self.sample_space), float) if self.sample_space.is_finite_set else None
        )

    @np.errstate(all="ignore")
    def probabilities(self, points: Array) -> Array:
        """Return the probability of each of the `outcomes`, along a new last axis."""
        formula = with_safe_logs(self.log_density)
        logs = [
            numeric(formula.subs(x, k), theta)(points) + 0 * points
            for k in sorted(self.sample_space)
        ]
        found = np.exp(np.stack(logs, axis=-1))
        if (np.abs(found.sum(axis=-1) - 1) > 1e-9).any() or np.isnan(found).any():
            raise ValueError(
                "log_density must be normalised here, but its probabilities do not sum to 1 for "
                "every theta. Include its constant terms."
            )
        return found

    def __repr__(self) -> str:
        lower, upper = self.parameter_space
        return (
            f"Model({self.log_density}, parameter_space=({lower:g}, {upper:g}), "
            f"sample_space={self.sample_space})"
        )


def _members(space: sp.Set, values: Array) -> NDArray[np.bool_]:
    if isinstance(space, sp.Union):
        return np.any([_members(part, values) for part in space.args], axis=0)
    if isinstance(space, sp.FiniteSet):
        return np.isin(values, [float(member) for member in space.args])
    if isinstance(space, sp.Interval):
        lower, upper = float(space.start), float(space.end)
        above = values > lower if space.left_open else values >= lower
        return above & (values < upper if space.right_open else values <= upper)
    if isinstance(space, sp.Range) or space in (sp.Naturals, sp.Naturals0, sp.Integers):
        lower, upper = float(space.inf), float(space.sup)
        steps = (values - (lower if lower > -inf else 0)) / float(getattr(space, "step", 1))
        return (values >= lower) & (values <= upper) & (steps == np.rint(steps))
    raise ValueError(
        "sample_space must be a SymPy Interval, FiniteSet, Range, Naturals0, Integers or "
        f"Reals, or a union of these, not {space!r}."
    )
