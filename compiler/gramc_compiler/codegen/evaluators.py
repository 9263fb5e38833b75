"""A tree in; the source of a numpy function out, which takes one array for each of its reads."""

from gramc_compiler.codegen.code import CodeWriter
from gramc_compiler.codegen.printer import Printer
from gramc_compiler.ir.formula import Formula, read


def evaluator_source(formula: Formula) -> str:
    names = {read(each): f"a{number}" for number, each in enumerate(formula.reads)}
    printer, code = Printer(names, infinite_leaves=True, for_numpy=True), CodeWriter()
    value = printer.print(formula)
    with code.inside(f"def formula({', '.join(names.values())}):"):
        code.add(*printer.lines, f"return {value}")
    return str(code)
