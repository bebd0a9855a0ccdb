import fcntl
import functools
import os
import shutil
from unittest import mock

import pytest
from hypothesis import settings

from playmesh.config.scaling import TWO_CORES
from playmesh.hardware import adapters, machine
from playmesh.store import history, standings
from playmesh.store.run import RunDirectory
from support import cards, meshes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_configure():
    """Before Vulkan is first asked: every test, and every process that one starts, sees SwiftShader alone."""
    cards.use_software_adapter()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "finished_run" in item.fixturenames:  # which starts a mesh
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def adapter():
    """A real WebGPU device, which computes on the CPU. In CI a missing one is a failure, not a skip."""
    if not adapters.survey().gpus:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(adapters.survey().absence)
    return adapters.survey().gpus[0]


@pytest.fixture(autouse=True)
def visible_gpus():
    """A service hides the GPUs that it does not use, which must not reach the next test."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True, scope="session")
def two_cores_defaults():
    """The defaults follow the machine, and what a test expects must not."""
    with mock.patch.object(machine, "for_defaults", lambda _layer: TWO_CORES):
        yield


@pytest.fixture(autouse=True, scope="session")
def clean_environment(tmp_path_factory):
    """No test may read a developer's playmesh.toml, environment or runs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PLAYMESH_")]:
            patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def stored_run(tmp_path_factory):
    """A run of Blob that the first release made, for tests that only read one."""
    return shutil.copytree(
        meshes.ROOT / "tests" / "fixtures" / "format-1", tmp_path_factory.mktemp("runs") / "première run"
    )


def has_everything(run):
    return (
        run.chunks.listing().games >= 3000
        and len(run.models.versions("blob")) >= 4
        and standings.read(run).trials
        and any(
            point.means["games_per_minute"] and "value_loss" in point.means
            for point in history.read(run).points
        )
    )


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A short run of today's mesh, in a folder with an awkward name. Copy it before changing it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    path = shared / "première run"
    with (shared / "run.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not path.exists():
            run = RunDirectory(shared / "running")
            with meshes.started(
                "playmesh", "up", "--run-dir", run.path, *meshes.QUICK, log=shared / "log"
            ) as up:
                meshes.eventually(lambda: up.poll() is not None or has_everything(run))
                up.terminate()
                assert up.wait() == 0
            (shared / "running").rename(path)
    return path


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "model.onnx").write_bytes(data)
        return tmp_path / "model.onnx"

    return save


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """For a game, a folder with `export`, and the run that it came from as `moved`."""
    from support.engines import make_untrained

    return functools.cache(lambda game: make_untrained(game, tmp_path_factory.mktemp(game.split()[0])))
