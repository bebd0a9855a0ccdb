"""Restarts the services that die or hang, and gives up on one that keeps doing so."""

import contextlib
import logging
import math
import signal
import time

import psutil

from playmesh.config.sources import Options
from playmesh.errors import InputError, PlaymeshError
from playmesh.launch import lifetime
from playmesh.launch.heartbeat import STOP_SECONDS
from playmesh.launch.processes import Child, Launch, Services

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.25, 8.0
# Deaths in a row that stop the run, and the seconds of work that end a row. A signal from outside says less
# about the service than a failure of its own.
OWN_DEATHS, OWN_SECONDS = 5, 120
OUTSIDE_DEATHS, OUTSIDE_SECONDS = 10, 5
ANY_DEATHS, ANY_SECONDS = 50, 600  # which catches a service that keeps outgrowing the memory
OUTSIDE = (0, -signal.SIGKILL, -signal.SIGTERM)
# Training goes on without these, and they are tried again now and then.
DISPENSABLE, DISPENSABLE_WAIT_SECONDS = ("arena", "agent", "exporter", "web"), 600
BUSY_PATIENCE = 20  # times as long, for a silent service that is starting or computing
IDLE_CORES = 0.03


class Deaths:
    """One service's record."""

    def __init__(self) -> None:
        self._in_a_row = self._short_lives = 0

    def add(self, worked: float, from_outside: bool) -> float:
        """Returns how long to wait before a restart. Raises if there should be none."""
        most, steady = (OUTSIDE_DEATHS, OUTSIDE_SECONDS) if from_outside else (OWN_DEATHS, OWN_SECONDS)
        self._in_a_row = 1 if worked >= steady else self._in_a_row + 1
        self._short_lives = 1 if worked >= ANY_SECONDS else self._short_lives + 1
        if self._in_a_row >= most or self._short_lives >= ANY_DEATHS:
            raise PlaymeshError(f"{self._in_a_row if self._in_a_row >= most else ANY_DEATHS} times in a row")
        return min(FIRST_WAIT_SECONDS * 2.0 ** (self._in_a_row - 1), LONGEST_WAIT_SECONDS)


class _Watch:
    """Whether one child has hung."""

    def __init__(self, child: Child, now: float) -> None:
        self._child = child
        self.first_heard = math.inf
        self.last_heard = self._checked = now
        self._cpu = 0.0
        self.hung_at: float | None = None
        self.was_paused = False

    def look(self, now: float, patience: float) -> None:
        if self._child.has_spoken():
            self.first_heard, self.last_heard = min(self.first_heard, now), now
            self._checked, self._cpu = now, self._cpu_seconds()
        elif self.hung_at is None and now > self._checked + patience:
            cpu = self._cpu_seconds()
            # Start-up can be idle for long too, when the libraries come over a network.
            idle = cpu - self._cpu < IDLE_CORES * patience and self.first_heard < now
            self._checked, self._cpu = now, cpu
            self.was_paused = self._is_paused()
            if idle or self.was_paused or now > self.last_heard + BUSY_PATIENCE * patience:
                silence = now - self.last_heard
                log.warning("the %s service has not responded for %.0f s", self._child.name, silence)
                self.hung_at = now
                self._child.ask_to_stop()
        if self.hung_at is not None and now > self.hung_at + STOP_SECONDS:
            self._child.process.kill()

    def _cpu_seconds(self) -> float:
        with contextlib.suppress(psutil.Error):
            return sum(psutil.Process(self._child.process.pid).cpu_times()[:2])
        return self._cpu

    def _is_paused(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._child.process.pid).status() == psutil.STATUS_STOPPED
        return False


class Supervisor:
    def __init__(self, services: Services, hang_seconds: float) -> None:
        self._services, self._patience = services, hang_seconds or math.inf
        # A clock that stands still while the whole job is suspended, when nobody can be expected to speak.
        self._now, self._polled = 0.0, time.monotonic()
        self._watches = [_Watch(child, self._now) for child in services.children]
        self._deaths = [Deaths() for _ in services.children]
        self._restarts: dict[int, float] = {}  # when, by place

    def start(self, name: str) -> None:
        """One more service."""
        self._services.children.append(child := Child(name, self._services.launch))
        self._watches.append(_Watch(child, self._now))
        self._deaths.append(Deaths())

    def poll(self) -> None:
        """Call several times a second. Raises when the run cannot go on."""
        before, self._polled = self._polled, time.monotonic()
        self._now += min(self._polled - before, 1.0)
        children = self._services.children
        for place, child in enumerate(children):
            if place in self._restarts:
                if self._now >= self._restarts[place]:
                    del self._restarts[place]
                    child.close()
                    children[place] = Child(child.name, self._services.launch)
                    self._watches[place] = _Watch(children[place], self._now)
            elif ending := child.ending():
                try:
                    wait = self._after_exit(place, child, ending)
                except PlaymeshError as error:
                    if child.name not in DISPENSABLE:
                        raise
                    wait = DISPENSABLE_WAIT_SECONDS
                    log.error("%s. Training goes on, and it is tried again in %d minutes", error, wait // 60)
                self._restarts[place] = self._now + wait
            else:
                self._watches[place].look(self._now, self._patience)

    def _after_exit(self, place: int, child: Child, ending: str) -> float:
        watch, code = self._watches[place], child.process.returncode
        if code == InputError.exit_code:  # a restart would meet the same settings and input
            raise InputError(f"the {child.name} service {ending}")
        outside = code in OUTSIDE
        if watch.hung_at is not None:
            ending, outside = "hung, and was stopped (up.hang_seconds)", watch.was_paused
        try:
            wait = self._deaths[place].add(watch.last_heard - watch.first_heard, outside)
        except PlaymeshError as how_often:
            raise PlaymeshError(
                f"the {child.name} service has died {how_often}. The last time, it {ending}"
            ) from None
        log.warning("restarting the %s service in %g s, since it %s", child.name, wait, ending)
        return wait


def keep_running(name: str, options: Options) -> None:
    """For a Procfile's runner, which would stop every service when this one dies."""
    signals = list[None]()
    lifetime.on_stop(lambda: signals.append(None))
    with Services([name], Launch(options)) as services:
        supervisor = Supervisor(services, 0)
        while not signals:
            supervisor.poll()
            time.sleep(FIRST_WAIT_SECONDS)
