"""A Sphinx extension that mends what the theme and the LaTeX writer get wrong for this book."""

import re
from pathlib import Path
from typing import Any

from docutils import nodes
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


def fit_on_paper(app: Sphinx, tree: nodes.document, name: str) -> None:
    """Let equations carry Ghosh's tags, and fit long formulas, figures and tables to the page."""
    if app.builder.format != "latex":
        return
    for node in list(tree.findall(nodes.math_block)):
        tex = node.astext()
        if (
            r"\tag{" in tex
        ):  # Sphinx would wrap it in `split`, where a tag is an error
            latex = rf"\begin{{equation*}}{tex.strip()}\end{{equation*}}"
        elif tex.startswith(r"\displaystyle"):  # the output of a cell
            breakable = re.sub(
                r"\\(left|right)(?=[^a-z])", lambda m: rf"\Big{m[1][0]}", tex
            )
            spacing = r"\lineskip=6pt\lineskiplimit=6pt"
            latex = rf"\begin{{flushleft}}{spacing}${breakable}$\end{{flushleft}}"
        else:
            continue
        node.replace_self(nodes.raw("", f"\n{latex}\n", format="latex"))
    for image in tree.findall(nodes.image):
        image["width"] = "80%"
    for table in tree.findall(nodes.table):
        rows = [
            [cell.astext() for cell in row.children]
            for row in table.findall(nodes.row)
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        if sum(widths) > 90:
            table["classes"] += ["colwidths-given"]
            for spec, width in zip(
                table.findall(nodes.colspec), widths, strict=True
            ):
                spec["colwidth"] = min(width, 45) + 6


def name_the_parts(app: Sphinx, error: Exception | None) -> None:
    """LaTeX numbers the parts itself, and should letter the appendices."""
    if app.builder.format == "latex" and not error:
        path = Path(app.outdir) / "book.tex"
        tex = re.sub(
            r"\\part\{[IV]+\. ", r"\\part{", path.read_text(encoding="utf-8")
        )
        appendices = (
            r"\appendix\renewcommand{\bibname}{Works cited}\part*{Appendices}"
        )
        path.write_text(
            tex.replace(r"\part{Appendices}", appendices), encoding="utf-8"
        )


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", drop_unused_scripts, priority=900)
    app.connect("doctree-resolved", fit_on_paper)
    app.connect("build-finished", name_the_parts)
    return {"parallel_read_safe": True}
