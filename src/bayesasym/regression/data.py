"""The data of a regression, split into blocks so that no temporary array is as large as X."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesasym._validation import Array

BLOCK = 2**17  # floats, or 1 MB, which stay in the processor's cache
FEWEST_ROWS = 4096  # in a block; with fewer, products with a wide X take a third longer


@dataclass(frozen=True)
class Data:
    """A design matrix, and outcomes that may have a row for each of many data sets."""

    X: Array
    successes: Array
    failures: Array

    def rows(self, chosen: slice) -> tuple[Array, Array, Array]:
        """Return X, the successes and the failures for some of the observations."""
        return self.X[chosen], self.successes[..., chosen], self.failures[..., chosen]

    @cached_property
    def blocks(self) -> list[tuple[Array, Array, Array]]:
        """X, the successes and the failures for each block of observations."""
        return [self.rows(block) for block in row_blocks(*self.X.shape)]

    def batches(self, count: int) -> list[slice]:
        """Split `count` vectors of coefficients into batches whose log odds fit in the cache."""
        return slices(count, max(BLOCK // len(self.X), 8))  # at least 8 share each pass over X

    def log_binomial_coefficients(self) -> float:
        """Return the constant term of the log likelihood."""
        mixed = (self.successes > 0) & (self.failures > 0)
        successes, failures = self.successes[mixed], self.failures[mixed]
        return -(np.log1p(successes + failures) + special.betaln(successes + 1, failures + 1)).sum()


def row_blocks(length: int, width: int) -> list[slice]:
    """Split the rows of a matrix into blocks that fit in the cache."""
    return slices(length, max(BLOCK // width, FEWEST_ROWS))


def slices(count: int, size: int) -> list[slice]:
    """Split `count` things into runs of `size`."""
    return [slice(start, start + size) for start in range(0, count, size)]
