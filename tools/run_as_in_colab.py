"""Run a downloaded chapter as Colab does: NumPy is loaded before the chapter's install line.

An upgrade would then leave two versions of a package in one kernel. check_downloads.sh runs
this with the packages of colab.txt, in a folder that holds the library's wheel.
"""

import re
import sys
from importlib.metadata import distributions

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

# Run in the kernel, so that a changed package is named before an import can stumble on it.
UNCHANGED = """
from importlib.metadata import version
changed = {{name: (old, version(name)) for name, old in {before!r}.items() if version(name) != old}}
assert not changed, f"The install line changed {{changed}}"
"""


def main(path: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    [install] = re.findall(r"(?m)^%pip install .+", notebook.cells[0].source)
    # The wheel at the site's address is the last one published, and not the one to check.
    install = re.sub(r"\S+/downloads/", "", install)
    before = {each.name: each.version for each in distributions()}
    first = ["import numpy, matplotlib.pyplot", install, UNCHANGED.format(before=before)]
    notebook.cells[:0] = map(new_code_cell, first)
    NotebookClient(notebook).execute()


if __name__ == "__main__":
    main(sys.argv[1])
