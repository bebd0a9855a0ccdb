"""Rock, paper, scissors, where rock's win pays double. The equilibrium is 1/4 rock, 1/2 paper, 1/4 scissors.

playmesh up --game rock_paper_scissors:RockPaperScissors --duration 180
"""

from playmesh.api import OVER, PlainGame

NAMES = ("rock", "paper", "scissors")
PAYOFFS = ((0, -1, 2), (1, 0, -1), (-2, 1, 0))  # to seat 0


class RockPaperScissors(PlainGame):
    """The seats choose at once. Here they take turns, and the second is not shown the first one's choice."""

    players, actions, longest, hidden = 2, 3, 2, True

    def __init__(self):
        self.chosen = ()

    def mover(self):
        return OVER if len(self.chosen) == 2 else len(self.chosen)

    def legal(self):
        return range(3)

    def play(self, action):
        self.chosen += (action,)

    def features(self):
        return [self.mover()]

    def hidden_features(self):
        return [action in self.chosen for action in range(3)]

    def scores(self):
        points = PAYOFFS[self.chosen[0]][self.chosen[1]]
        return points, -points

    def values(self):
        return self.scores()  # or only who has won would count

    def action_name(self, action):
        return NAMES[action]
