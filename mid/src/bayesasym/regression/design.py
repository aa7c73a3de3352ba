"""Check the data of a logistic regression, and centre and scale its columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesasym._validation import (
    Array,
    as_counts,
    as_floats,
    as_vector,
    check_same_index,
    is_pandas,
    require,
)

MOST_COLUMNS = 5000
NARROW = 48  # columns; with more, transposing X costs more than it saves in later products
BLOCK = 2**17  # entries of the design that stay in the processor's cache


@dataclass(frozen=True)
class Design:
    """Covariates in working units, in which the coefficients are gamma = restore^-1 beta.

    `columns` is the transpose of the centred and scaled design. It is the one copy of X.
    """

    columns: Array
    restore: Array
    offsets: Array  # how far each column was moved, in working units
    names: list[str]
    constant: int | None  # which column is the intercept

    def blocks(self) -> list[slice]:
        """Split the observations into blocks that fit in the cache."""
        return blocks(*self.columns.shape)


def blocks(width: int, length: int) -> list[slice]:
    """Split `length` observations of `width` covariates into blocks that fit in the cache."""
    rows = max(BLOCK // width, 1024)
    return [slice(start, start + rows) for start in range(0, length, rows)]


def read_design(X: Any, intercept: bool, used: Any) -> Design:
    """Build the design from the rows of X that are marked in `used`."""
    table, names = _read_table(X)
    if len(used) != len(table):
        raise ValueError(f"X has {len(table)} rows, but there are {len(used)} outcomes.")
    rows = None if used.all() else np.flatnonzero(used)
    length, first = len(table) if rows is None else rows.size, int(bool(intercept))
    names = ["intercept"] * first + names
    if not names:
        raise ValueError("X has no columns, and intercept is False.")

    # Medians of a few rows: unlike means, they ignore outliers and leave indicators exact.
    some = slice(None, None, length // 32 + 1)
    sample = np.sort(table[some if rows is None else rows[some]], axis=0).astype(float)
    centre = sample[len(sample) // 2].copy()
    spread, constant = sample[len(sample) * 3 // 4] - sample[len(sample) // 4], []
    for j in (spread == 0).nonzero()[0]:
        spread[j] = sample[-1, j] - sample[0, j]
        if not spread[j]:
            spread[j] = np.abs(table[slice(None) if rows is None else rows, j] - centre[j]).max()
        if centre[j] and not spread[j]:
            constant.append(j)
    if intercept and constant:
        raise ValueError(
            f"X has a constant column, {names[constant[0] + 1]}, which repeats the intercept. "
            "Pass intercept=False, or drop the column."
        )
    unit = 0 if intercept else int(constant[0]) if constant else None
    level = 1.0 if intercept or unit is None else centre[unit]
    if not intercept:  # only a constant column can absorb a shift of the others
        fixed = slice(None) if unit is None else [unit]
        spread[fixed] += np.abs(centre[fixed])
        centre[fixed] = 0
    scale = np.ldexp(1.0, -np.frexp(spread)[1])  # exact powers of 2
    if intercept:
        centre, scale = np.concatenate([[0], centre]), np.concatenate([[1], scale])

    # Keep each observation contiguous if X is wide and comes that way.
    by_row = len(names) > NARROW and isinstance(table, np.ndarray) and not np.isfortran(table)
    columns = np.empty((len(names), length), order="F" if by_row else "C")
    for block in blocks(*columns.shape):
        part = columns[:, block]
        part[:first], part[first:] = 1, table[block if rows is None else rows[block]].T
        part -= centre[:, None]
        part *= scale[:, None]
        if not np.isfinite(part).all():
            whole = table[:]
            require(np.isfinite(whole), whole, "X", "be finite, with nothing missing", source=X)
            raise ValueError("X has an entry so far from the rest of its column that it overflows.")
    offsets, restore = centre * scale, np.diag(scale)
    if unit is not None:
        restore[unit] -= offsets / level
    return Design(columns, restore, offsets, names, unit)


class _Frame:
    """A large data frame, converted a piece at a time so that no second copy is made."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.shape, self.ndim = frame, frame.shape, 2

    @staticmethod
    def convert(frame: Any) -> Array:
        return frame.to_numpy(dtype=float, na_value=np.nan)  # mixed columns would become objects

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        return self.convert(self.frame.iloc[key])


def _read_table(X: Any) -> tuple[Any, list[str]]:
    labels, kinds = getattr(X, "columns", None), np.ravel(X.dtypes) if is_pandas(X) else ()
    if any(kind.name == "category" for kind in kinds):
        raise ValueError(
            "X has a categorical column. Pass pd.get_dummies(X, drop_first=True), or convert "
            "the column to numbers if its categories are equally spaced."
        )
    if is_pandas(X) and X.ndim == 2 and all(kind.kind in "biuf" for kind in kinds):
        X = _Frame(X) if X.size > 4 * BLOCK else _Frame.convert(X)
    plain = isinstance(X, _Frame) or (type(X) is np.ndarray and X.dtype.kind in "biuf")
    table = X if plain else as_floats(X, "X")
    if table.ndim == 1:
        name = getattr(X, "name", None)
        table, labels = table[:, None], None if name is None else [name]
    if table.ndim != 2 or not len(table):
        raise ValueError(f"X must have a row for each observation, but has shape {table.shape}.")
    if table.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {table.shape[1]} columns; the most is {MOST_COLUMNS}.")
    if labels is None:
        return table, [f"x{j}" for j in range(table.shape[1])]
    return table, list(map(str, labels))


def read_outcomes(X: Any, y: Any, trials: Any) -> tuple[Array, Array]:
    """Return the successes and the failures in each row."""
    check_same_index(X=X, y=y, trials=trials)
    if trials is None:
        successes = as_vector(y, "y")
        rule = "be 0 or 1 (or False or True) unless trials is given"
        require((successes == 0) | (successes == 1), successes, "y", rule, source=y)
        return successes.copy(), 1 - successes
    successes, totals = as_counts(y, "y"), as_counts(trials, "trials")
    if np.ndim(trials) and totals.size != successes.size:
        raise ValueError(f"trials has {totals.size} entries, but y has {successes.size}.")
    require(successes <= totals, successes, "y", "not exceed trials", source=y)
    if not totals.any():
        raise ValueError("trials is 0 in every row, so there are no data.")
    return successes.copy(), totals - successes


def read_many_outcomes(X: Any, Y: Any) -> Array:
    """Return outcomes 0 and 1, with a row for each data set and a column for each row of X."""
    if is_pandas(Y):
        check_same_index(X=X, **{"Y.T": Y.T})
    elif isinstance(Y, list | tuple):
        check_same_index(X=X, **{f"Y[{i}]": row for i, row in enumerate(Y)})
    outcomes = as_floats(Y, "Y")
    if outcomes.ndim != 2:
        raise ValueError(f"Y must have a row for each data set, but has shape {outcomes.shape}.")
    require((outcomes == 0) | (outcomes == 1), outcomes, "Y", "be 0 or 1", source=Y)
    return outcomes
