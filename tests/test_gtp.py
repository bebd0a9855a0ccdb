"""`playmesh gtp` and `play` on exports of Go and Othello; and their records."""

import json
import random
import re
import shutil
import subprocess

import numpy as np
import pytest
from sgfmill import boards, common, sgf, sgf_grammar, sgf_moves

from playmesh.config.sources import Options
from playmesh.engines import gtp, gtp_go
from playmesh.engines.clocks import OVERHEAD, ByoYomi, seconds_for
from playmesh.engines.gtp_board import Board
from playmesh.engines.thinker import Thinker
from playmesh.errors import InputError
from playmesh.games.go.board import vertex
from playmesh.games.go.setups import handicap_points
from playmesh.player import settlement
from playmesh.records.notation import parse
from playmesh.rules import registry
from playmesh.rules.territory import pieces
from playmesh.store import run_config
from support import training
from support.engines import ABSENT, talk
from support.meshes import BIN, ROOT, playmesh, program

pytestmark = pytest.mark.slow


def test_gtp_answers_as_the_specification_says(untrained, tmp_path):
    (tmp_path / "a.sgf").write_text("(;SZ[5]KM[7.5]AB[aa][bb]AW[cc];W[dd];B[ee])")
    (tmp_path / "b.sgf").write_text("(;SZ[19])")
    dialogue = {
        "7 protocol_version # a comment": "=7 2",
        "\n \t\nknown_command\tundo\r": "= true",
        "8 jump": "?8 unknown command",
        "boardsize 19": "? unacceptable size",
        "boardsize five": "? syntax error",
        "komi 1e9": "? unacceptable komi",
        "komi nan": "? syntax error",
        "komi 0": "= ",
        "4 final_score": "=4 0",
        "komi 7.50": "= ",
        "undo": "? cannot undo",
        "set_free_handicap A1 A1": "? bad vertex list",
        "set_free_handicap A1 b2": "= ",
        "set_free_handicap C1 D2": "? board not empty",
        "play black A1": "? illegal move",
        "play black": "? syntax error",
        "play B C3": "= ",
        "komi -0.3": "= ",
        "get_komi": "= -0.3",
        "1 undo": "=1 ",
        "showboard": "= \n   A B C D E\n 5 . . . . .\n 4 . . . . .\n 3 . . . . .\n 2 . X . . .\n 1 X . . . ."
        "\nX is black, and O is white, who gets -0.3 points.",
        "play w pass": "= ",
        "play b pass": "= ",
        "play w E5": "= ",
        f"loadsgf {tmp_path}/a.sgf 2": "= black",
        "2 get_komi": "=2 7.5",
        "2 play b D2": "?2 illegal move",
        "3 play b E1": "=3 ",
        f"loadsgf {tmp_path}/b.sgf": "? cannot load file: its board has size 19, "
        "and this network plays on size 5",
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
        Board.at_start(registry.create("go", {"size": 5})),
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
        assert {vertex(p, size) for p in handicap_points(count, size)} == {
            *answer[1:].split() * answer.startswith("=")
        }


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
def test_no_clock_runs_out(settings):
    (main, period, stones), clock, spent, left = settings, ByoYomi(*settings), [], 10
    for _ in range(40):
        spent.append(clock.seconds(17))
        clock.charge(spent[-1])
    allowed = main + (period * 40 / stones if stones else 0)
    assert 0.6 * allowed < sum(spent) + 40 * OVERHEAD / 2 < allowed
    for _ in range(300):
        left -= seconds_for(left, 30) + OVERHEAD / 10
    assert 0 < left < 1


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


# Two walls, each with a living side, and a white stone on B5 that has one liberty.
WALLS = {
    "black": [*(f"E{row}" for row in range(1, 10)), "B4", "B6", "C5"],
    "white": [*(f"F{row}" for row in range(1, 10)), "B5"],
}


def go_engine(untrained, name="go", simulations=16):
    return gtp_go.GoGtp(
        Thinker.load(Options(untrained(name) / "export"), "latest", simulations, None, 0), False
    )


def on_board(engine, *rows):
    for row, line in enumerate(reversed(rows), 1):
        for column, mark in zip("ABCDEFGHJ", line, strict=False):
            mark == "." or engine.play("bw"[mark == "O"], f"{column}{row}")
    return engine


def test_dead_stones_are_listed_and_left_out_of_the_score(untrained):
    engine = go_engine(untrained, "go 9")
    for colour, points in WALLS.items():
        for point in points:
            engine.play(colour, point)
    engine.play("b", "pass"), engine.play("w", "pass")
    assert (engine.final_status_list("dead"), engine.final_score()) == ("B5", "B+1.5")
    assert len(engine.final_status_list("alive").split()) == 21
    engine.komi("9")
    assert engine.final_score() == "0"


def test_it_passes_after_a_pass_once_nothing_is_left_and_cleans_up_if_asked(untrained):
    rows = ["O.XO.", "XXXOO", ".X.O.", "XXXOO", ".XXO."]
    engine = on_board(go_engine(untrained), *rows)
    engine.komi("0.5"), engine.play("w", "pass")
    assert engine.reg_genmove("b") in ("C3", "B5")  # a neutral point is left
    engine.play("b", "C3"), engine.play("w", "pass")
    assert engine.reg_genmove("b") == "pass" and engine.final_score() == "B+4.5"
    assert engine._do("kgs-genmove_cleanup", "b") == "B5" and not engine.final_status_list("dead")


def test_it_does_not_pass_into_a_loss_that_only_its_dead_stones_hide(untrained):
    engine = on_board(go_engine(untrained, simulations=200), "O.XO.", "XXXOO", ".X.O.", "XXXOO", ".XXO.")
    engine.komi("3.5"), engine.play("b", "pass")  # with A5 alive, a pass would win
    assert engine.reg_genmove("w") == "C3"


def test_a_settlement_that_runs_out_of_time_is_none(untrained):
    engine = go_engine(untrained)
    assert settlement.settle(engine._thinker.analyst, engine._board.state, until=0) is None


def test_handicaps_leave_white_to_move_and_keep_the_komi(untrained):
    engine = go_engine(untrained, "go 9")
    engine.komi("0.5")
    assert engine.fixed_handicap("2") == "C3 G7" and engine._board.mover == 1 and not engine._board.actions
    assert engine.genmove("w") != "pass" and engine._board.state["komi"] == 0.5
    engine.clear_board()
    assert len(engine.place_free_handicap("30").split()) == 9
    with pytest.raises(InputError, match="board not empty"):
        engine.place_free_handicap("3")
    engine.clear_board()
    for count in ("0", "1", "10"):
        with pytest.raises(InputError, match="invalid number"):
            engine.fixed_handicap(count)


def test_analysis_keeps_to_the_moves_that_are_allowed(untrained):
    asked = [
        "allow b A1,B2 1",
        "avoid w A1:E4,A5,b5,C5,D5,pass 1",
        "allow b C3,C4,C5 9 avoid w A1:E2 9",
        "avoid b Z9 1",
    ]
    text = "".join(f"lz-genmove_analyze {words.split()[1]} 100 {words}\nundo\n" for words in asked)
    *said, wrong, _ = talk(untrained("go"), "gtp", text, "--simulations", "300").split("\n\n")[::2]
    assert said[0][-2:] in ("A1", "B2") and said[1].endswith("play E5") and wrong == "? syntax error"
    lines = [line.split() for line in re.findall(r"pv((?: [A-E]\d| pass)+)", said[2])]
    assert max(map(len, lines)) > 2 and {move for line in lines for move in line[:5:2]} <= {"C3", "C4", "C5"}
    assert not [move for line in lines for move in line[1:9:2] if move[1] in "12"]


def test_kata_analyze_gives_the_lead_and_the_ownership_from_the_top_for_the_mover(untrained):
    engine = on_board(go_engine(untrained), "O.XO.", "XXXOO", ".XXO.", "XXXOO", ".XXO.")
    *_, info, move = engine._do("kata-genmove_analyze", "b", "1", "ownership", "true", "rootInfo", "true")
    words, _, ownership = info.partition(" ownership ")
    owned = np.array(ownership.split(), float).reshape(5, 5)
    assert (owned[:, :3] > 0.5).all() and (owned[:, 3:] < -0.5).all() and move.startswith("play ")
    lead = float(re.search(r"rootInfo .* scoreLead (\S+)", words)[1])
    assert lead == pytest.approx(owned.sum() - 7.5, abs=0.02)
    said = talk(untrained("go"), "gtp", "kata-analyze w interval 5 maxmoves 2\nname\n")
    assert re.fullmatch(r"=\n(info move .*\n)*\n= playmesh\n\n", said)


def test_play_takes_a_file_and_records_the_game_without_its_dead_stones(untrained, tmp_path):
    (start := tmp_path / "start.sgf").write_text(
        "(;SZ[5]KM[0.5]AB[ca:ce][ab][bb][bc][ad][bd][be]AW[da:de][eb][ed][aa])"
    )
    said = talk(
        untrained("go"), "play", "pass\n", "--position", start, "--record", record := tmp_path / "end.sgf"
    )
    assert "Dead: A5" in said and "Scores: you 15, seat 1 10.5" in said
    game = sgf.Sgf_game.from_bytes(record.read_bytes())
    assert (game.root.get("RE"), game.get_komi()) == ("B+4.5", 0.5) and (4, 0) in game.get_last_node().get(
        "TB"
    )
    said = talk(
        untrained("go 9"),
        "play",
        "",
        "--match-option",
        "handicap=3",
        "--match-option",
        "komi=0.5",
        "--level",
        "1",
    )
    assert "Seat 1: " in said and said.count(" X") + said.count(")X") == 3 and "gets 0.5 points" in said


def test_eval_tells_an_engine_of_a_setup_and_has_it_capture_what_is_dead(untrained, tmp_path):
    engine, record = (
        f"gtp:{program('gnugo')} --mode gtp --level 0 --chinese-rules --never-resign",
        tmp_path / "a.jsonl",
    )
    options = "--match-option", "komi=0.5", "--match-option", 'black=["C3"]', "--record", record
    playmesh("eval", "--run-dir", untrained("go") / "moved", "--opponent", engine, "--games", 8, *options)
    games = [*map(json.loads, record.read_text().splitlines())]
    assert all(game["setup"] == {"komi": 0.5, "black": ["C3"]} for game in games)
    assert [25, 0.5] in [game["scores"] for game in games if game["names"][0] == engine]


def test_white_does_not_resign_a_handicap_game_at_its_start(untrained, monkeypatch):
    monkeypatch.setattr(gtp, "LOST", 2)
    engine = gtp_go.GoGtp(Thinker.load(Options(untrained("go") / "export"), "latest", 4, None, 0), True)
    engine.set_free_handicap("B2", "D4")
    moves = [engine.genmove("wb"[turn % 2]) for turn in range(25)]
    assert moves.index("resign") > 25 / 2


def test_play_that_resumes_after_two_passes_may_end_again_and_may_retake_a_ko(untrained):
    engine = on_board(go_engine(untrained), "XX.OO", "XXXOO", "XXXOO", "XXXOO", "XX.OO")  # a seki
    for colour in "wbw":
        engine.play(colour, "pass")
    *_, answer = engine._think(gtp.Question(0), engine._thinker.for_move())
    assert "pass" in answer.policy
    engine = on_board(go_engine(untrained), ".XO", "XO.O", ".XO")
    engine.play("b", "C2")
    with pytest.raises(InputError, match="illegal move"):
        engine.play("w", "B2")
    engine.play("w", "pass"), engine.play("b", "pass"), engine.play("w", "B2"), engine.komi("1")
    assert engine._board.state["komi"] == 1 and "C2" not in pieces(engine._game, engine._board.state)


def test_kata_genmove_plays_without_a_lead_once_its_time_is_up(untrained):
    (engine := go_engine(untrained)).time_settings("1", "0", "0")  # since the last command, long ago
    *_, info, move = engine._do("kata-genmove_analyze", "b", "ownership", "true")
    assert move.startswith("play ") and "winrate" in info and not re.search("score|ownership", info)
