"""An edit to a game is noticed: by its runs, its exports, and the cache of compiled code."""

import json
import os
import subprocess
import sys
import textwrap
import types

import numba
import numpy as np
import pytest
from numba.extending import overload

from playmesh import digest
from playmesh.api import CHANCE, OVER, InputError, Player
from playmesh.config.sources import Options
from playmesh.encoding import calibration, fingerprint
from playmesh.models import exports
from playmesh.rules import registry
from playmesh.store import run_config
from support import training
from support.jars import FULL, Jar, Share
from support.meshes import ROOT, playmesh

JAR = "support.jars:Jar"
ORIGINAL = dict(vars(Jar))
EDITS = {
    "the scores": {"scores": lambda s: ORIGINAL["scores"](s)[::-1]},
    "the values": {"values": lambda s: [0, 0] if s.drawn else [0.5, -0.5]},
    "the legal moves": {"legal": lambda s: ORIGINAL["legal"](s) + [3] * (s.mover() == CHANCE)},
    "chance's probabilities": {"chance_weight": lambda _s, _outcome: 1},
    "whose turn it is": {"mover": lambda s: 0 if 70 < s.beans < 80 and not s.drawn else ORIGINAL["mover"](s)},
    "when a game ends": {"mover": lambda s: OVER if s.beans > 90 else ORIGINAL["mover"](s)},
    "the features": {"features": lambda s: [min(s.beans, 80)]},
}


def begun(path, game=JAR, **values):
    run = run_config.join(Options(path, game, values={"search.simulations": 2, **values}))
    training.new_trainer(run)
    return run


def edit(monkeypatch, methods, kind=Jar):
    for name, method in methods.items():
        monkeypatch.setattr(kind, name, method)


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    run = begun(folder := tmp_path_factory.mktemp("jar") / "run")
    exports.write(run, "latest", folder.with_name("export"))
    return folder


@pytest.mark.parametrize("what", EDITS)
def test_a_change_to_what_games_mean_is_refused_by_name(jar, monkeypatch, what):
    edit(monkeypatch, EDITS[what])
    with pytest.raises(InputError, match=f"differs in .*{what}.*--init-from"):
        training.new_trainer(run_config.join(Options(jar)))
    with pytest.raises(InputError, match=f"was exported: it differs in .*{what}"):
        Player(jar.with_name("export"))


def test_an_edit_that_changes_nothing_is_taken(tmp_path, monkeypatch):
    run = begun(tmp_path, "support.jars:Share")
    rounded_otherwise = {"features": lambda s: np.float32([s.beans]) * np.float32(1 / FULL)}
    edit(
        monkeypatch, {**rounded_otherwise, "legal": lambda _s: (3, 2, 1), "picture": lambda _s: "jar"}, Share
    )
    assert training.take_turns(run, 1, 8, 80).replay.games


def test_a_new_run_starts_from_the_old_network_and_compare_and_eval_say_that_the_rules_differ(
    jar, tmp_path, monkeypatch, capsys
):
    from playmesh.cli import commands

    begun(tmp_path / "same")
    edit(monkeypatch, EDITS["the scores"])
    begun(tmp_path / "new", **{"trainer.init_from": str(jar)})
    runs = [str(path) for path in (tmp_path / "new", jar)]
    commands.app(["compare", *runs[::-1], "--games=8", f"--out={tmp_path}/page.html"], standalone_mode=False)
    assert "under other rules" in (said := capsys.readouterr().out) and "the scores" in said
    flags = f"--run-dir={runs[0]}", f"--opponent-run={jar}", "--opponent=latest", "--games=8"
    commands.app(["eval", *flags], standalone_mode=False)
    assert "they differ in the scores" in capsys.readouterr().err
    same, first = (run_config.as_stored(path).run.fingerprint() for path in (tmp_path / "same", jar))
    assert fingerprint.rules_between(same, first) is None


def test_self_plays_own_games_are_watched_too(tmp_path, monkeypatch):
    trainer = training.take_turns(run := begun(tmp_path, "support.jars:Share"), 2, 16, 80)
    trainer.checkpoint()
    taken = run.run.fingerprint()
    edit(monkeypatch, EDITS["the scores"])
    calibration.apply(game := registry.create("support.jars:Share"), run.calibration.units)
    assert "the scores" in fingerprint.change(game, taken.model_copy(update={"random": []}))
    # The releases' files have no scores, but their stored games do.
    run.run.fingerprint_file.write_text(json.dumps(taken.model_dump(exclude={"random", "played"})))
    with pytest.raises(InputError, match="not those of its stored games"):
        training.new_trainer(run)


def test_a_file_that_is_put_among_the_games_is_named_once(tmp_path, caplog):
    store = run_config.join(Options(tmp_path, "tic_tac_toe")).run.chunks
    store.folder.mkdir(exist_ok=True)
    (store.folder / "mine.parquet").touch()
    store.warn_of_strays(), store.warn_of_strays()
    assert caplog.text.count("mine.parquet is not used") == 1
    assert "mine.parquet is not used" in playmesh("games", "--run-dir", tmp_path).stderr


def _compiled(step):
    return numba.njit(lambda: step)


def _overloaded(step):
    def stub():
        raise NotImplementedError

    overload(stub)(lambda: lambda: step)
    return stub


def _module(step):
    (module := types.ModuleType("helpers")).inner = _compiled(step)
    return module


WAYS = {
    "in a tuple": lambda step: (1, (_compiled(step),)),
    "as a default": lambda step: lambda inner=_compiled(step): inner(),  # noqa: B008
    "in a module in a tuple": lambda step: (_module(step),),
    "through an overload": _overloaded,
    "as a ufunc": lambda step: numba.vectorize(lambda x: x + step),
    "deep in a table": lambda step: np.arange(10_000) * (np.arange(10_000) == 5000) * step,
    "in a record": lambda step: np.array([(np.arange(5000) == 2500) * step]).view([("row", "i8", 5000)])[
        0, 0
    ],
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_caches_key_follows_whatever_a_function_reaches(way):
    def key(step):
        reached = way(step)
        return digest.of(lambda: reached.inner)

    assert key(1) == key(1) != key(2) and key(1) is not None


def test_what_cannot_be_looked_into_is_not_cached():
    opaque = numba.cfunc("int64()")(lambda: 1)
    assert digest.of(lambda: opaque()) is None


GAME = """
from playmesh.api import OVER, CompiledGame, kernel
from other import helper

RULES = (helper.goal,)


class Count(CompiledGame):
    players, actions, longest = 2, 2, 99
    count: int

    def __init__(self):
        self.count = 0

    def mover(self):
        return OVER if self.count >= RULES[0]() else self.count % 2

    def legal(self):
        return [0, 1]

    def play(self, action):
        self.count += 1

    def features(self):
        return (self.count,)

    def scores(self):
        return 0, 0


@kernel
def doubled():
    return 2 * helper.goal()
"""
HELPER = """
from pathlib import Path
from playmesh.api import kernel

BONUS = int(Path("bonus.txt").read_text())


@kernel
def goal():
    return {} + BONUS
"""


@pytest.mark.slow
def test_a_helper_in_another_folder_and_a_number_in_a_data_file_are_never_stale(tmp_path):
    script = textwrap.dedent("""
        import numpy, mine
        from playmesh.rules import moves, registry
        game = registry.create("mine:Count")
        states, length = game.start(1, None), 0
        while game.status(states).mover[0] >= 0:
            states, length = game.step(states, numpy.array([0])), length + 1
        print(length, mine.doubled(), len(mine.doubled.stats.cache_hits))
    """)

    def start(goal, bonus):
        (tmp_path / "other" / "helper.py").write_text(HELPER.format(goal))
        (tmp_path / "bonus.txt").write_text(str(bonus))
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "services")}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    (tmp_path / "other").mkdir()
    (tmp_path / "mine.py").write_text(GAME)
    assert [start(3, 0), start(3, 0), start(5, 0), start(5, 1)] == ["3 6 0", "3 6 1", "5 10 0", "6 12 0"]


def test_a_bad_index_in_the_games_that_a_run_keeps_stops_the_run_at_its_line(tmp_path, monkeypatch):
    source = GAME.replace("from other import helper", "import numpy").replace(
        "(helper.goal,)", "numpy.zeros(4)"
    )
    source = source.replace("RULES[0]()", "6").replace("+= 1", "+= 1 + int(RULES[self.count] == 0.125)")
    (tmp_path / "overreach.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    run = run_config.join(Options(tmp_path / "run", "overreach:Count"))
    with pytest.raises(InputError, match=r"IndexError.*overreach.py, line 22"):
        training.take_turns(run, 1, 4, 12).checkpoint()


def test_a_value_beyond_the_range_stops_training_and_sets_no_game_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(Share, "values", lambda s: [s.turn, -s.turn], raising=False)
    trainer = training.take_turns(run := begun(tmp_path, "support.jars:Share"), 1, 8, 80)
    (chunk,) = run.run.chunks.listing().chunks
    run.run.chunks.add("cd", chunk.games, chunk.positions, (run.run.chunks.folder / chunk.name).read_bytes())
    monkeypatch.setattr(Share, "values", lambda _s: [9, -9])
    with pytest.raises(InputError, match="has a value outside"):
        training.read_everything(trainer)
    assert not (tmp_path / "damaged").exists()
