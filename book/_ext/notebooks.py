"""A Sphinx extension that lets one notebook read well in JupyterLab and in the book.

JupyterLab cannot resolve citations, figure numbers or references to other chapters, and shows
no captions. So the notebooks hold plain links and caption cells, which become MyST here.
"""

import json
import re

from sphinx.application import Sphinx

FIGURE = re.compile(r"\[Figure [\d.]+\]\(#(fig-[\w-]+)\)")
ROLE = re.compile(r'\[[^\]]+\]\(\S+ "(cite:[tp]|eq|prf:ref) ([\w-]+)"\)')
SOURCE = re.compile(r'\]\(\S+\.py "source ([\w.]+)"\)')
CAPTION = re.compile(r"\((fig-[\w-]+)\)=\n\*\*Figure [\d.]+\*\* (.+)", re.DOTALL)


def to_myst(app: Sphinx, name: str, source: list[str]) -> None:
    if not str(app.env.doc2path(name)).endswith(".ipynb"):
        return
    notebook, cells = json.loads(source[0]), []
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            text = FIGURE.sub(r"{numref}`\1`", "".join(cell["source"]))
            text = SOURCE.sub(r"](source:\1)", text)
            cell["source"] = ROLE.sub(r"{\1}`\2`", text)
            if caption := CAPTION.fullmatch(cell["source"]):
                figure = {"name": caption[1], "caption": caption[2]}
                cells[-1]["metadata"]["mystnb"]["figure"] = figure
                continue
        cells.append(cell)
    source[0] = json.dumps({**notebook, "cells": cells})


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", to_myst)
    return {"parallel_read_safe": True}
