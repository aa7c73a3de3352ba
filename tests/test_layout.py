"""The rules that keep the library readable."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path

import pytest

import bayesasym as ba

SOURCE = Path(ba.__file__).parent
# A module may import from its own entry and from those before it. CONTRIBUTING.md has the map.
LAYERS = """
    errors _sources _validation _floats tables _symbolic _quadrature models
    fisher jeffreys priors datasets posterior normal regression series distances estimates
    risk joint plots notebook __main__
""".split()  # noqa: SIM905
MODULES = [m.name for m in pkgutil.walk_packages([str(SOURCE)], "bayesasym.")]


def public():
    for name in ba.__all__:
        found = getattr(ba, name)
        yield from (
            (getattr(found, n) for n in found.__all__) if inspect.ismodule(found) else [found]
        )


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bayesasym"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_imports_point_one_way():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        layer = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        assert set(imports(path)) <= set(LAYERS[: layer + 1]), path
        assert path.name != "__init__.py" or not list(imports(path)), path


def test_no_module_is_hidden_by_a_function():
    for name in MODULES:
        found = pkgutil.resolve_name(name + ":")
        parent, _, own = name.rpartition(".")
        assert getattr(pkgutil.resolve_name(parent + ":"), own) is found


@pytest.mark.parametrize(
    "thing",
    [t for t in public() if inspect.isfunction(t) or inspect.isclass(t)],
    ids=lambda thing: f"{thing.__module__}.{thing.__name__}",
)
def test_a_public_docstring_has_its_sections(thing):
    sections = set(thing.__doc__.split())
    assert "Examples" in sections
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        assert "Parameters" in sections or not signature.parameters
        assert "Returns" in sections or signature.return_annotation in (None, Iterator[None])
