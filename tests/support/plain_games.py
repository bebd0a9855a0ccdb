"""Games as users write them."""

from playmesh.api import CHANCE, OVER, PlainGame


class HighCard(PlainGame):
    """Three seats are each dealt one of four cards, in secret, and stay or fold. The highest to stay wins."""

    players, actions, longest, hidden = 3, 4, 6, True

    def __init__(self):
        self.cards, self.stays = [], []

    def mover(self):
        return CHANCE if len(self.cards) < 3 else OVER if len(self.stays) == 3 else len(self.stays)

    def legal(self):
        return set(range(4)) - set(self.cards) if self.mover() == CHANCE else [0, 1]

    def play(self, action):
        (self.cards if self.mover() == CHANCE else self.stays).append(action)

    def features(self):
        return [self.cards[self.mover()], len(self.stays), sum(self.stays)]

    def hidden_features(self):
        return self.cards

    def resample(self, rng):
        own = self.cards[self.mover()]
        self.cards = rng.permutation(list(set(range(4)) - {own}))[:2].tolist()
        self.cards.insert(len(self.stays), own)

    def scores(self):
        best = max(card * stay for card, stay in zip(self.cards, self.stays, strict=True))
        return [stay * (1 if card == best else -1) for card, stay in zip(self.cards, self.stays, strict=True)]

    def values(self):
        return self.scores()


class Stroll(PlainGame):
    """One player takes 100 steps, left or right, and scores for the distance from home."""

    players, actions, longest, symmetries = 1, 2, 100, ([1, 0],)

    def __init__(self):
        self.place = self.steps = 0

    def mover(self):
        return OVER if self.steps == 100 else 0

    def legal(self):
        return [0, 1]

    def play(self, action):
        self.place, self.steps = self.place + 2 * action - 1, self.steps + 1

    def transform(self, symmetry):
        self.place = -self.place

    def features(self):
        return [self.place > 0, self.place < 0]

    def scores(self):
        return [abs(self.place) / 100]


def always_right(state, rng):
    return 1


def off_the_road(state, rng):
    return 2
