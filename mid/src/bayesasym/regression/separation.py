"""The two reasons why a flat prior can leave no mode: collinear columns, and separation."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from bayesasym._validation import Array
from bayesasym.errors import ApproximationError, NotIdentifiedError, SeparationError
from bayesasym.regression.design import Design
from bayesasym.regression.newton import Regression

ROUNDING = 1e-14
INFEASIBLE = 2  # a status of linprog
REMEDY = "Pass prior_scale for a normal prior, which gives a proper posterior"


def triangular_factor(blocks: Iterable[Array], first: Array) -> Array:
    """Return the square R with R'R = A'A, where A is `first` with every block stacked below."""
    factor: Any = np.vstack([first, np.zeros((first.shape[1],) * 2)])
    for block in blocks:
        factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
    return factor


def check_rank(design: Design) -> None:
    """Raise if some combination of the columns is zero, to within the rounding of X itself."""
    width = len(design.names)
    # Rescaling a row changes no rank, and stops one huge row from hiding all the others.
    row_sizes = np.concatenate([_row_sizes(design.columns[:, b]) for b in design.blocks()])
    rows = ((design.columns[:, b] / row_sizes[b]).T for b in design.blocks())
    factor = triangular_factor(rows, np.zeros((0, width)))
    uncentred = np.linalg.norm(factor, axis=0) + np.abs(design.offsets) * np.linalg.norm(
        1 / row_sizes
    )
    uncentred[uncentred == 0] = 1
    _, values, vectors = np.linalg.svd(factor / uncentred)
    if values[-1] <= ROUNDING:
        shares = np.abs(design.restore @ (vectors[-1] / uncentred) / design.restore.diagonal())
        raise collinear(design, shares * uncentred > 1e-7 * (shares * uncentred).max())


def has_full_rank(design: Design, rows: NDArray[np.bool_]) -> bool:
    """Say whether the marked observations identify the coefficients by themselves."""
    if not rows.any():
        return False
    try:
        check_rank(replace(design, columns=design.columns[:, rows]))
    except NotIdentifiedError:
        return False
    return True


def collinear(design: Design, involved: Any) -> NotIdentifiedError:
    """Build the error that names the collinear columns."""
    return NotIdentifiedError(
        f"X is collinear: a combination of {_names(design, involved)} is zero in every row, to "
        f"within rounding, so the coefficients are not identified. {REMEDY}, or drop a column."
    )


def check_separation(design: Design, problem: Regression) -> None:
    """Raise if some direction puts every success on one side and every failure on the other."""
    search = _SeparationSearch(design, problem)
    direction = search.find(np.ones(len(design.names), bool))
    if direction is None:
        return
    needed = direction != 0
    if design.constant is not None:
        needed[design.constant] = True
    for j in np.argsort(np.abs(direction)) if needed.sum() <= 12 else ():
        if needed[j] and j != design.constant:
            needed[j] = False
            try:
                needed[j] = not needed.any() or search.find(needed) is None
            except ApproximationError:  # separation is proved already; only the list is longer
                needed[j] = True
    if design.constant is not None and needed.sum() > 1:
        needed[design.constant] = False
    raise separated(design, needed)


def check_misclassifies(design: Design, problem: Regression, gamma: Array) -> None:
    """Raise if `gamma` puts every outcome on its own side, by more than rounding could."""
    for block in problem.blocks():
        predictor = gamma @ block.columns
        rounding = ROUNDING * np.abs(gamma) @ (np.abs(block.columns.T) + np.abs(design.offsets)).T
        if (
            block.successes[predictor <= rounding].any()
            or block.failures[predictor >= -rounding].any()
        ):
            return
    raise separated(design, np.arange(gamma.size) != design.constant)


def separated(design: Design, involved: Any) -> SeparationError:
    """Build the error that names the separating columns."""
    return SeparationError(
        f"The outcomes are separated by {_names(design, involved)}: some boundary has no success "
        "on one side and no failure on the other, so the likelihood has no maximum and a flat "
        f"prior gives no posterior. {REMEDY}."
    )


class _SeparationSearch:
    """A linear program, given at first only a few rows and then the ones that it violates."""

    def __init__(self, design: Design, problem: Regression) -> None:
        self.design, self.columns = design, design.columns
        self.hit, self.missed = problem.successes > 0, problem.failures > 0
        self.sizes = np.concatenate([_row_sizes(self.columns[:, b]) for b in design.blocks()])
        self.mean_row = (
            self.columns @ ((1.0 * self.hit - self.missed) / self.sizes) / self.sizes.size
        )
        self.batch = max(200, 4 * len(self.columns))
        self.rows = np.arange(0, self.sizes.size, self.sizes.size // self.batch + 1)

    def find(self, allowed: Any) -> Array | None:
        """Return a separating direction of least L1 norm in the allowed columns, if any."""
        while (direction := self._solve(allowed)) is not None:
            margins = direction @ self.columns / self.sizes
            worst = np.minimum(
                np.where(self.hit, margins, np.inf), np.where(self.missed, -margins, np.inf)
            )
            slack = ROUNDING * np.abs(direction) @ (10 + np.abs(self.design.offsets) / 10)
            violated = np.flatnonzero(worst < -slack)
            if not violated.size:
                return direction
            fresh = np.setdiff1d(violated, self.rows)
            if not fresh.size:  # the overlap is thinner than the solver's tolerance, but real
                return None
            self.rows = np.append(self.rows, fresh[np.argsort(worst[fresh])[: self.batch]])
        return None

    def _solve(self, allowed: Any) -> Array | None:
        rows = (self.columns[np.ix_(allowed, self.rows)] / self.sizes[self.rows]).T
        mean_row = self.mean_row[allowed] / (np.abs(self.mean_row[allowed]).max() + 1e-300)
        signed = np.vstack([rows[self.hit[self.rows]], -rows[self.missed[self.rows]], mean_row])
        least = np.append(np.zeros(len(signed) - 1), 1)
        solution = _least_l1_solution(signed, least)
        if solution is None:
            return None
        direction = np.zeros(allowed.size)
        direction[allowed] = solution
        return direction


def _least_l1_solution(matrix: Array, least: Array) -> Array | None:
    """Solve matrix @ x >= least. Return None only on the solver's word that no x does."""
    for method in ("highs-ds", "highs-ipm"):  # the simplex method, then interior points
        result = optimize.linprog(
            np.ones(2 * matrix.shape[1]),
            A_ub=np.hstack([-matrix, matrix]),
            b_ub=-least,
            method=method,
            options={"primal_feasibility_tolerance": 1e-10, "presolve": False},
        )
        if result.success:
            return np.subtract(*result.x.reshape(2, -1))
        if result.status == INFEASIBLE:
            return None
    raise ApproximationError(
        "The outcomes may be separated, but the linear program that would decide it failed: "
        f"{result.message} {REMEDY}."
    )


def _row_sizes(columns: Array) -> Array:
    sizes = np.abs(columns).max(axis=0)
    return np.where(sizes > 0, sizes, 1)


def _names(design: Design, involved: Any) -> str:
    names = [name for name, flag in zip(design.names, involved, strict=True) if flag]
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
