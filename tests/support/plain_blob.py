"""Blob's rules in plain Python, on the notation alone: the twin that the kernels are checked against."""

RANKS = "23456789TJQKA"


class PlainBlob:
    def __init__(self, setup):
        self.hands = [list(hand) for hand in setup["hands"]]
        self.trump, self.dealer = setup["trump"], setup["dealer"]
        self.players, self.cards = len(self.hands), len(self.hands[0])
        self.mover = (self.dealer + 1) % self.players
        self.bids, self.tricks, self.trick = {}, [0] * self.players, []

    @property
    def bidding(self):
        return len(self.bids) < self.players

    def legal(self):
        if self.bidding:
            barred = self.cards - sum(self.bids.values()) if self.mover == self.dealer else None
            return [f"bid {bid}" for bid in range(self.cards + 1) if bid != barred]
        hand = self.hands[self.mover]
        return [card for card in hand if self.trick and card[1] == self.trick[0][1][1]] or list(hand)

    def power(self, card):
        return card[1] == self.trump, card[1] == self.trick[0][1][1], RANKS.index(card[0])

    def play(self, action):
        assert action in self.legal()
        seat, self.mover = self.mover, (self.mover + 1) % self.players
        if self.bidding:
            self.bids[seat] = int(action[4:])
            return
        self.hands[seat].remove(action)
        self.trick.append((seat, action))
        if len(self.trick) == self.players:
            self.mover = max(self.trick, key=lambda play: self.power(play[1]))[0]
            self.tricks[self.mover] += 1
            self.trick = []

    def scores(self):
        assert not any(self.hands)
        return [10 + tricks if tricks == self.bids[seat] else 0 for seat, tricks in enumerate(self.tricks)]


def replays(game):
    """Whether a game in the notation is legal and has the scores that it claims."""
    plain = PlainBlob(game["setup"])
    for action in game["actions"]:
        plain.play(action)
    return plain.scores() == game["scores"]
