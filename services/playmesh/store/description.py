"""An export's game.json."""

from pathlib import Path

from pydantic import BaseModel, Field

from playmesh.config.settings import GameSettings, NetworkSettings
from playmesh.encoding.units import Units
from playmesh.store import files
from playmesh.store.exported import GAME_FILE


class Tensor(BaseModel):
    type: str
    shape: list[int]  # -1 for the number of rows
    meaning: str


class Description(GameSettings):
    units: Units = Units()
    tensors: dict[str, Tensor] = Field(default={})  # for programs that use the model without playmesh
    # For a run that starts from it. Formats 1 and 2 lack them.
    network: NetworkSettings | None = None
    grows: bool = False


def beside(model: Path) -> Description:
    """The first release wrote no such file."""
    path = model.with_name(GAME_FILE)
    return files.read_record(path, Description) if path.exists() else Description(name=model.parents[1].name)
