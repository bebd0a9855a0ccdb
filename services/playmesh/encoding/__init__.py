"""A game's features and values in the network's units, and noticing that the game has changed."""
