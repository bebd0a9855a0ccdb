"""What was made with a release goes on working. The releases wrote the fixtures; none may change."""

import importlib
import inspect
import json
import shutil
import tomllib

import numpy as np
import pyarrow.parquet as pq
import pytest
import tomli_w
import typer

from playmesh.api import Player, evaluate
from playmesh.cli import commands, stored_games
from playmesh.config import resolve, sources
from playmesh.config.sources import Options
from playmesh.matches import choosers
from playmesh.models.local import finish
from playmesh.networks import build
from playmesh.player import analysis
from playmesh.records.notation import read_position
from playmesh.rules import registry
from playmesh.search.plan import playing_plan
from playmesh.search.search import Search
from playmesh.store import merging, migrations, parquet, run_config
from playmesh.store.chunks import MERGED
from playmesh.store.metric_files import SnapshotReader
from playmesh.store.summary import RunSummary
from playmesh.trainer import checkpoints
from playmesh_client.v1 import agent_pb2, inference_pb2
from support import training
from support.meshes import ROOT, playmesh
from support.plain_blob import replays
from support.toys import dense

FIXTURES = ROOT / "tests" / "fixtures"
UPGRADED = {  # as the changelog says
    "--match": "--match-option=match=true",
    **{f"--{name}=3": f"--match-option={name}=3" for name in ("players", "cards")},
}
ANSWERS, ANSWERS_2, ANSWERS_3 = (
    json.loads((FIXTURES / folder / "answers.json").read_text())
    for folder in ("release-1", "release-2", "of-format-3")
)


@pytest.fixture(autouse=True)
def users_code(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURES / "release-1")


@pytest.fixture(params=sorted(FIXTURES.glob("release-*")), ids=lambda folder: folder.name)
def names(request):
    return json.loads((request.param / "names.json").read_text())


@pytest.fixture(params=ANSWERS)
def old_run(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / request.param)


def test_an_old_run_gives_the_answers_that_it_gave(old_run, capsys, monkeypatch):
    # The first release's search did not look for endings, and so missed some wins. It also explored more.
    def plan(*asked, **named):
        return playing_plan(*asked, **named)._replace(endings=False, exploration=1.5)

    for module in (analysis, choosers):
        monkeypatch.setattr(module, "playing_plan", plan)
    then, player = ANSWERS[old_run.name], Player(old_run)
    game = player._evaluator.game
    states = np.concatenate([read_position(game, position) for position in then["positions"]])
    for simulations, answers in then["answers"].items():
        found = player.moves(then["positions"], int(simulations))
        pairs = [([*answer.policy.values()], answer.value) for answer in found]
        if game.hidden or int(simulations):  # a player's search draws other worlds, and repeats lost walks
            search = Search(game, player._evaluator, np.random.default_rng(0))
            batch = finish(search.run(states, plan(game, int(simulations))))
            pairs = [(p[m >= 0], v) for p, m, v in zip(batch.policy, batch.moves, batch.value, strict=True)]
        for (shares, value), now, old in zip(pairs, found, answers, strict=True):
            assert dict(zip(now.policy, shares, strict=True)) == pytest.approx(old["policy"], abs=1e-4)
            assert value == pytest.approx(old["value"], abs=1e-4)
            assert now.action == old["action"] or (game.hidden and int(simulations))
    commands.app(
        ["eval", f"--run-dir={old_run}", "--json", *(UPGRADED.get(a, a) for a in then["eval_arguments"])],
        standalone_mode=False,
    )
    result = json.loads(capsys.readouterr().out)
    for key, old in then["eval"].items():  # the openings are drawn otherwise now
        assert key.endswith("_ci95") or result[key] == pytest.approx(
            old, abs=1.5 * result.get(f"{key}_ci95", 0)
        )


@pytest.mark.slow
def test_an_old_run_opens_whole_and_trains_on(old_run, capsys, caplog):
    run = run_config.existing(Options(old_run))
    stored_games.main(run)
    stored, summary = (
        [json.loads(line) for line in capsys.readouterr().out.splitlines()],
        RunSummary.read(old_run),
    )
    assert len({game["id"] for game in stored}) == summary.games == ANSWERS[old_run.name]["games"]
    assert all(replays(game) for game in stored if game["game"] == "blob")
    assert summary.totals.get("playmesh_selfplay_games_total") == summary.games and summary.history.points
    assert Player(old_run, "best").version in [trial.version for trial in summary.trials]
    assert summary.config.settings.search == run.settings.search  # though only one has imported the game

    steps, version = checkpoints.load_newest(run.run.checkpoints)[0]["steps"], Player(old_run).version
    assert training.new_trainer(run).learner.steps == steps > 0
    trainer = training.take_turns(run, rounds=1, games=32, moves=30)
    assert trainer.learner.steps > steps and Player(old_run).version == version + 1
    assert run_config.as_stored(old_run).settings == run.settings
    assert not [record for record in caplog.records if record.levelname != "INFO"]

    # It is now of format 3, and its old files of games merge with its new ones.
    assert "format_version = 3\nbegan_in_format = 1" in run.run.settings_file.read_text()
    assert not run.run.calibration_file.exists() and run_config.existing(Options(old_run)).calibration is None
    small = [chunk for chunk in run.run.chunks.listing().chunks if chunk.writer != MERGED]
    list(merging.merge(run.run.chunks, small))
    stored_games.main(run)
    merged = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert merged[: len(stored)] == stored and len(merged) == run.run.chunks.listing().games > len(stored)


@pytest.mark.parametrize("name", ANSWERS_2 | ANSWERS_3)
def test_a_later_run_opens_whole_answers_as_it_did_and_trains_on(name, tmp_path, capsys, caplog):
    then, folder = (ANSWERS_2 | ANSWERS_3)[name], shutil.copytree(FIXTURES / name, tmp_path / name)
    for player in (Player(folder), Player(*FIXTURES.glob(f"*/export-of-{name}"))):
        for now, old in zip(player.moves(then["positions"], 0), then["answers"], strict=True):
            assert now.policy == pytest.approx(old["policy"], abs=1e-4)
            assert now.value == pytest.approx(old["value"], abs=1e-4)
    stored_games.main(run := run_config.existing(Options(folder)))
    stored, summary = capsys.readouterr().out.splitlines(), RunSummary.read(folder)
    assert len(stored) == summary.games == then["games"] and summary.history.points
    assert json.loads(stored[0]).items() >= then["first_game"].items()

    steps, version = training.new_trainer(run).learner.steps, Player(folder).version
    assert steps == then["steps"] > 0
    trainer = training.take_turns(run, rounds=1, games=32, moves=then["moves_to_end_games"])
    assert trainer.learner.steps > steps and Player(folder).version == version + 1
    assert not [record for record in caplog.records if record.levelname != "INFO"]


def test_a_policy_of_format_1_is_read_move_for_move(old_run):
    game = run_config.existing(Options(old_run)).game()
    for path in (old_run / "games").iterdir():
        written = [row for rows in pq.read_table(path)["policy"].to_pylist() for row in rows]
        assert dense(parquet.read(path, game.shape), game).policy.tolist() == written


def test_status_needs_no_users_code(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1-own", tmp_path / "run")
    assert json.loads(playmesh("status", "--run-dir", run, "--json").stdout)["game"] == "sticks"


@pytest.mark.parametrize("module", ["playmesh.api", "playmesh_client"])
def test_the_released_names_take_the_released_arguments(names, module):
    for name, then in names["python"][module].items():
        if name == "Game.opponents":  # which the changelog replaces
            continue
        found = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
        if not isinstance(then, list):
            assert found == then
        elif then:
            now = [p for p in inspect.signature(found).parameters.values() if p.name != "self"]
            assert [p.name for p in now[: len(then)]] == then, name
            assert all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in now[len(then) :]), name


def test_the_released_commands_and_calls_are_there(names):
    now = typer.main.get_command(commands.app).commands
    for name, flags in names["commands"].items():
        assert set(flags) - {"--players", "--cards", "--match"} <= {
            flag for option in now[name].params for flag in option.opts
        }
    services = [s for file in (agent_pb2, inference_pb2) for s in file.DESCRIPTOR.services_by_name.values()]
    assert set(names["rpcs"]) <= {method.full_name for service in services for method in service.methods}


def test_the_released_settings_are_taken_once_they_are_migrated(names):
    for own in ({}, *names["defaults"].values()):
        then = migrations.settings(sources.from_values(names["settings"] | own, "the release"))
        now = resolve.validated(then).flat()
        assert {key: now[key] for key in then} == {key: given.value for key, given in then.items()}
        assert len(then) >= len(names["settings"]) - 4


@pytest.mark.parametrize(
    ("name", "method"), [("format-2-go", "puct"), ("format-2", "pimc"), ("format-1-poker", "pimc")]
)
def test_a_runs_root_selection_becomes_its_method_where_it_had_an_effect(name, method, tmp_path):
    file = shutil.copytree(FIXTURES / name, tmp_path / name) / "run.toml"
    stored = tomllib.loads(file.read_text())
    stored.setdefault("search", {})["root_selection"] = "puct"
    file.write_text(tomli_w.dumps(stored))
    for _ in range(2):  # the second time, from what the first has written
        run_config.record_changes(run := run_config.existing(Options(file.parent)))
        assert run.settings.method_for(run.game()).name == method
    assert "root_selection" not in tomllib.loads(file.read_text()).get("search", {})


def test_the_released_networks_keep_their_size(names):
    for name, size in names["networks"].items():
        game = registry.create("blob" if "towers" in name else "go" if name == "board" else "connect_four")
        assert sum(p.numel() for p in build.create(name, game).parameters()) == size, name


def test_the_released_metrics_keep_their_types_and_labels(names, finished_run):
    snapshots = SnapshotReader(finished_run / "metrics").read().values()
    now = {f["name"] + "_total" * (f["type"] == "counter"): f for s in snapshots for f in s["families"]}
    for name, (kind, labels) in names["metrics"].items():
        assert now[name]["type"] == kind
        assert all(set(labels) <= sample[1].keys() for sample in now[name]["samples"]), name


@pytest.mark.slow
@pytest.mark.parametrize(("name", "network"), [("format-2-chess", "board"), ("format-2-othello", "mlp")])
def test_a_run_from_before_its_game_had_lists_keeps_its_network(name, network, tmp_path):
    then = json.loads((FIXTURES / "release-2" / "dense_answers.json").read_text())[name]
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    for player in (Player(folder), Player(FIXTURES / "release-2" / f"export-of-{name}")):
        for now, old in zip(player.moves(then["positions"], 0), then["answers"], strict=True):
            assert now.policy == pytest.approx(old["policy"], abs=1e-4)
            assert now.value == pytest.approx(old["value"], abs=1e-4)
    run, version = run_config.existing(Options(folder)), Player(folder).version
    training.take_turns(run, rounds=1, games=16, moves=150)
    assert run.settings.network.name == network and Player(folder).version == version + 1

    training.new_trainer(new := run_config.join(Options(tmp_path / "new", run.game().name)))
    assert new.settings.network.name == "sparse"
    assert evaluate(Player(new.run.path), Player(folder), 4).games == 4
    flags = f"--run-dir={folder}", "--opponent=latest", f"--opponent-run={new.run.path}", "--games=4"
    assert "4 games" in playmesh("eval", *flags).stdout
