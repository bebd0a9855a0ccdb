"""Bitboards of more than 64 bits. In plain Python they are integers; compiled, LLVM's of their own width."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_constant
from numba.extending import intrinsic, models, overload, overload_method, register_model, typeof_impl

WORD = 64


class Wide(int):
    """A constant whose width, in whole words, is that of all that is computed from it.

    It has the bitwise operators, negation, truth, `bit_count` and `bit_length`. A shift is by under 64, and
    so are the bits of one that is given to `int`.
    """


class _Type(types.Type):  # type: ignore[misc]
    def __init__(self, bits: int) -> None:
        self.llvm = ir.IntType(bits)
        super().__init__(f"wide{bits}")


def _word(builder: Any, value: Any) -> Any:
    return builder.trunc(value, ir.IntType(WORD))


def _fitted(builder: Any, value: Any, like: Any) -> Any:
    return builder.zext(value, like.type)


def _places(builder: Any, value: Any, like: Any) -> Any:
    """The mask lets LLVM shift word by word, with no branch."""
    return _fitted(builder, builder.and_(value, value.type(WORD - 1)), like)


def _unary(build: Callable[..., Any], result: Any = None) -> Callable[..., Any]:
    def typed(_context: Any, bits: Any) -> Any:
        return (result or bits)(bits), lambda _c, builder, _s, values: build(builder, *values)

    instruction = intrinsic(typed)
    return lambda bits: (lambda bits: instruction(bits)) if isinstance(bits, _Type) else None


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
typeof_impl.register(Wide)(lambda value, _context: _Type(WORD * (value.bit_length() // WORD + 1)))
lower_constant(_Type)(lambda _context, _builder, kind, value: kind.llvm(int(value)))

_INLINE = {"forceinline": True}
for _functions, _choose in (
    ((operator.and_, operator.iand), _binary(lambda b, x, y: b.and_(x, _fitted(b, y, x)))),
    ((operator.or_, operator.ior), _binary(lambda b, x, y: b.or_(x, _fitted(b, y, x)))),
    ((operator.xor, operator.ixor), _binary(lambda b, x, y: b.xor(x, _fitted(b, y, x)))),
    ((operator.lshift, operator.ilshift), _binary(lambda b, x, y: b.shl(x, _places(b, y, x)))),
    ((operator.rshift, operator.irshift), _binary(lambda b, x, y: b.lshr(x, _places(b, y, x)))),
    ((operator.invert,), _unary(lambda b, x: b.not_(x))),
    ((operator.neg,), _unary(lambda b, x: b.neg(x))),
    ((int,), _unary(_word, types.int64)),
    ((bool,), _unary(lambda b, x: b.icmp_unsigned("!=", x, x.type(0)), types.boolean)),
    ((operator.not_,), _unary(lambda b, x: b.icmp_unsigned("==", x, x.type(0)), types.boolean)),
):
    for _function in _functions:
        overload(_function, jit_options=_INLINE)(_choose)
for _name, _build in (("bit_count", lambda b, x: _word(b, b.ctpop(x))), ("bit_length", _length)):
    overload_method(_Type, _name, jit_options=_INLINE)(_unary(_build, types.int64))
