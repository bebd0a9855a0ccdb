"""Finds what a game's rules consist of: fields, methods, constants, and the functions that they call."""

import dis
import inspect
import itertools
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from playmesh import digest
from playmesh.digest import codes_in, is_library, names_in
from playmesh.errors import InputError
from playmesh.rules.plain import PlainGame, WithActiveFeatures, WithMoveFeatures

_SCALARS = {"bool": np.bool_, "int": np.int64, "float": np.float64}


def state_dtype(first: PlainGame) -> np.dtype[Any]:
    kind, fields = type(first), []
    ours = [base for base in (PlainGame, WithActiveFeatures, WithMoveFeatures) if isinstance(first, base)]
    declared = {
        name: note for base in kind.__mro__[::-1] for name, note in inspect.get_annotations(base).items()
    }
    for name, note in declared.items():
        if any(name in inspect.get_annotations(base) for base in ours) or "ClassVar" in str(note):
            continue
        given = getattr(first, name, None)
        value = np.asarray(given if isinstance(given, np.ndarray | np.generic | int | float) else None)
        if value.dtype.kind not in "biuf":
            raise InputError(
                f"{kind.__name__}.{name} is a field, so the constructor must give it a number or a NumPy "
                f"array of numbers, not {given!r:.40}"
            )
        kind_name = str(getattr(note, "__name__", note)).rpartition(".")[2]  # an annotation may be text
        scalar = _SCALARS.get(kind_name) or np.sctypeDict.get(kind_name) or value.dtype
        fields.append((name, value.dtype if value.ndim else scalar, value.shape))
    if not fields:
        raise InputError(f"{kind.__name__} has no fields: declare each part of its state, as in `turn: int`")
    return np.dtype(fields, align=True)


def frozen(value: Any) -> Any:
    """Numba takes no list as a constant."""
    return tuple(map(frozen, value)) if isinstance(value, list | range) or type(value) is tuple else value


def as_function(value: Any) -> types.FunctionType | None:
    """If `value` is a function for playmesh to compile, and not one that Numba knows already."""
    value = getattr(value, "py_func", value) if callable(value) else value
    is_own = isinstance(value, types.FunctionType) and not is_library(value.__module__ or "")
    return value if is_own else None


def is_own_module(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and not is_library(value.__name__)


class Program:
    """`digest` changes whenever anything does that would be compiled in. It is None if that is unknown."""

    def __init__(self, first: PlainGame, roots: Sequence[str]) -> None:
        self.first, self.dtype, self.roots = first, state_dtype(first), roots
        self.methods: dict[str, types.FunctionType] = {}
        self.properties: dict[str, types.FunctionType] = {}
        self.constants: dict[str, Any] = {}
        self.functions: list[types.FunctionType] = []  # all of the above, and whatever they call
        for name in roots:
            self._visit_member(name)
        names = [name for function in self.functions for name in names_in(function)]
        members = self.methods, self.properties, self.constants
        self.digest = digest.of((type(first).__module__, self.dtype, roots, members), names)

    def _visit_member(self, name: str) -> None:
        member = inspect.getattr_static(self.first, name, None)
        if member is None or name in (
            *self.methods,
            *self.properties,
            *self.constants,
            *(self.dtype.names or ()),
        ):
            return
        if isinstance(member, property) and isinstance(member.fget, types.FunctionType):
            self.properties[name] = member.fget
            self._visit(member.fget)
        elif isinstance(member, types.FunctionType):
            if name != "copy":  # which is for Python alone; an array has a method of that name too
                self.methods[name] = member
                self._visit(member)
        else:
            self.constants[name] = frozen(member)

    def _visit(self, function: types.FunctionType) -> None:
        if function in self.functions:
            return
        self.functions.append(function)
        self._check_assignments(function)
        names = names_in(function)
        for cell in function.__closure__ or ():
            self._visit_value(cell.cell_contents, names)
        for name in names:
            self._visit_member(name)
            if name in function.__globals__:
                self._visit_value(function.__globals__[name], names)

    def _visit_value(self, value: Any, names: list[str], within: tuple[Any, ...] = ()) -> None:
        if function := as_function(getattr(value, "_dispatcher", value)):  # that is a ufunc's
            self._visit(function)
        elif is_own_module(value):
            for inner in names if value not in within else ():
                if hasattr(value, inner):
                    self._visit_value(getattr(value, inner), names, (*within, value))

    def _check_assignments(self, function: types.FunctionType) -> None:
        fields = self.dtype.names or ()
        for code in codes_in(function.__code__):
            for before, step in itertools.pairwise(dis.get_instructions(code)):
                if step.opname != "STORE_ATTR" or not hasattr(self.first, name := step.argval):
                    continue
                where = f"{Path(code.co_filename).name}, line {step.positions and step.positions.lineno}"
                if name not in fields:
                    raise InputError(
                        f"{where}: {name} is changed, so declare it as a field, as in `{name}: int`"
                    )
                # Compiled, an array lies inside the state, so a swap would lose one. SWAP comes of `+=`.
                if self.dtype[name].shape and before.opname != "SWAP":
                    raise InputError(
                        f"{where}: an array cannot be replaced; write `{name}[:] = ...` to fill it"
                    )
