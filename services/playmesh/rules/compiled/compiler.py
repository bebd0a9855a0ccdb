"""Teaches Numba one game's state, as a record that has the game's methods and constants."""

import contextlib
import inspect
import linecache
import re
import secrets
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr,
    models,
    overload_attribute,
    overload_method,
    register_model,
)

from playmesh import digest, jit
from playmesh.digest import names_in
from playmesh.rules.compiled import loops
from playmesh.rules.compiled.program import Program, as_function, frozen, is_own_module

numba.types.Boolean.bitwidth = 8  # without which a record can hold no array of them

_OWN_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_compiled: dict[str, dict[str, Callable[..., Any]]] = {}  # Numba never forgets a type


def kernels(program: Program, checked: bool) -> dict[str, Callable[..., Any]]:
    """By the names of `loops.LOOPS`. Each compiles at its first call, unless the cache has it.

    If `checked`, an index out of bounds or a division by zero raises an error.
    """
    tag = f"{program.digest or secrets.token_hex(8)}{'c' * checked}"
    if tag not in _compiled:
        _compiled[tag] = _Translation(program, tag, checked).kernels()
    return _compiled[tag]


class _Translation:
    def __init__(self, program: Program, tag: str, checked: bool) -> None:
        self._program, self._tag = program, tag
        self._options = {
            "boundscheck": checked,
            "error_model": "python" if checked else "numpy",
            "forceinline": not checked,  # a real call counts references to every array that it is given
        }
        self._helpers: dict[types.FunctionType, Any] = {}

    def kernels(self) -> dict[str, Callable[..., Any]]:
        state = self._state_type()

        def as_state(_context: Any, record: Any) -> Any:
            return state(record), lambda _context, _builder, _signature, arguments: arguments[0]

        names = {**vars(loops), "as_state": intrinsic(as_state)}
        names |= {f"has_{method}": method in self._program.roots for method in ("choices", "may_end")}
        own = b"".join(file.read_bytes() for file in _OWN_SOURCES)
        key = f"{self._tag}{digest.of(loops.LOOPS)}".encode() + own
        folder = jit.cache_folder(key) if self._program.digest else ""
        return {
            loop.__name__: jit.cached_in(
                lambda: folder, self._copy(loop, names), error_model="numpy", nogil=True
            )
            for loop in loops.LOOPS
        }

    def _copy(self, function: Any, names: dict[str, Any], closure: Any = None) -> Any:
        copy = types.FunctionType(function.__code__, names, function.__name__, function.__defaults__, closure)
        copy.__kwdefaults__ = function.__kwdefaults__
        # Machine code from the cache is linked by name, and must not be taken for another game's.
        copy.__qualname__ = f"{function.__name__}_{self._tag}"
        return copy

    def _translated(self, function: types.FunctionType, register: Callable[[Any], Any] = lambda f: f) -> Any:
        """A copy that calls compiled copies of the functions that it names. Those may call it in turn."""
        scope, names = {"__name__": function.__globals__.get("__name__")}, names_in(function)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        result = register(self._copy(function, scope, cells))
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._value(original.cell_contents, names)
        scope |= {n: self._value(function.__globals__[n], names) for n in names if n in function.__globals__}
        return result

    def _value(self, value: Any, names: list[str], within: tuple[Any, ...] = ()) -> Any:
        if function := as_function(value):
            if function not in self._helpers:
                compile_ = numba.njit(**self._options)
                self._translated(function, lambda copy: self._helpers.setdefault(function, compile_(copy)))
            return self._helpers[function]
        if not is_own_module(value) or value in within:
            return frozen(value)
        module = types.ModuleType(value.__name__)
        for name in names:
            if hasattr(value, name):
                setattr(module, name, self._value(getattr(value, name), names, (*within, value)))
        return module

    def _state_type(self) -> Any:
        program, record = self._program, numba.from_dtype(self._program.dtype)
        kind: Any = type(f"State_{self._tag}", (numba.types.Record,), {})
        register_model(kind)(models.RecordModel)
        for overload, members in (
            (overload_method, program.methods),
            (overload_attribute, program.properties),
        ):
            for name, function in members.items():
                _implement(
                    overload(kind, name, jit_options=self._options, strict=False), self._translated(function)
                )
        for name, value in program.constants.items():
            _lower_constant(kind, name, value)

        def resolve(_template: Any, _state: Any, name: str) -> Any:
            if name in program.constants:
                with contextlib.suppress(ValueError):
                    constant = numba.typeof(program.constants[name])
                    return _read_only(constant)
                raise TypingError(
                    f"{name} is a {type(program.constants[name]).__name__}, which cannot be compiled"
                )
            if name not in (*record.fields, *program.methods, *program.properties):
                raise TypingError(f"the state has no field, constant or method named {name}")
            return None

        infer_getattr(type("Constants", (AttributeTemplate,), {"key": kind, "generic_resolve": resolve}))
        fields = [
            (name, {"type": field.type, "offset": field.offset}) for name, field in record.fields.items()
        ]
        return kind(fields, record.size, record.aligned)


def _read_only(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        return numba.types.BaseTuple.from_types(
            [*map(_read_only, kind)], getattr(kind, "instance_class", None)
        )
    return kind.copy(readonly=True, layout="C") if isinstance(kind, numba.types.Array) else kind


def _implement(overload: Callable[[Any], Any], function: Any) -> None:
    def choose(*_arguments: Any, **_keywords: Any) -> Any:
        return function

    vars(choose)["__signature__"] = inspect.signature(function)
    overload(choose)


def _lower_constant(kind: Any, name: str, value: Any) -> None:
    def lower(context: Any, builder: Any, _kind: Any, _state: Any) -> Any:
        constant = _read_only(numba.typeof(value))
        return impl_ret_borrowed(
            context, builder, constant, context.get_constant_generic(builder, constant, value)
        )

    lower_getattr(kind, name)(lower)


_HINTS = {
    "readonly": "a constant cannot be changed; declare it as a field",
    "unify": "a variable, or what a method returns, must always be of one type",
    "Untyped global name 'super'": "in place of super(), call a method of another name",
    "Cannot infer the type of variable": "the type of an empty list's items is unknown",
    "imprecise type": "the type of an empty list's items is unknown",
    "cannot be determined, operation": "Numba often loses track of `:=`; assign on a line of its own",
    "re-entrant": "a method cannot call itself, though a function can",
}


def explain(error: Exception, program: Program, loop: str) -> str:
    """One line from Numba's pages. Its errors nest, with the innermost place first."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    files = {Path(f.__code__.co_filename).resolve(): f.__code__.co_filename for f in program.functions}
    places = (m for m in re.finditer(r'File "(.+?)", line (\d+)', text) if Path(m[1]).resolve() in files)
    place = next(places, None)
    inner = re.split(r"Failed in nopython mode pipeline.*", text[: place.start() if place else None])[-1]
    lines = [line.strip() for line in inner.splitlines() if line.strip()] or [type(error).__name__]
    call = re.search(r">>> (.*)", inner)
    why = f"Numba has no {call[1]}" if call else lines[0]
    why = next((hint for sign, hint in _HINTS.items() if sign in f"{lines[0]} {why}"), why)
    why = re.sub(r"Record\(.*?;\d+;\w+\)", "the state", why)
    if not place:
        return f"{loop}() gives something that cannot be compiled: {why:.200}"
    source = linecache.getline(files[Path(place[1]).resolve()], int(place[2])).strip()
    return f"{Path(place[1]).name}, line {place[2]}, cannot be compiled: `{source:.120}`: {why:.200}"
