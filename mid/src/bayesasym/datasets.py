"""Small published data sets, each credited to its source."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesasym._validation import Array

__all__ = [
    "air_conditioner",
    "baptisms",
    "bioassay",
    "challenger",
    "horse_kicks",
    "linkage",
    "maize",
]

Integers = NDArray[np.int_]


class Tally(NamedTuple):
    """Distinct values and how often each was seen: ``Posterior(model, prior, *tally)``."""

    data: Integers
    counts: Integers


class Launches(NamedTuple):
    """Temperature in degrees Fahrenheit, and 1 if any O-ring showed distress."""

    temperature: Integers
    distress: Integers


class Bioassay(NamedTuple):
    """The log dose, the deaths and the number of animals in each group."""

    log_dose: Array
    deaths: Integers
    animals: Integers


def baptisms() -> Tally:
    """Girls (1) and boys (0) baptised in Paris from 1745 to 1770. Laplace (1781)."""
    return Tally(np.array([1, 0]), np.array([241_945, 251_527]))


def horse_kicks() -> Tally:
    """Deaths by horse kick in 200 corps-years of the Prussian army. Von Bortkiewicz (1898)."""
    return Tally(np.arange(5), np.array([109, 65, 22, 3, 1]))


def linkage() -> Tally:
    """Genetic classes of 197 animals, with the two middle classes (18 and 20) pooled.

    Rao, as quoted by Dempster, Laird and Rubin (1977). The model is `models.Linkage`.
    """
    return Tally(np.arange(3), np.array([125, 18 + 20, 34]))


def air_conditioner() -> Integers:
    """Hours between failures of one aircraft's air conditioning. Proschan (1963)."""
    return np.array([487, 18, 100, 7, 98, 5, 85, 91, 43, 230, 3, 130])


def maize() -> Integers:
    """Height differences in 15 pairs of maize plants, in eighths of an inch. Darwin (1876)."""
    return np.array([49, -67, 8, 16, 6, 23, 28, 41, 14, 29, 56, 24, 75, 60, -48])


def bioassay() -> Bioassay:
    """Deaths among four groups of five animals, each at its own dose. Racine et al. (1986)."""
    return Bioassay(np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5]), np.full(4, 5))


def challenger() -> Launches:
    """O-ring distress in 23 shuttle launches. Dalal, Fowlkes and Hoadley (1989).

    Public copies disagree on how many rings were distressed, so this says only whether any was.
    """
    degrees = "66 70 69 68 67 72 73 70 57 63 70 78 67 53 67 75 70 81 76 79 75 76 58"
    distress = [0, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1]
    return Launches(np.array(degrees.split(), dtype=int), np.array(distress))
