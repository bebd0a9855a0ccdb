"""Options, which a game or a network declares as the parameters of its constructor."""

import contextlib
import functools
import inspect
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar, cast

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError

from playmesh import schema
from playmesh.errors import InputError, unknown

Checked = TypeVar("Checked")

SCALARS = (bool, int, float, str)
REQUIRED = inspect.Parameter.empty
_LENIENCY = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Option:
    annotation: Any
    default: Any

    @functools.cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation, config=_LENIENCY)

    @classmethod
    def like(cls, default: Any) -> Self:
        return cls(type(default) if type(default) in SCALARS else Any, default)

    def is_default(self, value: Any) -> bool:
        return _is_plain(value) and repr(value) == repr(self.default)


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_plain, value))
    return type(value) in SCALARS and (type(value) is not float or math.isfinite(value))


class Declared(NamedTuple):
    owner: str  # this and the next are for messages
    prefix: str  # such as "game.options."
    options: Mapping[str, Option]

    @classmethod
    def by(cls, function: Callable[..., Any], owner: str, prefix: str, skip: int = 0) -> Self:
        """playmesh itself gives the first `skip` arguments."""
        try:
            parameters = inspect.signature(function, eval_str=True).parameters
        except (NameError, AttributeError, SyntaxError, TypeError):  # annotations meant for type checkers
            parameters = inspect.signature(function).parameters
        options = {
            name: Option.like(p.default)
            if p.annotation is p.empty or isinstance(p.annotation, str)
            else Option(p.annotation, p.default)
            for name, p in list(parameters.items())[skip:]
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        return cls(owner, prefix, options)

    def defaults(self) -> dict[str, Any]:
        """Those that a settings file can hold."""
        return {name: option.default for name, option in self.options.items() if _is_plain(option.default)}

    def check(self, name: str, value: Any) -> Any:
        """The value as the constructor gets it."""
        key = self.prefix + name
        if not self.options:
            raise InputError(f"unknown option {key!r}; {self.owner} has none")
        if name not in self.options:
            raise unknown("option", key, [self.prefix + known for known in self.options], prefix=self.prefix)
        if (option := self.options[name]).is_default(value):
            return value
        try:
            if not _is_plain(value):
                raise ValueError("must be a finite number, text, true, false or a list of them")
            checked = value
            with contextlib.suppress(PydanticUserError):  # an annotation that it cannot read
                checked = option.adapter.validate_python(value)
            if type(checked) in (int, float):
                schema.no_booleans(value)
        except ValueError as error:
            why = schema.reason(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{key} = {value!r:.80}: {why}") from None
        return checked

    @contextlib.contextmanager
    def given(self, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The arguments for a call inside. The function is left its own defaults."""
        checked = {name: self.check(name, value) for name, value in values.items()}
        try:
            yield {
                name: checked[name]
                for name, value in values.items()
                if not self.options[name].is_default(value)
            }
        except TypeError as error:  # not known beforehand, since a decorator may supply what is missing
            for name, option in self.options.items():
                if option.default is REQUIRED and name not in values and repr(name) in str(error):
                    raise InputError(f"{self.owner} needs a value for {self.prefix}{name}") from None
            raise


@functools.lru_cache(64)
def _limited(kind: Any, **limits: Any) -> Option:
    return Option(Annotated[kind, Field(**limits)], REQUIRED)


def check_argument(name: str, value: Any, kind: type[Checked], **limits: Any) -> Checked:
    """For the Python API's own numbers. `limits` are as for pydantic's `Field`."""
    if value is None:
        raise InputError(f"{name} must be a number, not None")
    checked: Checked = Declared(name, "", {name: _limited(cast(Any, kind), **limits)}).check(
        name, getattr(value, "tolist", lambda: value)()
    )
    return checked


def check_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a folder's path, such as a summary's run_dir, not {value!r:.60}")
    return Path(value)
