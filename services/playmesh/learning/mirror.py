"""Magnetic mirror descent: a step's targets, worked out from whole games with the network as it is now.

Games reach the trainer seconds after they were played. Two players that each answer the other's old strategy
go round in circles, so every game is weighted as if the present policy had played it.

Only tensors' own methods are used here, so that choosing a method loads no torch.
"""

import math
from typing import TYPE_CHECKING, Any

from playmesh.learning.losses import Step
from playmesh.rules.base import Game

if TYPE_CHECKING:
    from torch import Tensor

    from playmesh.encoding.calibration import Calibration

MAGNET_PULL = 0.08  # as a share of the spread of the results
# The pull keeps the policy from the equilibrium, so it falls with the root of the steps. With less than this
# share of it, the policy circles so widely that its mean is worse.
FULL_PULL_STEPS, LEAST_PULL = 700, 0.25
DOUBLINGS = 6  # a sum reaches over 2 ** this many decisions
MOST_RATIO, MOST_REACH = 2.0, 4.0  # of importance weights: one decision's, and a whole game's
# Without the others' moves that are now unlikely, nothing would be learned about answering them.
REACH_POWER = 0.7
# An action that has been given up must be able to come back.
LEAST_LOG_MAGNET, LEAST_LOG_POLICY = -7.0, -9.0


def _accumulated(terms: "Tensor", carries: "Tensor", direction: int) -> "Tensor":
    """sums[t] = terms[t] + carries[t] x sums[t + direction]. `carries` is 0 at that end of the batch."""
    for doubling in range(DOUBLINGS):
        shift = -direction * 2**doubling
        terms, carries = terms + carries * terms.roll(shift, 0), carries * carries.roll(shift, 0)
    return terms


def pull_share(steps: int) -> float:
    return max(math.sqrt(FULL_PULL_STEPS / max(steps, FULL_PULL_STEPS)), LEAST_PULL)


def _pull(step: Step) -> float:
    return step.settings.magnet_pull * pull_share(step.number)


def relabelled(step: Step) -> Step:
    """In the batch, `value` becomes V-trace's target, and `policy` the direction for the logits to go in.

    Before, they are the game's outcome, and the probabilities that self-play drew its move from.
    """
    assert step.log_magnet is not None
    batch, log_policy, values = step.batch, step.log_policy.detach(), step.values.detach()
    pull = _pull(step)
    slot, mover, left = batch.path.long().chunk(3, dim=1)
    goes_on = (left > 0) & (left.roll(-1, 0) == left - 1)
    goes_on[-1:].zero_()
    behaviour = batch.policy.float()
    ratio = (log_policy.exp() / behaviour.clamp(min=1e-6)).gather(1, slot).clamp(1e-4, MOST_RATIO)

    # Sums run over the seats of the table, and the network's values start at the mover's.
    is_seated = batch.value_weight > 0
    players, places = is_seated.sum(dim=1, keepdim=True), is_seated.long().cumsum(dim=1) - 1
    estimates, outcomes = (part.gather(1, (places - mover) % players) for part in (values, batch.value))
    # A game that the batch cuts short has nothing to say of its last decision.
    errors = (estimates.roll(-1, 0).where(goes_on, outcomes) - estimates) * (goes_on | (left == 0))
    decay = step.settings.td_lambda * goes_on
    # Straying from the magnet costs the mover, to the others' gain, so earlier moves allow for it too.
    gaps = log_policy - step.log_magnet.clamp(min=LEAST_LOG_MAGNET)
    cost = pull * (log_policy.exp() * gaps).sum(dim=1, keepdim=True)
    costs = cost.where(places == mover, -cost / (players - 1).clamp(min=1))
    corrections = _accumulated(ratio * errors - costs, decay * ratio, 1)
    advantage = (errors + decay * corrections.roll(-1, 0)).gather(1, mover)
    targets = (estimates + corrections).gather(1, (places + mover) % players)

    # Only the others' moves bear on what the mover should believe. Its own exploring shows it more positions.
    by_seat = values.new_zeros(values.shape).scatter(1, mover, ratio.log())
    by_seat = _accumulated(by_seat, goes_on.roll(1, 0).float(), -1)
    log_reach = by_seat.sum(dim=1, keepdim=True) - by_seat.gather(1, mover)
    reach = (REACH_POWER * log_reach).exp().clamp(max=MOST_REACH)

    # On average each logit moves by its action's gain after the magnet's pull, times a speed. Equal speeds,
    # as in NeuRD, are noisy for rare actions; at a policy gradient's, those take too long to come back.
    speeds = behaviour.sqrt() / behaviour.sqrt().sum(dim=1, keepdim=True)
    sampled = advantage / pull * (speeds / behaviour.clamp(min=1e-6)).gather(1, slot)
    pushes = (-speeds * gaps).scatter_add(1, slot, sampled)
    pushes = pushes - speeds * pushes.sum(dim=1, keepdim=True)
    pushes = pushes * ((pushes > 0) | (log_policy > LEAST_LOG_POLICY))
    return step._replace(batch=batch._replace(policy=reach * pushes, value=targets))


def pushed_logits(step: Step) -> "Tensor":
    """Its gradient follows `relabelled`. Its value, which would mean nothing, is the KL from the magnet."""
    assert step.log_magnet is not None
    pull = _pull(step)
    pushed = -pull * (step.batch.policy * step.log_policy).sum()
    distance = (step.log_policy.exp() * (step.log_policy - step.log_magnet)).sum()
    return pushed + (distance - pushed).detach()


def defaults(game: Game, measured: "Calibration") -> dict[str, Any]:
    """A move costs one evaluation, so fresh games are cheap, and only they say what to change now."""
    has_critic = game.shape.features > game.shape.view
    return {
        "selfplay.games": 4096,
        "selfplay.random_moves": round(min(0.3, 1.2 / measured.length), 3),
        "trainer.replay_ratio": 1,
        "trainer.window_start": 50_000,
        "trainer.learning_rate": 0.002,
        "trainer.batch": 1024,
        "trainer.magnet_pull": round(MAGNET_PULL * measured.value_spread, 4),
        # The magnet must wait for the policy to settle, which takes longer with more lines of play.
        "trainer.magnet_steps": round(
            min(max(250 * measured.branching ** min(measured.length, 10), 500), 8000)
        ),
        # A value that cannot see a hidden move cannot say what that move was worth.
        "trainer.td_lambda": 0.9 if has_critic else 1,
    }
