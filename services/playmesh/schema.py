"""The types that settings and options are checked against."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError


def no_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Integer = Annotated[int, BeforeValidator(no_booleans)]
Number = Annotated[float, BeforeValidator(no_booleans)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def reason(errors: ValidationError) -> str:
    return errors.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
