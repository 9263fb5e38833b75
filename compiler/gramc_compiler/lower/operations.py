"""Checks a `let` that is an operator. To the rest of the model, its result is data."""

from gramc_compiler.check.declarations import names_in, with_article
from gramc_compiler.errors import SourceError, did_you_mean
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Operation
from gramc_compiler.lower.follows import site_free
from gramc_compiler.lower.labels import Label
from gramc_compiler.lower.scope import Scope
from gramc_compiler.operators import OPERATORS, OperatorForm
from gramc_compiler.syntax import tree


def operator_call(let: tree.Let) -> tree.Call | None:
    body = let.body
    return body if isinstance(body, tree.Call) and body.name.text in OPERATORS else None


def lower_operation(scope: Scope, let: tree.Let, call: tree.Call) -> Operation:
    form = OPERATORS[call.name.text]
    given = _by_name(call, form)
    operand = _operand(scope, call, given[form.operand.name])
    operand_axes, axes = map(scope.declarations.axes_of, (operand, let.name.text))
    _check_axes(let, call, form, operand_axes)
    numbers: dict[str, Formula] = {}
    arrays: dict[str, str] = {}
    constants: dict[str, object] = {}
    for argument in form.arguments:
        name, node = argument.name, given.get(argument.name)
        what = f"`{name}` of `{call.name.text}`"
        if node is None or argument.kind == "operand":
            continue
        if argument.kind == "number":
            numbers[name] = site_free(scope, node, what)
        elif argument.kind == "axis":
            if not isinstance(node, tree.Name) or node.text not in operand_axes[-2:]:
                choices = " or ".join(f"`{axis}`" for axis in operand_axes[-2:])
                raise SourceError(f"{what} must be the axis {choices}", node.span)
            constants[name] = operand_axes.index(node.text) - len(operand_axes)
        elif isinstance(node, tree.List) and set(names_in(node)) <= {"pi"}:
            constants[name] = scope.constants(node)
        elif isinstance(node, tree.List) and argument.kind != "matrix":
            for number, entry in enumerate(node.items, 1):
                numbers[f"{name} {number}"] = site_free(scope, entry, f"each entry of {what}")
        elif argument.kind == "numbers" and not _names_an_array(scope, node):
            numbers[name] = site_free(scope, node, what)
        else:
            arrays[name] = _array(scope, call, node, what)
    named = map(scope.sources_of_name, (operand, *arrays.values()))
    sources = scope.sources_of(*numbers.values()).union(*named)
    return Operation(
        let.name.text,
        call.name.text,
        axes,
        operand,
        operand_axes,
        numbers,
        arrays,
        constants,
        sources,
        let.span,
    )


def _by_name(call: tree.Call, form: OperatorForm) -> dict[str, tree.Expr]:
    operator, names = call.name.text, [argument.name for argument in form.arguments]
    usage = f"It takes {', '.join(names)}."
    if len(call.arguments) > len(names):
        raise SourceError(f"`{operator}` has too many arguments here", call.span, usage)
    given = dict(zip(names, call.arguments, strict=False))
    for setting in call.settings:
        name = setting.name.text
        if name not in names:
            hint = did_you_mean(name, names) or usage
            raise SourceError(f"`{operator}` has no argument `{name}`", setting.name.span, hint)
        if name in given:
            raise SourceError(f"`{name}` is given twice", setting.span)
        given[name] = setting.value
    for argument in form.arguments:
        if argument.required and argument.name not in given:
            raise SourceError(f"`{operator}` needs `{argument.name}`", call.span, usage)
    return given


def _operand(scope: Scope, call: tree.Call, node: tree.Expr) -> str:
    message = f"`{call.name.text}` takes a whole field, input, observation or `let`"
    if not isinstance(node, tree.Name):
        advice = "Write its name without indices; give a formula a `let` of its own."
        raise SourceError(message, node.span, advice)
    name, kind = node.text, scope.declarations.kinds.get(node.text, "")
    if not kind:
        hint = did_you_mean(name, scope.declarations.kinds)
        raise SourceError(f"`{name}` is not declared", node.span, hint)
    if kind not in ("field", "input", "observation", "let"):
        raise SourceError(f"{message}, and `{name}` is {with_article(kind)}", node.span)
    if (name in scope.fields and isinstance(scope.fields[name].symbols[0], str)) or (
        name in scope.lets and isinstance(scope.lets[name][0], Label)
    ):
        hint = f"Turn them into numbers in a `let`, such as `level[{name}[…]]`."
        raise SourceError(f"`{name}` holds named symbols, not numbers", node.span, hint)
    return name


def _names_an_array(scope: Scope, node: tree.Expr) -> bool:
    if not isinstance(node, tree.Name) or node.text not in scope.declarations.kinds:
        return False
    param = scope.constants.params.get(node.text)
    return bool(scope.declarations.axes_of(node.text) if param is None else param.ndim)


def _array(scope: Scope, call: tree.Call, node: tree.Expr, what: str) -> str:
    kinds = scope.declarations.kinds
    if not isinstance(node, tree.Name):
        message = f"{what} must name a whole param or input, or be a list of numbers"
        raise SourceError(message, node.span)
    if node.text not in kinds:
        raise scope.declarations.not_a(node, "input")
    if kinds[node.text] == "param":
        return node.text
    name = _operand(scope, call, node)
    of_fields = any(kinds.get(source) == "field" for source in scope.sources_of_name(name))
    if of_fields and OPERATORS[call.name.text].linear:
        hint = "It must name a whole param or input, or a `let` of those."
        raise SourceError(f"{what} cannot rest on a field", node.span, hint)
    return name


def _check_axes(
    let: tree.Let, call: tree.Call, form: OperatorForm, operand_axes: tuple[str, ...]
) -> None:
    operator, axes = call.name.text, tuple(axis.text for axis in let.axes)
    if len(operand_axes) < form.least_axes:
        message = f"`{operator}` needs an operand of {form.least_axes} or more axes"
        raise SourceError(message, call.span)
    kept = operand_axes[: form.kept_axes(len(operand_axes))]
    if not axes:
        raise SourceError(f"the result of `{operator}` needs axes", let.name.span)
    moved = any(axis != own and axis in operand_axes for axis, own in zip(axes, kept, strict=False))
    if moved or form.result_axes(len(operand_axes)) not in (None, len(axes)):
        wanted = ", ".join((*kept, *(form.new_axes or ())))
        message = f"`{operator}` gives the axes [{wanted}] here, not [{', '.join(axes)}]"
        raise SourceError(message, let.span)
