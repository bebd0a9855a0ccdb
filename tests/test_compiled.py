"""Rules for one state, compiled: they do what they do in Python, and their faults are put down to a line."""

import enum
import itertools
import os
import subprocess
import sys
import textwrap
import types

import numpy as np
import pyspiel
import pytest

import cant_stop
from playmesh.api import CHANCE, OVER, CompiledGame, InputError, PlaymeshError
from playmesh.conformance.command import check_rules
from playmesh.records import notation
from playmesh.rules import moves, registry
from playmesh.rules.compiled.program import Program
from support.meshes import ROOT

pytestmark = pytest.mark.slow

WEIGHTS = [1, 2, 3, 4]
Points = package = None  # for one test


def above(cards, card):
    return sum([other > card for other in cards])


class Auction(CompiledGame):
    """Each seat is dealt a secret number, and stays or folds. Whoever stays gains by the numbers below."""

    actions, hidden, symmetries = 4, True, ()

    cards: np.ndarray
    stays: np.ndarray
    turn: np.int8
    pot: float

    def __init__(self, players=3):
        self.players, self.longest, self.stakes = players, 2 * players, np.arange(1.0, players + 1)
        self.cards, self.stays, self.turn, self.pot = np.zeros(players, int), np.zeros(players, bool), 0, 0

    @property
    def seat(self):
        return self.turn % self.players

    def mover(self):
        return CHANCE if self.turn < self.players else OVER if self.turn == self.longest else self.seat

    def legal(self):
        return range(4 if self.mover() == CHANCE else 2)

    def chance_weight(self, outcome):
        return WEIGHTS[outcome]

    def pay(self, share=0.5):
        self.pot += share * self.stakes[self.seat]

    def play(self, action):
        if self.mover() == CHANCE:
            self.cards[self.seat] = action
        elif action:
            self.stays[self.seat] = True
            self.pay()
        self.turn += 1

    def features(self):
        return self.cards[self.seat], self.pot, self.stays.any(), self.seat

    def hidden_features(self):
        return self.cards

    def resample(self, rng):
        for seat in range(self.players):
            if seat != self.seat:
                self.cards[seat] = rng.integers(0, 4)

    def scores(self):
        return [self.stays[seat] * (1 - above(self.cards, self.cards[seat])) for seat in range(self.players)]

    def values(self):
        return np.array(self.scores()) / self.players


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_compiled:Auction", {"players": 4}),
        ("hex:Hex", {"size": 4}),
        *((name, {}) for name in ("connect_four", "othello", "tic_tac_toe")),
    ],
)
def test_compiled_rules_do_what_they_do_in_python(name, options):
    def seen(game):
        rng = np.random.default_rng(0)
        states = game.start(6, rng)
        while len(states):
            status = game.status(states)
            seated, over = (states.compress(where) for where in (status.mover >= 0, status.mover == OVER))
            yield from (
                *status,
                game.chances(states.compress(status.mover == CHANCE)),
                game.scores(over),
                game.values(over),
            )
            yield game.encode(game.sample_worlds(seated, 2, rng))
            yield from (game.encode(game.transform(seated, s)) for s in range(len(game.symmetries)))
            yield from (game.pictures(states), game.action_names(seated))
            if len(states := states.compress(status.mover != OVER)):
                states = moves.advance(game, states, moves.random_actions(game, states, rng))[0]

    compiled, plain = (registry.create(name, options, how) for how in ("compiled", "uncompiled"))
    assert compiled.start(1, None).dtype.names and plain.start(1, None).dtype.hasobject
    for ours, theirs in zip(seen(compiled), seen(plain), strict=True):
        assert np.array_equal(ours, theirs)


def test_hex_agrees_with_open_spiel():
    game, theirs, rng = (
        registry.create("hex:Hex", {"size": 4}),
        pyspiel.load_game("hex(board_size=4)"),
        np.random.default_rng(0),
    )
    check_rules(game, 3, 0)
    for _ in range(100):
        state, twin = game.start(1, rng), theirs.new_initial_state()
        while not twin.is_terminal():
            cells = {f"{'abcd'[cell % 4]}{cell // 4 + 1}": cell for cell in twin.legal_actions()}
            ours = notation.legal_by_name(game, state)
            assert ours.keys() == cells.keys()
            name = rng.choice(list(cells))
            state = game.step(state, np.array([ours[name]]))
            twin.apply_action(cells[name])
        assert (game.status(state).mover[0], game.values(state)[0].tolist()) == (OVER, twin.returns())


def test_cant_stop_keeps_to_three_columns_and_busts_as_often_as_the_dice_say():
    game = registry.create("cant_stop:CantStop", how="uncompiled")
    check_rules(game, 1, 0, quick=True)
    (state,) = notation.parse(game, None, ["3344", "6+8", "roll", "1256"])
    assert {state.action_name(action) for action in state.legal()} == {"3", "11", "6+8", "7+7"}
    state.climbed[7 - 2], chances = 1, 0
    for state.dice, ways in enumerate(cant_stop.WAYS):
        chances += ways * bool(state.climbs())
    rolls = itertools.product(range(1, 7), repeat=4)
    assert chances == sum(any(6 <= a + b <= 8 for a, b in itertools.combinations(dice, 2)) for dice in rolls)


GAME = """
import numpy as np
from playmesh.api import OVER, CompiledGame

class Mine(CompiledGame):
    players, actions, longest, STEP = 1, 2, 3, 1
    turn: int
    marks: np.ndarray
    def __init__(self):
        self.turn, self.marks, self.spare, self.names = 0, np.zeros(3), 0, {}
    def mover(self):
        return OVER if self.turn >= 3 else 0
    def legal(self):
        return [0, 1]
    def features(self):
        return self.marks
    def scores(self):
        return (self.marks[0],)
    def play(self, action):
        self.marks[self.turn] = action
        self.turn += self.STEP
        FAULT
"""


def write_game(folder, module, fault):
    (folder / f"{module}.py").write_text(GAME.replace("FAULT", fault))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("self.spare = 1", "mine_0.py, line 22: spare is changed, so declare it as a field"),
        (
            "self.turn += len(self.names)",
            "line 22, cannot be compiled: `self.turn += len(self.names)`: names is a dict",
        ),
        ("self.turn += self.trun if self.turn > 9 else 0", "no field, constant or method named trun"),
        ("self.turn += 0 * len(repr(open))", "line 22, cannot be compiled"),
        (
            "self.marks[self.turn] = 0",
            "IndexError: index 3 is out of bounds for axis 0 with size 3 (mine_4.py, line 22)",
        ),
        ("self.marks = self.marks[::-1]", "line 22: an array cannot be replaced"),
        ("self.marks[0] = (action + 2**62) * 4 > 9", "play gives another state compiled than in Python"),
    ],
    ids=range(7),
)
def test_a_fault_is_put_down_to_the_users_line(tmp_path, monkeypatch, request, fault, message):
    write_game(tmp_path, module := f"mine_{request.node.callspec.id}", fault)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PlaymeshError) as caught:
        check_rules(registry.create(f"{module}:Mine", how="checked"), 2, 0)
    assert message in str(caught.value) and len(str(caught.value)) < 400


def test_whatever_would_be_compiled_in_changes_the_caches_key(monkeypatch):
    class Scored(Auction):
        pot: "np.float32"

        def play(self, action):
            self.pot += Points.WIN + package.inner.STEP

    def digest(win, step):
        package = types.ModuleType("package")
        package.inner = types.ModuleType("package.inner")
        package.inner.STEP, package.inner.package = step, package
        monkeypatch.setitem(globals(), "package", package)
        monkeypatch.setitem(globals(), "Points", enum.IntEnum("Points", {"WIN": win}))
        return Program(Scored(), ["play"]).digest

    assert digest(3, 1) == digest(3, 1) and len({digest(3, 1), digest(7, 1), digest(3, 5)}) == 3
    assert Program(Scored(), []).dtype["pot"] == np.float32


def test_a_field_must_be_a_number_or_an_array(monkeypatch):
    monkeypatch.setitem(
        globals(), "Listed", type("Listed", (Auction,), {"__annotations__": {"symmetries_seen": list}})
    )
    with pytest.raises(InputError, match=r"Listed\.symmetries_seen is a field, so the constructor must"):
        registry.create("test_compiled:Listed")


def test_a_second_start_compiles_nothing_and_an_edit_is_noticed(tmp_path):
    script = textwrap.dedent("""
        from numba.core import event
        from playmesh.encoding import calibration
        from playmesh.rules import registry
        with event.install_recorder("numba:run_pass") as passes:
            print(calibration.measure(registry.create("mine:Mine")).length, bool(passes.buffer))
    """)

    def start():
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "services")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", script], cwd=tmp_path, env=environment, text=True
        ).split()

    write_game(tmp_path, "mine", "")
    assert [start(), start()] == [["3.0", "True"], ["3.0", "False"]]
    (file := tmp_path / "mine.py").write_text(file.read_text().replace("2, 3, 1", "2, 3, 2"))
    assert start() == ["2.0", "True"]


def test_functions_that_call_each_other_work_at_a_second_start_too(tmp_path):
    write_game(tmp_path, "mine", "self.marks[0] = even(self.turn)")
    with (tmp_path / "mine.py").open("a") as file:
        for name, other, answer in (("even", "odd", 1), ("odd", "even", 0)):
            file.write(
                f"def {name}(n):\n    if n == 0:\n        return {answer}\n    return {other}(n - 1)\n"
            )
    script = "from playmesh.rules import registry; game = registry.create('mine:Mine');"
    script += "print(game.step(game.step(game.start(1, None), [0]), [0])['marks'][0, 0])"
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "services")}
    for _ in range(2):
        assert (
            subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"1.0\n"
        )
