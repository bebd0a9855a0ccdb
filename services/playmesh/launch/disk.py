"""Riding out a full disk."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from playmesh.launch import heartbeat
from playmesh.store.files import DiskFull, spare_bytes

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


def shortage(folder: Path, least_gb: float) -> str:
    """Why no more games should be played, if so."""
    if (free := shutil.disk_usage(folder).free) < 1e9 * least_gb:
        return f"only {free / 1e9:.3g} GB are free for {folder}, and store.min_free_gb is {least_gb:g}"
    return f"only {free / 1e6:.1f} MB are free for {folder}" if spare_bytes(folder) < 0 else ""


def check_room(folder: Path, least_gb: float) -> None:
    if why := shortage(folder, least_gb):
        raise DiskFull(why)


class Outage:
    """Says once that the disk is full, and once that it has room again."""

    def __init__(self, work: str) -> None:
        self._work, self.ongoing = work, False

    def attempt(self, write: Callable[[], object]) -> bool:
        try:
            write()
        except DiskFull as error:
            if not self.ongoing:
                log.warning("the disk is full, so %s is paused until you make room (%s)", self._work, error)
            self.ongoing = True
            return False
        if self.ongoing:
            log.info("the disk has room again, and %s goes on", self._work)
        self.ongoing = False
        return True

    def insist(self, write: Callable[[], object], give_up: Callable[[], bool] = lambda: False) -> None:
        """Blocks until `write` succeeds."""
        while not self.attempt(write) and not give_up():
            heartbeat.beat()
            time.sleep(RETRY_SECONDS)


async def awaiting_room(write: Callable[[], object]) -> None:
    """Like `Outage.insist`, for a service that is starting on an event loop."""
    outage = Outage("the start")
    while not outage.attempt(write):
        await asyncio.sleep(RETRY_SECONDS)
