"""A hash of all that Numba would compile into some functions: their code and all that it reaches."""

import contextlib
import enum
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

_PLAIN = (type(None), type(...), int, float, complex, str, bytes, range, slice, np.dtype, numba.types.Type)


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def names_in(function: types.FunctionType) -> list[str]:
    """Of globals and of attributes."""
    return list(dict.fromkeys(name for code in codes_in(function.__code__) for name in code.co_names))


def is_library(module: str) -> bool:
    top = module.partition(".")[0]
    return (
        top in ("numpy", "numba", "llvmlite", "builtins")
        or module == "playmesh.jit"
        or top in sys.stdlib_module_names - {"__main__"}
    )


def of(value: Any, names: Sequence[str] = ()) -> str | None:
    """None if it reaches something that cannot be looked into. `names` may be asked of a module in it."""
    walk = _Walk()
    walk.add(value, names, False)
    return walk.hash.hexdigest()[:16] if walk.is_whole else None


class _Walk:
    def __init__(self) -> None:
        self.hash, self.is_whole = hashlib.sha256(), True
        self._seen: dict[object, int] = {}

    @functools.cached_property
    def _overloads(self) -> dict[object, list[Any]]:
        """Users' own, by the id of the function or the name of the method that they implement."""
        found: dict[object, list[Any]] = {}
        pairs = [
            (id(key), t) for key, kind in builtin_registry.globals for t in getattr(kind, "templates", ())
        ]
        for key, template in pairs + [(getattr(t, "_attr", None), t) for t in builtin_registry.attributes]:
            module = getattr(function := getattr(template, "_overload_func", None), "__module__", None)
            if module and not module.startswith("playmesh.rules.compiled.") and not is_library(module):
                found.setdefault(key, []).append(function)
        return found

    def _note(self, *facts: object) -> None:
        self.hash.update(repr(facts).encode())

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._note(self._seen.setdefault(key, len(self._seen)))
        return is_new

    def add(self, value: Any, names: Sequence[str], is_python: bool) -> None:
        """An overload `is_python` that runs as it is compiled, and so may read anything."""
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self._note(value.dtype, value.shape)
            self.hash.update(value.tobytes())
        elif isinstance(value, enum.Enum):
            self.add((value.name, value.value), names, is_python)
        elif isinstance(value, _PLAIN):
            self._note(value)
            self._add_source(type(value))
        elif isinstance(value, set | frozenset):
            self._note(*sorted(map(repr, value)))
        elif isinstance(value, tuple | list | dict):
            self._note(len(value), getattr(value, "_fields", ()))
            for item in value.items() if isinstance(value, dict) else value:
                self.add(item, names, is_python)
        elif isinstance(value, types.CodeType):
            self._note(value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames)
            self.add(value.co_consts, names, is_python)
        elif isinstance(value, types.ModuleType):
            self._add_module(value, names, is_python)
        elif callable(value):
            self._add_callable(value, names, is_python)
        else:
            self._add_unknown(value, is_python)

    def _add_module(self, module: types.ModuleType, names: Sequence[str], is_python: bool) -> None:
        self._note(module.__name__)
        if self._is_new((module, *names)):
            for name in names:
                if not is_library(module.__name__):
                    self.add(getattr(module, name, None), names, is_python)
                elif name in vars(module):
                    self.add(self._overloads.get(id(vars(module)[name])), (), True)

    def _add_callable(self, value: Any, names: Sequence[str], is_python: bool) -> None:
        self._note(getattr(value, "__name__", None))
        dispatcher = getattr(value, "_dispatcher", value)  # a ufunc has one
        function = getattr(dispatcher, "py_func", None) or getattr(value, "_defn", value)  # an intrinsic's
        if isinstance(function, types.FunctionType) and not is_library(function.__module__ or ""):
            self._note(*(getattr(dispatcher, part, None) for part in ("targetoptions", "locals")))
            if not getattr(dispatcher, "_can_compile", True):  # it was given its types
                self._note(*dispatcher.signatures)
            self._add_function(function, is_python or hasattr(value, "_defn"))
        elif isinstance(value, type) and issubclass(value, numba.types.Type):
            self._add_source(value)
        elif isinstance(value, enum.EnumType):
            self.add(dict(value.__members__), names, is_python)
        elif isinstance(value, type) and issubclass(value, tuple | BaseException):
            self.add(
                [getattr(value, part, None) for part in ("_fields", "_field_defaults")], names, is_python
            )
        elif not is_library(getattr(function, "__module__", None) or type(value).__module__) or any(
            hasattr(value, sign) for sign in ("class_type", "ctypes", "argtypes")
        ):
            self._add_unknown(value, is_python)
        if id(value) in self._overloads and self._is_new(id(value)):
            self.add(self._overloads[id(value)], (), True)

    def _add_function(self, function: types.FunctionType, is_python: bool) -> None:
        if not self._is_new((function, is_python)):
            return
        names, closure = names_in(function), list[Any]()
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is empty
                closure.append(cell.cell_contents)
        known = {name: function.__globals__[name] for name in names if name in function.__globals__}
        defaults = function.__defaults__, function.__kwdefaults__
        self.add((function.__code__, defaults, closure, known), names, is_python)
        self.add([self._overloads[name] for name in names if name in self._overloads], (), True)

    def _add_source(self, kind: type) -> None:
        """A type that extends Numba has its operations in its own file."""
        if not is_library(kind.__module__) and self._is_new(kind):
            try:
                self.hash.update(Path(inspect.getfile(kind)).read_bytes())
            except (OSError, TypeError):
                self.is_whole = False

    def _add_unknown(self, value: Any, is_python: bool) -> None:
        """What Numba has no type for cannot be compiled in."""
        self.is_whole &= not is_python
        with contextlib.suppress(ValueError, TypeError, numba.core.errors.NumbaError):
            numba.typeof(value)
            self.is_whole = False
