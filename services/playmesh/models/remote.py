"""The evaluator that calls the inference service."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Sequence

import grpc
import numpy as np

from playmesh import progress
from playmesh.errors import PlaymeshError
from playmesh.models import compact
from playmesh.models.local import LocalEvaluator, NotFinite, checked, joined
from playmesh.rpc import security
from playmesh.rules.base import POLICY, ROWS, VALUE, Array, Game
from playmesh.search.evaluator import Evaluator, Prediction
from playmesh.store.files import DiskFull
from playmesh.store.run_config import Config
from playmesh_client import AsyncClient, RequestError
from playmesh_client._wire import COLUMNS

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES, MAX_ANSWER_BYTES = 2**22, 2**27
RETRY_SECONDS = 0.1
READY_SECONDS = 5
PATIENCE_SECONDS = 30  # after which a caller says that it is waiting and asks again
_OVERLOADED = (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.RESOURCE_EXHAUSTED)
_NO_SUCH_VERSION = (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION)
_ABSENT = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def _parts_of(game: Game, rows: Array) -> list[slice]:
    """For requests that keep within the service's limits."""
    most = max(1, min(MAX_REQUEST_BYTES // rows.shape[1], MAX_ANSWER_BYTES // (4 * game.shape.actions)))
    return [slice(at, at + most) for at in range(0, len(rows), most)]


class RemoteEvaluator:
    """Waits out a service that is starting, restarting or has moved to another port."""

    def __init__(self, game: Game, config: Config, priority: int = 0, replica: int = 0) -> None:
        """Callers with consecutive `replica` numbers spread over the host's inference processes."""
        self._game, self._config, self._priority, self._replica = game, config, priority, replica
        self._token = security.token(config.settings.security)
        self._client: AsyncClient | None = None
        self._last_heard, self._is_compact = time.monotonic(), True

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator["RemoteEvaluator"]:
        follower = asyncio.create_task(self._follow_address())
        try:
            yield self
        finally:
            follower.cancel()
            if self._client:
                await self._client.close()

    async def _follow_address(self) -> None:
        settings, run = self._config.settings, self._config.run
        # Behind TLS, the service has a private socket for the mesh's own use.
        configured = ":0" if settings.security.tls_cert else settings.inference.address
        address = None
        while True:
            live = run.replicas("inference") or [0]
            number = live[self._replica % len(live)]
            found = None
            with contextlib.suppress(OSError):
                found = run.find_address(f"inference-{number}", ":0" if number else configured)
            if found and found != address:
                address, old, self._client = found, self._client, AsyncClient(found, token=self._token)
                if old:
                    await old.close()
            await asyncio.sleep(2 * RETRY_SECONDS)

    async def is_ready(self) -> bool:
        """Whether the service answers within a few seconds, and has a model."""
        with contextlib.suppress(RequestError):
            return self._client is not None and await self._client.is_ready(timeout=READY_SECONDS)
        return False

    async def __call__(
        self, rows: Array, moves: Array, version: int | None = None, wanted: Sequence[str] = ()
    ) -> Prediction:
        """Raises RequestError if the service cannot give the `version` that is asked for."""
        parts = _parts_of(self._game, rows)
        return joined([await self._infer(rows[part], moves[part], version, wanted) for part in parts])

    async def policies(self, rows: Array, moves: Array) -> Prediction:
        """Its values are 0, which spares the service the critic."""
        return await self(rows, moves, wanted=[POLICY])

    def of_version(self, version: int) -> Evaluator:
        async def evaluate(rows: Array, moves: Array) -> Prediction:
            try:
                prediction = await self(rows, moves, version)
            except RequestError as error:
                raise PlaymeshError(error.message) from None
            progress.note()
            return prediction

        return evaluate

    async def _infer(
        self, rows: Array, moves: Array, pinned: int | None, wanted: Sequence[str]
    ) -> Prediction:
        rows.flags.writeable = False  # this view, which the client then need not copy
        while True:
            inputs = compact.inputs(self._game.shape, rows, moves) if self._is_compact else {ROWS: rows}
            cause = "it has not started on this host"
            try:
                if self._client:
                    outputs, version = await self._client.infer(
                        self._game.name,
                        inputs,
                        version=pinned,
                        priority=self._priority,
                        timeout=PATIENCE_SECONDS,
                        outputs=wanted,
                    )
                    prediction = checked(
                        self._game,
                        moves,
                        outputs[POLICY],
                        np.zeros((len(rows), self._game.shape.seats), np.float32)
                        if wanted
                        else outputs[VALUE],
                        version,
                        POLICY + COLUMNS in inputs,
                    )
                    self._last_heard = time.monotonic()
                    return prediction
            except NotFinite as error:
                cause = str(error)
                await self._withdraw(version, rows, moves)
            except RequestError as error:
                if error.code in _NO_SUCH_VERSION and pinned is not None:
                    raise
                if error.code not in (*_OVERLOADED, *_ABSENT) and list(inputs) != [ROWS]:
                    log.info("sending plain tensors, since compact ones were refused: %s", error)
                    self._is_compact = False  # another server, such as Triton, has no such extension
                    continue
                if error.code not in (*_OVERLOADED, *_ABSENT):
                    raise PlaymeshError(f"the inference service refused a request: {error}") from None
                cause = error.message
            if time.monotonic() > self._last_heard + PATIENCE_SECONDS:
                self._last_heard = time.monotonic()
                log.warning("waiting for the inference service: %s", cause)
            await asyncio.sleep(RETRY_SECONDS)

    async def _withdraw(self, version: int, rows: Array, moves: Array) -> None:
        """The inference service then goes back to an earlier version, and the search asks again."""
        run, name = self._config.run, self._game.name
        if run.models.is_withdrawn(name, version) or not run.models.file(name, version).exists():
            return
        try:
            await LocalEvaluator.load(self._game, run.models, version)(rows, moves)
        except PlaymeshError as error:
            log.warning("%s, so it is withdrawn", error)
            with contextlib.suppress(DiskFull):
                run.models.withdraw(name, version, str(error))
        else:  # one host's fault must not take a version from the others
            raise PlaymeshError(
                f"the inference service returned NaN or infinity from version {version}, which is sound on "
                "the CPU; set inference.precision=fp32, or run `playmesh doctor`"
            )
