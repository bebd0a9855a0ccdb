"""Options, which a game or a network declares as the parameters of its constructor."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from playmesh import schema
from playmesh.errors import InputError, unknown

Checked = TypeVar("Checked")

SCALARS = (bool, int, float, str)
REQUIRED = inspect.Parameter.empty
_LENIENCY = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


class Option(NamedTuple):
    annotation: Any
    default: Any

    @classmethod
    def like(cls, default: Any) -> Self:
        return cls(type(default) if type(default) in SCALARS else Any, default)

    def is_default(self, value: Any) -> bool:
        return type(value) in SCALARS and type(value) is type(self.default) and value == self.default


def _is_plain(value: Any) -> bool:
    return type(value) in SCALARS or (isinstance(value, list) and all(map(_is_plain, value)))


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

    def check(self, name: str, value: Any, key: str = "") -> Any:
        """The value as the constructor gets it. `key` is how the user spelled the setting."""
        key = key or self.prefix + name
        if not self.options:
            raise InputError(f"unknown option {key!r}; {self.owner} has none")
        if name not in self.options:
            raise unknown("option", key, [self.prefix + known for known in self.options], prefix=self.prefix)
        if (option := self.options[name]).is_default(value):
            return value
        try:
            if not _is_plain(value):
                raise ValueError("must be a number, text, true, false or a list of them")
            checked = TypeAdapter(option.annotation, config=_LENIENCY).validate_python(value)
            if type(checked) in (int, float):
                schema.no_booleans(value)
        except ValueError as error:
            why = schema.reason(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{key} = {value!r:.80}: {why}") from None
        return checked

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """For the constructor, which is left its own defaults."""
        checked = {name: self.check(name, value) for name, value in values.items()}
        for name, option in self.options.items():
            if option.default is REQUIRED and name not in values:
                raise InputError(f"{self.owner} needs a value for {self.prefix}{name}")
        return {name: value for name, value in checked.items() if not self.options[name].is_default(value)}


def check_argument(name: str, value: Any, kind: type[Checked], **limits: Any) -> Checked:
    """For the Python API's own numbers. `limits` are as for pydantic's `Field`."""
    option = Option(Annotated[kind, Field(**limits)], REQUIRED)
    checked: Checked = Declared(name, "", {name: option}).check(
        name, getattr(value, "tolist", lambda: value)()
    )
    return checked
