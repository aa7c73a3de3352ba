"""Search the floating-point numbers in order, so that no scale need be known in advance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesasym._validation import Array

LARGEST = 2.0**490  # the farthest that we go from 0, so that a square is still finite


def between(left: Array, right: Array, parts: int) -> Array:
    """Cut each interval into parts that hold equally many floats; one row an interval."""
    low, high = (_rank(ends)[..., None] for ends in (left, right))
    step = np.maximum(high // parts - low // parts, 1)
    ranks = np.minimum(low + step * np.arange(parts + 1), high)
    ranks[..., -1:] = high
    return np.copysign(np.abs(ranks).view(float), ranks)


def first_true(test: Callable[[Array], Any], left: Array, right: Array) -> Array:
    """Find in each interval where `test` turns from false to true, to the nearest float."""
    parts, rows = int(np.clip(256 // max(left.size, 1), 2, 32)), np.arange(left.size)
    while (np.nextafter(left, right) < right).any():
        cuts = between(left, right, parts)
        passed = np.column_stack([test(cuts[:, 1:-1]), np.ones(left.size, bool)])
        first = passed.argmax(axis=1)
        left, right = cuts[rows, first], cuts[rows, first + 1]
    return right


def _rank(values: Array) -> Any:
    return np.abs(values).view(np.int64) * np.where(values < 0, -1, 1)
