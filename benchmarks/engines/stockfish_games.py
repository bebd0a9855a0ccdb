"""Quick games of Stockfish against itself, as PGN to import.

python benchmarks/engines/stockfish_games.py GAMES SEED > games.pgn
"""

import contextlib
import random
import re
import subprocess
import sys

import chess.pgn

NODES, HOPELESS = 500, 800  # for a move; centipawns behind, at which it resigns


def ask(engine, board):
    print(f"position fen {board.fen()}\ngo nodes {NODES}", file=engine.stdin, flush=True)
    score = 0
    while not (line := engine.stdout.readline()).startswith("bestmove"):
        if not line:
            raise EOFError
        if found := re.search(r"score cp (-?\d+)", line):
            score = int(found[1])
    return chess.Move.from_uci(line.split()[1]), score


def game(engine, rng):
    board = chess.Board()
    for _ in range(rng.randint(4, 6)):  # they are left out of the record, which begins at a FEN
        board.push(rng.choice([*board.legal_moves] or [chess.Move.null()]))
    board, result = chess.Board(board.fen()), None
    while not result and not board.is_game_over():
        move, score = ask(engine, board)
        if score < -HOPELESS:
            result = "0-1" if board.turn else "1-0"
        elif board.halfmove_clock >= 40 or board.is_repetition(3):
            result = "1/2-1/2"
        else:
            board.push(move)
    record = chess.pgn.Game.from_board(board)
    record.headers["Result"] = result or board.result()
    return record


if __name__ == "__main__":
    rng = random.Random(int(sys.argv[2]))
    left, pipe = int(sys.argv[1]), subprocess.PIPE
    while left:  # with so few nodes, Stockfish 15.1 crashes once in some thousands of games
        with (
            contextlib.suppress(EOFError),
            subprocess.Popen("stockfish", stdin=pipe, stdout=pipe, text=True) as engine,
        ):
            while left:
                print(game(engine, rng), end="\n\n")
                left -= 1
