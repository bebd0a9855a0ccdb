"""Games from files: reading, importing and learning them; and books of openings."""

import asyncio
import bz2
import functools
import gzip
import json
import lzma
import random
import zipfile

import chess
import chess.pgn
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.api import InputError, Played
from playmesh.cli import stored_games
from playmesh.config.sources import Options
from playmesh.learning import examples
from playmesh.matches import openings, tables
from playmesh.records import book, following, reading
from playmesh.rules import registry
from playmesh.rules.moves import random_actions
from playmesh.search.evaluator import Prediction
from playmesh.search.plan import Plan
from playmesh.selfplay.cohort import Cohort, SelfplayOptions
from playmesh.store import guesses, importing, parquet, run_config
from playmesh.store.run import RunDirectory
from support import training
from support.meshes import playmesh

PGN = """[Event "A \\"quoted\\" [name]"]
[White "Müller"]
[Result "1-0"]

1. e4 {[%clk 0:03:00] 0-1 is unlikely (} e5 $1 2.Bc4 (2. Nf3 Nc6 (2... d6) 1-0 ) 2... Nc6?! ; the rest 1/2-1/2
3. Qh5 Nf6?? 4. Qxf7# 1-0

[Event "illegal"]

1. e4 e5 2. Ke3 0-1

[Event "unfinished"][Result "*"]
1. Nf3 Nf6 2. g3 g6 3. Bg2 Bg7 4. 0-0 O-O
[Event "a comment that never ends"]

1. d4 { d5

[Event "played on after a repetition"]

1. Nf3 Nf6 2. Ng1 Ng8 3. Nf3 Nf6 4. Ng1 Ng8 5. e4 e5 1/2-1/2 {agreed}

[Event "?"]
[Variant "Atomic"]

1. e4 *

[Event "?"]
[FEN "4k3/P7/8/8/8/8/8/4K3 w - - 0 1"]

1. a8=N Kd7 0-1 {on time}
"""
GOOD = [
    ("e2e4 e7e5 f1c4 b8c6 d1h5 g8f6 h5f7", [1, 0]),
    ("g1f3 g8f6 g2g3 g7g6 f1g2 f8g7 e1g1 e8g8", None),
    ("d2d4", None),
    ("g1f3 g8f6 f3g1 f6g8 g1f3 g8f6 f3g1 f6g8 e2e4 e7e5", [0.5, 0.5]),
    ("a7a8n e8d7", [0, 1]),
]


def imported(name, folder, *paths):
    game, run, faults = registry.create(name), RunDirectory(folder / "run"), []
    importer = importing.Importer(game, run, 10**6, lambda place, why: faults.append(f"{place}: {why}"))
    [*importer.add(entry for path in paths for entry in reading.entries(game, path))]
    stored = [parquet.read(run.imported.folder / c.name, game.shape) for c in run.imported.listing().chunks]
    lines = [line for records in stored for line in stored_games.in_notation(game, records)]
    return importer.counts, faults, lines, stored


made = functools.cache(registry.create)


def written(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


SAVED = {
    "plain.pgn": PGN.encode(),
    "windows.PGN": PGN.replace("\n", "\r\n").encode("utf-8-sig"),
    "notepad.txt": PGN.encode("utf-16"),
    "latin.pgn": PGN.encode("latin-1"),
    "a.pgn.gz": gzip.compress(PGN.encode()),
    "a.pgn.bz2": bz2.compress(PGN.encode()),
    "a.pgn.xz": lzma.compress(PGN.encode()),
    "a.pgn.zst": pa.compress(PGN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_pgn_gives_the_same_games_however_it_is_saved_and_each_only_once(tmp_path, name):
    path = written(tmp_path / name, SAVED[name])
    counts, faults, lines, (records,) = imported("chess", tmp_path, path)
    assert [(" ".join(line["actions"]), line.get("scores")) for line in lines] == GOOD
    assert (counts.games, counts.unfinished, counts.skipped) == (5, 2, 2)
    assert faults[0].startswith(f"{path}, line 8: action 3: 'Ke3'") and "Atomic" in faults[1]
    found = examples.replayed(made("chess"), records).outcomes[:, 0]
    assert found.tolist() == [1, examples.UNKNOWN, examples.UNKNOWN, 0, -1]
    as_json = written(tmp_path / "again.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    counts, _, after, _ = imported("chess", tmp_path, path, as_json)
    assert (counts.games, counts.duplicates, after) == (0, 10, lines)


def random_chess(seed):
    rng, board = random.Random(seed), chess.Board()
    while not board.is_game_over() and board.ply() < 250:
        board.push(rng.choice([*board.legal_moves]))
    return board


def test_algebraic_moves_mean_what_python_chess_takes_them_for_across_any_block_of_the_file(tmp_path):
    boards = [*map(random_chess, range(40))]
    text = "\n\n".join(str(chess.pgn.Game.from_board(board)) for board in boards)
    with zipfile.ZipFile(tmp_path / "games.zip", "w") as archive:
        archive.writestr("inner/games.pgn", text)
    _, faults, lines, _ = imported("chess", tmp_path, tmp_path / "games.zip")
    assert not faults and [line["actions"] for line in lines] == [
        [m.uci() for m in b.move_stack] for b in boards
    ]
    cut = written(tmp_path / "cut.pgn.gz", gzip.compress(text.encode())[:-3000])
    counts, faults, *_ = imported("chess", tmp_path / "other", cut)
    assert 10 < counts.games < 40 and "cannot be read to its end" in faults[0]


@pytest.mark.parametrize(
    ("name", "clean"), [("chess", PGN), ("go", "(;SZ[9]KM[6.5]C[a\\]](;B[cc];W[dd])(;B[ee]))")]
)
@given(data=st.data())
def test_a_mangled_file_gives_games_or_reasons_and_never_an_exception(tmp_path_factory, name, clean, data):
    at, gap = data.draw(st.integers(0, len(clean))), data.draw(st.integers(0, 30))
    text = clean[:at] + data.draw(st.text('[](){};"\\\n 1-0*.abNK', max_size=6)) + clean[at + gap :]
    path = written(
        tmp_path_factory.getbasetemp() / f"mangled.{made(name).first.record_format()}",
        "\n".join([text, clean, clean]),
    )
    assert any(isinstance(entry.found, Played) for entry in reading.entries(made(name), path))


def test_a_collection_of_sgf_keeps_its_verdicts_and_moves_that_playmesh_would_not_choose(tmp_path):
    games = [
        "(;GM[1]SZ[9]CA[Shift_JIS]PB[十]KM[6.5]RE[B+1.5];B[cc];W[gg];B[];W[])",
        "(;GM[1]SZ[9];B[cc];W[",
        "(;GM[1]SZ[9]RE[W+Resign]C[(;GM[1\\]];B[ba];W[ee];B[ab](;W[ff];B[aa])(;W[gg]))",
        "(;GM[1]SZ[19];B[cc])",
    ]
    path = written(tmp_path / "all.sgf", "\n".join(games).encode("shift_jis"))
    counts, faults, lines, (records,) = imported("go", tmp_path, path)
    assert [fault.split(": ")[0] for fault in faults] == [f"{path}, line 2", f"{path}, line 4"]
    assert [line["scores"] for line in lines] == [[1.5, 0], [0, 1]] and lines[1]["actions"][-1] == "A9"
    assert counts.positions < 9
    # By the rules white wins the first, by the komi.
    assert examples.replayed(registry.create("go"), records).outcomes.tolist() == [[1, -1], [-1, 1]]


@pytest.mark.parametrize(
    ("moves", "actions"),
    [
        (";B[aa];W[bb];B[cc];B[dd]", "A9 B8 C7 pass D6"),
        (";B[aa];W[];B[];W[bb];B[];W[];B[]", "A9 B8 pass pass"),
        (";B[aa];W[bb];B[];W[];W[cc]", "A9 B8 pass C7"),
    ],
)
def test_a_pass_too_few_or_too_many_loses_none_of_a_game(tmp_path, moves, actions):
    variation = (
        "(;" + (" " * 16).join(f"{name}[a]" for name in ("C", "N", "GB", "GW", "V", "BL", "WL", "DM")) + ")"
    )
    (entry,) = reading.entries(made("go"), written(tmp_path / "a.sgf", f"(;SZ[9]{moves}{variation})"))
    assert (entry.found.setup, entry.found.actions) == (None, actions.split())


def test_each_bad_line_of_json_is_named_and_the_rest_are_kept(tmp_path):
    good = {"actions": ["3", "3", "2"]}
    bad = ["{", "[]", '{"game": "go"}', '{"actions": ["9"]}', '{"actions": []}', '{"setup": {"a": 1}}']
    bad += [json.dumps(good | more) for more in ({"scores": [1]}, {"scores": "a"}, {"resigned": 2})]
    path = written(tmp_path / "games.jsonl", "\n".join([*bad, "", json.dumps(good)]))
    counts, faults, lines, _ = imported("connect_four", tmp_path, path)
    assert [fault.split(": ")[0] for fault in faults] == [f"{path}, line {n + 1}" for n in range(len(bad))]
    assert counts.games == 1 and lines[0]["actions"] == good["actions"]


def leftmost_games(count):
    """Of Connect Four: after random openings, both sides take the lowest column."""
    game, rng, lines = registry.create("connect_four"), np.random.default_rng(0), []
    for _ in range(count):
        state, names = game.start(1, rng), []
        while (status := game.status(state)).mover[0] >= 0:
            action = random_actions(game, state, rng) if len(names) < 5 else status.legal.argmax(axis=1)
            names.append(game.action_names(state)[0][action[0]])
            state = game.step(state, action)
        lines.append(json.dumps({"actions": names}) + "\n")
    return "".join(lines)


@pytest.fixture(scope="module")
def leftmost(tmp_path_factory):
    return written(tmp_path_factory.mktemp("games") / "leftmost.jsonl", leftmost_games(600))


def test_an_import_that_is_killed_is_finished_by_the_next(tmp_path, leftmost, monkeypatch):
    monkeypatch.setattr(importing, "MOST_GAMES", 100)
    game = registry.create("connect_four")
    next(
        importing.Importer(game, RunDirectory(tmp_path / "run"), 10**6, print).add(
            reading.entries(game, leftmost)
        )
    )
    counts, _, lines, _ = imported("connect_four", tmp_path, leftmost)
    assert counts.duplicates >= 100 and lines == imported("connect_four", tmp_path / "whole", leftmost)[2]


@pytest.mark.slow
def test_the_trainer_learns_them_load_by_load_and_once_while_self_play_waits(tmp_path, leftmost, monkeypatch):
    monkeypatch.setattr(importing, "MOST_GAMES", 100)
    settings = ["trainer.window=4000", "trainer.batch=64"]
    run = run_config.join(Options(tmp_path / "run", "connect_four", assignments=settings))
    positions = imported("connect_four", tmp_path, leftmost)[0].positions
    trainer = training.new_trainer(run)
    assert run.run.read_pace().hold
    while not trainer.replay.study.through:
        trainer.prepare(), trainer.step()
    trainer.checkpoint()
    assert trainer.replay.study.is_on
    training.catch_up(trainer := training.new_trainer(run))
    trainer.publish(), trainer.checkpoint(), trainer.report()
    assert (
        trainer.learner.steps == pytest.approx(4 * positions / 64, rel=0.05) and not run.run.read_pace().hold
    )
    assert 65 < float(guesses.sentence(run.run).split("guessed ")[1].split("%")[0]) < 90
    assert not training.new_trainer(run).replay.study.is_on


@pytest.mark.slow
def test_the_commands_make_a_run_learn_from_it_and_report(tmp_path, leftmost):
    run = "--run-dir", tmp_path / "run"
    said = json.loads(playmesh("import", leftmost, "--game", "connect_four", *run, "--json").stdout)
    assert said["games"] > 550 and said["skipped"] == 0
    assert "cannot change" in playmesh("up", *run, "--game", "tic_tac_toe", expect=2).stderr
    assert "no file" in playmesh("import", "missing.pgn", *run, expect=2).stderr
    openings_file = written(tmp_path / "book.jsonl", '{"actions": ["6", "6", "5"]}')
    playmesh("up", *run, "--until-games", 200, f"--set=selfplay.book={openings_file}")
    lines = [*map(json.loads, playmesh("games", *run).stdout.splitlines())]
    assert len(lines) >= said["games"] + 200
    assert all(line["actions"][:3] == ["6", "6", "5"] for line in lines[said["games"] :])
    playmesh("report", *run, "--out", tmp_path / "page.html")
    assert "guessed" in (tmp_path / "page.html").read_text()
    match = "eval", *run, "--opponent=random", "--games=20", "--json", "--book", openings_file
    assert json.loads(playmesh(*match).stdout)["openings"] == 1


BOOK = """# FEN, EPD and PGN
4k3/8/8/8/8/8/4P3/4K3 w - - 0 1
4k3/8/8/8/8/8/R7/4K3 b - - bm Kd7; id "second";

[Event "?"]
1. e4 c5 *
"""
STARTS = {"4k3/8/8/8/8/8/4P3/4K3 w - - 0 1", "4k3/8/8/8/8/8/R7/4K3 b - -", "e2e4 c7c5"}


def start_of(setup, actions):
    return setup["fen"] if setup else " ".join(actions[:2])


@pytest.mark.slow
def test_self_play_and_matches_start_from_a_book(tmp_path):
    async def blank(rows, moves):
        return Prediction(np.zeros(moves.shape, np.float32), np.zeros((len(rows), 2), np.float32), 1)

    async def at_random(states):
        return random_actions(game, states, rng)

    async def play():
        cohort = Cohort(
            game, blank, 16, rng, SelfplayOptions(opening_moves=8, book=book.read(game, path, rng))
        )
        return [records for _ in range(500) if (records := await cohort.move(Plan(1, 2)))]

    game, rng, path = registry.create("chess"), np.random.default_rng(0), written(tmp_path / "a.epd", BOOK)
    lines = [line for records in asyncio.run(play()) for line in stored_games.in_notation(game, records)]
    assert {start_of(line.get("setup"), line["actions"]) for line in lines} == STARTS
    recorder, starts = tables.Recorder("a", "b", []), openings.for_games(game, 6, rng, book_file=path)
    asyncio.run(tables.play(game, starts, at_random, at_random, rng, recorder=recorder))
    assert sorted(start_of(played.setup, played.actions) for played in recorder.games) == sorted(
        [*STARTS] * 2
    )
    assert len(book.read(game, path, rng, most=2).setups) == 2
    with pytest.raises(InputError, match=r"line 7: the game is over"):
        book.read(game, written(path, BOOK + "1. f3 e5 2. g4 Qh4#"), rng)


def test_one_game_of_pgn_is_a_position_with_the_usual_names(tmp_path):
    game = registry.create("chess")
    assert reading.first_game(game, written(tmp_path / "a.pgn", PGN), 3).actions == ["e2e4", "e7e5", "f1c4"]
    assert "two moves" in following.Follower(game)([Played(None, ["Nf3", "a6", "d4", "a5", "Nd2"])]).faults[0]
