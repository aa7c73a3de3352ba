"""A Sphinx extension that puts the library's source in the site, and links to it.

The link `[text](source:bayesasym.laplace)` leads to a definition, and an unknown
name stops the build. Sphinx's own viewcode would leave out every module that the
library reference does not show, and those hold much of the mathematics.
"""

import pkgutil
import re
from collections.abc import Iterator
from functools import cache, cached_property

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError
from sphinx.pycode import ModuleAnalyzer

import bayesasym

CONTENTS = "source/index"
REFERENCE = "book/appendices/library"


def locate(name: str) -> tuple[str, str] | None:
    """Return the module that defines a function or class, and its name there."""
    try:
        target = pkgutil.resolve_name(name)
        if isinstance(target, property):
            target = target.fget
        elif isinstance(target, cached_property):
            target = target.func
        module, anchor = target.__module__, target.__qualname__
    except AttributeError:  # no such name, or a constant or a field
        return None
    return (module, anchor) if module in modules() else None


def file_of(module: str) -> str:
    return module.replace(".", "/") + ".py"


def page_of(module: str) -> str:
    return "source/" + module.replace(".", "/")


def resolve_links(app: Sphinx, tree: nodes.document, origin: str) -> None:
    """Point each link at its page or, on paper, name the file after its text."""
    for link in list(tree.findall(nodes.reference)):
        scheme, _, name = link.get("refuri", "").partition(":")
        if scheme != "source":
            continue
        if not (found := locate(name)):
            raise ExtensionError(f"{origin}: the library does not define {name}")
        module, anchor = found
        if app.builder.format == "html":
            page = app.builder.get_relative_uri(origin, page_of(module))
            link.attributes.update(refuri=f"{page}#{anchor}", internal=True)
        else:
            file = nodes.inline("", " (", nodes.literal(text=file_of(module)))
            link.replace_self([*link.children, file, nodes.Text(")")])


def link_from_reference(domain: str, entry: dict[str, str]) -> str | None:
    """Tell Sphinx's linkcode where a [source] in the library reference leads."""
    name = f"{entry['module']}.{entry['fullname']}"
    return f"source:{name}" if locate(name) else None


@cache
def modules() -> list[str]:
    """List what can be imported, which leaves out JupyterLab's checkpoint files."""
    found = pkgutil.walk_packages(bayesasym.__path__, prefix="bayesasym.")
    return sorted(module.name for module in found if not module.ispkg)


def highlighted(app: Sphinx, module: str) -> str:
    """Return a module as HTML, with an anchor at each function and class."""
    analyzer = ModuleAnalyzer.for_module(module)
    analyzer.find_tags()
    anchors = {line: name for name, (_, line, _) in analyzer.tags.items()}
    html = app.builder.highlighter.highlight_block(analyzer.code, "python")
    opening, coloured, closing = re.split(r"</?pre>", html)
    lines = zip(analyzer.code.splitlines(), coloured.splitlines(), strict=True)
    spans = ""
    for number, (plain, line) in enumerate(lines, 1):
        anchor = f' id="{anchors[number]}"' if number in anchors else ""
        indent = len(plain) - len(
            plain.lstrip()
        )  # book.css wraps a line under it
        spans += f'<span style="--indent: {indent}ch"{anchor}>{line}\n</span>'
    return f"{opening}<pre>{spans}</pre>{closing}"


def source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    def link(origin: str, page: str, text: str) -> str:
        return (
            f'<a href="{app.builder.get_relative_uri(origin, page)}">{text}</a>'
        )

    def context(title: str, body: str) -> dict[str, str]:
        section = (
            f'<section class="library-source"><h1>{title}</h1>{body}</section>'
        )
        return {"title": title, "body": section}

    entries = ""
    for module in modules():
        page, file = page_of(module), file_of(module)
        contents = link(page, CONTENTS, "All the library's files")
        reference = link(page, REFERENCE, "Library reference")
        body = f"<p>{contents} · {reference}</p>{highlighted(app, module)}"
        yield page, context(file, body), "page.html"
        entries += f"<li>{link(CONTENTS, page, file)}</li>"
    yield (
        CONTENTS,
        context("The library's files", f"<ul>{entries}</ul>"),
        "page.html",
    )


def setup(app: Sphinx) -> dict[str, bool]:
    app.setup_extension("sphinx.ext.linkcode")
    app.config.linkcode_resolve = link_from_reference
    app.connect("doctree-resolved", resolve_links)
    app.connect("html-collect-pages", source_pages)
    return {"parallel_read_safe": True}
