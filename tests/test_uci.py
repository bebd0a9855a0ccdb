"""`playmesh uci` and `play` on an export of chess, driven by python-chess."""

import io
import json
import random
import re
import subprocess
import sys

import chess.engine
import chess.pgn
import numpy as np
import pytest

from playmesh.records.notation import names_of, parse
from playmesh.rules import registry
from playmesh.rules.moves import legal_moves_of
from playmesh.search.mates import MateSearch
from support.engines import PLAY_ALONE, talk
from support.meshes import playmesh

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def uci(untrained):
    command = [*PLAY_ALONE, "uci", "--run-dir", str(untrained("chess") / "export")]
    with chess.engine.SimpleEngine.popen_uci(command, timeout=280) as engine:
        yield engine


def test_uci_plays_a_game_on_a_clock_with_pondering(uci):
    board = chess.Board()
    while not board.is_game_over() and board.ply() < 60:
        board.push(uci.play(board, chess.engine.Limit(white_clock=1.5, black_clock=1.5), ponder=True).move)
    uci.ping()
    assert board.is_valid()


def test_uci_finds_a_mate_lists_several_lines_and_keeps_to_the_moves_given(uci):
    board, limit = chess.Board("kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1"), chess.engine.Limit(nodes=600)
    found = uci.analyse(board, limit)
    assert found["score"].white() == chess.engine.Mate(2) and found["pv"][0].uci() == "a1a6"
    assert len({line["pv"][0] for line in uci.analyse(chess.Board(), limit, multipv=3)}) == 3
    assert uci.play(board, limit, root_moves=[only := chess.Move.from_uci("a1b1")]).move == only
    with uci.analysis(chess.Board()) as analysis:
        assert analysis.get()["nodes"] > 0
    assert analysis.wait().move in chess.Board().legal_moves
    assert len({uci.play(chess.Board(), limit, options={"Level": 1}).move for _ in range(10)}) > 2


@pytest.mark.parametrize("fen", [chess.STARTING_FEN, chess.STARTING_FEN.replace(" 0 1", " 98 70")])
def test_chess_goes_on_from_a_draw_that_nobody_claimed(uci, fen):
    board = chess.Board(fen)
    for name in ["g1f3", "g8f6", "f3g1", "f6g8"] * 3:
        board.push_uci(name)
    assert board.can_claim_draw() and uci.play(board, chess.engine.Limit(nodes=20)).move in board.legal_moves


def test_uci_moves_in_a_dead_draw_and_scores_mate_and_stalemate(uci):
    board, limit = chess.Board("6k1/8/8/8/8/4n3/8/K7 b - - 0 1"), chess.engine.Limit(nodes=50)
    for _ in range(3):
        found = uci.play(board, limit, info=chess.engine.INFO_ALL)
        assert found.info["score"].relative == chess.engine.Cp(0) and found.info["nodes"] < 50
        board.push(found.move)
    for fen, score in (
        ("R5k1/5ppp/8/8/8/8/8/K7 b", chess.engine.Mate(0)),
        ("k7/2Q5/8/8/8/8/8/K7 b", chess.engine.Cp(0)),
    ):
        assert uci.analyse(chess.Board(f"{fen} - - 0 1"), limit)["score"].relative == score


def test_go_mate_finds_the_shortest_or_plays_on(uci):
    board = chess.Board("8/8/8/8/8/8/4QRb1/R3K2k w Q - 0 1")
    for moves in (2, 5):
        found = uci.analyse(board, chess.engine.Limit(mate=moves))
        assert found["score"].white() == chess.engine.Mate(2) and found["pv"][0].uci() == "e2e4"
    found = uci.analyse(chess.Board(), chess.engine.Limit(mate=1, nodes=40))
    assert found["string"] == "there is no mate in 1" and found["nodes"] == 40
    assert uci.play(chess.Board(), chess.engine.Limit(mate=30, time=0.2)).move


def mates_within(board, moves):
    for move in [*board.legal_moves]:
        (after := board.copy()).push(move)
        if after.is_checkmate():
            return True
        if moves > 1 and not after.is_game_over():
            replies = (after.copy() for _ in after.legal_moves)
            if all(
                b.push(r) or mates_within(b, moves - 1)
                for b, r in zip(replies, after.legal_moves, strict=True)
            ):
                return True
    return False


def test_the_search_for_mates_agrees_with_python_chess():
    game, rng, lengths = registry.create("chess"), random.Random(0), []
    while len(lengths) < 40:
        board = chess.Board(None)
        squares = [rng.randrange(8), *rng.sample(range(8, 40), 4)]
        board.set_piece_map(dict(zip(squares, map(chess.Piece.from_symbol, "kKQRn"), strict=True)))
        if board.is_valid() and not board.is_game_over():
            state = parse(game, {"fen": board.fen()}, [])
            line = MateSearch(game, lambda _: False).line(state, legal_moves_of(game, state), 3)
            assert [0 < len(line) < 2 * n for n in (1, 2)] == [mates_within(board, n) for n in (1, 2)]
            for action in np.array(line, np.int64)[:, None]:
                board.push_uci(names_of(game, state, action)[0])
                state = game.step(state, action)
            assert board.is_checkmate() == bool(line)
            lengths.append(len(line))
    assert set(lengths) == {0, 1, 3, 5}


def test_the_last_line_begins_with_the_move_that_is_played(untrained):
    text = "setoption name MultiPV value 3\n"
    text += "".join(f"setoption name Level value {level}\n" + "go\n" * 4 for level in (1, 2, 3, 4, 5))
    pairs = re.findall(r"multipv (\d) .* pv (\w+).*\nbestmove (\w+)", talk(untrained("chess"), "uci", text))
    assert len(pairs) == 20 and all(rank == "1" and first == best for rank, first, best in pairs)


def test_uciok_needs_no_model_and_nothing_compiles_after_readyok(untrained, tmp_path):
    assert talk(tmp_path, "uci", "uci\nquit\n").endswith("uciok\n")
    script = """if True:
        from numba.core import event
        from playmesh.engines import uci
        from playmesh.__main__ import main

        class Noting(event.Listener):
            on_start, on_end = lambda *_: print("compiling"), lambda *_: None

        say = uci.say
        uci.say = lambda s: (s == "readyok" and event.register("numba:compiler_lock", Noting()), say(s))
        main()
    """
    text = "isready\nposition startpos\ngo nodes 300\nposition startpos moves e2e4 e7e5\ngo nodes 20000\n"
    text += "go movetime 20 searchmoves g1f3\n"
    text += "position fen kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1\ngo mate 3\ngo\n"
    text += "position fen k7/2Q5/8/8/8/8/8/K7 b - - 0 1\ngo\n"
    text += "setoption name Level value 1\nposition startpos\ngo\n"
    command = [sys.executable, "-c", script, "uci", "--run-dir", untrained("chess") / "export"]
    said = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert said.count("bestmove") == 7 and "compiling" not in said


def test_uci_says_what_is_wrong_and_goes_on(untrained):
    text = (
        "position fen nonsense\ngo nodes 5\nposition startpos moves e2e5\ngo\nsetoption name Level value 9\n"
    )
    said = talk(
        untrained("chess"), "uci", text + "ucinewgame\njoho isready\ngo depth x movetime 1\ngo infinite"
    )
    assert re.fullmatch(
        "info string .*not a FEN.*\nbestmove 0000\ninfo string action 1.*\nbestmove 0000\n"
        r"info string Level must be from 0 to 5\nreadyok\n((info depth .*\n)+bestmove [a-h].*\n){2}",
        said,
    )
    assert "UCI cannot play go" in playmesh("uci", "--run-dir", untrained("go") / "export", expect=2).stderr


def test_play_starts_from_a_position_undoes_and_saves_the_game(untrained, tmp_path):
    fen, record = "6k1/5ppp/8/8/8/8/8/R3K3 w Q - 0 1", tmp_path / "game.pgn"
    arguments = ["--position", json.dumps({"setup": {"fen": fen}}), "--record", record, "--level", "1"]
    said = talk(untrained("chess"), "play", "undo\na1a2\nundo\na1a8\n", *arguments)
    assert "no move to take back" in said and "Scores: you 1, seat 1 0" in said
    game = chess.pgn.read_game(io.StringIO(record.read_text()))
    assert (game.headers["FEN"], game.headers["White"], game.headers["Result"]) == (fen, "you", "1-0")
    assert game.end().board().is_checkmate() and len([*game.mainline_moves()]) == 1
