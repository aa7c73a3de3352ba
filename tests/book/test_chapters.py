"""What every chapter must have, whatever it says."""

import re
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(ROOT.glob("book/part*/*.ipynb"))


@pytest.fixture(params=CHAPTERS, ids=lambda path: path.stem)
def cells(request):
    return nbformat.read(request.param, as_version=4).cells


def test_every_chapter_is_in_the_contents():
    listed = re.findall(r"file: (book/part\S+)", (ROOT / "_toc.yml").read_text())
    assert [ROOT / f"{name}.ipynb" for name in listed] == CHAPTERS


def test_at_least_four_exercises_each_with_a_solution(cells):
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    exercises = re.findall(r"\{exercise\}.*\n:label: (\S+)", prose)
    assert len(exercises) >= 4
    assert re.findall(r"\{solution-start\} (\S+)", prose) == exercises


def test_every_figure_has_a_caption_and_alt_text(cells):
    for cell in cells:
        if any("image/png" in output.get("data", {}) for output in cell.get("outputs", [])):
            assert cell.metadata.mystnb.figure.caption
            assert cell.metadata.mystnb.image.alt


def test_saved_from_one_run_from_top_to_bottom(cells):
    counts = [cell.execution_count for cell in cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
