"""Cover the part of a support that holds a density's mass with smooth intervals and tails."""

from copy import copy

import numpy as np

from bayesasym._quadrature.domain import Domain, among, divisible
from bayesasym._quadrature.precision import TRUSTED
from bayesasym._quadrature.search import MILD, SHARP, Cells, first_cells, refine
from bayesasym._quadrature.tails import DOUBT, fit_tails
from bayesasym._validation import Array, Mask
from bayesasym.errors import ApproximationError

SLIGHT = np.log(1e-10)  # a cell with less than this share of the mass need only be monotone
MINOR = np.log(1e-6)  # a cell with less than this share can hide no bump that counts
LOOSE = 25  # how far the bounds on the log of the mass may differ; more would waste cells
COSTLY = 200  # terms in the log density, above which it pays to evaluate it on fewer intervals


class Coverage:
    """The cells that may hold more than ``exp(log_share)`` of the mass or of the variance.

    Attributes
    ----------
    intervals
        The left and right ends of the intervals on which to integrate. After `deepened`, they
        are only those that it added.
    tails
        What lies between the cells and the ends of the support, or a pole.
    """

    def __init__(self, domain: Domain, log_share: float) -> None:
        self.domain, self._log_share, self.pieces = domain, log_share, domain.pieces()
        self._first_log_share = log_share
        self._done = np.zeros(0)  # the left ends of the cells that are already covered
        self._cover(first_cells(domain, self.pieces))
        self.check(0, self.log_total)
        self.tails = fit_tails(domain.log_density, *self._tail_ends(), self.log_total)
        self._check_overflow()

    def deepened(self, log_share: float) -> "Coverage":
        """Return a copy that neglects less."""
        deeper = copy(self)
        deeper._log_share = log_share
        deeper._cover(self.cells)
        deeper.check(0, self.log_total + log_share + 20)  # allows 50 times what it neglects
        return deeper

    def log_leverage(self, left: Array, right: Array) -> Array:
        """Return the log of the squared distance from the centre, in units of the spread."""
        return 2 * np.log1p(np.maximum(right - self._centre, self._centre - left) / self._spread)

    def _classify(self, cells: Cells) -> tuple[Array, Mask]:
        """Return a bound on each cell's log share of the variance, and whether it hides no peak."""
        least, most = cells.log_masses()
        best = least.argmax()
        self.log_total = float(least[best])
        self._centre, self._spread = cells.left[best], cells.right[best] - cells.left[best]
        share = most - max(self.log_total, -1e300) + self.log_leverage(cells.left, cells.right)
        monotone = (cells.monotone > 0) & (cells.roughness < np.inf)
        plain = (cells.roughness <= MILD) | (monotone & (share < SLIGHT))
        if self._done.size:  # going deeper helps only in the tails, and not in a valley
            below, above = np.logaddexp.accumulate(least), np.logaddexp.accumulate(least[::-1])
            beyond = np.minimum(below, above[::-1]) - self.log_total
            share[share < beyond + self._first_log_share] = -np.inf
        return share, plain

    def _priority(self, cells: Cells) -> Array:
        share, plain = self._classify(cells)
        # The top of a peak must be near an end of its cell, and the best cell's bounds close,
        # or else the share of every other cell is overestimated.
        blurred = (cells.excess() > SHARP) | (cells.log_masses()[1] > self.log_total + LOOSE)
        unsettled = (share > self._log_share) & (blurred | ~plain) & ~among(cells.left, self._done)
        return np.where(unsettled, cells.log_masses()[1], -np.inf)

    def _cover(self, cells: Cells) -> None:
        self.cells = cells = refine(self.domain, cells, self._priority)
        share, plain = self._classify(cells)
        fresh = (share > self._log_share) & ~among(cells.left, self._done)
        # A cell too narrow to divide is integrated as it is, unless it is a pole or a cliff.
        narrow = ~divisible(cells.left, cells.right)
        finite = np.minimum(cells.at_left, cells.at_right) > -np.inf
        self._poles, self._cliffs = fresh & narrow & self._singular(cells), fresh & narrow & ~finite
        self._unsettled = cells.select(fresh & ~plain & ~narrow)
        fresh &= (plain | narrow) & ~self._poles & ~self._cliffs
        self._done = np.sort(np.append(self._done, cells.left[fresh]))
        self.intervals = self._merge(cells.select(fresh), share[fresh] < MINOR)

    def _singular(self, cells: Cells) -> Mask:
        return among(cells.left, self.domain.singular) | among(cells.right, self.domain.singular)

    def _merge(self, cells: Cells, minor: Mask) -> tuple[Array, Array]:
        """If values are costly, join neighbours that are still free of hidden peaks together."""
        if self.domain.log_density.terms < COSTLY or not cells.left.size:
            return cells.left, cells.right
        rising = cells.at_right > cells.at_left - TRUSTED * minor  # a level stretch is all one
        joined = (cells.right[:-1] == cells.left[1:]) & (rising[:-1] == rising[1:])
        kind = np.where(cells.concave > 0, 1, np.where(minor, 2, np.nan))
        joined &= kind[:-1] == kind[1:]
        joined &= ~among(cells.left[1:], self.domain.breaks)
        return cells.left[np.append(True, ~joined)], cells.right[np.append(~joined, True)]

    def _tail_ends(self) -> tuple[Array, Array]:
        outermost, ends = self.domain.tail_ends(self.pieces)
        left, right = self.cells.left[self._poles], self.cells.right[self._poles]
        at_left = among(left, self.domain.singular)
        starts = np.append(outermost, np.where(at_left, right, left))
        return starts, np.append(ends, np.where(at_left, left, right))

    def _check_overflow(self) -> None:
        """Raise if the density seems to drop to zero from a height, and may not."""
        cells = self.cells.select(self._cliffs)
        high = cells.highest() + np.log(self._spread) > self.log_total + np.log(DOUBT / 50)
        if (lost := high & (cells.left_error + cells.right_error == np.inf)).any():
            raise ApproximationError(
                f"The log density overflows or cancels near theta = {cells.left[lost][0]:g}"
                ", where the posterior has mass. Write the logarithm out term by term."
            )

    def check(self, power: int, log_moment: float) -> None:
        """Raise if the cells that the search gave up on could change this absolute moment."""
        cells = self._unsettled
        if not cells.left.size:
            return
        distance = np.maximum(cells.right - self._centre, self._centre - cells.left)
        log_bounds = cells.log_masses()[1] + power * np.log(distance)
        if not np.logaddexp.reduce(log_bounds) < log_moment + np.log(DOUBT):
            raise ApproximationError(
                "The density has too many peaks or corners to follow, out to theta = "
                f"{cells.left[log_bounds.argmax()]:.3g}. If it is periodic the posterior may be "
                "improper: restrict the parameter space to one period, or use a prior with "
                "lighter tails."
            )
