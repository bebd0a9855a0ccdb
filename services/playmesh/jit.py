"""Numba compilation with a disk cache that cannot go stale."""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, SupportsInt, TypeVar, cast

import llvmlite.binding
import numba
from llvmlite import ir
from numba.core import cgutils, serialize
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload

from playmesh import digest

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_FOLDERS = 64  # in the cache; each edit of a game makes one

# Numba calls this to hand back each array, and turns a Ctrl-C that strikes in it into a SystemError. A cache
# runs no Python, so the signal waits for the caller. It also spares each array a call.
serialize._numba_unpickle = functools.cache(serialize._numba_unpickle)


def cache_folder(content: bytes) -> str:
    """For kernels made from `content`. Empty if it cannot be written."""
    # Hosts that share a home folder may differ in their CPUs, and Numba does not lock its files.
    key = hashlib.sha256(
        llvmlite.binding.get_host_cpu_name().encode() + Path(__file__).read_bytes() + content
    )
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(numba.config.CACHE_DIR or home, "playmesh", key.hexdigest()[:16])
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:  # which also marks it as used
            file.write(b"room")
        folder.touch()
    except OSError:
        return ""
    with contextlib.suppress(OSError):  # another process is doing the same
        kept = sorted(folder.parent.glob("[0-9a-f]" * 16), key=os.path.getmtime) if is_new else []
        for stale in kept[:-MOST_FOLDERS]:
            shutil.rmtree(stale)
    return str(folder)


@functools.cache
def _folder_for(package: Path) -> str:
    """A new one after each edit, so that old kernels are deleted with their folder."""
    return cache_folder(b"".join(source.read_bytes() for source in sorted(package.glob("*.py"))))


def cached_in(folder: Callable[[], str], function: Function, **options: Any) -> Function:
    """With no folder, every process compiles for itself. It is asked for once all globals are defined."""
    compiled: Any = numba.njit(**options)(function)
    if compiled is function:  # NUMBA_DISABLE_JIT is set
        return function
    compile_ = compiled.compile

    def compile_with_cache(signature: Any) -> Any:
        with global_compiler_lock, _heeding_ctrl_c():
            if signature not in compiled.overloads:
                _cache_in(folder(), compiled)
            return compile_(signature)

    compiled.compile = compile_with_cache
    return cast(Function, compiled)


@contextlib.contextmanager
def _heeding_ctrl_c() -> Iterator[None]:
    """LLVM calls back into Python, where an interrupt is dropped, and passes for a failure to compile."""
    hook, dropped = sys.unraisablehook, list[object]()
    sys.unraisablehook = lambda lost: (dropped.append if lost.exc_type is KeyboardInterrupt else hook)(lost)
    try:
        yield
    finally:
        sys.unraisablehook = hook
        if dropped:
            raise KeyboardInterrupt from None


def _cache_in(folder: str, compiled: Any) -> None:
    compiled._cache = NullCache()
    if folder:
        default, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = default
        compiled._cache.save_overload = functools.partial(_save_if_whole, compiled._cache.save_overload)


def _save_if_whole(save: Callable[[Any, Any], None], signature: Any, result: Any) -> None:
    """Numba links some recursive calls only as it compiles them. From the cache, they would crash."""
    if ".numba.unresolved$" not in result.library.get_llvm_str():
        save(signature, result)


def kernel(function: Function) -> Function:
    """Compile `function` at its first call. Kernels check no bounds: validate outside input first."""
    return _kernel(function, nogil=False)


def nogil_kernel(function: Function) -> Function:
    """As `kernel`, but other threads run while it does."""
    return _kernel(function, nogil=True)


def vector_kernel(function: Function) -> Function:
    """As `nogil_kernel`, but its sums may be taken in any order, which lets them be vectorised."""
    return _kernel(function, nogil=True, fastmath={"reassoc", "contract"})


def _kernel(function: Function, **options: Any) -> Function:
    def folder() -> str:
        # Numba watches only a kernel's own file, and so misses a change to anything that it uses.
        source = Path(function.__code__.co_filename)
        parts = (source.is_file() and _folder_for(source.parent)), digest.of(function)
        return f"{parts[0]}/{parts[1]}" if all(parts) else ""

    return cached_in(folder, function, error_model="numpy", forceinline=True, **options)


def _count_bits(_context: Any, _bits: Any) -> Any:
    return numba.int64(numba.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _highest_bit(_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        zeros = builder.ctlz(args[0], context.get_constant(numba.boolean, False))
        return builder.sub(context.get_constant(numba.int64, 63), zeros)

    return numba.int64(numba.int64), generate


def _lowest_bit(_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(numba.boolean, False))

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


def count_bits(bits: SupportsInt) -> int:
    """Of 64. Compiled, this and the next two are one instruction each."""
    return (int(bits) % 2**64).bit_count()


def highest_bit(bits: SupportsInt) -> int:
    """-1 for 0."""
    return (int(bits) % 2**64).bit_length() - 1


def lowest_bit(bits: SupportsInt) -> int:
    """64 for 0."""
    return highest_bit(int(bits) & -int(bits)) % 65


def _compile_as(function: Callable[[int], int], instruction: Any) -> None:
    overload(function, jit_options={"forceinline": True})(lambda bits: lambda bits: instruction(bits))


_compile_as(count_bits, intrinsic(_count_bits))
_compile_as(highest_bit, intrinsic(_highest_bit))
_compile_as(lowest_bit, intrinsic(_lowest_bit))
# Starts to load array[index] into the cache. Any index is safe.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)
