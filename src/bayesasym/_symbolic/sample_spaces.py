"""Test many observations at once for membership of a SymPy set."""

from math import inf

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from bayesasym._validation import Array


def members(space: sp.Set, values: Array) -> NDArray[np.bool_]:
    """Say which values lie in a sample space, or raise if it is of a kind that we cannot test."""
    if isinstance(space, sp.Union):
        return np.any([members(part, values) for part in space.args], axis=0)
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
