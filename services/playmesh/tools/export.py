"""`playmesh export`: one version as a model repository that stands alone."""

from pathlib import Path

from playmesh.errors import InputError
from playmesh.runtime.config import Config
from playmesh.store.models import ModelRepository
from playmesh.tools import versions


def main(config: Config, version_name: str, out: Path) -> None:
    game, target = config.game(), ModelRepository(out)
    version = versions.load(game, config.run, version_name).version  # refuses a damaged file
    if version in target.versions(game.name):
        raise InputError(
            f"{target.file(game.name, version).parent} already exists; remove it or give another --out"
        )
    target.publish(game.name, version, config.run.models.file(game.name, version).read_bytes())
    print(target.file(game.name, version))
