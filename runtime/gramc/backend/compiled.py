"""The compiler's results, through the cache. The compiler is imported only when one is missing."""

import pkgutil
import sys
from functools import lru_cache
from typing import Any

from gramc.backend.cache import remembered
from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import Source
from gramc_compiler.ir.program import Program
from gramc_compiler.signature import Origin

# sympy, pickle and the printer take several frames for each level of the deepest tree allowed.
RECURSION_LIMIT = 10_000


def deepen_stack() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))


def compute(name: str, *arguments: object) -> Any:
    """Calls a function of the compiler by its name, such as "pipeline:program"."""
    deepen_stack()
    return pkgutil.resolve_name(f"gramc_compiler.{name}")(*arguments)


@lru_cache(maxsize=64)
def stage(name: str, *arguments: object) -> Any:
    """What `compute` gave, in this process or an earlier one."""
    return remembered("program", (name, arguments), lambda: compute(name, *arguments))


def declarations(source: Source) -> Declarations:
    found: Declarations = stage("pipeline:declarations", source)
    return found


def program(origin: Origin) -> Program:
    found: Program = stage("pipeline:program", origin)[0]
    return found


def grammars(origin: Origin) -> dict[str, Grammar]:
    return dict(stage("pipeline:program", origin)[1])
