"""Games whose best play and results are known. Six times, a seat rests or rolls a die of 1 to 4."""

from playmesh.api import CHANCE, OVER, PlainGame


class Solitaire(PlainGame):
    players, actions, longest = 1, 4, 14

    def __init__(self):
        self.turn, self.is_rolling, self.points, self.seen = 0, False, (0, 0), ()

    def mover(self):
        if len(self.seen) < 2 or self.is_rolling:  # two dice are only for show
            return CHANCE
        return OVER if self.turn == 6 else self.turn % self.players

    def legal(self):
        return range(4 if self.mover() == CHANCE else 2)

    def play(self, action):
        if len(self.seen) < 2:
            self.seen += (action,)
        elif self.is_rolling or not action:
            gained = (action + 1) * self.is_rolling
            self.points = tuple(p + gained * (seat == self.turn % 2) for seat, p in enumerate(self.points))
            self.turn, self.is_rolling = self.turn + 1, False
        else:
            self.is_rolling = True

    def features(self):
        return [self.turn, *self.points, *self.seen]

    def scores(self):
        return [sum(self.points)] * self.players


class Cooperative(Solitaire):
    players = 2

    def values(self):
        return self.scores()


class Golf(Solitaire):
    """The fewer points win."""

    players = 2

    def scores(self):
        return self.points

    def values(self):
        lead = (self.points[0] < self.points[1]) - (self.points[0] > self.points[1])
        return [lead, -lead]
