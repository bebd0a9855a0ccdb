"""A method with another loss: a bonus for a policy that keeps several moves in mind.

playmesh up --game tic_tac_toe --set method.name=entropy_bonus:EntropyBonus
"""

from playmesh.api import Gumbel, Loss


def negative_entropy(step):
    """A sum over the batch. An empty slot has a probability of 0, and so adds nothing."""
    return (step.log_policy.exp() * step.log_policy).sum()


class EntropyBonus(Gumbel):
    """Gumbel search, with a bonus for the policy's entropy"""

    losses = {**Gumbel.losses, "bonus": Loss(negative_entropy, weight=0.1)}
