"""Numba compilation with a disk cache that cannot go stale."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILED_INTO_ALL = (Path(__file__), *sorted(Path(__file__).with_name("games").glob("*.py")))


@functools.cache
def _cache_folder(package: Path) -> str:
    """Empty if it cannot be written, and then every process compiles for itself."""
    # Numba watches only a kernel's own file, and so misses edits to the kernels that it calls.
    # Hosts that share a home folder may differ in their CPUs, and Numba does not lock its files.
    digest = hashlib.sha256(llvmlite.binding.get_host_cpu_name().encode())
    for source in [*_COMPILED_INTO_ALL, *sorted(package.glob("*.py"))]:
        digest.update(source.read_bytes())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(numba.config.CACHE_DIR or home, "playmesh", digest.hexdigest()[:16])
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"room")
    except OSError:
        return ""
    return folder


def kernel(function: Function) -> Function:
    """Compile `function` at its first call. Kernels check no bounds: validate outside input first."""
    default = numba.config.CACHE_DIR
    source = Path(function.__code__.co_filename)
    numba.config.CACHE_DIR = _cache_folder(source.parent) if source.is_file() else ""
    try:
        return cast(
            Function,
            numba.njit(cache=bool(numba.config.CACHE_DIR), error_model="numpy", forceinline=True)(function),
        )
    finally:
        numba.config.CACHE_DIR = default


def _count_bits(_context: Any, _bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _highest_bit(_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        zeros = builder.ctlz(args[0], context.get_constant(numba.boolean, False))
        return builder.sub(context.get_constant(numba.int64, 63), zeros)

    return numba.int64(numba.int64), generate


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        fields, word = context.make_array(array)(context, builder, args[0]), ir.IntType(32)
        offset = builder.mul(args[1], builder.extract_value(fields.strides, 0))
        address = cgutils.pointer_add(builder, fields.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every cache, as data

    return numba.void(array, numba.int64), generate


# One instruction each, for use inside kernels. The highest bit of 0 is -1.
count_bits: Callable[[int], int] = intrinsic(_count_bits)
highest_bit: Callable[[int], int] = intrinsic(_highest_bit)
# Starts to load array[index] into the cache. Any index is safe.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
