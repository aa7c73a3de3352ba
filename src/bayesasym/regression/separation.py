"""The two reasons why a flat prior can leave a logistic regression with no mode."""

import numpy as np
from scipy import optimize

from bayesasym._validation import Array, Mask
from bayesasym.errors import ApproximationError, NotIdentifiedError, SeparationError
from bayesasym.regression.design import MOST_LISTED, Design, row_blocks

# --------------------------------------------------------------------------------------------------
# Collinearity: a combination of the columns is zero.

ROUNDING = 1e-14  # the relative error that a few dozen operations can leave
LEAST_SHARE = 1e-7  # of the largest term in a combination; a smaller term is taken for rounding


def check_rank(design: Design) -> None:
    """Raise if some combination of the columns is zero."""
    if (columns := collinear_columns(design, design.X)).any():
        raise NotIdentifiedError(
            f"X is collinear: a combination of {design.listed(columns)} "
            "is zero in every row, to within rounding, so the coefficients are not identified. "
            "Pass prior_scale for a normal prior, which gives a proper posterior, or drop a column."
        )


def collinear_columns(design: Design, X: Array) -> Mask:
    """Mark the columns in a combination that is zero, within rounding, in the rows `X`."""
    sizes = row_sizes(X)  # rescaling a row changes no rank, and stops a huge one hiding the others
    R = triangular_factor(X[:0], X, 1 / sizes)
    # A column's rounding is in proportion to its length before it was centred.
    lengths = np.linalg.norm(R, axis=0) + np.abs(design.offsets) * np.linalg.norm(1 / sizes)
    lengths[lengths == 0] = 1
    _, singular_values, vectors = np.linalg.svd(R / lengths)
    combination = design.restore @ (vectors[-1] / lengths)
    terms = np.abs(combination / design.restore.diagonal()) * lengths
    return (terms > LEAST_SHARE * terms.max()) & (singular_values[-1] <= ROUNDING)


def triangular_factor(first: Array, X: Array, weights: Array) -> Array:
    """Return the square R with R'R = A'A, where A is `first` above the weighted rows of X."""
    R: Array = np.vstack([first, np.zeros((X.shape[1],) * 2)])  # square even if A has few rows
    for rows in row_blocks(X):
        R = np.asarray(np.linalg.qr(np.vstack([R, X[rows] * weights[rows, None]]), mode="r"))
    return R


def row_sizes(X: Array) -> Array:
    """Return the size of the largest entry in each row, or 1 for a row of zeros."""
    sizes = np.maximum(X.max(axis=1), -X.min(axis=1))
    return np.where(sizes > 0, sizes, 1)


# --------------------------------------------------------------------------------------------------
# Separation: a plane has the successes on one side and the failures on the other.

INFEASIBLE = 2  # a status of linprog
FEASIBILITY = 1e-10  # the tightest tolerance that linprog accepts
REMEDY = "Pass prior_scale for a normal prior, which gives a proper posterior."


def check_separation(design: Design, successes: Array, failures: Array) -> None:
    """Raise if some direction puts every success on one side and every failure on the other."""
    search = _SeparationSearch(design, successes, failures)
    direction = search.find(np.ones(len(design.names), bool))
    if direction is not None:
        raise _separated(design, _needed_columns(search, direction, design.constant))


def check_misclassifies(design: Design, successes: Array, failures: Array, beta: Array) -> None:
    """Raise if `beta` puts every outcome on its own side, by more than rounding could."""
    eta = design.X @ beta
    rounding = (np.abs(design.X) + np.abs(design.offsets)) @ (ROUNDING * np.abs(beta))
    if not (successes[eta <= rounding].any() or failures[eta >= -rounding].any()):
        raise _separated(design, np.arange(beta.size) != design.constant)


def _separated(design: Design, involved: Mask) -> SeparationError:
    return SeparationError(
        f"The outcomes are separated by {design.listed(involved)}: some boundary has no success "
        "on one side and no failure on the other, so the likelihood has no maximum and a flat "
        f"prior gives no posterior. {REMEDY}"
    )


class _SeparationSearch:
    """A linear program, given at first only a few rows and then the ones that it violates.

    It asks for a margin of at least 0 in each row, and of more than 0 on average. The margin is
    x'direction for a success and minus that for a failure, divided by the size of the row.
    """

    def __init__(self, design: Design, successes: Array, failures: Array) -> None:
        self.X, self.sizes = design.X, row_sizes(design.X)
        length, width = self.X.shape
        self.has_success, self.has_failure = successes > 0, failures > 0
        signs = self.has_success.astype(float) - self.has_failure
        self.mean_row = (signs / self.sizes) @ self.X / length
        # The error in a margin for each unit of a coefficient: the solver's own, some hundreds of
        # roundings, and the few that the column had before it was centred.
        self.rounding = ROUNDING * (10 + np.abs(design.offsets) / 10)
        # Rows that overlap are seldom separated by chance once there are over 2 for each column.
        self.batch = max(200, 4 * width)
        self.rows = np.arange(0, length, length // self.batch + 1)

    def find(self, allowed: Mask) -> Array | None:
        """Return a separating direction of least L1 norm in the allowed columns, if any."""
        while (direction := self._solve(allowed)) is not None:
            heights = self.X @ direction / self.sizes
            margins = np.where(self.has_success, heights, np.inf)
            margins = np.where(self.has_failure, np.minimum(margins, -heights), margins)
            violated = np.flatnonzero(margins < -np.abs(direction) @ self.rounding)
            if not violated.size:
                return direction
            fresh = np.setdiff1d(violated, self.rows)
            if not fresh.size:  # the overlap is thinner than the solver's tolerance, but real
                return None
            self.rows = np.append(self.rows, fresh[np.argsort(margins[fresh])[: self.batch]])
        return None

    def _solve(self, allowed: Mask) -> Array | None:
        rows = self.X[np.ix_(self.rows, allowed)] / self.sizes[self.rows, None]
        successes, failures = rows[self.has_success[self.rows]], rows[self.has_failure[self.rows]]
        mean_row = self.mean_row[allowed] / (np.abs(self.mean_row[allowed]).max() or 1)
        signed = np.vstack([successes, -failures, mean_row])
        solution = _least_l1_solution(signed, np.append(np.zeros(len(signed) - 1), 1))
        if solution is None:
            return None
        direction = np.zeros(allowed.size)
        direction[allowed] = solution
        return direction


def _needed_columns(search: _SeparationSearch, direction: Array, constant: int | None) -> Mask:
    """Drop each column without which the rest still separate, so that the error names few."""
    is_constant = np.arange(direction.size) == constant
    needed = (direction != 0) | is_constant
    if needed.sum() <= MOST_LISTED:  # each try costs a linear program
        for j in np.argsort(np.abs(direction)):
            if needed[j] and not is_constant[j]:
                needed[j] = False
                try:
                    needed[j] = not needed.any() or search.find(needed) is None
                except ApproximationError:  # separation is proved already; only the list is longer
                    needed[j] = True
    return needed & ~is_constant if needed.sum() > 1 else needed


def _least_l1_solution(matrix: Array, least: Array) -> Array | None:
    """Solve matrix @ x >= least. Return None only if the solver reports that no x does."""
    for method in ("highs-ds", "highs-ipm"):  # the simplex method, then interior points
        result = optimize.linprog(
            np.ones(2 * matrix.shape[1]),  # the positive and the negative part of x
            A_ub=np.hstack([-matrix, matrix]),
            b_ub=-least,
            method=method,
            options={"primal_feasibility_tolerance": FEASIBILITY, "presolve": False},
        )
        if result.success:
            positive, negative = result.x.reshape(2, -1)
            return positive - negative
        if result.status == INFEASIBLE:
            return None
    raise ApproximationError(
        "The outcomes may be separated, but the linear program that would decide it failed: "
        f"{result.message} {REMEDY}"
    )
