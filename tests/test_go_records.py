"""Go as people play it: setups, moves that other rules allow, SGF, and starts on other boards."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sgfmill import sgf, sgf_moves

from playmesh.api import InputError, Played, Player
from playmesh.config.sources import Options
from playmesh.encoding.units import FeatureUnits
from playmesh.games.go.game import Go
from playmesh.records.notation import legal_by_name, parse
from playmesh.rules import registry
from playmesh.rules.adapter import varied_starts
from playmesh.rules.base import Shape
from playmesh.rules.territory import pieces, to_play_out
from playmesh.store import parquet, run_config
from support import training

GAME, FIRST = registry.create("go"), Go()


def described(state):
    stones = pieces(GAME, state)
    black, white = (" ".join(sorted(name for name in stones if stones[name] == seat)) for seat in (0, 1))
    return black, white, "bw"[GAME.status(state).mover[0]], state["komi"][0]


def loaded(data, most=None):
    played = FIRST.read_record(data.encode() if isinstance(data, str) else data, most)
    return described(parse(GAME, played.setup, played.actions))


def test_a_setup_gives_the_komi_the_stones_and_the_mover():
    setup = {"komi": 0.5, "black": ["C7", "g3"], "white": [], "mover": "white"}
    assert described(parse(GAME, setup, ["E5"])) == ("C7 G3", "E5", "b", 0.5)
    assert described(parse(GAME, {"handicap": 2}, [])) == ("C3 G7", "", "w", 7.5)
    assert GAME.scores(parse(GAME, {"komi": -3, "white": ["A1"]}, ["pass", "pass"])).tolist() == [[0, 78]]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"komi": "7"}, "komi must be a number"),
        ({"komi": float("nan")}, "komi must be a number"),
        ({"Komi": 7}, "no key 'Komi'"),
        ({"black": "C3"}, "list of points"),
        ({"black": ["K1"]}, "'K1' is not a point"),
        ({"white": [3]}, "3 is not a point"),
        ({"black": ["C3"], "white": ["c3"]}, "two stones on C3"),
        ({"black": ["A1"], "white": ["A2", "B1"]}, "A1 with no liberty"),
        ({"handicap": 10}, "no fixed handicap of 10"),
        ({"mover": 1}, "black or white"),
    ],
)
def test_a_bad_setup_gets_its_cause(setup, words):
    with pytest.raises(InputError, match=words):
        parse(GAME, setup, [])


def test_what_other_rules_allow_is_accepted_but_never_played():
    def check(setup, moves):
        *before, last = moves.split()
        assert last not in legal_by_name(GAME, parse(GAME, setup, before))
        return described(parse(GAME, setup, moves.split()))[:2]

    assert check(None, "A2 B1 B2 C2 E5 D1 G7 A1 C1 B1") == ("A2 B2 E5 G7", "B1 C2 D1")
    assert check({"black": ["A1"], "white": ["A2", "B2", "C1"]}, "B1") == ("", "A2 B2 C1")  # suicide
    ko = {"black": ["B3", "A2", "B1"], "white": ["C3", "D2", "C1", "B2"]}
    for setup, moves in ((ko, "C2 B2"), ({"white": ["A2", "B1"]}, "A1")):
        with pytest.raises(InputError, match="is not one of"):
            check(setup, moves)


def test_a_playout_may_not_pass_while_a_point_is_disputed_but_may_in_a_seki():
    game = registry.create("go", {"size": 5})

    def may_pass(rows):
        marks = {f"{'ABCDE'[x]}{5 - y}": mark for y, row in enumerate(rows) for x, mark in enumerate(row)}
        setup = {
            key: [p for p in marks if marks[p] == mark] for key, mark in (("black", "X"), ("white", "O"))
        }
        return 25 in game.legal_moves(to_play_out(game, parse(game, setup, ["pass", "pass"]))).moves[0]

    assert may_pass(["XX.OO", "XXXOO", "XXXOO", "XXXOO", "XX.OO"])
    assert not may_pass(["O.XO.", "XXXOO", ".XXO.", "XXXOO", ".XXO."])


def test_selfplay_varies_the_komi_and_makes_up_for_handicaps():
    _, setups = varied_starts(GAME, 2000, np.random.default_rng(0))
    even = np.array([setup["komi"] for setup in setups if "black" not in setup])
    assert np.median(even) == 7.5 and 0.6 < (abs(even - 7.5) <= 2).mean() < 0.8 < (abs(even - 7.5) < 9).mean()
    assert even.min() < -7.5 and even.max() > 22.5 and 100 < len(setups) - len(even) < 250
    komis = [np.mean([s["komi"] for s in setups if len(s.get("black", ())) == count]) for count in (2, 3, 4)]
    assert np.allclose(komis, [20.5, 33.5, 46.5], atol=4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(;GM[1]FF[4]SZ[9]KM[7.5]AB[cc][cg]AW[gg][ga]PL[W])", ("C3 C7", "G3 G9", "w", 7.5)),
        ("(;SZ[9]KM[7.5]HA[2];AB[cg][gc];W[ee];B[cc])", ("C3 C7 G7", "E5", "w", 7.5)),
        ("(;SZ[9]HA[2]KM[0.5]AB[cg][gc])", ("C3 G7", "", "w", 0.5)),
        ("(;SZ[9]HA[2];W[ee])", ("C3 G7", "E5", "b", 7.5)),
        ("(;SZ[9]HA[2];B[aa];B[bb];W[tt])", ("A9 B8", "", "b", 7.5)),
        ("(;SZ[9]HA[0]KM[];B[ee])", ("E5", "", "w", 7.5)),
        ("(;SZ[9:9]KM[6,5];B[];W[];W[ee])", ("", "E5", "b", 6.5)),
        ("(;SZ[9]KM[325])", ("", "", "b", 6.5)),
        ("(;SZ[9]HA[2]PL[W];AB[cc][gg];W[ee])", ("C7 G3", "E5", "b", 7.5)),
        ("(;SZ[9]KM[152.5])", ("", "", "b", 152.5)),
        ("(;SZ[9]KM[750])", ("", "", "b", 7.5)),
        ("(;SZ[9]KM[-5.5 points])", ("", "", "b", -5.5)),
        ("(;SZ[9];B[ee];W[dd](;AE[ee]AW[aa:ba];B[ff])(;B[ii]))", ("F4", "A9 B9 D6", "w", 7.5)),
        ("Found in a mail:\r\n(;SiZe[9]C[a \\] (;B[aa\\])];Black[ee])(;SZ[19])", ("E5", "", "w", 7.5)),
    ],
)
def test_sgf_is_read_as_programs_write_it(text, expected):
    assert loaded(text) == expected


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "big5", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("declared", ["CA[{}]", "CA[UTF-8]", "CA[nonsense]", ""])
def test_names_in_any_encoding_hide_no_property(encoding, declared):
    tricky = [
        c for c in map(chr, range(0x4E00, 0x9000)) if c.encode(encoding, "ignore")[-1:] in (b"\\", b"]")
    ]
    for name in tricky[:40] or ["\u8868"]:
        text = f"(;{declared.format(encoding)}SZ[9]PB[{name}]KM[5.5]PW[{name}{name}];B[ee])"
        assert loaded(text.encode(encoding)) == ("E5", "", "w", 5.5)


def test_a_record_can_be_read_up_to_a_move():
    text = "(;SZ[9];B[aa];B[bb];W[cc])"
    assert [loaded(text, most)[:3] for most in (0, 1, 2)] == [
        ("", "", "b"),
        ("A9", "", "b"),
        ("A9 B8", "", "w"),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no SGF data"),
        ("(;SZ[9];B[ee];W[d", "unexpected end"),
        ("(;B[ee])", "size 19, and this network plays on size 9"),
        ("(;GM[2]SZ[9])", "not a game of Go"),
        ("(;SZ[9];B[ee];W[ee])", "move 2, E5, is not legal"),
        ("(;SZ[9];B[zz])", "zz. is not a point"),
    ],
)
def test_a_file_that_cannot_be_read_gets_the_cause(text, words):
    with pytest.raises(InputError, match=words):
        loaded(text)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([";", "(;", ";", ""]),
            st.sampled_from(["B", "W", "AB", "AW", "AE", "PL", "HA", "KM"]),
            st.sampled_from(["aa", "ab", "ba", "bb", "aa:bb", "", "tt", "3", "W", "a", "\u00b2", "9" * 400]),
        )
    )
)
def test_any_record_is_read_or_refused(parts):
    text = "(;SZ[9]" + "".join(f"{start}{name}[{value}]" for start, name, value in parts)
    try:
        black, white, *_ = loaded(text + ";B[ii]" + ")" * text.count("("))
    except InputError as error:
        assert re.search("not legal|not a point|no liberty|komi must|not valid SGF", str(error))
    else:
        assert "J1" in black and not {*black.split()} & {*white.split()}


@pytest.mark.parametrize("seed", range(10))
def test_a_written_record_reads_back_the_same_and_sgfmill_agrees(seed):
    rng, state = np.random.default_rng(seed), FIRST.copy()
    played = Played({"komi": seed / 2, "handicap": seed % 3 * 2, "white": ["A1"] * (seed % 2)}, [])
    state.set_up(played.setup)
    for _ in range(70):
        played.actions.append(state.action_name(action := rng.choice(state.choices()[:-1])))
        state.play(action)
    text = FIRST.record_of(played)
    assert loaded(text) == described(end := parse(GAME, played.setup, played.actions))
    board, moves = sgf_moves.get_setup_and_moves(sgf.Sgf_game.from_string(text))
    for colour, point in moves:
        board.play(*point, colour)
    assert board.area_score() - seed / 2 == -np.diff(GAME.scores(end))[0, 0]


def board_run(folder, size, *more):
    options = [f"game.options.size={size}", "network.options.width=8", "network.options.depth=1", *more]
    return run_config.join(Options(folder, "go", assignments=options))


@pytest.mark.slow
def test_a_run_stores_its_setups_answers_with_the_lead_and_starts_one_on_another_board(tmp_path):
    first = training.take_turns(small := board_run(tmp_path / "5", 5), 1, 8, 90)
    first.checkpoint()
    (chunk,) = small.run.chunks.listing().chunks
    assert len(set(parquet.read(small.run.chunks.folder / chunk.name, small.game().shape).setups)) > 3
    setup = {"komi": 2, "black": ["A2", "B1", "B2", "B3", "A4", "B4", "B5"]}
    answer = Player(tmp_path / "5").move({"setup": setup}, 0, playouts=16, seed=0)
    assert answer.ownership["A1"] == 1 and answer.lead[0] == -answer.lead[1]
    assert answer.lead[0] == pytest.approx(sum(answer.ownership.values()) - 2)

    second = training.new_trainer(board_run(tmp_path / "9", 9, f"trainer.init_from={tmp_path / '5'}"))
    old, new = first.learner.average.state_dict(), second.learner.network.state_dict()
    assert all(torch.equal(old[name], new[name]) for name in old if name != "places")
    lines = [0, 1, 2, 2, 2, 2, 2, 3, 4]
    assert torch.equal(new["places"].view(8, 9, 9), old["places"].view(8, 5, 5)[:, lines][:, :, lines])
    assert len(Player(tmp_path / "9").move({}, 0).policy) == 81


def test_format_2s_units_follow_their_planes_to_another_board():
    def units(cells):
        sources, scales = [*range(cells), *range(cells), cells], [2.0] * cells + [-2.0] * cells + [0.5]
        count = len(sources)
        return FeatureUnits(
            sources=sources, offsets=[0] * count, scales=scales, soft=[False] * count, view=count, planes=2
        )

    assert units(4).resized(Shape(5, 5, 4, 2, (1, 2, 2)), Shape(10, 10, 9, 2, (1, 3, 3))) == units(9)
