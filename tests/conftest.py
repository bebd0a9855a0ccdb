import os

import pytest
from hypothesis import settings

from support import meshes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def clean_environment(tmp_path_factory):
    """No test may read a developer's playmesh.toml, environment or runs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PLAYMESH_")]:
            patch.delenv(name)
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A short real run, in a folder with an awkward name. Copy it before changing it."""
    path = tmp_path_factory.mktemp("runs") / "première run"
    meshes.playmesh("up", "--run-dir", path, "--until-games", 3000, *meshes.QUICK)
    return path
