"""Compiles the tree's walk with a method's own score for a move in place of PUCT's."""

import functools
import re
import secrets
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from playmesh import digest, jit
from playmesh.errors import InputError
from playmesh.search import tree

ARGUMENTS = numba.float64, numba.float64, numba.int64, numba.int64, numba.float64


@functools.lru_cache(maxsize=8)
def select_by(rule: Callable[..., float] | None) -> Callable[..., Any]:
    """`tree.select`, or a copy that calls `rule`."""
    if rule is None:
        return tree.select
    function = getattr(rule, "py_func", rule)
    if not isinstance(function, types.FunctionType) or function.__code__.co_argcount != len(ARGUMENTS):
        raise InputError(
            "a method's select must be a function of (value, prior, visits, parent_visits, exploration)"
        )
    tag = digest.of(function) or secrets.token_hex(8)
    names = {**vars(tree), "puct": _compiled(function)}
    for name, compile_ in (("_choose", jit.kernel), ("select", jit.nogil_kernel)):
        original = getattr(names[name], "py_func", names[name])
        copy = types.FunctionType(original.__code__, names, name)
        copy.__qualname__ = f"{name}_{tag}"  # machine code is linked by name
        names[name] = compile_(copy)
    selecting: Callable[..., Any] = names["select"]
    return selecting


def _compiled(function: types.FunctionType) -> Any:
    code, compiled = function.__code__, numba.njit(error_model="numpy", forceinline=True)(function)
    try:
        if hasattr(compiled, "compile"):
            compiled.compile(numba.float64(*ARGUMENTS))
    except (NumbaError, UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[\d+m|Failed in nopython mode pipeline.*", "", str(error)).strip()
        line = re.search(rf'{re.escape(Path(code.co_filename).name)}", line (\d+)', text)
        where = f"{Path(code.co_filename).name}, line {line[1] if line else code.co_firstlineno}"
        raise InputError(
            f"the method's select cannot be compiled ({where}): {text.splitlines()[0]:.200}"
        ) from None
    return compiled
