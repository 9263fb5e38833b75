"""A pytest plugin that forces every size threshold low or high, and keeps the oracle's tests.

    pytest -p paths.forcing --thresholds=low [folders or files]

A module is rewritten as it is imported, so copies of a constant, default arguments and kernels all
see the forced value. What is compiled goes to a cache of its own.
"""

import ast
import hashlib
import sys
from importlib.machinery import PathFinder, SourceFileLoader

import pytest

from paths.thresholds import THRESHOLDS

SIDES = ("low", "high")


def assignments(module):
    """Each constant of a parsed module or its classes: its name, its value, and where it is set."""
    for body in (module.body, *(n.body for n in module.body if isinstance(n, ast.ClassDef))):
        for statement in body:
            match statement:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    pairs = zip(targets, values, strict=True)
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    pairs = [(target, value)]
                case _:
                    continue
            for target, value in pairs:
                if isinstance(target, ast.Name):
                    yield target.id, value, statement


class ForcingLoader(SourceFileLoader):
    side = None

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in THRESHOLDS and (spec := PathFinder.find_spec(name, path)):
            spec.loader = cls(name, spec.origin)
            return spec
        return None

    def get_code(self, name):
        module = ast.parse(self.get_source(name))
        for constant, value, statement in list(assignments(module)):
            if constant in THRESHOLDS[name]:
                forced = ast.Constant(THRESHOLDS[name][constant][self.side])
                if statement.value is value:
                    statement.value = forced
                else:
                    statement.value.elts[statement.value.elts.index(value)] = forced
        return compile(ast.fix_missing_locations(module), self.path, "exec")


def pytest_addoption(parser):
    parser.addoption("--thresholds", choices=SIDES, required=True)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    assert not THRESHOLDS.keys() & sys.modules.keys(), "gramc was imported too early to be forced"
    ForcingLoader.side = SIDES.index(early_config.known_args_namespace.thresholds)
    sys.meta_path.insert(0, ForcingLoader)


def pytest_configure():
    from gramc.backend import cache

    values = hashlib.sha256(repr((ForcingLoader.side, THRESHOLDS)).encode()).hexdigest()
    folder = cache.folder() / f"forced-{values[:16]}"
    cache.folder = lambda: folder


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if hasattr(item.module, "Oracle")]
