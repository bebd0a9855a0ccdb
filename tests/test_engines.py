"""`playmesh gtp` and `playmesh uci` on exports, driven by other people's code; and games' records."""

import functools
import io
import json
import random
import re
import shutil
import subprocess
import sys

import chess.engine
import chess.pgn
import pytest
from sgfmill import boards, common, sgf, sgf_grammar, sgf_moves

from playmesh.config.sources import Options
from playmesh.engines import gtp, gtp_go
from playmesh.engines.gtp_board import Board
from playmesh.engines.thinker import OVERHEAD, Thinker, seconds_for
from playmesh.errors import InputError
from playmesh.models import exports
from playmesh.records.notation import parse, read_position
from playmesh.rules import registry
from playmesh.store import run_config
from support import training
from support.meshes import BIN, ROOT, playmesh, program

pytestmark = pytest.mark.slow

SETTINGS = {"go": ["game.options.size=5"], "chess": [], "othello": []}
# Whatever training needs beyond deploy/play.txt cannot be imported.
ABSENT = ["torch", "onnx", "pyarrow", "scipy", "matplotlib", "choix", "jinja2"]
PLAY_ALONE = [
    sys.executable,
    "-c",
    f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))\nfrom playmesh.__main__ import main; main()",
]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    @functools.cache
    def make(game):
        folder = tmp_path_factory.mktemp(game)
        settings = [*SETTINGS[game], "network.name=mlp", "network.options.width=8"]
        training.new_trainer(config := run_config.join(Options(folder / "run", game, assignments=settings)))
        exports.write(config, "latest", folder / "export")
        shutil.move(folder / "run", folder / "moved")
        return folder

    return make


def talk(folder, protocol, text, *arguments):
    command = [*PLAY_ALONE, protocol, "--run-dir", folder / "export", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_gtp_answers_as_the_specification_says(untrained, tmp_path):
    (tmp_path / "a.sgf").write_text("(;SZ[5]KM[7.5]AB[aa][bb]AW[cc];W[dd];B[ee])")
    (tmp_path / "b.sgf").write_text("(;SZ[19])")
    dialogue = {
        "7 protocol_version # a comment": "=7 2",
        "\n \t\nknown_command\tundo\r": "= true",
        "8 jump": "?8 unknown command",
        "boardsize 19": "? unacceptable size",
        "boardsize five": "? syntax error",
        "komi 6.5": "? unacceptable komi: this network plays with 7.5",
        "komi 7.50": "= ",
        "undo": "? cannot undo",
        "set_free_handicap A1 A1": "? bad vertex list",
        "set_free_handicap A1 b2": "= ",
        "set_free_handicap C1 D2": "? board not empty",
        "play black A1": "? illegal move",
        "play black": "? syntax error",
        "play B C3": "= ",
        "final_score": "= B+17.5",
        "1 undo": "=1 ",
        "final_status_list alive": "= A1 B2",
        "play w pass": "= ",
        "play b pass": "= ",
        "play w E5": "= ",
        "2 final_score": "=2 W+6.5",
        f"loadsgf {tmp_path}/a.sgf 2": "= black",
        "3 final_status_list alive": "=3 D2 C3 B4 A5",
        f"loadsgf {tmp_path}/b.sgf": "? cannot load file: this network plays on size 5 with komi 7.5",
        "x" * 100_000: "? unknown command",
        "quit": "= ",
    }
    assert talk(untrained("go"), "gtp", "\n".join(dialogue)).split("\n\n") == [*dialogue.values(), ""]


def test_gtp_analyses_until_the_next_command(untrained):
    said = talk(untrained("go"), "gtp", "lz-analyze B interval 1\nlz-genmove_analyze w 1\nshowboard\n").split(
        "\n\n"
    )
    info = r"(info move \w+ visits \d+ winrate \d+ prior \d+ order \d+ pv( (pass|[A-E]\d))+ ?)+"
    assert re.fullmatch(rf"=(\n{info})+", said[0]) and re.fullmatch(rf"=(\n{info})+\nplay [A-E]\d", said[1])
    assert said[2].count("(O)") == 1


@pytest.mark.parametrize("game", ["go", "othello"])
def test_eval_plays_against_it_and_records_the_games(untrained, tmp_path, game):
    folder, record = untrained(game), tmp_path / ("games.sgf" if game == "go" else "games.jsonl")
    engine = f"gtp:{BIN}/playmesh gtp --run-dir {folder}/export --level 4"
    playmesh("eval", "--run-dir", folder / "moved", "--opponent", engine, "--games", 4, "--record", record)
    if game == "othello":
        rules, lines = registry.create(game), [*map(json.loads, record.read_text().splitlines())]
        finished = [line for line in lines if "resigned" not in line]
        assert len(lines) == 4 and finished
        assert all(
            rules.scores(parse(rules, None, one["actions"]))[0].tolist() == one["scores"] for one in finished
        )
        return
    games = [*map(sgf.Sgf_game.from_coarse_game_tree, sgf_grammar.parse_sgf_collection(record.read_bytes()))]
    assert sorted(one.get_player_name("b") for one in games) == [engine] * 2 + ["playmesh version 1"] * 2
    for one in games:
        board, moves = sgf_moves.get_setup_and_moves(one)
        for colour, point in moves:
            point and board.play(*point, colour)
        lead = board.area_score() - one.get_komi()
        assert one.root.get("RE") in (f"{'BW'[lead < 0]}+{abs(lead)}", "B+R", "W+R")


@pytest.mark.parametrize("seed", range(5))
def test_a_board_takes_any_colour_at_any_time_and_undoes_it(seed):
    rng, board, twins = (
        random.Random(seed),
        Board.empty(registry.create("go", {"size": 5})),
        [boards.Board(5)],
    )
    for _ in range(150):
        colour, point = rng.randrange(2), rng.choice([None, None, (rng.randrange(5), rng.randrange(5))])
        if board.earlier and rng.random() < 0.1:
            board, _ = board.earlier, twins.pop()
            continue
        try:
            board = board.play(colour, common.format_vertex(point))
        except InputError:  # occupied, suicide or a repetition
            assert twins[-1].get(*point) or len(twins[-1].list_occupied_points()) > 1
            continue
        twins.append(twins[-1].copy())
        point and twins[-1].play(*point, "bw"[colour])
        marks = {
            (row, column): ".bw"[board.state["stones"][0, 5 * row + column]]
            for row, column in twins[-1].board_points
        }
        assert marks == {point: twins[-1].get(*point) or "." for point in marks}
        assert all(board.for_colour(colour).mover == colour for colour in (0, 1))


def test_handicaps_are_placed_as_gnu_go_places_them():
    cases = [(size, count) for size in (5, 7, 8, 9, 13, 19) for count in range(1, 11)]
    text = "".join(f"boardsize {size}\nfixed_handicap {count}\n" for size, count in cases)
    said = subprocess.run(
        [program("gnugo"), "--mode", "gtp"], input=text, capture_output=True, text=True
    ).stdout
    for (size, count), answer in zip(cases, said.split("\n\n")[1::2], strict=True):
        assert {*gtp_go.handicap_points(count, size)} == {*answer[1:].split() * answer.startswith("=")}


def test_gtp_does_not_take_a_turn_that_was_skipped_for_a_pass(untrained):
    engine = gtp.Gtp(Thinker.load(Options(untrained("go") / "export"), "latest", 200, None, 0), False)
    assert engine.reg_genmove("w") != "pass"
    engine.play("b", "pass")
    assert engine.reg_genmove("w") == "pass"  # which wins by the komi


def test_gtp_resigns_a_lost_game_unless_told_not_to(untrained, monkeypatch):
    monkeypatch.setattr(gtp, "LOST", 2)
    thinker = Thinker.load(Options(untrained("go") / "export"), "latest", 4, None, 0)
    for resigns in (True, False):
        engine = gtp.Gtp(thinker, resigns)
        assert [engine.genmove("b") == "resign" for _ in range(3)] == [False, False, resigns]


@pytest.mark.parametrize("settings", [(60, 0, 0), (0, 10, 5), (5, 3, 1)])
def test_no_clock_runs_out(untrained, settings):
    engine = gtp.Gtp(Thinker.load(Options(untrained("go") / "export"), "latest", 4, None, 0), False)
    engine.time_settings(*map(str, settings))
    (main, period, stones), spent, left = settings, [], 10
    for _ in range(40):
        spent.append(engine._seconds(0))
        engine._charge(0, spent[-1])
    allowed = main + (period * 40 / stones if stones else 0)
    assert 0.6 * allowed < sum(spent) + 40 * OVERHEAD / 2 < allowed
    for _ in range(300):
        left -= seconds_for(left, 30) + OVERHEAD / 10
    assert 0 < left < 1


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
    with pytest.raises(InputError, match="over"):
        read_position(registry.create("chess"), {"setup": {"fen": "k7/8/8/8/8/8/8/K7 w - - 0 1"}})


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


def test_games_are_written_in_the_games_own_format_alone(untrained):
    run = untrained("go") / "moved"
    training.take_turns(
        config := run_config.existing(Options(shutil.copytree(run, run.with_name("on")))), 1, 4, 90
    )
    text = playmesh("games", "--run-dir", config.run.path, "--format", "sgf").stdout
    assert len(sgf_grammar.parse_sgf_collection(text.encode())) == config.run.chunks.listing().games > 0
    assert "as sgf or json" in playmesh("games", "--run-dir", run, "--format", "pgn", expect=2).stderr


def test_an_export_describes_its_tensors(untrained):
    described = json.loads((untrained("go") / "export" / "go" / "1" / "game.json").read_text())
    assert described["options"]["size"] == 5 and described["tensors"]["policy"]["shape"] == [-1, 26]
    assert not {*ABSENT} & {*re.findall(r"^[\w-]+", (ROOT / "deploy" / "play.txt").read_text(), re.M)}
