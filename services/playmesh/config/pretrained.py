"""The players that come trained. They are exports, which users name as `pretrained:NAME`."""

from pathlib import Path

from playmesh.errors import unknown

PREFIX = "pretrained:"
FOLDER = Path(__file__).parents[1] / "pretrained"


def is_named(path: object) -> bool:
    return str(path).startswith(PREFIX)


def located(path: Path) -> Path:
    """Any other path stays as it is. The prefix alone stands for all of the players."""
    if not is_named(path):
        return path
    name, names = str(path).removeprefix(PREFIX), sorted(folder.name for folder in FOLDER.glob("*/"))
    if name not in ("", *names):
        raise unknown("pretrained player", name, names)
    return FOLDER / name


def repository(path: Path) -> Path:
    """For serving. Whichever player is named, the repository has them all, and callers name their model."""
    return FOLDER if located(path) != path else path
