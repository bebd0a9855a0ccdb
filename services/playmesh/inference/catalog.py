"""The models being served. New versions are loaded, checked and warmed in a thread, then swapped in."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from cachetools import LRUCache
from grpc import StatusCode

from playmesh.backends.errors import ModelError
from playmesh.backends.model import Model
from playmesh.errors import PlaymeshError
from playmesh.inference import triton_config
from playmesh.inference.metrics import InferenceMetrics
from playmesh.inference.served import Served
from playmesh.inference.versions import Opener, stamp
from playmesh.models.loader import Loader
from playmesh.store import files
from playmesh.store.models import ModelRepository
from playmesh_client import RequestError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
LOG_SECONDS = 60  # between messages about routine swaps
REPUBLISH_SECONDS = 30  # for a trainer that is starting to replace withdrawn versions
WITHDRAWN = "has been withdrawn for returning NaN or infinity"
LEFT_OUT = "is left out by its version_policy"
# A run's next version waits until the last swap has taken no more than this share of the serving time.
SWAP_SHARE, LONGEST_SWAP_WAIT = 0.0075, 300
MAX_PINNED = 8  # versions loaded because a caller named them; the least recently used goes first
MAX_REFUSALS = 1000  # remembered, so that a bad file is not loaded again until it changes


class Catalog:
    def __init__(
        self,
        repository: ModelRepository,
        loader: Loader,
        metrics: InferenceMetrics,
        *,
        own_model: str | None = None,
        newest_allowed: Callable[[], int | None] = lambda: None,
    ) -> None:
        """`own_model` names the model that a run's trainer will publish.

        It must keep the tensors of its first version, and give finite outputs.
        """
        self.repository, self.loader, self._metrics = repository, loader, metrics
        self._own_model, self._newest_allowed = own_model, newest_allowed
        self.current: dict[str, Served] = {}
        self.is_ready = False  # every model in the repository is being served
        self._references: dict[str, Model] = {}  # whose tensors a new version must have
        self._pinned = LRUCache[tuple[str, int], Served](MAX_PINNED)
        self._pinning, self._opener = asyncio.Lock(), Opener(loader)
        self._strays: set[str] = set()  # that have been warned of
        self._unwanted: set[str] = set()  # models that have none of the versions which their policy names
        # One thread, since on many cores threads use different heaps, and each keeps a loading's memory.
        self._swapping = ThreadPoolExecutor(1, "swaps")
        self._refusals: dict[tuple[str, int], tuple[object, str]] = {}  # the files' stamp, and why
        self.next_swap = 0.0  # the earliest time for one, by the monotonic clock
        self._logged, self._last_usable = -float("inf"), time.monotonic()

    async def find(self, name: str, version: str = "") -> Served:
        """A name or version from outside never becomes a path unless the repository lists it."""
        served = self.current.get(name)
        if served is None:
            refusals = [
                f"version {v} was refused: {why}"
                for (n, v), (_, why) in sorted(self._refusals.copy().items())
                if n == name
            ]
            if name == self._own_model:
                waiting = f"the trainer has not yet published a usable {name} model"
                raise RequestError(StatusCode.UNAVAILABLE, "; ".join([waiting, *refusals[-1:]]))
            if refusals:
                raise RequestError(StatusCode.FAILED_PRECONDITION, f"{name} {refusals[-1]}")
            if name in self._unwanted:
                raise RequestError(StatusCode.FAILED_PRECONDITION, f"every version of {name} {LEFT_OUT}")
            known = ", ".join(sorted(self.current)) or "none"
            raise RequestError(StatusCode.NOT_FOUND, f"unknown model {name!r:.80}; serving: {known}")
        if not version or version == str(served.version):
            return served
        if not re.fullmatch("[0-9]{1,18}", version):
            raise RequestError(
                StatusCode.NOT_FOUND, f"unknown version {version!r:.40} of {name}: versions are numbers"
            )
        key = (name, int(version))
        if self.repository.is_withdrawn(*key):
            raise RequestError(StatusCode.FAILED_PRECONDITION, f"{name} version {version} {WITHDRAWN}")
        if key not in self._pinned:
            return await asyncio.shield(self._pin(*key))  # a caller that gives up does not waste the loading
        return self._pinned[key]

    async def _pin(self, name: str, version: int) -> Served:
        async with self._pinning:
            if served := self._pinned.get((name, version)):
                return served
            if version not in (versions := self.repository.versions(name)):
                message = f"unknown version {version} of {name}; the newest are {versions[-5:]}"
                raise RequestError(StatusCode.NOT_FOUND, message)
            if version not in self._offered(name):
                raise RequestError(StatusCode.NOT_FOUND, f"{name} version {version} {LEFT_OUT}")
            try:
                served = await asyncio.to_thread(
                    self._load, name, version, like_reference=name == self._own_model
                )
            except ModelError as error:
                message = f"{name} version {version} was refused: {error}"
                raise RequestError(StatusCode.FAILED_PRECONDITION, message) from None
            self._pinned[name, version] = served
            return served

    def loaded(self) -> list[Served]:
        return [*self.current.values(), *self._pinned.values()]

    def index(self) -> list[tuple[str, int, str]]:
        """Each name and version in the repository, and why it was refused, if it was."""

        def why(name: str, version: int) -> str:
            if self.repository.is_withdrawn(name, version):
                return WITHDRAWN
            return self._refusals.get((name, version), (None, "" if version in offered[name] else LEFT_OUT))[
                1
            ]

        offered = {name: set(self._offered(name)) for name in self.repository.names()}
        return [
            (name, version, why(name, version))
            for name in offered
            for version in self.repository.versions(name)
        ]

    def _policy(self, name: str) -> triton_config.VersionPolicy:
        """Self-play must get the trainer's newest version, whatever a file says."""
        is_own = name == self._own_model
        return triton_config.VersionPolicy() if is_own else triton_config.policy(self.repository.root / name)

    def _candidates(self, name: str) -> list[int]:
        """The highest good one is served to callers that name none."""
        specific = self._policy(name).specific
        return [version for version in self.repository.versions(name) if not specific or version in specific]

    def _offered(self, name: str) -> list[int]:
        """To callers that name a version."""
        served = [self.current[name].version] if name in self.current else []
        return self._candidates(name)[-self._policy(name).latest :] + served

    async def poll(self) -> None:
        def refresh(pinned: list[Served]) -> list[Served]:
            self.refresh()
            return [
                served
                for served in pinned
                if self._has_changed(served) or served.version not in self._offered(served.name)
            ]

        loop = asyncio.get_running_loop()
        for served in await loop.run_in_executor(self._swapping, refresh, list(self._pinned.values())):
            self._pinned.pop((served.name, served.version), None)

    def refresh(self) -> None:
        """Serve the newest good version of each model. Requests under way keep the one they began with."""
        names = self.repository.names()
        listed = {name: self._candidates(name) for name in {*names, *self.current}}
        unwanted = {name for name in names if not listed[name] and name != self._own_model}
        for name in sorted(unwanted - self._unwanted):
            log.warning("every version of %s %s", name, LEFT_OUT)
        self._unwanted = unwanted
        for name, version in self._refusals.copy():
            if version not in listed.get(name, ()):
                self._refusals.pop((name, version), None)
        for name, versions in sorted(listed.items()):
            if name == self._own_model:
                self._refresh_own(name)
                continue
            served = self.current.get(name)
            self._follow(name, versions)
            if served and self.current[name] is served and served.version not in versions:
                log.warning(
                    "no longer serving %s: version %d is gone, and no other is good", name, served.version
                )
                self._drop(name)
                # Whatever takes its name is a new model, and may have other tensors.
                del self._references[name]
                self.loader.forget(name)
                for version in versions:
                    self._refusals.pop((name, version), None)
        self._warn_of_strays()
        wanted = {*names, self._own_model} if self._own_model else {*names}
        self.is_ready = bool(self.current) and wanted <= self.current.keys()

    def _refresh_own(self, name: str) -> None:
        """If its files are deleted, it is served from memory until the trainer publishes again."""
        served = self.current.get(name)
        if not (served or self.repository.versions(name)):
            return
        usable = self.repository.usable_versions(name)
        if usable or not self.repository.versions(name):
            self._last_usable = time.monotonic()
        elif time.monotonic() > self._last_usable + REPUBLISH_SECONDS:
            raise PlaymeshError(f"every version of {name} {WITHDRAWN}")
        if name not in self._references:
            any(self._take_as_reference(name, version) for version in usable)
        if usable and served and self.repository.is_withdrawn(name, served.version):
            log.warning("%s version %d %s", name, served.version, WITHDRAWN)
            self._metrics.loads.labels("refused").inc()
            self._drop(name)
        if usable and (allowed := self._newest_allowed()) is not None:
            newest = max(allowed, usable[0], served.version if served else 0)
            usable = [version for version in usable if version <= newest]
        self._follow(name, usable)

    def _follow(self, name: str, versions: list[int]) -> None:
        if not (served := self.current.get(name)):
            any(self._serve(name, version) for version in reversed(versions))
            return
        wanted = versions  # if it has been deleted, an older one will do
        if served.version in versions:
            wanted = versions[versions.index(served.version) + (not self._has_changed(served)) :]
        if wanted and (name != self._own_model or time.monotonic() >= self.next_swap):
            self._swap(name, wanted[::-1])

    def _has_changed(self, served: Served) -> bool:
        return stamp(self.repository.file(served.name, served.version)) != served.stamp

    def _drop(self, name: str) -> None:
        self.current = {key: served for key, served in self.current.items() if key != name}

    def _warn_of_strays(self) -> None:
        strays = {
            f"{name}/{stray}"
            for name in files.names(self.repository.root)
            for stray in self.repository.strays(name)
        }
        for stray in sorted(strays - self._strays):
            log.warning("%s is not served: each version goes in <name>/<number>/model.onnx, once", stray)
        self._strays = strays

    def _swap(self, name: str, newest_first: list[int]) -> None:
        began, taken = time.monotonic(), self.loader.serving_seconds_taken()
        first_loads = self.loader.first_loads
        if not any(self._serve(name, version) for version in newest_first):
            return  # a refusal is remembered, and costs nothing the next time
        cost = self.loader.serving_seconds_taken() - taken
        self._metrics.swap_seconds.inc(cost)
        # A first load costs many times what the next will, and waiting for it would leave self-play stale.
        if name == self._own_model and self.loader.first_loads == first_loads:
            self.next_swap = began + min(cost / SWAP_SHARE, LONGEST_SWAP_WAIT)

    def _take_as_reference(self, name: str, version: int) -> bool:
        with contextlib.suppress(ModelError):
            self._references[name] = self._load(name, version, like_reference=False).model
        return name in self._references

    def _serve(self, name: str, version: int) -> bool:
        try:
            served = self._load(name, version, like_reference=True)
        except ModelError:
            return False
        is_routine = name in self.current and version > self.current[name].version
        if not is_routine or time.monotonic() > self._logged + LOG_SECONDS:
            self._logged = time.monotonic()
            log.info("serving %s version %d", name, version)
        self._references[name] = served.model
        self._metrics.loads.labels("loaded").inc()
        self.current = {**self.current, name: served}
        if name == (self._own_model or name):
            self._metrics.version.set(version)
            with contextlib.suppress(OSError):
                file = self.repository.file(name, version)
                written = time.monotonic() - max(time.time() - file.stat().st_mtime, 0) * (not is_routine)
                self._metrics.age.set_function(lambda: time.monotonic() - written)
        return True

    def _load(self, name: str, version: int, like_reference: bool) -> Served:
        path = self.repository.file(name, version)
        found = stamp(path)  # first, so that a change during the loading is seen next time
        refused_stamp, why = self._refusals.get((name, version), (None, ""))
        if refused_stamp == found:
            raise ModelError(why)
        try:
            like = self._references.get(name) if like_reference else None
            served = self._opener.open(name, version, path, like, name == self._own_model)
            served.stamp = found
        except ModelError as error:
            if len(self._refusals) >= MAX_REFUSALS:
                self._refusals.clear()
            self._refusals[name, version] = (found, str(error))
            self._metrics.loads.labels("refused").inc()
            log.warning("refused %s version %d: %s", name, version, error)
            raise
        self._refusals.pop((name, version), None)
        return served
