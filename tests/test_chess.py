import shlex

import chess
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playmesh.errors import InputError, PlaymeshError
from playmesh.games.chess.notation import START
from playmesh.matches import opponents
from playmesh.matches.engines import Move, Transcript
from playmesh.records.notation import legal_by_name, parse, read_position
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.rules.moves import endings_by_trial
from playmesh.search import tree
from playmesh.search.plan import playing_plan
from playmesh.search.search import Search
from support import oracles
from support.meshes import program
from support.toys import StandInNetwork, random_positions

GAME = registry.create("chess")
# The usual six positions, with their published counts at depth 4.
PERFT = {
    START: 197_281,
    "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -": 4_085_603,
    "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1": 43_238,
    "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1": 422_333,
    "rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8": 2_103_487,
    "r4rk1/1pp1qppp/p1np1n2/2b1p1B1/2B1P1b1/P1NP1N2/1PP1QPPP/R4RK1 w - - 0 10": 3_894_594,
}


@pytest.mark.parametrize(("fen", "count"), PERFT.items())
def test_perft(fen, count):
    states = parse(GAME, {"fen": fen}, [])
    for _ in range(3):
        owners, slots = np.nonzero((moves := GAME.legal_moves(states).moves) >= 0)
        states = GAME.step(states[owners], moves[owners, slots])
    assert GAME.legal_moves(states).legal.sum() == count


def test_random_games_agree_with_python_chess_and_end_in_every_way():
    rng = np.random.default_rng(0)
    endings = oracles.check_chess(40, rng) + oracles.check_chess(60, rng, shuffling=0.4)
    assert set(endings) == {"checkmate", "stalemate", "material", "fifty", "repetition"}


def test_the_hint_passes_over_no_move_that_ends_a_game():
    rng = np.random.default_rng(0)
    states = random_positions(GAME, 100_000, rng, GAME.start(300, rng))
    moves = GAME.legal_moves(states).moves
    assert (ends := endings_by_trial(GAME, states, moves)).sum() > 2000
    assert (GAME.endings(states, moves) == ends).all()


def test_a_fen_gives_the_position_that_its_moves_do_and_moves_have_ucis_names():
    rng = np.random.default_rng(1)
    for fen in PERFT:
        twin, state = chess.Board(fen), parse(GAME, {"fen": fen}, [])
        while GAME.status(state).mover[0] != OVER and len(twin.move_stack) < 60:
            names, again = legal_by_name(GAME, state), parse(GAME, {"fen": twin.fen(en_passant="fen")}, [])
            assert set(names) == {move.uci() for move in twin.legal_moves}
            assert state["repeats"] or (GAME.encode(again) == GAME.encode(state)).all()
            twin.push_uci(name := rng.choice([*names]))
            state = GAME.step(state, np.array([names[name]]))


@pytest.mark.parametrize(
    ("fen", "moves", "plies"),
    [
        (START, "g1f3 g8f6 f3g1 f6g8", 8),
        ("r3k3/8/8/8/8/8/8/4K2R w Kq - 0 1", "h1h2 a8a7 h2h1 a7a8", 10),  # the rights are lost on the way
        ("4k3/8/8/3pP3/8/8/8/4K3 w - d6 0 1", "e1e2 e8e7 e2e1 e7e8", 9),  # so is the capture in passing
        ("4k3/8/8/K2pP2r/8/8/8/8 w - d6 0 1", "a5a4 e8e7 a4a5 e7e8", 8),  # which a pin forbids
        ("4k3/8/8/8/8/8/8/R3K3 w - - 97 80", "e1e2 e8e7 e2e1 e7e8", 3),
    ],
)
def test_the_third_repetition_and_the_fiftieth_move_draw(fen, moves, plies):
    actions = (moves.split() * 3)[:plies]
    assert GAME.status(parse(GAME, {"fen": fen}, actions[:-1])).mover[0] != OVER
    assert GAME.status(end := parse(GAME, {"fen": fen}, actions)).mover[0] == OVER
    assert GAME.values(end).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ({"FEN": START}, "a setup of chess is"),
        (START, "a JSON object"),
        ({"fen": "e4"}, "is not a FEN"),
        ({"fen": "4k3/8/8/8/8/8/4K3 w - -"}, "8 ranks"),
        ({"fen": "8/8/8/8/8/8/8/4K3 w - -"}, "one king"),
        ({"fen": "P3k3/8/8/8/8/8/8/4K3 w - -"}, "a pawn cannot stand"),
        ({"fen": "4k3/8/8/8/8/8/8/R3K3 w K -"}, "the right to castle, K"),
        ({"fen": "4k3/4R3/8/8/8/8/8/4K3 w - -"}, "not to move is in check"),
        ({"fen": "4k3/8/8/8/8/8/8/R3K3 w - e6"}, "no pawn has just passed e6"),
        ({"fen": "7k/5Q2/8/8/8/8/8/4K3 b - -"}, "the game is over"),
    ],
)
def test_a_bad_setup_is_refused_with_its_cause(setup, cause):
    with pytest.raises(InputError, match=cause):
        read_position(GAME, {"setup": setup})


@given(st.sampled_from([*PERFT]), st.integers(0, 70), st.sampled_from("pPqQkKrR18/ -wbe36"))
def test_any_fen_is_refused_or_has_python_chesss_moves(fen, at, letter):
    fen = fen[:at] + letter + fen[at + 1 :]
    try:
        state = read_position(GAME, {"setup": {"fen": fen}})
    except InputError as error:
        assert "Error" not in str(error)
    else:
        assert set(legal_by_name(GAME, state)) == {move.uci() for move in chess.Board(fen).legal_moves}


async def test_a_blind_search_mates_in_two_and_its_nodes_are_small():
    state = read_position(GAME, {"setup": {"fen": "kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1"}})
    search = Search(GAME, StandInNetwork(GAME, 0), np.random.default_rng(0))
    assert GAME.action_names(state)[0][(await search.run(state, playing_plan(GAME, 400))).best[0]] == "a1a6"
    await search.run(
        random_positions(GAME, 1, search._rng, parse(GAME, {"fen": [*PERFT][1]}, [])), playing_plan(GAME, 50)
    )
    assert tree.node_bytes(state.itemsize, search._free_edge / search._size, 2) < 1500


def test_stockfish_takes_its_options_and_a_position():
    name = f"uci:{shlex.quote(program('stockfish'))} option.UCI_LimitStrength=false"
    name += " 'option.Skill Level=20' depth=6"
    setup = {"fen": "6k1/5ppp/8/8/8/8/8/R3K3 b Q - 0 1"}
    state, transcript = parse(GAME, setup, ["g8h8"]), Transcript(setup, [Move(1, "g8h8", False)])
    engine = opponents.rival(GAME, name, None, 30)
    assert GAME.action_names(state)[0][engine.choose(state, [transcript])[0]] == "a1a8"
    engine.close()
    with pytest.raises(PlaymeshError, match="has no option 'Elo'"):
        opponents.rival(GAME, f"{name} option.Elo=1", None, 30).choose(state, [transcript])
    with pytest.raises(InputError, match="UCI cannot play othello"):
        opponents.rival(registry.create("othello"), name, None, 30)
