"""Lets a process follow a run's folder when it is renamed, so that the run does not split in two."""

import os
import re
from pathlib import Path

INHERITED = "PLAYMESH_HELD_RUN"  # the held path, for a child that may start just as the folder is renamed
_HELD = re.compile(r"/proc/self/fd/([0-9]+)")


def hold(folder: Path) -> Path:
    """A path that leads to this very folder until it is released. Only Linux has one."""
    held = Path(f"/proc/self/fd/{os.open(folder, os.O_RDONLY | os.O_DIRECTORY)}")
    return held if held.is_dir() else folder


def release(folder: Path) -> None:
    for number in descriptors(folder):
        os.close(number)


def descriptors(folder: Path | None) -> list[int]:
    """Those that a child must inherit for `folder` to lead to the same place."""
    return [int(number) for number in _HELD.findall(str(folder))]


def shown(text: str) -> str:
    """With each held path as the folder's present name."""

    def name(match: re.Match[str]) -> str:
        path = Path(os.path.realpath(match[0]))
        return str(
            path.relative_to(here)
            if path.is_relative_to(here := os.path.realpath("/proc/self/cwd"))
            else path
        )

    return _HELD.sub(name, text)
