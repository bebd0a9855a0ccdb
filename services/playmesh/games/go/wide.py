"""Bitboards of more than 64 bits. In plain Python they are integers; compiled, vectors of words.

As LLVM's wide integers, the dozen that a ladder needs would not fit in the registers.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import intrinsic, models, overload, overload_method, register_model, typeof_impl

WORD = 64


class Wide(int):
    """A constant whose width, in whole words, is that of all that is computed from it.

    It has the bitwise operators, negation, truth, `bit_count` and `bit_length`. A shift is by under 64, and
    so are the bits of one that is given to `int`.
    """


class _Type(types.Type):  # type: ignore[misc]
    def __init__(self, words: int) -> None:
        self.llvm = ir.VectorType(ir.IntType(WORD), words)
        super().__init__(f"wide{words}")

    def constant(self, value: int) -> Any:
        return self.llvm([value >> WORD * word & 2**WORD - 1 for word in range(self.llvm.count)])


def _whole(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, ir.IntType(WORD * bits.type.count))


def _word(builder: Any, value: Any) -> Any:
    return builder.trunc(value, ir.IntType(WORD))


def _fitted(builder: Any, value: Any, like: Any) -> Any:
    if value.type == like.type:
        return value
    return builder.insert_element(like.type(None), value, ir.IntType(32)(0))


def _words(builder: Any, bits: Any, order: Sequence[int]) -> Any:
    """One beyond the last is 0."""
    return builder.shuffle_vector(bits, bits.type(None), ir.VectorType(ir.IntType(32), len(order))([*order]))


def _funnel(builder: Any, way: str, high: Any, low: Any, places: Any) -> Any:
    """Shifts each word of `high` together with that of `low`, to the left or right."""
    count, kind = high.type.count, ir.FunctionType(high.type, [high.type] * 3)
    shift = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fsh{way}.v{count}i{WORD}")
    return builder.call(shift, [high, low, _words(builder, _fitted(builder, places, high), [0] * count)])


def _left(builder: Any, bits: Any, places: Any) -> Any:
    count = bits.type.count
    return _funnel(builder, "l", bits, _words(builder, bits, [count, *range(count - 1)]), places)


def _right(builder: Any, bits: Any, places: Any) -> Any:
    return _funnel(builder, "r", _words(builder, bits, range(1, bits.type.count + 1)), bits, places)


def _unary(build: Callable[..., Any], result: Any = None) -> Callable[..., Any]:
    def typed(_context: Any, bits: Any) -> Any:
        return (result or bits)(bits), lambda _c, builder, _s, values: build(builder, *values)

    instruction = intrinsic(typed)
    return lambda bits: (lambda bits: instruction(bits)) if isinstance(bits, _Type) else None


def _of_whole(build: Callable[..., Any], result: Any) -> Callable[..., Any]:
    return _unary(lambda builder, bits: build(builder, _whole(builder, bits)), result)


def _binary(build: Callable[..., Any]) -> Callable[..., Any]:
    def typed(_context: Any, bits: Any, other: Any) -> Any:
        second = other if isinstance(other, _Type) else types.int64
        return bits(bits, second), lambda _c, builder, _s, values: build(builder, *values)

    instruction = intrinsic(typed)
    return lambda bits, other: (
        (lambda bits, other: instruction(bits, other)) if isinstance(bits, _Type) else None
    )


def _length(builder: Any, bits: Any) -> Any:
    return _word(builder, builder.sub(bits.type(bits.type.width), builder.ctlz(bits, ir.IntType(1)(0))))


register_model(_Type)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
typeof_impl.register(Wide)(lambda value, _context: _Type(value.bit_length() // WORD + 1))
lower_constant(_Type)(lambda _context, _builder, kind, value: kind.constant(int(value)))

_INLINE = {"forceinline": True}
for _functions, _choose in (
    ((operator.and_, operator.iand), _binary(lambda b, x, y: b.and_(x, _fitted(b, y, x)))),
    ((operator.or_, operator.ior), _binary(lambda b, x, y: b.or_(x, _fitted(b, y, x)))),
    ((operator.xor, operator.ixor), _binary(lambda b, x, y: b.xor(x, _fitted(b, y, x)))),
    ((operator.lshift, operator.ilshift), _binary(_left)),
    ((operator.rshift, operator.irshift), _binary(_right)),
    ((operator.invert,), _unary(lambda b, x: b.not_(x))),
    ((operator.neg,), _unary(lambda b, x: b.bitcast(b.neg(_whole(b, x)), x.type))),
    ((int,), _of_whole(_word, types.int64)),
    ((bool,), _of_whole(lambda b, x: b.icmp_unsigned("!=", x, x.type(0)), types.boolean)),
    ((operator.not_,), _of_whole(lambda b, x: b.icmp_unsigned("==", x, x.type(0)), types.boolean)),
):
    for _function in _functions:
        overload(_function, jit_options=_INLINE)(_choose)
for _name, _build in (("bit_count", lambda b, x: _word(b, b.ctpop(x))), ("bit_length", _length)):
    overload_method(_Type, _name, jit_options=_INLINE)(_of_whole(_build, types.int64))
