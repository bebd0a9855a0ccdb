"""Puts a match's models on the GPU: through the run's inference service, or one started for the match."""

import contextlib
import logging
import os
import socket
import tempfile
import time
import timeit
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from playmesh.config import sources
from playmesh.config.sources import Options
from playmesh.errors import PlaymeshError
from playmesh.evaluation.contest import Contest, Remote
from playmesh.games.base import ROWS, Array
from playmesh.mesh.processes import Launch, Services
from playmesh.models import resources
from playmesh.models.local import joined
from playmesh.search.evaluator import Prediction
from playmesh.store.models import ModelRepository
from playmesh.store.run_config import Config

if TYPE_CHECKING:
    from playmesh_client import Client

log = logging.getLogger(__name__)

WORTH_SECONDS = 10  # of the model's time on the CPU; a shorter match would end before a GPU had started
TIMED_ROWS = 32
START_SECONDS, ANSWER_SECONDS, READY_SECONDS = 300, 60, 2


def choose(config: Config, contest: Contest, cores: int) -> contextlib.AbstractContextManager[Remote] | None:
    """None for the CPU, where a service could only add its own cost."""
    device = config.settings.inference.device
    if device == "cpu" or (device == "auto" and _cpu_seconds(config, contest) < WORTH_SECONDS * cores):
        return None
    try:
        return _served(config, contest) if resources.plan(config.settings).inference[0].gpu else None
    except PlaymeshError as error:  # the run may come from another machine
        log.warning("the match is played on the CPU: %s", error)
        return None


def _cpu_seconds(config: Config, contest: Contest) -> float:
    rows, total = {ROWS: np.zeros((TIMED_ROWS, contest.game.shape.features), np.uint8)}, 0.0
    length = config.calibration.length if config.calibration else min(contest.game.longest, 100) / 2
    for evaluator, simulations in contest.sides:
        seconds = min(timeit.repeat(lambda: evaluator.model.run(rows), number=1, repeat=2))  # noqa: B023
        total += seconds / TIMED_ROWS * (simulations + 1) * contest.games * length / 2
    return total


@contextlib.contextmanager
def _served(config: Config, contest: Contest) -> Iterator[Remote]:
    with contextlib.ExitStack() as stack:
        try:
            remote = _running(config, contest, stack) or _private(config, contest, stack)
        except PlaymeshError as error:
            log.warning("the match is played on the CPU: %s", error)
            remote = None
        yield remote or (lambda _side, _rows, _moves: None)


def _running(config: Config, contest: Contest, stack: contextlib.ExitStack) -> Remote | None:
    """The card's memory is already divided among the run's services, so they come first."""
    from playmesh.rpc import security
    from playmesh_client import Client, RequestError

    run, name = config.run, contest.game.name
    files = [
        (side.evaluator.model.source, run.models.file(name, side.evaluator.version)) for side in contest.sides
    ]
    if 0 not in run.replicas("inference") or any(source != own for source, own in files):
        return None
    if not (address := run.find_address("inference-0", ":0")):
        return None
    client = stack.enter_context(Client(address, token=security.token(config.settings.security)))
    with contextlib.suppress(RequestError):
        if client.is_ready(timeout=READY_SECONDS):
            return _remote(client, contest, [(name, side.evaluator.version) for side in contest.sides])
    return None


def _private(config: Config, contest: Contest, stack: contextlib.ExitStack) -> Remote:
    from playmesh_client import Client, RequestError

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="playmesh-")))
    names = [f"side{number}" for number in range(len(contest.sides))]
    for name, side in zip(names, contest.sides, strict=True):
        source = side.evaluator.model.source
        try:
            model = source if isinstance(source, bytes) else source.read_bytes()
        except OSError as error:
            raise PlaymeshError(f"cannot read {source!s} again: {error.strerror}") from None
        ModelRepository(folder / "models").publish(name, 1, model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {key: value for key, value in config.settings.flat().items() if key.startswith("inference.")}
    settings |= {"inference.address": address, "exporter.address": "127.0.0.1:0"}
    settings |= {f"security.{key}": "" for key in ("tls_cert", "tls_key", "token_file")}
    launch = Launch(
        Options(config=Path(os.devnull), assignments=sources.as_assignments(settings)),
        stack.enter_context((folder / "log").open("w")),
        flags=[f"--model-repository={folder / 'models'}"],
    )
    service, client = (
        stack.enter_context(Services(["inference"], launch)),
        stack.enter_context(Client(address)),
    )
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        service.check()
        with contextlib.suppress(RequestError):
            if client.is_ready(timeout=READY_SECONDS):
                return _remote(client, contest, [(name, 1) for name in names])
        time.sleep(0.1)
    raise PlaymeshError(f"the inference service was not ready in {START_SECONDS} s")


def _remote(client: "Client", contest: Contest, models: Sequence[tuple[str, int]]) -> Remote:
    from playmesh.models import compact, remote
    from playmesh_client import RequestError

    game, is_lost = contest.game, False

    def ask(side: int, rows: Array, moves: Array) -> Prediction:
        (name, version), inputs = models[side], compact.inputs(game.shape, rows, moves)
        outputs, _ = client.infer(name, inputs, version=version, timeout=ANSWER_SECONDS)
        return remote.read_answer(game, moves, inputs, outputs, contest.sides[side].evaluator.version)

    def predict(side: int, rows: Array, moves: Array) -> Prediction | None:
        nonlocal is_lost
        try:
            parts = [] if is_lost else remote.parts_of(game, len(rows))
            return joined([ask(side, rows[part], moves[part]) for part in parts]) if parts else None
        except RequestError as error:
            if not is_lost:
                log.warning("the match goes on with the CPU, since the inference service failed: %s", error)
            is_lost = True
            return None

    return predict
