"""python-chess drives `playmesh uci` against a weak Stockfish, with 10 s for a whole game.

python benchmarks/engines/uci_clock.py RUN GAMES

A protocol error or an illegal move raises. Games go on through draws that could be claimed.
"""

import sys
import time

import chess.engine

CLOCK = 10

command, least, plies = [sys.executable, "-m", "playmesh", "uci", "--run-dir", sys.argv[1]], [], []
with (
    chess.engine.SimpleEngine.popen_uci(command, timeout=300) as ours,
    chess.engine.SimpleEngine.popen_uci("/usr/games/stockfish") as theirs,
):
    ours.ping()  # it loads its model here
    theirs.configure({"Skill Level": 0})
    for number in range(int(sys.argv[2])):
        board, left = chess.Board(), CLOCK
        while not board.is_game_over() and left > 0:
            if board.turn == number % 2:
                began = time.monotonic()
                board.push(
                    ours.play(board, chess.engine.Limit(white_clock=left, black_clock=left), game=number).move
                )
                left -= time.monotonic() - began
            else:
                board.push(theirs.play(board, chess.engine.Limit(nodes=1), game=number).move)
        least.append(left)
        plies.append(board.ply())
print(
    f"{len(least)} games of up to {max(plies)} plies: {sum(left <= 0 for left in least)} lost on time; "
    f"the least left was {min(least):.2f} s"
)
