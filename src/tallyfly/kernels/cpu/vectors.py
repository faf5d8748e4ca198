"""A SIMD vector type for Numba, since LLVM left alone picks narrow vectors or none.

These are LLVM's portable vectors, which it splits to fit any CPU. Operators work lane by lane and keep the left
operand's type (integers wrap); a scalar on the right fills every lane. Arrays are C-contiguous, indexed flat.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SQUARE = 16  # the side of what `transpose_square` moves
LINES = 8  # see `load_lines`
_INDEX = ir.IntType(32)

# What the CPU offers, for the kernel of products. Numba keeps a cache for each set of features.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512bw" in _FEATURES else 32
HAS_BYTE_PRODUCTS = "+avx512vnni" in _FEATURES or "+avxvnni" in _FEATURES


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = ir.IntType(1) if vector.dtype == types.boolean else manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INDEX, len(values)), values)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.dtype), _INDEX(0))
    return builder.shuffle_vector(first, blank, _indices([0] * vector.lanes))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, lanes: int) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        for index in (at, builder.add(at, at.type(lanes - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    target = context.get_value_type(Vector(kind.dtype, lanes)).as_pointer()
    return builder.bitcast(builder.gep(array.data, [at]), target)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    result = context.get_value_type(Vector(target, value.type.count))
    if isinstance(source, types.Float) and not isinstance(target, types.Float):
        return builder.fptosi(value, result)
    if isinstance(target, types.Float) and not isinstance(source, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, result)
    if source.bitwidth == target.bitwidth:
        return value
    if isinstance(source, types.Float):
        return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(value, result)
    widen = builder.sext if source.signed else builder.zext
    return (widen if target.bitwidth > source.bitwidth else builder.trunc)(value, result)


def _opaque(builder: Any, word: Any, in_turn: bool = False) -> Any:
    """An empty instruction that LLVM cannot see through. Those `in_turn` keep their order, which spares registers."""
    return builder.asm(ir.FunctionType(word.type, [word.type]), "", "=r,0", [word], side_effect=in_turn)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _define(symbol: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Vector | None:
        if not isinstance(left, Vector) or not (right == left or isinstance(right, types.Number)):
            return None
        return Vector(types.boolean, left.lanes) if compares else left

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        return emit(builder, left.dtype, values[0], _spread(context, builder, values[1], right, left))

    type_callable(symbol)(lambda context: result)
    lower_builtin(symbol, Vector, Vector)(lower_builtin(symbol, Vector, types.Number)(lower))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: getattr(builder, "f" * isinstance(dtype, types.Float) + name)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(sign, a, b)  # false for NaN
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, a, b)

    return emit


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define(getattr(operator, _name), _arithmetic(_name))
for _name, _sign in (("gt", ">"), ("ge", ">="), ("lt", "<"), ("eq", "==")):
    _define(getattr(operator, _name), _comparison(_sign), compares=True)
_define(operator.truediv, _arithmetic("div"))
_define(operator.lshift, _arithmetic("shl"))
_define(operator.rshift, lambda builder, dtype, a, b: (builder.ashr if dtype.signed else builder.lshr)(a, b))
_define(max, lambda builder, dtype, a, b: builder.select(_comparison(">")(builder, dtype, a, b), a, b))
_define(min, lambda builder, dtype, a, b: builder.select(_comparison("<")(builder, dtype, a, b), a, b))


@intrinsic(prefer_literal=True)
def full(_: Any, dtype: Any, value: Any, lanes: Any) -> Any:
    vector = Vector(dtype.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], value, vector)

    return vector(dtype, value, lanes), emit


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], lanes.literal_value), align=1)

    if _is_flat(array):
        return Vector(array.dtype, lanes.literal_value)(array, types.int64, lanes), emit


@intrinsic(prefer_literal=True)
def load_lines(_: Any, array: Any, first: Any, indices: Any, at: Any, unit: Any, lanes: Any) -> Any:
    """LINES vectors end to end, of which number i starts at array[first + indices[at + i] * unit].

    The unsigned indices are cut from 64-bit loads, since loads are the scarcer.
    """
    bits = indices.dtype.bitwidth
    word = ir.IntType(64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lines = []
        for start in range(0, LINES, 64 // bits):
            pointer = _pointer(context, builder, indices, values[2], builder.add(values[3], word(start)), 64 // bits)
            packed = builder.load(builder.bitcast(pointer, word.as_pointer()), align=1)
            for shift in range(0, 64, bits):
                index = _opaque(
                    builder, builder.and_(builder.lshr(packed, word(shift)), word(2**bits - 1)), in_turn=True
                )
                place = builder.add(values[1], builder.mul(index, values[4]))
                line = _pointer(context, builder, array, values[0], place, lanes.literal_value)
                lines.append(builder.load(line, align=1))
        while len(lines) > 1:
            both = _indices(list(range(2 * lines[0].type.count)))
            lines = [builder.shuffle_vector(a, b, both) for a, b in zip(lines[::2], lines[1::2], strict=True)]
        return lines[0]

    if _is_flat(array) and _is_flat(indices):
        result = Vector(array.dtype, LINES * lanes.literal_value)
        return result(array, types.int64, indices, types.int64, types.int64, lanes), emit


@intrinsic
def take(_: Any, array: Any, indices: Any) -> Any:
    """array[indices], for indices of 0 or more. Plain loads, which beat the gather instruction on many CPUs."""
    vector = Vector(array.dtype, indices.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for i in range(vector.lanes):
            at = builder.zext(builder.extract_element(values[1], _INDEX(i)), ir.IntType(64))
            loaded = builder.load(_pointer(context, builder, array, values[0], at, 1), align=1)
            result = builder.insert_element(result, builder.extract_element(loaded, _INDEX(0)), _INDEX(i))
        return result

    if _is_flat(array):
        return vector(array, indices), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.int64), emit


@intrinsic
def halves(_: Any, vector: Any) -> Any:
    lanes = vector.lanes // 2
    result = types.UniTuple(Vector(vector.dtype, lanes), 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = (_indices(list(range(start, start + lanes))) for start in (0, lanes))
        parts = [builder.shuffle_vector(values[0], values[0], pick) for pick in picks]
        return context.make_tuple(builder, result, parts)

    return result(vector), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Asks for an entry's cache line. It is only a hint, so any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        entry = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(entry, cgutils.voidptr_t), _INDEX(0), _INDEX(3), _INDEX(1)])

    if _is_flat(array):
        return types.void(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Stores a vector, converted to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values[0], values[1], vector.lanes)
        builder.store(_convert(context, builder, values[2], vector.dtype, array.dtype), pointer, align=1)

    if _is_flat(array):
        return types.void(array, types.int64, vector), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[0], vector.dtype, dtype.dtype)

    return Vector(dtype.dtype, vector.lanes)(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    result = Vector(dtype.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], values[1], _spread(context, builder, values[2], other, chosen))

    return chosen(mask, chosen, other), emit


@intrinsic
def bitmask(_: Any, mask: Any) -> Any:
    """Bit i is lane i of a comparison."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def opaque(_: Any, word: Any) -> Any:
    """The same number, hidden from LLVM where knowing it would lead to slower instructions."""
    return types.int64(types.int64), lambda context, builder, signature, values: _opaque(builder, values[0])


@intrinsic
def bits_in(_: Any, array: Any) -> Any:
    """Of each entry. Unlike `itemsize`, it is a constant."""
    return types.int64(array), lambda context, builder, signature, values: ir.IntType(64)(array.dtype.bitwidth)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def transpose_square(_: Any, source: Any, source_at: Any, source_step: Any, target: Any, at: Any, step: Any) -> Any:
    """Transposes SQUARE × SQUARE values in registers, converting them to the target's type."""
    halves = [[i + side for i in range(h, h + SQUARE // 2) for side in (0, SQUARE)] for h in (0, SQUARE // 2)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def line(kind: Any, array: Any, first: Any, stride: Any, i: int) -> Any:
            index = builder.add(first, builder.mul(stride, stride.type(i)))
            return _pointer(context, builder, kind, array, index, SQUARE)

        lines = [builder.load(line(source, values[0], values[1], values[2], i), align=1) for i in range(SQUARE)]
        for _stage in range(SQUARE.bit_length() - 1):  # log2(side) perfect shuffles make a transpose
            pairs = zip(lines[: SQUARE // 2], lines[SQUARE // 2 :], strict=True)
            lines = [builder.shuffle_vector(a, b, _indices(half)) for a, b in pairs for half in halves]
        for i, value in enumerate(lines):
            converted = _convert(context, builder, value, source.dtype, target.dtype)
            builder.store(converted, line(target, values[3], values[4], values[5], i), align=1)

    if _is_flat(source) and _is_flat(target):
        return types.void(source, types.int64, types.int64, target, types.int64, types.int64), emit


@intrinsic
def add_pair_products(_: Any, total: Any, left: Any, right: Any) -> Any:
    """Each int32 lane of `left` and `right` holds two int16. Adds both their products, which x86 does at once."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        n_halves = 2 * total.lanes
        narrow = ir.VectorType(ir.IntType(16), n_halves)
        wide = ir.VectorType(ir.IntType(32), n_halves)
        products = builder.mul(*(builder.sext(builder.bitcast(value, narrow), wide) for value in values[1:]))
        even = builder.shuffle_vector(products, products, _indices(list(range(0, n_halves, 2))))
        odd = builder.shuffle_vector(products, products, _indices(list(range(1, n_halves, 2))))
        return builder.add(values[0], builder.add(even, odd))

    if total == left == right and total.dtype == types.int32:
        return total(total, left, right), emit


@intrinsic
def add_byte_products(_: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """The same for four bytes in each lane, and vectors of two registers. Only if HAS_BYTE_PRODUCTS."""
    half = REGISTER_BYTES // 4

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        register = ir.VectorType(ir.IntType(32), half)
        name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(register, [register] * 3), name)
        results = []
        for start in (0, half):
            part = _indices(list(range(start, start + half)))
            results.append(builder.call(function, [builder.shuffle_vector(value, value, part) for value in values]))
        return builder.shuffle_vector(*results, _indices(list(range(2 * half))))

    if total == unsigned == signed == Vector(types.int32, 2 * half):
        return total(total, unsigned, signed), emit


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    """Correctly rounded, so the same on every CPU."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)

    return vector(vector), emit
