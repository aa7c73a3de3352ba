"""Check the arguments of a logistic regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesasym._validation import (
    Array,
    Labelled,
    Mask,
    as_counts,
    as_floats,
    as_number,
    as_vector,
    check_same_index,
    is_pandas,
    require,
)
from bayesasym.regression.data import BLOCK

MOST_COLUMNS = 5000  # each matrix like H then takes 200 MB
NUMERIC = "biuf"  # NumPy's kinds: boolean, signed, unsigned and floating


@dataclass(frozen=True)
class Covariates:
    """The reader's X, converted to floats a few rows at a time so that it is never copied whole."""

    table: Any  # a 2-D array or a data frame, with numeric columns
    names: list[str]
    used: NDArray[np.intp] | None  # the rows that have any trials, or None for all
    source: ArrayLike  # X as it was given, whose labels an error quotes

    def __len__(self) -> int:
        return len(self.table if self.used is None else self.used)

    def rows(self, some: slice) -> Array:
        """Return some of the rows that are used. An array keeps its own type of number."""
        chosen = some if self.used is None else self.used[some]
        if is_pandas(self.table):
            return _frame_to_floats(self.table.iloc[chosen])
        return self.table[chosen]

    def column(self, j: int) -> Array:
        """Return one column, in the rows that are used."""
        whole = (
            _frame_to_floats(self.table.iloc[:, j]) if is_pandas(self.table) else self.table[:, j]
        )
        return whole if self.used is None else whole[self.used]

    def check_finite(self) -> None:
        """Raise an error that names the first entry that is missing or infinite, if any."""
        whole = _frame_to_floats(self.table) if is_pandas(self.table) else self.table
        rule = "be finite, with nothing missing"
        require(np.isfinite(whole), whole, "X", rule, source=self.source)


def read_covariates(X: ArrayLike, used: Mask) -> Covariates:
    """Check the shape and the types of X, which must have a row for each entry of `used`."""
    table, labels = _read_table(X), getattr(X, "columns", None)
    if table.ndim == 1:
        name = getattr(X, "name", None)
        table, labels = table[:, None], None if name is None else [name]
    if table.ndim != 2 or not len(table):
        raise ValueError(f"X must have a row for each observation, but has shape {table.shape}.")
    length, width = table.shape
    if width > MOST_COLUMNS:
        raise ValueError(f"X has {width} columns; the most is {MOST_COLUMNS}.")
    if length != used.size:
        raise ValueError(f"X has {length} rows, but there are {used.size} outcomes.")
    names = [f"x{j}" for j in range(width)] if labels is None else list(map(str, labels))
    return Covariates(table, names, None if used.all() else np.flatnonzero(used), X)


def _read_table(X: ArrayLike) -> Any:
    """Return an array of numbers, or a large data frame of numbers as it is."""
    if is_pandas(X):
        dtypes = np.ravel(X.dtypes)
        if any(dtype.name == "category" for dtype in dtypes):
            raise ValueError(
                "X has a categorical column. Pass pd.get_dummies(X, drop_first=True), or convert "
                "the column to numbers if its categories are equally spaced."
            )
        if X.ndim == 2 and all(dtype.kind in NUMERIC for dtype in dtypes):
            # Indexing a frame is slow, so one of a few megabytes is converted at once.
            return X if X.size > 4 * BLOCK else _frame_to_floats(X)
    if type(X) is np.ndarray and X.dtype.kind in NUMERIC:
        return X
    return as_floats(X, "X")


def _frame_to_floats(frame: Labelled) -> Array:
    return frame.to_numpy(dtype=float, na_value=np.nan)  # mixed columns would become objects


def read_outcomes(
    X: ArrayLike, y: ArrayLike, trials: ArrayLike | None
) -> tuple[Array, Array, Mask]:
    """Return the successes and the failures in the rows that have any trials, and those rows."""
    check_same_index(X=X, y=y, trials=trials)
    if trials is None:
        successes = as_vector(y, "y")
        rule = "be 0 or 1 (or False or True) unless trials is given"
        require((successes == 0) | (successes == 1), successes, "y", rule, source=y)
        return successes.copy(), 1 - successes, np.ones(successes.size, bool)
    successes, totals = as_counts(y, "y"), as_counts(trials, "trials")
    if np.ndim(trials) and totals.size != successes.size:
        raise ValueError(f"trials has {totals.size} entries, but y has {successes.size}.")
    require(successes <= totals, successes, "y", "not exceed trials", source=y)
    if not totals.any():
        raise ValueError("trials is 0 in every row, so there are no data.")
    used = np.broadcast_to(totals > 0, successes.shape)
    return successes[used], (totals - successes)[used], used


def read_many_outcomes(X: ArrayLike, Y: ArrayLike) -> Array:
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


def read_prior_scales(
    prior_scale: ArrayLike | Mapping[str, float] | None, names: list[str]
) -> Array:
    """Return the prior standard deviation of each coefficient, or none if the prior is flat."""
    if prior_scale is None:
        return np.zeros(0)
    if hasattr(prior_scale, "items"):
        named = {str(name): scale for name, scale in prior_scale.items()}
        if sorted(named) != sorted(names):
            raise ValueError(f"prior_scale must name exactly {names}, not {list(named)}.")
        return np.array([as_number(named[n], f"prior_scale[{n!r}]", positive=True) for n in names])
    scales = as_vector(prior_scale, "prior_scale")
    require(scales > 0, scales, "prior_scale", "be positive")
    if scales.size not in (1, len(names)):
        raise ValueError(f"prior_scale must be one number, or one for each of {names}.")
    return scales * np.ones(len(names))
