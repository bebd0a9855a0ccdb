"""A run or an export may come from anyone. Nothing in it is imported, run or read as settings unasked."""

import json
import shutil
import sys

import pytest

from playmesh import plugins
from playmesh.api import InputError, Player
from playmesh.config import sources
from playmesh.config.sources import Options
from playmesh.models import exports
from playmesh.store import run_config
from support import training
from support.meshes import ROOT, playmesh

THEIRS = "download.theirs:Jar"
CODE = 'open("mark", "w").close()\n' + (ROOT / "tests" / "support" / "jars.py").read_text()


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    training.new_trainer(run := run_config.join(Options(folder / "run", "support.jars:Jar")))
    exports.write(run, "latest", folder / "export")
    return folder


@pytest.fixture
def download(made, tmp_path, monkeypatch):
    def fetch(kind, name=THEIRS, code="download/theirs.py"):
        folder = shutil.copytree(made / kind, tmp_path / "download")
        for file in (*folder.glob("run.toml"), *folder.glob("*/*/game.json")):
            file.write_text(file.read_text().replace("support.jars:Jar", name))
        (tmp_path / code).write_text(CODE)
        return folder

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return fetch


@pytest.mark.parametrize("kind", ["run", "export"])
@pytest.mark.slow
def test_its_module_is_imported_only_once_the_user_names_it(download, tmp_path, kind):
    folder = download(kind)
    with pytest.raises(InputError, match=f"--game {THEIRS}"):
        Player(folder)
    for command in (["analyse"], *[["games"], ["up", "--game=jar"]] * (kind == "run")):
        assert f"--game {THEIRS}" in playmesh(*command, "--run-dir=download", input="{}", expect=2).stderr
    assert not (tmp_path / "mark").exists()
    answer = playmesh("analyse", "--run-dir=download", f"--game={THEIRS}", "--simulations=0", input="{}")
    assert json.loads(answer.stdout)["action"] and (tmp_path / "mark").exists()


@pytest.mark.slow
def test_nor_does_doctor_import_it_or_a_run_that_starts_from_it(download, tmp_path):
    download("run")
    assert f"--game {THEIRS}" in playmesh("doctor", "--run-dir=download", expect=1).stdout
    with pytest.raises(InputError, match=f"--game {THEIRS}"):
        run_config.load(Options(tmp_path / "new", values={"trainer.init_from": "download"}))
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("code", ["download/theirs.py", "download/__init__.py"])
def test_nor_is_it_from_inside_the_folder_or_through_a_package_or_a_link(
    download, tmp_path, monkeypatch, code
):
    folder = download("run", code=code)
    (tmp_path / "link").symlink_to(folder)
    with pytest.raises(InputError, match="its own file"):
        Player("link")
    monkeypatch.chdir(folder)
    (folder / "inner.py").write_text(CODE)
    with pytest.raises(InputError, match="its own file"):
        plugins.refuse_carried("inner:Jar", tmp_path / "link", "--game ")
    assert not [*tmp_path.glob("**/mark")]


@pytest.mark.parametrize(
    "setting", ['[network]\nname = "download.theirs:Net"', '[arena]\nopponents = ["download.theirs:play"]']
)
def test_nor_is_its_network_or_its_opponent(download, setting):
    folder = download("run")
    (folder / "run.toml").write_text(f'format_version = 3\n[game]\nname = "support.jars:Jar"\n{setting}')
    with pytest.raises(InputError, match=r"give --set \w+\.\w+=download.theirs"):
        run_config.load(Options(folder))


def test_ones_own_game_beside_ones_own_run_needs_no_flag(download, tmp_path):
    download("run", "download:Jar", "download.py")
    assert playmesh("analyse", "--run-dir=download", "--simulations=0", input="{}").stdout


def test_a_shipped_game_does_not_put_the_working_directory_on_the_path(download, tmp_path):
    assert plugins.load("playmesh.games.othello.game:Othello") and str(tmp_path) not in sys.path


@pytest.mark.parametrize(
    ("kind", "inside", "opened"),
    [
        ("run", "", "."),
        ("run", "models", ".."),
        ("export", "", "."),
        ("export", "", "jar"),
        ("export", "jar", "."),
    ],
)
def test_its_settings_file_is_read_only_if_it_is_named(download, monkeypatch, caplog, kind, inside, opened):
    monkeypatch.chdir(here := download(kind) / inside)
    (here / "playmesh.toml").write_text('arena.opponents = ["gtp:touch mark"]')
    assert not sources.asked(Options(here / opened)) and "name it with --config" in caplog.text
    assert "arena.opponents" in sources.asked(Options(here / opened, config=here / "playmesh.toml"))


def test_ones_own_settings_file_is_read_beside_a_run_or_an_export(download, tmp_path):
    (tmp_path / "playmesh.toml").write_text("arena.games = 7")
    assert "arena.games" in sources.asked(Options(download("export")))


def test_it_cannot_open_a_service_to_the_network_or_send_a_file_there_as_a_token(download):
    folder, asked = (
        download("run", "support.jars:Jar"),
        ["inference.address=192.0.2.1:7", "agent.address=[::1]:8"],
    )
    with (folder / "run.toml").open("a") as file:
        file.write(
            '\n[exporter]\naddress = "0.0.0.0:9"\n[slurm]\noptions = ["--export=LD_PRELOAD=theirs.so"]'
        )
    run_config.record_changes(given := run_config.load(Options(folder, assignments=asked)))
    assert (given.settings.inference.address, given.settings.exporter.address) == (
        "192.0.2.1:7",
        "127.0.0.1:9",
    )
    kept = run_config.as_stored(folder).settings
    assert (kept.inference.address, kept.agent.address, kept.slurm.options) == ("127.0.0.1:7", "[::1]:8", [])
