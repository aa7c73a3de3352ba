"""Write out the book's sources, with or without the solutions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# A wheel carries the sources inside the package. A checkout has them at its root.
_PACKED = Path(__file__).parent / "sources"
SOURCES = _PACKED if _PACKED.is_dir() else Path(__file__).parents[2]
KINDS = {".ipynb", ".md", ".bib", ".csv", ".css", ".py", ".sty"}


def copy_book(folder: Path, solutions: bool = True) -> list[Path]:
    """Write each file that is missing from `folder`, and return those that are there but differ."""
    differing = []
    for name, content in _files(solutions):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            if not path.is_file() or path.read_bytes() != content:
                differing.append(path)
    return differing


def _files(solutions: bool) -> Iterator[tuple[Path, bytes]]:
    in_book = (path for path in sorted((SOURCES / "book").rglob("*")) if path.suffix in KINDS)
    for path in (SOURCES / "_config.yml", SOURCES / "_toc.yml", *in_book):
        name, content = path.relative_to(SOURCES), path.read_bytes()
        if path.suffix == ".ipynb" and not solutions:
            notebook = without_solutions(json.loads(content))
            content = (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()
        if ".ipynb_checkpoints" not in name.parts:
            yield name, content


def without_solutions(notebook: dict[str, Any]) -> dict[str, Any]:
    """Replace each solution, from its opening cell to its closing one, by two empty cells."""
    cells, inside = [], False
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if "{solution-start}" in source:
            empty: dict[str, Any] = {"metadata": {}, "source": []}
            code: dict[str, Any] = {"cell_type": "code", "execution_count": None, "outputs": []}
            cells += [
                {"cell_type": "markdown", "id": f"{cell['id']}-words", **empty},
                {**code, "id": f"{cell['id']}-code", **empty},
            ]
            inside = True
        if not inside:
            cells.append(cell)
        inside = inside and "{solution-end}" not in source
    return {**notebook, "cells": cells}
