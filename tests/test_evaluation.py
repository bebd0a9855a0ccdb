"""`eval` and `evaluate`: both sides' budgets, outside engines, every core, the GPU, and an interrupt."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from playmesh.api import InputError, Player, PlaymeshError, evaluate
from playmesh.arena.metrics import ArenaMetrics
from playmesh.arena.service import Arena
from playmesh.config.sources import Options
from playmesh.hardware import machine
from playmesh.matches import opponents
from playmesh.matches.contest import Contest
from playmesh.matches.engines import Move, Transcript
from playmesh.matches.workers import Workers
from playmesh.records.notation import read_position
from playmesh.rules import registry
from playmesh.rules.moves import random_actions
from playmesh.store import run_config, standings
from support import meshes, training
from support.meshes import ROOT, playmesh

pytestmark = pytest.mark.slow


def new_run(path, game, *settings):
    run = run_config.join(Options(path, game, assignments=settings))
    training.new_trainer(run)
    return run


@pytest.fixture(scope="module")
def othello(tmp_path_factory):
    return new_run(tmp_path_factory.mktemp("othello"), "othello", "engine.hang_seconds=1").run.path


@pytest.fixture(scope="module")
def rhino():
    return f"gtp:{shlex.quote(meshes.program('gtp-rhino'))} --level=1 --book=0"


def faulty(how):
    return "gtp:" + shlex.join([sys.executable, str(ROOT / "tests/support/gtp_engine.py"), how])


def engines_left():
    return [child for child in psutil.Process().children(True) if "gtp" in " ".join(child.cmdline())]


def test_both_sides_search_and_the_result_says_when_budgets_differ(othello, tmp_path):
    command = ["eval", "--run-dir", othello, "--opponent=latest", "--games=64", "--simulations=12"]
    uneven = playmesh(*command).stdout
    assert "version 1 (12 simulations a move) against 1 x version 1 (bare network)" in uneven
    assert "The budgets differ" in uneven
    even = evaluate(Player(othello), "latest", 64, 12, opponent_simulations=12)
    assert (even.opponent_version, even.opponent_simulations, even.caveat) == (1, 12, "")
    assert even.score == pytest.approx(0.5, abs=0.05) and even.score_ci95 > 0.05
    training.new_trainer(run_config.join(Options(tmp_path, "connect_four")))
    assert evaluate(Player(tmp_path), 1, 64, 0, opponent_simulations=100).score < 0.25
    with pytest.raises(InputError, match="are for a version, and random is not one"):
        evaluate(Player(othello), "random", opponent_simulations=1)


def test_the_result_is_the_same_on_any_number_of_cores(othello, monkeypatch):
    def once_others_have_played(contest, *arguments):
        meshes.eventually(lambda: len(answered) >= 2)
        return play_part(contest, *arguments)

    monkeypatch.setattr(machine, "cores", lambda: 1)
    alone = evaluate(Player(othello), "random", 300, 2, seed=5)
    play_part, answered, start = Contest._play_part, [], Workers._start
    monkeypatch.setattr(machine, "cores", lambda: 3)
    monkeypatch.setattr(Contest, "_play_part", once_others_have_played)
    monkeypatch.setattr(
        Workers, "_start", lambda self: (line := start(self)) and (answered.append(1) or line)
    )
    assert evaluate(Player(othello), "random", 300, 2, seed=5) == alone
    assert (alone.games, alone.openings) == (300, 150)


def fatal(state, _rng):
    """To a worker. In the caller it is slow, so that one begins."""
    if sys.argv[0].endswith("workers.py"):
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.001)
    return next(iter(state.legal()))


def test_a_workers_death_or_error_is_the_matchs_error(othello, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)
    with pytest.raises(PlaymeshError, match="a process of the match died"):
        evaluate(Player(othello), f"{__name__}:fatal", 4000)
    with pytest.raises(InputError, match="crasher failed: KeyError"):
        evaluate(Player(othello), "support.awkward:crasher", 300)


def test_an_opponent_that_only_the_caller_has_is_played_there(othello, monkeypatch):
    def once_a_worker_has_tried(contest, *arguments):
        meshes.eventually(lambda: lines)
        return play_part(contest, *arguments)

    play_part, lines, start = Contest._play_part, [], Workers._start
    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setattr(Contest, "_play_part", once_a_worker_has_tried)
    monkeypatch.setattr(Workers, "_start", lambda self: lines.append(start(self)))
    monkeypatch.setattr(sys.modules["__main__"], "first", lambda state, _: min(state.legal()), raising=False)
    assert evaluate(Player(othello), "__main__:first", 130).games == 130 and lines == [None]


def test_a_long_match_shows_progress_and_gives_its_result_so_far_on_ctrl_c(othello):
    script = "from playmesh.matches import contest; contest.REPORT_SECONDS = 0\n"
    script += "from playmesh.__main__ import main; main()"
    arguments = ["eval", f"--run-dir={othello}", "--opponent=random", "--games=20000", "--simulations=40"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen([sys.executable, "-c", script, *arguments, "--json"], **pipes) as process:
        assert " of 20,000 games, winning " in process.stderr.readline()
        children = psutil.Process(process.pid).children  # a worker and its guard, for each other core
        meshes.eventually(lambda: len(children()) == 2 * (machine.cores() - 1))
        family = children()
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate()
    result = json.loads(output)
    assert process.returncode == 130 and "Traceback" not in errors and not meshes.alive(family)
    assert result["interrupted"] and 0 < result["games"] < 20_000


def test_grhino_plays_whole_games_and_beats_a_fresh_network(othello, rhino):
    result = json.loads(
        playmesh("eval", "--run-dir", othello, "--opponent", rhino, "--games=8", "--json").stdout
    )
    assert result["games"] == 8 and result["win_rate"] <= 0.25 and result["opponent"] == rhino


def test_grhino_follows_games_with_passes(rhino):
    game, rng = registry.create("othello"), np.random.default_rng(0)
    states, transcripts = game.start(200, rng), [Transcript(None, []) for _ in range(200)]
    for _ in range(56):
        live = np.flatnonzero(game.status(states).mover >= 0)
        actions = random_actions(game, states[live], rng)
        Transcript.extend_all(game, states[live], actions, [transcripts[n] for n in live])
        states[live] = game.step(states[live], actions)
    free = game.status(states).legal.sum(axis=1) > 1
    passed = [
        n for n, (_, moves) in enumerate(transcripts) if free[n] and any(m.name == "pass" for m in moves)
    ]
    engine = opponents.rival(game, rhino, rng, 30)
    actions = engine.choose(states[passed], [transcripts[n] for n in passed])
    engine.close()
    assert passed and game.status(states[passed]).legal[np.arange(len(passed)), actions].all()


@pytest.mark.parametrize(
    ("how", "report"),
    [
        ("crashes", "exited with status 3 at 'genmove .*out of cheese"),
        ("hangs", "did not answer 'genmove .* within 1 s"),
        ("cheats", "made an illegal move: 'D4' is not one of"),
        ("refuses", "refused 'play black .*not today"),
        ("babbles", "wrote over 1000 lines"),
    ],
)
def test_an_engines_fault_is_reported_with_its_game(othello, how, report):
    game = registry.create("othello")
    engine = opponents.rival(game, faulty(how), None, 1)
    engine._start()  # so that Python's own start is not taken for a hang
    with pytest.raises(PlaymeshError, match=report) as raised:
        engine.choose(
            state := read_position(game, {"actions": ["d3"]}), [Transcript(None, [Move(0, "d3", False)])]
        )
    assert read_position(game, json.loads(str(raised.value).partition("The game: ")[2])) == state
    assert not engines_left()


def test_an_engine_that_resigns_loses(othello):
    result = evaluate(Player(othello), faulty("resigns"), 32)
    assert (result.win_rate, result.score, result.games) == (1, 1, 32) and not engines_left()


def test_an_engine_starts_without_a_shell_and_only_for_a_game_that_it_can_play(othello, tmp_path):
    with pytest.raises(PlaymeshError, match="exited with status 0"):
        evaluate(Player(othello), f"gtp:true; touch {tmp_path}/a $(touch {tmp_path}/b)".replace(";", " ;"), 4)
    assert not list(tmp_path.iterdir())
    for name, cause in (("gtp:", "needs a command"), ("gtp:no-such", "no program"), ("gtp:'", "quotation")):
        with pytest.raises(InputError, match=cause):
            evaluate(Player(othello), name)
    with pytest.raises(InputError, match="GTP cannot play connect_four"):
        opponents.rival(registry.create("connect_four"), "gtp:true", None, 1)


async def test_the_arena_plays_an_engine_that_the_user_names_but_none_that_a_run_does(tmp_path, rhino):
    listed = f"arena.opponents={json.dumps([rhino, 'minimax'])}"
    run = new_run(tmp_path, "othello", listed, "arena.games=16", "arena.simulations=0")
    arena = Arena(run, ArenaMetrics())
    await arena.measure(1)
    arena.close()
    assert set(standings.read(run.run).trials[0].matches) == {"random", "minimax", rhino}
    assert not engines_left()

    run_config.record_changes(run)
    text = run.run.settings_file.read_text()
    assert "rhino" not in text
    run.run.settings_file.write_text(text.replace('"minimax"', '"minimax", "gtp:touch owned"'))
    stored = run_config.load(Options(tmp_path))
    assert stored.settings.arena.opponents == ["minimax"] and "owned" not in str(stored.pinned())
