"""What a sweep trains: every combination of the varied settings, with each seed. It is kept as sweep.json."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from playmesh.errors import InputError
from playmesh.store import files

FILE = "sweep.json"
MOST_RUNS = 1000
SEED = "trainer.seed"
# A value, in which a comma may stand inside quotes or brackets.
_PIECES = re.compile(r""""[^"]*"|'[^']*'|.""", re.S)


class Variant(NamedTuple):
    label: str
    values: dict[str, str]  # as they were typed
    runs: dict[int, str]  # the folders' names, by seed


class Plan(BaseModel):
    settings: list[str] = []  # that all runs share, as assignments
    varied: dict[str, list[str]] = {}
    duration: float | None = None
    until_games: int | None = None
    repeatable: bool = False
    # The rest may change when a sweep is resumed.
    seeds: int = 1
    first_seed: int = 0
    finished: list[str] = []

    def variants(self) -> list[Variant]:
        """One that is listed again gets other seeds, and so shows the noise."""
        if self.seeds * math.prod(map(len, self.varied.values())) > MOST_RUNS:
            raise InputError(f"that is over the limit of {MOST_RUNS:,} runs")
        found: list[Variant] = []
        for number, chosen in enumerate(itertools.product(*self.varied.values()), 1):
            values = dict(zip(self.varied, chosen, strict=True))
            again = sum(earlier.values == values for earlier in found)
            label = ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in values.items())
            name, first = re.sub(r"[^A-Za-z0-9.]+", "-", label)[:60], self.first_seed + MOST_RUNS * again
            runs = {seed: f"{number}-{name}-seed-{seed}" for seed in range(first, first + self.seeds)}
            found.append(Variant((label or "as given") + f" ({again + 1})" * (again > 0), values, runs))
        return found

    def assignments(self, variant: Variant, seed: int) -> list[str]:
        return [
            *self.settings,
            *(f"{key}={value}" for key, value in variant.values.items()),
            f"{SEED}={seed}",
        ]


def varied(arguments: Sequence[str]) -> dict[str, list[str]]:
    found = {}
    for argument in arguments:
        key, _, text = (part.strip() for part in argument.partition("="))
        values, depth = [""], 0
        for piece in _PIECES.findall(text):
            depth += (piece in "[{") - (piece in "]}")
            if piece == "," and not depth:
                values.append("")
            else:
                values[-1] += piece
        if not (key and text):
            raise InputError(f"--vary takes KEY=A,B, not {argument!r:.60}")
        if key in found or key == SEED:
            raise InputError(f"--vary names {key} twice" if key in found else "give seeds by --seeds")
        found[key] = [value.strip() for value in values]
    return found


def read(folder: Path) -> Plan | None:
    return files.read_record(folder / FILE, Plan) if (folder / FILE).exists() else None


def write(folder: Path, plan: Plan) -> None:
    files.write(folder / FILE, plan.model_dump_json(indent=1).encode())
