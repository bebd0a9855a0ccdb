"""How a game draws itself in the browser. Make a cell about 1 across. examples/hex.py has a whole board."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from playmesh.rules.base import States


@dataclass(frozen=True)
class Mark:
    """An outline, or some text, centred on a point. x runs to the right, and y down."""

    x: float
    y: float
    outline: str = ""  # SVG path data, around the point (0, 0)
    text: str = ""
    size: float = 1  # the outline's scale, or the text's height
    fill: str = "currentColor"  # a CSS colour; this one is that of the page's text
    stroke: str = "none"
    cell: str = ""  # The first mark of a cell is its place, which is clicked. Later ones are pieces on it.
    label: str = ""  # what a screen reader says of a piece

    # Outlines that are 1 across
    SQUARE: ClassVar[str] = "M-.5-.5h1v1h-1z"
    DISC: ClassVar[str] = "M-.5 0a.5.5 0 1 0 1 0a.5.5 0 1 0-1 0z"
    HEXAGON: ClassVar[str] = "M0-.577.5-.289v.578L0 .577-.5.289v-.578z"


class Drawing(NamedTuple):
    box: tuple[float, float, float, float]  # its left, top, width and height
    marks: Sequence[Mark]  # later ones cover earlier ones
    seats: Mapping[str, str] = {}  # each one's name and colour, in order


class Drawn:
    """What the two extensions share."""

    def clicks(self, action: str) -> Sequence[str]:
        """The one or two cells that are clicked for the action of that name. With none, it gets a button."""
        return [action]

    def shows_actions(self) -> bool:
        """With hidden information: whether every seat may know every action's name, chance's included."""
        return False


class WithDrawing(Drawn, ABC):
    """For a `PlainGame` or a `CompiledGame`. Nothing here is compiled."""

    @abstractmethod
    def drawing(self, seat: int) -> Drawing:
        """What that seat may see, whoever is to move."""


class WithBatchedDrawing(Drawn, ABC):
    """The same, for a `Game`."""

    @abstractmethod
    def drawing(self, state: States, seat: int) -> Drawing:
        """What that seat may see of one state, whoever is to move."""
