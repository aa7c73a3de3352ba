"""The install check must stop before pip can meet a shallow clone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "tools/check_install.sh"


@pytest.mark.skipif(sys.platform == "win32", reason="it is a shell script")
@pytest.mark.parametrize(
    ("git", "refused"), [("echo true", True), ("exit 128", True), ("echo false", False)]
)
def test_only_a_full_clone_passes_the_guard(tmp_path, git, refused):
    # This copy has a stub for git and no .venv, so it installs nothing even if the guard fails.
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "git").write_text(f"#!/bin/sh\n{git}\n")
    (tools / "git").chmod(0o755)
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "VENV": ".venv"}
    script = shutil.copy(SCRIPT, tools)
    run = subprocess.run([script], env=environment, capture_output=True, text=True, check=False)
    assert ("git fetch --unshallow" in run.stderr) == refused
    assert (".venv/bin/uv" in run.stderr) != refused
