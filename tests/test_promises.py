"""What must hold in every release: old runs open, and the manual is true to the command line."""

import json
import os
import re
import shutil

import pytest
import typer

from playmesh import __main__, cli
from playmesh.runtime import config
from playmesh.runtime.config import Options
from playmesh.tools import games, versions
from playmesh.tools.views.facts import Facts
from support import training
from support.meshes import ROOT
from support.plain_blob import replays

GAMES, STEPS, LATEST = 172, 33, 3  # in tests/fixtures/format-1
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_a_run_of_format_1_opens_whole_and_trains_on(tmp_path, capsys, caplog):
    run = config.existing(
        Options(shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "run"))
    )
    games.main(run)
    stored = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    facts = Facts.read(run.run.path)
    assert len({game["id"] for game in stored}) == facts.games == GAMES and all(map(replays, stored))
    assert (
        facts.totals.get("playmesh_selfplay_games_total") == GAMES and facts.trials and facts.history.points
    )
    assert versions.load(run.game(), run.run, "best").version == 1

    trainer = training.new_trainer(run)
    assert trainer.learner.steps == STEPS
    trainer.feed.owed = 2 * run.settings.trainer.batch
    training.catch_up(trainer)
    trainer.publish()
    assert trainer.learner.steps > STEPS and training.latest(run).version == LATEST + 1
    assert not [record for record in caplog.records if record.levelname != "INFO"]


def test_the_manual_lists_every_command_with_its_options():
    rows = re.findall(r"^\| `([a-z-]+)` \|.*\|(.*)\|$", (ROOT / "docs" / "commands.md").read_text(), re.M)
    shared = {"--run-dir", "--game", "--config", "--set"}
    assert {name: set(re.findall("--[a-z-]+", options)) for name, options in rows} == {
        name: {option.opts[0] for option in command.params if option.opts[0].startswith("--")} - shared
        for name, command in typer.main.get_command(cli.app).commands.items()
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                path,
                anchor,
            )


def test_on_windows_the_command_points_to_wsl2(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="WSL2"):
        patch.setattr(os, "name", "nt")
        __main__.main()
