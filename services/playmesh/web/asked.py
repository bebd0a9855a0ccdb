"""What the page may ask for."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Natural = Annotated[int, Field(ge=0, lt=2**63)]


class Asked(BaseModel):
    model_config = ConfigDict(frozen=True)


class Terms(Asked):
    seat: Natural | None = 0  # the person's; None to move for every seat
    level: int = Field(default=3, ge=1, le=5)
    version: Natural | None = None  # None for the newest


class Place(Asked):
    at: Natural | None = None  # among the positions that the person may see; None for the last


class NewGame(Terms, Place):
    record: str | None = None  # pasted
    stored: str | None = None  # the key of one of self-play's games, which goes on from `at`


class Change(Terms, Place):
    do: Literal["move", "reply", "undo", "resign", "terms"]
    last: Natural  # the game's last position as the page knows it, so that a repeated request does nothing
    action: str = ""


class Search(Place):
    hint: bool = False


class GameFilter(Asked):
    version: Natural | None = None  # the newest that may have played
    result: Natural | Literal["tie"] | None = None  # the winner's seat
    before: str | None = None  # a game's key
