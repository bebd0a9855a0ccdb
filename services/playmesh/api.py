"""The Python API: the one list of public names. docs/python.md and docs/games.md describe them.

Those that are slow to import are fetched at their first use, so that a game's module stays light.
"""

import importlib
from typing import TYPE_CHECKING, Any

from playmesh.errors import InputError, PlaymeshError
from playmesh.games.base import CHANCE, ONE, OVER, Array, Game, Shape, States, Status, Strategy
from playmesh.games.extensions import (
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
    WithRecords,
    WithTargets,
    WithTerminal,
    WithThreads,
)
from playmesh.games.plain import (
    CompiledGame,
    PlainGame,
    WithChoices,
    WithClaims,
    WithEndingHint,
    WithPlainEvidence,
    WithPlainTargets,
    WithSetup,
)
from playmesh.networks.heads import WithHeads

if TYPE_CHECKING:
    from playmesh.evaluation.contest import Result
    from playmesh.evaluation.evaluate import evaluate
    from playmesh.evaluation.player import Player
    from playmesh.jit import count_bits, highest_bit, kernel, nogil_kernel
    from playmesh.mesh.train import Summary, train

__all__ = [
    "CHANCE",
    "ONE",
    "OVER",
    "Answer",
    "Array",
    "Candidate",
    "CompiledGame",
    "Game",
    "InputError",
    "Minimax",
    "ObservedActions",
    "PlainGame",
    "Played",
    "Player",
    "PlaymeshError",
    "Result",
    "Shape",
    "States",
    "Status",
    "Strategy",
    "Summary",
    "Target",
    "WithAdvance",
    "WithChoices",
    "WithClaims",
    "WithEndingHint",
    "WithEndings",
    "WithEvidence",
    "WithHeads",
    "WithOpenings",
    "WithParser",
    "WithPlainEvidence",
    "WithPlainTargets",
    "WithRecords",
    "WithSetup",
    "WithTargets",
    "WithTerminal",
    "WithThreads",
    "count_bits",
    "evaluate",
    "highest_bit",
    "kernel",
    "nogil_kernel",
    "train",
]

if not TYPE_CHECKING:  # a type checker would take any name for one of these
    _HOMES = {
        "playmesh.evaluation.contest": ("Result",),
        "playmesh.evaluation.player": ("Player",),
        "playmesh.jit": ("count_bits", "highest_bit", "kernel", "nogil_kernel"),
        "playmesh.evaluation.evaluate": ("evaluate",),
        "playmesh.mesh.train": ("Summary", "train"),
    }

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
