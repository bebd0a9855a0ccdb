"""Where everything is in a run directory, and the small files by which services find each other."""

import contextlib
import errno
import fcntl
import itertools
import math
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from playmesh.errors import InputError, PlaymeshError
from playmesh.hardware.machine import WORKER, node
from playmesh.store import files
from playmesh.store.chunks import Chunks
from playmesh.store.models import ModelRepository

if TYPE_CHECKING:
    from playmesh.encoding.fingerprint import Fingerprint

# Format 1 has no calibration, and stores a probability for every action. Formats 1 and 2 round features.
FORMAT_VERSION = 3
LEAVING = "to go on as an ordinary run, delete its turn.npz"  # of a repeatable one
PACE_LIFETIME_SECONDS = 10
WORKER_PATIENCE_SECONDS = 60
_claims: dict[str, object] = {}  # the locks that this process holds
os.register_at_fork(after_in_child=_claims.clear)


class Pace(NamedTuple):
    """The trainer's word to self-play."""

    games: int  # in the whole run
    hold: bool  # the trainer is behind
    positions: int = 0  # in the whole run


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings_file = path / "run.toml"
        self.name = path.resolve().name
        self.log_file = path / "logs" / f"{socket.gethostname()}.log"
        self.fingerprint_file = path / "encoding.json"
        self.defaults_file = path / "defaults.json"
        self.calibration_file = path / "calibration.json"
        self.numbering_file = path / "versions.json"
        self.history_file = path / "history.json"
        self.summary_file = path / "summary.json"
        self.standings_file = path / "arena" / "standings.json"
        self.go_back_file = path / "go_back.json"  # a version's number, until the trainer has gone back to it
        self.progress_file = path / "live" / "progress.json"  # the share of the way to `up`'s goal
        self.checkpoints = path / "checkpoints"
        self.turn_file = path / "turn.npz"  # of a repeatable run
        self.metrics = path / "metrics"
        self.chunks = Chunks(path / "games")
        self.imported = Chunks(path / "imported" / "games")
        self.guesses_file = path / "imported" / "guesses.json"
        self.models = ModelRepository(path / "models")
        self._pace_file = path / "live" / "pace.json"
        self._pace_heard: tuple[object, float] = (None, -math.inf)  # its last content, and when that came

    def has_begun(self) -> bool:
        return bool(self.models.names() or files.names(self.checkpoints))

    def refuse_if_repeatable(self) -> None:
        if self.turn_file.exists():
            raise InputError(f"{self.path} is a repeatable run, which only `playmesh up` resumes; {LEAVING}")

    def fingerprint(self) -> "Fingerprint | None":
        from playmesh.encoding.fingerprint import Fingerprint

        return (
            files.read_record(self.fingerprint_file, Fingerprint) if self.fingerprint_file.exists() else None
        )

    def _on_this_host(self, name: str) -> Path:
        return self.path / "live" / node() / name

    def _address_file(self, service: str) -> Path:
        return self._on_this_host(f"{service}.address")

    def record_address(self, service: str, address: str) -> None:
        files.write(self._address_file(service), address.encode(), durable=False)

    def find_address(self, service: str, configured: str) -> str | None:
        """Where to call a service. For port 0, that is where it last listened on this host, if ever."""
        if not configured.endswith(":0"):
            return configured
        return (files.read(self._address_file(service)) or b"").decode(errors="replace") or None

    def write_pace(self, pace: Pace) -> None:
        files.write_json(self._pace_file, {**pace._asdict(), "time": time.time()}, durable=False)

    def read_pace(self) -> Pace:
        """A trainer that has fallen silent holds up only workers, whose games would teach nothing."""
        said, silence = self._last_pace()
        is_away = silence > WORKER_PATIENCE_SECONDS and WORKER in os.environ
        return said._replace(hold=is_away or (said.hold and silence < PACE_LIFETIME_SECONDS))

    def trainer_silence(self) -> float:
        return self._last_pace()[1]

    def _last_pace(self) -> tuple[Pace, float]:
        with contextlib.suppress(PlaymeshError, OSError, LookupError, TypeError):
            said = files.read_json(self._pace_file)
            if said != self._pace_heard[0]:  # its own time is by another host's clock
                self._pace_heard = (said, time.monotonic())
            return Pace(said["games"], said["hold"], said["positions"]), time.monotonic() - self._pace_heard[
                1
            ]
        return Pace(0, False), math.inf

    def sweep(self) -> None:
        """Remove the half-written files of killed processes."""
        nested = [self.imported.folder, *self.models.root.glob("*/"), *self._pace_file.parent.glob("*/")]
        now = files.clock(self.path)
        for folder in (self.path, *self.path.glob("*/"), *nested):
            files.sweep(folder, now)

    @contextlib.contextmanager
    def sole(self, service: str) -> Iterator[None]:
        """Be the run's only such service."""
        with _locked(self.path / "live" / f"{service}.lock") as held:
            if not held:
                raise PlaymeshError(f"another {service} is already running on {self.path}")
            yield

    def is_in_use(self) -> bool:
        """By an `up` or a trainer."""
        for service in ("up", "trainer"):
            with _locked(self.path / "live" / f"{service}.lock") as was_free:
                if not was_free:
                    return True
        return False

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Waits for any other process that is starting the run."""
        while True:
            with _locked(self.path / "live" / "start.lock") as held:
                if held:
                    yield
                    return
            time.sleep(0.05)

    @contextlib.contextmanager
    def replica(self, service: str) -> Iterator[int]:
        """Take the lowest number that no such service on this host has."""
        for number in itertools.count():
            with _locked(self._on_this_host(f"{service}-{number}.lock")) as held:
                if held:
                    yield number
                    return

    def replicas(self, service: str) -> list[int]:
        """The numbers that other processes hold. Asking would free one that this process holds."""
        return _held(self.path / "live" / node(), service)

    def replicas_everywhere(self, service: str, own: int) -> int:
        """How many such services the run has, on all hosts. This process is number `own` on its host."""
        hosts = (self.path / "live").glob("*/")
        return 1 + sum(len(_held(host, service, own if host.name == node() else None)) for host in hosts)


def _held(host: Path, service: str, spared: int | None = None) -> list[int]:
    numbers = []
    for number in itertools.count():
        if not (path := host / f"{service}-{number}.lock").exists():
            break
        try:
            if number != spared:
                with path.open("r+") as file:
                    os.lockf(file.fileno(), os.F_TEST, 0)
        except OSError:
            numbers.append(number)
    return numbers


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Whether the lock was free."""
    # A record lock does not keep out its own process's threads, and any of them would free it.
    claim, key = object(), os.path.realpath(path)
    if _claims.setdefault(key, claim) is not claim:
        yield False
        return
    try:
        with _record_lock(path) as held:
            yield held
    finally:
        _claims.pop(key, None)


@contextlib.contextmanager
def _record_lock(path: Path) -> Iterator[bool]:
    """It dies with its process, and works on NFS."""
    with files.writing_errors(path):
        files.make_folder(path.parent)
        file = path.open("a")
    with file:
        held = True
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise PlaymeshError(f"cannot lock {path}: {error.strerror}") from None
            held = False
        yield held
