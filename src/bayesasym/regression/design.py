"""Centre and scale the columns of a regression, so that its accuracy does not depend on units."""

from dataclasses import dataclass

import numpy as np

from bayesasym._validation import Array, Mask
from bayesasym.regression.data import row_blocks
from bayesasym.regression.reading import Covariates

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

    def magnifies_rounding(self) -> bool:
        """Say whether some column may vary only by its rounding error."""
        return max(map(abs, self.offsets.tolist())) >= LARGEST_OFFSET

    def listed(self, columns: Mask) -> str:
        """Name the marked columns, for an error message."""
        names = [name for name, marked in zip(self.names, columns, strict=True) if marked]
        more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
        return ", ".join(names[:MOST_LISTED]) + more


def standardise(covariates: Covariates, intercept: bool) -> Design:
    """Add the intercept if it is wanted, and give each column a centre near 0 and spread near 1."""
    names = covariates.names
    centre, spread = _centre_and_spread(covariates)
    constants = [j for j in (spread == 0).nonzero()[0].tolist() if centre[j]]
    if intercept:
        if constants:
            raise ValueError(
                f"X has a constant column, {names[constants[0]]}, which repeats the intercept. "
                "Pass intercept=False, or drop the column."
            )
        names, constants = ["intercept", *names], [0]
        centre, spread = np.concatenate([[1], centre]), np.concatenate([[0], spread])
    if not names:
        raise ValueError("X has no columns, and intercept is False.")

    # Only a constant column can absorb a shift of the others, and it is not shifted itself.
    constant = constants[0] if constants else None
    if constant is None:
        shift, scale = np.zeros_like(centre), _reciprocal_power_of_2(spread + np.abs(centre))
        restore = np.diag(scale)
    else:
        shift, scale = centre.copy(), _reciprocal_power_of_2(spread)
        shift[constant], scale[constant] = 0, 1 / centre[constant]
        restore = np.diag(scale)
        restore[constant] -= shift * scale / centre[constant]
    return Design(_copy(covariates, shift, scale), restore, shift * scale, names, constant)


def _reciprocal_power_of_2(size: Array) -> Array:
    """Return roughly 1 / size, as a power of 2 so that scaling by it adds no rounding."""
    return np.ldexp(1.0, -np.frexp(size)[1])


def _centre_and_spread(covariates: Covariates) -> tuple[Array, Array]:
    """Return each column's rough median, and a spread that is 0 only if the column is constant."""
    # Quantiles, unlike moments, ignore outliers and leave indicators exact.
    stride = len(covariates) // SAMPLE + 1
    sample = np.sort(covariates.rows(slice(None, None, stride)).astype(float), axis=0)
    size = len(sample)
    centre, spread = sample[size // 2], sample[3 * size // 4] - sample[size // 4]
    for j in (spread == 0).nonzero()[0].tolist():
        spread[j] = sample[-1, j] - sample[0, j]
        if not spread[j]:  # the sample may have missed a rare value
            spread[j] = np.abs(covariates.column(j) - centre[j]).max()
    return centre, spread


def _copy(covariates: Covariates, shift: Array, scale: Array) -> Array:
    """Return (X - shift) * scale, where X begins with a column of ones if `shift` has room."""
    X = np.empty((len(covariates), shift.size), order="F")
    ones = shift.size - len(covariates.names)
    for rows in row_blocks(*X.shape):
        block = X[rows]
        block[:, :ones] = 1
        block[:, ones:] = covariates.rows(rows)
        block -= shift
        block *= scale
        if not np.isfinite(block).all():
            covariates.check_finite()
            raise ValueError("X has an entry so far from the rest of its column that it overflows.")
    return X
