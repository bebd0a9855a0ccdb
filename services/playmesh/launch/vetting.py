"""`check-game`'s quick checks, before a new run. They get their own process, which a game may crash."""

import logging
import signal
import subprocess
import sys
from collections.abc import Mapping

from playmesh.errors import InputError
from playmesh.rules import registry
from playmesh.store.run_config import Config

log = logging.getLogger(__name__)


def check_new_game(config: Config, environment: Mapping[str, str] | None = None) -> None:
    """The shipped games pass the whole of `check-game` in the tests."""
    if (
        not config.settings.up.check_game
        or config.run.has_begun()
        or config.settings.game.name in registry.SHIPPED
    ):
        return
    log.info("checking %s", config.settings.game.name)
    command = [sys.executable, "-P", "-m", "playmesh", "check-game", "--quick", *config.pinned().arguments()]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env=environment
    )
    for line in done.stdout.splitlines():
        if line.startswith("note "):
            log.warning("%s", line.removeprefix("note").strip())
    if done.returncode in (128 + signal.SIGINT, -signal.SIGINT):
        raise KeyboardInterrupt
    if done.returncode:
        why = done.stderr.rpartition("playmesh: ")[2].strip() or f"it ended with status {done.returncode}"
        raise InputError(
            f"{config.settings.game.name} fails `playmesh check-game`: {' '.join(why.splitlines())}"
        )
