"""A run of examples/hex.py at 64 simulations, against OpenSpiel's MCTS with 10,000 rollouts a move.

python benchmarks/own_games/hex_against_mcts.py RUN [GAMES]

Games start from the empty board, with each colour equally often. OpenSpiel keeps the rules.
"""

import math
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyspiel

from playmesh.api import Player

SIZE, SIMULATIONS, ROLLOUTS = 7, 64, 10_000
NAMES = [f"{chr(ord('a') + cell % SIZE)}{cell // SIZE + 1}" for cell in range(SIZE * SIZE)]
sys.path.append(str(Path(__file__).parents[2] / "examples"))


def play(number):
    game, player = pyspiel.load_game(f"hex(board_size={SIZE})"), Player(sys.argv[1])
    rollouts = pyspiel.RandomRolloutEvaluator(1, number)
    bot = pyspiel.MCTSBot(game, rollouts, math.sqrt(2), ROLLOUTS, 1000, True, number, False)
    state, seat = game.new_initial_state(), number % 2
    while not state.is_terminal():
        if state.current_player() == seat:
            answer = player.move({"actions": [NAMES[cell] for cell in state.history()]}, SIMULATIONS)
            state.apply_action(NAMES.index(answer.action))
        else:
            state.apply_action(bot.step(state))
    return state.returns()[seat] > 0, tuple(state.history())


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        wins, games = zip(*pool.map(play, range(int(sys.argv[2]) if sys.argv[2:] else 100)), strict=True)
    first, second = (sum(wins[seat::2]) for seat in (0, 1))
    print(
        f"wins {first + second} of {len(wins)} ({len(set(games))} distinct): {first} first, {second} second"
    )
