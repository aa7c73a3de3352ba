"""Check the arguments of a regression, and centre and scale its columns.

Its accuracy then does not depend on units. X is copied only once, a block of rows at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesasym._validation import (
    Array,
    Mask,
    as_counts,
    as_floats,
    as_number,
    as_vector,
    check_same_index,
    is_pandas,
    require,
    slices,
)

BLOCK = 2**17  # floats, or 1 MB, which stay in the processor's cache
FEWEST_ROWS = 4096  # in a block; with fewer, products with a wide X take a third longer
MOST_COLUMNS = 5000  # each matrix like H then takes 200 MB
NUMERIC = "biuf"  # NumPy's kinds: boolean, signed, unsigned and floating
MOST_LISTED = 12  # names in an error message
SAMPLE = 32  # rows, which are enough to find a column's centre and spread roughly
# A column this many spreads from 0 has only five digits that vary. With fewer, centring may
# magnify its rounding until that passes for signal.
LARGEST_OFFSET = 1e11


@dataclass(frozen=True)
class Design:
    """A standardised design matrix. In the reader's units, beta is ``restore @ beta``."""

    X: Array  # the one copy, with each column contiguous
    restore: Array
    offsets: Array  # how far each column was moved, in its new units
    names: list[str]
    constant: int | None  # which column is the intercept

    def listed(self, columns: Mask) -> str:
        """Name the marked columns, for an error message."""
        names = [name for name, marked in zip(self.names, columns, strict=True) if marked]
        more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
        return ", ".join(names[:MOST_LISTED]) + more


def standardise(X: ArrayLike, used: Mask, intercept: bool) -> Design:
    """Keep the `used` rows, add any intercept, and roughly centre and scale each column."""
    whole, names = _read_covariates(X, used.size)
    table = whole if used.all() else whole[used]
    centre, spread = _centre_and_spread(table)
    constants = np.flatnonzero((spread == 0) & (centre != 0)).tolist()
    if intercept:
        if constants:
            raise ValueError(
                f"X has a constant column, {names[constants[0]]}, which repeats the intercept. "
                "Pass intercept=False, or drop the column."
            )
        names, constants = ["intercept", *names], [0]
        centre, spread = np.append(1, centre), np.append(0, spread)
    if not names:
        raise ValueError("X has no columns, and intercept is False.")

    # Only a constant column can absorb a shift of the others, and it is not shifted itself.
    constant = constants[0] if constants else None
    shift = np.zeros_like(centre) if constant is None else centre.copy()
    # A power of 2, so that scaling adds no rounding.
    scale = np.ldexp(1.0, -np.frexp(spread + np.abs(centre - shift))[1])
    restore = np.diag(scale)
    if constant is not None:
        shift[constant], scale[constant] = 0, 1 / centre[constant]
        restore[constant] = -shift * scale * scale[constant]
        restore[constant, constant] = scale[constant]

    copy, first = np.empty((len(table), len(names)), order="F"), int(bool(intercept))
    for rows in row_blocks(copy):
        block = copy[rows]
        block[:, :first], block[:, first:] = 1, _part(table, rows)
        block -= shift
        block *= scale
        if not np.isfinite(block).all():
            values = _part(whole, slice(None))
            require(np.isfinite(values), values, "X", "be finite, with nothing missing", source=X)
            raise ValueError("X has an entry so far from the rest of its column that it overflows.")
    return Design(copy, restore, shift * scale, names, constant)


def row_blocks(X: Array) -> list[slice]:
    """Split the rows of a matrix into blocks that fit in the cache."""
    return slices(len(X), max(BLOCK // X.shape[1], FEWEST_ROWS))


def _read_covariates(X: Any, length: int) -> tuple[Any, list[str]]:
    """Return X as a matrix or a data frame of numbers, unconverted if it is one, and its names."""
    dtypes = np.ravel(X.dtypes) if is_pandas(X) else [X.dtype] if type(X) is np.ndarray else []
    if any(dtype.name == "category" for dtype in dtypes):
        raise ValueError(
            "X has a categorical column. Pass pd.get_dummies(X, drop_first=True), or convert "
            "the column to numbers if its categories are equally spaced."
        )
    ready = len(dtypes) and X.ndim == 2 and all(dtype.kind in NUMERIC for dtype in dtypes)
    table, labels = X if ready else as_floats(X, "X"), getattr(X, "columns", None)
    if table.ndim == 1:
        name = getattr(X, "name", None)
        table, labels = table[:, None], None if name is None else [name]
    if table.ndim != 2 or not len(table):
        raise ValueError(f"X must have a row for each observation, but has shape {table.shape}.")
    if (width := table.shape[1]) > MOST_COLUMNS:
        raise ValueError(f"X has {width} columns; the most is {MOST_COLUMNS}.")
    if len(table) != length:
        raise ValueError(f"X has {len(table)} rows, but there are {length} outcomes.")
    return table, [f"x{j}" for j in range(width)] if labels is None else list(map(str, labels))


def _part(table: Any, *index: slice | int) -> Array:
    """Index a matrix or a data frame, whose mixed columns would otherwise become objects."""
    return table.iloc[index].to_numpy(float, na_value=np.nan) if is_pandas(table) else table[index]


def _centre_and_spread(table: Any) -> tuple[Array, Array]:
    """Return each column's rough median, and a spread that is 0 only if the column is constant."""
    # Quantiles, unlike moments, ignore outliers and leave indicators exact.
    stride = len(table) // SAMPLE + 1
    sample = np.sort(_part(table, slice(None, None, stride)).astype(float), axis=0)
    size = len(sample)
    centre, spread = sample[size // 2], sample[3 * size // 4] - sample[size // 4]
    for j in np.flatnonzero(spread == 0).tolist():
        spread[j] = sample[-1, j] - sample[0, j]
        if not spread[j]:  # the sample may have missed a rare value
            spread[j] = np.abs(_part(table, slice(None), j) - centre[j]).max()
    return centre, spread


# --------------------------------------------------------------------------------------------------
# The outcomes and the prior.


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
