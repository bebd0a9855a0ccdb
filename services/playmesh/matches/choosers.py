"""A network as a side in a match: whole batches of moves, with no work spent on names or values."""

from numpy.random import Generator

from playmesh.matches.tables import Chooser
from playmesh.models.local import LocalEvaluator
from playmesh.rules.base import Array, States
from playmesh.search.evaluator import Evaluator
from playmesh.search.plan import BARE, LEAVES, playing_plan
from playmesh.search.search import Search


def network(
    model: LocalEvaluator,
    simulations: int,
    rng: Generator,
    leaves: int = LEAVES,
    through: Evaluator | None = None,
) -> Chooser:
    """`through` runs the same model elsewhere. A mixed strategy is drawn from, and never searched."""
    game, search = model.game, Search(model.game, through or model, rng)
    plan = playing_plan(game, simulations, leaves) if model.affords(simulations) else BARE

    async def choose(states: States) -> Array:
        found = await search.run(states, plan)
        return found.drawn if model.is_stochastic else found.best

    return choose
