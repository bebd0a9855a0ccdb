"""What an export holds: a model repository, with a description of the game beside each model."""

from pathlib import Path
from typing import TypeGuard

from playmesh.config import pretrained
from playmesh.errors import InputError
from playmesh.store.models import ModelRepository
from playmesh.store.run import RunDirectory

GAME_FILE, RULES_FILE = "game.json", "encoding.json"


def found_in(folder: Path) -> tuple[ModelRepository, list[str]]:
    """`folder` is the repository, or one game's folder in it."""
    models = ModelRepository(folder := pretrained.located(folder))
    if not models.names() and (parent := ModelRepository((whole := folder.resolve()).parent)).versions(
        whole.name
    ):
        return parent, [whole.name]
    return models, models.names()


def only_game_in(folder: Path) -> tuple[ModelRepository, str]:
    models, names = found_in(folder)
    if not names:
        raise InputError(f"there is no run or export in {folder}")
    if len(names) > 1:
        raise InputError(
            f"{folder} holds several games; give one's folder, such as {of_game(folder, names[0])}"
        )
    return models, names[0]


def of_game(folder: Path, name: str) -> Path:
    return Path(pretrained.PREFIX + name) if pretrained.is_named(folder) else folder / name


def is_export(folder: Path | None) -> TypeGuard[Path]:
    if not folder or not pretrained.located(folder).is_dir() or RunDirectory(folder).settings_file.exists():
        return False
    models, names = found_in(folder)
    return any(models.file(name, models.versions(name)[-1]).exists() for name in names)


def newest_model(folder: Path) -> Path:
    models, name = only_game_in(folder)
    return models.file(name, models.versions(name)[-1])
