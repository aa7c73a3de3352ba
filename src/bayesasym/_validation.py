"""Turn what readers hold (lists, arrays, data frames) into checked numbers."""

import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]
# An array or, where one number was given, a float. Typed as an array, which a float64 acts as.
Values: TypeAlias = Array
Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.intp]
Bounds: TypeAlias = tuple[float, float]
TINY = 1e-300  # added to a size that may be 0, so that it can divide or be logged
EPS = float(np.finfo(float).eps)


class Labelled(Protocol):
    """A pandas data frame or series, whose attributes are left untyped."""

    def __getattr__(self, name: str) -> Any: ...

    def __len__(self) -> int: ...


def is_pandas(value: object) -> TypeGuard[Labelled]:
    """Recognise a data frame or a series, without importing pandas."""
    return hasattr(value, "iloc")


def require(
    good: Mask | np.bool_,
    values: NDArray[np.generic],
    name: str,
    rule: str,
    *,
    source: object = None,
) -> None:
    """Raise a ValueError that names the first entry of `values` where `good` is false.

    `source` is the argument that `values` was converted from. If it is a data frame or a
    series, the entry is named by its column and label.
    """
    if good.all():
        return
    first = int(np.argmin(good))
    if is_pandas(source):
        entry = _labelled_entry(source, first)
    else:
        where = np.unravel_index(first, good.shape)
        entry = f"{name}[{', '.join(map(str, where))}]" if where else name
    raise ValueError(f"{name} must {rule}, but {entry} is {values.item(first)!r}.")


def _labelled_entry(source: Labelled, position: int) -> str:
    columns = source.columns.tolist() if source.ndim == 2 else [source.name]
    row, column = divmod(position, len(columns))
    (label,) = source.index[row : row + 1].tolist()  # as a Python value, which prints plainly
    within = "" if columns[column] is None else f" in column {columns[column]!r}"
    return f"the entry labelled {label!r}{within}"


def as_floats(values: ArrayLike, name: str) -> Array:
    """Convert to float64, refusing text, dates and masked or missing entries."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if isinstance(values, list | tuple) and values and is_pandas(values[0]):
        check_same_index(**{f"{name}[{i}]": row for i, row in enumerate(values)})
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length.") from error
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
    if array.dtype.kind not in "biuf":
        array = np.asarray(values, dtype=object)
        real = (numbers.Real, np.bool_, Decimal)
        if not all(issubclass(kind, real) for kind in set(map(type, array.flat))):
            is_real = np.vectorize(lambda entry: isinstance(entry, real))(array)
            require(is_real, array, name, "hold real numbers", source=values)
    return array.astype(float, copy=False)


def as_finite(values: ArrayLike, name: str) -> Array:
    """Convert to float64, refusing NaN and infinities too."""
    array = as_floats(values, name)
    require(np.isfinite(array), array, name, "be finite, with nothing missing", source=values)
    return array


def as_vector(
    values: ArrayLike, name: str, *, allow_empty: bool = False, finite: bool = True
) -> Array:
    """Convert a number, a sequence or a single column to a 1-D array with nothing missing."""
    array = np.atleast_1d(as_finite(values, name) if finite else as_floats(values, name))
    if not finite:
        require(~np.isnan(array), array, name, "have nothing missing", source=values)
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must be a single column, but has shape {array.shape}.")
    if array.size == 0 and not allow_empty:
        raise ValueError(f"{name} is empty.")
    return array.ravel()


def named_columns(data: Any, names: Sequence[str]) -> dict[str, Any]:
    """Pick columns from a dict or a data frame, whose keys may be names or SymPy symbols."""
    keys = column_keys(data)
    needed = ", ".join(map(repr, names))
    if keys is None:
        raise ValueError(
            f"data must be a dict or a data frame with the columns {needed}, "
            f"not a {type(data).__name__}."
        )
    found = [str(key) for key in keys]
    for name in names:
        if found.count(name) != 1:
            raise ValueError(
                f"data has {'more than one' if name in found else 'no'} column {name!r}. The model "
                f"needs {needed}, and data has {', '.join(map(repr, found)) or 'none'}."
            )
    return {name: data[keys[found.index(name)]] for name in names}


def column_keys(data: Any) -> list[Any] | None:
    """Return the keys of a dict, a data frame or a record array, and None for anything else."""
    if isinstance(data, Mapping):
        return list(data)
    keys = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "columns", None)
    return None if keys is None else list(keys)


def as_counts(values: ArrayLike, name: str, *, allow_empty: bool = False) -> Array:
    """Convert to a 1-D array of non-negative whole numbers."""
    array = as_vector(values, name, allow_empty=allow_empty)
    whole = (array >= 0) & (array == np.rint(array))
    require(whole, array, name, "hold whole numbers, 0 or more", source=values)
    return array


def as_number(value: Any, name: str, *, positive: bool = False) -> float:
    """Convert one finite number, which may be a SymPy constant."""
    is_sympy = getattr(value, "is_Atom", False)
    array = as_finite(float(value) if is_sympy else value, name)
    if array.ndim:
        raise ValueError(f"{name} must be one number, but has shape {array.shape}.")
    if positive:
        require(array > 0, array, name, "be positive")
    return float(array)


def as_integer(value: float, name: str, least: int, most: float) -> int:
    """Convert one whole number in the range from `least` to `most`."""
    number = as_number(value, name)
    if not (number.is_integer() and least <= number <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most:g}, not {value}.")
    return int(number)


def as_level(level: float) -> float:
    """Convert the probability of an interval."""
    number = as_number(level, "level")
    if not 0 < number < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, but is {level}.")
    return number


def as_bounds(pair: Any, name: str) -> Bounds:
    """Convert ``(lower, upper)``, or a SymPy interval, to two ordered floats."""
    try:
        ends = (pair.inf, pair.sup) if getattr(pair, "is_Interval", False) else pair
        lower, upper = map(float, ends)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a pair (lower, upper), not {pair!r}.") from error
    if not lower < upper:
        raise ValueError(f"{name} must have lower < upper, but is ({lower:g}, {upper:g}).")
    return lower, upper


def check_same_index(**arguments: object) -> None:
    """Refuse pandas objects whose rows would be paired by position against their labels."""
    labelled = [(name, value.index) for name, value in arguments.items() if is_pandas(value)]
    for name, index in labelled[1:]:
        first_name, first = labelled[0]
        if len(index) == len(first) and not index.equals(first):
            # pandas also calls two indexes unequal if only their types differ.
            if not (differs := np.asarray(index, str) != np.asarray(first, str)).any():
                continue
            row = int(np.argmax(differs))
            raise ValueError(
                f"{first_name} and {name} have different indexes: row {row} is labelled "
                f"{first[row]} in one and {index[row]} in the other. Take both from one "
                "data frame, or pass .to_numpy() to pair the rows by position."
            )


def slices(count: int, size: int) -> list[slice]:
    """Split `count` things into runs of `size`."""
    return [slice(start, start + size) for start in range(0, count, size)]
