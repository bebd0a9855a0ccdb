"""How to search."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from playmesh.rules.base import Game
from playmesh.rules.extensions import extensions_of

MAX_SIMULATIONS = 100_000  # for a move, over all of its worlds
USUAL_SIMULATIONS = 512  # for a person or a caller that names no budget
NODES_AT_ONCE, BYTES_AT_ONCE = 600_000, 120_000_000
BARE_WORLDS = 32  # over which the bare network's value is averaged, where a position may leave some out
MAX_CANDIDATES = 256
PLAYING_EXPLORATION = 0.5  # a trained network plays far better so than with self-play's
MOST_TRIED = 32  # a game with more actions seldom has them all legal

# How a root chooses its actions, and what the search's policy is made from:
#   puct     by PUCT, as below the root; the visit counts
#   gumbel   by sequential halving; the prior, tilted by the actions' values
#   try_all  each once, and then by PUCT; the prior, tilted by the values' means over the worlds
Root = Literal["puct", "gumbel", "try_all"]
# That a tree adds to a batch: usually; and once it has thousands of visits, if it has a budget of its own.
LEAVES, MOST_LEAVES = 16, 64


class Plan(NamedTuple):
    """Methods make these, and `playing_plan`. The settings say more of most fields."""

    worlds: int
    simulations: int  # per world; 0 is the bare network
    candidates: int = 0  # worlds to weigh by the opponents' choices; 0 draws worlds uniformly
    exploration: float = 1.5
    value_weight: float = 20.0
    noise: float = 0.0
    root: Root = "puct"
    proofs: bool = False  # sound only in the true state
    endings: bool = False  # look for moves that end the game; needs proofs
    leaves: int = 1  # the most that a tree adds to a batch
    value_lead: float = 0.0  # in logits. Unless it is 0, `Sharpness` sets the weight from it.
    dirichlet_alpha: float = 0.5
    select: Callable[..., float] | None = None  # a method's own score for a move, in place of PUCT's

    def positions_at_once(self, node_bytes: int) -> int:
        """How many to search together, so that memory stays bounded."""
        nodes = min(NODES_AT_ONCE, BYTES_AT_ONCE // node_bytes)
        return max(1, nodes // (self.worlds * (self.simulations + 1) + 16 * self.candidates))


BARE = Plan(worlds=1, simulations=0)


def playing_plan(game: Game, simulations: int, leaves: int = LEAVES) -> Plan:
    """The strongest way known to spend `simulations` in all on one move, whichever method has trained."""
    if not game.hidden:
        return Plan(1, simulations, exploration=PLAYING_EXPLORATION, proofs=True, endings=True, leaves=leaves)
    if not simulations:
        return Plan(BARE_WORLDS if extensions_of(game).parser else 1, 0)
    worlds = max(1, simulations // min(game.shape.actions, MOST_TRIED))  # each can just try every action
    candidates = min(worlds // 2, MAX_CANDIDATES) if worlds >= 8 and extensions_of(game).evidence else 0
    # With more worlds the values are less noisy, and deserve more say against the prior.
    return Plan(
        worlds, simulations // worlds, candidates, value_weight=min(10 + worlds / 2, 50), root="try_all"
    )
