"""The source's structure: imports run one way, numba's internals have one home, names differ."""

import ast
from collections import defaultdict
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


PUBLIC_NUMBA = {"numba", "numba.types", "numba.extending", "numba.cuda", "numba.cuda.libdevice"}
# What leads from a public name to an internal one, without an import.
INNER_ATTRIBUTES = {"call_conv", "codegen", "entry_point", "fndesc", "make_array"}
PRIVATE_ATTRIBUTES = {"_defn", "_getvalue", "_rebuild", "_reduce", "_nrt", "co_stacksize"}


def nodes(module, kind):
    return [n for n in ast.walk(ast.parse(SOURCES[module].read_bytes())) if isinstance(n, kind)]


def internals_in(module):
    for node in nodes(module, ast.Import | ast.ImportFrom | ast.Attribute | ast.keyword):
        if isinstance(node, ast.Attribute | ast.keyword):
            name = node.attr if isinstance(node, ast.Attribute) else node.arg
            yield from {name} & (INNER_ATTRIBUTES | PRIVATE_ATTRIBUTES)
            if ast.unparse(node).startswith("numba.core"):
                yield "numba.core"
        elif getattr(node, "module", None) == "numba":
            yield from {f"numba.{each.name}" for each in node.names} - PUBLIC_NUMBA
    yield from {each for each in IMPORTS[module] if each.split(".")[0] == "numba"} - PUBLIC_NUMBA


def test_one_module_uses_the_internals_of_numba():
    found = {module: used for module in SOURCES if (used := set(internals_in(module)))}
    assert "numba.core.compiler" in found.pop("gramc.backend.numba_internals")
    assert not found


def test_only_the_backend_writes_llvm():
    llvm = {"llvmlite", "llvmlite.binding", "numba.extending"}
    for module in SOURCES:
        if not module.startswith("gramc.backend."):
            names = {each.name for node in nodes(module, ast.ImportFrom) for each in node.names}
            assert not IMPORTS[module] & llvm, module
            assert "primitive" not in names, module


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module in SOURCES:
        for node in nodes(module, ast.ClassDef):
            homes[node.name.lstrip("_")].append(module)
    assert len(homes) > 100
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}
