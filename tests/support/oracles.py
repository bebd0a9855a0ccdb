"""Random games of Go and chess, each move checked against other people's implementations."""

import chess
import numpy as np
import pyspiel
from sgfmill import boards

from playmesh.games.chess.board import FLIP, PAWN, TARGETS, UNDERPROMOTIONS
from playmesh.rules import registry
from playmesh.rules.base import OVER
from playmesh.rules.legal_moves import in_slots
from playmesh.rules.moves import random_actions, sample


def check_go(games, rng, size=9, komi=7.5):
    """Moves and captures by OpenSpiel, whose simple ko is widened here to superko; scores by sgfmill.

    Half of the moves are drawn from all that are legal. Returns how many were banned by superko alone.
    """

    def stones(state):
        return str(state).partition("\n\n")[2]

    game, bans = registry.create("go", {"size": size, "komi": komi}), 0
    rules = pyspiel.load_game("go", {"board_size": size, "max_game_length": 100_000})
    twins = [
        (state := rules.new_initial_state(), {stones(state)}, set(), boards.Board(size)) for _ in range(games)
    ]
    states = game.start(games, rng)
    while twins:
        legal_moves, choices = game.legal_moves(states, every_legal=True), random_actions(game, states, rng)
        others = in_slots(legal_moves.moves, sample(legal_moves.legal, rng) % legal_moves.moves.shape[1])
        actions = np.where((rng.random(len(states)) < 0.5) & (others != size * size), others, choices)
        for (twin, seen, played, board), mover, moves, action, state in zip(
            twins,
            legal_moves.mover,
            legal_moves.moves.tolist(),
            actions.tolist(),
            states[:, None],
            strict=True,
        ):
            assert (mover == OVER) == twin.is_terminal()
            if mover == OVER:
                black, white = game.scores(state)[0]
                assert black - white == board.area_score() - komi
                continue
            allowed = twin.legal_actions()
            banned = {a for a in allowed if (mover, a) in played and stones(twin.child(a)) in seen}
            assert [a for a in moves if a >= 0] == [a for a in allowed if a not in banned], str(twin)
            twin.apply_action(action)
            if action < size * size:
                board.play(*divmod(action, size), "bw"[mover])
                played.add((mover, action))
                seen.add(stones(twin))
            bans += len(banned)
        going = np.flatnonzero(legal_moves.mover != OVER)
        twins, states = [twins[n] for n in going], game.step(states[going], actions[going])
    return bans


def ending_of(board, has_moves):
    if not has_moves:
        return "checkmate" if board.is_check() else "stalemate"
    if board.is_insufficient_material():
        return "material"
    return "fifty" if board.halfmove_clock >= 100 else "repetition" if board.is_repetition(3) else None


def check_chess(games, rng, shuffling=0.0):
    """By python-chess. That share of the moves are taken back if they can be. Returns how each game ended."""
    game, twins, endings = registry.create("chess"), [chess.Board() for _ in range(games)], []
    states = game.start(games, rng)
    while twins:
        legal_moves, actions = game.legal_moves(states), random_actions(game, states, rng)
        planes, squares = np.divmod(legal_moves.moves.astype(int), 64)
        targets, flip = TARGETS[squares, planes], FLIP * states["seat"].astype(int)[:, None]
        promotes = (np.take_along_axis(states["board"], squares, 1) == PAWN) & (targets >= 56)
        pieces = promotes * np.where(
            planes < UNDERPROMOTIONS, chess.QUEEN, 2 + (planes - UNDERPROMOTIONS) % 3
        )
        codes = np.where(
            legal_moves.legal, (squares ^ flip) + 64 * (targets ^ flip) + 4096 * pieces, -1
        ).tolist()
        for index, twin in enumerate(twins):
            legal = {
                m.from_square + 64 * m.to_square + 4096 * (m.promotion or 0): m for m in twin.legal_moves
            }
            ending = ending_of(twin, legal)
            assert (legal_moves.mover[index] == OVER) == bool(ending), twin.fen()
            if ending:
                white = float(not twin.turn) if ending == "checkmate" else 0.5
                assert game.scores(states[index : index + 1]).tolist() == [[white, 1 - white]]
                endings.append(ending)
                continue
            assert sorted(code for code in codes[index] if code >= 0) == sorted(legal), twin.fen()
            if shuffling and twin.ply() > 1 and rng.random() < shuffling:
                last = twin.move_stack[-2]
                if (back := last.to_square + 64 * last.from_square) in legal:
                    actions[index] = legal_moves.moves[index, codes[index].index(back)]
            twin.push(legal[codes[index][legal_moves.moves[index].tolist().index(actions[index])]])
        going = np.flatnonzero(legal_moves.mover != OVER)
        twins, states = [twins[n] for n in going], game.step(states[going], actions[going])
    return endings
