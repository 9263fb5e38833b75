"""Dead code elimination: a tree in; the same tree, without the products that are 0, out."""

from collections.abc import Collection
from functools import lru_cache

from gramc_compiler.ir.formula import ZERO, Formula, product, total, where


@lru_cache(maxsize=2**14)
def multipliers(formula: Formula) -> tuple[tuple[Formula, Formula], ...]:
    """Each part that reads just data and whose being 0 would make another 0, with that other."""
    nodes = (node for node in formula.nodes() if node.op in ("*", "lookup"))
    pairs = ((each, n) for n in nodes for each in n.operands[: 1 if n.op == "lookup" else None])
    return tuple(p for p in pairs if p[0].reads and all(r.kind == "data" for r in p[0].reads))


def without_zeros(formula: Formula, zeros: Collection[Formula]) -> Formula:
    """With those parts replaced by 0, and all that this settles."""
    if not zeros:
        return formula

    def settled(node: Formula) -> Formula | None:
        if ZERO not in node.operands:
            return None
        match node.op:
            case "*":
                return product(*node.operands)
            case "+" | "group":
                return total(*node.operands)
            case "where":
                return where(*node.operands)
        return None

    return formula.replaced(dict.fromkeys(zeros, ZERO)).rewritten(settled)
