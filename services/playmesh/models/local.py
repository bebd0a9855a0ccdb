"""The evaluator that computes in this process, and the checks on any model's answers."""

import copy
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from playmesh import progress
from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware.placement import CPU_BATCH
from playmesh.models import compact, cores
from playmesh.rules.base import POLICY, ROWS, Array, Game
from playmesh.rules.legal_moves import by_slot
from playmesh.rules.lists import made_up_rows, policy_width
from playmesh.search.evaluator import Prediction
from playmesh.store.models import ModelRepository
from playmesh_client._wire import COLUMNS

if TYPE_CHECKING:
    from playmesh.backends.checked import Loaded
    from playmesh.backends.model import Model

MIXED = "playmesh.mixed"
SIZE = "size"  # the options that growth has changed, as JSON
Outcome = TypeVar("Outcome")


def model_metadata(game: Game) -> dict[str, str]:
    """What a model file says about the rows that it takes."""
    return {
        "game": game.name,
        "encoding": str(game.encoding),
        **({"units": units} if (units := getattr(game, "__feature_units__", "")) else {}),
        **{
            k: str(v) for k, v in {**game.shape._asdict(), "lists": game.shape.lists}.items() if v is not None
        },
    }


def file_metadata(game: Game) -> dict[str, str]:
    """Also some rows, if only they can show what widths the model takes. Real ones may replace them."""
    from playmesh.backends import typical

    if not game.shape.lists:
        return model_metadata(game)
    rows = made_up_rows(game.shape, typical.COUNT, np.random.default_rng(0))
    legal = np.ones((len(rows), policy_width(game.shape, rows)), bool)
    return model_metadata(game) | typical.as_metadata(typical.Positions(rows, legal), calibrates=False)


def strategy_metadata(is_stochastic: bool) -> dict[str, str]:
    """What a model file says about how it is to be played."""
    return {MIXED: "true"} if is_stochastic else {}


class NotFinite(PlaymeshError):
    def __init__(self, version: int) -> None:
        super().__init__(f"model version {version} returned NaN or infinity for positions of its game")
        self.version = version


def checked(
    game: Game, moves: Array, logits: Array, values: Array, version: int, by_slots: bool = False
) -> Prediction:
    """From a model's outputs, with logits by action unless `by_slots`. The kernels trust these shapes."""
    if game.shape.lists and logits.ndim == 2:
        logits, by_slots = logits[:, : moves.shape[1]], True
    wanted = moves.shape if by_slots else (len(moves), game.shape.actions)
    if (logits.shape, values.shape) != (wanted, (len(moves), game.shape.seats)):
        raise PlaymeshError(f"model version {version} does not fit this game: its outputs have other shapes")
    logits = logits if by_slots else by_slot(logits, moves)
    if not (np.isfinite(logits).all() and np.isfinite(values).all()):
        raise NotFinite(version)
    return Prediction(logits, values, version)


def joined(parts: Sequence[Prediction]) -> Prediction:
    # Always a copy: Numba would compile every kernel again for the read-only arrays of the wire.
    logits, values, versions = zip(*parts, strict=True)
    return Prediction(
        np.concatenate(logits, dtype=np.float32), np.concatenate(values, dtype=np.float32), versions[0]
    )


class LocalEvaluator:
    """Computes in this process: on the caller's thread, unless `on_gpu` or `on_all_cores` has made it."""

    def __init__(self, game: Game, model: "Model", version: int) -> None:
        for key, value in ({"units": None, "lists": None} | model_metadata(game)).items():
            if model.metadata.get(key) != value:
                raise InputError(
                    f"model version {version} has {key} {model.metadata.get(key)}, and this game {value}"
                )
        self.game, self.model, self.version = game, model, version
        self.is_stochastic = MIXED in model.metadata
        self.device = "cpu"
        self._loaded: Loaded | None = None  # on a GPU
        self._sharer: cores.Sharer | None = None

    @classmethod
    def load(cls, game: Game, models: ModelRepository, version: int) -> "LocalEvaluator":
        from playmesh.backends.errors import ModelError
        from playmesh.backends.model import Model

        path = models.file(game.name, version)
        try:
            return cls(game, Model(path), version)
        except ModelError as error:
            raise InputError(f"cannot load {path}: {error}") from None

    def affords(self, simulations: int) -> int:
        """None for a mixed strategy, which a search would give away."""
        return 0 if self.is_stochastic else simulations

    def for_game(self, game: Game) -> Self:
        """For another instance of its game. Raises InputError if the model does not fit that."""
        moved = type(self)(game, self.model, self.version)
        return moved.on_gpu(self.device, self._loaded) if self._loaded else moved

    def on_gpu(self, device: str, loaded: "Loaded") -> Self:
        placed = copy.copy(self)
        placed.device, placed._loaded = device, loaded
        return placed

    def on_all_cores(self) -> Self:
        """For a lone search, whose batches are then shared out. On a GPU it changes nothing."""
        placed = copy.copy(self)
        placed._sharer = None if self._loaded else self._sharer or cores.Sharer()
        return placed

    def predict(self, rows: Array, moves: Array) -> Prediction:
        """Any number of threads may call it at once."""

        def compute(part: slice) -> Prediction:
            return self._predict_batch(rows[part], moves[part])

        most = self._loaded.mode.max_batch if self._loaded else CPU_BATCH
        if self._sharer:
            parts = self._sharer.map(compute, len(rows), most)
        else:
            parts = [compute(slice(at, at + most)) for at in range(0, len(rows), most)]
        progress.note()
        return joined(parts)

    def _predict_batch(self, rows: Array, moves: Array) -> Prediction:
        inputs = compact.inputs(self.game.shape, rows, moves) if self._loaded else {ROWS: rows}
        logits, values = (self._loaded or self.model).run(inputs)
        return checked(self.game, moves, logits, values, self.version, POLICY + COLUMNS in inputs)

    async def __call__(self, rows: Array, moves: Array) -> Prediction:
        return self.predict(rows, moves)


def finish(work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """With a local evaluator nothing waits, so no event loop is needed, and a running one is no obstacle."""
    try:
        work.send(None)
    except StopIteration as done:
        outcome: Outcome = done.value
        return outcome
    raise RuntimeError("only work that never waits can be finished without an event loop")
