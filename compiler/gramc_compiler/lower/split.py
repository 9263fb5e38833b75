"""Splits a statement into the summands that are each left out at the border on their own."""

from collections.abc import Callable, Iterator

from gramc_compiler.errors import SourceError
from gramc_compiler.lower.scope import Footprint, Scope
from gramc_compiler.syntax import tree

FootprintOf = Callable[[tree.Expr], Footprint]


def unbracketed(node: tree.Expr) -> tree.Expr:
    while isinstance(node, tree.Bracket):
        node = node.inner
    return node


def mentioned_axes(scope: Scope, node: tree.Node) -> tuple[str, ...]:
    """Those that no `sum` binds. Quicker than a footprint, and bound by none of its limits."""
    found, pending = dict[str, None](), [node]
    while pending:
        match pending.pop():
            case tree.Name(text=name) if scope.declarations.kinds.get(name) == "axis":
                found[name] = None
            case tree.Reduction(axes=bound, body=body):
                inner = mentioned_axes(scope, body) if bound else ()
                found |= {axis: None for axis in inner if axis not in (b.text for b in bound)}
            case other:
                pending += reversed(other.children())
    return tuple(found)


def alternatives(condition: tree.Expr) -> Iterator[tree.Expr]:
    """The sides of each top-level `or`."""
    inner = unbracketed(condition)
    if isinstance(inner, tree.Logic) and inner.operator == "or":
        for operand in inner.operands:
            yield from alternatives(operand)
    else:
        yield condition


def summands(scope: Scope, footprint_of: FootprintOf, body: tree.Expr) -> Iterator[tree.Expr]:
    """Top-level summands, after multiplying out the factors that mention no axis."""
    node = unbracketed(body)
    if isinstance(node, tree.Sum):
        for sign, operand in zip(node.operators, node.operands, strict=True):
            for summand in summands(scope, footprint_of, operand):
                yield tree.Negative(summand.span, summand) if sign == "-" else summand
    elif isinstance(node, tree.Negative):
        yield from (
            tree.Negative(part.span, part) for part in summands(scope, footprint_of, node.operand)
        )
    elif (
        isinstance(node, tree.Product)
        and (at := _factor_to_open(scope, footprint_of, node)) is not None
    ):
        for part in summands(scope, footprint_of, node.operands[at]):
            operands = (
                *node.operands[:at],
                tree.Bracket(part.span, part),
                *node.operands[at + 1 :],
            )
            yield tree.Product(node.span, node.operators, operands)
    else:
        yield body


def _factor_to_open(scope: Scope, footprint_of: FootprintOf, product: tree.Product) -> int | None:
    placed = [n for n, operand in enumerate(product.operands) if mentioned_axes(scope, operand)]
    placed = placed or [
        n for n, each in enumerate(product.operands) if not footprint_of(each).is_constant
    ]
    if (
        len(placed) == 1
        and product.operators[placed[0]] == "*"
        and "%" not in product.operators[placed[0] :]
    ):
        return placed[0]
    if len(placed) > 1 and "%" not in product.operators:
        _refuse_two_readings(scope, footprint_of, product, placed)
    return None


def _refuse_two_readings(
    scope: Scope, footprint_of: FootprintOf, product: tree.Product, placed: list[int]
) -> None:
    endless = scope.declarations.periodic | scope.declarations.mirrored

    def exits(node: tree.Expr) -> frozenset[str]:
        slots = footprint_of(node).slots
        return frozenset(s.axis for s in slots if s.anchor == "site" and s.offset) - endless

    for at in placed:
        parts = (
            list(summands(scope, footprint_of, product.operands[at]))
            if product.operators[at] == "*"
            else []
        )
        if len(parts) > 1 and len(set(map(exits, parts)) - {frozenset()}) > 1:
            raise SourceError(
                "the summands in these brackets leave the grid along different axes, "
                "so the border could be read in two ways",
                product.operands[at].span,
                "Multiply out, to keep each summand wherever it fits; "
                "or name the sum with a `let`, to keep it only where all of it fits.",
            )
