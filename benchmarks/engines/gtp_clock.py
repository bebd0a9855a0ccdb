"""Gomill's controller referees `playmesh gtp` against GNU Go on 9x9, with 10 s for a whole game.

python2 benchmarks/engines/gtp_clock.py RUN GAMES

Gomill needs Python 2.7, and `playmesh` on the path. It checks every move and answer; the clock is kept here.
"""

import sys
import time

from gomill import gtp_controller, gtp_games

CLOCK = 10
OURS = ["playmesh", "gtp", "--run-dir", sys.argv[1]]
THEIRS = [
    "/usr/games/gnugo",
    "--mode",
    "gtp",
    "--level",
    "0",
    "--chinese-rules",
]


class Clocked(gtp_controller.Gtp_controller):
    left = CLOCK

    def do_command(self, command, *arguments):
        ask = super(Clocked, self).do_command  # noqa: UP008
        if command != "genmove":
            return ask(command, *arguments)
        ask("time_left", arguments[0], str(int(self.left)), "0")
        began = time.time()
        answer = ask(command, *arguments)
        self.left -= time.time() - began
        return answer


ours = Clocked(gtp_controller.Subprocess_gtp_channel(OURS), "playmesh")
theirs = gtp_controller.Gtp_controller(gtp_controller.Subprocess_gtp_channel(THEIRS), "gnugo")
ours.do_command("time_settings", str(CLOCK), "0", "0")
for number in range(int(sys.argv[2])):
    ours.left, controller = (
        CLOCK,
        gtp_controller.Game_controller(*("playmesh", "gnugo")[:: -1 if number % 2 else 1]),
    )
    controller.set_player_controller("bw"[number % 2], ours)
    controller.set_player_controller("wb"[number % 2], theirs)
    game = gtp_games.Gtp_game(controller, 9, 7.5)
    game.allow_scorer("b")
    game.allow_scorer("w")
    game.prepare()
    game.run()
    print(game.result.describe() + ", with " + str(round(ours.left, 2)) + " s left")
ours.close()
theirs.close()
