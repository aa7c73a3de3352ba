"""A Sphinx extension that mends what the theme gets wrong for this book."""

from typing import Any

from sphinx.application import Sphinx


def drop_unused_scripts(
    app: Sphinx, page: str, template: str, context: Any, tree: Any
) -> None:
    """Remove Thebe, which is switched off but would still load and log an error."""
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            file
            for file in context[kind]
            if "thebe"
            not in f"{file.filename}{file.attributes.get('body', '')}".lower()
        ]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", drop_unused_scripts, priority=900)
    return {"parallel_read_safe": True}
