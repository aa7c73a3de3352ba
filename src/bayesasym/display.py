"""Tables, fitted slopes and errors, shown so that they read well on a page."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Any

import numpy as np

from bayesasym.inputs import as_vector, require

__all__ = ["Table", "expect_error", "slope"]


class Table:
    """Columns of numbers or text, shown as a table in Jupyter and in the book.

    Parameters
    ----------
    columns : mapping
        A heading for each column, and its entries.
    formats : str or mapping
        How to format floats: one specification for all, or one for each heading.

    Examples
    --------
    >>> Table({"n": [10, 1000], "error": [0.123456, 0.0012346]})
       n     error
      10    0.1235
    1000  0.001235
    """

    def __init__(
        self, columns: Mapping[str, Iterable[Any]], formats: str | Mapping[str, str] = "#.4g"
    ) -> None:
        chosen = dict.fromkeys(columns, formats) if isinstance(formats, str) else formats
        cells = [
            [heading, *(_cell(entry, chosen.get(heading, "#.4g")) for entry in entries)]
            for heading, entries in columns.items()
        ]
        self.rows = list(zip(*cells, strict=True))

    @classmethod
    def from_rows(
        cls,
        headings: Iterable[str],
        rows: Iterable[Iterable[Any]],
        formats: str | Mapping[str, str] = "#.4g",
    ) -> "Table":
        """Build a table from its headings and its rows."""
        return cls(dict(zip(headings, zip(*rows, strict=True), strict=True)), formats)

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in self.rows)

    def html(self) -> str:
        """Return the table as HTML in which every entry is plain text, never markup or TeX."""
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th"] + ["td"] * len(self.rows), self.rows, strict=False)
        )
        return (
            '<table class="dataframe tex2jax_ignore mathjax_ignore">'
            f"<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        )

    def _repr_markdown_(self) -> str:
        head, *body = ("| " + " | ".join(map(_markdown, row)) + " |" for row in self.rows)
        return "\n".join([head, "|--:" * len(self.rows[0]) + "|", *body])


def _cell(entry: Any, specification: str) -> str:
    if isinstance(entry, float | np.floating):
        return format(entry, "z" + specification).removesuffix(".")
    return str(entry)


def _markdown(cell: str) -> str:
    if re.fullmatch(r"-?[\d.]+e[+-]\d+", cell):
        return f"${_power_of_ten(cell)}$"
    if re.fullmatch(r"-[\d.]+", cell):
        return cell.replace("-", "\N{MINUS SIGN}")
    return cell.replace("<", r"\<").replace("|", r"\|")


def _power_of_ten(text: str) -> str:
    mantissa, exponent = text.split("e")
    return rf"{mantissa.removesuffix('.')}{{\times}}10^{{{int(exponent)}}}"


@contextmanager
def expect_error() -> Iterator[None]:
    """Print the `ValueError` that a block raises, and carry on. It is an error if none comes.

    Examples
    --------
    >>> with expect_error():
    ...     slope([1, 2], [0.5, 0])
    ValueError: errors must be non-zero, but errors[1] is 0.0.
    """
    try:
        yield
    except ValueError as error:
        print(textwrap.fill(f"{type(error).__name__}: {error}", 72))
    else:
        raise AssertionError("The block raised no error.")


def slope(sizes: Any, errors: Any) -> float:
    """Return the least-squares slope of the log of each error's size against log n.

    Examples
    --------
    >>> round(slope([10, 100, 1000], [3e-2, 3e-4, 3e-6]), 6)
    -2.0
    """
    across, up = as_vector(sizes, "sizes"), as_vector(errors, "errors")
    require(across > 0, across, "sizes", "be positive")
    require(up != 0, up, "errors", "be non-zero")
    if across.size != up.size or np.ptp(across) == 0:
        raise ValueError("sizes and errors must be equally long, with two different sizes or more.")
    return float(np.polyfit(np.log(across), np.log(np.abs(up)), 1)[0])
