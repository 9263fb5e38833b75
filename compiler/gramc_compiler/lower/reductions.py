"""`sum` and `mean`: a lowered summand in; an operator, and the read of its result, out."""

from gramc_compiler.derive.convert import from_sympy
from gramc_compiler.derive.symbolic import Expr, Ref
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.program import Operation, Term
from gramc_compiler.ir.reads import Extent, Read, Slot
from gramc_compiler.lower.scope import Footprint, Scope
from gramc_compiler.lower.split import mentioned_axes
from gramc_compiler.syntax import tree


def summed_axes(scope: Scope, node: tree.Reduction) -> tuple[str, ...]:
    for number, axis in enumerate(node.axes):
        if scope.declarations.kinds.get(axis.text) != "axis":
            raise scope.declarations.not_a(axis, "axis")
        if axis in node.axes[:number]:
            raise SourceError(f"the axis `{axis.text}` is named twice", axis.span)
    axes = tuple(axis.text for axis in node.axes) or mentioned_axes(scope, node.body)
    if not axes:
        hint = "Write an array with its indices, such as `x[i, j]`."
        raise SourceError(f"this `{node.name.text}` has no axis to run over", node.span, hint)
    return axes


def reduced(
    scope: Scope,
    node: tree.Reduction,
    summed: tuple[str, ...],
    summand: Expr,
    inner: Footprint,
    outer: Footprint,
) -> Expr:
    """`inner` is the summand's footprint. What of it lies along other axes is added to `outer`."""
    kept = tuple(axis for axis in inner.extent.axes if axis not in summed)
    outer.slots.update({slot: None for slot in inner.slots if slot.axis not in summed})
    outer.reduces = True
    text = name = " ".join(node.span.text.split())
    for number in range(2, len(scope.operations) + 2):
        if name not in scope.operations:
            break
        name = f"{text}, part {number}"
    operand, formula = f"the summand of {name}", from_sympy(summand)
    extent = Extent((*kept, *summed), frozenset(inner.slots))
    scope.let_terms[operand] = Term(operand, "energy", formula, extent, node.span)
    sources = scope.sources_of(formula)
    scope.operations[name] = Operation(
        name, node.name.text, kept, operand, extent.axes, {}, {}, {}, sources, node.span
    )
    return Ref(Read("data", name, tuple(map(Slot, kept))))
