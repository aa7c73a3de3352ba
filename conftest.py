"""Make the checks of outputs strict.

nbval skips figures and cells saved unexecuted, and accepts warnings. Doctest lends an example
the names of its module, which a reader does not have.
"""

import base64
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
from nbval.plugin import IPyNbCell
from PIL import Image
from scipy import ndimage

import bayesasym

# How far a colour may change, out of 255. At an edge, antialiasing stays far below EDGE_SHADE;
# a moved line or a changed label does not. Away from edges, only rounding can change it.
EDGE_SHADE = 48
FLAT_SHADE = 2
STRAY_PIXELS = 4
EMBEDDED_PNG = re.compile(r"data:image/png;base64,([\w+/=]+)")


def pixels(encoded: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"), int)


def figures(outputs: list[Any]) -> list[np.ndarray]:
    """Decode every PNG output, and every PNG inside an HTML output."""
    found = []
    for data in (output.get("data", {}) for output in outputs):
        found += [data["image/png"]] if "image/png" in data else []
        found += EMBEDDED_PNG.findall(data.get("text/html", ""))
    return [pixels(encoded) for encoded in found]


def contrast(picture: np.ndarray) -> np.ndarray:
    """Return the range of each colour within two pixels, which is as far as antialiasing acts."""
    return ndimage.morphological_gradient(picture, size=(5, 5, 1))


def same_picture(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    change = np.abs(first - second)
    if not change.any():
        return True
    # An edge that is in only one of the pictures excuses nothing.
    allowed = np.minimum(contrast(first), contrast(second)).clip(FLAT_SHADE, EDGE_SHADE)
    differing = (change > allowed).any(axis=-1)
    return differing.sum() <= STRAY_PIXELS and change.max(axis=-1).mean() < 0.5


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Run each docstring's example as a reader would paste it, with no name but ``ba``."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs = {"ba": bayesasym}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    if not isinstance(item, IPyNbCell):
        return (yield)
    if item.options["skip"] or item.options["check_exception"] or not item.options["check"]:
        item.raise_cell_error("Every cell is checked: remove the nbval marker or the lax mode", "")
    if item.cell.execution_count is None and item.cell.source.strip():
        item.raise_cell_error("The cell was saved unexecuted: run `make refresh`", "")
    # nbval compares the text of an HTML output; the pictures in it are compared below.
    item.parent.sanitize_patterns = {EMBEDDED_PNG.pattern: "PNG"}
    result = yield
    for output in item.test_outputs:
        if output.get("name") == "stderr":
            item.raise_cell_error("The cell gave a warning", output.text)
    fresh, stored = figures(item.test_outputs), figures(item.cell.outputs)
    if len(fresh) != len(stored) or not all(map(same_picture, fresh, stored)):
        item.raise_cell_error("A figure differs from the stored one", "")
    return result
