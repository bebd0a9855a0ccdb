"""`Method`, which a user may subclass, and the five that ship. Importing this module loads no torch."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from playmesh import plugins
from playmesh.errors import InputError, unknown
from playmesh.learning import mirror, targets
from playmesh.learning.losses import Loss, Step, annealed_reverse_kl, cross_entropy, squared_value_error
from playmesh.learning.settings import LearningSettings
from playmesh.learning.targets import Trajectories
from playmesh.rules.adapter import has_worlds
from playmesh.rules.base import Array, Game
from playmesh.rules.extensions import extensions_of
from playmesh.search.plan import BARE, Plan, Root

if TYPE_CHECKING:
    import torch

    from playmesh.encoding.calibration import Calibration

WEIGHT_DECAY = 0.01
FALLING_SHARE, LAST_RATE = 0.2, 0.02  # of a run that knows its end; and of the learning rate there
_VALUE = Loss(squared_value_error, weight=4.0)
_MAGNET = {"trainer.magnet_pull", "trainer.magnet_steps"}
_WORLDS = {"search.worlds", "search.candidates"}
_NOISE = {"selfplay.noise", "selfplay.dirichlet_alpha"}


class Method:
    """How self-play searches, and what the network learns from it. docs/methods.md says how to write one."""

    name: ClassVar[str]  # the class's, in lower case
    description: ClassVar[str] = ""
    for_hidden: ClassVar[bool] = False  # whether it is for games with hidden information, or for the others
    root: ClassVar[Root] = "gumbel"  # which also decides the policy's target
    losses: ClassVar[Mapping[str, Loss]] = {"policy": Loss(cross_entropy), "value": _VALUE}  # by metric label
    # A move's score in the tree, from (value, prior, visits, parent_visits, exploration). None is PUCT.
    select: ClassVar[Callable[..., float] | None] = None
    defaults: ClassVar[Mapping[str, Any]] = {}  # settings, which go before the game's
    unused: ClassVar[Collection[str]] = _MAGNET  # the settings that it does not read

    # The rest of these differ only for a method that learns a mixed strategy.
    is_stochastic: ClassVar[bool] = False  # players draw from its policy, which a search would only spoil
    has_magnet: ClassVar[bool] = False  # a slow mean of the weights; such a method trains on whole games
    scales_rate: ClassVar[bool] = True  # with the batch, on a larger machine
    # The published weights are a mean over this share of the steps so far, and over at most this many.
    average_span: ClassVar[tuple[float, int]] = (1 / 40, 1000)

    def __init_subclass__(cls) -> None:
        cls.name, cls.description = (
            cls.__name__.lower(),
            " ".join((cls.__doc__ or f"from {cls.__module__}").split()),
        )

    def value_target(self, games: Trajectories, td_lambda: float) -> Array:
        """[decisions, seats], by seat."""
        return (targets.critic_returns if self.for_hidden else targets.search_returns)(games, td_lambda)

    def optimiser(self, network: "torch.nn.Module", settings: LearningSettings) -> "torch.optim.Optimizer":
        """Embedding tables have an optimiser of their own, and give this one no gradient."""
        from playmesh.learning.muon import MuonWithAdamW
        from playmesh.learning.tables import dense_parameters

        return MuonWithAdamW(dense_parameters(network), settings, WEIGHT_DECAY)

    def schedule(self, step: int, settings: LearningSettings) -> float:
        """What the optimiser's own learning rates are multiplied by."""
        return settings.learning_rate_at(step) / settings.learning_rate

    def ending(self, progress: float) -> float:
        """And by this, from the share of the way to the run's end. A schedule of your own is left alone."""
        if type(self).schedule is not Method.schedule or not self.scales_rate:
            return 1
        return min(max((1 - progress) / FALLING_SHARE, LAST_RATE), 1)

    def relabelled(self, step: Step) -> Step:
        """For targets that depend on the network as it is now."""
        return step

    def measured_defaults(self, game: Game, measured: "Calibration") -> Mapping[str, Any]:
        """Unlike `defaults`, they give way to the game's."""
        return {}

    def imitation(self) -> "Method":
        """For learning from games that others played: imported ones, or an earlier network's."""
        return self

    def selfplay_plan(self, asked: Plan) -> Plan:
        plan = asked._replace(root=self.root, select=type(self).select)
        return plan._replace(proofs=False) if self.for_hidden else plan._replace(worlds=1, candidates=0)

    def why_unused(self, key: str, game: Game) -> str | None:
        if key in self.unused or key.partition(".")[0] + ".*" in self.unused:
            return f"the method {self.name} does not use it"
        if key == "search.candidates" and not extensions_of(game).evidence:
            return f"{game.name} gives no evidence about its hidden worlds"
        return None


class Gumbel(Method):
    """Gumbel search; its improved policy by cross-entropy; lambda-returns of the search's values"""

    unused = _MAGNET | _WORLDS | _NOISE


class Puct(Method):
    """PUCT search; visit counts by cross-entropy; lambda-returns of the search's values"""

    root = "puct"
    unused = _MAGNET | _WORLDS | {"search.value_weight", "search.value_lead"}


class AlphaZero(Puct):
    """PUCT search; visit counts by cross-entropy; the final outcome"""

    losses = {"policy": Loss(cross_entropy), "value": Loss(squared_value_error)}
    defaults = {"search.proofs": False, "selfplay.random_moves": 0, "selfplay.fast_moves": 0}
    unused = {*Puct.unused, "trainer.td_lambda"}

    def value_target(self, games: Trajectories, td_lambda: float) -> Array:
        return targets.final_outcome(games)


class Pimc(Method):
    """search in sampled worlds; its improved policy by reverse KL; lambda-returns of the critic's values"""

    for_hidden, root = True, "try_all"
    losses = {"policy": Loss(annealed_reverse_kl), "value": _VALUE}
    unused = _MAGNET | {"search.proofs", "search.endings", "agent.leaves"}
    defaults = {"search.value_lead": 2.0}  # its values are noisy, and its loss adds their pull up

    def imitation(self) -> Method:
        return _Imitation()  # reverse KL would learn only the commonest of the moves that were played


class _Imitation(Method):
    for_hidden = True


class Mmd(Method):
    """no search; magnetic mirror descent, towards a mixed equilibrium; V-trace returns of the critic's
    values
    """

    for_hidden, root, is_stochastic, has_magnet = True, "try_all", True, True
    losses = {"policy": Loss(mirror.pushed_logits, weight=4.0), "value": _VALUE}
    defaults = {"selfplay.fast_moves": 0, "selfplay.opening_moves": 0, "arena.simulations": 0}
    unused = _NOISE | {"search.*", "selfplay.temperature", "arena.simulations", "agent.leaves"}
    scales_rate = False  # the rate must keep its proportion to the magnet's
    average_span = (0.3, 50_000)  # the strategy circles round the equilibrium, and this spans a whole circle

    def value_target(self, games: Trajectories, td_lambda: float) -> Array:
        return targets.final_outcome(games)

    def optimiser(self, network: "torch.nn.Module", settings: LearningSettings) -> "torch.optim.Optimizer":
        """Momentum would carry the strategy past the equilibrium, and Muon would magnify its noise."""
        import torch

        rate, betas = settings.learning_rate, (0.0, 0.99)
        return torch.optim.AdamW(network.parameters(), rate, betas, weight_decay=WEIGHT_DECAY, fused=True)

    def relabelled(self, step: Step) -> Step:
        return mirror.relabelled(step)

    def measured_defaults(self, game: Game, measured: "Calibration") -> Mapping[str, Any]:
        return mirror.defaults(game, measured)

    def imitation(self) -> Method:
        return _Imitation()

    def selfplay_plan(self, asked: Plan) -> Plan:
        return BARE


SHIPPED = {kind.name: kind for kind in (Gumbel, Puct, AlphaZero, Pimc, Mmd)}


@functools.lru_cache(maxsize=16)
def named(name: str) -> Method:
    if name not in SHIPPED and not plugins.NAME.fullmatch(name):
        raise unknown("method.name", name, ["auto", *SHIPPED, "module:Class"])
    kind = SHIPPED.get(name) or plugins.load(name)
    if not (isinstance(kind, type) and issubclass(kind, Method)) or kind is Method:
        raise InputError(f"{name} is not a subclass of playmesh.api.Method")
    losses = kind.losses if isinstance(kind.losses, Mapping) else {}
    if not losses or not all(isinstance(key, str) and isinstance(loss, Loss) for key, loss in losses.items()):
        raise InputError(f"{name}.losses must give each of its names a Loss(function, weight)")
    if kind.root not in (roots := ("try_all", "puct") if kind.for_hidden else ("gumbel", "puct", "try_all")):
        raise InputError(f"{name}.root must be one of {', '.join(roots)}")
    with plugins.blamed_on(name):
        return kind()


def choose(name: str, game: Game) -> Method:
    if name == "auto":  # evidence is of use only to a search
        name = (
            "gumbel"
            if not game.hidden
            else "pimc"
            if extensions_of(game).evidence and has_worlds(game)
            else "mmd"
        )
    if (method := named(name)).for_hidden != bool(game.hidden):
        fitting = [other.name for other in SHIPPED.values() if other.for_hidden != method.for_hidden]
        raise InputError(
            f"method.name = {name} does not fit {game.name}, which has {'no ' * (not game.hidden)}hidden "
            f"information; choose from {', '.join(fitting)}"
        )
    if method.for_hidden and not method.is_stochastic and not has_worlds(game):
        raise InputError(
            f"method.name = {name} searches sampled worlds, and {game.name} cannot resample; use mmd"
        )
    return method
