"""A method with another rule for selecting a move in the tree. playmesh compiles it into the search.

playmesh up --game connect_four --set method.name=slower_puct:SlowerPuct
"""

import math

from playmesh.api import Puct


def score(value, prior, visits, parent_visits, exploration):
    """As PUCT, but a move's bonus fades with the square root of its visits, as in UCB."""
    return value + exploration * prior * math.sqrt(math.sqrt(parent_visits) / (1 + visits))


class SlowerPuct(Puct):
    """PUCT search, in which the bonus for exploring fades more slowly"""

    select = score
