"""What the arena has found: arena/standings.json."""

from pydantic import BaseModel

from playmesh.stats.results import Trial
from playmesh.store import files
from playmesh.store.run import RunDirectory


class Standings(BaseModel):
    best: int | None = None
    anchors: list[int] = []
    on_trial: int | None = None
    challenger: int | None = None  # whose test against the best is under way
    trials: list[Trial] = []  # oldest first

    def versions_in_use(self) -> set[int]:
        versions = (self.best, self.on_trial, self.challenger, *self.anchors)
        return {version for version in versions if version is not None}


def read(run: RunDirectory) -> Standings:
    return files.read_record(run.standings_file, Standings)


def write(run: RunDirectory, standings: Standings) -> None:
    files.write(run.standings_file, standings.model_dump_json().encode())
