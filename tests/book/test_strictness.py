"""The check of the chapters' outputs must fail when an output is wrong."""

import base64
import io
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image

ROOT = Path(__file__).parents[2]
PLOT = "plt.plot([0, 1, 2], [0, 1, 0.5]); plt.ylim(0, 1); plt.show()"
SHADED = PLOT.replace(
    "plt.show", "plt.fill([1, 1.1, 1.1, 1], [0.1, 0.1, 0.2, 0.2], '1.0'); plt.show"
)
RULED = PLOT.replace("plt.show", "plt.axhline(0.1, color='1.0', linewidth=0.8); plt.show")
SLIDER = "Slider(lambda k: plt.plot([0, 1], [0, k]), [1, 2], 'k', 'A line')"


def edit(old, new):
    return lambda cell: cell.update(source=cell.source.replace(old, new))


def jitter(cell):
    data = cell.outputs[0].data
    image = np.asarray(Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB"))
    packed = io.BytesIO()
    Image.fromarray(np.where(image < 240, image + 9, image)).save(packed, "png")
    data["image/png"] = base64.b64encode(packed.getvalue()).decode()


# name: (source, what is done to the cell after it has run, the failure that should follow)
CELLS = {
    "untouched": ("import matplotlib.pyplot as plt; from bayesasym import Slider", None, None),
    "same figure": (PLOT, None, None),
    "same slider": (SLIDER, None, None),
    "other antialiasing": (PLOT, jitter, None),
    "digit": ("print(0.123456)", edit("456", "457"), "outputs differ"),
    "figure": (PLOT, edit("0.5", "0.51"), "figure differs"),
    "grey region appears": (SHADED, edit("'1.0'", "'0.97'"), "figure differs"),
    "grey region vanishes": (
        SHADED.replace("'1.0'", "'0.92'"),
        edit("'0.92'", "'1.0'"),
        "figure differs",
    ),
    "grey line appears": (RULED, edit("'1.0'", "'0.92'"), "figure differs"),
    "edge moved by a twentieth of a pixel": (
        PLOT.replace("plt.show", "plt.fill([1, 2, 2], [0.1, 0.1, 0.3], '0.92'); plt.show"),
        edit("0.3]", "0.30015]"),
        None,
    ),
    "hidden frame": (SLIDER, edit("[0, k]", "[0, k * k]"), "figure differs"),
    "unexecuted": ("1", lambda cell: cell.update(execution_count=None, outputs=[]), "unexecuted"),
    "warning": (
        "import warnings; warnings.warn_explicit('w', UserWarning, 'f', 1)",
        None,
        "warning",
    ),
    "ignored": ("1  # a comment", edit("1  # a comment", "# NBVAL_IGNORE_OUTPUT\n1"), "marker"),
}


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strictness")
    notebook = new_notebook(cells=[new_code_cell(source) for source, _, _ in CELLS.values()])
    NotebookClient(notebook).execute()
    for cell, (_, change, _) in zip(notebook.cells, CELLS.values(), strict=True):
        if change:
            change(cell)
    nbformat.write(notebook, folder / "chapter.ipynb")
    for name in ["conftest.py", "pyproject.toml"]:
        shutil.copy(ROOT / name, folder)
    command = [sys.executable, "-m", "pytest", "chapter.ipynb", "--junitxml=report.xml"]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    results = ElementTree.parse(folder / "report.xml").iter("testcase")
    return dict(zip(CELLS, (result.findtext("failure") for result in results), strict=True))


@pytest.mark.parametrize("name", CELLS)
def test_outcome(failures, name):
    expected = CELLS[name][2]
    assert failures[name] is None if expected is None else expected in failures[name]
