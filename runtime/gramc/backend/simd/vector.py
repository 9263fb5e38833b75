"""The vector type, its operators, and the conversions between vectors, masks and scalars.

Importing this teaches numba the type. Its primitives take and give vectors inside kernels.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gramc.backend.jit import primitive
from gramc.backend.numba_internals import (
    declared_function,
    intp_t,
)

LANES = 16
WORDS = 8  # 64-bit words a vector
INT32 = ir.IntType(32)  # the type of a lane's number
FUSED = ("contract",)  # of the fast-math flags only this is safe: hard rules are infinities

Lanes: TypeAlias = Any  # a vector, in the annotations of jitted code


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int = LANES) -> None:
        self.element, self.count = element, count
        super().__init__(f"Vector({element}, {count})")

    @property
    def mask(self) -> "Vector":
        return Vector(types.boolean, self.count)

    @property
    def real(self) -> bool:
        return isinstance(self.element, types.Float)


def vector_of(element: Any) -> Vector:
    return Vector(element, WORDS if element == types.uint64 else LANES)


@register_model(Vector)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """`value`, a scalar or a vector of type `kind`, as a `vector`."""
    held = context.get_value_type(vector)
    if not isinstance(kind, Vector):
        scalar = context.cast(builder, value, kind, vector.element)
        first = builder.insert_element(held(ir.Undefined), scalar, INT32(0))
        everywhere = ir.VectorType(INT32, vector.count)(None)
        return builder.shuffle_vector(first, first, everywhere)
    if kind == vector:
        return value
    signed = getattr(kind.element, "signed", False)
    wider = getattr(kind.element, "bitwidth", 1) < vector.element.bitwidth
    if kind.real and vector.real:
        return (builder.fpext if wider else builder.fptrunc)(value, held)
    if kind.real:
        return builder.fptosi(value, held)
    if vector.real:
        return (builder.sitofp if signed else builder.uitofp)(value, held)
    if value.type == held:
        return value
    return ((builder.sext if signed else builder.zext) if wider else builder.trunc)(value, held)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(declared_function(builder.module, signature, name), arguments)


def llvm_suffix(vector: Vector) -> str:
    return f"v{vector.count}{'f' if vector.real else 'i'}{vector.element.bitwidth}"


def _common(*kinds: Any) -> Vector | None:
    """The one vector type among operands, the others being scalars."""
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    scalars = (Vector, types.Number, types.Boolean)
    return (
        vectors.pop() if len(vectors) == 1 and all(isinstance(k, scalars) for k in kinds) else None
    )


# The builder's method for real, signed and unsigned elements.
_ARITHMETIC = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _define_binary(function: Any, name: str) -> None:
    def typer(left: Any, right: Any) -> Vector | None:
        vector = _common(left, right)
        return vector.mask if vector and name in _COMPARISONS else vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _common(*signature.args)
        assert vector
        left, right = (
            spread(context, builder, value, kind, vector)
            for value, kind in zip(values, signature.args, strict=True)
        )
        signed = getattr(vector.element, "signed", False)
        if name in _COMPARISONS:
            integral = builder.icmp_signed if signed else builder.icmp_unsigned
            real = builder.fcmp_unordered if name == "ne" else builder.fcmp_ordered
            return (real if vector.real else integral)(_COMPARISONS[name], left, right)
        method = _ARITHMETIC[name][0 if vector.real else 1 if signed else 2]
        assert method, f"{vector} has no {name}"
        return getattr(builder, method)(left, right, flags=FUSED if vector.real else ())

    type_callable(function)(lambda context: typer)
    for other in (Vector, types.Number, types.Boolean):
        lower_builtin(function, Vector, other)(generate)
        if other is not Vector:
            lower_builtin(function, other, Vector)(generate)


def _define_unary(function: Any, generate: Callable[[Any, Vector, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda operand: _common(operand))
    lower_builtin(function, Vector)(
        lambda context, builder, signature, values: generate(builder, signature.args[0], values[0])
    )


for _name in (*_ARITHMETIC, *_COMPARISONS):
    _define_binary(getattr(operator, f"__{_name}__"), _name)
for _name in _ARITHMETIC:
    _define_binary(getattr(operator, f"__i{_name}__"), _name)
_define_unary(operator.neg, lambda builder, v, x: builder.fneg(x) if v.real else builder.neg(x))
_define_unary(operator.invert, lambda builder, v, x: builder.not_(x))


@primitive
def cast(typing: Any, value: Any, dtype: Any) -> Any:
    """A vector of numpy type `dtype`, from a scalar or a vector: `cast(0, np.float32)`."""
    vector = vector_of(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return spread(context, builder, values[0], value, vector)

    return vector(value, dtype), generate


@primitive
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """The same bits as a vector of numpy type `dtype`."""
    width = value.count * value.element.bitwidth
    vector = Vector(dtype.dtype, width // dtype.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(vector))

    return vector(value, dtype), generate


@primitive
def where(typing: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    """Chooses lane by lane. At least one of the two choices is a vector."""
    vector = _common(then, otherwise)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = (vector.mask, vector, vector)
        return builder.select(
            *(
                spread(context, builder, value, kind, wanted)
                for value, kind, wanted in zip(values, signature.args, kinds, strict=True)
            )
        )

    return vector(mask, then, otherwise), generate


@primitive
def lane_numbers(typing: Any, dtype: Any) -> Any:
    """0, 1, 2, … as a vector of numpy type `dtype`."""
    vector = vector_of(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_value_type(vector)(list(range(vector.count)))

    return vector(dtype), generate


@primitive
def lane(typing: Any, vector: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.element(vector, types.intp), generate


@primitive
def mask_of(typing: Any, bits: Any) -> Any:
    """The mask whose lane n is bit n of an integer."""
    mask = Vector(types.boolean)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(mask))

    return mask(types.uint16), generate


@primitive
def bits_of(typing: Any, mask: Any) -> Any:
    """The integer whose bit n is lane n of a mask; so 0 where no lane is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), intp_t)

    return types.intp(mask), generate


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, taken in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, count = values[0], 1 << (vector.count - 1).bit_length()
        if count > vector.count:
            padded = ir.VectorType(INT32, count)([min(n, vector.count) for n in range(count)])
            value = builder.shuffle_vector(value, value.type(None), padded)
        while count > 1:
            count //= 2
            half = ir.VectorType(INT32, count)
            low, high = (
                builder.shuffle_vector(value, value, half(list(range(first, first + count))))
                for first in (0, count)
            )
            value = (builder.fadd if vector.real else builder.add)(low, high)
        return builder.extract_element(value, INT32(0))

    return vector.element(vector), generate
