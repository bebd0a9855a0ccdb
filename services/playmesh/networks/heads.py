"""What a network may add to `torch.nn.Module`: heads for a game's extra targets, and larger sizes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class WithHeads(ABC):
    """For a `torch.nn.Module`. Its `forward` stays as it is, so serving pays nothing for these heads."""

    @abstractmethod
    def add_heads(self, sizes: Sequence[int]) -> None:
        """Called once after the constructor, if the game has targets, with the size of each."""

    @abstractmethod
    def with_extras(self, rows: "Tensor") -> tuple["Tensor", "Tensor", "Tensor"]:
        """As `forward`, and then float32 [n, the sizes in all]."""


class WithGrowth(ABC):
    """For a `torch.nn.Module` with an option `width`: a run moves to a wider one when that pays."""

    @staticmethod
    @abstractmethod
    def options_at(width: int) -> Mapping[str, int]:
        """The other options that suit this width. None is ever lowered."""
