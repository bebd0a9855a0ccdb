"""The Python API: the one list of public names. The manual describes them.

Those that are slow to import are fetched at their first use, so that a game's module stays light.
"""

import importlib
from typing import TYPE_CHECKING, Any

from playmesh.errors import InputError, PlaymeshError
from playmesh.networks.heads import WithGrowth, WithHeads
from playmesh.rules.base import CHANCE, ONE, OVER, Array, Game, Shape, States, Status, Strategy
from playmesh.rules.drawing import Drawing, Mark, WithBatchedDrawing, WithDrawing
from playmesh.rules.extensions import (
    Answer,
    Candidate,
    Minimax,
    ObservedActions,
    Played,
    Target,
    WithAdvance,
    WithEndings,
    WithEvidence,
    WithOpenings,
    WithParser,
    WithRecordReader,
    WithRecords,
    WithTargets,
    WithTerminal,
    WithThreads,
)
from playmesh.rules.plain import (
    CompiledGame,
    PlainGame,
    WithActiveFeatures,
    WithChoices,
    WithClaims,
    WithEndingHint,
    WithMoveFeatures,
    WithPlainEvidence,
    WithPlainTargets,
    WithRandomSetup,
    WithSetup,
    WithShorthand,
    WithTerritory,
    WithTolerance,
)

if TYPE_CHECKING:
    from playmesh.jit import count_bits, highest_bit, kernel, lowest_bit, nogil_kernel
    from playmesh.launch.train import Summary, train
    from playmesh.learning.losses import Loss, Step
    from playmesh.learning.methods import AlphaZero, Gumbel, Method, Mmd, Pimc, Puct
    from playmesh.learning.targets import Trajectories
    from playmesh.matches.contest import Result
    from playmesh.matches.evaluate import evaluate
    from playmesh.player.player import Player
    from playmesh.studies.contents import dataset, load_network

__all__ = [
    "CHANCE",
    "ONE",
    "OVER",
    "AlphaZero",
    "Answer",
    "Array",
    "Candidate",
    "CompiledGame",
    "Drawing",
    "Game",
    "Gumbel",
    "InputError",
    "Loss",
    "Mark",
    "Method",
    "Minimax",
    "Mmd",
    "ObservedActions",
    "Pimc",
    "PlainGame",
    "Played",
    "Player",
    "PlaymeshError",
    "Puct",
    "Result",
    "Shape",
    "States",
    "Status",
    "Step",
    "Strategy",
    "Summary",
    "Target",
    "Trajectories",
    "WithActiveFeatures",
    "WithAdvance",
    "WithBatchedDrawing",
    "WithChoices",
    "WithClaims",
    "WithDrawing",
    "WithEndingHint",
    "WithEndings",
    "WithEvidence",
    "WithGrowth",
    "WithHeads",
    "WithMoveFeatures",
    "WithOpenings",
    "WithParser",
    "WithPlainEvidence",
    "WithPlainTargets",
    "WithRandomSetup",
    "WithRecordReader",
    "WithRecords",
    "WithSetup",
    "WithShorthand",
    "WithTargets",
    "WithTerminal",
    "WithTerritory",
    "WithThreads",
    "WithTolerance",
    "count_bits",
    "dataset",
    "evaluate",
    "highest_bit",
    "kernel",
    "load_network",
    "lowest_bit",
    "nogil_kernel",
    "train",
]

if not TYPE_CHECKING:  # a type checker would take any name for one of these
    _HOMES = {
        "playmesh.matches.contest": ("Result",),
        "playmesh.player.player": ("Player",),
        "playmesh.jit": ("count_bits", "highest_bit", "kernel", "lowest_bit", "nogil_kernel"),
        "playmesh.matches.evaluate": ("evaluate",),
        "playmesh.learning.losses": ("Loss", "Step"),
        "playmesh.learning.methods": ("AlphaZero", "Gumbel", "Method", "Mmd", "Pimc", "Puct"),
        "playmesh.learning.targets": ("Trajectories",),
        "playmesh.launch.train": ("Summary", "train"),
        "playmesh.studies.contents": ("dataset", "load_network"),
    }

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
