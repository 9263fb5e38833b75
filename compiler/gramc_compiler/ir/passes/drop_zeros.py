"""Dead code elimination: a tree in; the same tree, without the products that are 0, out."""

from collections.abc import Callable

from gramc_compiler.ir.formula import ZERO, Formula, product, total, where


def without_zeros(formula: Formula, is_zero_weight: Callable[[Formula, Formula], bool]) -> Formula:
    """`is_zero_weight(factor, product)` tells whether a factor is 0 wherever the product stands."""

    def pruned(node: Formula) -> Formula | None:
        match node.op:
            case "*" if any(is_zero_weight(factor, node) for factor in node.operands):
                return ZERO
            case "lookup" if is_zero_weight(node.operands[0], node):
                return ZERO
            case _ if ZERO not in node.operands:
                return None
            case "*":
                return product(*node.operands)
            case "+" | "group":
                return total(*node.operands)
            case "where":
                return where(*node.operands)
        return None

    return formula.rewritten(pruned)
