"""Imports run one way, also those inside functions."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gramc
import gramc_compiler

SOURCES = {
    ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for root in (Path(gramc.__file__).parent, Path(gramc_compiler.__file__).parent)
    for path in root.rglob("*.py")
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                inner = f"{node.module}.{each.name}"
                yield inner if inner in SOURCES else node.module


IMPORTS = {module: set(imports_of(path)) for module, path in SOURCES.items()}


@pytest.mark.parametrize("depth", [2, 3, None])
def test_no_package_or_module_is_in_a_cycle(depth):
    def unit(module):
        return ".".join(module.split(".")[:depth])

    graph = TopologicalSorter()
    for module, imported in IMPORTS.items():
        graph.add(unit(module), *{unit(each) for each in imported} - {unit(module)})
    order = list(graph.static_order())  # raises CycleError
    assert order.index("gramc_compiler.limits") < order.index("gramc.model")


@pytest.mark.parametrize(
    ("package", "barred"), [("gramc_compiler", {"gramc", "numba"}), ("gramc", {"sympy", "lark"})]
)
def test_each_half_keeps_to_its_libraries(package, barred):
    for module, imported in IMPORTS.items():
        if module.split(".")[0] == package:
            assert not barred & {each.split(".")[0] for each in imported}, module
