"""One reason why a flat prior can leave no mode: a combination of the columns is zero."""

from dataclasses import replace

import numpy as np

from bayesasym._validation import Mask
from bayesasym.errors import NotIdentifiedError
from bayesasym.regression.arithmetic import ROUNDING, row_sizes, triangular_factor
from bayesasym.regression.data import row_blocks
from bayesasym.regression.design import Design

LEAST_SHARE = 1e-7  # of the largest term in a combination; a smaller term is taken for rounding


def check_rank(design: Design) -> None:
    """Raise if some combination of the columns is zero, to within the rounding of X itself."""
    # Rescaling a row changes no rank, and stops one huge row from hiding all the others.
    X, sizes = design.X, row_sizes(design.X)
    blocks = (X[rows] / sizes[rows, None] for rows in row_blocks(*X.shape))
    R = triangular_factor(X[:0], blocks)
    # A column's rounding is in proportion to its length before it was centred.
    lengths = np.linalg.norm(R, axis=0) + np.abs(design.offsets) * np.linalg.norm(1 / sizes)
    lengths[lengths == 0] = 1
    _, singular_values, vectors = np.linalg.svd(R / lengths)
    if singular_values[-1] <= ROUNDING:
        combination = design.restore @ (vectors[-1] / lengths)
        terms = np.abs(combination / design.restore.diagonal()) * lengths
        raise NotIdentifiedError(
            f"X is collinear: a combination of {design.listed(terms > LEAST_SHARE * terms.max())} "
            "is zero in every row, to within rounding, so the coefficients are not identified. "
            "Pass prior_scale for a normal prior, which gives a proper posterior, or drop a column."
        )


def has_full_rank(design: Design, rows: Mask) -> bool:
    """Say whether the marked observations identify the coefficients by themselves."""
    if not rows.any():
        return False
    try:
        check_rank(replace(design, X=design.X[rows]))
    except NotIdentifiedError:
        return False
    return True
