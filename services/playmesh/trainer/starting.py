"""What a trainer starts from: a checkpoint, the newest model, another run's weights, or random ones."""

import ast
import contextlib
import functools
import logging
from pathlib import Path
from typing import Any

from playmesh import plugins
from playmesh.errors import InputError
from playmesh.launch import disk
from playmesh.models.local import model_metadata
from playmesh.networks.board import Board
from playmesh.rules.base import Game
from playmesh.store import damage, exported, files
from playmesh.store.run import RunDirectory
from playmesh.store.run_config import Config
from playmesh.trainer import checkpoints, recovery
from playmesh.trainer.replay import Replay
from playmesh.trainer.trainee import Trainee

log = logging.getLogger(__name__)

SAME_AT_ANY_SIZE = ("game", "encoding", "seats", "network.name")


class Start:
    def __init__(self, config: Config, game: Game, trainee: Trainee, replay: Replay) -> None:
        self._run, self._settings, self._game = config.run, config.settings.trainer, game
        self.trainee, self._replay = trainee, replay  # which is replaced if the network has grown
        self.tried_at = 0  # the step at which a larger network was last tried
        self._network = config.settings.network
        self.built_for = {**model_metadata(game), "network.name": config.settings.network.name}
        self.version = recovery.last_version(config.run, game)  # the last that was published

    def resume(self, outage: disk.Outage) -> bool:
        """Whether the run has a checkpoint of the weights that it goes on with."""
        run, game = self._run, self._game
        checkpoints.settle_growth(run.checkpoints, self._network.model_dump_json())
        (state, damaged), model = checkpoints.load_newest(run.checkpoints), recovery.newest_model(run, game)
        if not model and (state or self.version):
            self.version = max(self.version, recovery.last_version_played(run, game))
        if state:
            self._restore(state, run.path)
            self._replay.positions, self._replay.training_debt = state["positions"], state["owed"]
            self._replay.abandoned = state.get("abandoned", [])
            self._replay.study.through, self.tried_at = state.get("studied", 0), state.get("tried_at", 0)
            if (lost := state["positions"] - run.chunks.listing().positions) > 0:
                log.warning(
                    "%s lacks %s positions that it had; training goes on without them",
                    run.chunks.folder,
                    f"{lost:,}",
                )
        recovered = False
        if model and recovery.is_ahead(model, state) and not (recovered := self._recover(model)) and state:
            log.warning("the newest checkpoint is lost, and version %d cannot replace it", model.version)
        if not (state or recovered) and (damaged or self.version):
            # Nothing is moved, or the next start would publish random weights over what the run has learned.
            raise InputError(
                f"{run.path} has been trained, but no checkpoint in {run.checkpoints} can be read"
                + (f" ({damaged[0]})" if damaged else "")
                + f", and {run.models.root} has no trained model of it. Restore one of them, or give "
                "another --run-dir for a new run"
            )
        for checkpoint in damaged:
            outage.insist(functools.partial(damage.set_aside, run, checkpoint))
        if state or recovered:
            log.info("resumed at step %d, with %s", self.trainee.learner.steps, self.trainee)
        else:
            self._start_afresh()
        return bool(state) and not recovered

    def go_back(self) -> bool:
        """To the version that `up --from-version` named, if any. Steps and versions still count upwards."""
        run, steps, earlier = self._run, self.trainee.learner.steps, self.trainee
        if (version := files.read_json(run.go_back_file)) is None:
            return False
        weights = state = None
        if isinstance(version, int) and (model := recovery.read_model(run, self._game, version)):
            # A model file lacks the optimiser, and the heads that only training uses.
            state, _ = checkpoints.load_newest(run.checkpoints, model.steps or 0)
            with contextlib.suppress(InputError):  # its size is that of another kind of network
                earlier = self.trainee.at(model.size)
                if not state or state.get("size", {}) != model.size:
                    state = {"average": earlier.learner.average_weights(), "optimiser": None}
                weights = earlier.publisher.completed({**state["average"], **model.weights}, version)
        if not (weights and state):
            run.go_back_file.unlink()
            raise InputError(
                f"cannot go back to version {version}: it is damaged, or is from before `grow`. "
                "The run is unchanged"
            )
        earlier.learner.restore({**state, "network": weights, "average": weights, "steps": steps + 1})
        self.trainee, study = earlier, self._replay.study
        study.through = state.get("studied", study.through)
        self._replay.abandoned.append((version + 1, self.version))
        self._replay.training_debt = 0
        log.info("going on from version %d, without training on the later versions' games", version)
        return True

    def _recover(self, model: recovery.Published) -> bool:
        trainee = self.trainee.at(model.size)
        if not (weights := trainee.publisher.completed(model.weights, model.version)):
            return False
        positions, steps = self._run.chunks.listing().positions, model.steps
        if steps is None:  # about as many as its games have earned
            steps = int((model.version > 1) * positions * self._settings.replay_ratio / self._settings.batch)
        if not steps and self.version > model.version:
            return False  # it is where the run began
        trainee.learner.restore({"network": weights, "average": weights, "optimiser": None, "steps": steps})
        self.trainee = trainee
        if steps:
            if positions:  # self-play waits for the study
                imported = self._run.imported.listing().chunks
                self._replay.study.through = max((chunk.nanoseconds for chunk in imported), default=0)
            self._replay.positions, self._replay.training_debt = positions, 0
            log.warning(
                "the newest checkpoint is lost, so training goes on from the weights of version %d",
                model.version,
            )
        return True

    def _start_afresh(self) -> None:
        if source := self._settings.init_from:
            state = self._state_in(Path(source))
            self.trainee = self.trainee.at(state.get("size", {}))
            weights, built_for, network = state["average"], state["built_for"], self.trainee.learner.network
            if isinstance(network, Board) and built_for.get("board") not in (None, self.built_for["board"]):
                weights = network.resized(weights, ast.literal_eval(built_for["board"])[1:])
                built_for = self.built_for | {key: built_for[key] for key in SAME_AT_ANY_SIZE}
            if exported.is_export(Path(source)):  # which lacks the heads that only training uses
                weights = {**network.state_dict(), **weights}
            fresh = {"network": weights, "average": weights, "optimiser": None, "steps": 0}
            self._restore({**fresh, "built_for": built_for, "size": self.trainee.size}, Path(source))
        log.info("starting from %s", f"the weights of {source}" if source else "random weights")

    def _state_in(self, source: Path) -> dict[str, Any]:
        if exported.is_export(source):
            if not (model := recovery.read_file(path := exported.newest_model(source))):
                raise InputError(f"trainer.init_from: {path} is damaged")
            self.trainee = self.trainee.at(model.size)
            own = self.trainee.learner.network.state_dict()
            weights = {name: weight for name, weight in model.weights.items() if name in own}
            built_for = model.metadata | {"network.name": self._network.name}
            return {"average": weights, "built_for": built_for, "size": model.size}
        state, damaged = checkpoints.load_newest(RunDirectory(source).checkpoints)
        for checkpoint in damaged:
            log.warning("skipping: %s", checkpoint)
        if state is None:
            raise InputError(f"trainer.init_from: there is no checkpoint in {source} that can be read")
        return state

    def _restore(self, state: dict[str, Any], source: Path) -> None:
        theirs = state["built_for"]
        for key, ours in reversed(self.built_for.items()):
            if theirs.get(key) != ours:
                raise InputError(
                    f"the weights in {source} do not fit this run: they have {key} {theirs.get(key)}, "
                    f"not {ours}. The game.* and network.* settings must agree"
                )
        with plugins.blamed_on(f"the network has changed since the weights in {source} were saved"):
            self.trainee = self.trainee.at(state.get("size", {}))
            self.trainee.learner.restore(state)
