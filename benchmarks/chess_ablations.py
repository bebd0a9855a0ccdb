"""What each part of chess's recipe is worth: short runs without it, each against one with the defaults.

cd benchmarks && python chess_ablations.py SECONDS [NAME...]
"""

import sys
import tempfile
from pathlib import Path

from playmesh.api import Gumbel, train
from playmesh.config import sources
from playmesh.games.chess.game import ATTACKED, CAPTURE, CLOCK, KING_DANGER, PASSED, Chess
from playmesh.matches.contest import Contest, Side
from playmesh.models.source import Source

GAMES, SIMULATIONS = 1000, 32


class NoAttacks(Chess):
    """Without any feature that needs a map of attacks."""

    every_feature, every_move_feature = Chess.active_features, Chess.move_features

    def active_features(self):
        return [f for f in self.every_feature() if not (ATTACKED <= f < PASSED or KING_DANGER <= f < CLOCK)]

    def move_features(self, action):
        to, origin, capture, _, _ = self.every_move_feature(action)
        return to, origin, capture - (capture - CAPTURE) % 8


class NoMoveFeatures(Chess):
    """A move's one feature is its action."""

    move_feature_count = Chess.actions

    def move_features(self, action):
        return (action,)


class Endless(Gumbel):
    """As in a run that is stopped by hand."""

    def ending(self, progress):
        return 1


VARIANTS = {
    "no attacks": ("chess_ablations:NoAttacks", {}),
    "no move features": ("chess_ablations:NoMoveFeatures", {}),
    "weight 8": ("chess", {"search.value_weight": 8}),
    "lambda 0.7": ("chess", {"trainer.td_lambda": 0.7}),
    "board": ("chess", {"network.name": "board"}),
    "no known end": ("chess", {"method.name": "chess_ablations:Endless"}),
    "the defaults again": ("chess", {}),
}


def trained(folder, seconds, game, settings):
    run = train(game, tempfile.mkdtemp(dir=folder), seconds=seconds, settings=settings | {"arena.share": 0})
    source = Source.at(Path(run.run_dir), "cpu", sources.from_values({"game.name": game}, "the variant"))
    return Side(source.open("latest"), SIMULATIONS)


if __name__ == "__main__":
    seconds, names = float(sys.argv[1]), sys.argv[2:] or VARIANTS
    with tempfile.TemporaryDirectory(prefix="playmesh-") as folder:
        usual = trained(folder, seconds, "chess", {})
        for name in names:
            result = Contest(trained(folder, seconds, *VARIANTS[name]), usual, GAMES, {}, 0, 60).play(cores=2)
            print(f"{name}: scores {result.win_rate:.0%} ±{result.win_rate_ci95:.0%}", flush=True)
