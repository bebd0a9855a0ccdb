"""The agent service that the page asks: the run's own while that runs, or else one that is started for it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import grpc

from playmesh.config.settings import Settings
from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.launch.processes import Child, Launch
from playmesh.rpc import ports, security
from playmesh.store.run_config import Config
from playmesh_client import AsyncAgentClient, RequestError

POLL_SECONDS = 0.1
START_SECONDS = 300  # a first start has to compile
ANSWER_SECONDS = 120
IDLE_SECONDS = 900  # after which one that was started is stopped


class Agent:
    def __init__(self, options: Options, config: Config, versions: Callable[[], list[int]]) -> None:
        self._options, self._run, self._versions = options, config.run, versions
        self.settings: Settings = config.settings
        self._token = security.token(config.settings.security)
        self._child: Child | None = None
        self._address, self._newest = "", 0  # the child's
        self._idle: asyncio.TimerHandle | None = None

    def _of_the_run(self) -> str | None:
        is_up = self._run.replicas("agent") and self._run.replicas("inference")
        return self._run.find_address("agent-local", ":0") if is_up else None

    def wake(self) -> str:
        """Returns an address, at which an agent may still be starting."""
        if address := self._of_the_run():
            self.stop()
            return address
        if self._child and (ending := self._child.ending()):
            self.stop()
            raise PlaymeshError(f"the agent service {ending}")
        if not self._child:
            with ports.bound("127.0.0.1", 0) as probe:
                self._address, self._newest = f"127.0.0.1:{probe.getsockname()[1]}", self._versions()[-1]
            private = [f"agent.address={self._address}", "security.tls_cert=", "security.tls_key="]
            self._child = Child(
                "agent", Launch(self._options, unrecorded=private, flags={"agent": ["--alone"]})
            )
        self._child.has_spoken()  # so that there is room for the cause of its death
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.stop)
        return self._address

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()  # it has nothing to save
            child.close()

    async def _ready(self) -> str:
        for _ in range(int(START_SECONDS / POLL_SECONDS)):
            address = self.wake()
            with contextlib.suppress(OSError):
                if address.startswith("unix:"):
                    _, writer = await asyncio.open_unix_connection(address.removeprefix("unix:"))
                else:
                    _, writer = await asyncio.open_connection(*ports.split(address))
                writer.close()
                return address
            await asyncio.sleep(POLL_SECONDS)
        raise PlaymeshError(f"the agent service has not started in {START_SECONDS} s")

    @contextlib.asynccontextmanager
    async def asking(self, version: int | None) -> AsyncIterator[tuple[AsyncAgentClient, int | None]]:
        """With the version to name. A run thins its old ones, so a game may have to go on with the next."""
        address, versions = await self._ready(), self._versions()
        if version is not None:
            version = next((there for there in versions if there >= version), versions[-1])
        if self._child:  # which stays with the version that was the newest at its start
            version = None if (version := version or versions[-1]) == self._newest else version
        try:
            async with AsyncAgentClient(address, token=self._token, timeout=ANSWER_SECONDS) as client:
                watch = asyncio.create_task(self._close_if_gone(client, address))
                try:
                    yield client, version
                finally:
                    watch.cancel()
        except RequestError as error:
            if error.code == grpc.StatusCode.INVALID_ARGUMENT:
                raise InputError(error.message) from None
            raise PlaymeshError(f"the agent service did not answer: {error.message}") from None

    async def _close_if_gone(self, client: AsyncAgentClient, address: str) -> None:
        """The client would wait long for an agent that has ended, where the next question starts another."""
        while self._of_the_run() == address or (self._child and not self._child.ending()):
            await asyncio.sleep(5 * POLL_SECONDS)
        await client.close()
