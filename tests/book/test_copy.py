from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from bayesasym.__main__ import main

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(path.relative_to(ROOT) for path in ROOT.glob("book/part*/*.ipynb"))


@pytest.fixture(scope="module")
def students(tmp_path_factory):
    folder = tmp_path_factory.mktemp("students")
    main(["copy", "--no-solutions", str(folder)])
    return folder


def test_a_copy_is_exact_and_can_be_repeated(tmp_path):
    for _ in range(2):
        main(["copy", str(tmp_path / "new" / "folder")])
    for name in [
        *CHAPTERS,
        "_config.yml",
        "_toc.yml",
        "book/part4/voters.csv",
        "book/references.bib",
    ]:
        assert (tmp_path / "new" / "folder" / name).read_bytes() == (ROOT / name).read_bytes()


def test_edited_files_are_named_and_left_alone(tmp_path):
    main(["copy", str(tmp_path)])
    edited, deleted = [tmp_path / CHAPTERS[0], tmp_path / "_toc.yml"], tmp_path / CHAPTERS[1]
    for path in edited:
        path.write_text("my work")
    deleted.unlink()
    with pytest.raises(SystemExit) as stopped:
        main(["copy", str(tmp_path)])
    assert [line.strip() for line in str(stopped.value).splitlines()[1:-1]] == sorted(
        map(str, edited)
    )
    assert [path.read_text() for path in edited] == ["my work"] * 2
    assert deleted.exists()


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "notes").write_text("my work")
    with pytest.raises(SystemExit, match="Could not write"):
        main(["copy", str(tmp_path / "notes")])
    assert (tmp_path / "notes").read_text() == "my work"


@pytest.mark.parametrize("name", CHAPTERS, ids=lambda name: name.stem)
def test_a_students_notebook_has_no_solutions_and_runs(students, name):
    full, copy = (nbformat.read(folder / name, as_version=4) for folder in (ROOT, students))
    nbformat.validate(copy)
    first = next(i for i, cell in enumerate(full.cells) if "{exercise}" in cell.source)
    exercises = [cell.source for cell in full.cells if "{exercise}" in cell.source]
    assert copy.cells[:first] == full.cells[:first]
    assert [cell.source for cell in copy.cells[first:]] == [
        s for e in exercises for s in (e, "", "")
    ]
    assert not any(cell.get("outputs") for cell in copy.cells[first:])
    NotebookClient(copy, resources={"metadata": {"path": (students / name).parent}}).execute()
